//! The guards around the rules about joins.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, NullEquality, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, Join, JoinType, LogicalPlan};
use datafusion::optimizer::OptimizerConfig;

use super::logical::{Rewritten, Rule};
use crate::{EvalContext, Typed};

/// The rule would add `a = b` to the keys of a join in which NULL matches NULL, so such a join gets no more keys.
/// A join that sorts cannot compare nested values or intervals, so such keys become bytes.
pub(super) fn extract_join_keys(rule: &Rule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    let with_keys = match plan {
        LogicalPlan::Join(Join { null_equality: NullEquality::NullEqualsNull, .. }) => Transformed::no(plan),
        _ => rule.rewrite(plan, config)?,
    };
    with_keys.transform_data(|mut plan| {
        let mut is_changed = false;
        if let LogicalPlan::Join(join) = &mut plan {
            for (left, right) in &mut join.on {
                if let (Some(own), Some(other)) =
                    (as_bytes(left, join.left.schema())?, as_bytes(right, join.right.schema())?)
                {
                    (*left, *right) = (own, other);
                    is_changed = true;
                }
            }
        }
        Ok(Transformed::new_transformed(plan, is_changed))
    })
}

/// The rule takes `a = b` to be true above a join on those keys, which it is not where NULL has matched NULL.
pub(super) fn unless_nulls_match(rule: &Rule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    let matches_nulls = |step: &LogicalPlan| {
        Ok(matches!(
            step,
            LogicalPlan::Join(Join { join_type: JoinType::Inner, null_equality: NullEquality::NullEqualsNull, .. })
        ))
    };
    if plan.exists(matches_nulls)? { Ok(Transformed::no(plan)) } else { rule.rewrite(plan, config) }
}

fn as_bytes(key: &Expr, schema: &DFSchema) -> Result<Option<Expr>> {
    let data_type = key.get_type(schema)?;
    if !matches!(data_type, DataType::List(_) | DataType::Struct(_) | DataType::Interval(_) | DataType::Duration(_)) {
        return Ok(None);
    }
    Ok(Some(EvalContext::default().call("sort_key", vec![Typed::new(key.clone(), data_type)])?.expr))
}

/// `eliminate_join` calls itself for each step of a plan, with no care for the stack.
pub(super) fn unless_deep(rule: &Rule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    const MOST_LEVELS: usize = 64;
    let mut level = vec![&plan];
    for _ in 0..MOST_LEVELS {
        level = level.into_iter().flat_map(LogicalPlan::inputs).collect();
    }
    if level.is_empty() { rule.rewrite(plan, config) } else { Ok(Transformed::no(plan)) }
}
