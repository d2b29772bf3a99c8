//! The change data feed: where its files go, and which files tell what a commit changed.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use chrono::{DateTime, SecondsFormat};
use futures::{FutureExt, TryStreamExt};
use inlet_error::{Error, Result};
use inlet_files::{DeletedRows, Environment, FileFilters, FileIndex, FileTable, SourceFile, StoredColumn};
use inlet_table::{ChangeType, Layout, Table};
use inlet_values::{timestamp_type, widen};
use serde_json::Value;

use crate::history;
use crate::log::actions;
use crate::schema::{self, Names};
use crate::state::State;
use crate::table::DeltaTable;

pub(crate) const IS_ENABLED: &str = "delta.enableChangeDataFeed";
pub(crate) const COLUMNS: [&str; 3] = ["_change_type", "_commit_version", "_commit_timestamp"];
const FOLDER: &str = "_change_data/";

/// Some rows, and what happened to them, unless their file says so itself.
type Changed = (SourceFile, Option<ChangeType>);

impl State {
    pub fn has_change_feed(&self) -> bool {
        self.is_on(IS_ENABLED)
    }

    /// That of the change files, given that of the data files. Nothing, if the table has no feed.
    pub fn change_layout(&self, data: &Layout) -> Option<Layout> {
        let change_type = Some(Arc::new(Field::new(COLUMNS[0], DataType::Utf8, true)));
        let columns = data.columns.iter().take(self.fields.len()).cloned().chain([change_type]).collect();
        self.has_change_feed().then(|| Layout { prefix: FOLDER.to_owned(), columns, ..data.clone() })
    }

    /// Whether it finds all the values of the files that were written in an `earlier` state, and no others.
    fn reads_files_of(&self, earlier: &Self) -> Result<bool> {
        let stored = |state: &Self| {
            let names = if state.names() == Names::Logical { Names::Logical } else { Names::Physical };
            state
                .fields
                .iter()
                .map(|field| schema::arrow_field(field, names, false))
                .collect::<Result<_>>()
                .map(DataType::Struct)
        };
        let is_partitioned_alike =
            earlier.fields.is_empty() || self.stored_partition_names() == earlier.stored_partition_names();
        Ok(is_partitioned_alike && holds(&stored(self)?, &stored(earlier)?))
    }
}

/// Whether one type has a place for each value of an `old` one.
fn holds(new: &DataType, old: &DataType) -> bool {
    match (new, old) {
        (DataType::Struct(new), DataType::Struct(old)) => {
            old.iter().all(|old| new.find(old.name()).is_some_and(|(_, new)| holds(new.data_type(), old.data_type())))
        }
        (DataType::List(new), DataType::List(old)) | (DataType::Map(new, _), DataType::Map(old, _)) => {
            holds(new.data_type(), old.data_type())
        }
        _ => new == old || new.is_numeric() && old.is_numeric() && widen(new, old).as_ref() == Some(new),
    }
}

impl DeltaTable {
    pub async fn feed_from(&self, first: Option<u64>, environment: Environment) -> Result<FileTable> {
        self.check_recorded()?;
        let files = match first {
            Some(first) => self.changed_files(first).await?,
            None => {
                let micros = history::read(self, self.version()..=self.version())
                    .await?
                    .first()
                    .map_or(0, |entry| entry.timestamp);
                let live = self.files(&FileFilters::default()).await?.into_iter();
                live.map(|file| labelled((file, Some(ChangeType::Insert)), self.version(), micros)).collect()
            }
        };
        let at = self.state.partition_columns.len();
        let field = |name, data_type| Arc::new(Field::new(name, data_type, true));
        let change_type = field(COLUMNS[0], DataType::Utf8);
        let mut columns = self.columns()?;
        columns.extend([
            (Arc::clone(&change_type), StoredColumn::PartitionOrFiles(at, change_type)),
            (field(COLUMNS[1], DataType::Int64), StoredColumn::Partition(at + 1)),
            (field(COLUMNS[2], timestamp_type()), StoredColumn::Partition(at + 2)),
        ]);
        Ok(FileTable::of_parquet(self.table_location.store.clone(), columns, Arc::new(files), environment))
    }

    fn check_recorded(&self) -> Result<()> {
        if self.state.is_on(IS_ENABLED) {
            return Ok(());
        }
        let message = format!(
            "The changes of version {} of {} were not recorded. Start at the version that set '{IS_ENABLED}' = 'true', or later.",
            self.version(),
            self.folder()
        );
        Err(Error::request("DELTA_MISSING_CHANGE_DATA", message))
    }

