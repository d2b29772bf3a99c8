//! One version of a Delta table.

use std::sync::Arc;

use async_trait::async_trait;
use delta_kernel::{Snapshot, SnapshotRef};
use inlet_error::{Error, Result};
use inlet_files::{Environment, FileTable};
use inlet_storage::{Location, Store};
use inlet_table::{Change, Definition, Detail, HistoryEntry, Table, Transaction};
use serde_json::Value;

use crate::commit::{CLUSTERING_DOMAIN, DeltaTransaction};
use crate::kernel::Kernel;
use crate::state::State;
use crate::{FORMAT, LOG_FOLDER, history};

#[derive(Clone)]
pub(crate) struct DeltaTable {
    pub store: Store,
    pub kernel: Kernel,
    pub snapshot: SnapshotRef,
    pub state: Arc<State>,
    definition: Arc<Definition>,
}

impl std::fmt::Debug for DeltaTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} at version {}", self.folder(), self.version())
    }
}

impl DeltaTable {
    pub async fn open(store: &Store, folder: &Location, version: Option<u64>) -> Result<Option<Self>> {
        let (kernel, builder) = (Kernel::new(store, folder)?, Snapshot::builder_for(folder.folder_url()?));
        let builder = version.into_iter().fold(builder, |builder, version| builder.at_version(version));
        let error = match kernel.run(|engine| builder.build(engine)).await {
            Ok(snapshot) => return Self::new(store, kernel, snapshot).map(Some),
            Err(error) => error,
        };
        let log = store.files_in(&folder.join(LOG_FOLDER)?).await?;
        let versions = || log.iter().filter_map(|file| file.location.name().split('.').next()?.parse::<u64>().ok());
        match (versions().min().zip(versions().max()), version) {
            (None, _) => Ok(None),
            (Some((first, last)), Some(wanted)) if !(first..=last).contains(&wanted) => Err(Error::request(
                "DELTA_VERSION_NOT_FOUND",
                format!("{folder} has no version {wanted}. Its log holds versions {first} to {last}."),
            )),
            // Another process may have created the table between the two listings.
            _ if version.is_none() => match kernel
                .run({
                    let builder = Snapshot::builder_for(folder.folder_url()?);
                    |engine| builder.build(engine)
                })
                .await
            {
                Ok(snapshot) => Self::new(store, kernel, snapshot).map(Some),
                Err(_) => Err(error),
            },
            _ => Err(error),
        }
    }

    fn new(store: &Store, kernel: Kernel, snapshot: SnapshotRef) -> Result<Self> {
        let state = State::of(&snapshot)?;
        Ok(Self {
            store: store.clone(),
            kernel,
            snapshot,
            definition: Arc::new(state.definition()?),
            state: Arc::new(state),
        })
    }

    pub async fn reopen(&self) -> Result<Self> {
        let gone =
            || Error::request("DELTA_TABLE_NOT_FOUND", format!("The Delta table {} has been deleted.", self.folder()));
        Self::open(&self.store, self.folder(), None).await?.ok_or_else(gone)
    }

    /// The configuration of a metadata domain, if the table has it.
    pub async fn domain(&self, name: &'static str) -> Result<Option<Value>> {
        if !self.state.protocol.has("domainMetadata") {
            return Ok(None);
        }
        let snapshot = Arc::clone(&self.snapshot);
        self.kernel
            .run(move |engine| {
                Ok(snapshot
                    .get_domain_metadata_internal(name, engine)?
                    .as_deref()
                    .map(serde_json::from_str)
                    .transpose()?)
            })
            .await
    }

    /// The stored path of each clustering column.
    pub async fn clustering(&self) -> Result<Vec<Vec<String>>> {
        let domain = self.domain(CLUSTERING_DOMAIN).await?.unwrap_or_default();
        Ok(serde_json::from_value(domain["clusteringColumns"].clone()).unwrap_or_default())
    }

    /// When this version was committed, in milliseconds since 1970.
    pub async fn timestamp(&self) -> Result<i64> {
        let snapshot = Arc::clone(&self.snapshot);
        self.kernel.run(move |engine| snapshot.get_timestamp(engine)).await
    }
}

#[async_trait]
impl Table for DeltaTable {
    fn format(&self) -> &'static str {
        FORMAT
    }

    fn store(&self) -> &Store {
        &self.store
    }

    fn folder(&self) -> &Location {
        &self.kernel.folder
    }

    fn ledger_folder(&self) -> Result<Location> {
        self.folder().join(LOG_FOLDER)?.join("_inlet")
    }

    fn id(&self) -> &str {
        &self.state.id
    }

    fn version(&self) -> u64 {
        self.snapshot.version()
    }

    fn definition(&self) -> &Definition {
        &self.definition
    }

    fn provider(&self, environment: Environment) -> Result<FileTable> {
        if self.state.fields.is_empty() {
            let message = format!(
                "The table {} has no columns yet. COPY INTO with COPY_OPTIONS ('mergeSchema' = 'true') gives it some.",
                self.folder()
            );
            return Err(Error::request("DELTA_READ_TABLE_WITHOUT_COLUMNS", message));
        }
        let fields = self.definition.columns.iter().map(|column| Arc::new(column.field()));
        let columns = fields.zip(self.state.stored_columns(false)?).collect();
        Ok(FileTable::of_parquet(self.store.clone(), columns, Arc::new(self.clone()), environment))
    }

    async fn pointer(&self, name: &str) -> Result<Option<i64>> {
        let (snapshot, name) = (Arc::clone(&self.snapshot), name.to_owned());
        self.kernel.run(move |engine| snapshot.get_app_id_version(&name, engine)).await
    }

    async fn history(&self, since: u64) -> Result<Vec<HistoryEntry>> {
        history::read(&self.store, self.folder(), since..=self.version()).await
    }

    async fn detail(&self) -> Result<Detail> {
        let files = self.live_files(None).await?;
        let logical_name = |path: Vec<String>| {
            let column =
                self.state.fields.iter().find(|field| Some(&self.state.stored_name(&field.name)) == path.first());
            column.filter(|_| path.len() == 1).map_or(path.join("."), |field| field.name.clone())
        };
        Ok(Detail {
            created_at: self.state.created_time.map(|millis| millis.saturating_mul(1000)),
            last_modified: self.timestamp().await.ok().map(|millis| millis.saturating_mul(1000)),
            clustering_columns: self.clustering().await?.into_iter().map(logical_name).collect(),
            num_files: files.len() as u64,
            size_in_bytes: files.iter().map(|file| file.size as u64).sum(),
            min_reader_version: self.state.protocol.min_reader_version,
            min_writer_version: self.state.protocol.min_writer_version,
            table_features: self.state.protocol.features().into_iter().collect(),
        })
    }

    async fn latest(&self) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(self.reopen().await?))
    }

    fn begin(&self, change: &Change) -> Result<Box<dyn Transaction>> {
        self.state.protocol.check_writable(self.folder())?;
        if matches!(change, Change::Write { removes: true, .. } | Change::Replace(_))
            && self.state.is_on("delta.appendOnly")
        {
            let message = format!(
                "The table {} is append-only (delta.appendOnly), so its rows cannot be replaced.",
                self.folder()
            );
            return Err(Error::request("DELTA_CANNOT_MODIFY_APPEND_ONLY", message));
        }
        let (state, definition) = match change {
            Change::Write { widen, .. } => (self.state.widened(widen)?, None),
            Change::Replace(definition) => (State::define(definition, Some(&self.state))?, Some(definition)),
        };
        Ok(Box::new(DeltaTransaction::new(&self.store, self.folder(), Some(self.clone()), state, definition)?))
    }
}
