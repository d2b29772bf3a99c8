//! Starts a change, and lands its commit.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use inlet_error::{Error, Kind, Notice, Result};
use inlet_table::{Attempt, Change, Commit, Definition, Layout, Site, Table, Transaction, Written, conflict};

use crate::layout::ICEBERG_COMPATIBLE;
use crate::managed::{self, Managed};
use crate::state::State;
use crate::table::DeltaTable;
use crate::{commit_file, history, ledger_folder};

const DEFAULT_CHECKPOINT_INTERVAL: u64 = 100;

pub(crate) struct DeltaTransaction {
    pub site: Site,
    /// The version that the commit follows. A new table has none.
    pub base: Option<DeltaTable>,
    pub state: State,
    /// The stored paths of the clustering columns, if the commit defines the table.
    pub clustering: Option<Vec<Vec<String>>>,
    /// The version whose files the table goes back to.
    pub restores: Option<DeltaTable>,
    pub changes_rows: bool,
    pub layout: Layout,
}

impl DeltaTransaction {
    fn new(site: &Site, base: Option<DeltaTable>, state: State, definition: Option<&Definition>) -> Result<Self> {
        state.protocol.check_writable(&site.folder, site.committer.is_some())?;
        let clustering = definition
            .map(|definition| definition.clustered_by.iter().map(|name| vec![state.stored_name(name)]).collect());
        let layout = state.layout(site)?;
        if state.is_on(ICEBERG_COMPATIBLE) && layout.columns.iter().flatten().any(|field| field.data_type().is_nested())
        {
            return Err(Error::unsupported("Writing nested columns of a UniForm table"));
        }
        Ok(Self { site: site.clone(), base, state, clustering, restores: None, changes_rows: true, layout })
    }

    pub fn create(site: &Site, definition: &Definition) -> Result<Self> {
        let state = match site.committer.as_ref().and_then(|committer| committer.staged()) {
            Some(staged) => managed::required(definition, staged)?,
            None => State::define(definition, None)?,
        };
        Self::new(site, None, state, Some(definition))
    }

    pub async fn begin(base: &DeltaTable, change: &Change) -> Result<Self> {
        let (old, site) = (base.state.as_ref(), base.site());
        old.protocol.check_writable(&site.folder, site.committer.is_some())?;
        if matches!(change, Change::Write { removes: true, .. } | Change::Replace(_) | Change::Restore(_))
            && old.is_on("delta.appendOnly")
        {
            let message =
                format!("The table {} is append-only (delta.appendOnly), so its rows cannot be replaced.", site.folder);
            return Err(Error::request("DELTA_CANNOT_MODIFY_APPEND_ONLY", message));
        }
        let (state, definition, restores) = match change {
            Change::Write { widen, .. } => (old.widened(widen)?, None, None),
            Change::Replace(definition) => (State::define(definition, Some(old))?, Some(definition), None),
            Change::Alter { definition, origins } => (old.altered(definition, origins)?, None, None),
            Change::Restore(version) => {
                let earlier = base.reopen(Some(*version)).await?;
                (old.restored(&earlier.state)?, None, Some(earlier))
            }
            Change::Rearrange | Change::Expire(_) => (old.clone(), None, None),
        };
        if site.committer.is_some() {
            managed::check_allowed(change, state != *old)?;
        }
        let changes_rows = !matches!(change, Change::Rearrange);
        Ok(Self { restores, changes_rows, ..Self::new(site, Some(base.clone()), state, definition)? })
    }

    pub fn version(&self) -> u64 {
        self.base.as_ref().map_or(0, |base| base.version() + 1)
    }

    /// Whether the version's file is now ours.
    async fn put_if_absent(&self, lines: Bytes, commit_id: &str) -> Result<bool> {
        let (store, file) = (&self.site.store, commit_file(&self.site.folder, self.version())?);
        let refusal = match store.create(&file, lines).await {
            Ok(true) => return Ok(true),
            // A local write can fail after the file has its name, and it is then not known to be on the disk.
            Err(error) if store.on_disk(&file).is_some() => return Err(error),
            Err(error) => error,
            Ok(false) => Error::new(
                Kind::Transient,
                "STORAGE_ERROR",
                format!("The store refused to write {file}, yet does not have it."),
            ),
        };
        // A request that landed and lost its reply looks like a failure, or once retried like a lost race.
        match store.read(&file).await.map_err(|error| inlet_table::outcome_unknown(&self.site.folder, &error))? {
            Some(found) => Ok(history::commit_info(&found)["txnId"] == commit_id),
            None => Err(refusal),
        }
    }

    async fn checkpoint_if_due(&self) -> Result<()> {
        let interval =
            self.state.configuration.get("delta.checkpointInterval").and_then(|interval| interval.parse().ok());
        match &self.base {
            Some(base) if self.version().is_multiple_of(interval.unwrap_or(DEFAULT_CHECKPOINT_INTERVAL)) => {
                let DeltaTable { kernel, snapshot, .. } = base.reopen(Some(self.version())).await?;
                kernel.run(move |engine| snapshot.checkpoint(engine, None).map(drop)).await
            }
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Transaction for DeltaTransaction {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn check_row_changes(&self) -> Result<()> {
        match self.state.is_on("delta.enableChangeDataFeed") {
            true => {
                Err(Error::unsupported("Updating rows, or deleting part of a file, in a table with a change data feed"))
            }
            false => Ok(()),
        }
    }

    async fn commit(&self, written: &Written, commit: &Commit) -> Result<Attempt> {
        let commit_id = uuid::Uuid::new_v4().to_string();
        let actions = self.actions(written, commit, &commit_id).await?;
        let lines = Bytes::from(actions.iter().map(|action| format!("{action}\n")).collect::<String>());
        let managed = self.site.committer.as_deref().map(|committer| Managed { site: &self.site, committer });
        let has_landed = match (&managed, &self.base) {
            (Some(managed), Some(base)) => managed.commit(base, lines, &actions[0]["commitInfo"]).await?,
            (Some(managed), None) => {
                self.put_if_absent(lines, &commit_id).await? && managed.create(self, &actions).await?
            }
            (None, _) => {
                self.site.store.check_exclusive(&ledger_folder(&self.site.folder)?).await?;
                self.put_if_absent(lines, &commit_id).await?
            }
        };
        if !has_landed {
            return Ok(Attempt::Overtaken);
        }
        let upkeep = async {
            if let Some(managed) = managed.filter(|_| self.base.is_some()) {
                managed.publish().await?;
            }
            self.checkpoint_if_due().await
        };
        let failure = upkeep.await.err().map(|error| {
            Notice::new(
                "UPKEEP_FAILED",
                format!("The commit stands, but publishing it or its checkpoint failed. {}", error.message()),
            )
        });
        let is_uniform = self.state.configuration.contains_key("delta.universalFormat.enabledFormats");
        let repair = "This is a UniForm table. Its Iceberg readers see this commit once MSCK REPAIR TABLE ... SYNC METADATA has run on Databricks.";
        Ok(Attempt::Committed(failure.or(is_uniform.then(|| Notice::new("UNIFORM_METADATA_STALE", repair)))))
    }

    async fn catch_up(&mut self) -> Result<Arc<dyn Table>> {
        let Some(base) = &mut self.base else { return Err(conflict(&self.site.folder, "created")) };
        let latest = base.reopen(None).await?;
        if latest.state != base.state {
            return Err(conflict(&self.site.folder, "changed the definition of"));
        }
        *base = latest.clone();
        Ok(Arc::new(latest))
    }
}
