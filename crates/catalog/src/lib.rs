//! What inlet asks of a catalog, and the embedded one that needs no server.

mod embedded;

use std::fmt;

use async_trait::async_trait;
use inlet_error::{Error, Result};

pub use embedded::EmbeddedCatalog;

/// The catalog that a new session starts in.
pub const DEFAULT_CATALOG: &str = "main";
/// The schema that every new catalog has.
pub const DEFAULT_SCHEMA: &str = "default";

/// A catalog, or a schema within one. Names are in lower case.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Namespace {
    /// A catalog.
    Catalog(String),
    /// A catalog and a schema in it.
    Schema(String, String),
}

impl Namespace {
    /// The error for using this namespace when there is none.
    pub fn not_found(&self) -> Error {
        let class = match self {
            Self::Catalog(_) => "NO_SUCH_CATALOG_EXCEPTION",
            Self::Schema(..) => "SCHEMA_NOT_FOUND",
        };
        Error::request(class, format!("The {self} does not exist."))
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Catalog(catalog) => write!(f, "catalog `{catalog}`"),
            Self::Schema(catalog, schema) => write!(f, "schema `{catalog}`.`{schema}`"),
        }
    }
}

/// What a catalog knows of a namespace.
#[derive(Debug, Clone, Default)]
pub struct NamespaceEntry {
    /// Its comment.
    pub comment: Option<String>,
}

/// A table's full name, in lower case.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TableName {
    /// Its catalog.
    pub catalog: String,
    /// Its schema.
    pub schema: String,
    /// Its own name.
    pub table: String,
}

impl TableName {
    /// The schema that holds the table.
    pub fn namespace(&self) -> Namespace {
        Namespace::Schema(self.catalog.clone(), self.schema.clone())
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.catalog, self.schema, self.table)
    }
}

/// What a catalog knows of a table. Its columns and properties are in the table itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TableEntry {
    /// The table format, such as `delta`.
    pub format: String,
    /// The table's folder.
    pub location: String,
    /// Whether the catalog chose the folder, and deletes it with the table.
    pub managed: bool,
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
    pub columns: Vec<(String, String)>,
    /// Its comment.
    pub comment: Option<String>,
}

/// What a name in a schema stands for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Relation {
    /// A table.
    Table(TableEntry),
    /// A view.
    View(ViewEntry),
}

/// A folder of files that paths below `/Volumes` lead to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VolumeEntry {
    /// The folder.
    pub location: String,
    /// Whether the catalog chose the folder, and deletes it with the volume.
    pub managed: bool,
    /// Its comment.
    pub comment: Option<String>,
}

/// A three-level tree of names. Each change is atomic, also between processes.
#[async_trait]
pub trait Catalog: fmt::Debug + Send + Sync {
    /// The names, in order, of the catalogs, of a catalog's schemas, or of a schema's tables and views.
    async fn list(&self, within: Option<&Namespace>) -> Result<Vec<String>>;

    /// A namespace, if it exists.
    async fn namespace(&self, namespace: &Namespace) -> Result<Option<NamespaceEntry>>;

    /// Creates a namespace, and says false if it already exists. A new catalog has the schema `default`.
    async fn create_namespace(&self, namespace: &Namespace, entry: NamespaceEntry) -> Result<bool>;

    /// Drops a namespace, and says false if there is none. Without `cascade` it must be empty.
    async fn drop_namespace(&self, namespace: &Namespace, cascade: bool) -> Result<bool>;

    /// A table or view, if it exists.
    async fn relation(&self, name: &TableName) -> Result<Option<Relation>>;

    /// A fresh folder for a managed table. Choosing one changes nothing.
    fn managed_location(&self, name: &TableName) -> Result<String>;

    /// Gives a name to a table that is already written, and says false if the name is taken.
    async fn register_table(&self, name: &TableName, entry: TableEntry) -> Result<bool>;

    /// Stores a view, and says false if the name is taken by a table, or by a view that is not to be replaced.
    async fn register_view(&self, name: &TableName, view: ViewEntry, replace: bool) -> Result<bool>;

    /// Drops a table or view, and says false if there is none. A managed table's files go with it.
    async fn drop_relation(&self, name: &TableName) -> Result<bool>;

    /// The names, in order, of a schema's volumes.
    async fn list_volumes(&self, catalog: &str, schema: &str) -> Result<Vec<String>>;

    /// A volume, if it exists.
    async fn volume(&self, name: &TableName) -> Result<Option<VolumeEntry>>;

    /// Creates a volume at `location`, or else in a folder of the catalog's. It says false if the name is taken.
    async fn create_volume(&self, name: &TableName, location: Option<String>, comment: Option<String>) -> Result<bool>;

    /// Drops a volume, and says false if there is none. A managed volume's files go with it.
    async fn drop_volume(&self, name: &TableName) -> Result<bool>;
}
