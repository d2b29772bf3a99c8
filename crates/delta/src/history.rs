//! Reads the `commitInfo` of past commits.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use futures::TryStreamExt;
use inlet_error::Result;
use inlet_storage::Store;
use inlet_table::HistoryEntry;
use serde_json::Value;

use crate::log::CommitText;
use crate::table::DeltaTable;

pub(crate) async fn read(table: &DeltaTable, versions: RangeInclusive<u64>) -> Result<Vec<HistoryEntry>> {
    table.commits(versions).and_then(|commit| entry(&table.table_location.store, commit)).try_collect().await
}

/// A commit's actions of one kind. The others, which may be many, are not parsed.
fn actions<'a>(commit: &'a [u8], kind: &'a str) -> impl Iterator<Item = Value> + 'a {
    let lines = commit
        .split(|byte| *byte == b'\n')
        .filter(|line| line.windows(kind.len()).take(16).any(|key| key == kind.as_bytes()));
    lines.filter_map(move |line| Some(serde_json::from_slice::<Value>(line).ok()?.get_mut(kind)?.take()))
}

/// The `commitInfo` among a commit's actions, or null.
pub(crate) fn commit_info(commit: &[u8]) -> Value {
    actions(commit, "commitInfo").next().unwrap_or_default()
}

pub(crate) async fn entry(store: &Store, (version, file, commit): CommitText) -> Result<HistoryEntry> {
    let info = commit_info(&commit);
    let millis = match info["inCommitTimestamp"].as_i64().or(info["timestamp"].as_i64()) {
        Some(millis) => millis,
        None => store.head(&file).await?.map_or(0, |file| file.modified.timestamp_millis()),
    };
    let map = |key: &str| -> Option<BTreeMap<_, _>> {
        Some(info[key].as_object()?.iter().filter_map(|(key, value)| Some((key.clone(), text(value)?))).collect())
    };
    Ok(HistoryEntry {
        version,
        timestamp: millis.saturating_mul(1000),
        user_id: text(&info["userId"]),
        user_name: text(&info["userName"]),
        operation: text(&info["operation"]),
        operation_parameters: map("operationParameters").unwrap_or_default(),
        job: map("job"),
        notebook: map("notebook"),
        cluster_id: text(&info["clusterId"]),
        read_version: info["readVersion"].as_u64(),
        isolation_level: text(&info["isolationLevel"]),
        is_blind_append: info["isBlindAppend"].as_bool(),
        operation_metrics: map("operationMetrics").unwrap_or_default(),
        user_metadata: text(&info["userMetadata"]),
        engine_info: text(&info["engineInfo"]).or(text(&info["clientVersion"])),
        pointers: actions(&commit, "txn")
            .filter_map(|txn| Some((text(&txn["appId"])?, txn["version"].as_i64()?)))
            .collect(),
    })
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}
