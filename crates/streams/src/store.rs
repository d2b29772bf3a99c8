//! Stores a flow's rows.

use futures::future::BoxFuture;
use inlet_binder::assign::{Assignment, by_name};
use inlet_binder::{BindExt, BoundRelation};
use inlet_error::{Error, Result};
use inlet_functions::CastMode;
use inlet_session::Session;
use inlet_table::{Definition, Layout, Written, write_rows};

/// Stores rows whose columns are matched with a table's by name.
pub(crate) fn store_by_name<'f>(
    session: &'f Session,
    rows: BoundRelation,
    definition: &'f Definition,
    layout: &'f Layout,
) -> BoxFuture<'f, Result<Written>> {
    Box::pin(async move {
        let values = by_name(&rows, definition, |name| Error::internal(format!("no place for {name}")))?;
        let prepared =
            session.binder().prepare(Assignment::new(definition, rows.plan, values, CastMode::StoreByName))?;
        let plan = session.frame(prepared.plan)?.create_physical_plan().await?;
        write_rows(layout, prepared.rules, plan, session.state.task_ctx()).await
    })
}
