//! Skips row groups by their statistics.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use inlet_values::find_field;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::RowGroupMetaData;

use crate::format::decoding::{Decoding, Decodings};
use crate::plan::ReadPlan;

/// For each row group, whether it may hold a row that the plan's predicate keeps.
pub(super) fn row_groups(plan: &ReadPlan, file: &ArrowReaderMetadata, decodings: &Decodings) -> Vec<bool> {
    let groups = Groups { plan, file, decodings, groups: file.metadata().row_groups() };
    let pruned = plan.predicate.as_ref().and_then(|predicate| predicate.prune(&groups).ok());
    pruned.unwrap_or_else(|| vec![true; groups.groups.len()])
}

struct Groups<'a> {
    plan: &'a ReadPlan,
    file: &'a ArrowReaderMetadata,
    decodings: &'a Decodings,
    groups: &'a [RowGroupMetaData],
}

impl Groups<'_> {
    /// Bounds are used only where the file's values are the scan's. Those of floats leave out NaN, and old writers'
    /// bounds of anything but integers are in the wrong order.
    fn converter(&self, column: &Column) -> Option<StatisticsConverter<'_>> {
        let source = &self.plan.columns.iter().find(|read| *read.source.name() == column.name)?.source;
        let schema = self.file.schema();
        let position =
            find_field(schema.fields(), source).filter(|at| matches!(self.decodings.0[*at], Decoding::AsItIs))?;
        let field = schema.field(position);
        let converter = StatisticsConverter::try_new(field.name(), schema, self.file.parquet_schema()).ok()?;
        let leaf = converter.parquet_column_index()?;
        let has_old_order = self
            .groups
            .iter()
            .any(|group| group.column(leaf).statistics().is_some_and(|stats| stats.is_min_max_deprecated()));
        let is_usable = field.data_type() == source.data_type()
            && !field.data_type().is_floating()
            && (field.data_type().is_integer() || !has_old_order);
        is_usable.then(|| converter.with_missing_null_counts_as_zero(false))
    }
}

impl PruningStatistics for Groups<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.converter(column)?.row_group_mins(self.groups).ok()
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.converter(column)?.row_group_maxes(self.groups).ok()
    }

    fn num_containers(&self) -> usize {
        self.groups.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::new(self.converter(column)?.row_group_null_counts(self.groups).ok()?))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from_iter_values(self.groups.iter().map(|group| group.num_rows() as u64))))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
