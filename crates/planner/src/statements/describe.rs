//! `DESCRIBE`.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{Boolean, Int32, Int64, Utf8};
use arrow::datatypes::{DataType, Field};
use datafusion::logical_expr::LogicalPlan;
use inlet_catalog::Namespace;
use inlet_error::Result;
use inlet_sql::{Describe, ObjectKind};
use inlet_table::Column;
use inlet_values::{list_of, map_of, timestamp_type, type_name};
use serde_json::{Value, json};

use super::show::properties;
use crate::bind::Relation;
use crate::open::NamedTable;
use crate::rows;
use crate::session::Session;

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
            Err(_) => columns(&session.bind(|binder| binder.named(&describe.name, Vec::new(), None)).await?),
        },
    }
}

pub(super) fn columns(relation: &Relation) -> Result<LogicalPlan> {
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
        let properties: Vec<_> = properties(target).iter().map(|(key, value)| format!("{key}={value}")).collect();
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

pub(crate) async fn history(target: &NamedTable) -> Result<RecordBatch> {
    let strings = |names: &[&str]| DataType::Struct(names.iter().map(|name| Field::new(*name, Utf8, true)).collect());
    let schema = rows::schema([
        ("version", Int64),
        ("timestamp", timestamp_type()),
        ("userId", Utf8),
        ("userName", Utf8),
        ("operation", Utf8),
        ("operationParameters", map_of(Utf8, Utf8)),
        ("job", strings(&["jobId", "jobName", "jobRunId", "runId", "jobOwnerId", "triggerType"])),
        ("notebook", strings(&["notebookId"])),
        ("clusterId", Utf8),
        ("readVersion", Int64),
        ("isolationLevel", Utf8),
        ("isBlindAppend", Boolean),
        ("operationMetrics", map_of(Utf8, Utf8)),
        ("userMetadata", Utf8),
        ("engineInfo", Utf8),
    ]);
    rows::batch(&schema, target.table.history(0).await?.iter().map(|entry| json!(entry)).collect())
}

pub(crate) async fn detail(target: &NamedTable) -> Result<RecordBatch> {
    let schema = rows::schema([
        ("format", Utf8),
        ("id", Utf8),
        ("name", Utf8),
        ("description", Utf8),
        ("location", Utf8),
        ("createdAt", timestamp_type()),
        ("lastModified", timestamp_type()),
        ("partitionColumns", list_of(Utf8)),
        ("clusteringColumns", list_of(Utf8)),
        ("numFiles", Int64),
        ("sizeInBytes", Int64),
        ("properties", map_of(Utf8, Utf8)),
        ("minReaderVersion", Int32),
        ("minWriterVersion", Int32),
        ("tableFeatures", list_of(Utf8)),
    ]);
    let table = &target.table;
    let mut row = json!(target.table.detail().await?);
    row["format"] = json!(table.format());
    row["id"] = json!(table.id());
    row["name"] = json!(target.entry.as_ref().map(|(name, _)| name.to_string()));
    row["description"] = json!(table.definition().comment);
    row["location"] = json!(table.folder().uri());
    row["partitionColumns"] = json!(table.definition().partition_names());
    row["properties"] = properties(target).into_iter().collect::<Value>();
    rows::batch(&schema, vec![row])
}
