//! A hash join finds every pair of matching rows even where one match is enough, which is quadratic in a repeated key.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{JoinType, Result};
use datafusion::logical_expr::{Aggregate, Expr, Join, LogicalPlan, Projection, ident};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

const KEY: &str = "distinct key ";

/// Takes the repeats out of the right side of a semi, anti or mark join that has only keys for conditions.
#[derive(Debug)]
pub struct DistinctSemiJoinKeys;

impl OptimizerRule for DistinctSemiJoinKeys {
    fn name(&self) -> &str {
        "distinct_semi_join_keys"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Join(join) = &plan else { return Ok(Transformed::no(plan)) };
        if !wants_one_match(join) || join.on.iter().any(|(_, key)| is_distinct(key)) {
            return Ok(Transformed::no(plan));
        }
        let name = |at: usize| format!("{KEY}{at}");
        let keys = join.on.iter().enumerate().map(|(at, (_, key))| key.clone().alias(name(at)));
        // The join's filter passes a grouping only where that renames nothing.
        let keys = LogicalPlan::Projection(Projection::try_new(keys.collect(), Arc::clone(&join.right))?);
        let right = Aggregate::try_new(Arc::new(keys), (0..join.on.len()).map(name).map(ident).collect(), Vec::new())?;
        let on = join.on.iter().enumerate().map(|(at, (left, _))| (left.clone(), ident(name(at)))).collect();
        let right = Arc::new(LogicalPlan::Aggregate(right));
        Ok(Transformed::yes(LogicalPlan::Join(Join { right, on, ..join.clone() })))
    }
}

fn wants_one_match(join: &Join) -> bool {
    let is_semi = matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark);
    let has_only_keys = join.filter.is_none() && !join.null_aware && !join.on.is_empty();
    is_semi && has_only_keys && join.on.iter().all(|(_, key)| key.any_column_refs())
}

fn is_distinct(key: &Expr) -> bool {
    key.column_refs().iter().any(|column| column.name.starts_with(KEY))
}
