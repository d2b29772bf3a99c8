//! The rows that a statement removes or replaces.
//!
//! A statement's plan runs once, and gives the file and position of each such row. Those files then go, and their other
//! rows are written anew.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Int8Type, Int64Type};
use futures::FutureExt;
use inlet_error::{Error, Result};
use inlet_files::{FileTable, SourceFile};
use roaring::RoaringTreemap;

/// What becomes of a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowAction {
    /// It is new.
    Insert,
    /// It takes the place of a row of the table.
    Update,
    /// A row of the table goes.
    Delete,
}

/// Records rows whose last three columns are a [`RowAction`] as TINYINT, `_metadata.file_path` and
/// `_metadata.row_index`.
#[derive(Debug, Default)]
pub struct RowChanges(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    /// By URI.
    removed: HashMap<String, RoaringTreemap>,
    /// By action.
    counts: [u64; 3],
    /// The rows that are updated. Several source rows may delete one row, but nothing else is certain.
    updated: HashMap<String, RoaringTreemap>,
}

impl RowChanges {
    /// Gives the rows that are to be stored, without those three columns.
    pub fn record(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let [kept @ .., actions, files, positions] = batch.columns() else {
            return Err(Error::internal("changes without places"));
        };
        let actions = actions.as_primitive::<Int8Type>();
        let files = files.as_string::<i32>();
        let positions = positions.as_primitive::<Int64Type>();
        let mut state = self.state();
        let mut row = 0;
        while row < actions.len() {
            let action = actions.value(row);
            let is_alike = |other: &usize| actions.value(*other) == action && files.value(*other) == files.value(row);
            let rows = row..(row..actions.len()).find(|other| !is_alike(other)).unwrap_or(actions.len());
            state.counts[action as usize] += match action == RowAction::Insert as i8 {
                true => rows.len() as u64,
                false => state.remove(
                    files.value(row),
                    &positions.values()[rows.clone()],
                    action == RowAction::Update as i8,
                )?,
            };
            row = rows.end;
        }
        drop(state);
        let stays = BooleanArray::from_unary(actions, |action| action != RowAction::Delete as i8);
        Ok(filter_record_batch(&batch.project(&(0..kept.len()).collect::<Vec<_>>())?, &stays)?)
    }

    /// How many rows had this action.
    pub fn count(&self, action: RowAction) -> u64 {
        self.state().counts[action as usize]
    }

    /// The URIs of the files that go, and those of their rows that stay.
    pub async fn survivors(&self, table: FileTable) -> Result<(HashSet<String>, FileTable)> {
        let mut removed = std::mem::take(&mut self.state().removed);
        let uris = removed.keys().cloned().collect();
        let all = if removed.is_empty() { Vec::new() } else { table.files().await? };
        let without_removed = |file: SourceFile| {
            let rows = Arc::new(removed.remove(&file.object.location.uri())?);
            let earlier = file.deleted_rows.clone();
            let load = move || {
                let mut rows = rows.as_ref().clone();
                let earlier = earlier.as_ref().map(|load| load());
                async move {
                    if let Some(earlier) = earlier {
                        rows.extend(earlier.await?);
                    }
                    Ok(rows.into_iter().collect())
                }
                .boxed()
            };
            Some(SourceFile { deleted_rows: Some(Arc::new(load)), ..file })
        };
        Ok((uris, table.with_files(all.into_iter().filter_map(without_removed).collect())))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// Notes some rows of a file, and says how many of them are new.
    fn remove(&mut self, file: &str, positions: &[i64], is_update: bool) -> Result<u64> {
        let removed = self.removed.entry(file.to_owned()).or_default();
        let updated = self.updated.entry(file.to_owned()).or_default();
        let mut count = 0;
        for position in positions.iter().map(|position| position.cast_unsigned()) {
            if removed.insert(position) {
                count += 1;
                if is_update {
                    updated.insert(position);
                }
            } else if is_update || updated.contains(position) {
                let message = "Several source rows match one row of the table, so its new value is not certain. Make the \
                               source's keys unique.";
                return Err(Error::data("DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE", message));
            }
        }
        Ok(count)
    }
}
