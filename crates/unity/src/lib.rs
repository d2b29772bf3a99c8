//! Unity Catalog.
//!
//! Names come from its classic API, catalog-managed Delta tables from its Delta API, and Iceberg tables from its
//! Iceberg REST endpoint.

mod api;
mod catalog;
mod columns;
mod credentials;
mod managed;
mod profiles;
mod sign_in;
mod tables;
mod tags;
mod views;

use std::sync::Arc;

use inlet_catalog::{Catalog, CatalogSettings};
use inlet_error::Result;
use inlet_iceberg::IcebergRestCatalog;
use inlet_rest::Client;

use self::api::Api;

/// One catalog of a Unity Catalog server.
#[derive(Debug)]
struct UnityCatalog {
    api: Api,
    iceberg: IcebergRestCatalog,
}

/// A [`inlet_catalog::Connector`] for Spark's `UCSingleCatalog`.
pub fn connect(settings: &CatalogSettings) -> Result<Option<Arc<dyn Catalog>>> {
    if settings.get("type").is_some() || settings.get("").is_some_and(|class| !class.ends_with("UCSingleCatalog")) {
        return Ok(None);
    }
    let client = Arc::new(Client::new(sign_in::server(settings)?)?);
    let catalog = settings.get("warehouse").unwrap_or(&settings.name);
    let iceberg = IcebergRestCatalog::of_unity(Arc::clone(&client), catalog);
    Ok(Some(Arc::new(UnityCatalog { api: Api { client, catalog: catalog.to_owned() }, iceberg })))
}
