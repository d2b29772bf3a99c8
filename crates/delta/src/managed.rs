//! Tables whose commits a catalog ratifies, through Unity Catalog's Delta API.
//!
//! A commit is staged under a name of its own, and counts once the catalog accepts that name for the next version. It
//! is then published under the version's usual name, after which the catalog may forget it.

use std::collections::BTreeSet;

use bytes::Bytes;
use inlet_catalog::{Committer, Verdict};
use inlet_error::{Error, Result};
use inlet_rest::Backoff;
use inlet_storage::Location;
use inlet_table::{Change, Definition, Site, Table, outcome_unknown};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::commit::{CLUSTERING_DOMAIN, ROW_TRACKING_DOMAIN};
use crate::state::{State, name_row_tracking_columns};
use crate::table::DeltaTable;
use crate::transaction::DeltaTransaction;
use crate::{LOG_FOLDER, commit_file, history, schema};

const TABLE_ID: &str = "io.unitycatalog.tableId";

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
    let mut features: BTreeSet<_> = lists.flatten().filter_map(Value::as_str).map(str::to_owned).collect();
    features.extend(["catalogManaged", "inCommitTimestamp"].map(str::to_owned));
    let properties = staged["required-properties"].as_object().cloned().unwrap_or_default();
    let invalid = |what: String| Error::request("DELTA_INVALID_PROPERTY", format!("The catalog requires {what}."));

    let mut state = State::define(definition, None)?;
    for (key, required) in properties.iter().filter_map(|(key, value)| Some((key, value.as_str()?))) {
        if state.configuration.insert(key.clone(), required.to_owned()).is_some_and(|given| given != required) {
            return Err(invalid(format!("'{key}' = '{required}'")));
        }
    }
    state.configuration.extend(staged["table-id"].as_str().map(|id| (TABLE_ID.to_owned(), id.to_owned())));
    state.configuration.insert("delta.enableInCommitTimestamps".to_owned(), "true".to_owned());
    if features.contains("rowTracking") {
        name_row_tracking_columns(&mut state.configuration);
    }
    let state = state.settled(features, true)?;
    // The value of one that is null is the client's to make up.
    match properties.keys().find(|key| !state.configuration.contains_key(*key)) {
        Some(key) => Err(invalid(format!("the table property '{key}'"))),
        None => Ok(state),
    }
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

/// Who has the name or version that a request asks for.
enum Holder {
    Nobody,
    Us,
    Another,
    /// The table is no longer under its name. It may have been renamed, with our commit in it.
    OutOfSight,
}

