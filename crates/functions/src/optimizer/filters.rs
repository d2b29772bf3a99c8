//! The guard around `push_down_filter`.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, binary_expr};
use datafusion::optimizer::OptimizerConfig;

use super::logical::{Rewritten, Rule};

/// The rule takes `2 = x AND x = 2` for a contradiction, and may keep the weaker of `x >= 2` and `2 < x`. So each literal
/// goes to the right, in a filter and in those directly below that the rule merges with it.
pub(super) fn push_down_filter(rule: &Rule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    if filters_a_total(&plan) {
        return Ok(Transformed::no(plan));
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
