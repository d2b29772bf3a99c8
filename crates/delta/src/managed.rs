//! Tables whose commits a catalog ratifies, through Unity Catalog's Delta API.
//!
//! A commit is staged under a name of its own, and counts once the catalog accepts that name for the next version. It
//! is then published under the version's usual name, after which the catalog may forget it.

use std::collections::BTreeSet;

use bytes::Bytes;
use inlet_catalog::{Committer, Verdict};
use inlet_error::{Error, Result};
use inlet_storage::Location;
use inlet_table::{Change, Definition, Site, Table, outcome_unknown};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::state::State;
use crate::table::DeltaTable;
use crate::transaction::DeltaTransaction;
use crate::{LOG_FOLDER, commit_file, history, schema};

const TABLE_ID: &str = "io.unitycatalog.tableId";
const MAX_ATTEMPTS: u32 = 8;

/// What the catalog has ratified.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Ratified {
    pub latest_table_version: u64,
    /// Those that may not be published yet, oldest first.
    #[serde(default, deserialize_with = "or_empty")]
    pub commits: Vec<Staged>,
    metadata: Value,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Staged {
    pub version: u64,
    pub file_name: String,
    pub file_size: u64,
    pub file_modification_timestamp: i64,
}

fn or_empty<'de, D: serde::Deserializer<'de>>(commits: D) -> Result<Vec<Staged>, D::Error> {
    Option::deserialize(commits).map(Option::unwrap_or_default)
}

pub(crate) fn staged_file(folder: &Location, name: &str) -> Result<Location> {
    folder.join(&format!("{LOG_FOLDER}/_staged_commits/{name}"))
}

/// The state of a new table, with what its staging reply requires.
pub(crate) fn required(definition: &Definition, staged: &Value) -> Result<State> {
    let lists = ["reader-features", "writer-features"]
        .into_iter()
        .filter_map(|key| staged["required-protocol"][key].as_array());
    let features: BTreeSet<_> = lists.flatten().filter_map(Value::as_str).map(str::to_owned).collect();
    let mut state = State::define(definition, None)?;
    for (key, value) in staged["required-properties"].as_object().into_iter().flatten() {
        match (value.as_str(), state.configuration.get(key)) {
            (Some(required), Some(given)) if required != given => {
                return Err(Error::request(
                    "DELTA_INVALID_PROPERTY",
                    format!("The catalog requires '{key}' = '{required}'."),
                ));
            }
            (Some(required), _) => drop(state.configuration.insert(key.clone(), required.to_owned())),
            (None, Some(_)) => {}
            (None, None) => {
                return Err(Error::request(
                    "DELTA_INVALID_PROPERTY",
                    format!("The catalog requires the table property '{key}'."),
                ));
            }
        }
    }
    state.configuration.extend(staged["table-id"].as_str().map(|id| (TABLE_ID.to_owned(), id.to_owned())));
    state.configuration.insert("delta.enableInCommitTimestamps".to_owned(), "true".to_owned());
    state
        .settled(features.into_iter().chain(["catalogManaged", "inCommitTimestamp"].map(str::to_owned)).collect(), true)
}

/// Databricks' limits for outside clients.
pub(crate) fn check_allowed(change: &Change, changes_definition: bool) -> Result<()> {
    let what = match change {
        Change::Rearrange => "run OPTIMIZE on",
        Change::Expire(_) => "run VACUUM on",
        _ if changes_definition => "change the columns, comments, properties or features of",
        _ => return Ok(()),
    };
    Err(Error::request(
        "UNSUPPORTED_FEATURE.MANAGED_TABLE",
        format!("Unity Catalog lets no outside client {what} a managed table."),
    ))
}

pub(crate) struct Managed<'a> {
    pub site: &'a Site,
    pub committer: &'a dyn Committer,
}

