//! What a table's flows must remember besides its rows.
//!
//! The state is a list of Parquet files beside the ledgers, which a chain of its own names. So it is committed with the
//! rows, and `RESTORE` takes it back with them. A step adds one file. Each file is in order of its keys, so a step reads
//! only the row groups that can have those of its batch.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use inlet_binder::BindExt;
use inlet_commands::{TableWrite, store_copies};
use inlet_error::{Error, Result};
use inlet_files::{FileTable, SourceFile, StoredColumn};
use inlet_ingest::{ATTACHED, ATTACHMENT_PREFIX, Chain, Ledger};
use inlet_session::Session;
use inlet_storage::Object;
use inlet_table::{Encodings, Layout, Table, Written};
use serde_json::{Value, json};

/// The names of flows' chains are in lower case.
const CHAIN: &str = "State";
/// So many files are merged, once the largest is at most so many times the smallest.
const LEAST_MERGED: usize = 8;
const MOST_SIZE_RATIO: u64 = 4;

/// A file's name and size.
pub(crate) type Attachment = (String, u64);

/// Files of some columns in a table's ledger folder.
#[derive(Clone)]
pub(crate) struct Attachments {
    pub layout: Layout,
    pub files: Vec<Attachment>,
}

impl Attachments {
    /// None yet.
    pub fn new(table: &dyn Table, fields: impl IntoIterator<Item = Field>) -> Result<Self> {
        let columns = fields.into_iter().map(|field| Some(Arc::new(field))).collect();
        let layout = Layout {
            prefix: ATTACHMENT_PREFIX.to_owned(),
            encodings: Encodings::All,
            ..Layout::new(table.table_location().store.clone(), table.ledger_folder()?, columns)
        };
        Ok(Self { layout, files: Vec::new() })
    }

    /// Those that a ledger's state lists.
    pub fn listed_in(state: Option<&Value>) -> Vec<Attachment> {
        let listed = state.and_then(|state| state[ATTACHED].as_object()).into_iter().flatten();
        listed.map(|(name, size)| (name.clone(), size.as_u64().unwrap_or(0))).collect()
    }

    pub fn extend(&mut self, written: Written) {
        self.files.extend(written.files.into_iter().map(|file| (file.path, file.size)));
    }

    /// Stores the rows of a plan that has its columns, in their order.
    pub async fn add(&mut self, session: &Session, rows: LogicalPlan) -> Result<()> {
        let rows = CoalescePartitionsExec::new(session.frame(rows)?.create_physical_plan().await?);
        let written = store_copies(session, &self.layout, Arc::new(rows)).await?;
        self.extend(written);
        Ok(())
    }

    pub fn rows(&self, session: &Session) -> Result<FileTable> {
        let file = |(name, size): &Attachment| {
            let location = self.layout.folder.join(name)?;
            Ok(Object { location, link_target: None, size: *size, modified: Default::default(), etag: None }.into())
        };
        let files = self.files.iter().map(file).collect::<Result<Vec<SourceFile>>>()?;
        let fields = self.layout.columns.iter().flatten();
        let columns = fields.map(|field| (Arc::clone(field), StoredColumn::InFiles(Arc::clone(field)))).collect();
        Ok(FileTable::of_parquet(self.layout.store.clone(), columns, Arc::new(files), session.environment()))
    }

    /// Deletes files that no commit names. One that stays is only garbage.
    pub async fn discard(&self) {
        for file in self.files.iter().filter_map(|(name, _)| self.layout.folder.join(name).ok()) {
            let _ = self.layout.store.delete(&file).await;
        }
    }
}

pub(crate) struct State {
    ledger: Ledger,
    pub stored: Attachments,
}

impl State {
    /// With `starts_over`, it is empty whatever the table has.
    pub async fn open(table: &dyn Table, fields: Vec<Field>, starts_over: bool) -> Result<Self> {
        let chain = Chain::stream(CHAIN);
        let ledger = if starts_over { Ledger::empty(table, chain)? } else { Ledger::open(table, chain).await? };
        if let Some(gap) = ledger.gap() {
            let message =
                format!("The state of {} cannot be trusted: {gap}. A full refresh starts over.", table.folder());
            return Err(Error::data("STREAM_RECORD_UNTRUSTED", message));
        }
        let stored = Attachments { files: Attachments::listed_in(ledger.state()), ..Attachments::new(table, fields)? };
        Ok(Self { ledger, stored })
    }

    /// Takes out some files of about one size, if there are enough. So each row is merged a number of times that grows
    /// with the logarithm of the state.
    pub fn take_files_to_merge(&mut self) -> Option<Attachments> {
        let files = &mut self.stored.files;
        files.sort_by_key(|(_, size)| *size);
        let are_alike = |run: &[Attachment]| run[LEAST_MERGED - 1].1 <= run[0].1 * MOST_SIZE_RATIO;
        let first = files.windows(LEAST_MERGED).position(are_alike)?;
        Some(Attachments {
            layout: self.stored.layout.clone(),
            files: files.drain(first..first + LEAST_MERGED).collect(),
        })
    }

    /// Has a commit name its files.
    pub async fn record(self, write: &mut TableWrite<'_>) -> Result<()> {
        let files: Value = self.stored.files.into_iter().collect();
        write.record(self.ledger.note(json!({ ATTACHED: files })).await?);
        Ok(())
    }
}
