//! The guard around `simplify_expressions`.

use datafusion::common::tree_node::{TransformedResult, TreeNode};
use datafusion::common::{NullEquality, Result};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Operator, binary_expr};
use datafusion::optimizer::OptimizerConfig;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

use super::in_lists::{with_labels, without_labels};
use super::logical::{Rewritten, Rule};

pub(super) fn simplify_step(rule: &Rule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    let plan = plan.map_expressions(with_labels)?;
    let simplified = rule.rewrite(plan.data, config)?.update_data(without_constant_keys);
    if !plan.transformed {
        return Ok(simplified);
    }
    // An aggregate may have become several steps.
    simplified.map_data(|plan| plan.transform_down(|step| step.map_expressions(without_labels)).data())
}

pub(crate) fn simplify(simplifier: &ExprSimplifier, expr: Expr) -> Result<Expr> {
    without_labels(simplifier.simplify(with_labels(expr)?.data)?).data()
}

/// Moves each join key that has become a constant to the join's filter. The rule that reorders inner joins would drop
/// it.
fn without_constant_keys(mut plan: LogicalPlan) -> LogicalPlan {
    if let LogicalPlan::Join(join) = &mut plan
        && join.join_type == JoinType::Inner
    {
        let equals = key_operator(join.null_equality);
        let constant = join.on.extract_if(.., |(left, right)| !(left.any_column_refs() && right.any_column_refs()));
        let conditions = constant.map(|(left, right)| binary_expr(left, equals, right));
        join.filter = conjunction(join.filter.take().into_iter().chain(conditions));
    }
    plan
}

/// The operator with which a join compares its keys.
pub fn key_operator(null_equality: NullEquality) -> Operator {
    match null_equality {
        NullEquality::NullEqualsNothing => Operator::Eq,
        NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
    }
}
