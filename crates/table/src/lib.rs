//! What inlet asks of a table format, and what all formats share.
//!
//! A write [begins](Table::begin) a [`Transaction`], whose [`Layout`] tells [`write_rows`] how to store rows. The files
//! mean nothing until a [commit](Transaction::commit) names them.
//!
//! So a format decides only where files go and how a commit is recorded. Encoding rows, checking constraints and noting
//! which rows a statement changes are written once, here. A commit that loses a race says so and is not repeated,
//! since only its caller knows whether it still holds.

mod changes;
mod definition;
mod describe;
mod difference;
mod fields;
mod footer;
mod ratify;
mod transaction;
mod write;
mod zorder;

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use inlet_catalog::{Committer, DeltaCommitter, IcebergCommitter};
use inlet_error::{Error, Result, excerpt};
use inlet_files::{Environment, FileTable, SourceFile};
use inlet_storage::{Location, Store};

pub use changes::{ChangeType, ChangedFile, RecordedChanges, RowAction, RowChanges};
pub use definition::{Column, Definition, Identity, PADDED, Partitioning};
pub use describe::{Detail, HistoryEntry};
pub use difference::Difference;
pub use fields::{FieldNote, added_field, origin_of, rename_field};
pub use footer::Footer;
pub use ratify::{Holder, ratify};
pub use transaction::{
    Attempt, Change, Commit, GARBAGE_AGE, NextVersion, Removal, Removes, Transaction, conflict, dropped,
    outcome_unknown,
};
pub use write::{
    Codec, ColumnStats, DataFile, Delegate, DeletionVector, Derive, Encodings, Layout, LayoutDefinition,
    PartitionField, PlainFormat, RulesDefinition, TextFormat, WriteConstraints, Written, merge_files, write_file,
    write_rows,
};
pub use zorder::ZOrder;

/// Where a table is.
#[derive(Debug, Clone)]
pub struct TableLocation {
    /// The store that holds it.
    pub store: Store,
    /// Its folder.
    pub folder: Location,
    /// The catalog that decides its commits. Without one, whoever first creates a version's file has made it.
    pub committer: Option<Committer>,
}

impl TableLocation {
    /// The catalog that decides its commits, if it is a Delta table that has one.
    pub fn delta_committer(&self) -> Option<&dyn DeltaCommitter> {
        if let Some(Committer::Delta(committer)) = &self.committer { Some(committer.as_ref()) } else { None }
    }

    /// Likewise for Iceberg.
    pub fn iceberg_committer(&self) -> Option<&dyn IcebergCommitter> {
        if let Some(Committer::Iceberg(committer)) = &self.committer { Some(committer.as_ref()) } else { None }
    }
}

/// A table format, such as Delta.
#[async_trait]
pub trait TableFormat: Debug + Send + Sync {
    /// Its name in `USING`.
    fn name(&self) -> &'static str;

    /// The table at a location as it is now, if there is one.
    async fn open(&self, table_location: &TableLocation) -> Result<Option<Arc<dyn Table>>>;

    /// A definition as catalogs are told it, or the reason why the format cannot have it.
    fn outline(&self, definition: &Definition) -> Result<serde_json::Value>;

    /// The function that a [`PartitionField::rule`] stands for, if the rule is this format's.
    fn derivation(&self, rule: &serde_json::Value) -> Option<Derive>;

    /// The transaction that creates a table.
    fn create(&self, table_location: &TableLocation, definition: &Definition) -> Result<Box<dyn Transaction>>;
}

/// One version of a table. It never changes.
#[async_trait]
pub trait Table: Debug + Send + Sync {
    /// The name of its format.
    fn format(&self) -> &'static str;

    /// Where it is.
    fn table_location(&self) -> &TableLocation;

    /// Its folder.
    fn folder(&self) -> &Location {
        &self.table_location().folder
    }

    /// The folder for its ledgers, which other engines' clean-up spares.
    fn ledger_folder(&self) -> Result<Location>;

    /// What tells it from another table in the same place.
    fn id(&self) -> &str;

    /// Which version this is.
    fn version(&self) -> u64;

    /// The version that a commit on top of this one makes.
    fn next_version(&self) -> u64 {
        self.version() + 1
    }