impl Managed<'_> {
    /// Nothing, if the table's name is free.
    pub async fn ratified(&self) -> Result<Option<Ratified>> {
        let Some(reply) = self.committer.load().await? else { return Ok(None) };
        let unreadable = |error| {
            Error::data(
                "DELTA_LOG_UNREADABLE",
                format!("Cannot read what the catalog says of {}: {error}.", self.site.folder),
            )
        };
        let mut ratified: Ratified = serde_json::from_value(reply).map_err(unreadable)?;
        ratified.commits.sort_by_key(|commit| commit.version);
        Ok(Some(ratified))
    }

    /// Whether the name now stands for the table whose first version has these actions.
    pub async fn create(&self, transaction: &DeltaTransaction, actions: &[Value]) -> Result<bool> {
        let (state, staged) = (&transaction.state, self.committer.staged().cloned().unwrap_or_default());
        let mut request = json!({
            "table-type": "MANAGED",
            "location": staged["location"],
            "columns": in_kebab_case(json!(schema::structure(state.fields.clone())?)),
            "partition-columns": state.partition_columns,
            "properties": state.configuration,
            "protocol": in_kebab_case(json!(state.protocol)),
            "last-commit-timestamp-ms": actions[0]["commitInfo"]["inCommitTimestamp"],
        });
        state.description.iter().for_each(|comment| request["comment"] = json!(comment));
        if let Some(columns) = transaction.clustering.as_ref().filter(|columns| !columns.is_empty()) {
            request["domain-metadata"] = json!({ "delta.clustering": { "clusteringColumns": columns } });
        }
        let is_ours = async || {
            Ok(self.committer.load().await?.map(|table| table["metadata"]["table-uuid"] == staged["table-id"]))
        };
        self.settle(|| self.committer.create(&request), is_ours).await
    }

    /// Whether these lines became the version after `base`.
    pub async fn commit(&self, base: &DeltaTable, lines: Bytes, info: &Value) -> Result<bool> {
        let (version, size) = (base.version() + 1, lines.len());
        let name = format!("{version:020}.{}.json", uuid::Uuid::new_v4());
        self.site.store.create(&staged_file(&self.site.folder, &name)?, lines).await?;
        let commit = json!({
            "version": version,
            "timestamp": info["inCommitTimestamp"],
            "file-name": name,
            "file-size": size,
            "file-modification-timestamp": info["timestamp"],
        });
        let table_id = base.state.configuration.get(TABLE_ID).map_or(Value::Null, |id| json!(id));
        let request = update(&table_id, json!({ "action": "add-commit", "commit": commit }));
        let send = async || {
            let verdict = self.committer.update(&request).await?;
            if matches!(verdict, Verdict::Busy(_)) {
                // The backlog may be full.
                self.publish().await?;
            }
            Ok(verdict)
        };
        let is_ours = async || {
            let ratified = self.ratified().await?.filter(|ratified| ratified.metadata["table-uuid"] == table_id);
            let Some(ratified) = ratified else { return Ok(Some(false)) };
            if ratified.latest_table_version < version {
                return Ok(None);
            } else if let Some(listed) = ratified.commits.iter().find(|commit| commit.version == version) {
                return Ok(Some(listed.file_name == name));
            }
            let file = commit_file(&self.site.folder, version)?;
            let published = self
                .site
                .store
                .read(&file)
                .await?
                .ok_or_else(|| Error::data("DELTA_LOG_UNREADABLE", format!("{file} is missing.")))?;
            Ok(Some(history::commit_info(&published)["txnId"] == info["txnId"]))
        };
        self.settle(send, is_ours).await
    }

    /// Sends a request until its fate is known. `is_ours` says who got what it asks for, if anyone has. Servers differ on
    /// whether a repeat is a conflict, so a conflict proves nothing.
    async fn settle<S: Future<Output = Result<Verdict>>, O: Future<Output = Result<Option<bool>>>>(
        &self,
        send: impl Fn() -> S,
        is_ours: impl Fn() -> O,
    ) -> Result<bool> {
        let (mut attempts, mut may_have_landed) = (0, false);
        loop {
            attempts += 1;
            let failure = match send().await {
                Ok(Verdict::Accepted) => return Ok(true),
                Err(error) if !may_have_landed => return Err(error),
                Ok(Verdict::Unknown(error)) | Err(error) => {
                    may_have_landed = true;
                    error
                }
                Ok(Verdict::Busy(error)) => error,
                Ok(Verdict::Conflict) => inlet_table::conflict(&self.site.folder, "changed"),
            };
            match is_ours().await {
                Ok(Some(is_ours)) => return Ok(is_ours),
                Ok(None) if attempts < MAX_ATTEMPTS => tokio::time::sleep(inlet_rest::backoff(attempts)).await,
                outcome if may_have_landed => {
                    return Err(outcome_unknown(&self.site.folder, &outcome.err().unwrap_or(failure)));
                }
                outcome => return Err(outcome.err().unwrap_or(failure)),
            }
        }
    }

    /// Publishes every ratified commit, whoever made it, and then tells the catalog.
    pub async fn publish(&self) -> Result<()> {
        let (Site { store, folder, .. }, Some(ratified)) = (self.site, self.ratified().await?) else { return Ok(()) };
        for commit in &ratified.commits {
            let staged = staged_file(folder, &commit.file_name)?;
            let lines = store
                .read(&staged)
                .await?
                .ok_or_else(|| Error::data("DELTA_LOG_UNREADABLE", format!("{staged} is missing.")))?;
            store.create(&commit_file(folder, commit.version)?, lines).await?;
        }
        let Some(last) = ratified.commits.last() else { return Ok(()) };
        let report = json!({ "action": "set-latest-backfilled-version", "latest-published-version": last.version });
        // A report that is lost is made again by the next writer.
        self.committer.update(&update(&ratified.metadata["table-uuid"], report)).await.map(drop)
    }
}

fn update(table_id: &Value, update: Value) -> Value {
    json!({ "requirements": [{ "type": "assert-table-uuid", "uuid": table_id }], "updates": [update] })
}

/// The API spells the log's keys with dashes. A field's own metadata stays as it is.
fn in_kebab_case(json: Value) -> Value {
    let dashed = |key: &str| {
        key.chars()
            .flat_map(|c| c.is_uppercase().then_some('-').into_iter().chain([c.to_ascii_lowercase()]))
            .collect::<String>()
    };
    match json {
        Value::Object(members) => members
            .into_iter()
            .map(|(key, value)| (dashed(&key), if key == "metadata" { value } else { in_kebab_case(value) }))
            .collect(),
        Value::Array(items) => items.into_iter().map(in_kebab_case).collect(),
        other => other,
    }
}
