//! One version of an Iceberg table.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use inlet_error::{Error, Result, excerpt, suggestion};
use inlet_files::{Environment, FileTable, StoredColumn};
use inlet_storage::Location;
use inlet_table::{
    Change, ClusteredBy, Definition, Detail, Growth, HistoryEntry, Retention, Table, TableLocation, Transaction,
};

use crate::manifest::DATA;
use crate::metadata::{Metadata, Snapshot};
use crate::operations::{self, Loaded};
use crate::schema::{Use, name_mapping};
use crate::structure::{FORMAT_VERSION, POINTER, Structure};
use crate::transaction::{CLUSTERED_PREFIX, IcebergTransaction};
use crate::{FORMAT, history};

#[derive(Clone)]
pub(crate) struct IcebergTable {
    pub table_location: TableLocation,
    pub loaded: Arc<Loaded>,
    pub metadata: Arc<Metadata>,
    pub snapshot: Option<Snapshot>,
    pub structure: Arc<Structure>,
    pub is_latest: bool,
    /// For each column id, the names that files without ids have for it.
    pub former_names: Arc<HashMap<i32, Vec<String>>>,
    definition: Arc<Definition>,
}

impl std::fmt::Debug for IcebergTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} at version {}", self.folder(), self.version())
    }
}

impl IcebergTable {
    pub async fn open(table_location: &TableLocation) -> Result<Option<Self>> {
        let Some(loaded) = operations::load(table_location).await? else { return Ok(None) };
        let metadata = Metadata::parse(&loaded.json, &table_location.folder)?;
        let structure = Structure::of(&metadata, metadata.current_schema_id);
        let mut former_names = HashMap::new();
        let mapping =
            metadata.properties.get("schema.name-mapping.default").map(|mapping| serde_json::from_str(mapping));
        name_mapping(
            &mapping.transpose().map_err(|error| crate::unreadable(&table_location.folder, error))?.unwrap_or_default(),
            &mut former_names,
        );
        Ok(Some(Self {
            table_location: TableLocation { folder: loaded.folder.clone(), ..table_location.clone() },
            snapshot: metadata.current_snapshot_id.and_then(|id| metadata.snapshot(id)).cloned(),
            definition: Arc::new(structure.definition()?),
            structure: Arc::new(structure),
            is_latest: true,
            former_names: Arc::new(former_names),
            metadata: Arc::new(metadata),
            loaded: Arc::new(loaded),
        }))
    }

    pub async fn reopen(&self) -> Result<Self> {
        let gone = || {
            Error::request("TABLE_OR_VIEW_NOT_FOUND", format!("The Iceberg table {} has been deleted.", self.folder()))
        };
        Self::open(&self.table_location).await?.ok_or_else(gone)
    }

    /// `version` may also be a snapshot's id.
    pub fn earlier(&self, version: u64) -> Result<Self> {
        let snapshots = || self.metadata.snapshots.iter().rev();
        let found = snapshots()
            .find(|it| it.snapshot_id.cast_unsigned() == version)
            .or_else(|| snapshots().find(|it| it.version == version));
        let snapshot = found.ok_or_else(|| {
            Error::request(
                "DELTA_VERSION_NOT_FOUND",
                format!("{} has no version or snapshot {version}.", self.folder()),
            )
        })?;
        let structure = Structure::of(&self.metadata, snapshot.schema_id.unwrap_or(self.metadata.current_schema_id));
        let structure =
            Structure { properties: history::properties(snapshot).unwrap_or(structure.properties), ..structure };
        Ok(Self {
            snapshot: Some(snapshot.clone()),
            definition: Arc::new(structure.definition()?),
            structure: Arc::new(structure),
            is_latest: false,
            ..self.clone()
        })
    }

    /// The partition spec of this version. Another engine's snapshot does not tell it, so the present one stands in.
    pub fn spec_in_use(&self) -> crate::metadata::Spec {
        let told = self.snapshot.as_ref().and_then(history::spec_id).and_then(|id| self.metadata.spec(id));
        told.unwrap_or(&self.structure.spec).clone()
    }

