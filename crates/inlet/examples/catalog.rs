//! A catalog from outside inlet: it gives names to Delta tables that are already in folders.
//!
//! Run it with `cargo run --example catalog`.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion_inlet::catalog::{Catalog, DEFAULT_SCHEMA, Namespace, NamespaceEntry, Relation, TableEntry, TableName};
use datafusion_inlet::datafusion::execution::SessionStateBuilder;
use datafusion_inlet::datafusion::prelude::SessionContext;
use datafusion_inlet::{Inlet, Result, SessionContextExt, SessionStateBuilderExt};

const CATALOG: &str = "lake";

/// One schema, in which each table's name stands for a folder.
#[derive(Debug)]
struct Folders(BTreeMap<String, String>);

#[async_trait]
impl Catalog for Folders {
    async fn list(&self, within: Option<&Namespace>) -> Result<Vec<String>> {
        Ok(match within {
            None => vec![CATALOG.to_owned()],
            Some(Namespace::Catalog(_)) => vec![DEFAULT_SCHEMA.to_owned()],
            Some(Namespace::Schema(..)) => self.0.keys().cloned().collect(),
        })
    }

    async fn namespace(&self, namespace: &Namespace) -> Result<Option<NamespaceEntry>> {
        let exists = match namespace {
            Namespace::Catalog(_) => true,
            Namespace::Schema(_, schema) => schema == DEFAULT_SCHEMA,
        };
        Ok(exists.then_some(NamespaceEntry { comment: None }))
    }

    async fn relation(&self, name: &TableName) -> Result<Option<Relation>> {
        let folder = self.0.get(&name.table).filter(|_| name.schema == DEFAULT_SCHEMA);
        Ok(folder.map(|folder| Relation::Table(TableEntry::new("delta", folder, false))))
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("{}", insert_by_name().await?);
    Ok(())
}

async fn insert_by_name() -> Result<String, Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let orders = folder.path().join("orders").display().to_string();
    let catalog = Folders(BTreeMap::from([("orders".to_owned(), orders.clone())]));
    let inlet = Inlet::new(folder.path().join("warehouse")).with_catalog(CATALOG, Arc::new(catalog));
    let state = SessionStateBuilder::new().with_default_features().with_inlet(inlet).build();
    let session = SessionContext::new_with_state(state).inlet();

    session.dataset(&session.sql("SELECT 1 AS id").await?).await?.write().save(&orders).await?;
    let script = "USE CATALOG lake; INSERT INTO orders VALUES (2); SELECT current_catalog() AS name, sum(id) AS total FROM orders";
    Ok(session.sql(script).await?.to_string().await?)
}

#[cfg(test)]
#[tokio::test]
async fn a_table_is_read_and_written_by_its_name() -> Result<(), Box<dyn std::error::Error>> {
    assert_eq!(insert_by_name().await?.lines().nth(3), Some("| lake | 3     |"));
    Ok(())
}
