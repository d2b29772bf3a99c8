//! The actions of a commit.

use deltalake::kernel::{Action, Transaction as AppTransaction};
use inlet_error::Result;
use inlet_table::{Commit, HistoryEntry, Written};
use serde_json::{Value, json};

use crate::file_actions::FileActions;
use crate::schema::LAST_IDENTITY;
use crate::state::State;
use crate::transaction::DeltaTransaction;
use crate::{actions, row_tracking};

pub(crate) const HAS_COMMIT_TIMES: &str = "delta.enableInCommitTimestamps";
/// The version and time from which commits have held their own times, unless the first did.
pub(crate) const COMMIT_TIMES_SINCE: [&str; 2] =
    ["delta.inCommitTimestampEnablementVersion", "delta.inCommitTimestampEnablementTimestamp"];
pub(crate) const CLUSTERING_DOMAIN: &str = "delta.clustering";
/// What the files that we cluster say of it.
pub(crate) const CLUSTERING_PROVIDER: &str = "inlet";

impl DeltaTransaction {
    /// The first is the `commitInfo`.
    pub async fn actions(&self, written: &Written, commit: &Commit, commit_id: &str) -> Result<Vec<Value>> {
        let now = chrono::Utc::now().timestamp_millis();
        let FileActions { removes, mut adds } = self.file_actions(written, commit, now).await?;
        let info = self.commit_info(written, commit, commit_id, removes.len() - written.vectors.len(), now).await?;
        let state = self.final_state(written, &info["inCommitTimestamp"]);
        let mut actions = vec![json!({ "commitInfo": info })];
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
        actions.extend(self.assign_row_ids(&mut adds).await?);
        actions.extend(removes.into_iter().map(|remove| json!({ "remove": remove })));
        actions.extend(adds.into_iter().map(|add| json!({ "add": add })));
        for file in &written.change_files {
            actions.push(json!({ "cdc": actions::change_file(file, &self.layout.partitions)? }));
        }
        Ok(actions)
    }

    /// With what is known only once the commit is made.
    fn final_state(&self, written: &Written, commit_time: &Value) -> State {
        let mut state = self.state.clone();
        for field in &mut state.fields {
            field.metadata.extend(
                written.last_identities.get(&field.name).map(|last| (LAST_IDENTITY.to_owned(), (*last).into())),
            );
        }
        let had_commit_times = self.base.as_ref().map(|base| base.state.is_on(HAS_COMMIT_TIMES));
        if had_commit_times == Some(false) && !commit_time.is_null() {
            let since = [self.version().to_string(), commit_time.to_string()];
            state.configuration.extend(COMMIT_TIMES_SINCE.map(str::to_owned).into_iter().zip(since));
        }
        state
    }

    /// Gives ids to the rows of new files, and returns the action that records the last.
    async fn assign_row_ids(&self, adds: &mut [Value]) -> Result<Option<Value>> {
        if !self.state.assigns_row_ids() || adds.is_empty() {
            return Ok(None);
        }
        let known = match &self.base {
            Some(base) => base.domain(row_tracking::DOMAIN).await?.unwrap_or_default(),
            None => Value::Null,
        };
        let last_id =
            row_tracking::assign_ids(adds, known["rowIdHighWaterMark"].as_i64().unwrap_or(-1), self.version())?;
        Ok(Some(domain(row_tracking::DOMAIN, json!({ "rowIdHighWaterMark": last_id }))))
    }

    async fn commit_info(
        &self,
        written: &Written,
        commit: &Commit,
        commit_id: &str,
        removed_files: usize,
        now: i64,
    ) -> Result<Value> {
        let mut info = json!({
            "timestamp": now,
            "operation": commit.operation,
            "operationParameters": commit.parameters,
            "isolationLevel": "Serializable",
            "isBlindAppend": commit.is_blind_append(),
            "operationMetrics": commit.all_metrics(written, removed_files),
            "engineInfo": HistoryEntry::ENGINE,
            "txnId": commit_id,
        });
        if self.state.protocol.has(row_tracking::FEATURE) {
            let is_preserved = self.state.lineage_fields().is_some() || removed_files + written.vectors.len() == 0;
            info["tags"] = json!({ "delta.rowTracking.preserved": is_preserved.to_string() });
        }
        if let Some(mark) = &commit.user_metadata {
            info["userMetadata"] = json!(mark);
        }
        if let Some(base) = &self.base {
            info["readVersion"] = json!(base.snapshot.version());
        }
        if self.state.is_on(HAS_COMMIT_TIMES) && self.state.protocol.has("inCommitTimestamp") {
            let previous = match &self.base {
                Some(base) => base.timestamp().await?,
                None => 0,
            };
            info["inCommitTimestamp"] = json!(now.max(previous.saturating_add(1)));
        }
        Ok(info)
    }
}

fn domain(name: &str, configuration: Value) -> Value {
    json!({ "domainMetadata": { "domain": name, "configuration": configuration.to_string(), "removed": false } })
}
