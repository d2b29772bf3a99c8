//! Writes a commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use deltalake::kernel::{Action, Transaction as AppTransaction};
use inlet_error::{Error, Kind, Notice, Result};
use inlet_storage::{Location, Store};
use inlet_table::{Attempt, Commit, Definition, HistoryEntry, Layout, Removal, Table, Transaction, Written, conflict};
use serde_json::{Value, json};

use crate::schema::LAST_IDENTITY;
use crate::state::State;
use crate::table::DeltaTable;
use crate::{actions, commit_file, history};

pub(crate) const CLUSTERING_DOMAIN: &str = "delta.clustering";
const ROW_TRACKING_DOMAIN: &str = "delta.rowTracking";
const DEFAULT_CHECKPOINT_INTERVAL: u64 = 100;
const DEFAULT_FILE_SIZE: usize = 256 << 20;
const DEFAULT_INDEXED_COLUMNS: i64 = 32;

pub(crate) struct DeltaTransaction {
    /// The version that the commit follows. A new table has none.
    base: Option<DeltaTable>,
    state: State,
    /// The stored paths of the clustering columns, if the commit defines the table.
    clustering: Option<Vec<Vec<String>>>,
    layout: Layout,
}

impl DeltaTransaction {
    pub fn new(
        store: &Store,
        folder: &Location,
        base: Option<DeltaTable>,
        state: State,
        definition: Option<&Definition>,
    ) -> Result<Self> {
        state.protocol.check_writable(folder)?;
        let layout = Layout {
            store: store.clone(),
            folder: folder.clone(),
            columns: state.stored_columns(true)?,
            partition_names: state.partition_columns.iter().map(|name| state.stored_name(name)).collect(),
            target_file_size: state
                .configuration
                .get("delta.targetFileSize")
                .and_then(|size| inlet_values::parse_size(size))
                .unwrap_or(DEFAULT_FILE_SIZE),
        };
        let clustering = definition
            .map(|definition| definition.clustered_by.iter().map(|name| vec![state.stored_name(name)]).collect());
        Ok(Self { base, state, clustering, layout })
    }

    fn version(&self) -> u64 {
        self.base.as_ref().map_or(0, |base| base.version() + 1)
    }

    async fn actions(&self, written: &Written, commit: &Commit, commit_id: &str) -> Result<Vec<Value>> {
        let now = chrono::Utc::now().timestamp_millis();
        let removes = self.removes(&commit.removal, now).await?;
        let mut actions =
            vec![json!({ "commitInfo": self.commit_info(written, commit, commit_id, removes.len(), now).await? })];

        let mut state = self.state.clone();
        for field in &mut state.fields {
            field.metadata.extend(
                written.last_identities.get(&field.name).map(|last| (LAST_IDENTITY.to_owned(), (*last).into())),
            );
        }
        let old = self.base.as_ref().map(|base| base.state.as_ref());
        if old.is_none_or(|old| old.protocol != state.protocol) {
            actions.push(json!({ "protocol": state.protocol }));
        }
        if old != Some(&state) {
            actions.push(json!({ "metaData": state.metadata()? }));
        }
        if let Some(columns) = self.clustering.as_ref().filter(|_| state.protocol.has("clustering")) {
            actions.push(domain(
                CLUSTERING_DOMAIN,
                json!({ "clusteringColumns": columns, "domainName": CLUSTERING_DOMAIN }),
            ));
        }
        for (name, number) in &commit.pointers {
            actions.push(json!(Action::Txn(AppTransaction::new_with_last_update(name, *number, Some(now)))));
        }
        actions.extend(removes);
        actions.extend(self.adds(written, now).await?);
        Ok(actions)
    }

    async fn commit_info(
        &self,
        written: &Written,
        commit: &Commit,
        commit_id: &str,
        removed_files: usize,
        now: i64,
    ) -> Result<Value> {
        let mut metrics = commit.metrics.clone();
        metrics.insert("numFiles", written.files.len() as u64);
        metrics.insert("numOutputRows", written.rows());
        metrics.insert("numOutputBytes", written.files.iter().map(|file| file.size).sum());
        metrics.extend((commit.removal != Removal::Nothing).then_some(("numRemovedFiles", removed_files as u64)));
        let mut info = json!({
            "timestamp": now,
            "operation": commit.operation,
            "operationParameters": commit.parameters,
            "isolationLevel": "Serializable",
            "isBlindAppend": commit.is_blind_append(),
            "operationMetrics": metrics.into_iter().map(|(name, count)| (name, count.to_string())).collect::<BTreeMap<_, _>>(),
            "engineInfo": HistoryEntry::ENGINE,
            "txnId": commit_id,
        });
        if let Some(mark) = &commit.user_metadata {
            info["userMetadata"] = json!(mark);
        }
        if let Some(base) = &self.base {
            info["readVersion"] = json!(base.version());
        }
        if self.state.is_on("delta.enableInCommitTimestamps") && self.state.protocol.has("inCommitTimestamp") {
            let previous = match &self.base {
                Some(base) => base.timestamp().await?,
                None => 0,
            };
            info["inCommitTimestamp"] = json!(now.max(previous.saturating_add(1)));
        }
        Ok(info)
    }