    /// Oldest first.
    async fn changed_files(&self, first: u64) -> Result<Vec<SourceFile>> {
        let mut by_commit = Vec::new();
        let mut commits = self.commits(first..=self.version());
        while let Some(commit) = commits.try_next().await? {
            let version = commit.0;
            let actions = actions(&commit)?;
            self.check_readable(version, &actions, version == first).await?;
            let micros = history::entry(&self.table_location.store, commit).await?.timestamp;
            by_commit
                .push(self.changes_of(&actions)?.into_iter().map(move |changed| labelled(changed, version, micros)));
        }
        if first + (by_commit.len() as u64) <= self.version() {
            let message =
                format!("The commits of {} from version {first} on are no longer all on record.", self.folder());
            return Err(Error::request("DELTA_MISSING_FILES_UNEXPECTED_VERSION", message));
        }
        Ok(by_commit.into_iter().rev().flatten().collect())
    }

    /// Fails unless a commit's changes were recorded, in columns that this version has.
    async fn check_readable(&self, version: u64, actions: &[Value], is_first: bool) -> Result<()> {
        let has = |kind: &str| actions.iter().any(|action| action[kind].is_object());
        if !is_first && !has("metaData") {
            return Ok(());
        }
        let then = if version == self.version() { self.clone() } else { self.reopen(Some(version)).await? };
        then.check_recorded()?;
        let mut is_readable = self.state.reads_files_of(&then.state)?;
        if is_first && version > 0 && has("metaData") && has("remove") {
            is_readable &= self.state.reads_files_of(&self.reopen(Some(version - 1)).await?.state)?;
        }
        if is_readable {
            return Ok(());
        }
        let message = format!(
            "The changes of version {version} of {} have columns that have since been dropped, replaced or partitioned in \
             another way. Read the changes before and after that commit separately.",
            self.folder()
        );
        Err(Error::request("DELTA_CHANGE_DATA_FEED_INCOMPATIBLE_SCHEMA_CHANGE", message))
    }

    /// A commit's change files tell it all, if it has any. Otherwise its data files do.
    fn changes_of(&self, actions: &[Value]) -> Result<Vec<Changed>> {
        let all = |kind: &'static str| actions.iter().map(move |action| &action[kind]).filter(|file| file.is_object());
        if all("cdc").next().is_some() {
            return all("cdc").map(|file| Ok((self.logged_file(file)?, None))).collect();
        }
        let of_rows = |kind| all(kind).filter(|file| file["dataChange"] == true);
        let mut added: HashMap<_, _> = of_rows("add").map(|add| (add["path"].as_str(), add)).collect();
        let mut changes = Vec::new();
        for remove in of_rows("remove") {
            let Some(add) = added.remove(&remove["path"].as_str()) else {
                changes.push((self.logged_file(remove)?, Some(ChangeType::Delete)));
                continue;
            };
            let file = self.logged_file(add)?;
            let before = self.deleted_rows(remove)?;
            let after = file.deleted_rows.clone();
            changes.extend(difference(&file, &after, &before).map(|rows| (rows, Some(ChangeType::Delete))));
            changes.extend(difference(&file, &before, &after).map(|rows| (rows, Some(ChangeType::Insert))));
        }
        for add in of_rows("add").filter(|add| added.contains_key(&add["path"].as_str())) {
            changes.push((self.logged_file(add)?, Some(ChangeType::Insert)));
        }
        Ok(changes)
    }
}

/// The rows of a file that one vector has, and `another` lacks.
fn difference(file: &SourceFile, one: &Option<DeletedRows>, another: &Option<DeletedRows>) -> Option<SourceFile> {
    let one = one.clone()?;
    let another = another.clone();
    let load = move || {
        let rows = one();
        let others = another.as_ref().map(|load| load());
        async move {
            let mut rows = rows.await?;
            if let Some(others) = others {
                rows -= others.await?;
            }
            Ok(rows)
        }
        .boxed()
    };
    Some(SourceFile { deleted_rows: Some(Arc::new(load)), reads_deleted_rows: true, ..file.clone() })
}

/// The feed's own columns follow the partition values.
fn labelled((mut file, change_type): Changed, version: u64, micros: i64) -> SourceFile {
    let time = DateTime::from_timestamp_micros(micros).unwrap_or_default().to_rfc3339_opts(SecondsFormat::Micros, true);
    file.partition_values.extend([
        change_type.map(|kind| kind.name().to_owned()),
        Some(version.to_string()),
        Some(time),
    ]);
    file
}
