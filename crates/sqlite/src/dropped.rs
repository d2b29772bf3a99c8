//! Tables that have lost their names, and can get them back.

use std::time::{SystemTime, UNIX_EPOCH};

use inlet_catalog::{DroppedTable, TableEntry, TableName};
use inlet_error::Error;
use rusqlite::{Connection, params};

use super::database::Outcome;

/// Keeps the tables of a catalog, or only those of a `schema` or a `name`, that are about to be dropped. Their tags and
/// attributes are kept with them.
pub(super) fn keep(db: &Connection, catalog: &str, schema: Option<&str>, name: Option<&str>) -> Outcome<()> {
    let labels = |table: &str| {
        format!(
            "(SELECT json_group_array(json_array(part, key, value)) FROM {table}
              WHERE (catalog, schema, name) = (t.catalog, t.schema, t.name) AND NOT is_volume)"
        )
    };
    let sql = format!(
        "INSERT INTO dropped_tables
         SELECT lower(hex(randomblob(16))), catalog, schema, name, format, location, managed, ?4, {}, {} FROM tables AS t
         WHERE catalog = ?1 AND schema = coalesce(?2, schema) AND name = coalesce(?3, name) AND view IS NULL",
        labels("tags"),
        labels("attributes")
    );
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64;
    db.execute(&sql, params![catalog, schema, name, now])?;
    Ok(())
}

/// With their folders as they are stored.
pub(super) fn all(db: &Connection) -> Outcome<Vec<DroppedTable>> {
    let mut query = db.prepare(
        "SELECT id, catalog, schema, name, format, location, managed, dropped_at FROM dropped_tables ORDER BY rowid DESC",
    )?;
    let tables = query.query_map([], |row| {
        Ok(DroppedTable {
            id: row.get(0)?,
            name: TableName { catalog: row.get(1)?, schema: row.get(2)?, table: row.get(3)? },
            entry: TableEntry::new(&row.get::<_, String>(4)?, &row.get::<_, String>(5)?, row.get(6)?),
            dropped_at: row.get(7)?,
        })
    })?;
    Ok(tables.collect::<rusqlite::Result<_>>()?)
}

/// False if its name is taken.
pub(super) fn restore(db: &Connection, table: &DroppedTable) -> Outcome<bool> {
    let sql = "INSERT OR IGNORE INTO tables SELECT catalog, schema, name, format, location, managed, NULL FROM dropped_tables WHERE id = ?1";
    let is_restored = db.execute(sql, [&table.id])? == 1;
    if !is_restored && !all(db)?.iter().any(|kept| kept.id == table.id) {
        return Err(Error::request(
            "TABLE_OR_VIEW_NOT_FOUND",
            format!("{} has just been purged or undropped.", table.name),
        )
        .into());
    } else if !is_restored {
        return Ok(false);
    }
    for labels in ["tags", "attributes"] {
        let sql = format!(
            "INSERT INTO {labels} SELECT d.catalog, d.schema, d.name, l.value ->> 0, false, l.value ->> 1, l.value ->> 2
             FROM dropped_tables AS d, json_each(d.{labels}) AS l WHERE d.id = ?1"
        );
        db.execute(&sql, [&table.id])?;
    }
    forget(db, &table.id)
}

pub(super) fn forget(db: &Connection, id: &str) -> Outcome<bool> {
    Ok(db.execute("DELETE FROM dropped_tables WHERE id = ?1", [id])? == 1)
}
