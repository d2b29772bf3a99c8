//! The `add` and `remove` actions.

use std::collections::BTreeMap;

use chrono::{DateTime, Datelike};
use datafusion::common::ScalarValue;
use deltalake::kernel::Add;
use inlet_error::{Error, Result};
use inlet_table::{DataFile, PartitionField};
use inlet_values::Printer;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

#[derive(Serialize, Default)]
#[serde(rename_all = "camelCase")]
struct Stats<'a> {
    num_records: u64,
    min_values: ByField<'a, Box<RawValue>>,
    max_values: ByField<'a, Box<RawValue>>,
    null_count: ByField<'a, u64>,
}

/// Values nested as the columns' structs are. Bounds are raw JSON, since a decimal must not pass through a double.
#[derive(Serialize)]
#[serde(untagged)]
enum ByField<'a, T> {
    Value(T),
    Struct(BTreeMap<&'a str, Self>),
}

impl<T> Default for ByField<'_, T> {
    fn default() -> Self {
        Self::Struct(BTreeMap::new())
    }
}

impl<'a, T> ByField<'a, T> {
    fn insert(&mut self, path: &'a [String], value: T) {
        match (self, path) {
            (Self::Struct(fields), [name, rest @ ..]) => fields.entry(name).or_default().insert(rest, value),
            (own, _) => *own = Self::Value(value),
        }
    }
}

/// `indexed` has the stored paths of the columns and fields that get statistics.
pub(crate) fn add(file: &DataFile, partitions: &[PartitionField], indexed: &[Vec<String>], now: i64) -> Result<Add> {
    let mut stats = Stats { num_records: file.rows, ..Stats::default() };
    for (path, column) in file.stats.iter().filter(|(path, _)| indexed.iter().any(|own| path.starts_with(own))) {
        stats.null_count.insert(path, column.nulls);
        if let Some((low, high)) =
            column.bounds.as_ref().and_then(|(low, high)| Some((bound(low, false)?, bound(high, true)?)))
        {
            stats.min_values.insert(path, low);
            stats.max_values.insert(path, high);
        }
    }
    let partition_values = partitions
        .iter()
        .zip(&file.partition_values)
        .map(|(field, value)| Ok((field.name.clone(), partition_text(value)?)));
    Ok(Add {
        path: file.path.clone(),
        partition_values: partition_values.collect::<Result<_>>()?,
        size: file.size as i64,
        modification_time: now,
        stats: Some(serde_json::to_string(&stats).map_err(Error::internal)?),
        ..Add::default()
    })
}

/// Removes a live file. `deltalake`'s model would re-encode the path, and readers match it with the `add` as spelt.
pub(crate) fn remove(live: &Value, now: i64, changes_rows: bool) -> Value {
    about(live, json!({ "deletionTimestamp": now, "dataChange": changes_rows, "extendedFileMetadata": true }))
}

/// The `cdc` action.
pub(crate) fn change_file(file: &DataFile, partitions: &[PartitionField]) -> Result<Value> {
    let add = json!(add(file, partitions, &[], 0)?);
    Ok(
        json!({ "path": add["path"], "partitionValues": add["partitionValues"], "size": file.size, "dataChange": false }),
    )
}

/// Adds a file that is live, or was in an earlier version.
pub(crate) fn add_again(live: &Value, changes_rows: bool) -> Value {
    let mut add =
        json!({ "modificationTime": live["modificationTime"], "dataChange": changes_rows, "stats": live["stats"] });
    for key in ["tags", "clusteringProvider"] {
        if let Some(value) = live["fileConstantValues"].get(key) {
            add[key] = value.clone();
        }
    }
    about(live, add)
}

/// Completes an action with what identifies a file.
fn about(live: &Value, mut action: Value) -> Value {
    let constants = &live["fileConstantValues"];
    (action["path"], action["size"]) = (live["path"].clone(), live["size"].clone());
    action["partitionValues"] = constants.get("partitionValues").cloned().unwrap_or(json!({}));
    for (source, key) in [(live, "deletionVector"), (constants, "baseRowId"), (constants, "defaultRowCommitVersion")] {
        if let Some(value) = source.get(key) {
            action[key] = value.clone();
        }
    }
    action
}

fn bound(value: &ScalarValue, is_upper: bool) -> Option<Box<RawValue>> {
    let in_four_digit_years =
        |time: Option<DateTime<chrono::Utc>>| time.filter(|time| (1..=9999).contains(&time.year()));
    let json = match value {
        ScalarValue::Boolean(_) | ScalarValue::Binary(_) => return None,
        ScalarValue::Float32(Some(value)) if value.is_infinite() => return None,
        ScalarValue::Float64(Some(value)) if value.is_infinite() => return None,
        ScalarValue::Date32(days) => format!(
            "\"{}\"",
            in_four_digit_years(DateTime::from_timestamp(i64::from((*days)?) * 86_400, 0))?.date_naive()
        ),
        // The log keeps milliseconds, so the bounds are rounded outwards.
        ScalarValue::TimestampMicrosecond(micros, zone) => {
            let millis = (*micros)?.checked_add(if is_upper { 999 } else { 0 })?.div_euclid(1000);
            let time = in_four_digit_years(DateTime::from_timestamp_millis(millis))?;
            format!("\"{}{}\"", time.format("%Y-%m-%dT%H:%M:%S%.3f"), if zone.is_some() { "Z" } else { "" })
        }
        other => Printer::default().json_text(&other.to_array().ok()?, 0).ok()?,
    };
    RawValue::from_string(json).ok()
}

fn partition_text(value: &ScalarValue) -> Result<Option<String>> {
    let unfit = |what: &str| Error::data("INVALID_PARTITION_VALUE", format!("A partition value is {what}."));
    Ok(match value {
        ScalarValue::TimestampMicrosecond(Some(micros), zone) => {
            let time = DateTime::from_timestamp_micros(*micros).ok_or_else(|| unfit("out of range"))?;
            Some(
                time.format(if zone.is_some() { "%Y-%m-%dT%H:%M:%S%.6fZ" } else { "%Y-%m-%d %H:%M:%S%.6f" })
                    .to_string(),
            )
        }
        ScalarValue::Binary(Some(bytes)) => {
            Some(String::from_utf8(bytes.clone()).map_err(|_| unfit("binary and not UTF-8"))?)
        }
        other => Printer::default().text(&other.to_array()?, 0)?,
    })
}