    /// False if the table has been rolled back to before `version`, or replaced since.
    fn descends_from(&self, version: u64) -> bool {
        version <= self.version()
    }

    /// Its columns and properties.
    fn definition(&self) -> &Definition;

    /// Its rows.
    fn provider(&self, environment: Environment) -> Result<FileTable>;

    /// Whether an `UPDATE` replaces each file that it changes, and stores nothing else.
    fn updates_only_by_rewriting(&self) -> bool {
        false
    }

    /// The number that the last commit to [set](Commit::pointers) this name left.
    async fn pointer(&self, name: &str) -> Result<Option<i64>>;

    /// The names that commits have set, however long ago. One may come twice.
    async fn pointer_names(&self) -> Result<Vec<String>>;

    /// The commits from version `since` up to this one that are still on record, newest first.
    async fn history(&self, since: u64) -> Result<Vec<HistoryEntry>>;

    /// Of the commits that were cleaned out of the record, the last of each operation and engine, newest first.
    async fn cleaned_history(&self) -> Result<Vec<HistoryEntry>> {
        Ok(Vec::new())
    }

    /// Each time on record at which a version became the current one, in microseconds since 1970, newest first. With it
    /// is what [`Self::at`] takes for that version.
    async fn timeline(&self) -> Result<Vec<(i64, u64)>> {
        Ok(self.history(0).await?.iter().map(|entry| (entry.timestamp, entry.version)).collect())
    }

    /// The files whose rows have been clustered, and by whom.
    async fn clustered_files(&self) -> Result<HashMap<Location, ClusteredBy>> {
        Ok(HashMap::new())
    }

    /// The rows that the commits from version `first` up to this one changed, with their `_change_type`,
    /// `_commit_version` and `_commit_timestamp`. Without a `first`, it is as if this version had inserted all its rows.
    async fn change_feed(&self, _first: Option<u64>, _environment: Environment) -> Result<FileTable> {
        let message = format!("{} has no change data feed: the format {} keeps none.", self.folder(), self.format());
        Err(Error::request("UNSUPPORTED_FEATURE", message))
    }

    /// What each commit after `version` did to the rows, oldest first. Nothing, if some are no longer on record.
    async fn growth_after(&self, version: u64) -> Result<Option<Vec<Growth>>>;

    /// Its size and features.
    async fn detail(&self) -> Result<Detail>;

    /// Every file of rows, or of facts about rows, that this version needs.
    async fn needed_files(&self) -> Result<HashSet<Location>>;

    /// Which files matter if the past before this time, in microseconds since 1970, does not.
    async fn retention(&self, before: i64) -> Result<Retention>;

    /// The table at `version`, or else as it is now.
    async fn at(&self, version: Option<u64>) -> Result<Arc<dyn Table>>;

    /// The table as a tag or branch has it.
    async fn at_reference(&self, name: &str) -> Result<Arc<dyn Table>> {
        let message =
            format!("'{}' is no version number, and {} has no tags or branches.", excerpt(name), self.folder());
        Err(Error::request("INVALID_TIME_TRAVEL_SPEC", message))
    }

    /// Does what the last writer left undone if it died just after its commit. Any new commit does so too.
    async fn finish_last_commit(&self) -> Result<()> {
        Ok(())
    }

    /// Starts a change to this version, or refuses one that the table forbids. It writes nothing.
    async fn begin(&self, change: &Change) -> Result<Box<dyn Transaction>>;
}

/// Who has clustered a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClusteredBy {
    /// `OPTIMIZE`, here.
    Us,
    /// Another engine. Only that may cluster it again.
    Another,
}

/// What one commit did to a table's rows.
#[derive(Debug)]
pub enum Growth {
    /// It added the rows of these files, if any.
    Appended(Vec<SourceFile>),
    /// This version removed or changed some.
    Changed(u64),
}

/// The files that a table's commits name.
#[derive(Debug, Default)]
pub struct Retention {
    /// Those that a version within the period needs.
    pub kept: HashSet<Location>,
    /// Those that an earlier version needed. Some may be kept too.
    pub dropped: HashSet<Location>,
    /// The folders within the table's whose other files are someone else's.
    pub foreign_folders: Vec<Location>,
}
