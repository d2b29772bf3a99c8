//! The guard around `optimize_projections`.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::{Limit, LogicalPlan};
use datafusion::optimizer::OptimizerConfig;

use super::filters::size;
use super::logical::{Rewritten, Rule};

/// How many parts an expression may gain from the projections that are merged into its own.
const MOST_MERGED_NODES: usize = 32;

/// The rule merges a chain of projections into one, in a time that grows with the fourth power of its length. So while
/// it runs, a limit that limits nothing stands between the parts of a long chain.
pub(super) fn merge_short_chains(rule: &Rule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    let mut nodes_below = 0;
    let plan = plan.transform_up(|step| {
        let LogicalPlan::Projection(mut projection) = step else {
            nodes_below = 0;
            return Ok(Transformed::no(step));
        };
        let own_nodes = projection.expr.iter().map(size).max().unwrap_or(0).saturating_sub(1);
        let is_cut = own_nodes > 0 && nodes_below > MOST_MERGED_NODES;
        if is_cut {
            projection.input = Arc::new(LogicalPlan::Limit(Limit { skip: None, fetch: None, input: projection.input }));
            nodes_below = 0;
        }
        nodes_below += own_nodes;
        Ok(Transformed::new_transformed(LogicalPlan::Projection(projection), is_cut))
    })?;
    let merged = rule.rewrite(plan.data, config)?;
    if !plan.transformed {
        return Ok(merged);
    }
    let without_cut = |step| match step {
        LogicalPlan::Limit(Limit { skip: None, fetch: None, input }) => {
            Ok(Transformed::yes(Arc::unwrap_or_clone(input)))
        }
        other => Ok(Transformed::no(other)),
    };
    merged.map_data(|plan| plan.transform_up(without_cut).data())
}
