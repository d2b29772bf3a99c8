//! `DESCRIBE FUNCTION` and `SHOW FUNCTIONS`.

use datafusion::logical_expr::LogicalPlan;
use inlet_binder::{SESSION_FUNCTIONS, no_such_function, rows};
use inlet_catalog::{FunctionEntry, ParameterEntry, ResultEntry};
use inlet_error::Result;
use inlet_functions::function_names;
use inlet_plan::{Name, ObjectKind, ShowFunctions};
use inlet_session::{CurrentSchema, Session};
use inlet_sql::{quote_name, quote_string};
use serde_json::json;

use super::{FunctionName, is_built_in};
use crate::show::matcher;

/// A label, and the lines beside it.
type Fact = (&'static str, Vec<String>);

pub(super) async fn all(session: &Session, show: &ShowFunctions) -> Result<LogicalPlan> {
    let matches = matcher(show.like.as_deref())?;
    let mut names = Vec::new();
    if show.lists_built_in {
        names.extend(function_names().map(|(name, _)| name).chain(SESSION_FUNCTIONS).map(str::to_owned));
    }
    if show.lists_user_defined {
        names.extend(session.settings.functions.keys().cloned());
    }
    names.retain(|name| matches(name));
    if show.lists_user_defined {
        let CurrentSchema { catalog, schema } = listed_schema(session, show.within.as_ref()).await?;
        let stored = session.catalog(&catalog)?.list_functions(&catalog, &schema).await?;
        names.extend(stored.iter().filter(|name| matches(name)).map(|name| format!("{catalog}.{schema}.{name}")));
    }
    names.sort_unstable();
    rows::strings(&["function"], names.into_iter().map(|name| json!([name])).collect())
}

async fn listed_schema(session: &Session, within: Option<&Name>) -> Result<CurrentSchema> {
    let Some(within) = within else { return Ok(session.settings.current.clone()) };
    let namespace = session.namespace(ObjectKind::Schema, within)?;
    session.require(&namespace).await.map(|()| namespace.into())
}

/// It describes the function that a call would mean.
pub(super) async fn one(session: &Session, name: &Name, extended: bool) -> Result<LogicalPlan> {
    let short_name = name.0.join(".").to_lowercase();
    let facts = if is_built_in(&short_name) {
        vec![("Function", vec![short_name]), ("Type", vec!["BUILT-IN".to_owned()])]
    } else if let Some(function) = session.settings.functions.get(&short_name) {
        facts(short_name, function, extended)
    } else {
        let name = FunctionName::new(session, name, false)?.full;
        let function = session.catalog(&name.catalog)?.function(&name).await?;
        facts(name.to_string(), &function.ok_or_else(|| no_such_function(session, &name, &[]))?, extended)
    };
    rows::strings(&["function_desc"], aligned(&facts).into_iter().map(|line| json!([line])).collect())
}

fn facts(name: String, function: &FunctionEntry, extended: bool) -> Vec<Fact> {
    let one = |text: &str| vec![text.to_owned()];
    let inputs: Vec<_> = function.parameters.iter().map(|parameter| parameter_line(parameter, extended)).collect();
    let mut facts = vec![
        ("Function", vec![name]),
        ("Type", one(if function.is_table { "TABLE" } else { "SCALAR" })),
        ("Input", if inputs.is_empty() { one("()") } else { inputs }),
        ("Returns", function.results.iter().map(|result| result_line(result, extended)).collect()),
    ];
    if extended {
        facts.extend([
            ("Comment", Vec::from_iter(function.comment.clone())),
            ("Deterministic", vec![function.is_deterministic.to_string()]),
            ("Data Access", one(if function.reads_data { "READS SQL DATA" } else { "CONTAINS SQL" })),
            ("Configs", vec![format!("spark.sql.session.timeZone={}", function.time_zone)]),
            ("Body", one(&function.body)),
        ]);
    }
    facts
}

fn parameter_line(parameter: &ParameterEntry, extended: bool) -> String {
    let mut words = vec![quote_name(&parameter.name), parameter.data_type.clone()];
    if extended {
        words.extend(parameter.default.as_ref().map(|default| format!("DEFAULT {default}")));
        words.extend(parameter.comment.as_deref().map(quote_string));
    }
    words.join(" ")
}

fn result_line(result: &ResultEntry, extended: bool) -> String {
    let name = (!result.name.is_empty()).then(|| quote_name(&result.name));
    let comment = result.comment.as_deref().filter(|_| extended).map(quote_string);
    [name, result.data_type.clone(), comment].into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn aligned(facts: &[Fact]) -> Vec<String> {
    let width = facts.iter().map(|(label, _)| label.len() + 1).max().unwrap_or_default();
    let mut lines = Vec::new();
    for (label, texts) in facts {
        let labels = [format!("{label}:")].into_iter().chain(std::iter::repeat(String::new()));
        lines.extend(labels.zip(texts).map(|(label, text)| format!("{label:width$} {text}")));
    }
    lines
}
