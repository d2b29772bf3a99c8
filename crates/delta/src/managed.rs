//! Tables whose commits a catalog ratifies, through Unity Catalog's Delta API.
//!
//! A commit is staged under a name of its own, and counts once the catalog accepts that name for the next version. It
//! is then published under the version's usual name, after which the catalog may forget it.

use std::collections::BTreeMap;

use bytes::Bytes;
use inlet_catalog::{DeltaCommit, DeltaCommitter, NewDeltaTable, StagedCommit, StagedDeltaTable, Verdict};
use inlet_error::{Condition, Error, Result};
use inlet_storage::Location;
use inlet_table::{Change, Definition, Holder, Table, TableLocation, ratify};
use serde_json::{Value, json};

use crate::state::State;
use crate::table::DeltaTable;
use crate::transaction::DeltaTransaction;
use crate::{LOG_FOLDER, commit_file, history, schema};

const TABLE_ID: &str = "io.unitycatalog.tableId";

pub(crate) fn staged_file(folder: &Location, name: &str) -> Result<Location> {
    folder.join(&format!("{LOG_FOLDER}/_staged_commits/{name}"))
}

/// The state of a new table, with what its staging reply requires.
pub(crate) fn required(definition: &Definition, staged: &StagedDeltaTable) -> Result<State> {
    let mut features = staged.features.clone();
    features.extend(["catalogManaged", "inCommitTimestamp"].map(str::to_owned));
    let properties = &staged.properties;
    let invalid = |what: String| Error::request("DELTA_INVALID_PROPERTY", format!("The catalog requires {what}."));

    let mut state = State::define(definition, None)?;
    for (key, required) in properties.iter().filter_map(|(key, value)| Some((key, value.as_deref()?))) {
        if state.configuration.insert(key.clone(), required.to_owned()).is_some_and(|given| given != required) {
            return Err(invalid(format!("'{key}' = '{required}'")));
        }
    }
    state.configuration.insert(TABLE_ID.to_owned(), staged.table_id.clone());
    state.configuration.insert("delta.enableInCommitTimestamps".to_owned(), "true".to_owned());
    if features.contains("rowTracking") {
        crate::row_tracking::name_columns(&mut state.configuration);
    }
    let state = state.settled(features, true)?;
    // The value of one that has none is the client's to make up.
    match properties.keys().find(|key| !state.configuration.contains_key(*key)) {
        Some(key) => Err(invalid(format!("the table property '{key}'"))),
        None => Ok(state),
    }
}

/// Databricks' limits for outside clients.
pub(crate) fn check_allowed(change: &Change, changes_definition: bool) -> Result<()> {
    let what = match change {
        Change::Compact { .. } => "run OPTIMIZE or REORG on",
        Change::Cluster(_) => "change the clustering of",
        Change::Expire(_) => "run VACUUM on",
        _ if changes_definition => "change the columns, comments, properties or features of",
        _ => return Ok(()),
    };
    Err(Error::request(
        Condition::ManagedTable,
        format!("Unity Catalog lets no outside client {what} a managed table."),
    ))
}

pub(crate) struct Managed<'a> {
    pub table_location: &'a TableLocation,
    pub committer: &'a dyn DeltaCommitter,
}

