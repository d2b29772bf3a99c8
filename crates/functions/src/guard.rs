//! Spark evaluates the right side of `AND` and `OR` only where the left leaves the answer open, and people rely on it:
//! `x <> 0 AND 1 / x > 2`. DataFusion evaluates both sides, so whatever can fail is put inside a `CASE`.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Case, Expr, Filter, LogicalPlan, lit};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::kernel::Kernel;

pub(crate) fn can_fail(expr: &Expr) -> bool {
    expr.exists(|expr| Ok(Kernel::of(expr).is_some_and(|kernel| kernel.is_fallible))).unwrap_or(true)
}

/// `AND` or `OR` of some conditions, in order. Without `is_guarded` they stay apart, for the optimizer to move.
pub fn junction(conditions: Vec<Expr>, is_and: bool, is_guarded: bool) -> Expr {
    if is_guarded && conditions.iter().skip(1).any(can_fail) && !conditions.iter().any(Expr::is_volatile) {
        // A NULL among the conditions shows only once none has settled the answer.
        let settles = conditions
            .iter()
            .map(|condition| if is_and { condition.clone().is_false() } else { condition.clone().is_true() });
        let otherwise = junction(conditions.clone(), is_and, false);
        return lazy_case(settles.map(|settles| (settles, lit(!is_and))), Some(otherwise));
    }
    let mut level = conditions;
    // A balanced tree keeps a long chain from being a deep one.
    while level.len() > 1 {
        let mut rest = level.into_iter();
        let join = |left: Expr, right| if is_and { left.and(right) } else { left.or(right) };
        level = std::iter::from_fn(|| Some(rest.next()).flatten().map(|left| rest.next().into_iter().fold(left, join)))
            .collect();
    }
    level.pop().unwrap_or(lit(is_and))
}

/// `CASE true WHEN condition THEN result ...`. The plain form would be simplified back into `AND` and `OR`.
pub fn lazy_case(branches: impl Iterator<Item = (Expr, Expr)>, otherwise: Option<Expr>) -> Expr {
    let branches = branches.map(|(condition, result)| (Box::new(condition), Box::new(result))).collect();
    Expr::Case(Case::new(Some(Box::new(lit(true))), branches, otherwise.map(Box::new)))
}

fn is_guarded(condition: &Expr) -> bool {
    matches!(condition, Expr::Case(case) if case.expr.is_some() && case.when_then_expr.first().is_some_and(|(_, then)| {
        then.as_literal().is_some_and(ScalarValue::is_null)
    }))
}

/// Guards the conditions of each filter once they have been pushed as far down as they go.
#[derive(Debug)]
pub struct GuardFallibleFilters;

impl OptimizerRule for GuardFallibleFilters {
    fn name(&self) -> &str {
        "guard_fallible_filters"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Filter(filter) = &plan else { return Ok(Transformed::no(plan)) };
        let (fallible, mut kept): (Vec<_>, Vec<_>) =
            split_conjunction_owned(filter.predicate.clone()).into_iter().partition(can_fail);
        if fallible.is_empty() || fallible.len() + kept.len() == 1 || fallible.iter().any(is_guarded) {
            return Ok(Transformed::no(plan));
        }
        let mut earlier: Vec<_> = kept.iter().filter(|condition| !condition.is_volatile()).cloned().collect();
        for condition in fallible {
            let skip = |earlier: &Expr| (earlier.clone().is_not_true(), lit(ScalarValue::Boolean(None)));
            kept.push(if earlier.is_empty() {
                condition.clone()
            } else {
                lazy_case(earlier.iter().map(skip), Some(condition.clone()))
            });
            earlier.extend((!condition.is_volatile()).then_some(condition));
        }
        Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(
            conjunction(kept).unwrap_or(lit(true)),
            Arc::clone(&filter.input),
        )?)))
    }
}
