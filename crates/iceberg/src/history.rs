//! What snapshots say of the past, and which files the past needs.

use std::collections::{BTreeMap, HashSet};

use inlet_error::{Error, Result};
use inlet_storage::Location;
use inlet_table::{Commit, Growth, HistoryEntry, Retention, Table};
use serde_json::json;

use crate::home::{Origin, file_number};
use crate::manifest::{ADDED, DATA, DELETED};
use crate::metadata::Snapshot;
use crate::shape::{POINTER, Shape};
use crate::table::IcebergTable;

pub(crate) const OPERATION: &str = "operation";
/// The summary's key for the rest of what our history shows, as JSON.
const OURS: &str = "inlet.commit";
const USER_METADATA: &str = "userMetadata";

/// What a snapshot of ours adds to Iceberg's summary. It tells the `shape`'s properties and spec, for `RESTORE`.
pub(crate) fn summary(commit: &Commit, metrics: &BTreeMap<&str, String>, shape: &Shape) -> BTreeMap<String, String> {
    let ours = json!({
        "operation": commit.operation,
        "parameters": commit.parameters,
        "metrics": metrics,
        "isBlindAppend": commit.is_blind_append(),
        "properties": shape.properties,
        "specId": shape.spec.spec_id,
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
    let (ours, get) = (ours(snapshot), |key: &str| snapshot.summary.get(key).cloned());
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

    /// The snapshots that were no longer current at `before`, in milliseconds, and that no branch or tag names.
    pub fn expired(&self, before: i64) -> Result<HashSet<i64>> {
        if self.metadata.properties.get("gc.enabled").is_some_and(|enabled| enabled == "false") {
            return Err(Error::unsupported(
                "VACUUM of an Iceberg table with gc.enabled = false, whose files others may share,",
            ));
        }
        let current_then =
            self.ancestry().find(|snapshot| snapshot.timestamp_ms <= before).map(|snapshot| snapshot.snapshot_id);
        let is_named = |id: i64| self.metadata.refs.values().any(|reference| reference["snapshot-id"] == id);
        let old = self
            .metadata
            .snapshots
            .iter()
            .filter(|snapshot| snapshot.timestamp_ms <= before)
            .map(|snapshot| snapshot.snapshot_id);
        Ok(old.filter(|id| Some(*id) != current_then && !is_named(*id)).collect())
    }

    pub async fn kept_and_dropped(&self, before: i64) -> Result<Retention> {
        let expired = self.expired(before)?;
        let (dropped, kept) =
            self.metadata.snapshots.iter().partition(|snapshot| expired.contains(&snapshot.snapshot_id));
        let mut retention = Retention { kept: self.files_of(kept).await?, dropped: self.files_of(dropped).await? };
        for statistics in ["statistics", "partition-statistics"]
            .into_iter()
            .filter_map(|key| self.loaded.json[key].as_array())
            .flatten()
        {
            retention.kept.insert(self.locate(statistics["statistics-path"].as_str().unwrap_or_default())?);
        }
        // A slow writer could take the number of a deleted metadata file, so those go only once their successors are old.
        let files = self.site.store.files_in(&self.folder().join("metadata")?).await?;
        let long_ago = chrono::Utc::now() - inlet_table::GARBAGE_AGE;
        let settled =
            files.iter().filter(|file| file.modified < long_ago).filter_map(|file| file_number(&file.location)).max();
        let settled = settled.filter(|_| matches!(self.loaded.origin, Origin::Numbered(_)));
        retention.dropped.extend(
            files
                .into_iter()
                .map(|file| file.location)
                .filter(|file| file_number(file).is_some_and(|number| Some(number) < settled)),
        );
        Ok(retention)
    }

    /// The manifest lists, manifests and live files of some snapshots.
    pub async fn files_of(&self, snapshots: Vec<&Snapshot>) -> Result<HashSet<Location>> {
        let mut files = HashSet::new();
        for snapshot in snapshots {
            files.insert(self.locate(&snapshot.manifest_list)?);
            let mut unseen = Vec::new();
            for manifest in self.manifests(Some(snapshot)).await? {
                unseen.extend(files.insert(self.locate(&manifest.manifest_path)?).then_some(manifest));
            }
            for entry in self.entries_of(&unseen).await?.iter().filter(|entry| entry.status != DELETED) {
                files.insert(self.locate(&entry.data_file.file_path)?);
            }
        }
        Ok(files)
    }
}
