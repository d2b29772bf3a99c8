//! `SHOW`.

use arrow::datatypes::DataType;
use datafusion::logical_expr::LogicalPlan;
use inlet_binder::{BindExt, rows};
use inlet_catalog::{Namespace, Relation, TableName};
use inlet_error::{Error, Result};
use inlet_plan::{Name, ObjectKind, Show, TableFacts};
use inlet_session::{NamedTable, Session};
use inlet_sql::{quote_name, quote_string};
use inlet_table::Column;
use inlet_values::sql_type_name;
use serde_json::json;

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
    let mut names = match (show.kind, &within) {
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
    listed.extend(session.settings.views.keys().filter(|name| matches(name)).map(|name| json!(["", name, true])));
    let [parent, name] =
        if show.kind == ObjectKind::Table { ["database", "tableName"] } else { ["namespace", "viewName"] };
    rows::plan(rows::batch(
        &rows::schema([(parent, DataType::Utf8), (name, DataType::Utf8), ("isTemporary", DataType::Boolean)]),
        listed,
    )?)
}

pub(super) async fn table(session: &Session, name: &Name, facts: &TableFacts) -> Result<LogicalPlan> {
    let text = |statement: String| rows::strings(&["createtab_stmt"], vec![json!([statement])]);
    match facts {
        TableFacts::Columns => {
            let relation = session.bind(|binder| binder.named(name)).await?;
            rows::strings(&["col_name"], relation.shown().map(|column| json!([column.name])).collect())
        }
        TableFacts::Properties(key) => {
            let target = session.table(name).await?;
            let properties = target.shown_properties();
            let listed = match key {
                Some(key) => {
                    let absent = format!("Table {target} does not have property: {key}");
                    vec![json!([
                        key,
                        properties.iter().find(|(known, _)| known == key).map_or(absent.as_str(), |(_, value)| value)
                    ])]
                }
                None => properties.iter().map(|(key, value)| json!([key, value])).collect(),
            };
            rows::strings(&["key", "value"], listed)
        }
        TableFacts::Create => {
            match session.table_path(name)?.map_or_else(|| session.table_name(name).map(Some), |_| Ok(None))? {
                Some(full_name) if let Some(Relation::View(view)) = session.relation(&full_name).await? => {
                    let columns: Vec<_> = view.columns.iter().map(|(name, _)| quote_name(name)).collect();
                    let comment =
                        view.comment.map_or(String::new(), |comment| format!("\nCOMMENT {}", quote_string(&comment)));
                    text(format!(
                        "CREATE VIEW {} (\n  {}){comment}\nAS {}",
                        spelt(&full_name),
                        columns.join(",\n  "),
                        view.sql
                    ))
                }
                _ => text(create_statement(&session.table(name).await?).await?),
            }
        }
    }
}

fn spelt(name: &TableName) -> String {
    [&name.catalog, &name.schema, &name.table].map(|part| quote_name(part)).join(".")
}

async fn create_statement(target: &NamedTable) -> Result<String> {
    let definition = target.table.definition();
    let names = |names: &[String]| names.iter().map(|name| quote_name(name)).collect::<Vec<_>>().join(", ");
    let name = target.entry.as_ref().map_or_else(
        || Name(vec![target.table.format().to_owned(), target.table.folder().to_string()]).to_string(),
        |(name, _)| spelt(name),
    );
    let columns: Vec<_> = definition.columns.iter().map(column_definition).collect();
    let columns = if columns.is_empty() { String::new() } else { format!(" (\n  {})", columns.join(",\n  ")) };
    let clustering = target.table.detail().await?.clustering_columns;
    // The table keeps these for itself, and would refuse them in a new one.
    let is_own = |key: &str| {
        key == "delta.columnMapping.maxColumnId" || key.starts_with("delta.rowTracking.") || key.starts_with("inlet.")
    };
    let properties: Vec<_> = target
        .shown_properties()
        .iter()
        .filter(|(key, _)| !is_own(key))
        .map(|(key, value)| format!("{} = {}", quote_string(key), quote_string(value)))
        .collect();
    let partitioning: Vec<_> = definition
        .partitioned_by
        .iter()
        .map(|partitioning| partitioning.sql(&quote_name(&partitioning.column)))
        .collect();
    let clauses = [
        Some(format!("CREATE TABLE {name}{columns}")),
        Some(format!("USING {}", target.table.format())),
        (!definition.partitioned_by.is_empty()).then(|| format!("PARTITIONED BY ({})", partitioning.join(", "))),
        (!clustering.is_empty()).then(|| format!("CLUSTER BY ({})", names(&clustering))),
        definition.comment.as_ref().map(|comment| format!("COMMENT {}", quote_string(comment))),
        target
            .entry
            .as_ref()
            .filter(|(_, entry)| !entry.managed)
            .map(|(_, entry)| format!("LOCATION {}", quote_string(&entry.location))),
        (!properties.is_empty()).then(|| format!("TBLPROPERTIES (\n  {})", properties.join(",\n  "))),
    ];
    Ok(clauses.into_iter().flatten().collect::<Vec<_>>().join("\n"))
}

fn column_definition(column: &Column) -> String {
    let identity = column.identity.map(|identity| {
        let when = if identity.allows_explicit { "BY DEFAULT" } else { "ALWAYS" };
        format!("GENERATED {when} AS IDENTITY (START WITH {} INCREMENT BY {})", identity.start, identity.step)
    });
    let parts = [
        Some(quote_name(&column.name)),
        Some(column.bounded_type.clone().unwrap_or_else(|| sql_type_name(&column.data_type, quote_name))),
        (!column.nullable).then(|| "NOT NULL".to_owned()),
        column.default.as_ref().map(|default| format!("DEFAULT {default}")),
        column.generated.as_ref().map(|generated| format!("GENERATED ALWAYS AS ({generated})")),
        identity,
        column.comment.as_ref().map(|comment| format!("COMMENT {}", quote_string(comment))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
