//! Finds `row_number() <= n`, for which the sort below need keep only the first rows of each partition.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator as Comparison;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use crate::Plan;
use crate::replaced::{Operator, ReplacedExec};
use crate::sort::Sort;
use crate::window::Window;

/// How many rows are wanted for each value of some keys.
#[derive(Debug, Clone)]
pub(crate) struct FirstRows {
    pub keys: Vec<Arc<dyn PhysicalExpr>>,
    pub count: usize,
}

/// The same filter over such a sort, if it has such a condition.
pub(crate) fn with_first_rows_only(node: &Plan) -> Option<Plan> {
    let filter = node.downcast_ref::<FilterExec>()?;
    let mut limits = split_conjunction(filter.predicate()).into_iter().filter_map(upper_limit);
    let input = limits.find_map(|(column, count)| above_window(filter.input(), column, count))?;
    replace_children_if_necessary(Arc::clone(node), vec![input]).ok()
}

/// A column, and the most that a condition lets it be.
fn upper_limit(condition: &Arc<dyn PhysicalExpr>) -> Option<(usize, usize)> {
    let comparison = condition.downcast_ref::<BinaryExpr>()?;
    let limit = comparison.right().downcast_ref::<Literal>()?.value();
    let ScalarValue::UInt32(Some(count)) = limit.cast_to(&DataType::UInt32).ok()? else { return None };
    let is_upper = matches!(comparison.op(), Comparison::Eq | Comparison::LtEq | Comparison::Lt);
    (is_upper && limit.data_type().is_integer()).then_some((column_of(comparison.left())?, count as usize))
}

fn column_of(value: &Arc<dyn PhysicalExpr>) -> Option<usize> {
    match value.downcast_ref::<CastExpr>() {
        Some(cast) => column_of(cast.expr()).filter(|_| cast.cast_type().is_integer()),
        None => value.downcast_ref::<Column>().map(Column::index),
    }
}

fn above_window(node: &Plan, column: usize, count: usize) -> Option<Plan> {
    let input = node.children().pop().filter(|_| node.fetch().is_none())?;
    let input = if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        above_window(input, column_of(&projection.expr().get(column)?.expr)?, count)?
    } else if node.is::<RepartitionExec>() || node.is::<CooperativeExec>() {
        above_window(input, column, count)?
    } else {
        let keys = Window::of(node)?.keys_if_only_numbering().filter(|_| column == input.schema().fields().len())?;
        below_window(input, FirstRows { keys, count })?
    };
    replace_children_if_necessary(Arc::clone(node), vec![input]).ok()
}

fn below_window(node: &Plan, first_rows: FirstRows) -> Option<Plan> {
    if node.is::<CooperativeExec>() || node.is::<SortPreservingMergeExec>() {
        let input = below_window(node.children().pop().filter(|_| node.fetch().is_none())?, first_rows)?;
        return replace_children_if_necessary(Arc::clone(node), vec![input]).ok();
    }
    let sort = Sort { first_rows: Some(first_rows), ..Sort::of(node)? };
    Some(ReplacedExec::plan(Arc::clone(node), Operator::Sort(sort)))
}
