//! Whether a query gives the right rows when it is run on each batch of its stream alone.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::logical_expr::LogicalPlan;
use inlet_binder::{file_scans, is_shared};
use inlet_error::{Error, Result};
use inlet_files::ScanReport;

/// The stream is the scan that has this `report`.
pub(super) fn check(plan: &LogicalPlan, report: &Arc<ScanReport>) -> Result<()> {
    let scans = |plan: &LogicalPlan| {
        file_scans(plan).map(|scans| scans.iter().filter(|(_, files)| files.reports_to(report)).count())
    };
    let mut node = plan;
    while !(matches!(node, LogicalPlan::TableScan(_)) && scans(node)? > 0) {
        let side = node
            .inputs()
            .into_iter()
            .position(|input| scans(input).is_ok_and(|count| count > 0))
            .ok_or_else(|| refused("A stream in a subquery"))?;
        match node {
            LogicalPlan::Projection(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Unnest(_) => {}
            _ if is_shared(node) => {}
            LogicalPlan::Join(join) => match (join.join_type, side) {
                (JoinType::Inner, _)
                | (JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti, 0)
                | (JoinType::Right, 1) => {}
                _ => return Err(refused("A join that keeps the rows of its other side")),
            },
            LogicalPlan::Aggregate(_) => return Err(refused("An aggregate")),
            LogicalPlan::Distinct(_) => return Err(refused("DISTINCT")),
            LogicalPlan::Window(_) => return Err(refused("A window function, or dropDuplicates,")),
            LogicalPlan::Limit(_) => return Err(refused("LIMIT")),
            LogicalPlan::Sort(_) => return Err(refused("ORDER BY")),
            _ => return Err(refused("UNION, or a stream in a subquery,")),
        }
        node = node.inputs()[side];
    }
    if scans(plan)? > 1 { Err(refused("Reading a stream twice")) } else { Ok(()) }
}

pub(super) fn refused(what: &str) -> Error {
    let message = format!(
        "{what} cannot be computed batch by batch, so a streaming query cannot have it. Use a materialized view, or a flow for each stream."
    );
    Error::request("STREAMING_QUERY_NOT_INCREMENTAL", message)
}
