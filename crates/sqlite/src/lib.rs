//! The catalog in a warehouse folder: one SQLite file that names its tables, views, functions and volumes.
//!
//! It holds names and locations only. A table's versions are in its own log, and the first writer to create a version's
//! file has made it, so a table stays whole and readable by other engines without this file. SQLite's locks let several
//! processes share one warehouse.

mod database;
mod dropped;
mod functions;
mod labels;
mod volumes;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use inlet_catalog::{
    Catalog, DEFAULT_SCHEMA, DroppedTable, FunctionEntry, Namespace, NamespaceEntry, Relation, Securable, TableEntry,
    TableName, ViewEntry, VolumeEntry, attribute,
};
use inlet_error::{Error, Kind, Notice, Result};
use rusqlite::{Connection, OptionalExtension, params};
use serde_json::Value;

use self::database::{Database, Outcome};
use self::labels::{ATTRIBUTES, TAGS};

/// The attribute that holds the entry of a table of plain files.
const FILES: &str = "files";

/// A catalog kept in one SQLite file, with its managed tables in folders beside it.
///
/// Nothing is created until the first write. Several processes may share one.
pub struct EmbeddedCatalog {
    database: Arc<Database>,
}

impl EmbeddedCatalog {
    /// The catalog in the folder `warehouse`. `notify` is told when the warehouse is created.
    pub fn new(warehouse: &Path, notify: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        let folder = std::path::absolute(warehouse).unwrap_or_else(|_| warehouse.to_owned());
        Self { database: Arc::new(Database { folder, notify: Box::new(notify) }) }
    }

    fn absolute(&self, managed_folder: &str) -> String {
        self.database.folder.join(managed_folder).display().to_string()
    }

    /// The folder of a table, from what is stored of it.
    fn folder(&self, stored: String, is_managed: bool) -> String {
        if is_managed && is_in_warehouse(&stored) { self.absolute(&stored) } else { stored }
    }

    /// Deletes the folders of managed volumes that have just lost their names.
    async fn delete_folders(&self, folders: Vec<String>) -> Result<()> {
        let folders: Vec<PathBuf> = folders
            .iter()
            .filter(|folder| is_in_warehouse(folder))
            .map(|folder| self.database.folder.join(folder))
            .collect();
        let deleted = tokio::task::spawn_blocking(move || {
            folders.iter().try_for_each(|folder| match std::fs::remove_dir_all(folder) {
                Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                    let message = format!("It is dropped, but its folder {} remains: {error}.", folder.display());
                    Err(Error::new(Kind::Environment, "STORAGE_ERROR", message))
                }
                _ => Ok(()),
            })
        });
        deleted.await.map_err(Error::internal)?
    }
}

impl std::fmt::Debug for EmbeddedCatalog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("EmbeddedCatalog").field(&self.database.folder).finish()
    }
}

#[async_trait]
impl Catalog for EmbeddedCatalog {
    async fn list(&self, within: Option<&Namespace>) -> Result<Vec<String>> {
        let within = within.cloned();
        self.database.read(move |db| list(db, within.as_ref())).await
    }

    async fn namespace(&self, namespace: &Namespace) -> Result<Option<NamespaceEntry>> {
        let namespace = namespace.clone();
        self.database.read(move |db| find(db, &namespace)).await
    }

    async fn create_namespace(&self, namespace: &Namespace, entry: NamespaceEntry) -> Result<bool> {
        self.create_namespace_with(namespace, entry, &[]).await
    }

    async fn create_namespace_with(
        &self,
        namespace: &Namespace,
        entry: NamespaceEntry,
        attributes: &[(String, Option<String>)],
    ) -> Result<bool> {
        let attributes = attributes.to_vec();
        let namespace = namespace.clone();
        let create = move |db: &Connection| {
            if find(db, &namespace)?.is_some() {
                return Ok(false);
            }
            let (catalog, schema, comment) = match &namespace {
                Namespace::Catalog(catalog) => {
                    db.execute("INSERT INTO catalogs VALUES (?1, ?2)", params![valid(catalog)?, entry.comment])?;
                    (catalog, DEFAULT_SCHEMA, None)
                }
                Namespace::Schema(catalog, schema) => (catalog, valid(schema)?, entry.comment),
            };
            require(db, &Namespace::Catalog(catalog.clone()))?;
            db.execute("INSERT INTO schemas VALUES (?1, ?2, ?3)", params![catalog, schema, comment])?;
            ATTRIBUTES.set(db, &Securable::Namespace(namespace), &attributes).map(|()| true)
        };
        self.database.write(create).await
    }

