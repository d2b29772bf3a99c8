//! From a name as it was typed to the full one.

use inlet_catalog::{DEFAULT_SCHEMA, Namespace, TableName};
use inlet_error::{Error, Result};
use inlet_plan::{Name, ObjectKind};

use crate::Session;

/// The catalog and schema in which short names are looked up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CurrentSchema {
    /// The catalog.
    pub catalog: String,
    /// The schema.
    pub schema: String,
}

impl From<Namespace> for CurrentSchema {
    /// A catalog stands for its default schema.
    fn from(namespace: Namespace) -> Self {
        match namespace {
            Namespace::Catalog(catalog) => Self { catalog, schema: DEFAULT_SCHEMA.to_owned() },
            Namespace::Schema(catalog, schema) => Self { catalog, schema },
        }
    }
}

impl Session {
    /// The full name that a name means.
    pub fn table_name(&self, name: &Name) -> Result<TableName> {
        self.table_name_in(&self.settings.current, name)
    }

    /// The full name that a name means where short ones are looked up in `current`.
    pub fn table_name_in(&self, current: &CurrentSchema, name: &Name) -> Result<TableName> {
        let (catalog, schema, table) = match &name.0[..] {
            [table] => (current.catalog.clone(), &current.schema, table),
            [schema, table] => (current.catalog.clone(), schema, table),
            [catalog, schema, table] => (catalog.to_lowercase(), schema, table),
            _ => return Err(too_many_parts(name)),
        };
        Ok(TableName { schema: self.spelling(&catalog, schema), table: self.spelling(&catalog, table), catalog })
    }

    /// The catalog or schema that a name means.
    pub fn namespace(&self, kind: ObjectKind, name: &Name) -> Result<Namespace> {
        let (catalog, schema) = match (kind, &name.0[..]) {
            (ObjectKind::Catalog, [catalog]) => return Ok(Namespace::Catalog(catalog.to_lowercase())),
            (ObjectKind::Schema, [schema]) => (self.settings.current.catalog.clone(), schema),
            (ObjectKind::Schema, [catalog, schema]) => (catalog.to_lowercase(), schema),
            _ => return Err(too_many_parts(name)),
        };
        let schema = self.spelling(&catalog, schema);
        Ok(Namespace::Schema(catalog, schema))
    }

    /// The name of a schema or table, in the letter case in which its catalog takes names.
    fn spelling(&self, catalog: &str, name: &str) -> String {
        let lower = name.to_lowercase();
        if lower != name && self.catalog(catalog).is_ok_and(|catalog| catalog.keeps_case()) {
            name.to_owned()
        } else {
            lower
        }
    }
}

impl CurrentSchema {
    /// It, as a catalog is told it.
    pub fn namespace(&self) -> Namespace {
        Namespace::Schema(self.catalog.clone(), self.schema.clone())
    }
}

fn too_many_parts(name: &Name) -> Error {
    Error::request("IDENTIFIER_TOO_MANY_NAME_PARTS", format!("The name {name} has too many parts."))
}
