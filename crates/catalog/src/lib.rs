//! What inlet asks of a catalog.
//!
//! A [`Catalog`] maps three-part names to entries. A table's entry says only where the table is and in which format:
//! its columns and files are in the table itself. A catalog that only lets tables be read and written needs three
//! methods. It refuses whatever it leaves out.
//!
//! Most tables commit by creating the next file of their log. A catalog that wants to decide which commits count gives
//! the entry a [`Committer`] instead.

mod commit;
mod entries;
mod function;
mod names;
mod settings;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use inlet_error::{Error, Result};
use inlet_storage::{Location, Vendor};
use serde_json::Value;

pub use commit::{
    Committer, DeltaCommit, DeltaCommitter, IcebergCommit, IcebergCommitter, NewDeltaTable, RatifiedCommits,
    StagedCommit, StagedDeltaTable, Verdict,
};
pub use entries::{
    DeclaredColumn, DroppedTable, FilesEntry, NamespaceEntry, Relation, TableEntry, ViewEntry, VolumeEntry, attribute,
};
pub use function::{FunctionEntry, ParameterEntry, ResultEntry};
pub use names::{Namespace, Securable, TableName};
pub use settings::{CatalogSettings, Connector};

/// The catalog that a new session starts in.
pub const DEFAULT_CATALOG: &str = "main";
/// The schema that every new catalog has.
pub const DEFAULT_SCHEMA: &str = "default";

/// A three-level tree of names. Each change is atomic, also between processes. What a catalog lacks, it refuses.
///
/// A new table is [staged](Self::stage_table), written, then [registered](Self::register_table). Its `outline` is its
/// columns, partitioning and properties, in the JSON of its format.
#[async_trait]
pub trait Catalog: Debug + Send + Sync {
    /// The names, in order, of the catalogs, of a catalog's schemas, or of a schema's tables and views.
    async fn list(&self, within: Option<&Namespace>) -> Result<Vec<String>>;

    /// The names, in order, of a schema's views.
    async fn list_views(&self, catalog: &str, schema: &str) -> Result<Vec<String>> {
        let mut views = Vec::new();
        for table in self.list(Some(&Namespace::Schema(catalog.to_owned(), schema.to_owned()))).await? {
            let name = TableName { catalog: catalog.to_owned(), schema: schema.to_owned(), table };
            if let Some(Relation::View(_)) = self.relation(&name).await? {
                views.push(name.table);
            }
        }
        Ok(views)
    }

    /// Whether it is given the names of schemas and tables as they were spelt. Otherwise they are in lower case.
    fn keeps_case(&self) -> bool {
        false
    }

    /// A namespace, if it exists.
    async fn namespace(&self, namespace: &Namespace) -> Result<Option<NamespaceEntry>>;

    /// Creates a namespace, and says false if it already exists.
    async fn create_namespace(&self, namespace: &Namespace, _entry: NamespaceEntry) -> Result<bool> {
        Err(lacks("Creating a catalog or schema", namespace.catalog()))
    }

    /// Likewise, with [attributes](Self::attributes).
    async fn create_namespace_with(
        &self,
        namespace: &Namespace,
        entry: NamespaceEntry,
        attributes: &[(String, Option<String>)],
    ) -> Result<bool> {
        if !attributes.is_empty() {
            return Err(lacks("A LOCATION or properties of a catalog or schema", namespace.catalog()));
        }
        self.create_namespace(namespace, entry).await
    }

    /// Drops a namespace, and says false if there is none. Without `cascade` it must be empty.
    async fn drop_namespace(&self, namespace: &Namespace, _cascade: bool) -> Result<bool> {
        Err(lacks("Dropping a catalog or schema", namespace.catalog()))
    }

    /// A table or view, if it exists.
    async fn relation(&self, name: &TableName) -> Result<Option<Relation>>;

