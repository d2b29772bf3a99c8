//! What is new in one stream, and how that is recorded.

use std::sync::Arc;

use inlet_commands::TableWrite;
use inlet_error::Result;
use inlet_files::{FileTable, ScanFindings, ScanReport};
use inlet_ingest::{Ledger, Load};
use inlet_session::Session;
use serde_json::Value;

use crate::backlog::Backlog;
use crate::clean::Cleaner;

/// Where a flow's progress is recorded.
pub(super) enum Progress {
    Files(Box<Load>),
    State(Box<Ledger>),
}

impl Progress {
    pub fn ledger(&self) -> &Ledger {
        match self {
            Self::Files(load) => load.ledger(),
            Self::State(ledger) => ledger,
        }
    }
}

/// What is new in a flow's source.
pub(super) struct MicroBatch {
    pub table: FileTable,
    pub qualifier: Vec<String>,
    /// Whether there is anything to commit.
    pub is_due: bool,
    /// Whether files have brought new columns.
    pub has_grown: bool,
    /// Absent until the table has been created.
    pub progress: Option<Progress>,
    /// What the flow is to remember.
    pub state: Value,
    /// The files that the caps leave for later.
    pub rest: Option<Backlog>,
    pub cleaner: Option<Cleaner>,
    /// The column by which the earlier rows of a changed file are found, if they are to be replaced.
    pub source_column: Option<String>,
    /// What tells its stream from the flow's others.
    pub label: String,
    pub report: Arc<ScanReport>,
}

impl MicroBatch {
    pub fn of(table: FileTable, qualifier: Vec<String>) -> Self {
        Self {
            table,
            qualifier,
            is_due: true,
            has_grown: false,
            progress: None,
            state: Value::Null,
            rest: None,
            cleaner: None,
            source_column: None,
            label: String::new(),
            report: Arc::default(),
        }
    }

    pub fn ledger(&self) -> Option<&Ledger> {
        self.progress.as_ref().map(Progress::ledger)
    }

    /// What the last step left, if there was one.
    pub fn known(&self) -> Option<&Value> {
        self.ledger()?.state()
    }

    /// Writes its segment for a commit to point to, and says false if it has nothing to record.
    pub async fn record(&self, session: &Session, findings: &ScanFindings, write: &mut TableWrite<'_>) -> Result<bool> {
        let state = self.state.clone();
        let Some(progress) = &self.progress else { return Ok(false) };
        let metrics = &mut write.commit.metrics;
        findings.metrics().for_each(|(name, count)| *metrics.entry(name).or_default() += count);
        let segment = match progress {
            Progress::Files(load) => {
                let load = load.finish(findings)?;
                let segment = load.write_stream_segment(state).await?;
                *metrics.entry("numLoadedFiles").or_default() += load.summary.loaded_files + load.summary.changed_files;
                load.summary.notices.into_iter().for_each(|notice| session.observer.notice(notice));
                segment
            }
            Progress::State(ledger) => Some(ledger.note(state).await?),
        };
        Ok(segment.map(|segment| write.record(segment)).is_some())
    }
}
