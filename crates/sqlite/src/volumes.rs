//! The embedded catalog's volumes.

use inlet_catalog::{Namespace, TableName, VolumeEntry};
use rusqlite::{Connection, OptionalExtension, params};

use super::database::Outcome;
use super::{require, valid};

pub(super) fn names(db: &Connection, catalog: &str, schema: &str) -> Outcome<Vec<String>> {
    require(db, &Namespace::Schema(catalog.to_owned(), schema.to_owned()))?;
    let mut query = db.prepare("SELECT name FROM volumes WHERE catalog = ?1 AND schema = ?2 ORDER BY name")?;
    Ok(query.query_map([catalog, schema], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
}

pub(super) fn external_locations(db: &Connection) -> Outcome<Vec<String>> {
    let mut query = db.prepare("SELECT location FROM volumes WHERE NOT managed")?;
    Ok(query.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
}

pub(super) fn find(db: &Connection, name: &TableName) -> Outcome<Option<VolumeEntry>> {
    let found = db.query_row(
        "SELECT location, managed, comment FROM volumes WHERE catalog = ?1 AND schema = ?2 AND name = ?3",
        [&name.catalog, &name.schema, &name.table],
        |row| Ok(VolumeEntry { location: row.get(0)?, managed: row.get(1)?, comment: row.get(2)?, vendor: None }),
    );
    Ok(found.optional()?)
}

pub(super) fn insert(db: &Connection, name: &TableName, entry: &VolumeEntry) -> Outcome<bool> {
    require(db, &name.namespace())?;
    let row = params![name.catalog, name.schema, valid(&name.table)?, entry.location, entry.managed, entry.comment];
    Ok(db.execute("INSERT OR IGNORE INTO volumes VALUES (?1, ?2, ?3, ?4, ?5, ?6)", row)? == 1)
}

pub(super) fn remove(db: &Connection, name: &TableName) -> Outcome<Option<VolumeEntry>> {
    let entry = find(db, name)?;
    db.execute(
        "DELETE FROM volumes WHERE catalog = ?1 AND schema = ?2 AND name = ?3",
        [&name.catalog, &name.schema, &name.table],
    )?;
    super::labels::drop_strays(db).map(|()| entry)
}