impl Holder {
    fn us_if(is_ours: bool) -> Self {
        if is_ours { Self::Us } else { Self::Another }
    }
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
        let state = &transaction.state;
        let staged = self.committer.staged().cloned().unwrap_or_default();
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
        domains_in(actions).into_iter().for_each(|domains| request["domain-metadata"] = domains);
        let holder = async || {
            let table = self.committer.load().await?;
            Ok(table
                .map_or(Holder::Nobody, |table| Holder::us_if(table["metadata"]["table-uuid"] == staged["table-id"])))
        };
        self.settle(|| self.committer.create(&request), holder).await
    }

    /// Whether these lines, which hold the actions, became the version after `base`.
    pub async fn commit(&self, base: &DeltaTable, lines: Bytes, actions: &[Value]) -> Result<bool> {
        let info = &actions[0]["commitInfo"];
        let version = base.version() + 1;
        let size = lines.len();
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
        let mut updates = vec![json!({ "action": "add-commit", "commit": commit })];
        updates
            .extend(domains_in(actions).map(|domains| json!({ "action": "set-domain-metadata", "updates": domains })));
        updates.extend(columns_in(actions).map(|columns| json!({ "action": "set-columns", "columns": columns })));
        let request = update(&table_id, updates);
        let send = async || {
            let verdict = self.committer.update(&request).await?;
            if matches!(verdict, Verdict::Busy(_)) {
                // The backlog may be full.
                self.publish().await?;
            }
            Ok(verdict)
        };
        let holder = async || {
            let ratified = self.ratified().await?.filter(|ratified| ratified.metadata["table-uuid"] == table_id);
            let Some(ratified) = ratified else { return Ok(Holder::OutOfSight) };
            if ratified.latest_table_version < version {
                return Ok(Holder::Nobody);
            } else if let Some(listed) = ratified.commits.iter().find(|commit| commit.version == version) {
                return Ok(Holder::us_if(listed.file_name == name));
            }
            let file = commit_file(&self.site.folder, version)?;
            let published = self
                .site
                .store
                .read(&file)
                .await?
                .ok_or_else(|| Error::data("DELTA_LOG_UNREADABLE", format!("{file} is missing.")))?;
            Ok(Holder::us_if(history::commit_info(&published)["txnId"] == info["txnId"]))
        };
        self.settle(send, holder).await
    }

    /// Sends a request until its fate is known. `holder` says who got what it asks for. Servers differ on
    /// whether a repeat is a conflict, so a conflict proves nothing.
    async fn settle<S: Future<Output = Result<Verdict>>, H: Future<Output = Result<Holder>>>(
        &self,
        send: impl Fn() -> S,
        holder: impl Fn() -> H,
    ) -> Result<bool> {
        let mut backoff = Backoff::new(Backoff::USUAL_PATIENCE);
        let mut may_have_landed = false;
        loop {
            let verdict = send().await;
            let is_busy = matches!(verdict, Ok(Verdict::Busy(_)));
            let is_conflict = matches!(verdict, Ok(Verdict::Conflict));
            let failure = match verdict {
                Ok(Verdict::Accepted) => return Ok(true),
                Err(error) if !may_have_landed => return Err(error),
                Ok(Verdict::Unknown(error)) | Err(error) => {
                    may_have_landed = true;
                    error
                }
                Ok(Verdict::Busy(error)) => error,
                Ok(Verdict::Conflict) => inlet_table::conflict(&self.site.folder, "changed"),
            };
            match holder().await {
                Ok(Holder::Us) => return Ok(true),
                Ok(Holder::Another) => return Ok(false),
                Ok(Holder::OutOfSight) if !may_have_landed => return Ok(false),
                Ok(Holder::Nobody) if backoff.pause(is_busy).await => {}
                Err(error) if is_conflict => return Err(outcome_unknown(&self.site.folder, &error)),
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
        self.committer.update(&update(&ratified.metadata["table-uuid"], vec![report])).await.map(drop)
    }
}

fn update(table_id: &Value, updates: Vec<Value>) -> Value {
    json!({ "requirements": [{ "type": "assert-table-uuid", "uuid": table_id }], "updates": updates })
}

/// What some actions set of the domains that the catalog keeps a copy of.
fn domains_in(actions: &[Value]) -> Option<Value> {
    let domain = |action: &Value| {
        let name = action["domainMetadata"]["domain"].as_str()?;
        let kept = [(CLUSTERING_DOMAIN, "clusteringColumns"), (ROW_TRACKING_DOMAIN, "rowIdHighWaterMark")];
        let (name, member) = kept.into_iter().find(|(known, _)| *known == name)?;
        let configuration: Value = serde_json::from_str(action["domainMetadata"]["configuration"].as_str()?).ok()?;
        Some((name.to_owned(), json!({ member: configuration[member] })))
    };
    let domains: serde_json::Map<_, _> = actions.iter().filter_map(domain).collect();
    (!domains.is_empty()).then_some(domains.into())
}

/// The columns that some actions set, as they do when an identity column counts on.
fn columns_in(actions: &[Value]) -> Option<Value> {
    let schema = actions.iter().find_map(|action| action["metaData"]["schemaString"].as_str())?;
    serde_json::from_str(schema).ok().map(in_kebab_case)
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
