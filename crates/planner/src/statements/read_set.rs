//! The rows of its table that an `UPDATE`, `DELETE` or `MERGE` looks at. Others may be appended while it runs.

use std::sync::Arc;

use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use inlet_error::Result;
use inlet_files::SourceFile;
use inlet_table::Table;

use super::write::scans_of;
use crate::session::Session;

pub(crate) struct ReadSet {
    pub table: Arc<dyn Table>,
    /// As it was bound.
    pub plan: LogicalPlan,
}

impl ReadSet {
    /// False only if the statement would have done the same had the table had these files too.
    pub async fn may_include(&self, session: &Session, files: Vec<SourceFile>) -> bool {
        !files.is_empty() && self.includes(session, files).await.unwrap_or(true)
    }

    /// The filters that the optimizer gives the table's scan are those that every row of interest passes.
    async fn includes(&self, session: &Session, files: Vec<SourceFile>) -> Result<bool> {
        let optimized = session.frame(self.plan.clone())?.into_optimized_plan()?;
        let scans = scans_of(&optimized, self.table.as_ref())?;
        let ([(scan, table)], 1) = (&scans[..], scans_of(&self.plan, self.table.as_ref())?.len()) else {
            return Ok(true);
        };
        let appended = provider_as_source(Arc::new(table.clone().with_files(files)));
        let rows = LogicalPlanBuilder::scan(scan.table_name.clone(), appended, None)?;
        let passing = scan.filters.iter().cloned().try_fold(rows, LogicalPlanBuilder::filter)?;
        Ok(session.frame(passing.limit(0, Some(1))?.build()?)?.count().await? > 0)
    }
}
