//! Changing a table.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow::datatypes::Field;
use async_trait::async_trait;
use bytes::Bytes;
use inlet_error::{Condition, Error, Kind, Notice, Result};
use inlet_storage::{Creation, Location};

use crate::{ChangedFile, DataFile, Definition, DeletionVector, Layout, Table, TableLocation, Written};

/// `VACUUM` takes a file of this age that no commit names for garbage, so no write may take as long.
pub const GARBAGE_AGE: Duration = Duration::from_secs(7 * 24 * 3600);

/// What a transaction is for.
#[derive(Debug, Clone)]
pub enum Change {
    /// Adding rows.
    Write {
        /// The table gains whichever of these columns and struct fields it lacks.
        widen: Vec<Field>,
        /// Which rows may be removed too.
        removes: Removes,
    },
    /// Starting over with this definition.
    Replace(Definition),
    /// Changing the definition, and keeping the rows.
    Alter {
        /// What it becomes.
        definition: Definition,
        /// For each of its columns that is not new, the position that it had.
        origins: Vec<Option<usize>>,
    },
    /// Changing the columns that rows are clustered by, and perhaps properties, to those of this definition.
    Cluster(Definition),
    /// Going back to the rows and definition of a version.
    Restore(u64),
    /// Moving rows to other files.
    Compact {
        /// Whether they are put in order of the table's clustering columns.
        clusters: bool,
    },
    /// Forgetting the versions that ended before this time, in microseconds since 1970.
    Expire(i64),
}

/// Which of a table's rows a write may remove.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Removes {
    /// None.
    Nothing,
    /// Any. A change feed must then be told which.
    Rows,
    /// All or none.
    Everything,
}

impl Removes {
    /// [`Self::Rows`], or else none.
    pub fn rows_if(may_remove: bool) -> Self {
        if may_remove { Self::Rows } else { Self::Nothing }
    }
}

impl Change {
    /// Adding rows to a table that has these columns afterwards.
    pub fn write(definition: &Definition, removes: Removes) -> Self {
        Self::Write { widen: definition.columns.iter().map(crate::Column::field).collect(), removes }
    }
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
#[derive(Debug, Clone)]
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
    /// Files that were in the table's folder before, and become the table's. They stay if it fails.
    pub adopted: Vec<DataFile>,
    /// Whether it depends on the table's rows.
    pub reads_table: bool,
    /// Names to set to numbers, atomically with the rest.
    pub pointers: Vec<(String, i64)>,
    /// When its statement began.
    pub started: SystemTime,
}

impl Commit {
    /// One that is yet to say anything else.
    pub fn new(operation: &'static str, user_metadata: Option<String>) -> Self {
        let (parameters, metrics, removal, pointers) = Default::default();
        Self {
            operation,
            parameters,
            metrics,
            user_metadata,
            removal,
            adopted: Vec::new(),
            reads_table: false,
            pointers,
            started: SystemTime::now(),
        }
    }

    /// Whether it stays right whatever rows others have added or removed meanwhile.
    pub fn is_blind_append(&self) -> bool {
        self.removal == Removal::Nothing && !self.reads_table
    }

    /// Its counts, with those of its files, as text.
    pub fn all_metrics(&self, written: &Written, removed_files: usize) -> BTreeMap<&'static str, String> {
        let of_files = [
            ("numFiles", written.files.len() as u64),
            ("numOutputRows", written.rows()),
            ("numOutputBytes", written.files.iter().map(|file| file.size).sum()),
        ];
        let removed = (self.removal != Removal::Nothing || removed_files > 0)
            .then_some(("numRemovedFiles", removed_files as u64));
        let [vectors, change_files] = match self.operation {
            "MERGE" => ["numTargetDeletionVectorsAdded", "numTargetChangeFilesAdded"],
            _ => ["numDeletionVectorsAdded", "numAddedChangeFiles"],
        };
        let of_features = [(vectors, written.vectors.len() as u64), (change_files, written.change_files.len() as u64)];
        self.metrics
            .clone()
            .into_iter()
            .chain(of_files)
            .chain(of_features.into_iter().filter(|(_, count)| *count > 0))
            .chain(removed)
            .map(|(name, count)| (name, count.to_string()))
            .collect()
    }
}

/// How an attempt to commit ended.
#[derive(Debug)]
#[must_use]
pub enum Attempt {
    /// The commit is durable. Upkeep after it may have failed, as the notice then says.
    Committed(Option<Notice>),
    /// Another writer took the version, and nothing of ours is in the table.
    Conflict,
    /// The folder no longer holds the table, and nothing of ours is committed there.
    Dropped,
}

/// A version that is yet to be committed.
#[derive(Debug)]
pub struct NextVersion {
    /// See [`Table::id`].
    pub table_id: String,
    /// Its number.
    pub version: u64,
    /// See [`Table::ledger_folder`].
    pub ledger_folder: Location,
}

/// A change that is not yet committed.
#[async_trait]
pub trait Transaction: Send + Sync {
    /// How rows must be stored.
    fn layout(&self) -> &Layout;

    /// What a ledger must know of the version that it is to make.
    fn next_version(&self) -> Result<NextVersion>;

    /// Whether the table wants deletion vectors for the rows that this [operation](Commit::operation) removes.
    fn takes_vectors(&self, _operation: &str) -> bool {
        false
    }

    /// Stores a vector of the rows that are gone from each file. On failure none is left.
    async fn store_vectors(&self, _files: &[ChangedFile]) -> Result<Vec<DeletionVector>> {
        Err(Error::unsupported("A deletion vector in this format"))
    }

    /// Has a table that is created or replaced take the files of another as its own, where they are.
    async fn share_files(&mut self, _source: &dyn Table) -> Result<()> {
        let message = "Only a Delta table can share the files of another. Use DEEP CLONE.";
        Err(Error::request("UNSUPPORTED_FEATURE", message))
    }

    /// Tries to make the next version. After an error the commit may yet have landed.
    async fn commit(&self, written: &Written, commit: &Commit) -> Result<Attempt>;

    /// Moves on to the table's latest version, or fails with a [`conflict`] if its definition is no longer the same.
    async fn catch_up(&mut self) -> Result<Arc<dyn Table>>;
}

impl TableLocation {
    /// Writes the file that makes a version, and says false if another writer has. Its bytes must be unique to the
    /// commit.
    pub async fn create_commit(&self, file: &Location, bytes: Bytes) -> Result<bool> {
        match self.store.try_create(file, bytes).await? {
            Creation::Created => Ok(true),
            Creation::Taken => Ok(false),
            Creation::Unknown(cause) => Err(outcome_unknown(&self.folder, &cause)),
        }
    }
}

/// The error for a statement whose table was dropped while it ran. Another may have taken its place.
pub fn dropped(folder: &Location) -> Error {
    Error::request(
        Condition::TableDropped,
        format!("The table in {folder} was dropped while the statement ran. Nothing was written."),
    )
}

/// The error for a statement that lost a race, changed nothing, and can be planned again.
pub fn conflict(folder: &Location, what_happened: &str) -> Error {
    Error::new(
        Kind::Transient,
        Condition::ConcurrentWrite,
        format!("Another writer {what_happened} {folder} meanwhile. Run the statement again."),
    )
}

/// The error for a commit that may have landed.
pub fn outcome_unknown(folder: &Location, cause: &Error) -> Error {
    let message = format!(
        "It is not known whether the commit to {folder} landed. COPY INTO and streams can simply run again; \
         for anything else, see DESCRIBE HISTORY first. {}",
        cause.message()
    );
    Error::new(Kind::Environment, "COMMIT_STATE_UNKNOWN", message)
}
