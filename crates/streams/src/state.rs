//! What a table's flows must remember besides its rows.
//!
//! The state is Parquet files beside the ledgers, which a chain of its own names. So it is committed with the rows, and
//! `RESTORE` takes it back with them. Whatever keeps state has a [`Slot`] in it, to which a step adds one file. Each
//! file is in order of its keys, so a step reads only the row groups that can have those of its batch.

mod attachments;
mod slot;

use std::collections::BTreeMap;

use arrow::datatypes::Field;
use inlet_commands::TableWrite;
use inlet_error::{Error, Result};
use inlet_ingest::{ATTACHED, Chain, Ledger};
use inlet_storage::{Location, Store};
use inlet_table::Table;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::attachments::{Attachment, Attachments};
pub(crate) use self::slot::{Slot, is_storable};

/// The names of flows' chains start in lower case.
const CHAIN: &str = "State";
const SLOTS: &str = "slots";

pub(crate) struct State {
    ledger: Ledger,
    store: Store,
    folder: Location,
    slots: BTreeMap<String, SlotEntry>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct SlotEntry {
    files: Vec<Attachment>,
    note: Value,
}

impl State {
    pub fn chain() -> Chain {
        Chain::stream(CHAIN)
    }

    /// An empty one, for a write that starts its table over.
    pub fn new(write: &TableWrite<'_>) -> Result<Self> {
        let next = write.next_version()?;
        let store = write.layout().store.clone();
        let folder = next.ledger_folder.clone();
        Ok(Self { ledger: Ledger::starting_at(next, &store, Self::chain()), store, folder, slots: BTreeMap::new() })
    }

    pub async fn open(table: &dyn Table) -> Result<Self> {
        let untrusted = |cause: &str| {
            let message =
                format!("The state of {} cannot be trusted: {cause}. A full refresh starts over.", table.folder());
            Error::data("STREAM_RECORD_UNTRUSTED", message)
        };
        let ledger = Ledger::open(table, Self::chain()).await?;
        if let Some(gap) = ledger.gap() {
            return Err(untrusted(gap));
        }
        let slots = ledger.state().map(|state| BTreeMap::deserialize(&state[SLOTS])).transpose();
        let slots = slots.map_err(|_| untrusted("its list of files is damaged"))?.unwrap_or_default();
        Ok(Self { ledger, store: table.table_location().store.clone(), folder: table.ledger_folder()?, slots })
    }

    /// The version of the table that the step makes. Each step's is greater.
    pub fn version(&self) -> i64 {
        self.ledger.next_version().cast_signed()
    }

    /// No files yet, of these columns.
    pub fn attachments(&self, fields: impl IntoIterator<Item = Field>) -> Attachments {
        Attachments::new(&self.store, &self.folder, fields)
    }

    /// The files of a slot, which have these columns.
    pub fn files(&self, slot: &str, fields: impl IntoIterator<Item = Field>) -> Attachments {
        let files = self.slots.get(slot).map(|entry| entry.files.clone()).unwrap_or_default();
        Attachments { files, ..self.attachments(fields) }
    }

    pub fn set_files(&mut self, slot: &str, stored: Attachments) {
        self.slots.entry(slot.to_owned()).or_default().files = stored.files;
    }

    /// What a slot remembers besides its files, unless that is nothing or something else.
    pub fn note<'a, T: Deserialize<'a>>(&'a self, slot: &str) -> Option<T> {
        T::deserialize(&self.slots.get(slot)?.note).ok()
    }

    pub fn set_note(&mut self, slot: &str, note: impl Serialize) {
        self.slots.entry(slot.to_owned()).or_default().note = json!(note);
    }

    /// Empties the slots whose names start so.
    pub fn forget(&mut self, prefix: &str) {
        self.slots.retain(|name, _| !name.starts_with(prefix));
    }

    /// Has a commit name its files.
    pub async fn record(self, write: &mut TableWrite<'_>) -> Result<()> {
        let files = self.slots.values().flat_map(|entry| &entry.files);
        let sizes: Value = files.map(|file| (file.name.clone(), file.size)).collect();
        write.record(self.ledger.note(json!({ ATTACHED: sizes, SLOTS: self.slots })).await?);
        Ok(())
    }
}
