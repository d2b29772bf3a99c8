//! `STREAM table`: the rows that a table has gained.

use inlet_error::{Error, Result};
use inlet_ingest::Ledger;
use inlet_session::Session;
use inlet_table::{Growth, Table};
use serde_json::json;

use crate::flow::{MicroBatch, Progress};

pub(super) async fn next_batch(
    session: &Session,
    ledger: Option<Ledger>,
    source: &dyn Table,
    qualifier: Vec<String>,
    skips_changes: bool,
) -> Result<MicroBatch> {
    let columns: Vec<_> = source.definition().columns.iter().map(|column| column.name.to_lowercase()).collect();
    let mut table = source.provider(session.environment())?;
    let state = json!({ "table": source.id(), "version": source.version(), "columns": columns });
    let known = ledger.as_ref().and_then(Ledger::state).cloned();
    if let Some(known) = &known {
        let name = if qualifier.is_empty() { source.folder().to_string() } else { qualifier.join(".") };
        let stopped = |class, what: String| {
            Error::data(class, format!("The stream over {name} cannot go on: {what}. A full refresh reads it anew."))
        };
        let read =
            known["version"].as_u64().filter(|read| known["table"] == source.id() && source.descends_from(*read));
        let read = read.ok_or_else(|| {
            stopped(
                "DIFFERENT_DELTA_TABLE_READ_BY_STREAMING_SOURCE",
                "it is not the table that was read before, or has been rolled back".to_owned(),
            )
        })?;
        let earlier: Vec<String> = serde_json::from_value(known["columns"].clone()).unwrap_or_default();
        if let Some(gone) = earlier.iter().find(|name| !columns.contains(name))
            && let Some(new) = columns.iter().find(|name| !earlier.contains(name))
        {
            let what = format!("its column `{gone}` is gone and `{new}` is new, as after a renaming");
            return Err(stopped("DELTA_STREAMING_INCOMPATIBLE_SCHEMA_CHANGE", what));
        }
        let growths = source.growth_after(read).await?;
        let mut files = Vec::new();
        for growth in growths.ok_or_else(|| {
            stopped(
                "DELTA_MISSING_FILES_UNEXPECTED_VERSION",
                format!("its commits after version {read} are no longer on record"),
            )
        })? {
            match growth {
                Growth::Appended(more) => files.extend(more),
                Growth::Changed(_) if skips_changes => {}
                Growth::Changed(version) => {
                    return Err(stopped(
                        "DELTA_SOURCE_TABLE_IGNORE_CHANGES",
                        format!(
                            "version {version} changed or removed rows, which WITH (SKIPCHANGECOMMITS) would pass over"
                        ),
                    ));
                }
            }
        }
        table = table.with_files(files);
    }
    Ok(MicroBatch {
        is_due: known.is_none_or(|known| known["version"] != state["version"]),
        progress: ledger.map(Box::new).map(Progress::State),
        state,
        ..MicroBatch::of(table, qualifier)
    })
}
