//! Starts a change, and lands its commit.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use delta_kernel::scan::StatsOptions;
use inlet_error::{Error, Notice, Result};
use inlet_table::{
    Attempt, Change, ChangedFile, Commit, Definition, DeletionVector, Layout, NextVersion, Removes, Table,
    TableLocation, Transaction, Written, conflict, dropped, outcome_unknown,
};
use serde_json::Value;

use crate::managed::{self, Managed};
use crate::state::State;
use crate::table::DeltaTable;
use crate::{commit_file, history, ledger_folder, uniform, vectors};

const DEFAULT_CHECKPOINT_INTERVAL: u64 = 100;

pub(crate) struct DeltaTransaction {
    pub table_location: TableLocation,
    /// The version that the commit follows. A new table has none.
    pub base: Option<DeltaTable>,
    pub state: State,
    /// The stored paths of the clustering columns, if the commit defines the table.
    pub clustering: Option<Vec<Vec<String>>>,
    /// What the log says of each file that the table is to have, if it goes back to a version or shares another's.
    pub wanted_entries: Option<Vec<Value>>,
    pub changes_rows: bool,
    /// Whether its new files are clustered.
    pub clusters: bool,
    /// Whether it begins a `VACUUM`.
    expires: bool,
    pub layout: Layout,
}

impl DeltaTransaction {
    fn new(
        table_location: &TableLocation,
        base: Option<DeltaTable>,
        state: State,
        definition: Option<&Definition>,
    ) -> Result<Self> {
        state.protocol.check_writable(&table_location.folder, table_location.committer.is_some())?;
        state.check_rules(base.as_ref().map(|base| base.state.as_ref()))?;
        state.check_no_collation()?;
        let clustering = definition.map(|definition| state.clustering_paths(definition));
        let layout = state.layout(table_location)?;
        Ok(Self {
            table_location: table_location.clone(),
            base,
            state,
            clustering,
            wanted_entries: None,
            changes_rows: true,
            clusters: false,
            expires: false,
            layout,
        })
    }

    pub fn create(table_location: &TableLocation, definition: &Definition) -> Result<Self> {
        let state = match table_location.delta_committer().and_then(|committer| committer.staged()) {
            Some(staged) => managed::required(definition, staged)?,
            None => State::define(definition, None)?,
        };
        Self::new(table_location, None, state, Some(definition))
    }

    pub async fn begin(base: &DeltaTable, change: &Change) -> Result<Self> {
        let old = base.state.as_ref();
        let table_location = base.table_location();
        old.protocol.check_writable(&table_location.folder, table_location.committer.is_some())?;
        if matches!(
            change,
            Change::Write { removes: Removes::Rows | Removes::Everything, .. }
                | Change::Replace(_)
                | Change::Restore(_)
        ) && old.is_on("delta.appendOnly")
        {
            let message = format!(
                "The table {} is append-only (delta.appendOnly), so its rows cannot be replaced.",
                table_location.folder
            );
            return Err(Error::request("DELTA_CANNOT_MODIFY_APPEND_ONLY", message));
        }
        let (state, definition, restores) = match change {
            Change::Write { widen, .. } => (old.widened(widen)?, None, None),
            Change::Replace(definition) => (State::define(definition, Some(old))?, Some(definition), None),
            Change::Alter { definition, origins } => (old.altered(definition, origins)?, None, None),
            Change::Cluster(definition) => {
                let origins: Vec<_> = (0..definition.columns.len()).map(Some).collect();
                (old.altered(definition, &origins)?, Some(definition), None)
            }
            Change::Restore(version) => {
                let earlier = base.reopen(Some(*version)).await?;
                (old.restored(&earlier.state)?, None, Some(earlier))
            }
            Change::Compact { .. } | Change::Expire(_) => (old.clone(), None, None),
        };
        if table_location.committer.is_some() {
            managed::check_allowed(change, state != *old)?;
        }
        let changes_rows = !matches!(change, Change::Compact { .. });
        let clusters = matches!(change, Change::Compact { clusters: true });
        let expires = matches!(change, Change::Expire(_));
        let mut transaction = Self {
            changes_rows,
            clusters,
            expires,
            ..Self::new(table_location, Some(base.clone()), state, definition)?
        };
        if let Some(earlier) = restores {
            transaction.clustering = Some(earlier.clustering().await?);
            transaction.wanted_entries = Some(earlier.live_entries_with(StatsOptions::all()).await?);
        }
        if matches!(change, Change::Write { removes: Removes::Rows, .. }) {
            transaction.layout.change_feed = transaction.state.change_layout(&transaction.layout).map(Arc::new);
        }
        Ok(transaction)
    }

    pub fn version(&self) -> u64 {
        self.base.as_ref().map_or(0, |base| base.version() + 1)
    }

    /// Whether the version's file is now ours.
    async fn put_if_absent(&self, lines: Bytes) -> Result<bool> {
        self.table_location.create_commit(&commit_file(&self.table_location.folder, self.version())?, lines).await
    }

