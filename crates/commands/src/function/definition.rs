//! A new function's definition, and its checks.

use std::collections::HashSet;
use std::sync::Arc;

use inlet_binder::{Attribute, BindExt};
use inlet_catalog::{FunctionEntry, ParameterEntry, ResultEntry};
use inlet_error::{Error, Result};
use inlet_functions::{bounded_type, data_type};
use inlet_plan::{CreateFunction, FunctionField, Returns};
use inlet_session::{Request, Session, Source};
use inlet_sql::{parse_type, quote_name};
use inlet_values::sql_type_name;

/// Binds the body of a new function, and gives what is kept of it.
pub(super) async fn checked(session: &Session, create: &CreateFunction, name: &[String]) -> Result<FunctionEntry> {
    let declared = Arc::new(declared(session, create));
    check_signature(&declared)?;
    // What this session looks up is then just what the body reads.
    let session = session.renewed();
    let (results, uses_temporary) =
        session.bind(|binder| Ok((binder.new_function(name, &declared)?, binder.uses_temporary))).await?;
    if uses_temporary && !create.temporary {
        let message = "A stored function cannot use a temporary view, a temporary function or a variable.";
        return Err(Error::request("INVALID_TEMP_OBJ_REFERENCE", message));
    }
    let reads_data = has_read_data(&session);
    if reads_data && create.reads_data == Some(false) {
        let message = "The body reads data, so the function cannot be CONTAINS SQL. Say READS SQL DATA, or neither.";
        return Err(Error::request("INVALID_SQL_FUNCTION_DATA_ACCESS", message));
    }
    let mut function = Arc::unwrap_or_clone(declared);
    function.reads_data |= reads_data;
    function.is_deterministic =
        create.is_deterministic.unwrap_or_else(|| !results.iter().any(|result| result.value.expr.is_volatile()));
    if function.results.is_empty() {
        function.results = results.iter().map(inferred).collect();
    }
    check_distinct(function.results.iter().map(|column| &column.name), "DUPLICATE_ROUTINE_RETURNS_COLUMNS")?;
    Ok(function)
}

fn declared(session: &Session, create: &CreateFunction) -> FunctionEntry {
    let parameter =
        |FunctionField { name, data_type, default, comment }| ParameterEntry { name, data_type, default, comment };
    let column =
        |FunctionField { name, data_type, comment, .. }| ResultEntry { name, data_type: Some(data_type), comment };
    let results = match create.returns.clone() {
        Returns::Scalar(None) => Vec::new(),
        Returns::Scalar(data_type) => vec![ResultEntry { data_type, ..ResultEntry::default() }],
        Returns::Table(columns) => columns.into_iter().map(column).collect(),
    };
    FunctionEntry {
        parameters: create.parameters.iter().cloned().map(parameter).collect(),
        is_table: matches!(create.returns, Returns::Table(_)),
        results,
        body: create.body.clone(),
        comment: create.comment.clone(),
        is_deterministic: true,
        reads_data: create.reads_data == Some(true),
        catalog: session.settings.current.catalog.clone(),
        schema: session.settings.current.schema.clone(),
        time_zone: session.settings.zone_name().to_owned(),
    }
}

fn check_signature(function: &FunctionEntry) -> Result<()> {
    let parameters = &function.parameters;
    check_distinct(parameters.iter().map(|parameter| &parameter.name), "DUPLICATE_ROUTINE_PARAMETER_NAMES")?;
    let mut after_first_default = parameters.iter().skip_while(|parameter| parameter.default.is_none());
    if let Some(required) = after_first_default.find(|parameter| parameter.default.is_none()) {
        let message = format!("`{}` follows a parameter with a DEFAULT, so it needs one too.", required.name);
        return Err(Error::request("USER_DEFINED_FUNCTIONS.NOT_A_VALID_DEFAULT_PARAMETER_POSITION", message));
    }
    let result_types = function.results.iter().filter_map(|result| result.data_type.as_ref());
    for declared in parameters.iter().map(|parameter| &parameter.data_type).chain(result_types) {
        if bounded_type(&parse_type(declared)?).is_some() {
            let message = format!("A function cannot limit the length of a value, as {declared} does. Use STRING.");
            return Err(Error::request("UNSUPPORTED_CHAR_OR_VARCHAR_AS_STRING", message));
        }
    }
    Ok(())
}

fn check_distinct<'a>(mut names: impl Iterator<Item = &'a String>, class: &'static str) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(name.to_lowercase())) {
        Some(name) => Err(Error::request(class, format!("The function has the name `{name}` twice."))),
        None => Ok(()),
    }
}

fn has_read_data(session: &Session) -> bool {
    session.lookups.all().into_iter().any(|lookup| match lookup {
        (Request::Function(_), Ok(Source::Function { function, .. })) => function.reads_data,
        _ => true,
    })
}

/// A result keeps the type that it has now, if SQL can spell that.
fn inferred(result: &Attribute) -> ResultEntry {
    let own = &result.value.data_type;
    let spelt = sql_type_name(own, quote_name);
    let is_exact = parse_type(&spelt).is_ok_and(|parsed| data_type(&parsed) == *own);
    ResultEntry { name: result.name.clone(), data_type: is_exact.then_some(spelt), comment: None }
}