    async fn drop_namespace(&self, namespace: &Namespace, cascade: bool) -> Result<bool> {
        let namespace = namespace.clone();
        let drop = move |db: &Connection| {
            if find(db, &namespace)?.is_none() {
                return Ok(None);
            }
            let (catalog, schema, class) = match &namespace {
                Namespace::Catalog(catalog) => (catalog, None, "CATALOG_NOT_EMPTY"),
                Namespace::Schema(catalog, schema) => (catalog, Some(schema), "SCHEMA_NOT_EMPTY"),
            };
            let contents = contents(db, &namespace)?;
            let has_own_schemas =
                schema.is_none() && list(db, Some(&namespace))?.iter().any(|name| name != DEFAULT_SCHEMA);
            if !cascade && (has_own_schemas || !contents.is_empty() || functions::any_in(db, &namespace)?) {
                return Err(Error::request(
                    class,
                    format!("The {namespace} is not empty. CASCADE drops all that it holds."),
                )
                .into());
            }
            dropped::keep(db, catalog, schema.map(String::as_str), None)?;
            match schema {
                Some(schema) => {
                    db.execute("DELETE FROM schemas WHERE catalog = ?1 AND name = ?2", [catalog, schema])?
                }
                None => db.execute("DELETE FROM catalogs WHERE name = ?1", [catalog])?,
            };
            labels::drop_strays(db)?;
            Ok(Some(contents.into_iter().flatten().collect()))
        };
        let Some(folders) = self.database.write(drop).await? else { return Ok(false) };
        self.delete_folders(folders).await.map(|()| true)
    }

    async fn relation(&self, name: &TableName) -> Result<Option<Relation>> {
        let name = name.clone();
        Ok(self.database.read(move |db| find_relation(db, &name)).await?.map(|relation| match relation {
            Relation::Table(entry) => {
                Relation::Table(TableEntry { location: self.folder(entry.location, entry.managed), ..entry })
            }
            other => other,
        }))
    }

    fn external_table(&self, format: &str, location: &str) -> Option<TableEntry> {
        Some(TableEntry::new(format, location, false))
    }

    async fn stage_table(
        &self,
        name: &TableName,
        format: &str,
        location: Option<&str>,
        _: &Value,
    ) -> Result<TableEntry> {
        if let Some(location) = location {
            return Ok(TableEntry::new(format, location, false));
        }
        let namespace = name.namespace();
        let folder = fresh_folder(name)?;
        Ok(match self.database.read(move |db| managed_location(db, namespace)).await? {
            Some(root) => {
                let own = format!("{}/{}", root.trim_end_matches('/'), folder.rsplit('/').next().unwrap_or_default());
                TableEntry { is_in_given_location: true, ..TableEntry::new(format, &own, true) }
            }
            None => TableEntry::new(format, &self.absolute(&folder), true),
        })
    }

    async fn convert_table(&self, name: &TableName, format: &str) -> Result<()> {
        let name = name.clone();
        let format = format.to_owned();
        let convert = move |db: &Connection| {
            let sql = "UPDATE tables SET format = ?4 WHERE catalog = ?1 AND schema = ?2 AND name = ?3";
            db.execute(sql, [&name.catalog, &name.schema, &name.table, &format])?;
            ATTRIBUTES.set(db, &Securable::Table(name), &[(FILES.to_owned(), None)])
        };
        self.database.write(convert).await
    }

