//! Which subqueries may name the columns of the query around them.
//!
//! DataFusion turns such a subquery into a join, by lifting its conditions on the outer row to the top. It does so even
//! through steps whose result that changes, so those are refused here.

use datafusion::logical_expr::{Expr, JoinType, LogicalPlan};
use inlet_error::{Error, Result};

pub(super) fn is_correlated(plan: &LogicalPlan) -> bool {
    plan.contains_outer_reference() || plan.inputs().into_iter().any(is_correlated)
}

/// The input of an aggregate without groups, if that is all that the plan does. It then has exactly one row.
pub(super) fn summarised(plan: &LogicalPlan) -> Option<&LogicalPlan> {
    match plan {
        LogicalPlan::Projection(step) => summarised(&step.input),
        LogicalPlan::SubqueryAlias(step) => summarised(&step.input),
        LogicalPlan::Aggregate(step) if step.group_expr.is_empty() => Some(&step.input),
        _ => None,
    }
}

pub(super) fn check(subquery: &LogicalPlan) -> Result<()> {
    match obstacle(summarised(subquery).unwrap_or(subquery)) {
        Some(what) => {
            Err(Error::unsupported(format!("In a subquery, {what} over rows that depend on the outer query")))
        }
        None => Ok(()),
    }
}

fn obstacle(plan: &LogicalPlan) -> Option<&'static str> {
    match plan {
        _ if !is_correlated(plan) => None,
        LogicalPlan::Limit(_) => Some("LIMIT or OFFSET"),
        LogicalPlan::Window(_) => Some("a window"),
        LogicalPlan::Aggregate(step) if step.group_expr.is_empty() => Some("HAVING or a further step on a total"),
        LogicalPlan::Aggregate(step) if matches!(step.group_expr[..], [Expr::GroupingSet(_)]) => Some("a grouping set"),
        LogicalPlan::Join(join) if join.join_type != JoinType::Inner => {
            let keeps_left = matches!(join.join_type, JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti);
            match keeps_left && !is_correlated(&join.right) && !plan.contains_outer_reference() {
                true => obstacle(&join.left),
                false => Some("this kind of join"),
            }
        }
        _ => plan.inputs().into_iter().find_map(obstacle),
    }
}
