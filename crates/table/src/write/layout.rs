//! How a table stores rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::FieldRef;
use inlet_error::{Error, Result};
use inlet_storage::{Location, Store};

use super::{Codec, TextFormat};

/// How a table stores rows.
#[derive(Debug, Clone)]
pub struct Layout {
    /// The table's store.
    pub store: Store,
    /// The table's folder.
    pub folder: Location,
    /// What the paths of data files start with.
    pub prefix: String,
    /// Each of the table's columns as files have it, unless only its partition does. If the table tracks its rows, their
    /// id and commit version follow. Rows may end before those two, and then inherit them.
    pub columns: Vec<Option<FieldRef>>,
    /// What tells a row's partition.
    pub partitions: Vec<PartitionField>,
    /// A file is closed once it is this large.
    pub target_file_size: usize,
    /// What the table's readers can be expected to decode.
    pub encodings: Encodings,
    /// How pages are compressed. With none, Snappy is used on the columns where it pays.
    pub codec: Option<Codec>,
    /// Where the write must also record what it does to each row, if it must. Its last column is the kind of change.
    pub change_feed: Option<Arc<Layout>>,
    /// The format of its files, if they are plain files that no table has.
    pub plain: Option<PlainFormat>,
}

/// The format of plain files. Only their folders say which partition they are in.
#[derive(Debug, Clone)]
pub enum PlainFormat {
    /// Parquet.
    Parquet,
    /// One of lines.
    Text(Box<TextFormat>),
}

/// The Parquet encodings that a table's files may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Encodings {
    /// Plain values and dictionaries. Iceberg's reader for Spark knew no others until 2026.
    Basic,
    /// The delta encodings too, which Spark has read since 3.3.
    All,
}

impl Layout {
    /// The size of a file where the table asks for none.
    pub const USUAL_FILE_SIZE: usize = 256 << 20;

    /// Parquet files of these columns, directly in a folder, that any reader can decode.
    pub fn new(store: Store, folder: Location, columns: Vec<Option<FieldRef>>) -> Self {
        Self {
            store,
            folder,
            prefix: String::new(),
            columns,
            partitions: Vec::new(),
            target_file_size: Self::USUAL_FILE_SIZE,
            encodings: Encodings::Basic,
            codec: None,
            change_feed: None,
            plain: None,
        }
    }
}

impl Encodings {
    /// What a table's property `write.parquet.encodings` says, or else these.
    pub fn unless_set_in(self, properties: &BTreeMap<String, String>) -> Result<Self> {
        const KEY: &str = "write.parquet.encodings";
        match properties.get(KEY).map(|value| value.to_lowercase()).as_deref() {
            None => Ok(self),
            Some("basic") => Ok(Self::Basic),
            Some("all") => Ok(Self::All),
            Some(_) => Err(Error::request("DELTA_INVALID_PROPERTY", format!("'{KEY}' must be 'basic' or 'all'."))),
        }
    }
}

/// One of the values that tell a row's partition.
#[derive(Clone)]
pub struct PartitionField {
    /// Its name, in folders and metadata.
    pub name: String,
    /// The position of the column that it follows from.
    pub source: usize,
    /// Computes it, or refuses a value.
    pub derive: Derive,
    /// The same as data, for [another process](crate::TableFormat::derivation).
    pub rule: serde_json::Value,
}

/// A function from a column's values to partition values.
pub type Derive = Arc<dyn Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync>;

impl std::fmt::Debug for PartitionField {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}
