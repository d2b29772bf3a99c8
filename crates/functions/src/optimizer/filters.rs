//! The guards around the rules that move filters.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::{conjunction, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Projection, binary_expr};
use datafusion::optimizer::OptimizerConfig;

use super::logical::{Rewritten, Rule};
use crate::guard::can_fail;

/// How many parts a filter's conditions may have in all once they have taken in a projection's expressions.
const MOST_INLINED_NODES: usize = 64;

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
    if let Some(kept) = keep_growing_conditions(&plan)? {
        return Ok(kept);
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

/// `eliminate_outer_join` copies the expressions of every projection below a filter into it, in search of a join.
pub(super) fn near_a_join(rule: &Rule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    const MOST_STEPS: usize = 4;
    let steps = std::iter::successors(Some(&plan), |step| step.inputs().pop());
    match steps.take(MOST_STEPS).any(|step| matches!(step, LogicalPlan::Join(_))) {
        true => rule.rewrite(plan, config),
        false => Ok(Transformed::no(plan)),
    }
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

/// To pass a projection, a condition takes a copy of its expression for each mention of a column, and so may double at
/// each one. Past a limit such conditions stay where they are. So do those that can fail, which the others may guard.
fn keep_growing_conditions(plan: &LogicalPlan) -> Result<Option<Transformed<LogicalPlan>>> {
    let mut conditions = Vec::new();
    let mut input = plan;
    while let LogicalPlan::Filter(filter) = input {
        conditions.splice(..0, split_conjunction(&filter.predicate));
        input = &filter.input;
    }
    let LogicalPlan::Projection(projection) = input else { return Ok(None) };
    let grows = |condition: &Expr| inlined_size(condition, projection) > size(condition);
    let growing = conditions.iter().filter(|condition| grows(condition));
    if growing.map(|condition| inlined_size(condition, projection)).sum::<usize>() <= MOST_INLINED_NODES {
        return Ok(None);
    }
    let stays = |condition: &Expr| grows(condition) || can_fail(condition) || condition.is_volatile();
    let (kept, movable): (Vec<_>, Vec<_>) = conditions.into_iter().cloned().partition(stays);
    let (Some(kept), Some(movable)) = (conjunction(kept), conjunction(movable)) else {
        return Ok(Some(Transformed::no(plan.clone())));
    };
    let below = LogicalPlan::Filter(Filter::try_new(movable, Arc::new(input.clone()))?);
    Ok(Some(Transformed::yes(LogicalPlan::Filter(Filter::try_new(kept, Arc::new(below))?))))
}

/// How many parts an expression has, but for literals.
pub(super) fn size(expr: &Expr) -> usize {
    weight(expr, |part| usize::from(!matches!(part, Expr::Literal(..) | Expr::Alias(_))))
}

fn inlined_size(condition: &Expr, projection: &Projection) -> usize {
    let definition = |part: &Expr| projection.expr.get(projection.schema.maybe_index_of_column(part.try_as_col()?)?);
    size(condition) + weight(condition, |part| definition(part).map_or(0, |expr| size(expr).saturating_sub(1)))
}

fn weight(expr: &Expr, of_part: impl Fn(&Expr) -> usize) -> usize {
    let mut total = 0;
    let counted = expr.apply(|part| {
        total += of_part(part);
        Ok(TreeNodeRecursion::Continue)
    });
    counted.map_or(0, |_| total)
}
