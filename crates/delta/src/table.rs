//! One version of a Delta table.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use async_trait::async_trait;
use delta_kernel::{LogPath, Snapshot, SnapshotRef};
use inlet_catalog::{RatifiedCommits, StagedCommit};
use inlet_error::{Condition, Error, Kind, Result};
use inlet_files::{Environment, FileTable, StoredColumn};
use inlet_storage::{Location, Object};
use inlet_table::{
    Change, ClusteredBy, Definition, Detail, Growth, HistoryEntry, Retention, Table, TableLocation, Transaction,
};
use serde_json::Value;

use crate::commit::{CLUSTERING_DOMAIN, CLUSTERING_PROVIDER};
use crate::kernel::Kernel;
use crate::state::State;
use crate::transaction::DeltaTransaction;
use crate::{FORMAT, LOG_FOLDER, history};

/// No table is dropped, made anew and brought to this version within the second of one commit.
const MOST_COMMITS_IN_A_SECOND: u64 = 16;

#[derive(Clone)]
pub(crate) struct DeltaTable {
    pub table_location: TableLocation,
    pub kernel: Kernel,
    pub snapshot: SnapshotRef,
    pub state: Arc<State>,
    /// The commits that a catalog has ratified, and that may not be published yet.
    pub staged: Arc<[StagedCommit]>,
    pub is_latest: bool,
    definition: Arc<Definition>,
}

impl std::fmt::Debug for DeltaTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} at version {}", self.folder(), self.version())
    }
}

impl DeltaTable {
    pub async fn open(table_location: &TableLocation, version: Option<u64>) -> Result<Option<Self>> {
        let ratified = match table_location.delta_committer() {
            Some(committer) => match committer.ratified().await? {
                None => return Ok(None),
                ratified => ratified,
            },
            None => None,
        };
        let error = match Self::read(table_location, version, ratified.clone()).await {
            Ok(table) => return Ok(Some(table)),
            Err(error) => error,
        };
        let log = table_location.store.files_in(&table_location.folder.join(LOG_FOLDER)?).await?;
        let published = log.iter().filter_map(|file| file.location.name().split('.').next()?.parse::<u64>().ok());
        let versions = published.chain(ratified.as_ref().map(|ratified| ratified.latest_version));
        match (versions.clone().min().zip(versions.max()), version) {
            (None, _) => Ok(None),
            (Some((first, last)), Some(wanted)) if !(first..=last).contains(&wanted) => Err(Error::request(
                "DELTA_VERSION_NOT_FOUND",
                format!("{} has no version {wanted}. Its log holds versions {first} to {last}.", table_location.folder),
            )),
            // Another process may have created the table between the two listings.
            (_, None) => Self::read(table_location, None, ratified).await.map(Some),
            _ => Err(error),
        }
    }

    async fn read(
        table_location: &TableLocation,
        version: Option<u64>,
        ratified: Option<RatifiedCommits>,
    ) -> Result<Self> {
        let kernel = Kernel::new(&table_location.store, &table_location.folder)?;
        let root = table_location.folder.folder_url()?;
        let staged: Arc<[StagedCommit]> =
            ratified.as_ref().map(|ratified| ratified.commits.as_slice().into()).unwrap_or_default();
        let build = move |engine: &dyn delta_kernel::Engine| {
            let mut builder = version
                .into_iter()
                .fold(Snapshot::builder_for(root.clone()), |builder, version| builder.at_version(version));
            if let Some(RatifiedCommits { latest_version, commits, .. }) = ratified {
                let path = |commit: &StagedCommit| {
                    LogPath::staged_commit(
                        root.clone(),
                        &commit.file_name,
                        commit.file_modification_timestamp,
                        commit.file_size,
                    )
                };
                builder = builder
                    .with_log_tail(commits.iter().map(path).collect::<Result<_, _>>()?)
                    .with_max_catalog_version(latest_version);
            }
            builder.build(engine)
        };
        let snapshot = kernel.run(build).await?;
        // The kernel would take it for a commit that changed nothing.
        if let Some(empty) =
            snapshot.log_segment().listed.ascending_commit_files.iter().find(|file| file.location.size == 0)
        {
            return Err(kernel.damaged(format!("its commit {} is empty", empty.filename)));
        }
        let state = State::of(&snapshot)?;
        let definition = Arc::new(state.definition()?);
        let is_latest = version.is_none();
        Ok(Self {
            table_location: table_location.clone(),
            kernel,
            snapshot,
            definition,
            state: Arc::new(state),
            staged,
            is_latest,
        })
    }

    pub async fn reopen(&self, version: Option<u64>) -> Result<Self> {
        let gone =
            || Error::request(Condition::TableNotFound, format!("The Delta table {} has been deleted.", self.folder()));
        Self::open(&self.table_location, version).await?.ok_or_else(gone)
    }

