//! Guards around the rules of DataFusion's optimizer that can change a result.

mod in_lists;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{NullEquality, Result};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, JoinType, LogicalPlan, Operator, binary_expr};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use self::in_lists::{with_labels, without_labels};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;
type Rewritten = Result<Transformed<LogicalPlan>>;

#[derive(Debug)]
struct Guarded {
    rule: Rule,
    run: fn(&Rule, LogicalPlan, &dyn OptimizerConfig) -> Rewritten,
}

/// Puts a guard around each of DataFusion's rules that needs one.
pub fn guard_optimizer_rules(rules: &mut [Rule]) {
    for rule in rules {
        let run = match rule.name() {
            "simplify_expressions" => simplify_step,
            "push_down_filter" => push_down_filter,
            _ => continue,
        };
        *rule = Arc::new(Guarded { rule: Arc::clone(rule), run });
    }
}

impl OptimizerRule for Guarded {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
        (self.run)(&self.rule, plan, config)
    }
}

fn simplify_step(rule: &Rule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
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

/// Moves each join key that has become a constant to the join's filter. The rule that reorders inner joins would drop it.
fn without_constant_keys(mut plan: LogicalPlan) -> LogicalPlan {
    if let LogicalPlan::Join(join) = &mut plan
        && join.join_type == JoinType::Inner
    {
        let equals = match join.null_equality {
            NullEquality::NullEqualsNothing => Operator::Eq,
            NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
        };
        let constant = join.on.extract_if(.., |(left, right)| !(left.any_column_refs() && right.any_column_refs()));
        let conditions = constant.map(|(left, right)| binary_expr(left, equals, right));
        join.filter = conjunction(join.filter.take().into_iter().chain(conditions));
    }
    plan
}

/// The rule takes `2 = x AND x = 2` for a contradiction, and may keep the weaker of `x >= 2` and `2 < x`. So each literal
/// goes to the right, in a filter and in those directly below that the rule merges with it.
fn push_down_filter(rule: &Rule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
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
