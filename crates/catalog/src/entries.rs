//! What a catalog knows of each thing that it holds.

use std::sync::Arc;

use inlet_storage::Vendor;

use crate::Committer;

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
}

impl TableEntry {
    /// A table that its catalog only gives a name.
    pub fn new(format: &str, location: &str, managed: bool) -> Self {
        let format = format.to_owned();
        let location = location.to_owned();
        Self { format, location, managed, vendor: None, committer: None, read_only: None, declared: Vec::new() }
    }

    /// Whether an entry that staging gave is of a table that exists already, with no rows.
    pub fn is_made_empty(&self) -> bool {
        self.committer.as_ref().is_some_and(|committer| !committer.is_staged())
    }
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
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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
    /// Its comment.
    pub comment: Option<String>,
    /// The pipeline that made it.
    pub pipeline: Option<String>,
    /// The time zone in which its query is computed. With none, it is the reader's.
    #[serde(default)]
    pub time_zone: Option<String>,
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
