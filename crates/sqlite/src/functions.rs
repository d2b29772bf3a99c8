//! The embedded catalog's SQL functions.

use inlet_catalog::{FunctionEntry, Namespace, TableName};
use inlet_error::Error;
use rusqlite::{Connection, OptionalExtension, params};

use super::database::Outcome;
use super::{require, valid};

const OF_NAME: &str = "catalog = ?1 AND schema = ?2 AND name = ?3";

pub(super) fn names(db: &Connection, catalog: &str, schema: &str) -> Outcome<Vec<String>> {
    let mut query = db.prepare("SELECT name FROM functions WHERE catalog = ?1 AND schema = ?2 ORDER BY name")?;
    Ok(query.query_map([catalog, schema], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
}

pub(super) fn any_in(db: &Connection, namespace: &Namespace) -> Outcome<bool> {
    let schema = if let Namespace::Schema(_, schema) = namespace { Some(schema) } else { None };
    let mut query = db.prepare("SELECT 1 FROM functions WHERE catalog = ?1 AND schema = coalesce(?2, schema)")?;
    Ok(query.exists(params![namespace.catalog(), schema])?)
}

pub(super) fn find(db: &Connection, name: &TableName) -> Outcome<Option<FunctionEntry>> {
    let sql = format!("SELECT definition FROM functions WHERE {OF_NAME}");
    let definition: Option<String> = db.query_row(&sql, name.parts(), |row| row.get(0)).optional()?;
    let damaged = |error| Error::data("CATALOG_DAMAGED", format!("Cannot read the function {name}: {error}."));
    Ok(definition.map(|definition| serde_json::from_str(&definition)).transpose().map_err(damaged)?)
}

pub(super) fn insert(db: &Connection, name: &TableName, function: &FunctionEntry, replace: bool) -> Outcome<bool> {
    require(db, &name.namespace())?;
    let definition = serde_json::to_string(function).map_err(Error::internal)?;
    let sql = "INSERT INTO functions VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET definition = ?4 WHERE ?5";
    Ok(db.execute(sql, params![name.catalog, name.schema, valid(&name.table)?, definition, replace])? == 1)
}

pub(super) fn remove(db: &Connection, name: &TableName) -> Outcome<bool> {
    Ok(db.execute(&format!("DELETE FROM functions WHERE {OF_NAME}"), name.parts())? == 1)
}
