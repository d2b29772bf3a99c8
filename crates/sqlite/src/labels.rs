//! The embedded catalog's comments, tags and attributes.

use std::collections::BTreeMap;

use inlet_catalog::{Namespace, Securable};
use inlet_error::Error;
use rusqlite::{Connection, params};

use super::database::Outcome;

const MAX_TAGS: usize = 50;
const OF_OBJECT: &str = "catalog = ?1 AND schema = ?2 AND name = ?3 AND part = ?4 AND is_volume = ?5";

/// The object's names, with empty ones below its level, and whether it is a volume.
fn key(object: &Securable) -> (&str, &str, &str, &str, bool) {
    let parts = object.parts();
    let part = |at: usize| parts.get(at).copied().unwrap_or_default();
    (part(0), part(1), part(2), part(3), matches!(object, Securable::Volume(_)))
}

/// A table that gives objects keys with values.
#[derive(Clone, Copy)]
pub(super) struct Labels(&'static str);

pub(super) const TAGS: Labels = Labels("tags");
pub(super) const ATTRIBUTES: Labels = Labels("attributes");

impl Labels {
    pub fn of(self, db: &Connection, object: &Securable) -> Outcome<BTreeMap<String, String>> {
        let mut query = db.prepare(&format!("SELECT key, value FROM {} WHERE {OF_OBJECT}", self.0))?;
        Ok(query.query_map(key(object), |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<rusqlite::Result<_>>()?)
    }

    pub fn set(self, db: &Connection, object: &Securable, changes: &[(String, Option<String>)]) -> Outcome<()> {
        let (catalog, schema, name, part, is_volume) = key(object);
        let delete = format!("DELETE FROM {} WHERE {OF_OBJECT} AND key = ?6", self.0);
        let insert = format!("INSERT INTO {} SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7 WHERE ?7 IS NOT NULL", self.0);
        for (key, value) in changes {
            db.execute(&delete, (catalog, schema, name, part, is_volume, key))?;
            db.execute(&insert, (catalog, schema, name, part, is_volume, key, value))?;
        }
        Ok(())
    }
}

pub(super) fn set_tags(db: &Connection, object: &Securable, changes: &[(String, Option<String>)]) -> Outcome<()> {
    TAGS.set(db, object, changes)?;
    if TAGS.of(db, object)?.len() > MAX_TAGS {
        let message = format!("The {object} would be past the limit of {MAX_TAGS} tags.");
        return Err(Error::request("INVALID_TAG", message).into());
    }
    Ok(())
}

/// Deletes the tags and attributes of whatever has been dropped.
pub(super) fn drop_strays(db: &Connection) -> Outcome<()> {
    const OBJECTS: &str = "SELECT name, '', '', false FROM catalogs
        UNION ALL SELECT catalog, name, '', false FROM schemas
        UNION ALL SELECT catalog, schema, name, false FROM tables
        UNION ALL SELECT catalog, schema, name, true FROM volumes";
    for Labels(table) in [TAGS, ATTRIBUTES] {
        db.execute(&format!("DELETE FROM {table} WHERE (catalog, schema, name, is_volume) NOT IN ({OBJECTS})"), [])?;
    }
    Ok(())
}

pub(super) fn set_comment(db: &Connection, object: &Securable, comment: Option<&str>) -> Outcome<()> {
    match object {
        Securable::Namespace(Namespace::Catalog(name)) => {
            db.execute("UPDATE catalogs SET comment = ?1 WHERE name = ?2", params![comment, name])
        }
        Securable::Namespace(Namespace::Schema(catalog, name)) => db.execute(
            "UPDATE schemas SET comment = ?1 WHERE catalog = ?2 AND name = ?3",
            params![comment, catalog, name],
        ),
        Securable::Volume(name) => {
            let row = params![comment, name.catalog, name.schema, name.table];
            db.execute("UPDATE volumes SET comment = ?1 WHERE catalog = ?2 AND schema = ?3 AND name = ?4", row)
        }
        _ => return Err(Error::internal("a table's comment in the catalog").into()),
    }?;
    Ok(())
}
