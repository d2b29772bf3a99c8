//! Delta tables.
//!
//! Snapshots, file lists, deletion vectors and checkpoints come from the Delta kernel. Commits are written here, with
//! one put-if-absent each, so that the caller decides what a lost race means.

mod actions;
mod commit;
mod files;
mod history;
mod kernel;
mod protocol;
mod schema;
mod skipping;
mod state;
mod table;

use std::sync::Arc;

use async_trait::async_trait;
use inlet_error::Result;
use inlet_storage::{Location, Store};
use inlet_table::{Definition, Table, TableFormat, Transaction};

use self::commit::DeltaTransaction;
use self::state::State;
use self::table::DeltaTable;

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

    async fn open(&self, store: &Store, folder: &Location, version: Option<u64>) -> Result<Option<Arc<dyn Table>>> {
        Ok(DeltaTable::open(store, folder, version).await?.map(|table| Arc::new(table) as _))
    }

    fn create(&self, store: &Store, folder: &Location, definition: &Definition) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(DeltaTransaction::new(store, folder, None, State::define(definition, None)?, Some(definition))?))
    }
}

fn commit_file(folder: &Location, version: u64) -> Result<Location> {
    folder.join(&format!("{LOG_FOLDER}/{version:020}.json"))
}
