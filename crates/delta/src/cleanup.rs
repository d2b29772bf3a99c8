//! Deletes the commits and checkpoints that are past `delta.logRetentionDuration`, as the protocol's "Metadata Cleanup"
//! says.

use std::collections::BTreeMap;

use chrono::{DateTime, DurationRound, TimeDelta, Utc};
use futures::stream::{self, StreamExt, TryStreamExt};
use inlet_error::{Error, Result};
use inlet_storage::{Location, Object, storage_error};
use inlet_table::{HistoryEntry, Table};
use inlet_values::parse_period;
use object_store::ObjectStoreExt;

use crate::table::DeltaTable;
use crate::{LOG_FOLDER, history};

pub(crate) const RETENTION: &str = "delta.logRetentionDuration";
pub(crate) const IS_ENABLED: &str = "delta.enableExpiredLogCleanup";
/// The past before this version may be deleted only all at once, and gets no new checkpoint.
pub(crate) const PROTECTED_BEFORE: &str = "delta.requireCheckpointProtectionBeforeVersion";
const USUAL_RETENTION: TimeDelta = TimeDelta::days(30);
const AT_ONCE: usize = 16;

/// The version, operation and engine of a commit that is gone.
type Trace = (u64, Option<String>, Option<String>);

/// A file of the log, and the version in its name.
struct LogFile {
    version: u64,
    object: Object,
}

impl LogFile {
    fn of(object: Object) -> Option<Self> {
        Some(Self { version: object.location.name().split_once('.')?.0.parse().ok()?, object })
    }

    fn is_commit(&self) -> bool {
        self.object.location.name().split_once('.').is_some_and(|(_, ending)| ending == "json")
    }
}

impl DeltaTable {
    /// The oldest version that stays has a checkpoint. With `may_write_one`, a table whose checkpoints are all expired
    /// gets another, so that a table that is seldom written forgets too.
    pub async fn clean_log(&self, may_write_one: bool) -> Result<()> {
        let Some(cutoff) = self.cutoff() else { return Ok(()) };
        let listed = self.table_location.store.files_in(&self.folder().join(LOG_FOLDER)?).await?;
        let mut files: Vec<_> = listed.into_iter().filter_map(LogFile::of).collect();
        files.sort_by_key(|file| file.version);
        let expired = files.iter().filter(|file| file.is_commit()).take_while(|file| file.object.modified <= cutoff);
        let Some(last_expired) = expired.last().map(|file| file.version) else { return Ok(()) };
        let protected =
            self.state.configuration.get(PROTECTED_BEFORE).and_then(|version| version.parse().ok()).unwrap_or(0);
        if files.first().is_some_and(|oldest| oldest.version == last_expired) || last_expired < protected {
            return Ok(());
        }
        let then = self.reopen(Some(last_expired)).await?;
        let mut first_kept = then.checkpoint_version();
        if may_write_one && self.checkpoint_version() == first_kept {
            then.checkpoint().await?;
            first_kept = Some(last_expired);
        }
        files.retain(|file| Some(file.version) < first_kept.filter(|version| *version >= protected));
        self.keep_traces(&files).await?;
        // Oldest first, so that what is left has no gap.
        let deletions = stream::iter(files)
            .map(|file| async move { self.table_location.store.delete(&file.object.location).await });
        deletions.buffered(AT_ONCE).try_collect().await
    }

    /// Nothing, if the log is not ours to clean.
    fn cutoff(&self) -> Option<DateTime<Utc>> {
        let properties = &self.state.configuration;
        if self.table_location.committer.is_some()
            || (properties.contains_key(IS_ENABLED) && !self.state.is_on(IS_ENABLED))
        {
            return None;
        }
        let retention = properties.get(RETENTION).map_or(Some(USUAL_RETENTION), |text| parse_period(text))?;
        Utc::now().checked_sub_signed(retention)?.duration_trunc(TimeDelta::days(1)).ok()
    }

    fn checkpoint_version(&self) -> Option<u64> {
        self.snapshot.log_segment().checkpoint_version
    }

    /// A ledger must still learn that another engine has restored the table, or loaded files into it.
    async fn keep_traces(&self, doomed: &[LogFile]) -> Result<()> {
        let Some((first, last)) = doomed.first().zip(doomed.last()) else { return Ok(()) };
        let mut entries = history::read(self, first.version..=last.version).await?;
        entries.extend(self.traces().await?);
        let mut latest = BTreeMap::<_, Trace>::new();
        for entry in entries {
            let kind = (entry.operation.clone(), entry.is_ours());
            latest.entry(kind).or_insert((entry.version, entry.operation, entry.engine_info));
        }
        let file = self.traces_file()?;
        let text = serde_json::to_vec(&Vec::from_iter(latest.into_values())).map_err(Error::internal)?;
        let written = self.table_location.store.objects().put(file.key(), text.into()).await;
        written.map(drop).map_err(|error| storage_error("write", &file, &error))
    }

    /// See [`Table::cleaned_history`].
    pub async fn traces(&self) -> Result<Vec<HistoryEntry>> {
        let file = self.traces_file()?;
        let Some(text) = self.table_location.store.read(&file).await? else { return Ok(Vec::new()) };
        let mut traces: Vec<Trace> = serde_json::from_slice(&text)
            .map_err(|error| self.kernel.damaged(format!("{file} is damaged: {error}")))?;
        traces.sort_by(|a, b| b.cmp(a));
        let entry = |(version, operation, engine_info)| HistoryEntry {
            version,
            operation,
            engine_info,
            ..HistoryEntry::default()
        };
        Ok(traces.into_iter().map(entry).collect())
    }

    fn traces_file(&self) -> Result<Location> {
        self.ledger_folder()?.join("cleaned-commits.json")
    }
}
