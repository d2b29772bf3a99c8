//! The ways in: plan a statement, or run it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::compute::concat_batches;
use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, TableReference};
use datafusion::dataframe::DataFrame;
use datafusion::datasource::{empty::EmptyTable, provider_as_source};
use datafusion::execution::context::{SQLOptions, SessionContext};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DdlStatement, DropTable, LogicalPlan, LogicalPlanBuilder, SetVariable};
use inlet_error::{Error, Result};
use inlet_sql::{Bindings, Piece, Statement, Substitution};
use sqlparser::ast::Expr;

use crate::effect::Effect;
use crate::session::Session;
use crate::settings::SUBSTITUTE;
use crate::{rows, statements};

/// The values of a script's parameters, which it reaches as `:name` or `${name}`.
pub type Parameters = HashMap<String, String>;

/// How often a statement is planned again after losing a race.
const MAX_ATTEMPTS: u32 = 50;

pub(crate) struct Binding<'a>(pub &'a Session, pub &'a Parameters);

impl Bindings for Binding<'_> {
    fn parameter(&self, name: &str) -> Option<String> {
        let setting =
            || self.0.settings.get(name).filter(|_| self.is_in_pipeline() && !inlet_secret::is_secret_key(name));
        self.1.get(name).map(String::as_str).or_else(setting).map(str::to_owned)
    }

    fn substitutes(&self) -> bool {
        !self.0.settings.is(SUBSTITUTE, "false")
    }

    fn substitution(&self, name: &str) -> Result<Option<Substitution>> {
        match (self.1.get(name), self.0.settings.substitution(name)) {
            (Some(parameter), _) => Ok(Some(Substitution::text(parameter))),
            (None, Some(_)) if inlet_secret::is_secret_key(name) => Err(Error::request(
                "INVALID_SQL_ARG",
                format!("The setting {name} may be a secret, so it is not put into SQL. Give it as a parameter."),
            )),
            (None, setting) => Ok(setting.cloned()),
        }
    }

    fn max_depth(&self) -> usize {
        self.0.settings.max_depth()
    }

    fn is_in_pipeline(&self) -> bool {
        self.0.stand_ins.is_some()
    }

    fn evaluate(&self, constant: &Expr) -> Result<String> {
        let value = self.0.binder().constant(constant, Some(&DataType::Utf8), "The argument of IDENTIFIER")?;
        value
            .try_as_str()
            .flatten()
            .map(str::to_owned)
            .ok_or_else(|| Error::request("NOT_A_CONSTANT_STRING", "The argument of IDENTIFIER is NULL."))
    }
}

/// Plans a statement, and changes nothing. Executing the result does what the statement says, once.
pub async fn plan(
    context: &SessionContext,
    piece: Piece<'_>,
    parameters: &Parameters,
    options: SQLOptions,
) -> Result<DataFrame> {
    let session = Session { origin: piece.origin, ..Session::new(context)? };
    let statement = piece.parse(&Binding(&session, parameters))?;
    check_allowed(&statement, options)?;
    let plan = statements::plan(&session, &statement).await?;
    session.frame(plan)
}

/// Runs a statement. A query is only planned, and runs when its result is asked for; anything else is done on return.
/// A write that loses a race with another, or a worker whose rows it has taken, is planned again.
pub async fn run(
    context: &SessionContext,
    piece: Piece<'_>,
    parameters: &Parameters,
    options: SQLOptions,
) -> Result<DataFrame> {
    let mut attempts = 0;
    loop {
        match async { execute(plan(context, piece, parameters, options).await?).await }.await {
            Err(error) if should_retry(&error, &mut attempts).await => {}
            done => return done,
        }
    }
}

/// Waits a little, if it is worth planning again.
pub(crate) async fn should_retry(error: &Error, attempts: &mut u32) -> bool {
    *attempts += 1;
    let is_worth_it = matches!(error.class(), "CONCURRENT_WRITE" | "WORKER_LOST") && *attempts < MAX_ATTEMPTS;
    if is_worth_it {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(0..10 * u64::from(*attempts)))).await;
    }
    is_worth_it
}

pub(crate) async fn execute(planned: DataFrame) -> Result<DataFrame> {
    if Effect::of(planned.logical_plan()).is_none() {
        return Ok(planned);
    }
    let schema = Arc::clone(planned.schema().inner());
    let (state, _) = planned.clone().into_parts();
    Ok(DataFrame::new(state, rows::plan(concat_batches(&schema, &planned.collect().await?)?)?))
}

/// Does what `SET key = value` does.
pub fn set(context: &SessionContext, key: &str, value: &str) -> Result<()> {
    statements::set(&Session::new(context)?, key, Substitution::text(value))
}

/// Like [`set`], and `RESET` goes back to this value.
pub fn start_with(context: &SessionContext, key: &str, value: &str) -> Result<()> {
    set(context, key, value)?;
    Session::new(context)?.update(|settings| {
        settings.start_with(key);
        Ok(())
    })
}

/// The tables and views that a one-part name can mean.
pub async fn table_names(context: &SessionContext) -> Result<Vec<String>> {
    let session = Session::new(context)?;
    let stored = session.list(Some(&session.settings.home.namespace())).await?;
    Ok(stored.into_iter().chain(session.settings.views.keys().cloned()).collect())
}

/// `SQLOptions` judges only DataFusion's own plans, so it is shown one of the same kind as the statement.
fn check_allowed(statement: &Statement, options: SQLOptions) -> Result<()> {
    use Statement::*;
    let (kind, stand_in) = match statement {
        Explain { statement, .. } => return check_allowed(statement, options),
        Query(_) | ShowSettings(_) | Show(_) | ShowTable(..) | ShowFunctions(_) | Describe(_) | DescribeQuery(_) => {
            return Ok(());
        }
        Insert(_) | CopyInto(_) | Modify(_) | Merge(_) | Upkeep(..) | Refresh { .. } => {
            let target = provider_as_source(Arc::new(EmptyTable::new(rows::schema([]))));
            (
                "DML",
                LogicalPlanBuilder::insert_into(
                    LogicalPlanBuilder::empty(false).build()?,
                    "t",
                    target,
                    InsertOp::Append,
                )?
                .build()?,
            )
        }
        CreateNamespace(_)
        | CreateTable(_)
        | CreateView(_)
        | CreateVolume { .. }
        | Drop(_)
        | Alter(_)
        | CreateDataset(_)
        | CreateFlow { .. }
        | CreateSink { .. } => (
            "DDL",
            LogicalPlan::Ddl(DdlStatement::DropTable(DropTable {
                name: TableReference::bare("t"),
                if_exists: true,
                schema: Arc::new(DFSchema::empty()),
            })),
        ),
        Set { .. } | Reset(_) | UseCatalog(_) | UseSchema(_) | Declare(_) | SetVariables(_) | DropVariable { .. } => (
            "session statements",
            LogicalPlan::Statement(datafusion::logical_expr::Statement::SetVariable(SetVariable {
                variable: String::new(),
                value: String::new(),
            })),
        ),
    };
    options
        .verify_plan(&stand_in)
        .map_err(|_| Error::request("STATEMENT_NOT_ALLOWED", format!("This session's SQLOptions do not allow {kind}.")))
}