    /// The format of its tables, if it has only one.
    fn only_format(&self) -> Option<&'static str> {
        None
    }

    /// The entry that a table at `location` would have, if the catalog can give a name to one that is there.
    fn external_table(&self, _format: &str, _location: &str) -> Option<TableEntry> {
        None
    }

    /// Where credentials for a path come from, if the catalog governs paths too.
    fn path_vendor(&self, _location: &Location) -> Option<Arc<dyn Vendor>> {
        None
    }

    /// Settles where a new table goes, or refuses it. The name is not yet taken, unless the catalog cannot stage a
    /// table: it then [makes an empty one](TableEntry::is_made_empty).
    async fn stage_table(
        &self,
        name: &TableName,
        _format: &str,
        _location: Option<&str>,
        _outline: &Value,
    ) -> Result<TableEntry> {
        Err(lacks("Creating a table", &name.catalog))
    }

    /// Whether it can keep the [entry](TableEntry::files) of a table of plain files.
    fn keeps_plain_files(&self) -> bool {
        false
    }

    /// The name and folder of each of its tables of plain files, which nothing in the folder marks as a table.
    async fn plain_tables(&self) -> Result<Vec<(String, String)>> {
        Ok(Vec::new())
    }

    /// Has a table of plain files be the table of this format that its folder now holds.
    async fn convert_table(&self, name: &TableName, _format: &str) -> Result<()> {
        Err(lacks("Converting a table", &name.catalog))
    }

    /// Drops a table that staging has made, if nothing has been committed to it.
    async fn drop_if_empty(&self, _name: &TableName) -> Result<()> {
        Ok(())
    }

    /// Gives a name to a written table that has no [`Committer`], and says false if the name is taken.
    async fn register_table(&self, name: &TableName, _entry: &TableEntry, _outline: &Value) -> Result<bool> {
        Err(lacks("Creating a table", &name.catalog))
    }

    /// Drops a table or view, and says false if there is none. A managed table's files go with it, unless it is then
    /// among the [`Self::dropped_tables`].
    async fn drop_relation(&self, name: &TableName) -> Result<bool> {
        Err(lacks("Dropping a table or view", &name.catalog))
    }

    /// The tables that can be brought back, the last to be dropped first. Nothing, if it keeps none.
    async fn dropped_tables(&self) -> Result<Option<Vec<DroppedTable>>> {
        Ok(None)
    }

    /// Gives a dropped table its name again, and says false if that is taken.
    async fn undrop(&self, table: &DroppedTable) -> Result<bool> {
        Err(lacks("UNDROP", &table.name.catalog))
    }

    /// Forgets a dropped table, and says false if it is no longer one. Its caller then deletes any managed folder.
    async fn forget_dropped(&self, _table: &DroppedTable) -> Result<bool> {
        Ok(false)
    }

    /// Renames a table or view within its catalog, and says false if the new name is taken.
    async fn rename(&self, from: &TableName, _to: &TableName) -> Result<bool> {
        Err(lacks("Renaming", &from.catalog))
    }

    /// Sets or removes the comment of a catalog, schema or volume.
    async fn set_comment(&self, object: &Securable, _comment: Option<&str>) -> Result<()> {
        Err(lacks("A comment", object.catalog()))
    }

    /// Stores a view, and says false if the name is taken by a table, or by a view that is not to be replaced.
    async fn register_view(&self, name: &TableName, _view: ViewEntry, _replace: bool) -> Result<bool> {
        Err(lacks("A stored view", &name.catalog))
    }

    /// The names, in order, of a schema's SQL functions.
    async fn list_functions(&self, _catalog: &str, _schema: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// A SQL function, if it exists.
    async fn function(&self, _name: &TableName) -> Result<Option<FunctionEntry>> {
        Ok(None)
    }

    /// Stores a SQL function, and says false if its name is taken by one that is not to be replaced.
    async fn register_function(&self, name: &TableName, _function: &FunctionEntry, _replace: bool) -> Result<bool> {
        Err(lacks("A stored function, rather than a TEMPORARY one,", &name.catalog))
    }

    /// Drops a SQL function, and says false if there is none.
    async fn drop_function(&self, name: &TableName) -> Result<bool> {
        Err(lacks("Dropping a stored function", &name.catalog))
    }

    /// The names, in order, of a schema's volumes.
    async fn list_volumes(&self, _catalog: &str, _schema: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// A volume, if it exists.
    async fn volume(&self, _name: &TableName) -> Result<Option<VolumeEntry>> {
        Ok(None)
    }

    /// Where all its external volumes are, if they may be within a table's folder.
    async fn external_volume_locations(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Creates a volume at `location`, or else in a folder of the catalog's. It says false if the name is taken.
    async fn create_volume(
        &self,
        name: &TableName,
        _location: Option<String>,
        _comment: Option<String>,
    ) -> Result<bool> {
        Err(lacks("A volume", &name.catalog))
    }

    /// Drops a volume, and says false if there is none. A managed volume's files go with it.
    async fn drop_volume(&self, _name: &TableName) -> Result<bool> {
        Ok(false)
    }

    /// What else is known of an object, such as its [owner](attribute).
    async fn attributes(&self, _object: &Securable) -> Result<BTreeMap<String, String>> {
        Ok(BTreeMap::new())
    }

    /// Sets each attribute that has a value, and removes the others.
    async fn set_attributes(&self, object: &Securable, _attributes: &[(String, Option<String>)]) -> Result<()> {
        Err(lacks("Changing an owner, or a property of a catalog or schema,", object.catalog()))
    }

    /// An object's tags.
    async fn tags(&self, _object: &Securable) -> Result<BTreeMap<String, String>> {
        Ok(BTreeMap::new())
    }

    /// Sets each tag that has a value, and removes the others.
    async fn set_tags(&self, object: &Securable, _tags: &[(String, Option<String>)]) -> Result<()> {
        Err(lacks("A tag", object.catalog()))
    }
}

/// The error for something that a catalog does not offer.
pub fn lacks(what: &str, catalog: &str) -> Error {
    Error::unsupported(format!("{what} in the catalog `{catalog}`"))
}
