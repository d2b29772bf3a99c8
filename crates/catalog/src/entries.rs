//! What a catalog knows of each thing that it holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use inlet_storage::Vendor;

use crate::{Committer, TableName};

/// What a catalog knows of a namespace.
#[derive(Debug, Clone, Default)]
pub struct NamespaceEntry {
    /// Its comment.
    pub comment: Option<String>,
}

/// What a catalog knows of a table. Its columns and properties are in the table itself.
#[derive(Debug, Clone)]
pub struct TableEntry {
    /// The table format, such as `delta`.
    pub format: String,
    /// The table's folder.
    pub location: String,
    /// Whether the catalog chose the folder, and deletes it with the table.
    pub managed: bool,
    /// Where credentials for the folder come from, if not from the user.
    pub vendor: Option<Arc<dyn Vendor>>,
    /// Who decides its commits, if the store does not.
    pub committer: Option<Committer>,
    /// Why it cannot be written, if it cannot.
    pub read_only: Option<&'static str>,
    /// The columns that it was registered with, if the catalog keeps them. It may have no log yet.
    pub declared: Vec<DeclaredColumn>,
    /// All that is known of it, if it is a folder of plain files and so has no log.
    pub files: Option<FilesEntry>,
    /// Whether it is managed, in the `LOCATION` of its schema or catalog.
    pub is_in_given_location: bool,
}

impl TableEntry {
    /// A table that its catalog only gives a name.
    pub fn new(format: &str, location: &str, managed: bool) -> Self {
        let format = format.to_owned();
        let location = location.to_owned();
        Self {
            format,
            location,
            managed,
            vendor: None,
            committer: None,
            read_only: None,
            declared: Vec::new(),
            files: None,
            is_in_given_location: false,
        }
    }

    /// Whether an entry that staging gave is of a table that exists already, with no rows.
    pub fn is_made_empty(&self) -> bool {
        self.committer.as_ref().is_some_and(|committer| !committer.is_staged())
    }
}

/// A table of plain files.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct FilesEntry {
    /// Each column's name, its type in SQL, and its comment.
    pub columns: Vec<(String, String, Option<String>)>,
    /// The columns whose values are in the names of folders. They come last.
    pub partitioned_by: Vec<String>,
    /// The options by which its files are read and written.
    pub options: Vec<(String, String)>,
    /// Its comment.
    pub comment: Option<String>,
    /// Its properties.
    pub properties: BTreeMap<String, String>,
}

/// The keys of the [attributes](crate::Catalog::attributes) that statements consult.
pub mod attribute {
    /// The name of an object's owner.
    pub const OWNER: &str = "Owner";
    /// The folder in which a catalog's or schema's managed tables are made.
    pub const LOCATION: &str = "Location";
    /// What the key of each property of a catalog or schema starts with.
    pub const PROPERTY: &str = "property.";
}

/// A column as a catalog has it.
#[derive(Debug, Clone)]
pub struct DeclaredColumn {
    /// Its name.
    pub name: String,
    /// Its type, in SQL.
    pub type_text: String,
    /// False for `NOT NULL`.
    pub nullable: bool,
    /// Its place among the partition columns.
    pub partition_index: Option<u64>,
}

/// A stored view.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ViewEntry {
    /// Its query.
    pub sql: String,
    /// The catalog in which the query's names are looked up.
    pub catalog: String,
    /// Likewise the schema.
    pub schema: String,
    /// Each column's name in the view, and in the query when the view was made.
    /// With none, it has whatever columns the query gives.
    pub columns: Vec<(String, String)>,
    /// The type of each column, as SQL. With none, the types follow the query.
    #[serde(default)]
    pub column_types: Vec<String>,
    /// Its comment.
    pub comment: Option<String>,
    /// The pipeline that made it.
    pub pipeline: Option<String>,
    /// The time zone in which its query is computed. With none, it is the reader's.
    #[serde(default)]
    pub time_zone: Option<String>,
    /// The comments of its columns, by their names in lower case.
    #[serde(default)]
    pub column_comments: BTreeMap<String, String>,
    /// Its properties.
    #[serde(default)]
    pub properties: BTreeMap<String, String>,
}

/// What a name in a schema stands for.
#[derive(Debug, Clone)]
pub enum Relation {
    /// A table.
    Table(TableEntry),
    /// A view.
    View(ViewEntry),
}

/// A folder of files that paths below `/Volumes` lead to.
#[derive(Debug, Clone)]
pub struct VolumeEntry {
    /// The folder.
    pub location: String,
    /// Whether the catalog chose the folder, and deletes it with the volume.
    pub managed: bool,
    /// Where credentials for the folder come from, if not from the user.
    pub vendor: Option<Arc<dyn Vendor>>,
    /// Its comment.
    pub comment: Option<String>,
}

/// A table that has been dropped, and can still be brought back.
#[derive(Debug, Clone)]
pub struct DroppedTable {
    /// What tells it from others that had the same name.
    pub id: String,
    /// The name that it had.
    pub name: TableName,
    /// Where it is.
    pub entry: TableEntry,
    /// When it was dropped, in microseconds since 1970.
    pub dropped_at: i64,
}
