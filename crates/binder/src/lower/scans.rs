//! Finds what a plan reads.

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use inlet_error::Result;
use inlet_files::FileTable;

/// Each scan of files or of a table of ours, those of subqueries too.
pub fn file_scans(plan: &LogicalPlan) -> Result<Vec<(TableScan, FileTable)>> {
    let mut scans = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(provider) = source_as_provider(&scan.source)
            && let Some(files) = provider.downcast_ref::<FileTable>()
        {
            scans.push((scan.clone(), files.clone()));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(scans)
}
