//! Skips files by their partitions and their columns' bounds.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use arrow::datatypes::DataType;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use inlet_files::FileFilters;

use crate::datum::{Datum, from_bytes};
use crate::manifest::{ByColumn, ContentFile, Entry, of_column};
use crate::schema::Member;
use crate::table::IcebergTable;

/// The entries that may have a row which passes.
pub(crate) fn kept<'a>(
    table: &'a IcebergTable,
    filters: &'a FileFilters,
    entries: &'a [Entry],
) -> impl Iterator<Item = &'a Entry> {
    let files = Files { table, entries };
    let choices: Vec<_> = filters
        .expressions()
        .iter()
        .filter_map(choices)
        .filter_map(|(name, values)| Some((files.member(name)?, values)))
        .collect();
    let within_bounds =
        entries.iter().zip(filters.may_match(&files)).filter_map(|(entry, may_match)| may_match.then_some(entry));
    within_bounds.filter(move |entry| {
        choices.iter().all(|(member, values)| values.iter().any(|value| may_hold(table, entry, member, value)))
    })
}

/// The column that a filter holds to one of a few values, and those values.
fn choices(filter: &Expr) -> Option<(&str, Vec<&ScalarValue>)> {
    let mut pairs = Vec::new();
    for choice in split_binary(filter, Operator::Or) {
        match choice {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => {
                pairs.push((left.try_as_col()?, right.as_literal()?))
            }
            Expr::InList(list) if !list.negated => {
                pairs.extend(
                    list.list
                        .iter()
                        .map(|item| list.expr.try_as_col().zip(item.as_literal()))
                        .collect::<Option<Vec<_>>>()?,
                );
            }
            _ => return None,
        }
    }
    let column = pairs.first()?.0;
    pairs
        .iter()
        .map(|(own, value)| (*own == column).then_some(*value))
        .collect::<Option<_>>()
        .map(|values| (column.name.as_str(), values))
}

fn may_hold(table: &IcebergTable, entry: &Entry, member: &Member, value: &ScalarValue) -> bool {
    let is_comparable =
        !value.data_type().is_floating() && member.data_type().is_ok_and(|own| own == value.data_type());
    let fields = table.metadata.spec(entry.spec_id).into_iter().flat_map(|spec| &spec.fields).enumerate();
    let mut comparisons =
        fields.filter(|(_, field)| is_comparable && field.source_id == member.id).filter_map(|(position, field)| {
            let wanted = field.transform.of_value(value)?;
            Some(entry.data_file.partition.at(position)?.value(&wanted.data_type())? == wanted)
        });
    comparisons.all(|is_same| is_same)
}

/// The range of each column of whole numbers or dates that a file's entry tells.
pub(crate) fn ranges(table: &IcebergTable, file: &ContentFile) -> Vec<(String, RangeInclusive<i64>)> {
    let range = |member: &Member| {
        let data_type = member.data_type().ok().filter(|own| own.is_integer() || *own == DataType::Date32)?;
        let number = |bounds: &ByColumn| match of_column(bounds, member.id)? {
            Datum::Bytes(bytes) => i64::try_from(from_bytes(bytes, &data_type)?.cast_to(&DataType::Int64).ok()?).ok(),
            _ => None,
        };
        Some((member.name.clone(), number(&file.lower_bounds)?..=number(&file.upper_bounds)?))
    };
    table.structure.schema.fields.iter().take(32).filter_map(range).collect()
}

struct Files<'a> {
    table: &'a IcebergTable,
    entries: &'a [Entry],
}

impl<'a> Files<'a> {
    fn member(&self, name: &str) -> Option<&'a Member> {
        self.table.structure.schema.fields.iter().find(|member| member.name == name)
    }

    /// The bounds of floats leave out NaN, so they are not used.
    fn bounds(&self, column: &Column, side: fn(&ContentFile) -> &ByColumn) -> Option<ArrayRef> {
        let member = self.member(&column.name)?;
        let data_type = member.data_type().ok().filter(|data_type| !data_type.is_floating())?;
        let bound = |entry: &Entry| match of_column(side(&entry.data_file), member.id) {
            Some(Datum::Bytes(bytes)) => from_bytes(bytes, &data_type),
            _ => self.table.identity_value(entry, member),
        };
        let unknown = ScalarValue::try_from(&data_type).ok()?;
        ScalarValue::iter_to_array(self.entries.iter().map(|entry| bound(entry).unwrap_or_else(|| unknown.clone())))
            .ok()
    }
}

impl PruningStatistics for Files<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bounds(column, |file| &file.lower_bounds)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bounds(column, |file| &file.upper_bounds)
    }

    fn num_containers(&self) -> usize {
        self.entries.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let id = self.member(&column.name)?.id;
        let count = |entry: &Entry| {
            if let Some(Datum::Whole(count)) = of_column(&entry.data_file.null_value_counts, id) {
                u64::try_from(*count).ok()
            } else {
                None
            }
        };
        Some(Arc::new(self.entries.iter().map(count).collect::<UInt64Array>()))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(
            self.entries.iter().map(|entry| u64::try_from(entry.data_file.record_count).ok()).collect::<UInt64Array>(),
        ))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
