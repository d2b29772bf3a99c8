//! Manifests and manifest lists, and their Avro schemas.

use arrow::datatypes::{DataType, TimeUnit};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::datum::{Datum, decimal_size};

/// The status of an entry.
pub(crate) const EXISTING: i32 = 0;
pub(crate) const ADDED: i32 = 1;
pub(crate) const DELETED: i32 = 2;
/// The content of a file. A manifest of deletes has the first kind of delete as its own.
pub(crate) const DATA: i32 = 0;
pub(crate) const POSITION_DELETES: i32 = 1;
pub(crate) const EQUALITY_DELETES: i32 = 2;

/// A row of a manifest list.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Manifest {
    pub manifest_path: String,
    pub manifest_length: i64,
    pub partition_spec_id: i32,
    pub content: i32,
    pub sequence_number: i64,
    pub min_sequence_number: i64,
    pub added_snapshot_id: Option<i64>,
    #[serde(alias = "added_data_files_count")]
    pub added_files_count: Option<i32>,
    #[serde(alias = "existing_data_files_count")]
    pub existing_files_count: Option<i32>,
    #[serde(alias = "deleted_data_files_count")]
    pub deleted_files_count: Option<i32>,
    pub added_rows_count: Option<i64>,
    pub existing_rows_count: Option<i64>,
    pub deleted_rows_count: Option<i64>,
    pub partitions: Option<Vec<PartitionSummary>>,
    pub first_row_id: Option<i64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PartitionSummary {
    pub contains_null: bool,
    pub contains_nan: Option<bool>,
    pub lower_bound: Datum,
    pub upper_bound: Datum,
}

/// A row of a manifest.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Entry {
    pub status: i32,
    pub snapshot_id: Option<i64>,
    pub sequence_number: Option<i64>,
    pub file_sequence_number: Option<i64>,
    pub data_file: ContentFile,
    #[serde(skip)]
    pub spec_id: i32,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ContentFile {
    pub content: i32,
    pub file_path: String,
    pub file_format: String,
    pub partition: Datum,
    pub record_count: i64,
    pub file_size_in_bytes: i64,
    pub column_sizes: ByColumn,
    pub value_counts: ByColumn,
    pub null_value_counts: ByColumn,
    pub nan_value_counts: ByColumn,
    pub lower_bounds: ByColumn,
    pub upper_bounds: ByColumn,
    pub split_offsets: Option<Vec<i64>>,
    pub equality_ids: Option<Vec<i32>>,
    pub sort_order_id: Option<i32>,
    pub first_row_id: Option<i64>,
    pub referenced_data_file: Option<String>,
    pub content_offset: Option<i64>,
    pub content_size_in_bytes: Option<i64>,
}

pub(crate) type ByColumn = Option<Vec<Pair>>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Pair {
    pub key: i32,
    pub value: Datum,
}

pub(crate) fn of_column(pairs: &ByColumn, id: i32) -> Option<&Datum> {
    pairs.iter().flatten().find(|pair| pair.key == id).map(|pair| &pair.value)
}

fn required(id: i32, name: &str, kind: impl Into<Value>) -> Value {
    json!({ "name": name, "type": kind.into(), "field-id": id })
}

fn optional(id: i32, name: &str, kind: impl Into<Value>) -> Value {
    json!({ "name": name, "type": ["null", kind.into()], "default": null, "field-id": id })
}

fn record(name: &str, fields: impl Into<Vec<Value>>) -> Value {
    json!({ "type": "record", "name": name, "fields": fields.into() })
}

fn list(element_id: i32, items: impl Into<Value>) -> Value {
    json!({ "type": "array", "items": items.into(), "element-id": element_id })
}

fn by_column(id: i32, name: &str, key_id: i32, value: &str) -> Value {
    let pair = record(
        &format!("k{key_id}_v{}", key_id + 1),
        [required(key_id, "key", "int"), required(key_id + 1, "value", value)],
    );
    optional(id, name, json!({ "type": "array", "logicalType": "map", "items": pair }))
}

