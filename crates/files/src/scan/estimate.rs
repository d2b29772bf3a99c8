//! How much a scan will give, for the optimizer.

use arrow::datatypes::DataType;
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};

use super::Job;
use crate::table::{Origin, TableColumn};

/// Guesses for a file that has no count of its rows.
const STORED_BYTES_PER_ROW: usize = 32;
const UNPACKING: usize = 4;
/// An offset, and a short string.
const LEAST_VARYING_WIDTH: usize = 16;

impl Job {
    /// None of it is exact, so no rule answers a query from it.
    pub(super) fn statistics(&self) -> Statistics {
        let (rows, bytes) = self.size();
        let column_statistics =
            self.outputs.iter().map(|(column, _)| self.bounds(column).unwrap_or_default()).collect();
        Statistics { num_rows: Precision::Inexact(rows), total_byte_size: Precision::Inexact(bytes), column_statistics }
    }

    /// Nothing, unless every file tells them.
    fn bounds(&self, column: &TableColumn) -> Option<ColumnStatistics> {
        let name = column.field.name();
        let ranges = self.files.iter().map(|file| file.bounds.iter().find(|(known, _)| known == name));
        let ranges = ranges.map(|found| found.map(|(_, range)| range)).collect::<Option<Vec<_>>>()?;
        let least = *ranges.iter().map(|range| range.start()).min()?;
        let greatest = *ranges.iter().map(|range| range.end()).max()?;
        let typed =
            |number: i64| ScalarValue::from(number).cast_to(column.field.data_type()).ok().map(Precision::Inexact);
        // DataFusion takes a column with one value for a constant, and counts a range in 64 bits.
        let is_range = greatest.checked_sub(least).is_some_and(|length| (1..i64::MAX).contains(&length));
        is_range
            .then_some(ColumnStatistics::new_unknown().with_min_value(typed(least)?).with_max_value(typed(greatest)?))
    }

    /// The rows, and the bytes that they take in memory.
    fn size(&self) -> (usize, usize) {
        let stored: usize = self.files.iter().map(|file| file.object.size as usize).sum();
        let counted = self.files.iter().try_fold(0_usize, |rows, file| rows.checked_add(file.rows? as usize));
        let Some(rows) = counted.map(|rows| rows.max(1)) else {
            return (stored / STORED_BYTES_PER_ROW + 1, stored.saturating_mul(UNPACKING));
        };
        // What the files hold is taken to be spread evenly over their columns of varying width.
        let is_varying = |column: &&TableColumn| matches!(column.origin, Origin::Stored(_)) && width(column).is_none();
        let varying = self.table.columns.iter().filter(is_varying).count().max(1);
        let varying_width = (stored.saturating_mul(UNPACKING) / rows / varying).max(LEAST_VARYING_WIDTH);
        let row_width: usize = self.outputs.iter().map(|(column, _)| width(column).unwrap_or(varying_width)).sum();
        (rows, rows.saturating_mul(row_width))
    }
}

fn width(column: &TableColumn) -> Option<usize> {
    /// Mostly a file's path.
    const OF_HIDDEN: usize = 160;
    match column.field.data_type() {
        _ if column.origin == Origin::Hidden => Some(OF_HIDDEN),
        DataType::Boolean => Some(1),
        other => other.primitive_width(),
    }
}
