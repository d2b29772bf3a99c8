//! `SHOW`.

use arrow::datatypes::DataType;
use datafusion::logical_expr::LogicalPlan;
use inlet_binder::{BindExt, rows};
use inlet_catalog::Namespace;
use inlet_error::{Error, Result};
use inlet_plan::{GLOBAL_TEMP, Name, ObjectKind, Show, TableFacts};
use inlet_session::Session;
use inlet_sql::{parse_query, quote_name};
use inlet_table::Column;
use serde_json::json;

use crate::subject::{Subject, shown_type};

/// In Spark's patterns `*` is any text and `|` separates alternatives.
pub(crate) fn matcher(pattern: Option<&str>) -> Result<impl Fn(&str) -> bool + use<>> {
    let alternatives: Vec<_> =
        pattern.unwrap_or("*").trim().split('|').map(|one| regex::escape(one).replace(r"\*", ".*")).collect();
    let regex = regex::Regex::new(&format!("(?is)^(?:{})$", alternatives.join("|")))
        .map_err(|_| Error::request("INVALID_PARAMETER_VALUE", "The pattern is too long."))?;
    Ok(move |name: &str| regex.is_match(name))
}

pub(super) async fn objects(session: &Session, show: &Show) -> Result<LogicalPlan> {
    let matches = matcher(show.like.as_deref())?;
    let current = &session.settings.current;
    let within = match (show.kind, &show.within) {
        (ObjectKind::Catalog, _) => None,
        (ObjectKind::Schema, Some(name)) => Some(session.namespace(ObjectKind::Catalog, name)?),
        (ObjectKind::Schema, None) => Some(Namespace::Catalog(current.catalog.clone())),
        (_, Some(name)) => Some(session.namespace(ObjectKind::Schema, name)?),
        (_, None) => Some(current.namespace()),
    };
    let is_global = matches!(&within, Some(Namespace::Schema(_, schema)) if schema == GLOBAL_TEMP);
    let mut names = match (show.kind, &within) {
        _ if is_global => Vec::new(),
        (ObjectKind::Volume, Some(Namespace::Schema(catalog, schema))) => {
            session.require(&Namespace::Schema(catalog.clone(), schema.clone())).await?;
            session.catalog(catalog)?.list_volumes(catalog, schema).await?
        }
        (ObjectKind::View, Some(Namespace::Schema(catalog, schema))) => {
            session.catalog(catalog)?.list_views(catalog, schema).await?
        }
        _ => session.list(within.as_ref()).await?,
    };
    names.retain(|name| matches(name));
    let Some(Namespace::Schema(_, schema)) = within else {
        return rows::strings(
            &[if show.kind == ObjectKind::Catalog { "catalog" } else { "databaseName" }],
            names.iter().map(|name| json!([name])).collect(),
        );
    };
    if show.kind == ObjectKind::Volume {
        return rows::strings(&["database", "volume_name"], names.iter().map(|name| json!([schema, name])).collect());
    }
    let mut listed: Vec<_> = names.iter().map(|name| json!([schema, name, false])).collect();
    for key in session.settings.views.keys() {
        let global = key.strip_prefix(GLOBAL_TEMP).and_then(|rest| rest.strip_prefix('.'));
        match global {
            Some(name) if is_global && matches(name) => listed.push(json!([GLOBAL_TEMP, name, true])),
            None if matches(key) => listed.push(json!(["", key, true])),
            _ => {}
        }
    }
    let [parent, name] =
        if show.kind == ObjectKind::Table { ["database", "tableName"] } else { ["namespace", "viewName"] };
    rows::plan(rows::batch(
        &rows::schema([(parent, DataType::Utf8), (name, DataType::Utf8), ("isTemporary", DataType::Boolean)]),
        listed,
    )?)
}

/// `SHOW TABLE EXTENDED`, in the layout that tools such as dbt parse.
pub(super) async fn extended(session: &Session, show: &Show) -> Result<LogicalPlan> {
    let matches = matcher(show.like.as_deref())?;
    let within = show.within.as_ref().map(|name| session.namespace(ObjectKind::Schema, name)).transpose()?;
    let within = within.unwrap_or_else(|| session.settings.current.namespace());
    let Namespace::Schema(catalog, schema) = &within else { return Err(Error::internal("a schema that is none")) };
    let mut listed = Vec::new();
    for name in session.list(Some(&within)).await?.into_iter().filter(|name| matches(name)) {
        let subject = Subject::named(session, &Name(vec![catalog.clone(), schema.clone(), name.clone()])).await?;
        listed.push(json!([schema, name, false, information(&subject)]));
    }
    let columns = [
        ("namespace", DataType::Utf8),
        ("tableName", DataType::Utf8),
        ("isTemporary", DataType::Boolean),
        ("information", DataType::Utf8),
    ];
    rows::plan(rows::batch(&rows::schema(columns), listed)?)
}

fn information(subject: &Subject) -> String {
    let facts = subject.facts().into_iter().map(|(name, value)| format!("{name}: {value}\n"));
    let column =
        |column: &Column| format!(" |-- {}: {} (nullable = {})\n", column.name, shown_type(column), column.nullable);
    facts.chain(["Schema: root\n".to_owned()]).chain(subject.definition.columns.iter().map(column)).collect()
}

pub(super) async fn table(session: &Session, name: &Name, facts: &TableFacts) -> Result<LogicalPlan> {
    let subject = Subject::named(session, name).await?;
    match facts {
        TableFacts::Columns => {
            rows::strings(&["col_name"], subject.definition.columns.iter().map(|column| json!([column.name])).collect())
        }
        TableFacts::Properties(None) => {
            rows::strings(&["key", "value"], subject.properties().map(|pair| json!(pair)).collect())
        }
        TableFacts::Properties(Some(key)) => {
            let absent = format!("Table {} does not have property: {key}", subject.label);
            let value =
                subject.properties().find(|(known, _)| known == key).map_or(absent.as_str(), |(_, value)| value);
            rows::strings(&["key", "value"], vec![json!([key, value])])
        }
        TableFacts::Create => rows::strings(&["createtab_stmt"], vec![json!([subject.create_statement()?])]),
        TableFacts::Partitions => partitions(session, name, &subject).await,
    }
}

/// As Delta does, it gives a column for each partition column.
async fn partitions(session: &Session, name: &Name, subject: &Subject) -> Result<LogicalPlan> {
    let columns = subject.definition.partitioned_by.iter().map(|partitioning| quote_name(&partitioning.column));
    let columns = columns.collect::<Vec<_>>().join(", ");
    if columns.is_empty() {
        let message = format!("{} is not partitioned.", subject.label);
        return Err(Error::request("INVALID_PARTITION_OPERATION.PARTITION_SCHEMA_IS_EMPTY", message));
    }
    let table = name.0.iter().map(|part| quote_name(part)).collect::<Vec<_>>().join(".");
    let query = parse_query(&format!("SELECT DISTINCT {columns} FROM {table} ORDER BY ALL"))?;
    session.bind(|binder| binder.relation(&query)?.into_plan()).await
}
