//! Changing a table.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::Field;
use async_trait::async_trait;
use inlet_error::{Error, Kind, Notice, Result};
use inlet_storage::Location;

use crate::{Definition, Layout, Table, Written};

/// What a transaction is for.
#[derive(Debug, Clone)]
pub enum Change {
    /// Adding rows.
    Write {
        /// The table gains whichever of these columns and struct fields it lacks.
        widen: Vec<Field>,
        /// Whether rows are removed too.
        removes: bool,
    },
    /// Starting over with this definition.
    Replace(Definition),
}

/// Which of a table's files a commit removes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Removal {
    /// None.
    #[default]
    Nothing,
    /// All.
    Everything,
    /// Those with these URIs, as `_metadata.file_path` gives them.
    Files(HashSet<String>),
}

/// What a commit says besides its new files.
#[derive(Debug, Clone, Default)]
pub struct Commit {
    /// The operation in the table's history.
    pub operation: &'static str,
    /// The operation's parameters.
    pub parameters: BTreeMap<&'static str, String>,
    /// Counts besides those of the new files.
    pub metrics: BTreeMap<&'static str, u64>,
    /// The user's mark.
    pub user_metadata: Option<String>,
    /// The files that go.
    pub removal: Removal,
    /// Whether the new rows depend on the table's own.
    pub reads_table: bool,
    /// Names to set to numbers, atomically with the rest.
    pub pointers: Vec<(String, i64)>,
}

impl Commit {
    /// Whether it stays right whatever rows others have added or removed meanwhile.
    pub fn is_blind_append(&self) -> bool {
        self.removal == Removal::Nothing && !self.reads_table
    }
}

/// How an attempt to commit ended.
#[derive(Debug)]
#[must_use]
pub enum Attempt {
    /// The commit is durable. Upkeep after it may have failed, as the notice then says.
    Committed(Option<Notice>),
    /// Another writer took the version, and nothing of ours is in the table.
    Overtaken,
}

/// A change that is not yet committed.
#[async_trait]
pub trait Transaction: Send + Sync {
    /// How rows must be stored.
    fn layout(&self) -> &Layout;

    /// Tries to make the next version. After an error the commit may yet have landed, so its files must stay.
    async fn commit(&self, written: &Written, commit: &Commit) -> Result<Attempt>;

    /// Moves on to the table's latest version, or fails with a [`conflict`] if its definition is no longer the same.
    async fn catch_up(&mut self) -> Result<Arc<dyn Table>>;
}

/// The error for a statement that lost a race, changed nothing, and can be planned again.
pub fn conflict(folder: &Location, what_happened: &str) -> Error {
    Error::new(
        Kind::Transient,
        "CONCURRENT_WRITE",
        format!("Another writer {what_happened} {folder} meanwhile. Run the statement again."),
    )
}
