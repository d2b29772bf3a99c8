//! The driver of every commit.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use inlet_error::{Error, Kind, Result};
use inlet_ingest::{FinishedLoad, PendingSegment};
use inlet_session::Session;
use inlet_table::{
    Attempt, Change, Commit, GARBAGE_AGE, Layout, NextVersion, Removal, Table, Transaction, WriteConstraints, Written,
    conflict, dropped, write_rows,
};

use crate::Input;
use crate::conflicts::{ReadSet, appended_after};

/// One commit to one table, from its first file until it has landed or been cleaned up.
///
/// Any step that fails deletes all that has been written, with one exception: if it is not known whether the commit
/// landed, its files stay. Once a commit is on its way, a cancellation waits for it.
pub struct TableWrite<'a> {
    session: &'a Session,
    transaction: Box<dyn Transaction>,
    segments: Vec<PendingSegment>,
    /// The data files so far.
    pub written: Written,
    /// What else the commit says.
    pub commit: Commit,
}

/// Which commits of other writers a write can go on top of. After any other it fails, to be planned again.
pub enum OnConflict<'a> {
    /// Any, if it is a blind append that sets no pointer. Otherwise none.
    PassIfBlind,
    /// Those that only add rows, and none that it would have read.
    PassAppends {
        /// The version that it was planned against.
        version: u64,
        /// The rows that it has read, if that matters.
        read: Option<&'a ReadSet>,
    },
    /// Any that loads none of the same files.
    PassOtherLoads(&'a FinishedLoad<'a>),
}

impl<'a> TableWrite<'a> {
    /// Starts a change to a table, or refuses one that the table forbids.
    pub async fn begin(session: &'a Session, table: &dyn Table, change: &Change, commit: Commit) -> Result<Self> {
        Ok(Self::new(session, table.begin(change).await?, commit))
    }

    pub(crate) fn new(session: &'a Session, transaction: Box<dyn Transaction>, commit: Commit) -> Self {
        Self { session, transaction, segments: Vec::new(), written: Written::default(), commit }
    }

    /// How rows must be stored.
    pub fn layout(&self) -> &Layout {
        self.transaction.layout()
    }

    /// The version that it is to make.
    pub fn next_version(&self) -> Result<NextVersion> {
        self.transaction.next_version()
    }

    pub(crate) fn transaction(&mut self) -> &mut dyn Transaction {
        self.transaction.as_mut()
    }

    /// Deletes the change files, as the commit's data files tell the feed as much.
    pub(crate) async fn discard_change_files(&mut self) {
        let change_files = std::mem::take(&mut self.written.change_files);
        Written { change_files, ..Written::default() }.discard(self.layout()).await;
    }

    /// Checks some rows against their constraints, and stores them.
    pub async fn store(&mut self, rules: &Arc<WriteConstraints>, rows: Input) -> Result<()> {
        let stored = write_rows(self.layout(), Arc::clone(rules), rows.plan, rows.task).await;
        let stored = self.or_abort(stored).await?;
        self.written.extend(stored);
        Ok(())
    }

    /// The rows that it adds, without those that it only copies to new files.
    pub fn new_rows(&self) -> u64 {
        self.written.rows() - self.commit.metrics.get("numCopiedRows").unwrap_or(&0)
    }

    /// Has the commit point to a segment of a ledger, whatever it was to do with that pointer.
    pub fn record(&mut self, segment: PendingSegment) {
        self.commit.pointers.retain(|(name, _)| *name != segment.pointer.0);
        self.commit.pointers.push(segment.pointer.clone());
        self.segments.push(segment);
    }

    /// Passes on the outcome of a step. After a failure, it first deletes all that has been written.
    pub async fn or_abort<T>(&mut self, outcome: Result<T>) -> Result<T> {
        if outcome.is_err() {
            std::mem::take(&mut self.written).discard(self.transaction.layout()).await;
            self.abandon_segments().await;
        }
        outcome
    }