    /// Its snapshot and those before it, newest first. Those that a `RESTORE` undid are among them.
    pub fn ancestry(&self) -> impl Iterator<Item = &Snapshot> {
        self.metadata.lineage(self.snapshot.as_ref().map(|snapshot| snapshot.snapshot_id), Snapshot::predecessor)
    }

    /// Where a path in the metadata leads. One within the table's location follows the table if that has moved.
    pub fn locate(&self, path: &str) -> Result<Location> {
        let within =
            path.strip_prefix(self.metadata.location.trim_end_matches('/')).and_then(|rest| rest.strip_prefix('/'));
        let location = within.map_or_else(|| Location::parse(path), |within| self.folder().join(within))?;
        if location.root() == self.folder().root() {
            Ok(location)
        } else {
            Err(crate::unreadable(path, "it is in another store than its table"))
        }
    }
}

#[async_trait]
impl Table for IcebergTable {
    fn format(&self) -> &'static str {
        FORMAT
    }

    fn table_location(&self) -> &TableLocation {
        &self.table_location
    }

    fn ledger_folder(&self) -> Result<Location> {
        operations::ledger_folder(self.folder())
    }

    fn id(&self) -> &str {
        &self.metadata.table_uuid
    }

    fn version(&self) -> u64 {
        self.snapshot.as_ref().map_or(0, |snapshot| snapshot.version)
    }

    fn next_version(&self) -> u64 {
        self.metadata.last_sequence_number.max(0) as u64
    }

    /// A snapshot that has expired is given the benefit of the doubt, unless an older one is still an ancestor.
    fn descends_from(&self, version: u64) -> bool {
        match self.ancestry().find(|ancestor| ancestor.version <= version) {
            Some(ancestor) => ancestor.version == version,
            None => {
                let has_gap = self.ancestry().last().is_some_and(|oldest| oldest.parent_snapshot_id.is_some());
                self.snapshot.is_some()
                    && (has_gap || self.metadata.snapshots.iter().all(|snapshot| snapshot.version != version))
            }
        }
    }

    fn definition(&self) -> &Definition {
        &self.definition
    }

    fn provider(&self, environment: Environment) -> Result<FileTable> {
        self.definition.check_has_columns(self.folder())?;
        let members = self.definition.columns.iter().zip(&self.structure.schema.fields);
        let columns = members.map(|(column, member)| {
            Ok((
                Arc::new(column.field()),
                StoredColumn::InFiles(member.field(Use::Reading(&self.former_names))?.into()),
            ))
        });
        Ok(FileTable::of_parquet(
            self.table_location.store.clone(),
            columns.collect::<Result<_>>()?,
            Arc::new(self.clone()),
            environment,
        )
        .with_lineage(self.structure.lineage_fields()))
    }

    async fn pointer_names(&self) -> Result<Vec<String>> {
        Ok(self.metadata.properties.keys().filter_map(|key| key.strip_prefix(POINTER)).map(str::to_owned).collect())
    }

    fn updates_only_by_rewriting(&self) -> bool {
        !self.structure.merges_on_read("UPDATE")
    }

    /// Properties have no past, so each of our snapshots repeats the pointers.
    async fn pointer(&self, name: &str) -> Result<Option<i64>> {
        let key = format!("{POINTER}{name}");
        let mut ancestry = self.ancestry();
        let now = self.metadata.properties.get(&key);
        let number = match ancestry.find(|snapshot| history::is_ours(snapshot)) {
            _ if self.is_latest => now,
            Some(ours) => ours.summary.get(&key),
            None if now.is_none() || self.ancestry().any(|ancestor| ancestor.version == 0) => None,
            None => {
                return Err(Error::request(
                    "DELTA_VERSION_NOT_FOUND",
                    format!("What {self:?} had loaded is no longer on record."),
                ));
            }
        };
        number
            .map(|number| number.parse().map_err(|error| crate::unreadable(format!("the table property {key}"), error)))
            .transpose()
    }

    async fn history(&self, since: u64) -> Result<Vec<HistoryEntry>> {
        Ok(self.ancestry().take_while(|snapshot| snapshot.version >= since).map(history::entry).collect())
    }

    async fn timeline(&self) -> Result<Vec<(i64, u64)>> {
        let point = |milliseconds: i64, id: i64| (milliseconds.saturating_mul(1000), id.cast_unsigned());
        Ok(match &self.metadata.snapshot_log[..] {
            [] => self.ancestry().map(|snapshot| point(snapshot.timestamp_ms, snapshot.snapshot_id)).collect(),
            log => log.iter().rev().map(|entry| point(entry.timestamp_ms, entry.snapshot_id)).collect(),
        })
    }

    async fn growth_after(&self, version: u64) -> Result<Option<Vec<Growth>>> {
        self.growth(version).await
    }

    async fn detail(&self) -> Result<Detail> {
        let mut files = self.live_entries(self.snapshot.as_ref()).await?;
        files.retain(|entry| entry.data_file.content == DATA);
        let micros = |snapshot: &Snapshot| snapshot.timestamp_ms.saturating_mul(1000);
        Ok(Detail {
            created_at: self.metadata.snapshots.first().filter(|first| first.version == 0).map(micros),
            last_modified: self.snapshot.as_ref().map(micros),
            clustering_columns: self.definition.clustered_by.clone(),
            num_files: files.len() as u64,
            size_in_bytes: files.iter().map(|entry| entry.data_file.file_size_in_bytes as u64).sum(),
            table_features: vec![format!("formatVersion{}", self.metadata.format_version)],
            implied_properties: BTreeMap::from_iter(
                (self.metadata.format_version > 2)
                    .then(|| (FORMAT_VERSION.to_owned(), self.metadata.format_version.to_string())),
            ),
            ..Detail::default()
        })
    }

    async fn needed_files(&self) -> Result<HashSet<Location>> {
        self.files_of(self.snapshot.iter().collect()).await
    }

    async fn retention(&self, before: i64) -> Result<Retention> {
        self.kept_and_dropped(before.div_euclid(1000)).await
    }

    async fn at(&self, version: Option<u64>) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(if let Some(version) = version { self.earlier(version)? } else { self.reopen().await? }))
    }

    /// A branch has the table's present columns, and a tag those of its time.
    async fn at_reference(&self, name: &str) -> Result<Arc<dyn Table>> {
        let reference = self.metadata.refs.get(name);
        let id = reference.and_then(|reference| reference["snapshot-id"].as_i64()).ok_or_else(|| {
            let nearest = suggestion(name, self.metadata.refs.keys());
            let message = format!("{} has no tag or branch '{}'.{nearest}", self.folder(), excerpt(name));
            Error::request("DELTA_VERSION_NOT_FOUND", message)
        })?;
        let mut table = self.earlier(id.cast_unsigned())?;
        if reference.is_some_and(|reference| reference["type"] == "branch") {
            table.structure = Arc::clone(&self.structure);
            table.definition = Arc::clone(&self.definition);
        }
        Ok(Arc::new(table))
    }

    async fn clustered_files(&self) -> Result<HashMap<Location, ClusteredBy>> {
        let prefix = format!("{}/{CLUSTERED_PREFIX}", self.metadata.location.trim_end_matches('/'));
        let mut entries = self.live_entries(self.snapshot.as_ref()).await?;
        entries.retain(|entry| entry.data_file.file_path.starts_with(&prefix));
        entries.iter().map(|entry| Ok((self.locate(&entry.data_file.file_path)?, ClusteredBy::Us))).collect()
    }

    async fn finish_last_commit(&self) -> Result<()> {
        self.loaded.mend_hint(&self.table_location.store).await
    }

    async fn begin(&self, change: &Change) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(IcebergTransaction::begin(self, change)?))
    }
}