    async fn plain_tables(&self) -> Result<Vec<(String, String)>> {
        let read = |db: &Connection| {
            let mut query = db.prepare(
                "SELECT catalog || '.' || schema || '.' || name, location, managed
                 FROM tables JOIN attributes USING (catalog, schema, name) WHERE key = ?1 AND NOT is_volume",
            )?;
            let rows = query.query_map([FILES], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
            Ok(rows.collect::<rusqlite::Result<Vec<(String, String, bool)>>>()?)
        };
        let whole = |(name, folder, managed)| (name, self.folder(folder, managed));
        Ok(self.database.read(read).await?.into_iter().map(whole).collect())
    }

    fn keeps_plain_files(&self) -> bool {
        true
    }

    async fn register_table(&self, name: &TableName, entry: &TableEntry, _: &Value) -> Result<bool> {
        let name = name.clone();
        let entry = entry.clone();
        let warehouse = self.database.folder.clone();
        let register = move |db: &Connection| {
            require(db, &name.namespace())?;
            let warehouses = [warehouse.canonicalize().unwrap_or_else(|_| warehouse.clone()), warehouse];
            let relative =
                warehouses.iter().find_map(|folder| Path::new(&entry.location).strip_prefix(folder).ok()?.to_str());
            // Managed folders are stored relative to the warehouse, so that it can be moved.
            let location = match relative {
                _ if entry.is_in_given_location => &entry.location,
                Some(relative) if entry.managed => relative,
                None if entry.managed => return Err(Error::internal("a managed table outside the warehouse").into()),
                Some(relative) => refuse_overlap(db, relative).map(|()| entry.location.as_str())?,
                None => refuse_overlap(db, &entry.location).map(|()| entry.location.as_str())?,
            };
            let row = params![name.catalog, name.schema, valid(&name.table)?, entry.format, location, entry.managed];
            let is_new = db.execute("INSERT OR IGNORE INTO tables VALUES (?1, ?2, ?3, ?4, ?5, ?6, NULL)", row)? == 1;
            if is_new {
                let files = entry.files.as_ref().map(serde_json::to_string).transpose().map_err(Error::internal)?;
                ATTRIBUTES.set(db, &Securable::Table(name), &[(FILES.to_owned(), files)])?;
            }
            Ok(is_new)
        };
        self.database.write(register).await
    }

    async fn register_view(&self, name: &TableName, view: ViewEntry, replace: bool) -> Result<bool> {
        let name = name.clone();
        let view = serde_json::to_string(&view).map_err(Error::internal)?;
        let register = move |db: &Connection| {
            require(db, &name.namespace())?;
            let sql = "INSERT INTO tables VALUES (?1, ?2, ?3, 'view', '', false, ?4)
                       ON CONFLICT DO UPDATE SET view = ?4 WHERE ?5 AND view IS NOT NULL";
            Ok(db.execute(sql, params![name.catalog, name.schema, valid(&name.table)?, view, replace])? == 1)
        };
        self.database.write(register).await
    }

    async fn drop_relation(&self, name: &TableName) -> Result<bool> {
        let name = name.clone();
        let drop = move |db: &Connection| {
            dropped::keep(db, &name.catalog, Some(&name.schema), Some(&name.table))?;
            let deleted = db.execute(
                "DELETE FROM tables WHERE catalog = ?1 AND schema = ?2 AND name = ?3",
                [name.catalog, name.schema, name.table],
            )?;
            labels::drop_strays(db).map(|()| deleted == 1)
        };
        self.database.write(drop).await
    }

    async fn dropped_tables(&self) -> Result<Option<Vec<DroppedTable>>> {
        let mut tables = self.database.read(dropped::all).await?;
        for DroppedTable { entry, .. } in &mut tables {
            entry.location = self.folder(std::mem::take(&mut entry.location), entry.managed);
        }
        Ok(Some(tables))
    }

    async fn undrop(&self, table: &DroppedTable) -> Result<bool> {
        let table = table.clone();
        self.database
            .write(move |db| require(db, &table.name.namespace()).and_then(|()| dropped::restore(db, &table)))
            .await
    }

    async fn forget_dropped(&self, table: &DroppedTable) -> Result<bool> {
        let id = table.id.clone();
        self.database.write(move |db| dropped::forget(db, &id)).await
    }

    async fn rename(&self, from: &TableName, to: &TableName) -> Result<bool> {
        let from = from.clone();
        let to = to.clone();
        let rename = move |db: &Connection| {
            require(db, &to.namespace())?;
            let names = [&from.catalog, &from.schema, &from.table, &to.schema, valid(&to.table)?];
            let change = "SET schema = ?4, name = ?5 WHERE catalog = ?1 AND schema = ?2 AND name = ?3";
            let is_renamed = db.execute(&format!("UPDATE OR IGNORE tables {change}"), names)? == 1;
            if is_renamed {
                db.execute(&format!("UPDATE tags {change} AND NOT is_volume"), names)?;
                db.execute(&format!("UPDATE attributes {change} AND NOT is_volume"), names)?;
            }
            Ok(is_renamed)
        };
        self.database.write(rename).await
    }

    async fn set_comment(&self, object: &Securable, comment: Option<&str>) -> Result<()> {
        let object = object.clone();
        let comment = comment.map(str::to_owned);
        self.database.write(move |db| labels::set_comment(db, &object, comment.as_deref())).await
    }

    async fn tags(&self, object: &Securable) -> Result<BTreeMap<String, String>> {
        let object = object.clone();
        self.database.read(move |db| TAGS.of(db, &object)).await
    }

    async fn attributes(&self, object: &Securable) -> Result<BTreeMap<String, String>> {
        let object = object.clone();
        self.database.read(move |db| ATTRIBUTES.of(db, &object)).await
    }

    async fn set_attributes(&self, object: &Securable, attributes: &[(String, Option<String>)]) -> Result<()> {
        let object = object.clone();
        let attributes = attributes.to_vec();
        self.database.write(move |db| ATTRIBUTES.set(db, &object, &attributes)).await
    }

    async fn set_tags(&self, object: &Securable, tags: &[(String, Option<String>)]) -> Result<()> {
        let object = object.clone();
        let tags = tags.to_vec();
        self.database.write(move |db| labels::set_tags(db, &object, &tags)).await
    }

    async fn list_functions(&self, catalog: &str, schema: &str) -> Result<Vec<String>> {
        let catalog = catalog.to_owned();
        let schema = schema.to_owned();
        self.database.read(move |db| functions::names(db, &catalog, &schema)).await
    }

    async fn function(&self, name: &TableName) -> Result<Option<FunctionEntry>> {
        let name = name.clone();
        self.database.read(move |db| functions::find(db, &name)).await
    }

    async fn register_function(&self, name: &TableName, function: &FunctionEntry, replace: bool) -> Result<bool> {
        let name = name.clone();
        let function = function.clone();
        self.database.write(move |db| functions::insert(db, &name, &function, replace)).await
    }

    async fn drop_function(&self, name: &TableName) -> Result<bool> {
        let name = name.clone();
        self.database.write(move |db| functions::remove(db, &name)).await
    }

    async fn list_volumes(&self, catalog: &str, schema: &str) -> Result<Vec<String>> {
        let catalog = catalog.to_owned();
        let schema = schema.to_owned();
        self.database.read(move |db| volumes::names(db, &catalog, &schema)).await
    }

    async fn volume(&self, name: &TableName) -> Result<Option<VolumeEntry>> {
        let name = name.clone();
        let entry = self.database.read(move |db| volumes::find(db, &name)).await?;
        Ok(entry.map(|entry| {
            if entry.managed { VolumeEntry { location: self.absolute(&entry.location), ..entry } } else { entry }
        }))
    }

    async fn create_volume(&self, name: &TableName, location: Option<String>, comment: Option<String>) -> Result<bool> {
        let entry = VolumeEntry {
            managed: location.is_none(),
            location: location.map_or_else(|| fresh_folder(name), Ok)?,
            comment,
            vendor: None,
        };
        let name = name.clone();
        let folder = self.absolute(&entry.location);
        let create = move |db: &Connection| {
            let is_new = volumes::insert(db, &name, &entry)?;
            if is_new && entry.managed {
                std::fs::create_dir_all(&folder).map_err(|error| {
                    Error::new(Kind::Environment, "STORAGE_ERROR", format!("Cannot create {folder}: {error}."))
                })?;
            }
            Ok(is_new)
        };
        self.database.write(create).await
    }

    async fn external_volume_locations(&self) -> Result<Vec<String>> {
        self.database.read(volumes::external_locations).await
    }

    async fn drop_volume(&self, name: &TableName) -> Result<bool> {
        let name = name.clone();
        let Some(entry) = self.database.write(move |db| volumes::remove(db, &name)).await? else { return Ok(false) };
        self.delete_folders(entry.managed.then_some(entry.location).into_iter().collect()).await.map(|()| true)
    }
}

/// For each table, view and volume in a namespace, its folder if it is a managed volume.
fn contents(db: &Connection, namespace: &Namespace) -> Outcome<Vec<Option<String>>> {
    const SQL: &str = "SELECT NULL FROM tables WHERE catalog = ?1 AND schema = coalesce(?2, schema)
        UNION ALL SELECT iif(managed, location, NULL) FROM volumes WHERE catalog = ?1 AND schema = coalesce(?2, schema)";
    let schema = match namespace {
        Namespace::Catalog(_) => None,
        Namespace::Schema(_, schema) => Some(schema),
    };
    let mut query = db.prepare(SQL)?;
    let rows = query.query_map(params![namespace.catalog(), schema], |row| row.get(0))?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}

/// Whether a managed folder, as it is stored, is relative to the warehouse.
fn is_in_warehouse(folder: &str) -> bool {
    Path::new(folder).is_relative() && !folder.contains(':')
}

/// The `LOCATION` of a schema, or else of its catalog.
fn managed_location(db: &Connection, schema: Namespace) -> Outcome<Option<String>> {
    let catalog = Namespace::Catalog(schema.catalog().to_owned());
    let mut attributes = ATTRIBUTES.of(db, &Securable::Namespace(catalog))?;
    attributes.extend(ATTRIBUTES.of(db, &Securable::Namespace(schema))?);
    Ok(attributes.remove(attribute::LOCATION))
}

/// A new folder for a managed table or volume, relative to the warehouse.
fn fresh_folder(name: &TableName) -> Result<String> {
    let plain =
        |name: &str| -> String { name.chars().take(50).map(|c| if c.is_alphanumeric() { c } else { '_' }).collect() };
    let unique = uuid::Uuid::new_v4().simple().to_string();
    Ok(format!("{}/{}/{}-{}", plain(&name.catalog), plain(&name.schema), plain(valid(&name.table)?), &unique[..12]))
}

fn list(db: &Connection, within: Option<&Namespace>) -> Outcome<Vec<String>> {
    within.map(|namespace| require(db, namespace)).transpose()?;
    let (sql, keys) = match within {
        None => ("SELECT name FROM catalogs ORDER BY name", vec![]),
        Some(Namespace::Catalog(catalog)) => {
            ("SELECT name FROM schemas WHERE catalog = ?1 ORDER BY name", vec![catalog])
        }
        Some(Namespace::Schema(catalog, schema)) => {
            ("SELECT name FROM tables WHERE catalog = ?1 AND schema = ?2 ORDER BY name", vec![catalog, schema])
        }
    };
    Ok(db
        .prepare(sql)?
        .query_map(rusqlite::params_from_iter(keys), |row| row.get(0))?
        .collect::<rusqlite::Result<_>>()?)
}

fn find(db: &Connection, namespace: &Namespace) -> Outcome<Option<NamespaceEntry>> {
    let entry = |row: &rusqlite::Row<'_>| Ok(NamespaceEntry { comment: row.get(0)? });
    let found = match namespace {
        Namespace::Catalog(catalog) => db.query_row("SELECT comment FROM catalogs WHERE name = ?1", [catalog], entry),
        Namespace::Schema(catalog, schema) => {
            db.query_row("SELECT comment FROM schemas WHERE catalog = ?1 AND name = ?2", [catalog, schema], entry)
        }
    };
    Ok(found.optional()?)
}

fn require(db: &Connection, namespace: &Namespace) -> Outcome<()> {
    Ok(find(db, namespace)?.map(drop).ok_or_else(|| namespace.not_found())?)
}

fn find_relation(db: &Connection, name: &TableName) -> Outcome<Option<Relation>> {
    let found = db.query_row(
        "SELECT format, location, managed, view FROM tables WHERE catalog = ?1 AND schema = ?2 AND name = ?3",
        [&name.catalog, &name.schema, &name.table],
        |row| {
            Ok((
                TableEntry::new(&row.get::<_, String>(0)?, &row.get::<_, String>(1)?, row.get(2)?),
                row.get::<_, Option<String>>(3)?,
            ))
        },
    );
    let damaged = |error| Error::data("CATALOG_DAMAGED", format!("Cannot read the entry of {name}: {error}."));
    Ok(match found.optional()? {
        Some((_, Some(view))) => Some(Relation::View(serde_json::from_str(&view).map_err(damaged)?)),
        Some((table, None)) => {
            let files = ATTRIBUTES.of(db, &Securable::Table(name.clone()))?.remove(FILES);
            let files = files.map(|files| serde_json::from_str(&files)).transpose().map_err(damaged)?;
            let is_in_given_location = table.managed && !is_in_warehouse(&table.location);
            Some(Relation::Table(TableEntry { files, is_in_given_location, ..table }))
        }
        None => None,
    })
}

/// Purging a managed table deletes its folder, so no other table may live there.
fn refuse_overlap(db: &Connection, location: &str) -> Outcome<()> {
    let sql = "SELECT catalog || '.' || schema || '.' || name FROM
               (SELECT catalog, schema, name, location, managed FROM tables
                UNION ALL SELECT catalog, schema, name, location, managed FROM dropped_tables
                UNION ALL SELECT catalog, schema, name, location, managed FROM volumes)
               WHERE managed AND instr(?1 || '/', location || '/') = 1";
    match db.query_row(sql, [location], |row| row.get::<_, String>(0)).optional()? {
        Some(owner) => Err(Error::request(
            "LOCATION_OVERLAP",
            format!("The location belongs to {owner}, and would be deleted with it."),
        )
        .into()),
        None => Ok(()),
    }
}

/// Unity Catalog's rule for names, so that what works here works there.
fn valid(name: &str) -> Result<&str> {
    if name.is_empty() || name.chars().count() > 255 || name.contains(|c: char| c.is_control() || " ./".contains(c)) {
        let message = format!(
            "{name:?} cannot be a name: it needs 1 to 255 characters, and no space, dot, slash or control code."
        );
        return Err(Error::request("INVALID_SCHEMA_OR_RELATION_NAME", message));
    }
    Ok(name)
}