    /// Whether the folder still holds this version of this table. It may have been dropped, or its log cleaned up.
    pub async fn is_on_record(&self) -> Result<bool> {
        if let Some(listed) = &self.snapshot.log_segment().listed.latest_commit_file {
            let listed = &listed.location;
            let is_same = |file: Object| {
                let millis = file.modified.timestamp_millis();
                // The reply to a HEAD request has whole seconds only.
                let is_as_old = match millis % 1000 {
                    0 => millis / 1000 == listed.last_modified / 1000 && self.version() >= MOST_COMMITS_IN_A_SECOND,
                    _ => millis == listed.last_modified,
                };
                file.size == listed.size && is_as_old
            };
            if self.table_location.store.head(&Location::from_url(&listed.location)?).await?.is_some_and(is_same) {
                return Ok(true);
            }
        }
        Ok(self.same_table(Some(self.version())).await?.is_some())
    }

    /// Whether the folder holds this table at a later version than this.
    pub async fn has_passed(&self, version: u64) -> Result<bool> {
        Ok(self.same_table(None).await?.is_some_and(|latest| latest.version() > version))
    }

    async fn same_table(&self, version: Option<u64>) -> Result<Option<Self>> {
        match Self::open(&self.table_location, version).await {
            Ok(found) => Ok(found.filter(|found| found.id() == self.id())),
            Err(error) if matches!(error.kind(), Kind::Request | Kind::Data) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Each column as queries see it, and where its values are.
    pub fn columns(&self) -> Result<Vec<(FieldRef, StoredColumn)>> {
        self.definition.check_has_columns(self.folder())?;
        self.state.check_no_collation()?;
        let fields = self.definition.columns.iter().map(|column| Arc::new(column.field()));
        Ok(fields.zip(self.state.stored_columns()?).collect())
    }

    pub async fn checkpoint(&self) -> Result<()> {
        let snapshot = Arc::clone(&self.snapshot);
        self.kernel.run(move |engine| snapshot.checkpoint(engine, None).map(drop)).await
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

    fn table_location(&self) -> &TableLocation {
        &self.table_location
    }

    fn ledger_folder(&self) -> Result<Location> {
        crate::ledger_folder(self.folder())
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
        let store = self.table_location.store.clone();
        let table = FileTable::of_parquet(store, self.columns()?, Arc::new(self.clone()), environment);
        Ok(table.with_lineage(self.state.lineage_fields()))
    }

    async fn change_feed(&self, first: Option<u64>, environment: Environment) -> Result<FileTable> {
        self.feed_from(first, environment).await
    }

    fn updates_only_by_rewriting(&self) -> bool {
        !self.state.takes_vectors() && !self.state.has_change_feed()
    }

    async fn pointer(&self, name: &str) -> Result<Option<i64>> {
        let snapshot = Arc::clone(&self.snapshot);
        let name = name.to_owned();
        self.kernel.run(move |engine| snapshot.get_app_id_version(&name, engine)).await
    }

    async fn pointer_names(&self) -> Result<Vec<String>> {
        let transactions = self.logged_actions("txn").await?;
        Ok(transactions.iter().filter_map(|transaction| transaction["appId"].as_str()).map(str::to_owned).collect())
    }

    async fn history(&self, since: u64) -> Result<Vec<HistoryEntry>> {
        history::read(self, since..=self.version()).await
    }

    async fn cleaned_history(&self) -> Result<Vec<HistoryEntry>> {
        self.traces().await
    }

    async fn clustered_files(&self) -> Result<HashMap<Location, ClusteredBy>> {
        let mut files = HashMap::new();
        for file in if self.state.protocol.has("clustering") { self.live_entries().await? } else { Vec::new() } {
            if let Some(provider) = file["fileConstantValues"]["clusteringProvider"].as_str() {
                let engine = if provider == CLUSTERING_PROVIDER { ClusteredBy::Us } else { ClusteredBy::Another };
                files.insert(self.locate(file["path"].as_str().unwrap_or_default())?, engine);
            }
        }
        Ok(files)
    }

    async fn detail(&self) -> Result<Detail> {
        let files = self.live_files(None).await?.files;
        Ok(Detail {
            created_at: self.state.created_time.map(|millis| millis.saturating_mul(1000)),
            last_modified: self.timestamp().await.ok().map(|millis| millis.saturating_mul(1000)),
            clustering_columns: self.clustering().await?.iter().map(|path| self.state.logical_name(path)).collect(),
            num_files: files.len() as u64,
            size_in_bytes: files.iter().map(|file| file.size as u64).sum(),
            min_reader_version: Some(self.state.protocol.min_reader_version),
            min_writer_version: Some(self.state.protocol.min_writer_version),
            table_features: self.state.protocol.features().into_iter().collect(),
            ..Detail::default()
        })
    }

    async fn growth_after(&self, version: u64) -> Result<Option<Vec<Growth>>> {
        self.growth(version).await
    }

    async fn needed_files(&self) -> Result<HashSet<Location>> {
        self.live_locations().await
    }

    async fn retention(&self, before: i64) -> Result<Retention> {
        self.kept_and_dropped(before.div_euclid(1000)).await
    }

    async fn at(&self, version: Option<u64>) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(self.reopen(version).await?))
    }

    async fn begin(&self, change: &Change) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(DeltaTransaction::begin(self, change).await?))
    }
}
