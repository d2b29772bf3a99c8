//! The files in which a flow keeps its events.

use std::sync::Arc;

use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use inlet_binder::{BindExt, BoundRelation};
use inlet_commands::{copies, store_copies};
use inlet_error::Result;
use inlet_files::{FileTable, SourceFile, StoredColumn};
use inlet_ingest::{ATTACHED, ATTACHMENT_PREFIX};
use inlet_session::{Overlay, OverlayEntry, Session, Source};
use inlet_storage::Object;
use inlet_table::{Definition, Encodings, Layout, Table, Written};
use serde_json::Value;

use super::replay::{ALL, NEW, TRUNCATE};
use crate::flow::BoundFlow;
use crate::store::store_by_name;

/// Small files are merged once a flow has this many.
const MAX_SMALL_FILES: usize = 32;
const SMALL_FILE: u64 = 16 << 20;

/// By name and size.
type Files = Vec<(String, u64)>;

pub(super) struct Events {
    pub definition: Definition,
    layout: Layout,
    all: Files,
    new: Files,
}

fn listed(written: Written) -> Files {
    written.files.into_iter().map(|file| (file.path, file.size)).collect()
}

impl Events {
    pub fn new(table: &dyn Table, definition: Definition) -> Result<Self> {
        let columns = definition.columns.iter().map(|column| Some(Arc::new(column.field()))).collect();
        let layout = Layout {
            prefix: ATTACHMENT_PREFIX.to_owned(),
            encodings: Encodings::All,
            ..Layout::new(table.table_location().store.clone(), table.ledger_folder()?, columns)
        };
        Ok(Self { definition, layout, all: Vec::new(), new: Vec::new() })
    }

    /// Stores a flow's new `events`, and lists them in its `state` together with its earlier ones.
    pub async fn extend(&mut self, part: &BoundFlow, events: BoundRelation, state: &mut Value) -> Result<()> {
        let known = part.batch.progress.as_ref().and_then(|progress| progress.ledger().state()?[ATTACHED].as_object());
        let mut files: Files =
            known.into_iter().flatten().map(|(name, size)| (name.clone(), size.as_u64().unwrap_or(0))).collect();
        if part.batch.is_due {
            if files.iter().filter(|(_, size)| *size < SMALL_FILE).count() >= MAX_SMALL_FILES {
                let small: Files = files.extract_if(.., |(_, size)| *size < SMALL_FILE).collect();
                files.extend(self.merged(&part.session, &small).await?);
            }
            let new = listed(store_by_name(&part.session, events, &self.definition, &self.layout).await?);
            files.extend(new.clone());
            self.new.extend(new);
        }
        state[ATTACHED] = files.iter().cloned().collect();
        self.all.extend(files);
        Ok(())
    }

    async fn merged(&self, session: &Session, files: &Files) -> Result<Files> {
        let plan = copies(&mut session.binder(), self.table(session, files)?, &self.definition.columns)?;
        let plan = Arc::new(CoalescePartitionsExec::new(session.frame(plan)?.create_physical_plan().await?));
        store_copies(session, &self.layout, plan).await.map(listed)
    }

    fn table(&self, session: &Session, files: &Files) -> Result<FileTable> {
        let file = |(name, size): &(String, u64)| {
            Ok(Object {
                location: self.layout.folder.join(name)?,
                link_target: None,
                size: *size,
                modified: Default::default(),
                etag: None,
            }
            .into())
        };
        let files = files.iter().map(file).collect::<Result<Vec<SourceFile>>>()?;
        let fields = self.layout.columns.iter().flatten();
        let columns = fields.map(|field| (Arc::clone(field), StoredColumn::InFiles(Arc::clone(field)))).collect();
        Ok(FileTable::of_parquet(self.layout.store.clone(), columns, Arc::new(files), session.environment()))
    }

    /// A session in which the events have names, and whether a new one truncates. Nothing, if there are no new ones.
    pub async fn with_names(&self, session: &Session) -> Result<Option<(Session, bool)>> {
        if self.new.is_empty() {
            return Ok(None);
        }
        let overlay = Overlay::default();
        for (name, files) in [(ALL, &self.all), (NEW, &self.new)] {
            let name = [name.to_owned()];
            let source = Source::Files { table: Box::new(self.table(session, files)?), qualifier: name.to_vec() };
            overlay.insert(&name, OverlayEntry::Source(source));
        }
        let mut session = session.renewed();
        session.overlay = Some(Arc::new(overlay));
        let query = inlet_sql::parse_query(&format!("SELECT 1 FROM {NEW} WHERE {TRUNCATE} LIMIT 1"))?;
        let truncations =
            session.frame(session.bind(|binder| binder.relation(&query)?.into_plan()).await?)?.count().await?;
        Ok(Some((session, truncations > 0)))
    }
}
