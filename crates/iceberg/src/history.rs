//! What snapshots say of the past.

use std::collections::BTreeMap;

use inlet_error::Result;
use inlet_table::{Commit, Growth, HistoryEntry, Table};
use serde_json::json;

use crate::manifest::{ADDED, DATA};
use crate::metadata::Snapshot;
use crate::structure::{POINTER, Structure};
use crate::table::IcebergTable;

pub(crate) const OPERATION: &str = "operation";
/// The summary's key for the rest of what our history shows, as JSON.
const OURS: &str = "inlet.commit";
const USER_METADATA: &str = "userMetadata";

/// What a snapshot of ours adds to Iceberg's summary. It tells the `structure`'s properties and spec, for `RESTORE`.
pub(crate) fn summary(
    commit: &Commit,
    metrics: &BTreeMap<&str, String>,
    structure: &Structure,
) -> BTreeMap<String, String> {
    let ours = json!({
        "operation": commit.operation,
        "parameters": commit.parameters,
        "metrics": metrics,
        "isBlindAppend": commit.is_blind_append(),
        "properties": structure.properties,
        "specId": structure.spec.spec_id,
    });
    let engine = ["engine-name", "engine-version"].into_iter().zip(HistoryEntry::ENGINE.split('/').map(str::to_owned));
    let mark = commit.user_metadata.clone().map(|mark| (USER_METADATA, mark));
    engine.chain(mark).chain([(OURS, ours.to_string())]).map(|(key, value)| (key.to_owned(), value)).collect()
}

pub(crate) fn is_ours(snapshot: &Snapshot) -> bool {
    snapshot.summary.contains_key(OURS)
}

fn ours(snapshot: &Snapshot) -> serde_json::Value {
    snapshot.summary.get(OURS).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

/// The table's properties as of a snapshot, if it tells them.
pub(crate) fn properties(snapshot: &Snapshot) -> Option<BTreeMap<String, String>> {
    serde_json::from_value(ours(snapshot)["properties"].take()).ok()
}

/// The id of the partition spec that was the default as of a snapshot, if it tells it.
pub(crate) fn spec_id(snapshot: &Snapshot) -> Option<i32> {
    serde_json::from_value(ours(snapshot)["specId"].take()).ok()
}

pub(crate) fn entry(snapshot: &Snapshot) -> HistoryEntry {
    let ours = ours(snapshot);
    let get = |key: &str| snapshot.summary.get(key).cloned();
    let map = |key: &str| serde_json::from_value::<BTreeMap<String, String>>(ours[key].clone()).ok();
    let counts = || snapshot.summary.clone().into_iter().filter(|(_, value)| value.parse::<u64>().is_ok()).collect();
    HistoryEntry {
        version: snapshot.version,
        timestamp: snapshot.timestamp_ms.saturating_mul(1000),
        operation: ours["operation"].as_str().map(str::to_owned).or(get(OPERATION)),
        operation_parameters: map("parameters")
            .into_iter()
            .flatten()
            .chain([("snapshotId".to_owned(), snapshot.snapshot_id.to_string())])
            .collect(),
        is_blind_append: ours["isBlindAppend"].as_bool().or(get(OPERATION).map(|operation| operation == "append")),
        operation_metrics: map("metrics").unwrap_or_else(counts),
        user_metadata: get(USER_METADATA),
        engine_info: get("engine-name").map(|name| format!("{name}/{}", get("engine-version").unwrap_or_default())),
        pointers: snapshot
            .summary
            .iter()
            .filter_map(|(key, number)| Some((key.strip_prefix(POINTER)?.to_owned(), number.parse().ok()?)))
            .collect(),
        ..HistoryEntry::default()
    }
}

impl IcebergTable {
    pub async fn growth(&self, after: u64) -> Result<Option<Vec<Growth>>> {
        let later: Vec<_> = self.ancestry().take_while(|snapshot| snapshot.version > after).collect();
        let reaches_back = self.ancestry().nth(later.len()).is_some()
            || later.last().is_some_and(|oldest| oldest.version == after + 1);
        if !(reaches_back && self.descends_from(after)) {
            return Ok(None);
        }
        let mut growths = Vec::new();
        for snapshot in later.into_iter().rev() {
            growths.push(match snapshot.summary.get(OPERATION).map(String::as_str) {
                Some("replace") => Growth::Appended(Vec::new()),
                Some("append") => {
                    let mut manifests = self.manifests(Some(snapshot)).await?;
                    manifests.retain(|manifest| {
                        manifest.content == DATA
                            && manifest.added_snapshot_id.is_none_or(|id| id == snapshot.snapshot_id)
                    });
                    let mut entries = self.entries_of(&manifests).await?;
                    entries.retain(|entry| entry.status == ADDED && entry.snapshot_id == Some(snapshot.snapshot_id));
                    Growth::Appended(entries.iter().map(|entry| self.source_file(entry)).collect::<Result<_>>()?)
                }
                _ => Growth::Changed(snapshot.version),
            });
        }
        Ok(Some(growths))
    }
}
