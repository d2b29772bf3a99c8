//! The commits of a catalog-managed Delta table.

use std::collections::BTreeMap;

use async_trait::async_trait;
use inlet_catalog::{
    DeltaCommit, DeltaCommitter, NewDeltaTable, RatifiedCommits, StagedCommit, StagedDeltaTable, TableName, Verdict,
};
use inlet_error::{Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::{Api, Purpose};
use crate::credentials::TO_WRITE;
use crate::tables::{TO_CREATE, to_see};

/// The domains that the catalog keeps a copy of, each with the member of its configuration that it keeps.
const KEPT_DOMAINS: [(&str, &str); 2] =
    [("delta.clustering", "clusteringColumns"), ("delta.rowTracking", "rowIdHighWaterMark")];

pub(crate) struct Managed {
    pub api: Api,
    pub name: TableName,
    pub staged: Option<StagedDeltaTable>,
}

impl std::fmt::Debug for Managed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.name)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct TableReply {
    latest_table_version: u64,
    #[serde(default)]
    commits: Option<Vec<StagedCommit>>,
    metadata: Value,
}

/// What a staging reply requires, if it gives an id and a folder.
pub(crate) fn staged_table(reply: &Value) -> Option<StagedDeltaTable> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let lists = ["reader-features", "writer-features"].map(|key| reply["required-protocol"][key].as_array());
    let properties = reply["required-properties"].as_object().into_iter().flatten();
    Some(StagedDeltaTable {
        table_id: text(&reply["table-id"])?,
        location: text(&reply["location"])?,
        features: lists.into_iter().flatten().flatten().filter_map(text).collect(),
        properties: properties.map(|(key, value)| (key.clone(), text(value))).collect(),
    })
}

#[async_trait]
impl DeltaCommitter for Managed {
    async fn ratified(&self) -> Result<Option<RatifiedCommits>> {
        let Some(reply) = self.api.find(&self.api.delta_table(&self.name), &to_see(&self.name)).await? else {
            return Ok(None);
        };
        let unreadable = |error| {
            Error::data("DELTA_LOG_UNREADABLE", format!("Cannot read what the catalog says of {}: {error}.", self.name))
        };
        let reply: TableReply = serde_json::from_value(reply).map_err(unreadable)?;
        let mut commits = reply.commits.unwrap_or_default();
        commits.sort_by_key(|commit| commit.version);
        let table_id = reply.metadata["table-uuid"].as_str().map(str::to_owned);
        Ok(Some(RatifiedCommits { table_id, latest_version: reply.latest_table_version, commits }))
    }

    fn staged(&self) -> Option<&StagedDeltaTable> {
        self.staged.as_ref()
    }

    async fn create(&self, table: &NewDeltaTable) -> Result<Verdict> {
        let mut request = json!({
            "name": self.name.table,
            "table-type": "MANAGED",
            "location": self.staged.as_ref().map(|staged| &staged.location),
            "columns": in_kebab_case(table.schema.clone()),
            "partition-columns": table.partition_columns,
            "properties": table.properties,
            "protocol": in_kebab_case(table.protocol.clone()),
            "last-commit-timestamp-ms": table.timestamp,
        });
        table.comment.iter().for_each(|comment| request["comment"] = json!(comment));
        kept_domains(&table.domains).into_iter().for_each(|domains| request["domain-metadata"] = domains);
        let reply = self.api.client.send_once(&self.api.delta_schema(&self.name).and(["tables"]).post(request)).await;
        Verdict::of(reply, |reply| Purpose(format!("create the table {}", self.name), TO_CREATE).failure(reply))
    }

    async fn ratify(&self, commit: &DeltaCommit) -> Result<Verdict> {
        let mut file = json!(commit.file);
        file["timestamp"] = json!(commit.timestamp);
        let domains = kept_domains(&commit.domains);
        let columns = commit.schema.clone().map(in_kebab_case);
        let mut updates = vec![json!({ "action": "add-commit", "commit": file })];
        updates.extend(domains.map(|domains| json!({ "action": "set-domain-metadata", "updates": domains })));
        updates.extend(columns.map(|columns| json!({ "action": "set-columns", "columns": columns })));
        self.update(commit.table_id.as_deref(), updates).await
    }

    async fn report_published(&self, table_id: Option<&str>, version: u64) -> Result<Verdict> {
        let report = json!({ "action": "set-latest-backfilled-version", "latest-published-version": version });
        self.update(table_id, vec![report]).await
    }
}

impl Managed {
    async fn update(&self, table_id: Option<&str>, updates: Vec<Value>) -> Result<Verdict> {
        let request =
            json!({ "requirements": [{ "type": "assert-table-uuid", "uuid": table_id }], "updates": updates });
        let reply = self.api.client.send_once(&self.api.delta_table(&self.name).post(request)).await;
        Verdict::of(reply, |reply| Purpose(format!("commit to {}", self.name), TO_WRITE).failure(reply))
    }
}

fn kept_domains(domains: &BTreeMap<String, Value>) -> Option<Value> {
    let kept = |(name, member): (&str, &str)| Some((name.to_owned(), json!({ member: domains.get(name)?[member] })));
    let kept: serde_json::Map<_, _> = KEPT_DOMAINS.into_iter().filter_map(kept).collect();
    (!kept.is_empty()).then_some(kept.into())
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
