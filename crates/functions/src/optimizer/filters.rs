//! The guards around the rules that move filters.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Projection, binary_expr};
use datafusion::optimizer::OptimizerConfig;

use super::logical::{Rewritten, Rule};
use crate::guard::can_fail;
use crate::inspect::inspects;

/// How many parts a filter's conditions may have in all once they have taken in a projection's expressions.
const MOST_INLINED_NODES: usize = 64;

/// The rule takes `2 = x AND x = 2` for a contradiction, and may keep the weaker of `x >= 2` and `2 < x`. So each
/// literal goes to the right, in a filter and in those directly below that the rule merges with it.
pub(super) fn push_down_filter(rule: &Rule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    let (conditions, input) = stacked_conditions(&plan);
    if !conditions.is_empty() && (is_total(input) || inspects(input)) {
        return Ok(Transformed::no(plan));
    }
    // The rule would draw a random value once for each row below a join, not for each that the join makes.
    if conditions.iter().any(|condition| condition.is_volatile()) {
        return keep_in_place(&plan, Expr::is_volatile);
    }
    if let LogicalPlan::Projection(projection) = input
        && grow_too_much(&conditions, projection)
    {
        // A condition that stays may guard one that can fail.
        return keep_in_place(&plan, |condition| grows(condition, projection) || can_fail(condition));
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

/// The conditions of a filter and of those directly below it, which the rule merges, and the step below them all.
fn stacked_conditions(plan: &LogicalPlan) -> (Vec<&Expr>, &LogicalPlan) {
    let mut conditions = Vec::new();
    let mut input = plan;
    while let LogicalPlan::Filter(filter) = input {
        conditions.splice(..0, split_conjunction(&filter.predicate));
        input = &filter.input;
    }
    (conditions, input)
}

/// The rule would move a condition that names no column below such an aggregate, which has its total even of no rows.
fn is_total(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Aggregate(aggregate) if matches!(aggregate.group_expr[..], [] | [Expr::GroupingSet(_)]))
}

/// Keeps some conditions where they are. The others get a filter of their own, which the rule comes to next.
fn keep_in_place(plan: &LogicalPlan, stays: impl Fn(&Expr) -> bool) -> Rewritten {
    let (conditions, input) = stacked_conditions(plan);
    let (kept, movable): (Vec<_>, Vec<_>) = conditions.into_iter().cloned().partition(stays);
    let (Some(kept), Some(movable)) = (conjunction(kept), conjunction(movable)) else {
        return Ok(Transformed::no(plan.clone()));
    };
    let below = LogicalPlan::Filter(Filter::try_new(movable, Arc::new(input.clone()))?);
    Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(kept, Arc::new(below))?)))
}

/// To pass a projection, a condition takes a copy of its expression for each mention of a column, and so may double at
/// each one.
fn grow_too_much(conditions: &[&Expr], projection: &Projection) -> bool {
    let growing = conditions.iter().filter(|condition| grows(condition, projection));
    growing.map(|condition| inlined_size(condition, projection)).sum::<usize>() > MOST_INLINED_NODES
}

fn grows(condition: &Expr, projection: &Projection) -> bool {
    inlined_size(condition, projection) > size(condition)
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
