//! Which snapshots may expire, and which files the others need.

use std::collections::HashSet;

use inlet_error::{Error, Result};
use inlet_storage::Location;
use inlet_table::{Retention, Table};
use serde_json::Value;

use crate::manifest::DELETED;
use crate::metadata::Snapshot;
use crate::operations::{Origin, file_number, version_hint};
use crate::table::IcebergTable;

const LEAST_KEPT: &str = "history.expire.min-snapshots-to-keep";

impl IcebergTable {
    /// The snapshots that were no longer current at `before`, in milliseconds, and that no branch or tag keeps.
    pub fn expired(&self, before: i64) -> Result<HashSet<i64>> {
        if self.metadata.properties.get("gc.enabled").is_some_and(|enabled| !enabled.eq_ignore_ascii_case("true")) {
            return Err(Error::unsupported(
                "VACUUM of an Iceberg table with gc.enabled = false, whose files others may share,",
            ));
        }
        let mut kept = HashSet::new();
        kept.extend(self.ancestry().find(|snapshot| snapshot.timestamp_ms <= before).map(|then| then.snapshot_id));
        kept.extend(self.ancestry().take(self.least_kept()?).map(|snapshot| snapshot.snapshot_id));
        for reference in self.metadata.refs.values() {
            kept.extend(self.kept_by(reference)?);
        }
        let old = self.metadata.snapshots.iter().filter(|snapshot| snapshot.timestamp_ms <= before);
        Ok(old.map(|snapshot| snapshot.snapshot_id).filter(|id| !kept.contains(id)).collect())
    }

    /// How many snapshots a branch keeps that does not say.
    fn least_kept(&self) -> Result<usize> {
        let invalid = |_| Error::request("DELTA_INVALID_PROPERTY", format!("'{LEAST_KEPT}' must be a whole number."));
        self.metadata.properties.get(LEAST_KEPT).map_or(Ok(1), |count| count.trim().parse().map_err(invalid))
    }

    /// A tag keeps its snapshot. A branch keeps some of its ancestors too, by their number or their age.
    fn kept_by(&self, reference: &Value) -> Result<Vec<i64>> {
        let least = match reference["min-snapshots-to-keep"].as_u64() {
            _ if reference["type"] == "tag" => 1,
            Some(count) => count as usize,
            None => self.least_kept()?,
        };
        let now = chrono::Utc::now().timestamp_millis();
        let since = reference["max-snapshot-age-ms"].as_i64().map_or(i64::MAX, |age| now.saturating_sub(age));
        let ancestors = self.metadata.lineage(reference["snapshot-id"].as_i64(), |child| child.parent_snapshot_id);
        let kept =
            ancestors.enumerate().take_while(|(at, snapshot)| *at < least.max(1) || snapshot.timestamp_ms >= since);
        Ok(kept.map(|(_, snapshot)| snapshot.snapshot_id).collect())
    }

    pub async fn kept_and_dropped(&self, before: i64) -> Result<Retention> {
        let expired = self.expired(before)?;
        let (dropped, kept) =
            self.metadata.snapshots.iter().partition(|snapshot| expired.contains(&snapshot.snapshot_id));
        let mut retention = Retention {
            kept: self.files_of(kept).await?,
            dropped: self.files_of(dropped).await?,
            ..Retention::default()
        };
        for statistics in ["statistics", "partition-statistics"]
            .into_iter()
            .filter_map(|key| self.loaded.json[key].as_array())
            .flatten()
        {
            retention.kept.insert(self.locate(statistics["statistics-path"].as_str().unwrap_or_default())?);
        }
        // A slow writer could take the number of a deleted metadata file, so those go only once their successors are
        // old.
        let files = self.table_location.store.files_in(&self.folder().join("metadata")?).await?;
        let long_ago = chrono::Utc::now() - inlet_table::GARBAGE_AGE;
        let settled =
            files.iter().filter(|file| file.modified < long_ago).filter_map(|file| file_number(&file.location)).max();
        let mut settled = settled.filter(|_| matches!(self.loaded.origin, Origin::Numbered(_)));
        // Readers count up from the hint, which may be stale, and would stop at a gap.
        if settled.is_some()
            && let Some(hint) = version_hint(&self.table_location.store, self.folder()).await?
        {
            settled = settled.min(Some(hint));
        }
        retention.dropped.extend(
            files
                .into_iter()
                .map(|file| file.location)
                .filter(|file| file_number(file).is_some_and(|number| Some(number) < settled)),
        );
        Ok(retention)
    }

    /// The manifest lists, manifests and live files of some snapshots.
    pub async fn files_of(&self, snapshots: Vec<&Snapshot>) -> Result<HashSet<Location>> {
        let mut files = HashSet::new();
        for snapshot in snapshots {
            files.insert(self.locate(&snapshot.manifest_list)?);
            let mut unseen = Vec::new();
            for manifest in self.manifests(Some(snapshot)).await? {
                unseen.extend(files.insert(self.locate(&manifest.manifest_path)?).then_some(manifest));
            }
            for entry in self.entries_of(&unseen).await?.iter().filter(|entry| entry.status != DELETED) {
                files.insert(self.locate(&entry.data_file.file_path)?);
            }
        }
        Ok(files)
    }
}