    async fn removes(&self, removal: &Removal, now: i64) -> Result<Vec<Value>> {
        let (Some(base), false) = (&self.base, *removal == Removal::Nothing) else { return Ok(Vec::new()) };
        let mut removes = Vec::new();
        for live in base.live_entries().await? {
            let is_removed = match removal {
                Removal::Files(uris) => uris.contains(&base.locate(live["path"].as_str().unwrap_or_default())?.uri()),
                _ => true,
            };
            removes.extend(is_removed.then(|| json!({ "remove": actions::remove(&live, now) })));
        }
        Ok(removes)
    }

    async fn adds(&self, written: &Written, now: i64) -> Result<Vec<Value>> {
        let tracks_rows = self.state.protocol.has("rowTracking") && !written.files.is_empty();
        let (mut last_row_id, mut clustering) = (-1, self.clustering.clone().unwrap_or_default());
        if let Some(base) = &self.base {
            last_row_id = base
                .domain(ROW_TRACKING_DOMAIN)
                .await?
                .and_then(|domain| domain["rowIdHighWaterMark"].as_i64())
                .unwrap_or(-1);
            clustering.extend(base.clustering().await?);
        }
        let indexed: Vec<_> = self.indexed_columns().into_iter().chain(clustering.into_iter().flatten()).collect();
        let mut adds = Vec::new();
        for file in &written.files {
            let mut add = actions::add(file, &self.layout.partition_names, &indexed, now)?;
            if tracks_rows {
                (add.base_row_id, add.default_row_commit_version) =
                    (Some(last_row_id + 1), Some(self.version() as i64));
                last_row_id += file.rows as i64;
            }
            adds.push(json!(Action::Add(add)));
        }
        adds.extend(tracks_rows.then(|| domain(ROW_TRACKING_DOMAIN, json!({ "rowIdHighWaterMark": last_row_id }))));
        Ok(adds)
    }

    /// The stored names of the columns that the table wants statistics for.
    fn indexed_columns(&self) -> Vec<String> {
        let property = |name: &str| self.state.configuration.get(name);
        if let Some(chosen) = property("delta.dataSkippingStatsColumns") {
            return chosen.split(',').map(|name| self.state.stored_name(name.trim().trim_matches('`'))).collect();
        }
        let count = property("delta.dataSkippingNumIndexedCols")
            .and_then(|count| count.parse().ok())
            .unwrap_or(DEFAULT_INDEXED_COLUMNS);
        let stored = self.state.fields.iter().filter(|field| !self.state.partition_columns.contains(&field.name));
        stored
            .take(usize::try_from(count).unwrap_or(usize::MAX))
            .map(|field| self.state.stored_name(&field.name))
            .collect()
    }

    async fn checkpoint_if_due(&self) -> Result<()> {
        let interval =
            self.state.configuration.get("delta.checkpointInterval").and_then(|interval| interval.parse().ok());
        if self.version() == 0 || !self.version().is_multiple_of(interval.unwrap_or(DEFAULT_CHECKPOINT_INTERVAL)) {
            return Ok(());
        }
        match DeltaTable::open(&self.layout.store, &self.layout.folder, Some(self.version())).await? {
            Some(DeltaTable { kernel, snapshot, .. }) => {
                kernel.run(move |engine| snapshot.checkpoint(engine, None).map(drop)).await
            }
            None => Ok(()),
        }
    }
}

#[async_trait]
impl Transaction for DeltaTransaction {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    async fn commit(&self, written: &Written, commit: &Commit) -> Result<Attempt> {
        let (store, file) = (&self.layout.store, commit_file(&self.layout.folder, self.version())?);
        let commit_id = uuid::Uuid::new_v4().to_string();
        let lines: String =
            self.actions(written, commit, &commit_id).await?.iter().map(|action| format!("{action}\n")).collect();
        match store.create(&file, lines.into()).await {
            Ok(true) => {}
            // A local write can fail after the file has its name, and it is then not known to be on the disk.
            Err(error) if store.is_on_disk(&file) => return Err(error),
            // A request that landed and lost its reply looks like a failure, or once retried like a lost race.
            refused => {
                match (store.read(&file).await.map_err(|error| refused.clone().err().unwrap_or(error))?, refused) {
                    (Some(found), _) if history::commit_info(&found)["txnId"] == commit_id => {}
                    (Some(_), _) => return Ok(Attempt::Overtaken),
                    (None, Err(error)) => return Err(error),
                    (None, Ok(_)) => {
                        return Err(Error::new(
                            Kind::Transient,
                            "STORAGE_ERROR",
                            format!("The store refused to write {file}, yet does not have it."),
                        ));
                    }
                }
            }
        }
        let failure = self.checkpoint_if_due().await.err();
        Ok(Attempt::Committed(failure.map(|error| {
            Notice::new(
                "CHECKPOINT_FAILED",
                format!("The commit stands, but its checkpoint was not written. {}", error.message()),
            )
        })))
    }

    async fn catch_up(&mut self) -> Result<Arc<dyn Table>> {
        let Some(base) = &mut self.base else { return Err(conflict(&self.layout.folder, "created")) };
        let latest = base.reopen().await?;
        if latest.state != base.state {
            return Err(conflict(&self.layout.folder, "changed the definition of"));
        }
        *base = latest.clone();
        Ok(Arc::new(latest))
    }
}

fn domain(name: &str, configuration: Value) -> Value {
    json!({ "domainMetadata": { "domain": name, "configuration": configuration.to_string(), "removed": false } })
}