impl Managed<'_> {
    /// Whether the name now stands for the table whose first version has these actions.
    pub async fn create(&self, transaction: &DeltaTransaction, actions: &[Value]) -> Result<bool> {
        let state = &transaction.state;
        let table = NewDeltaTable {
            schema: json!(schema::structure(state.fields.clone())?),
            protocol: json!(state.protocol),
            partition_columns: state.partition_columns.clone(),
            properties: state.configuration.clone().into_iter().collect(),
            comment: state.description.clone(),
            domains: domains_in(actions),
            timestamp: actions[0]["commitInfo"]["inCommitTimestamp"].as_i64(),
        };
        let own_id = self.committer.staged().map(|staged| &staged.table_id);
        let holder = async || {
            let found = self.committer.ratified().await?;
            Ok(found.map_or(Holder::Nobody, |found| Holder::us_if(found.table_id.as_ref() == own_id)))
        };
        ratify(&self.table_location.folder, || self.committer.create(&table), holder).await
    }

    /// Whether these lines, which hold the actions, became the version after `base`.
    pub async fn commit(&self, base: &DeltaTable, lines: Bytes, actions: &[Value]) -> Result<bool> {
        let info = &actions[0]["commitInfo"];
        let version = base.version() + 1;
        let file = StagedCommit {
            version,
            file_name: format!("{version:020}.{}.json", uuid::Uuid::new_v4()),
            file_size: lines.len() as u64,
            file_modification_timestamp: info["timestamp"].as_i64().unwrap_or_default(),
        };
        self.table_location.store.create(&staged_file(&self.table_location.folder, &file.file_name)?, lines).await?;
        let commit = DeltaCommit {
            table_id: base.state.configuration.get(TABLE_ID).cloned(),
            file,
            timestamp: info["inCommitTimestamp"].as_i64(),
            schema: schema_in(actions),
            domains: domains_in(actions),
        };
        let send = async || {
            let verdict = self.committer.ratify(&commit).await?;
            if matches!(verdict, Verdict::Busy(_)) {
                // The backlog may be full.
                self.publish().await?;
            }
            Ok(verdict)
        };
        ratify(&self.table_location.folder, send, || self.holder_of(&commit, &info["txnId"])).await
    }

    async fn holder_of(&self, commit: &DeltaCommit, transaction_id: &Value) -> Result<Holder> {
        let version = commit.file.version;
        let ratified = self.committer.ratified().await?.filter(|ratified| ratified.table_id == commit.table_id);
        let Some(ratified) = ratified else { return Ok(Holder::OutOfSight) };
        if ratified.latest_version < version {
            return Ok(Holder::Nobody);
        } else if let Some(listed) = ratified.commits.iter().find(|listed| listed.version == version) {
            return Ok(Holder::us_if(listed.file_name == commit.file.file_name));
        }
        let published = self.read(&commit_file(&self.table_location.folder, version)?).await?;
        Ok(Holder::us_if(history::commit_info(&published)["txnId"] == *transaction_id))
    }

    /// Publishes every ratified commit, whoever made it, and then tells the catalog.
    pub async fn publish(&self) -> Result<()> {
        let TableLocation { store, folder, .. } = self.table_location;
        let Some(ratified) = self.committer.ratified().await? else { return Ok(()) };
        for commit in &ratified.commits {
            let lines = self.read(&staged_file(folder, &commit.file_name)?).await?;
            store.create(&commit_file(folder, commit.version)?, lines).await?;
        }
        let Some(last) = ratified.commits.last() else { return Ok(()) };
        // A report that is lost is made again by the next writer.
        self.committer.report_published(ratified.table_id.as_deref(), last.version).await.map(drop)
    }

    async fn read(&self, file: &Location) -> Result<Bytes> {
        self.table_location
            .store
            .read(file)
            .await?
            .ok_or_else(|| Error::data("DELTA_LOG_UNREADABLE", format!("{file} is missing.")))
    }
}

/// The configuration of each domain that some actions set.
fn domains_in(actions: &[Value]) -> BTreeMap<String, Value> {
    let domain = |action: &Value| {
        let domain = &action["domainMetadata"];
        Some((domain["domain"].as_str()?.to_owned(), serde_json::from_str(domain["configuration"].as_str()?).ok()?))
    };
    actions.iter().filter_map(domain).collect()
}

/// The schema that some actions set, as they do when an identity column counts on.
fn schema_in(actions: &[Value]) -> Option<Value> {
    serde_json::from_str(actions.iter().find_map(|action| action["metaData"]["schemaString"].as_str())?).ok()
}
