//! The write that Spark's `DataFrameWriter` describes.

use crate::{Name, Pairs, Relation};

/// Rows to write in one commit. Their columns are matched with the table's by name.
#[derive(Clone)]
pub struct Save {
    /// The rows.
    pub rows: Relation,
    /// The table, which is created if there is none.
    pub target: SaveTarget,
    /// What to do if it exists.
    pub mode: SaveMode,
    /// How it is written.
    pub writer: WriterOptions,
}

/// Where rows are saved.
#[derive(Debug, Clone)]
pub enum SaveTarget {
    /// In the table at a path or, given a file format, in the plain files of that folder.
    Path(String),
    /// In the table of a name.
    Table(Name),
}

/// What saving does if the table exists.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum SaveMode {
    /// Fail.
    #[default]
    ErrorIfExists,
    /// Add the rows.
    Append,
    /// Replace the table's rows.
    Overwrite,
    /// Do nothing.
    Ignore,
}

/// What a writer of rows or of a stream is told.
#[derive(Debug, Clone, Default)]
pub struct WriterOptions {
    /// The format, if not the default.
    pub format: Option<String>,
    /// The partition columns of a new table.
    pub partitioned_by: Vec<String>,
    /// The clustering columns of a new table.
    pub clustered_by: Vec<String>,
    /// Such as `userMetadata`.
    pub options: Pairs,
}
