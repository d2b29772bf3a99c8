//! Delta tables.
//!
//! Snapshots, file lists, deletion vectors and checkpoints come from the Delta kernel. Commits are written here, each
//! with one put-if-absent or one ratification by a catalog, so that the caller decides what a lost race means.

mod actions;
mod alter;
mod alter_field;
mod change_feed;
mod cleanup;
mod clone;
mod commit;
mod file_actions;
mod files;
mod history;
mod indexed;
mod kernel;
mod layout;
mod log;
mod managed;
mod properties;
mod protocol;
mod row_tracking;
mod rules;
mod schema;
mod skipping;
mod state;
mod table;
mod transaction;
mod uniform;
mod vectors;

use std::sync::Arc;

use async_trait::async_trait;
use inlet_error::Result;
use inlet_storage::Location;
use inlet_table::{Definition, Table, TableFormat, TableLocation, Transaction};
use serde_json::{Value, json};

use self::state::State;
use self::table::DeltaTable;
use self::transaction::DeltaTransaction;

const FORMAT: &str = "delta";
const LOG_FOLDER: &str = "_delta_log";

/// The Delta table format.
#[derive(Debug)]
pub struct Delta;

#[async_trait]
impl TableFormat for Delta {
    fn name(&self) -> &'static str {
        FORMAT
    }

    async fn open(&self, table_location: &TableLocation) -> Result<Option<Arc<dyn Table>>> {
        Ok(DeltaTable::open(table_location, None).await?.map(|table| Arc::new(table) as _))
    }

    fn outline(&self, definition: &Definition) -> Result<Value> {
        let state = State::define(definition, None)?;
        state.protocol.check_writable(&"the table", true)?;
        let mut outline = state.metadata()?;
        outline["schema"] = json!(schema::structure(state.fields)?);
        Ok(outline)
    }

    fn derivation(&self, rule: &Value) -> Option<inlet_table::Derive> {
        layout::derivation(rule)
    }

    fn create(&self, table_location: &TableLocation, definition: &Definition) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(DeltaTransaction::create(table_location, definition)?))
    }
}

fn commit_file(folder: &Location, version: u64) -> Result<Location> {
    folder.join(&format!("{LOG_FOLDER}/{version:020}.json"))
}

fn ledger_folder(folder: &Location) -> Result<Location> {
    folder.join(LOG_FOLDER)?.join("_inlet")
}