pub(crate) fn list_schema() -> Value {
    let summary = [
        required(509, "contains_null", "boolean"),
        optional(518, "contains_nan", "boolean"),
        optional(510, "lower_bound", "bytes"),
        optional(511, "upper_bound", "bytes"),
    ];
    let fields = [
        required(500, "manifest_path", "string"),
        required(501, "manifest_length", "long"),
        required(502, "partition_spec_id", "int"),
        required(517, "content", "int"),
        required(515, "sequence_number", "long"),
        required(516, "min_sequence_number", "long"),
        required(503, "added_snapshot_id", "long"),
        required(504, "added_files_count", "int"),
        required(505, "existing_files_count", "int"),
        required(506, "deleted_files_count", "int"),
        required(512, "added_rows_count", "long"),
        required(513, "existing_rows_count", "long"),
        required(514, "deleted_rows_count", "long"),
        optional(507, "partitions", list(508, record("r508", summary))),
        optional(520, "first_row_id", "long"),
    ];
    record("manifest_file", fields)
}

/// The name of a partition field in Avro, which allows few. Readers go by its id.
pub(crate) fn partition_key(position: usize) -> String {
    format!("p{position}")
}

/// `partition` has the id and type of each partition field.
pub(crate) fn entry_schema(partition: &[(i32, DataType)]) -> Value {
    let partition = partition
        .iter()
        .enumerate()
        .map(|(at, (id, data_type))| optional(*id, &partition_key(at), avro_type(data_type, *id)));
    let file = [
        required(134, "content", "int"),
        required(100, "file_path", "string"),
        required(101, "file_format", "string"),
        required(102, "partition", record("r102", partition.collect::<Vec<_>>())),
        required(103, "record_count", "long"),
        required(104, "file_size_in_bytes", "long"),
        by_column(108, "column_sizes", 117, "long"),
        by_column(109, "value_counts", 119, "long"),
        by_column(110, "null_value_counts", 121, "long"),
        by_column(137, "nan_value_counts", 138, "long"),
        by_column(125, "lower_bounds", 126, "bytes"),
        by_column(128, "upper_bounds", 129, "bytes"),
        optional(132, "split_offsets", list(133, "long")),
        optional(135, "equality_ids", list(136, "int")),
        optional(140, "sort_order_id", "int"),
        optional(142, "first_row_id", "long"),
        optional(143, "referenced_data_file", "string"),
        optional(144, "content_offset", "long"),
        optional(145, "content_size_in_bytes", "long"),
    ];
    let fields = [
        required(0, "status", "int"),
        optional(1, "snapshot_id", "long"),
        optional(3, "sequence_number", "long"),
        optional(4, "file_sequence_number", "long"),
        required(2, "data_file", record("r2", file)),
    ];
    record("manifest_entry", fields)
}

fn avro_type(data_type: &DataType, id: i32) -> Value {
    match data_type {
        DataType::Boolean => json!("boolean"),
        DataType::Int32 => json!("int"),
        DataType::Int64 => json!("long"),
        DataType::Float32 => json!("float"),
        DataType::Float64 => json!("double"),
        DataType::Utf8 => json!("string"),
        DataType::Date32 => json!({ "type": "int", "logicalType": "date" }),
        DataType::Timestamp(unit, zone) => {
            let logical = if *unit == TimeUnit::Nanosecond { "timestamp-nanos" } else { "timestamp-micros" };
            json!({ "type": "long", "logicalType": logical, "adjust-to-utc": zone.is_some() })
        }
        DataType::Decimal128(precision, scale) => {
            let size = decimal_size(*precision);
            json!({ "type": "fixed", "name": format!("decimal_{id}"), "size": size, "logicalType": "decimal", "precision": precision, "scale": scale })
        }
        _ => json!("bytes"),
    }
}
