//! Parquet files in a table's ledger folder.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use inlet_binder::BindExt;
use inlet_commands::store_copies;
use inlet_error::Result;
use inlet_files::{FileTable, SourceFile, StoredColumn};
use inlet_ingest::{ATTACHED, ATTACHMENT_PREFIX};
use inlet_session::Session;
use inlet_storage::{Location, Object, Store};
use inlet_table::{DataFile, Encodings, Layout, Written};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// So many files are merged, once the largest is at most so many times the smallest.
const LEAST_MERGED: usize = 8;
const MOST_SIZE_RATIO: u64 = 4;

/// The name of the column, if there is one, that holds the watermark at which each row is of no more use.
pub(super) const EXPIRY: &str = "expiry";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Attachment {
    pub name: String,
    pub size: u64,
    pub rows: Option<u64>,
    /// The last [`EXPIRY`] of its rows, if all have one.
    pub expiry: Option<i64>,
}

impl From<DataFile> for Attachment {
    fn from(file: DataFile) -> Self {
        let of_expiry = file.stats.into_iter().find(|(path, stats)| path[..] == [EXPIRY] && stats.nulls == 0);
        let expiry = of_expiry.and_then(|(_, stats)| i64::try_from(stats.bounds?.1).ok());
        Self { name: file.path, size: file.size, rows: Some(file.rows), expiry }
    }
}

/// Files of the same columns.
#[derive(Clone)]
pub(crate) struct Attachments {
    pub layout: Layout,
    pub files: Vec<Attachment>,
}

impl Attachments {
    pub(super) fn new(store: &Store, folder: &Location, fields: impl IntoIterator<Item = Field>) -> Self {
        let columns = fields.into_iter().map(|field| Some(Arc::new(field))).collect();
        let layout = Layout {
            prefix: ATTACHMENT_PREFIX.to_owned(),
            encodings: Encodings::All,
            ..Layout::new(store.clone(), folder.clone(), columns)
        };
        Self { layout, files: Vec::new() }
    }

    /// Those that a ledger's state lists.
    pub fn listed_in(state: Option<&Value>) -> Vec<Attachment> {
        let listed = state.and_then(|state| state[ATTACHED].as_object()).into_iter().flatten();
        let file = |(name, size): (&String, &Value)| Attachment {
            name: name.clone(),
            size: size.as_u64().unwrap_or(0),
            rows: None,
            expiry: None,
        };
        listed.map(file).collect()
    }

    pub fn extend(&mut self, written: Written) {
        self.files.extend(written.files.into_iter().map(Attachment::from));
    }

    /// Stores the rows of a plan that has its columns, in their order.
    pub async fn add(&mut self, session: &Session, rows: LogicalPlan) -> Result<()> {
        let rows = CoalescePartitionsExec::new(session.frame(rows)?.create_physical_plan().await?);
        let written = store_copies(session, &self.layout, Arc::new(rows)).await?;
        self.extend(written);
        Ok(())
    }

    pub fn rows(&self, session: &Session) -> Result<FileTable> {
        let file = |file: &Attachment| {
            let location = self.layout.folder.join(&file.name)?;
            let object =
                Object { location, link_target: None, size: file.size, modified: Default::default(), etag: None };
            Ok(SourceFile { rows: file.rows, ..object.into() })
        };
        let files = self.files.iter().map(file).collect::<Result<Vec<SourceFile>>>()?;
        let fields = self.layout.columns.iter().flatten();
        let columns = fields.map(|field| (Arc::clone(field), StoredColumn::InFiles(Arc::clone(field)))).collect();
        Ok(FileTable::of_parquet(self.layout.store.clone(), columns, Arc::new(files), session.environment()))
    }

    /// Takes out some files of about one size, if there are enough. So each row is merged a number of times that grows
    /// with the logarithm of the state.
    pub fn take_files_to_merge(&mut self) -> Option<Self> {
        self.files.sort_by_key(|file| file.size);
        let are_alike = |run: &[Attachment]| run[LEAST_MERGED - 1].size <= run[0].size * MOST_SIZE_RATIO;
        let first = self.files.windows(LEAST_MERGED).position(are_alike)?;
        Some(Self { layout: self.layout.clone(), files: self.files.drain(first..first + LEAST_MERGED).collect() })
    }

    /// Deletes files that no commit names. One that stays is only garbage.
    pub async fn discard(&self) {
        for file in self.files.iter().filter_map(|file| self.layout.folder.join(&file.name).ok()) {
            let _ = self.layout.store.delete(&file).await;
        }
    }
}
