//! `DESCRIBE HISTORY` and `DESCRIBE DETAIL`.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{Boolean, Int32, Int64, Utf8};
use arrow::datatypes::{DataType, Field};
use inlet_error::Result;
use inlet_session::NamedTable;
use inlet_values::{list_of, map_of, timestamp_type};
use serde_json::{Value, json};

use crate::rows;

pub(super) async fn history(target: &NamedTable) -> Result<RecordBatch> {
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

pub(super) async fn detail(target: &NamedTable) -> Result<RecordBatch> {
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
    row["properties"] = target.shown_properties().into_iter().collect::<Value>();
    rows::batch(&schema, vec![row])
}
