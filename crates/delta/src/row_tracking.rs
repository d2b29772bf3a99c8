//! The ids and commit versions of rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use inlet_error::{Error, Result};
use inlet_files::RowLineage;
use inlet_values::FIELD_ID;
use serde_json::Value;

use crate::state::State;
use crate::uniform;

pub(crate) const FEATURE: &str = "rowTracking";
pub(crate) const IS_ENABLED: &str = "delta.enableRowTracking";
pub(crate) const IS_SUSPENDED: &str = "delta.rowTrackingSuspended";
pub(crate) const DOMAIN: &str = "delta.rowTracking";
/// The properties that name the columns in which files may hold row ids and commit versions.
pub(crate) const COLUMN_NAMES: [&str; 2] =
    ["delta.rowTracking.materializedRowIdColumnName", "delta.rowTracking.materializedRowCommitVersionColumnName"];
/// The ids that Iceberg reserves for the same two columns.
const ICEBERG_IDS: [i32; 2] = [i32::MAX - 107, i32::MAX - 108];

impl State {
    /// Whether each new file's rows get ids.
    pub fn assigns_row_ids(&self) -> bool {
        self.protocol.has(FEATURE) && !self.is_on(IS_SUSPENDED)
    }

    /// The fields under which files hold row ids and commit versions, if those must survive a row's move.
    pub fn lineage_fields(&self) -> Option<[FieldRef; 2]> {
        let field = |at: usize| {
            let id = self.is_on(uniform::VERSION_3).then(|| (FIELD_ID.to_owned(), ICEBERG_IDS[at].to_string()));
            let field = Field::new(self.configuration.get(COLUMN_NAMES[at])?, DataType::Int64, true);
            Some(Arc::new(field.with_metadata(id.into_iter().collect())))
        };
        Some([field(0)?, field(1)?]).filter(|_| self.is_on(IS_ENABLED) && self.assigns_row_ids())
    }
}

/// Makes up the [`COLUMN_NAMES`], unless there are some.
pub(crate) fn name_columns(configuration: &mut BTreeMap<String, String>) {
    for (property, prefix) in COLUMN_NAMES.into_iter().zip(["row-id", "row-commit-version"]) {
        configuration.entry(property.to_owned()).or_insert_with(|| format!("_{prefix}-col-{}", uuid::Uuid::new_v4()));
    }
}

/// What the rows of an action's file inherit.
pub(crate) fn lineage(file: &Value) -> Option<RowLineage> {
    Some(RowLineage {
        first_row_id: file["baseRowId"].as_i64()?,
        commit_version: file["defaultRowCommitVersion"].as_i64()?,
    })
}

/// Gives the ids after `last_id` to the rows of each `add` that has none, and returns the last.
pub(crate) fn assign_ids(adds: &mut [Value], mut last_id: i64, version: u64) -> Result<i64> {
    for add in adds.iter_mut().filter(|add| lineage(add).is_none()) {
        let stats: Value = serde_json::from_str(add["stats"].as_str().unwrap_or_default()).unwrap_or_default();
        let rows = stats["numRecords"].as_i64().ok_or_else(|| {
            let message = format!(
                "Rows get their ids by counting, and the log has no count for {}. Run OPTIMIZE ... FULL first.",
                add["path"]
            );
            Error::request("DELTA_ROW_ID_ASSIGNMENT_WITHOUT_STATS", message)
        })?;
        add["baseRowId"] = last_id.saturating_add(1).into();
        add["defaultRowCommitVersion"] = version.into();
        last_id = last_id.saturating_add(rows);
    }
    Ok(last_id)
}
