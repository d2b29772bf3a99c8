//! The guard around `common_sub_expression_eliminate`.

use std::collections::HashSet;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::OptimizerConfig;

use super::logical::{Rewritten, Rule};

/// Two window calls may come to be the same once they are simplified. The rule would move them into a projection.
pub(super) fn unless_windows_repeat(rule: &Rule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    let mut calls = HashSet::new();
    let walk = plan.apply_with_subqueries(|step| {
        let LogicalPlan::Window(window) = step else { return Ok(TreeNodeRecursion::Continue) };
        let are_new = window.window_expr.iter().all(|call| calls.insert(call.clone().unalias_nested().data));
        Ok(if are_new { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
    })?;
    if walk == TreeNodeRecursion::Stop { Ok(Transformed::no(plan)) } else { rule.rewrite(plan, config) }
}
