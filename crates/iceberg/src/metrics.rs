//! How much of a column's values its manifests tell: the properties `write.metadata.metrics.*`.

use std::collections::BTreeMap;

use datafusion::common::ScalarValue;
use inlet_table::ColumnStats;

/// What may be told of a column, if anything.
pub(crate) fn allowed(stats: &ColumnStats, column: &str, properties: &BTreeMap<String, String>) -> Option<ColumnStats> {
    let own = properties.get(&format!("write.metadata.metrics.column.{column}"));
    let mode = own.or(properties.get("write.metadata.metrics.default")).map(|mode| mode.trim().to_lowercase());
    let bounds = match mode.as_deref() {
        Some("none") => return None,
        None | Some("full") => stats.bounds.clone(),
        Some(other) => {
            let length = other.strip_prefix("truncate(").and_then(|rest| rest.strip_suffix(')')?.parse().ok());
            length.zip(stats.bounds.as_ref()).and_then(|(length, bounds)| truncated(bounds, length))
        }
    };
    Some(ColumnStats { nulls: stats.nulls, bounds })
}

fn truncated(bounds: &(ScalarValue, ScalarValue), length: usize) -> Option<(ScalarValue, ScalarValue)> {
    match bounds {
        (ScalarValue::Utf8(Some(low)), ScalarValue::Utf8(Some(high))) => {
            let mut start: Vec<_> = high.chars().take(length).collect();
            if high.chars().count() > length {
                let last = start.pop()?;
                start.push(char::from_u32(u32::from(last) + 1)?);
            }
            Some((String::from_iter(low.chars().take(length)).into(), String::from_iter(start).into()))
        }
        (ScalarValue::Binary(Some(low)), ScalarValue::Binary(Some(high))) if low.len().max(high.len()) > length => None,
        _ => Some(bounds.clone()),
    }
}