    /// Commits, as often as it takes to pass other writers.
    pub fn commit(self, on_conflict: OnConflict<'a>) -> BoxFuture<'a, Result<()>> {
        // Each caller that awaited a bare future would have the compiler check all of it again.
        Box::pin(self.commit_past(on_conflict))
    }

    async fn commit_past(mut self, mut on_conflict: OnConflict<'_>) -> Result<()> {
        if self.commit.removal == Removal::Everything {
            self.discard_change_files().await;
        }
        while !self.try_commit().await? {
            self.abandon_segments().await;
            let rebased = self.rebase(&mut on_conflict).await;
            self.or_abort(rebased).await?;
        }
        for segment in self.segments {
            segment.confirm().await.into_iter().for_each(|notice| self.session.observer.notice(notice));
        }
        Ok(())
    }

    /// False if another writer has taken the version.
    async fn try_commit(&mut self) -> Result<bool> {
        let observer = self.session.observer.as_ref();
        self.or_abort(check_committable(&self.commit)).await?;
        let is_there = self.check_not_dropped().await;
        self.or_abort(is_there).await?;
        observer.commit_begins();
        if observer.is_cancelled() {
            observer.commit_ends(false);
            return self.or_abort(Err(Error::cancelled())).await;
        }
        let attempt = self.transaction.commit(&self.written, &self.commit).await;
        observer.commit_ends(!matches!(attempt, Ok(Attempt::Conflict | Attempt::Dropped)));
        match attempt? {
            Attempt::Committed(notice) => {
                notice.into_iter().for_each(|notice| observer.notice(notice));
                Ok(true)
            }
            Attempt::Conflict => Ok(false),
            Attempt::Dropped => self.or_abort(Err(dropped(&self.layout().folder))).await,
        }
    }

    async fn check_not_dropped(&self) -> Result<()> {
        let folder = &self.layout().folder;
        if self.session.has_been_dropped(folder).await? { Err(dropped(folder)) } else { Ok(()) }
    }

    /// Moves on to the table's latest version, if the commit is still right there.
    async fn rebase(&mut self, on_conflict: &mut OnConflict<'_>) -> Result<()> {
        let lost = conflict(&self.layout().folder, "changed");
        match on_conflict {
            OnConflict::PassIfBlind if self.commit.is_blind_append() && self.commit.pointers.is_empty() => {
                self.transaction.catch_up().await.map(drop)
            }
            OnConflict::PassIfBlind => Err(lost),
            OnConflict::PassAppends { version, read } => {
                let latest = self.transaction.catch_up().await?;
                let Some(files) = appended_after(latest.as_ref(), *version).await? else { return Err(lost) };
                *version = latest.version();
                match read {
                    Some(read) if read.may_include(self.session, files).await => Err(lost),
                    _ => Ok(()),
                }
            }
            OnConflict::PassOtherLoads(load) => {
                let latest = self.transaction.catch_up().await?;
                let segment = load.write_segment_after(latest.as_ref(), &self.commit).await?;
                self.commit.pointers.clear();
                self.record(segment);
                Ok(())
            }
        }
    }

    async fn abandon_segments(&mut self) {
        futures::future::join_all(self.segments.drain(..).map(PendingSegment::abandon)).await;
    }
}

fn check_committable(commit: &Commit) -> Result<()> {
    const MARGIN: Duration = Duration::from_secs(3600);
    if commit.started.elapsed().is_ok_and(|age| age + MARGIN > GARBAGE_AGE) {
        let message = "The statement has run for nearly seven days, so VACUUM may have deleted its files. Run it again, in parts.";
        return Err(Error::new(Kind::Transient, "WRITE_TOO_OLD", message));
    }
    if commit.user_metadata.as_deref().is_some_and(inlet_secret::has_credential) {
        return Err(Error::unsupported("A credential in userMetadata, where every reader would see it,"));
    }
    Ok(())
}
