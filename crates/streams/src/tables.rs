//! `STREAM table`: the rows that a table has gained, or its change data feed.

use inlet_binder::TableOptions;
use inlet_error::{Error, Result};
use inlet_files::{FileTable, SourceFile};
use inlet_ingest::Ledger;
use inlet_plan::Pairs;
use inlet_session::Session;
use inlet_table::{Growth, Table};
use serde_json::{Value, json};

use crate::batch::{MicroBatch, Progress};

struct TableStream<'a> {
    session: &'a Session,
    source: &'a dyn Table,
    /// What messages call it.
    name: String,
    skips_changes: bool,
}

pub(super) async fn next_batch(
    session: &Session,
    ledger: Option<Ledger>,
    source: &dyn Table,
    qualifier: Vec<String>,
    options: &Pairs,
) -> Result<MicroBatch> {
    let mut options = TableOptions::new(session, options);
    let name = if qualifier.is_empty() { source.folder().to_string() } else { qualifier.join(".") };
    let stream = TableStream { session, source, name, skips_changes: options.flag("skipChangeCommits")? };
    let reads_change_feed = options.flag("readChangeFeed")?;
    // Where it was told to start may be off the record by now, and matters only at first.
    let start = options.first_version(source).await;
    options.finish("streaming a table")?;
    let columns: Vec<_> = source.definition().columns.iter().map(|column| column.name.to_lowercase()).collect();
    let known = ledger.as_ref().and_then(Ledger::state).cloned();
    let first = match &known {
        Some(known) => Some(stream.last_read(known, &columns)? + 1),
        None => stream.checked_start(start?)?,
    };
    let table = match reads_change_feed {
        true if stream.skips_changes => {
            return Err(Error::unsupported("`skipChangeCommits` together with `readChangeFeed`"));
        }
        true => source.change_feed(first, session.environment()).await?,
        false => stream.rows_since(first).await?,
    };
    let state = json!({ "table": source.id(), "version": source.version(), "columns": columns });
    Ok(MicroBatch {
        is_due: known.is_none_or(|known| known["version"] != state["version"]),
        progress: ledger.map(Box::new).map(Progress::State),
        state,
        label: source.id().to_owned(),
        ..MicroBatch::of(table, qualifier)
    })
}

impl TableStream<'_> {
    fn stopped(&self, class: &'static str, what: &str) -> Error {
        Error::data(class, format!("The stream over {} cannot go on: {what}. A full refresh reads it anew.", self.name))
    }

    fn checked_start(&self, start: Option<u64>) -> Result<Option<u64>> {
        if start <= Some(self.source.version() + 1) {
            return Ok(start);
        }
        let message =
            format!("`startingVersion` is beyond {}, which is at version {}.", self.name, self.source.version());
        Err(Error::request("DELTA_VERSION_NOT_FOUND", message))
    }

    /// The version that the `known` state has reached, if the stream can go on from there.
    fn last_read(&self, known: &Value, columns: &[String]) -> Result<u64> {
        let is_same = |read: &u64| known["table"] == self.source.id() && self.source.descends_from(*read);
        let read = known["version"].as_u64().filter(is_same).ok_or_else(|| {
            self.stopped(
                "DIFFERENT_DELTA_TABLE_READ_BY_STREAMING_SOURCE",
                "it is not the table that was read before, or has been rolled back",
            )
        })?;
        let earlier: Vec<String> = serde_json::from_value(known["columns"].clone()).unwrap_or_default();
        if let Some(gone) = earlier.iter().find(|name| !columns.contains(name))
            && let Some(new) = columns.iter().find(|name| !earlier.contains(name))
        {
            let what = format!("its column `{gone}` is gone and `{new}` is new, as after a renaming");
            return Err(self.stopped("DELTA_STREAMING_INCOMPATIBLE_SCHEMA_CHANGE", &what));
        }
        Ok(read)
    }

    /// Those that were added from version `first` on. Without one, all that the table has.
    async fn rows_since(&self, first: Option<u64>) -> Result<FileTable> {
        let table = self.source.provider(self.session.environment())?;
        let Some(first) = first else { return Ok(table) };
        let mut files = Vec::new();
        if first == 0 {
            let oldest = self.source.at(Some(0)).await?;
            if !oldest.definition().columns.is_empty() {
                files = oldest.provider(self.session.environment())?.files().await?;
            }
        }
        files.extend(self.files_after(first.saturating_sub(1)).await?);
        Ok(table.with_files(files))
    }

    async fn files_after(&self, read: u64) -> Result<Vec<SourceFile>> {
        let growths = self.source.growth_after(read).await?.ok_or_else(|| {
            let what = format!("its commits after version {read} are no longer on record");
            self.stopped("DELTA_MISSING_FILES_UNEXPECTED_VERSION", &what)
        })?;
        let mut files = Vec::new();
        for growth in growths {
            match growth {
                Growth::Appended(more) => files.extend(more),
                Growth::Changed(_) if self.skips_changes => {}
                Growth::Changed(version) => {
                    let what = format!(
                        "version {version} changed or removed rows, which WITH (SKIPCHANGECOMMITS) would pass over"
                    );
                    return Err(self.stopped("DELTA_SOURCE_TABLE_IGNORE_CHANGES", &what));
                }
            }
        }
        Ok(files)
    }
}
