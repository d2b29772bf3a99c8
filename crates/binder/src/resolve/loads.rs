//! `load_history` and `cloud_files_state`: what a table's ledgers say.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{Int64, Utf8};
use inlet_error::{Error, Notice, Result};
use inlet_ingest::{Chain, Ledger};
use inlet_session::{NamedTable, Session};
use inlet_storage::Location;
use inlet_values::timestamp_type;
use serde_json::json;

use crate::rows;

/// Each of a table's ledgers. One that cannot be read is an error, so that it does not look empty.
async fn ledgers(session: &Session, target: &NamedTable) -> Result<Vec<(Chain, Ledger)>> {
    let mut ledgers = Vec::new();
    for chain in Chain::all(target.table.as_ref()).await? {
        let ledger = Ledger::open(target.table.as_ref(), chain.clone()).await?;
        if let Some(gap) = ledger.gap() {
            let message = format!("The record of the files loaded into {target} is not whole: {gap}.");
            if ledger.loads().is_empty() {
                return Err(Error::data("COPY_INTO_RECORD_UNTRUSTED", message));
            }
            session.observer.notice(Notice::new("LOAD_HISTORY_INCOMPLETE", message));
        }
        ledgers.push((chain, ledger));
    }
    Ok(ledgers)
}

pub(super) async fn load_history(session: &Session, target: &NamedTable) -> Result<RecordBatch> {
    let columns = [
        ("file_path", Utf8),
        ("file_name", Utf8),
        ("file_size", Int64),
        ("etag", Utf8),
        ("row_count", Int64),
        ("version", Int64),
    ];
    let schema = rows::schema(columns.into_iter().chain([("loaded_at", timestamp_type()), ("user_metadata", Utf8)]));
    let commits: HashMap<_, _> =
        target.table.history(0).await?.into_iter().map(|commit| (commit.version, commit)).collect();
    let mut listed = Vec::new();
    for (_, ledger) in ledgers(session, target).await? {
        for entry in ledger.loads() {
            let name = Location::from_uri(&entry.uri)?.real_name().into_owned();
            let commit = commits.get(&entry.version);
            let (loaded_at, mark) = commit.map_or((json!(entry.loaded_at), None), |commit| {
                (json!(commit.timestamp), commit.user_metadata.as_ref())
            });
            listed.push(json!([entry.uri, name, entry.size, entry.etag, entry.rows, entry.version, loaded_at, mark]));
        }
    }
    rows::batch(&schema, listed)
}

/// `cloud_files_state`, of all a table's streams or `only` one. A file is recorded once it is committed.
pub(super) async fn streamed_files(session: &Session, target: &NamedTable, only: Option<&str>) -> Result<RecordBatch> {
    let times = ["create_time", "discovery_time", "processed_time", "commit_time", "archive_time"]
        .map(|name| (name, timestamp_type()));
    let texts = ["archive_mode", "move_location", "source_id", "flow_name", "ingestion_state"].map(|name| (name, Utf8));
    let schema = rows::schema([("path", Utf8), ("size", Int64)].into_iter().chain(times).chain(texts));
    let mut listed = Vec::new();
    for (chain, ledger) in ledgers(session, target).await? {
        let Some(flow) = chain.stream_name().filter(|flow| only.is_none_or(|only| only == *flow)) else { continue };
        listed.extend(ledger.loads().into_iter().filter(|entry| ledger.entry(&entry.uri).as_ref() == Some(entry)).map(|entry| {
            let time = entry.loaded_at;
            json!({ "path": entry.uri, "size": entry.size, "processed_time": time, "commit_time": time, "source_id": "0", "flow_name": flow, "ingestion_state": "INGESTED" })
        }));
    }
    rows::batch(&schema, listed)
}
