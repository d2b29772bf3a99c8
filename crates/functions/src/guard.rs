//! Spark evaluates the right side of `AND` and `OR` only where the left leaves the answer open, and people rely on it:
//! `x <> 0 AND 1 / x > 2`. DataFusion evaluates both sides, so whatever can fail is put inside a `CASE`.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Case, Expr, Filter, LogicalPlan, Operator, lit};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::Typed;
use crate::kernel::Kernel;

pub(crate) fn can_fail(expr: &Expr) -> bool {
    expr.exists(|expr| Ok(Kernel::of(expr).is_some_and(|kernel| kernel.is_fallible))).unwrap_or(true)
}

/// Whether some row makes an expression fail. A constant such as `1 + 10` is tried.
pub fn can_fail_for_a_row(expr: &Expr) -> bool {
    let mut fails = false;
    let visit = |part: &Expr| {
        let Some(kernel) = Kernel::of(part).filter(|kernel| kernel.is_fallible) else {
            return Ok(TreeNodeRecursion::Continue);
        };
        fails = part.any_column_refs() || Typed::new(part.clone(), kernel.result.clone()).constant("").is_err();
        Ok(if fails { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Jump })
    };
    expr.apply(visit).is_err() || fails
}

/// Whether an expression draws no random value and has no subquery.
pub fn depends_only_on_row(expr: &Expr) -> bool {
    let is_subquery = |part: &Expr| Ok(matches!(part, Expr::Exists(_) | Expr::InSubquery(_) | Expr::ScalarSubquery(_)));
    !expr.is_volatile() && !expr.exists(is_subquery).unwrap_or(true)
}

/// The conditions that every arm of a guarded `OR` has, and that are safe to test on their own. One may join two tables.
pub fn implied_by(condition: &Expr) -> Vec<Expr> {
    let arms = operands(condition, Operator::Or);
    let has_guard = condition.exists(|part| Ok(unguarded(part).is_some())).unwrap_or(false);
    let ([first, others @ ..], true) = (&arms[..], has_guard && arms.len() > 1) else { return Vec::new() };
    let others: Vec<_> = others.iter().map(|arm| operands(arm, Operator::And)).collect();
    let is_safe = |part: &Expr| !can_fail(part) && depends_only_on_row(part);
    let shared = operands(first, Operator::And).into_iter().filter(|part| others.iter().all(|arm| arm.contains(part)));
    shared.filter(|part| is_safe(part)).cloned().collect()
}

/// What a [`junction`] was made of.
fn operands(condition: &Expr, operator: Operator) -> Vec<&Expr> {
    match unguarded(condition).unwrap_or(condition) {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if *op == operator => {
            [operands(left, operator), operands(right, operator)].concat()
        }
        _ => vec![condition],
    }
}

/// The plain form of a guarded [`junction`].
fn unguarded(condition: &Expr) -> Option<&Expr> {
    let Expr::Case(Case { expr: Some(_), when_then_expr: guards, else_expr: Some(plain) }) = condition else {
        return None;
    };
    let Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) = &**plain else { return None };
    let guarded = |(settles, answer): &(Box<Expr>, Box<Expr>)| match (&**settles, op) {
        (Expr::IsFalse(part), Operator::And) if **answer == lit(false) => Some((**part).clone()),
        (Expr::IsTrue(part), Operator::Or) if **answer == lit(true) => Some((**part).clone()),
        _ => None,
    };
    let parts = guards.iter().map(guarded).collect::<Option<_>>()?;
    (junction(parts, *op == Operator::And, true) == *condition).then_some(plain)
}

/// `AND` or `OR` of some conditions, in order. Without `is_guarded` they stay apart, for the optimizer to move.
pub fn junction(conditions: Vec<Expr>, is_and: bool, is_guarded: bool) -> Expr {
    if is_guarded && conditions.iter().skip(1).any(can_fail_for_a_row) && !conditions.iter().any(Expr::is_volatile) {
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
