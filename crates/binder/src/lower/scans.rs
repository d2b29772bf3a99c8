//! Finds what a plan reads.

use std::collections::{HashMap, HashSet};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use inlet_error::Result;
use inlet_files::FileTable;

use super::shared::{SharedId, repeated_rows};
use super::shared_table::SharedTable;
use super::{provider_of, recursion_behind};

/// Each scan of files or of a table of ours, those of subqueries too. One behind rows that have several uses is there
/// more than once.
pub fn file_scans(plan: &LogicalPlan) -> Result<Vec<(TableScan, FileTable)>> {
    let mut scans = Vec::new();
    let mut visits: HashMap<SharedId, usize> = HashMap::new();
    let mut plans = vec![plan.clone()];
    while let Some(plan) = plans.pop() {
        plan.apply_with_subqueries(|node| {
            scans.extend(file_scan(node));
            if let Some((id, rows)) = rows_behind(node) {
                let visits = visits.entry(id).or_default();
                *visits += 1;
                plans.extend((*visits <= 2).then_some(rows));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    Ok(scans)
}

/// Whether a plan reads a stream's batch.
pub(crate) fn reads_stream(plan: &LogicalPlan) -> Result<bool> {
    Ok(file_scans(plan)?.iter().any(|(_, files)| files.is_load()))
}

/// Whether two runs of a lowered plan may give different rows: it draws random values, or picks among rows that tie.
pub fn may_differ(plan: &LogicalPlan) -> Result<bool> {
    let mut seen = HashSet::new();
    let mut plans = vec![plan.clone()];
    while let Some(plan) = plans.pop() {
        if super::may_vary(&plan) {
            return Ok(true);
        }
        plan.apply_with_subqueries(|node| {
            plans.extend(rows_behind(node).and_then(|(id, rows)| seen.insert(id).then_some(rows)));
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    Ok(false)
}

fn file_scan(node: &LogicalPlan) -> Option<(TableScan, FileTable)> {
    let LogicalPlan::TableScan(scan) = node else { return None };
    let files = provider_of(node)?.downcast_ref::<FileTable>()?.clone();
    Some((scan.clone(), files))
}

/// The plan of the shared or recursive rows that a leaf reads, before or after lowering.
fn rows_behind(node: &LogicalPlan) -> Option<(SharedId, LogicalPlan)> {
    let of_table =
        || provider_of(node)?.downcast_ref::<SharedTable>().map(|table| (table.id.clone(), table.plan.clone()));
    repeated_rows(node)
        .map(|(id, rows)| (id.clone(), rows.clone()))
        .or_else(of_table)
        .or_else(|| recursion_behind(node))
}
