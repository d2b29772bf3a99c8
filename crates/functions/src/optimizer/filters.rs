//! The guard around `push_down_filter`.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, binary_expr};
use datafusion::optimizer::OptimizerConfig;

use super::logical::{Rewritten, Rule};

/// The rule takes `2 = x AND x = 2` for a contradiction, and may keep the weaker of `x >= 2` and `2 < x`. So each
/// literal goes to the right, in a filter and in those directly below that the rule merges with it.
pub(super) fn push_down_filter(rule: &Rule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    if filters_a_total(&plan) {
        return Ok(Transformed::no(plan));
    }
    if let LogicalPlan::Filter(filter) = &plan
        && filter.predicate.is_volatile()
    {
        return keep_random_conditions(filter);
    }
    let literal_last = |expr| match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if left.as_literal().is_some()
                && right.try_as_col().is_some()
                && let Some(op) = op.swap() =>
        {
            Ok(Transformed::yes(binary_expr(*right, op, *left)))
        }
        other => Ok(Transformed::no(other)),
    };
    let plan = plan.transform_down(|step| match step {
        LogicalPlan::Filter(_) => step.map_expressions(|condition| condition.transform_up(literal_last)),
        _ => Ok(Transformed::new(step, false, TreeNodeRecursion::Jump)),
    })?;
    let pushed = rule.rewrite(plan.data, config)?;
    Ok(Transformed { transformed: pushed.transformed || plan.transformed, ..pushed })
}

/// The rule would move a condition that names no column below the aggregate, which has its total even of no rows.
fn filters_a_total(plan: &LogicalPlan) -> bool {
    let LogicalPlan::Filter(filter) = plan else { return false };
    match &*filter.input {
        LogicalPlan::Aggregate(aggregate) => matches!(aggregate.group_expr[..], [] | [Expr::GroupingSet(_)]),
        other => filters_a_total(other),
    }
}

/// The rule would draw a condition's random value once for each row below a join, not for each that the join makes. The
/// other conditions get a filter of their own, which it comes to next.
fn keep_random_conditions(filter: &Filter) -> Rewritten {
    let (random, others): (Vec<_>, Vec<_>) =
        split_conjunction_owned(filter.predicate.clone()).into_iter().partition(Expr::is_volatile);
    let (Some(random), Some(others)) = (conjunction(random), conjunction(others)) else {
        return Ok(Transformed::no(LogicalPlan::Filter(filter.clone())));
    };
    let below = LogicalPlan::Filter(Filter::try_new(others, Arc::clone(&filter.input))?);
    Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(random, Arc::new(below))?)))
}
