//! Iceberg tables, format versions 1 to 3. Version 1 is only read. Also the client of Iceberg's REST catalog.
//!
//! A commit is a list of the REST protocol's updates. A catalog applies them, or else they are applied here and the
//! result is the next numbered metadata file. Every commit adds a snapshot, so each has a version and a history entry.
//!
//! The `iceberg` crate can neither overwrite, store VARIANT nor take a caller's snapshot, and it needs another Arrow,
//! so the metadata is modelled here, from the [specification](https://iceberg.apache.org/spec/).

mod avro;
mod catalog;
mod datum;
mod deletes;
mod expiry;
mod history;
mod lineage;
mod manifest;
mod metadata;
mod metrics;
mod old_metadata;
mod operations;
mod prune;
mod scan;
mod schema;
mod snapshot;
mod structure;
mod table;
mod transaction;
mod transform;
mod updates;
mod vectors;

use std::sync::Arc;

use async_trait::async_trait;
use inlet_error::{Error, Result};
use inlet_table::{Definition, Table, TableFormat, TableLocation, Transaction};
use serde_json::{Value, json};

pub use self::catalog::{IcebergRestCatalog, vended_by_properties};
use self::structure::Structure;
use self::table::IcebergTable;
use self::transaction::IcebergTransaction;

const FORMAT: &str = "iceberg";
/// The key of a partition field's transform and result type.
const RULE: &str = "icebergTransform";

/// The Iceberg table format.
#[derive(Debug)]
pub struct Iceberg;

#[async_trait]
impl TableFormat for Iceberg {
    fn name(&self) -> &'static str {
        FORMAT
    }

    async fn open(&self, table_location: &TableLocation) -> Result<Option<Arc<dyn Table>>> {
        Ok(IcebergTable::open(table_location).await?.map(|table| Arc::new(table) as _))
    }

    fn outline(&self, definition: &Definition) -> Result<Value> {
        let mut structure = Structure::default().replaced(definition)?;
        structure.properties.insert(structure::FORMAT_VERSION.to_owned(), structure.format_version.to_string());
        Ok(json!({ "schema": structure.schema, "partition-spec": structure.spec, "properties": structure.properties }))
    }

    fn derivation(&self, rule: &Value) -> Option<inlet_table::Derive> {
        let (transform, result): (transform::Transform, _) = serde_json::from_value(rule.get(RULE)?.clone()).ok()?;
        Some(transform.derivation(result))
    }

    fn create(&self, table_location: &TableLocation, definition: &Definition) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(IcebergTransaction::create(table_location, definition)?))
    }
}

fn unreadable(file: impl std::fmt::Display, cause: impl std::fmt::Display) -> Error {
    let message =
        format!("Cannot read {file}: {cause}. Restore the file, or roll the table back with the engine that wrote it.");
    Error::data("ICEBERG_METADATA_UNREADABLE", message).with_file(file.to_string())
}
