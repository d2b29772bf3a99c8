//! A hash join cannot spill, so a query with one that may not fit in memory is planned with sorting joins instead.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::{ExecutionPlan, StatisticsArgs, StatisticsContext};
use datafusion::physical_planner::PhysicalPlanner;

/// How many times its stored size a table may take as a hash table.
const GROWTH: usize = 16;

pub(super) async fn plan(
    planner: &dyn PhysicalPlanner,
    logical: &LogicalPlan,
    given: &dyn datafusion::catalog::Session,
) -> Result<Arc<dyn ExecutionPlan>> {
    let plan = planner.create_physical_plan(logical, given).await?;
    let limit = given.runtime_env().memory_pool.memory_limit();
    let (MemoryLimit::Finite(limit), Some(state)) = (limit, given.as_any().downcast_ref::<SessionState>()) else {
        return Ok(plan);
    };
    let is_too_large = |join: &HashJoinExec| bytes_read(join.left()).saturating_mul(GROWTH) > limit;
    if !plan.exists(|node| Ok(node.downcast_ref().is_some_and(is_too_large)))? {
        return Ok(plan);
    }
    let mut state = state.clone();
    let options = state.config_mut().options_mut();
    // DataFusion sorts for a join only if there are partitions.
    (options.optimizer.prefer_hash_join, options.execution.target_partitions) =
        (false, options.execution.target_partitions.max(2));
    planner.create_physical_plan(logical, &state).await
}

fn bytes_read(plan: &Arc<dyn ExecutionPlan>) -> usize {
    if !plan.children().is_empty() {
        return plan.children().into_iter().map(bytes_read).fold(0, usize::saturating_add);
    }
    let statistics = StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new());
    statistics.ok().and_then(|statistics| statistics.total_byte_size.get_value().copied()).unwrap_or(0)
}
