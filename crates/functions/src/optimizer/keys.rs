//! Takes from DataFusion what it believes about keys.
//!
//! To it, a key of one side of a join is a key of any grouping above that has it among its columns. Its rules would then
//! drop the other columns from an `ORDER BY` or `GROUP BY`, and leave out a `DISTINCT` or a join.

use std::sync::Arc;

use datafusion::common::FunctionalDependencies;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::logical::{Rewritten, Rule};

/// Rules that rely on keys. Any rule may bring the beliefs back, so [`ForgetKeys`] goes before each of these.
pub(super) const RELY_ON_KEYS: [&str; 3] = ["eliminate_join", "eliminate_duplicated_expr", "optimize_projections"];

#[derive(Debug)]
pub(super) struct ForgetKeys;

impl OptimizerRule for ForgetKeys {
    fn name(&self) -> &str {
        "forget_keys"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Rewritten {
        forget_keys(plan)
    }
}

/// `replace_distinct_aggregate` makes groupings, and so new keys, on its way up to the next `DISTINCT`.
pub(super) fn without_keys_below(rule: &Rule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    match plan {
        LogicalPlan::Distinct(_) => plan.transform_up(forget_keys)?.transform_data(|plan| rule.rewrite(plan, config)),
        other => rule.rewrite(other, config),
    }
}

fn forget_keys(mut plan: LogicalPlan) -> Rewritten {
    let schema = match &mut plan {
        LogicalPlan::Aggregate(step) => &mut step.schema,
        LogicalPlan::Projection(step) => &mut step.schema,
        LogicalPlan::Window(step) => &mut step.schema,
        LogicalPlan::Join(step) => &mut step.schema,
        LogicalPlan::SubqueryAlias(step) => &mut step.schema,
        LogicalPlan::Unnest(step) => &mut step.schema,
        LogicalPlan::Union(step) => &mut step.schema,
        _ => return Ok(Transformed::no(plan)),
    };
    let has_keys = !schema.functional_dependencies().is_empty();
    if has_keys {
        *schema = Arc::new(schema.as_ref().clone().with_functional_dependencies(FunctionalDependencies::empty())?);
    }
    Ok(Transformed::new_transformed(plan, has_keys))
}