    /// Makes the version that follows `base` in its folder.
    ///
    /// No store can make a write depend on another file. So that `base` is still there is checked before, and again
    /// after.
    async fn follow(&self, base: &DeltaTable, lines: Bytes, commit_id: &str) -> Result<Attempt> {
        let TableLocation { store, folder, .. } = &self.table_location;
        if !base.is_on_record().await? {
            return Ok(if base.has_passed(base.version()).await? { Attempt::Conflict } else { Attempt::Dropped });
        }
        store.check_exclusive(&ledger_folder(folder)?).await?;
        if !self.put_if_absent(lines).await? {
            return Ok(Attempt::Conflict);
        } else if base.is_on_record().await.unwrap_or(true) {
            return Ok(Attempt::Committed(None));
        }
        let withdrawn = async {
            if base.has_passed(self.version()).await? {
                return Err(conflict(folder, "cleaned the log of"));
            }
            let file = commit_file(folder, self.version())?;
            let is_ours =
                store.read(&file).await?.is_some_and(|found| history::commit_info(&found)["txnId"] == commit_id);
            if is_ours { store.delete(&file).await } else { Ok(()) }
        };
        withdrawn.await.map(|()| Attempt::Dropped).map_err(|error| outcome_unknown(folder, &error))
    }

    async fn land(&self, actions: &[Value], commit_id: &str) -> Result<Attempt> {
        let lines = Bytes::from(actions.iter().map(|action| format!("{action}\n")).collect::<String>());
        let has_landed = match (self.managed(), &self.base) {
            (Some(managed), Some(base)) => managed.commit(base, lines, actions).await?,
            (Some(managed), None) => self.put_if_absent(lines).await? && managed.create(self, actions).await?,
            (None, Some(base)) => return self.follow(base, lines, commit_id).await,
            (None, None) => {
                self.table_location.store.check_exclusive(&ledger_folder(&self.table_location.folder)?).await?;
                self.put_if_absent(lines).await?
            }
        };
        Ok(if has_landed { Attempt::Committed(None) } else { Attempt::Conflict })
    }

    fn managed(&self) -> Option<Managed<'_>> {
        self.table_location
            .delta_committer()
            .map(|committer| Managed { table_location: &self.table_location, committer })
    }

    /// What follows a commit, and may fail without undoing it.
    async fn upkeep(&self) -> Result<()> {
        let Some(base) = &self.base else { return Ok(()) };
        if let Some(managed) = self.managed() {
            managed.publish().await?;
        }
        let interval =
            self.state.configuration.get("delta.checkpointInterval").and_then(|interval| interval.parse().ok());
        let is_checkpoint_due = self.version().is_multiple_of(interval.unwrap_or(DEFAULT_CHECKPOINT_INTERVAL));
        if !(is_checkpoint_due || self.expires) {
            return Ok(());
        }
        let committed = base.reopen(Some(self.version())).await?;
        if is_checkpoint_due {
            committed.checkpoint().await?;
        }
        committed.clean_log(!is_checkpoint_due).await
    }
}

#[async_trait]
impl Transaction for DeltaTransaction {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn next_version(&self) -> Result<NextVersion> {
        let ledger_folder = ledger_folder(&self.table_location.folder)?;
        Ok(NextVersion { table_id: self.state.id.clone(), version: self.version(), ledger_folder })
    }

    fn takes_vectors(&self, _operation: &str) -> bool {
        self.state.takes_vectors()
    }

    async fn store_vectors(&self, files: &[ChangedFile]) -> Result<Vec<DeletionVector>> {
        vectors::store(&self.table_location, files).await
    }

    async fn share_files(&mut self, source: &dyn Table) -> Result<()> {
        self.take_files_of(source).await
    }

    async fn commit(&self, written: &Written, commit: &Commit) -> Result<Attempt> {
        let commit_id = uuid::Uuid::new_v4().to_string();
        let actions = self.actions(written, commit, &commit_id).await?;
        if let refused @ (Attempt::Conflict | Attempt::Dropped) = self.land(&actions, &commit_id).await? {
            return Ok(refused);
        }
        let failure = self.upkeep().await.err().map(|error| {
            Notice::new(
                "UPKEEP_FAILED",
                format!(
                    "The commit stands, but publishing it, its checkpoint or cleaning the log failed. {}",
                    error.message()
                ),
            )
        });
        let is_uniform = self.state.configuration.get(uniform::FORMATS).is_some_and(|formats| !formats.is_empty());
        let repair = "This is a UniForm table. Its Iceberg readers see this commit once MSCK REPAIR TABLE ... SYNC METADATA has run on Databricks.";
        Ok(Attempt::Committed(failure.or(is_uniform.then(|| Notice::new("UNIFORM_METADATA_STALE", repair)))))
    }

    async fn catch_up(&mut self) -> Result<Arc<dyn Table>> {
        let Some(base) = &mut self.base else { return Err(conflict(&self.table_location.folder, "created")) };
        let latest = DeltaTable::open(&self.table_location, None).await?.filter(|latest| latest.id() == base.id());
        let latest = latest.ok_or_else(|| dropped(&self.table_location.folder))?;
        if latest.state != base.state {
            return Err(conflict(&self.table_location.folder, "changed the definition of"));
        }
        *base = latest.clone();
        Ok(Arc::new(latest))
    }
}
