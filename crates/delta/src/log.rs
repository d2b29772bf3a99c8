//! What past commits did to a table's files.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use bytes::Bytes;
use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use inlet_error::{Error, Result};
use inlet_files::{DeletedRows, SourceFile};
use inlet_storage::{Location, Object};
use inlet_table::{Growth, Retention, Table};
use serde_json::Value;
use url::Url;

use crate::managed::staged_file;
use crate::table::DeltaTable;
use crate::{commit_file, row_tracking};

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
                false => of_rows("add").map(|add| self.logged_file(add)).collect::<Result<_>>().map(Growth::Appended),
            }
        };
        let mut growths: Vec<_> =
            self.commits(after + 1..=self.version()).map(|commit| growth(commit?)).try_collect().await?;
        growths.reverse();
        Ok((growths.len() as u64 == self.version().saturating_sub(after)).then_some(growths))
    }

    /// The rows of an `add`, `remove` or `cdc`. A `remove` need not say enough for that.
    pub fn logged_file(&self, file: &Value) -> Result<SourceFile> {
        let location = self.locate(file["path"].as_str().unwrap_or_default())?;
        let names = self.state.stored_partition_names();
        let Some(size) = file["size"].as_u64().filter(|_| names.is_empty() || file["partitionValues"].is_object())
        else {
            let message = format!("The log names {location} without its size or partition values.");
            return Err(Error::data("DELTA_MISSING_CHANGE_DATA", message));
        };
        let modified =
            chrono::DateTime::from_timestamp_millis(file["modificationTime"].as_i64().unwrap_or(0)).unwrap_or_default();
        let value =
            |name: &String| file["partitionValues"][name].as_str().filter(|value| !value.is_empty()).map(str::to_owned);
        Ok(SourceFile {
            partition_values: names.iter().map(value).collect(),
            deleted_rows: self.deleted_rows(file)?,
            lineage: row_tracking::lineage(file),
            ..Object { location, link_target: None, size, modified, etag: None }.into()
        })
    }

    /// Those of an action's deletion vector.
    pub fn deleted_rows(&self, file: &Value) -> Result<Option<DeletedRows>> {
        Ok(self.vector(file)?.map(|vector| self.loader(vector.into())))
    }

    /// The file of an action's deletion vector, unless it has none or holds it itself.
    pub fn vector_url(&self, file: &Value) -> Result<Option<Url>> {
        let Some(vector) = self.vector(file)? else { return Ok(None) };
        self.kernel.run_here(|_| vector.absolute_path(self.snapshot.table_root()))
    }

    fn vector(&self, file: &Value) -> Result<Option<DeletionVectorDescriptor>> {
        let vector = &file["deletionVector"];
        let Some(kind) = vector["storageType"].as_str() else { return Ok(None) };
        Ok(Some(DeletionVectorDescriptor {
            storage_type: self.kernel.run_here(|_| kind.parse())?,
            path_or_inline_dv: vector["pathOrInlineDv"].as_str().unwrap_or_default().to_owned(),
            offset: vector["offset"].as_i64().map(|offset| offset as i32),
            size_in_bytes: vector["sizeInBytes"].as_i64().unwrap_or(0) as i32,
            cardinality: vector["cardinality"].as_i64().unwrap_or(0),
        }))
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
        locations.extend(self.vector_url(file)?.as_ref().map(Location::from_url).transpose()?);
        Ok(())
    }
}

pub(crate) fn actions((_, file, text): &CommitText) -> Result<Vec<Value>> {
    let damaged =
        |error| Error::data("DELTA_LOG_UNREADABLE", format!("{file} is damaged: {error}.")).with_file(file.to_string());
    serde_json::Deserializer::from_slice(text).into_iter().collect::<Result<_, _>>().map_err(damaged)
}
