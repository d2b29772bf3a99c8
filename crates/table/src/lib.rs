//! What inlet asks of a table format, and what all formats share.
//!
//! A write [begins](Table::begin) a [`Transaction`], whose [`Layout`] tells [`write_rows`] how to store rows. The files
//! mean nothing until [`Transaction::commit`] names them.

mod definition;
mod describe;
mod transaction;
mod write;

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use inlet_error::Result;
use inlet_files::{Environment, FileTable};
use inlet_storage::{Location, Store};

pub use definition::{Column, Definition, Identity, PADDED};
pub use describe::{Detail, HistoryEntry};
pub use transaction::{Attempt, Change, Commit, Removal, Transaction, conflict};
pub use write::{ColumnStats, DataFile, Layout, RowRules, Written, write_rows};

/// A table format, such as Delta.
#[async_trait]
pub trait TableFormat: Debug + Send + Sync {
    /// Its name in `USING`.
    fn name(&self) -> &'static str;

    /// The table in a folder, if there is one: at `version`, or else as it is now.
    async fn open(&self, store: &Store, folder: &Location, version: Option<u64>) -> Result<Option<Arc<dyn Table>>>;

    /// The transaction that creates a table.
    fn create(&self, store: &Store, folder: &Location, definition: &Definition) -> Result<Box<dyn Transaction>>;
}

/// One version of a table. It never changes.
#[async_trait]
pub trait Table: Debug + Send + Sync {
    /// The name of its format.
    fn format(&self) -> &'static str;

    /// The store that holds it.
    fn store(&self) -> &Store;

    /// Its folder.
    fn folder(&self) -> &Location;

    /// The folder for its ledgers, which other engines' clean-up spares.
    fn ledger_folder(&self) -> Result<Location>;

    /// What tells it from another table in the same place.
    fn id(&self) -> &str;

    /// Which version this is.
    fn version(&self) -> u64;

    /// Its columns and properties.
    fn definition(&self) -> &Definition;

    /// Its rows.
    fn provider(&self, environment: Environment) -> Result<FileTable>;

    /// The number that the last commit to [set](Commit::pointers) this name left.
    async fn pointer(&self, name: &str) -> Result<Option<i64>>;

    /// The commits from version `since` up to this one that are still on record, newest first.
    async fn history(&self, since: u64) -> Result<Vec<HistoryEntry>>;

    /// Its size and features.
    async fn detail(&self) -> Result<Detail>;

    /// The table as it is now.
    async fn latest(&self) -> Result<Arc<dyn Table>>;

    /// Starts a change to this version, or refuses one that the table forbids. It writes nothing.
    fn begin(&self, change: &Change) -> Result<Box<dyn Transaction>>;
}
