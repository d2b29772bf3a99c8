//! A table's metadata file.

use std::collections::{BTreeMap, HashMap};

use inlet_error::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::schema::Schema;
use crate::transform::Transform;

pub(crate) const MAIN: &str = "main";
/// The summary's key for the snapshot that a `RESTORE` came after. Its parent is the one that it went back to.
pub(crate) const FOLLOWS: &str = "inlet.follows";
/// The id before that of a table's first partition field.
pub(crate) const BEFORE_PARTITION_IDS: i32 = 999;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub(crate) struct Metadata {
    pub format_version: u8,
    pub table_uuid: String,
    pub location: String,
    pub last_sequence_number: i64,
    pub last_column_id: i32,
    pub last_partition_id: Option<i32>,
    pub next_row_id: Option<i64>,
    pub schemas: Vec<Schema>,
    pub current_schema_id: i32,
    pub partition_specs: Vec<Spec>,
    pub default_spec_id: i32,
    pub properties: BTreeMap<String, String>,
    pub current_snapshot_id: Option<i64>,
    pub snapshots: Vec<Snapshot>,
    pub snapshot_log: Vec<Succession>,
    pub refs: BTreeMap<String, Value>,
    pub sort_orders: Vec<Value>,
    pub default_sort_order_id: i64,
}

/// When a snapshot became the current one.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Succession {
    pub snapshot_id: i64,
    pub timestamp_ms: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Spec {
    pub spec_id: i32,
    pub fields: Vec<SpecField>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct SpecField {
    /// Zero for a transform of several columns.
    #[serde(default)]
    pub source_id: i32,
    #[serde(default)]
    pub field_id: i32,
    pub name: String,
    pub transform: Transform,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub(crate) struct Snapshot {
    pub snapshot_id: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_snapshot_id: Option<i64>,
    pub sequence_number: i64,
    pub timestamp_ms: i64,
    pub manifest_list: String,
    pub summary: BTreeMap<String, String>,
    pub schema_id: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub added_rows: Option<i64>,
    /// Its number in the table's history, from 0.
    #[serde(skip)]
    pub version: u64,
}

impl Snapshot {
    /// The id of the snapshot that was current before it.
    pub fn predecessor(&self) -> Option<i64> {
        self.summary.get(FOLLOWS).and_then(|id| id.parse().ok()).or(self.parent_snapshot_id)
    }
}

impl Metadata {
    /// `place` names it in errors.
    pub fn parse(json: &Value, place: &dyn std::fmt::Display) -> Result<Self> {
        let mut json = json.clone();
        json.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
        if json["format-version"] == 1 {
            for (list, lone) in [
                ("schemas", json["schema"].clone()),
                ("partition-specs", json!({ "spec-id": 0, "fields": json["partition-spec"] })),
            ] {
                json[list] = json.get(list).cloned().unwrap_or(json!([lone]));
            }
        }
        let encrypts = json["encryption-keys"].as_array().is_some_and(|keys| !keys.is_empty())
            || json["properties"].get("encryption.key-id").is_some();
        if json["format-version"].as_u64() > Some(3) || encrypts {
            let what =
                if encrypts { "encryption".to_owned() } else { format!("format version {}", json["format-version"]) };
            return Err(Error::unsupported(format!("The Iceberg table {place}, which uses {what},")));
        }
        let mut metadata: Self = serde_json::from_value(json).map_err(|error| crate::unreadable(place, error))?;
        metadata.current_snapshot_id = metadata.current_snapshot_id.filter(|id| *id != -1);
        metadata.snapshots.sort_by_key(|snapshot| (snapshot.sequence_number, snapshot.timestamp_ms));
        for (position, snapshot) in metadata.snapshots.iter_mut().enumerate() {
            snapshot.version = if metadata.format_version == 1 {
                position as u64
            } else {
                (snapshot.sequence_number.max(1) - 1) as u64
            };
        }
        let has_snapshot = metadata.current_snapshot_id.is_none_or(|id| metadata.snapshot(id).is_some());
        match metadata.schema(metadata.current_schema_id).zip(metadata.spec(metadata.default_spec_id)) {
            Some(_) if has_snapshot && metadata.format_version > 0 => Ok(metadata),
            _ => {
                Err(crate::unreadable(place, "it lacks its version, or its current schema, partition spec or snapshot"))
            }
        }
    }

    pub fn schema(&self, id: i32) -> Option<&Schema> {
        self.schemas.iter().find(|schema| schema.schema_id == id)
    }

    pub fn spec(&self, id: i32) -> Option<&Spec> {
        self.partition_specs.iter().find(|spec| spec.spec_id == id)
    }

    pub fn snapshot(&self, id: i64) -> Option<&Snapshot> {
        self.snapshots.iter().rfind(|snapshot| snapshot.snapshot_id == id)
    }

    /// A snapshot and those that `earlier` leads to from there, up to the first that has expired.
    pub fn lineage(&self, id: Option<i64>, earlier: fn(&Snapshot) -> Option<i64>) -> impl Iterator<Item = &Snapshot> {
        let by_id: HashMap<_, _> = self.snapshots.iter().map(|snapshot| (snapshot.snapshot_id, snapshot)).collect();
        let first = id.and_then(|id| by_id.get(&id).copied());
        std::iter::successors(first, move |later| by_id.get(&earlier(later)?).copied()).take(self.snapshots.len())
    }
}
