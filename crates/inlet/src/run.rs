//! The way from a statement to its result.

use std::sync::Arc;

use datafusion::arrow::compute::concat_batches;
use datafusion::dataframe::DataFrame;
use datafusion::logical_expr::{ExplainFormat, ExplainOption, LogicalPlan, LogicalPlanBuilder};
use futures::future::BoxFuture;
use inlet_binder::{BindExt, rows};
use inlet_commands::{CommandNode, Retries, permission_for};
use inlet_error::Result;
use inlet_plan::Statement;
use inlet_session::Session;

/// Plans a statement, and changes nothing. Executing the result does what the statement says, once.
pub(crate) async fn plan(session: &Session, statement: &Statement) -> Result<DataFrame> {
    permission_for(statement).map_or(Ok(()), |permission| session.require_permission(permission))?;
    session.frame(logical_plan(session, statement).await?)
}

/// Boxed, since each crate that awaits a bare future compiles all of it again.
#[inline(never)]
fn logical_plan<'a>(session: &'a Session, statement: &'a Statement) -> BoxFuture<'a, Result<LogicalPlan>> {
    match statement {
        Statement::Explain { analyze, verbose, statement } => Box::pin(async {
            let options = ExplainOption::default().with_analyze(*analyze).with_verbose(*verbose);
            let explained = LogicalPlanBuilder::new(logical_plan(session, statement).await?);
            Ok(explained.explain_option_format(options.with_format(ExplainFormat::Indent))?.build()?)
        }),
        Statement::CreateDataset(create) => Box::pin(inlet_streams::plan_create(session, create)),
        Statement::Refresh { name, is_full } => Box::pin(inlet_streams::plan_refresh(session, name, *is_full)),
        _ => inlet_commands::plan(session, statement),
    }
}

/// Runs the statement that `begin` gives. A query is only planned; anything else is done on return. A write that loses
/// a race with another, or a worker whose rows it has taken, is begun again.
pub(crate) async fn run(mut begin: impl FnMut() -> Result<(Session, Statement)>) -> Result<DataFrame> {
    let mut retries = Retries::default();
    loop {
        let (session, statement) = begin()?;
        match async { execute(plan(&session, &statement).await?).await }.await {
            Err(error) if retries.should_retry(&error).await => {}
            done => return done,
        }
    }
}

async fn execute(planned: DataFrame) -> Result<DataFrame> {
    if CommandNode::of(planned.logical_plan()).is_none() {
        return Ok(planned);
    }
    let schema = Arc::clone(planned.schema().inner());
    let (state, _) = planned.clone().into_parts();
    Ok(DataFrame::new(state, rows::plan(concat_batches(&schema, &planned.collect().await?)?)?))
}
