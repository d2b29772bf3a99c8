//! What past commits did to a table's files.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use bytes::Bytes;
use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use inlet_error::{Error, Result};
use inlet_files::SourceFile;
use inlet_storage::{Location, Object};
use inlet_table::{Growth, Retention, Table};
use serde_json::Value;

use crate::commit_file;
use crate::managed::staged_file;
use crate::table::DeltaTable;

const AT_ONCE: usize = 16;

/// A commit's version, file and text.
pub(crate) type CommitText = (u64, Location, Bytes);

impl DeltaTable {
    /// Newest first. It ends where the log has been cleaned up.
    pub fn commits(&self, versions: RangeInclusive<u64>) -> BoxStream<'_, Result<CommitText>> {
        let read = move |version: u64| async move {
            let staged = self.staged.iter().find(|commit| commit.version == version);
            let file = staged.map_or_else(
                || commit_file(self.folder(), version),
                |commit| staged_file(self.folder(), &commit.file_name),
            )?;
            Ok(self.table_location.store.read(&file).await?.map(|text| (version, file, text)))
        };
        let commits = stream::iter(versions.rev()).map(read).buffered(AT_ONCE);
        commits
            .try_take_while(|commit| std::future::ready(Ok(commit.is_some())))
            .try_filter_map(|commit| std::future::ready(Ok(commit)))
            .boxed()
    }

    pub async fn growth(&self, after: u64) -> Result<Option<Vec<Growth>>> {
        let growth = |commit: CommitText| {
            let actions = actions(&commit)?;
            let of_rows = |kind: &'static str| {
                actions.iter().map(move |action| &action[kind]).filter(|file| file["dataChange"] == true)
            };
            match of_rows("remove").next().is_some() || of_rows("add").any(|add| add["deletionVector"].is_object()) {
                true => Ok(Growth::Changed(commit.0)),
                false => of_rows("add").map(|add| self.added_file(add)).collect::<Result<_>>().map(Growth::Appended),
            }
        };
        let mut growths: Vec<_> =
            self.commits(after + 1..=self.version()).map(|commit| growth(commit?)).try_collect().await?;
        growths.reverse();
        Ok((growths.len() as u64 == self.version().saturating_sub(after)).then_some(growths))
    }

    fn added_file(&self, add: &Value) -> Result<SourceFile> {
        let modified =
            chrono::DateTime::from_timestamp_millis(add["modificationTime"].as_i64().unwrap_or(0)).unwrap_or_default();
        let location = self.locate(add["path"].as_str().unwrap_or_default())?;
        let value = |name: &String| {
            add["partitionValues"][self.state.stored_name(name)]
                .as_str()
                .filter(|value| !value.is_empty())
                .map(str::to_owned)
        };
        let object =
            Object { location, link_target: None, size: add["size"].as_u64().unwrap_or(0), modified, etag: None };
        Ok(SourceFile { partition_values: self.state.partition_columns.iter().map(value).collect(), ..object.into() })
    }

    pub async fn live_locations(&self) -> Result<HashSet<Location>> {
        self.live_entries()
            .await?
            .iter()
            .try_fold(HashSet::new(), |mut all, entry| self.add_locations(entry, &mut all).map(|()| all))
    }

    /// `before` is in milliseconds.
    pub async fn kept_and_dropped(&self, before: i64) -> Result<Retention> {
        // A UniForm table has its Iceberg manifests there.
        let foreign_folders = vec![self.folder().join("metadata")?];
        let mut retention = Retention { kept: self.live_locations().await?, dropped: HashSet::new(), foreign_folders };
        // The commits that removed these may have been cleaned up.
        for file in self.logged_actions("remove").await? {
            if let Some(removed) = file["deletionTimestamp"].as_i64() {
                self.add_locations(
                    &file,
                    if removed <= before { &mut retention.dropped } else { &mut retention.kept },
                )?;
            }
        }
        let mut commits = self.commits(0..=self.version());
        while let Some(commit) = commits.try_next().await? {
            let actions = actions(&commit)?;
            let committed = actions.iter().find_map(|action| action["commitInfo"]["timestamp"].as_i64());
            for file in
                actions.iter().flat_map(|action| [&action["remove"], &action["cdc"]]).filter(|file| file.is_object())
            {
                let is_past = file["deletionTimestamp"].as_i64().or(committed).is_some_and(|removed| removed <= before);
                self.add_locations(file, if is_past { &mut retention.dropped } else { &mut retention.kept })?;
            }
        }
        Ok(retention)
    }

    /// The data file of an action, and the file of its deletion vector.
    fn add_locations(&self, file: &Value, locations: &mut HashSet<Location>) -> Result<()> {
        locations.insert(self.locate(file["path"].as_str().unwrap_or_default())?);
        let vector = &file["deletionVector"];
        if let (Some(kind), Some(path)) = (vector["storageType"].as_str(), vector["pathOrInlineDv"].as_str()) {
            let url = self.kernel.run_here(|_| {
                let storage_type = kind.parse()?;
                let path_or_inline_dv = path.to_owned();
                DeletionVectorDescriptor {
                    storage_type,
                    path_or_inline_dv,
                    offset: None,
                    size_in_bytes: 0,
                    cardinality: 0,
                }
                .absolute_path(self.snapshot.table_root())
            })?;
            locations.extend(url.as_ref().map(Location::from_url).transpose()?);
        }
        Ok(())
    }
}

fn actions((_, file, text): &CommitText) -> Result<Vec<Value>> {
    let damaged =
        |error| Error::data("DELTA_LOG_UNREADABLE", format!("{file} is damaged: {error}.")).with_file(file.to_string());
    serde_json::Deserializer::from_slice(text).into_iter().collect::<Result<_, _>>().map_err(damaged)
}
