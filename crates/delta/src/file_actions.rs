//! The files that one commit removes and adds.

use std::collections::{HashMap, HashSet};

use delta_kernel::scan::StatsOptions;
use inlet_error::Result;
use inlet_table::{Commit, Removal, Written};
use serde_json::{Value, json};

use crate::commit::CLUSTERING_PROVIDER;
use crate::table::DeltaTable;
use crate::transaction::DeltaTransaction;
use crate::{actions, row_tracking, vectors};

/// The bodies of the actions.
#[derive(Default)]
pub(crate) struct FileActions {
    pub removes: Vec<Value>,
    pub adds: Vec<Value>,
}

/// What tells one logical file from another.
fn identity(entry: &Value) -> String {
    let vector = &entry["deletionVector"];
    format!("{}{}{}", entry["path"], vector["pathOrInlineDv"], vector["offset"])
}

impl DeltaTransaction {
    pub async fn file_actions(&self, written: &Written, commit: &Commit, now: i64) -> Result<FileActions> {
        let mut files = FileActions::default();
        let mut live = HashSet::new();
        if let Some(base) = &self.base {
            let entries = self.entries_to_review(base, written, commit).await?;
            live.extend(entries.iter().filter(|_| self.wanted_entries.is_some()).map(identity));
            files = self.review(base, &entries, written, &commit.removal, now)?;
        }
        let returning = self.wanted_entries.iter().flatten().filter(|entry| !live.contains(&identity(entry)));
        files.adds.extend(returning.map(|entry| actions::add_again(entry, true)));
        files.adds.extend(self.new_adds(written, commit, now).await?);
        Ok(files)
    }

    /// The live files, unless the commit leaves them all as they are.
    async fn entries_to_review(&self, base: &DeltaTable, written: &Written, commit: &Commit) -> Result<Vec<Value>> {
        if self.starts_tracking_rows(base) || !written.vectors.is_empty() {
            base.live_entries_with(StatsOptions::all()).await
        } else if commit.removal != Removal::Nothing || self.wanted_entries.is_some() {
            base.live_entries().await
        } else {
            Ok(Vec::new())
        }
    }

    fn starts_tracking_rows(&self, base: &DeltaTable) -> bool {
        self.state.is_on(row_tracking::IS_ENABLED) && !base.state.is_on(row_tracking::IS_ENABLED)
    }

    /// Each live file goes, gets another vector, gets row ids, or stays as it is.
    fn review(
        &self,
        base: &DeltaTable,
        live: &[Value],
        written: &Written,
        removal: &Removal,
        now: i64,
    ) -> Result<FileActions> {
        let wanted: Option<HashSet<_>> =
            self.wanted_entries.as_ref().map(|entries| entries.iter().map(identity).collect());
        let vectors: HashMap<_, _> = written.vectors.iter().map(|vector| (&vector.data_file, vector)).collect();
        let mut files = FileActions::default();
        for entry in live {
            let uri = base.locate(entry["path"].as_str().unwrap_or_default())?.uri();
            let is_removed = match (&wanted, removal) {
                (Some(wanted), _) => !wanted.contains(&identity(entry)),
                (None, Removal::Files(uris)) => uris.contains(&uri),
                (None, whole) => *whole == Removal::Everything,
            };
            if is_removed {
                files.removes.push(actions::remove(entry, now, self.changes_rows));
            } else if let Some(vector) = vectors.get(&uri) {
                files.removes.push(actions::remove(entry, now, true));
                files.adds.push(vectors::add_with(entry, vector)?);
            } else if self.starts_tracking_rows(base) && row_tracking::lineage(&entry["fileConstantValues"]).is_none() {
                files.adds.push(actions::add_again(entry, false));
            }
        }
        Ok(files)
    }

    async fn new_adds(&self, written: &Written, commit: &Commit, now: i64) -> Result<Vec<Value>> {
        let mut clustering = self.clustering.clone().unwrap_or_default();
        if let Some(base) = &self.base {
            clustering.extend(base.clustering().await?);
        }
        let indexed = [self.state.indexed_paths(), clustering].concat();
        let mut adds = Vec::new();
        for file in written.files.iter().chain(&commit.adopted) {
            let mut add = actions::add(file, &self.layout.partitions, &indexed, now)?;
            add.data_change = self.changes_rows;
            add.clustering_provider = self.clusters.then(|| CLUSTERING_PROVIDER.to_owned());
            adds.push(json!(add));
        }
        Ok(adds)
    }
}
