//! The last step of planning: from a bound plan to one that DataFusion runs as it stands.
//!
//! Subqueries that depend on the row around them become joins, and rows that must be computed only once become a table.
//! A plan that the host has made stands under an alias, which the binder gives nothing else, and is left alone.

mod decorrelate;
mod outer_references;
mod scans;
mod shared;
mod shared_table;
mod subqueries;

use std::sync::Arc;

use datafusion::execution::context::SessionState;
use datafusion::logical_expr::LogicalPlan;
use inlet_error::Result;

pub(crate) use self::outer_references::is_correlated;
pub use self::scans::{file_scans, may_differ};
pub use self::shared::is_shared;
pub(crate) use self::shared::{SharedId, is_large, is_random, may_vary, repeated, shared};
pub(crate) use self::subqueries::{is_one_row, repeatable};

pub(crate) fn lower(plan: LogicalPlan, state: &Arc<SessionState>) -> Result<LogicalPlan> {
    shared::resolve(subqueries::into_joins(plan)?, state)
}
