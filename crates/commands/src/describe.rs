//! `DESCRIBE`.

use datafusion::logical_expr::LogicalPlan;
use inlet_binder::{BindExt, BoundRelation, rows};
use inlet_catalog::Namespace;
use inlet_error::Result;
use inlet_plan::{Describe, ObjectKind};
use inlet_session::{NamedTable, Session};
use inlet_table::Column;
use inlet_values::type_name;
use serde_json::json;

const COLUMNS: [&str; 3] = ["col_name", "data_type", "comment"];

pub(super) async fn object(session: &Session, describe: &Describe) -> Result<LogicalPlan> {
    match describe.kind {
        ObjectKind::Catalog | ObjectKind::Schema => {
            namespace(session, session.namespace(describe.kind, &describe.name)?).await
        }
        ObjectKind::Volume => {
            let name = session.table_name(&describe.name)?;
            let volume = session.volume(&name).await?;
            let row = json!([
                name.table,
                name.catalog,
                name.schema,
                volume.location,
                if volume.managed { "MANAGED" } else { "EXTERNAL" },
                volume.comment
            ]);
            rows::strings(&["name", "catalog", "database", "storage_location", "volume_type", "comment"], vec![row])
        }
        // Whatever is not one of our tables may still be a view, files or a table of the host's.
        ObjectKind::Table | ObjectKind::View => match session.table(&describe.name).await {
            Ok(target) => table(&target, describe.extended).await,
            Err(_) => columns(&session.bind(|binder| binder.named(&describe.name)).await?),
        },
    }
}

pub(super) fn columns(relation: &BoundRelation) -> Result<LogicalPlan> {
    rows::strings(
        &COLUMNS,
        relation.shown().map(|column| json!([column.name, type_name(&column.value.data_type)])).collect(),
    )
}

async fn namespace(session: &Session, namespace: Namespace) -> Result<LogicalPlan> {
    let comment = session
        .catalog(namespace.catalog())?
        .namespace(&namespace)
        .await?
        .ok_or_else(|| namespace.not_found())?
        .comment
        .unwrap_or_default();
    match &namespace {
        Namespace::Catalog(catalog) => rows::strings(
            &["info_name", "info_value"],
            vec![json!(["Catalog Name", catalog]), json!(["Comment", comment])],
        ),
        Namespace::Schema(catalog, schema) => rows::strings(
            &["database_description_item", "database_description_value"],
            vec![json!(["Catalog Name", catalog]), json!(["Namespace Name", schema]), json!(["Comment", comment])],
        ),
    }
}

async fn table(target: &NamedTable, extended: bool) -> Result<LogicalPlan> {
    let definition = target.table.definition();
    let row = |column: &Column| {
        json!([
            column.name,
            column.bounded_type.clone().unwrap_or_else(|| type_name(&column.data_type)),
            column.comment
        ])
    };
    let mut listed: Vec<_> = definition.columns.iter().map(row).collect();
    let clustering = target.table.detail().await?.clustering_columns;
    for (title, names) in
        [("# Partition Information", &definition.partition_names()), ("# Clustering Information", &clustering)]
            .into_iter()
            .filter(|(_, names)| !names.is_empty())
    {
        listed.extend([json!([title, "", ""]), json!(["# col_name", "data_type", "comment"])]);
        listed.extend(
            names
                .iter()
                .map(|name| definition.position(name).map_or(json!([name, "", ""]), |at| row(&definition.columns[at]))),
        );
    }
    if extended {
        let entry = target.entry.as_ref();
        let properties: Vec<_> =
            target.shown_properties().iter().map(|(key, value)| format!("{key}={value}")).collect();
        let facts = [
            ("", Some(String::new())),
            ("# Detailed Table Information", Some(String::new())),
            ("Catalog", entry.map(|(name, _)| name.catalog.clone())),
            ("Database", entry.map(|(name, _)| name.schema.clone())),
            ("Table", entry.map(|(name, _)| name.table.clone())),
            (
                "Type",
                Some(if entry.is_some_and(|(_, entry)| entry.managed) { "MANAGED" } else { "EXTERNAL" }.to_owned()),
            ),
            ("Comment", definition.comment.clone()),
            ("Location", Some(target.table.folder().to_string())),
            ("Provider", Some(target.table.format().to_owned())),
            ("Table Properties", Some(format!("[{}]", properties.join(",")))),
        ];
        listed.extend(facts.into_iter().filter_map(|(name, value)| Some(json!([name, value?, ""]))));
    }
    rows::strings(&COLUMNS, listed)
}
