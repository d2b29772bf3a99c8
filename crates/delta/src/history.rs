//! Reads the `commitInfo` of past commits.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use futures::stream::{self, StreamExt, TryStreamExt};
use inlet_error::Result;
use inlet_storage::{Location, Store};
use inlet_table::HistoryEntry;
use serde_json::Value;

use crate::commit_file;

const AT_ONCE: usize = 16;

/// Newest first. It ends where the log has been cleaned up.
pub(crate) async fn read(store: &Store, folder: &Location, versions: RangeInclusive<u64>) -> Result<Vec<HistoryEntry>> {
    let entries = stream::iter(versions.rev()).map(|version| entry(store, folder, version)).buffered(AT_ONCE);
    let found = entries.try_take_while(|entry| std::future::ready(Ok(entry.is_some())));
    Ok(found.boxed().try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
}

/// The `commitInfo` among a commit's actions, or null.
pub(crate) fn commit_info(commit: &[u8]) -> Value {
    let candidates = commit
        .split(|byte| *byte == b'\n')
        .filter(|line| line.windows(12).take(16).any(|key| key == b"\"commitInfo\""));
    candidates
        .filter_map(|line| serde_json::from_slice::<Value>(line).ok())
        .map(|mut action| action["commitInfo"].take())
        .next()
        .unwrap_or_default()
}

async fn entry(store: &Store, folder: &Location, version: u64) -> Result<Option<HistoryEntry>> {
    let file = commit_file(folder, version)?;
    let Some(commit) = store.read(&file).await? else { return Ok(None) };
    let info = commit_info(&commit);
    let millis = match info["inCommitTimestamp"].as_i64().or(info["timestamp"].as_i64()) {
        Some(millis) => millis,
        None => store.head(&file).await?.map_or(0, |file| file.modified.timestamp_millis()),
    };
    let map = |key: &str| -> Option<BTreeMap<_, _>> {
        Some(info[key].as_object()?.iter().filter_map(|(key, value)| Some((key.clone(), text(value)?))).collect())
    };
    Ok(Some(HistoryEntry {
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
    }))
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}
