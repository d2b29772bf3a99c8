//! The actions of a commit.

use std::collections::HashSet;

use delta_kernel::scan::StatsOptions;
use deltalake::kernel::{Action, Transaction as AppTransaction};
use inlet_error::Result;
use inlet_table::{Commit, HistoryEntry, Removal, Written};
use serde_json::{Value, json};

use crate::actions;
use crate::schema::LAST_IDENTITY;
use crate::transaction::DeltaTransaction;

pub(crate) const CLUSTERING_DOMAIN: &str = "delta.clustering";
pub(crate) const ROW_TRACKING_DOMAIN: &str = "delta.rowTracking";
/// What the files that we cluster say of it.
pub(crate) const CLUSTERING_PROVIDER: &str = "inlet";

impl DeltaTransaction {
    /// The first is the `commitInfo`.
    pub async fn actions(&self, written: &Written, commit: &Commit, commit_id: &str) -> Result<Vec<Value>> {
        let now = chrono::Utc::now().timestamp_millis();
        let (removes, restored) = self.removed_and_restored(&commit.removal, now).await?;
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
        actions.extend(removes.into_iter().chain(restored));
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
        if self.state.protocol.has("rowTracking") {
            info["tags"] = json!({ "delta.rowTracking.preserved": (removed_files == 0).to_string() });
        }
        if let Some(mark) = &commit.user_metadata {
            info["userMetadata"] = json!(mark);
        }
        if let Some(base) = &self.base {
            info["readVersion"] = json!(base.snapshot.version());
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

    /// The actions that remove files, and those that bring earlier ones back.
    async fn removed_and_restored(&self, removal: &Removal, now: i64) -> Result<(Vec<Value>, Vec<Value>)> {
        let Some(base) = self.base.as_ref().filter(|_| *removal != Removal::Nothing || self.restores.is_some()) else {
            return Ok(Default::default());
        };
        let mut live = base.live_entries().await?;
        let mut earlier = Vec::new();
        if let Some(restores) = &self.restores {
            earlier = restores.live_entries_with(StatsOptions::all()).await?;
            let key = |entry: &Value| format!("{}{}", entry["path"], entry["deletionVector"]);
            let [now_live, then_live] =
                [&live, &earlier].map(|entries| entries.iter().map(key).collect::<HashSet<_>>());
            live.retain(|entry| !then_live.contains(&key(entry)));
            earlier.retain(|entry| !now_live.contains(&key(entry)));
        }
        let mut removes = Vec::new();
        for entry in live {
            let is_removed = match removal {
                Removal::Files(uris) => uris.contains(&base.locate(entry["path"].as_str().unwrap_or_default())?.uri()),
                _ => true,
            };
            removes.extend(is_removed.then(|| json!({ "remove": actions::remove(&entry, now, self.changes_rows) })));
        }
        Ok((removes, earlier.iter().map(|entry| json!({ "add": actions::add_again(entry) })).collect()))
    }

    async fn adds(&self, written: &Written, now: i64) -> Result<Vec<Value>> {
        let tracks_rows = self.state.protocol.has("rowTracking")
            && !self.state.is_on("delta.rowTrackingSuspended")
            && !written.files.is_empty();
        let mut last_row_id = -1;
        let mut clustering = self.clustering.clone().unwrap_or_default();
        if let Some(base) = &self.base {
            last_row_id = base
                .domain(ROW_TRACKING_DOMAIN)
                .await?
                .and_then(|domain| domain["rowIdHighWaterMark"].as_i64())
                .unwrap_or(-1);
            clustering.extend(base.clustering().await?);
        }
        let is_clustered = !self.changes_rows && !clustering.is_empty();
        let indexed = [self.state.indexed_paths(), clustering].concat();
        let mut adds = Vec::new();
        for file in &written.files {
            let mut add = actions::add(file, &self.layout.partitions, &indexed, now)?;
            add.data_change = self.changes_rows;
            add.clustering_provider = is_clustered.then(|| CLUSTERING_PROVIDER.to_owned());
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
}

fn domain(name: &str, configuration: Value) -> Value {
    json!({ "domainMetadata": { "domain": name, "configuration": configuration.to_string(), "removed": false } })
}
