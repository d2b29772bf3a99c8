//! What a finished file's footer says of each column and struct field.

use arrow::array::Array;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::Accumulator;
use inlet_variant::is_variant;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use super::ColumnStats;

pub(crate) fn of_file(metadata: &ParquetMetaData, schema: &Schema) -> Vec<(Vec<String>, ColumnStats)> {
    let leaves = metadata.file_metadata().schema_descr().columns().iter().enumerate();
    let described = leaves.filter_map(|(leaf, column)| {
        let path = column.path().parts();
        Some((path.to_vec(), of_leaf(metadata, leaf, field_at(schema.fields(), path)?)?))
    });
    described.collect()
}

/// Nothing within an array, a map or a VARIANT.
fn field_at<'a>(fields: &'a Fields, path: &[String]) -> Option<&'a Field> {
    let (name, rest) = path.split_first()?;
    let (_, field) = fields.find(name)?;
    match field.data_type() {
        DataType::Struct(inner) if !is_variant(field.data_type()) => field_at(inner, rest),
        _ => rest.is_empty().then_some(field),
    }
}

fn of_leaf(metadata: &ParquetMetaData, leaf: usize, field: &Field) -> Option<ColumnStats> {
    let converter =
        StatisticsConverter::from_column_index(leaf, field, metadata.file_metadata().schema_descr()).ok()?;
    let nulls_in = |group: &RowGroupMetaData| group.column(leaf).statistics()?.null_count_opt();
    let groups = metadata.row_groups();
    let with_values: Vec<_> = groups.iter().filter(|group| nulls_in(group) != Some(group.num_rows() as u64)).collect();
    Some(ColumnStats {
        nulls: groups.iter().map(nulls_in).sum::<Option<u64>>()?,
        bounds: bounds(&converter, &with_values),
    })
}

/// Nothing, unless each of the groups has bounds.
fn bounds(converter: &StatisticsConverter<'_>, groups: &[&RowGroupMetaData]) -> Option<(ScalarValue, ScalarValue)> {
    let lows = converter.row_group_mins(groups.iter().copied()).ok()?;
    let highs = converter.row_group_maxes(groups.iter().copied()).ok()?;
    if groups.is_empty() || lows.null_count() + highs.null_count() > 0 {
        return None;
    }
    let mut low = MinAccumulator::try_new(lows.data_type()).ok()?;
    let mut high = MaxAccumulator::try_new(highs.data_type()).ok()?;
    low.update_batch(&[lows]).and(high.update_batch(&[highs])).ok()?;
    Some((low.evaluate().ok()?, high.evaluate().ok()?))
}
