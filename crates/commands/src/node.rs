//! The plan node for a statement that changes something.

mod exec;
mod interrupt;
mod memory;
mod planner;

use std::any::Any;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{self, AtomicBool};

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use datafusion::physical_plan::{ExecutionPlan, collect, execute_stream};
use futures::future::BoxFuture;
use inlet_error::{Error, Result};
use inlet_session::Session;

pub use self::planner::{CommandPlanner, WrappingPlanner};

/// A command under way.
pub type Execution<'f> = BoxFuture<'f, Result<Option<RecordBatch>>>;

/// What a statement will do, as planning found it out.
pub trait Command: Any + Send + Sync {
    /// What `EXPLAIN` calls it.
    fn name(&self) -> &'static str {
        std::any::type_name::<Self>().rsplit("::").next().unwrap_or_default()
    }

    /// What `EXPLAIN` says of it. Never a secret.
    fn details(&self) -> String;

    /// The columns of its result.
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::empty())
    }

    /// Does it, and gives any rows of its result. It has an `input` if its node has.
    // With `async_trait` the compiler proves for each command anew that plans are `Send`, which takes minutes.
    fn execute<'f>(&'f self, session: &'f Session, input: Option<Input>) -> Execution<'f>;
}

/// The rows that a command consumes, ready to be executed.
pub struct Input {
    /// Their plan.
    pub plan: Arc<dyn ExecutionPlan>,
    /// What it runs in.
    pub task: Arc<TaskContext>,
}

impl Input {
    pub(crate) async fn collect(self) -> Result<Vec<RecordBatch>> {
        Ok(collect(self.plan, self.task).await?)
    }

    pub(crate) fn stream(self) -> Result<SendableRecordBatchStream> {
        Ok(execute_stream(self.plan, self.task)?)
    }
}

/// A statement that has nothing to do, such as `DROP TABLE IF EXISTS` of no table.
pub struct NoOp {
    /// Why not.
    pub reason: String,
}

impl Command for NoOp {
    fn details(&self) -> String {
        self.reason.clone()
    }

    fn execute<'f>(&'f self, _: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move { Ok(None) })
    }
}

/// A command and the operation that planned it. It holds the state that it was planned against, so it runs only once.
struct Planned {
    command: Box<dyn Command>,
    session: Session,
    /// The input, before any optimizer saw it.
    bound_input: Option<LogicalPlan>,
    has_run: AtomicBool,
}

impl Planned {
    async fn run(&self, input: Option<Input>) -> Result<RecordBatch> {
        if self.has_run.swap(true, atomic::Ordering::Relaxed) {
            let message = format!("This plan has already run ({self}). Plan the statement again.");
            return Err(Error::request("PLAN_ALREADY_RUN", message));
        }
        let result = self.command.execute(&self.session, input).await?;
        Ok(result.unwrap_or_else(|| RecordBatch::new_empty(self.command.schema())))
    }
}

impl fmt::Display for Planned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.command.name(), self.command.details())
    }
}

/// The logical extension node that holds a [`Command`].
#[derive(Clone)]
pub struct CommandNode {
    planned: Arc<Planned>,
    schema: DFSchemaRef,
    input: Option<LogicalPlan>,
}

impl CommandNode {
    /// The plan of a command that may consume the rows of `input`.
    #[doc(hidden)]
    pub fn plan(session: &Session, command: impl Command, input: Option<LogicalPlan>) -> Result<LogicalPlan> {
        let schema = Arc::new(DFSchema::try_from(command.schema())?);
        let planned = Planned {
            command: Box::new(command),
            session: session.clone(),
            bound_input: input.clone(),
            has_run: AtomicBool::new(false),
        };
        Ok(LogicalPlan::Extension(Extension { node: Arc::new(Self { planned: Arc::new(planned), schema, input }) }))
    }

    /// The command that executing a plan carries out, as that of `EXPLAIN ANALYZE` does too.
    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::Analyze(analyze) => Self::of(&analyze.input),
            step => Self::at(step),
        }
    }

    /// The node that a step is, if it is a command.
    fn at(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
            _ => None,
        }
    }

    /// Its command, if that is a `C`.
    pub fn command<C: Command>(&self) -> Option<&C> {
        (self.planned.command.as_ref() as &dyn Any).downcast_ref()
    }
}

impl UserDefinedLogicalNodeCore for CommandNode {
    fn name(&self) -> &str {
        self.planned.command.name()
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.input.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.planned, f)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> datafusion::common::Result<Self> {
        Ok(Self { planned: Arc::clone(&self.planned), schema: Arc::clone(&self.schema), input: inputs.pop() })
    }
}

impl fmt::Debug for CommandNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_for_explain(f)
    }
}

impl PartialEq for CommandNode {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.planned, &other.planned) && self.input == other.input
    }
}

impl Eq for CommandNode {}

impl PartialOrd for CommandNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl Hash for CommandNode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.planned.command.name(), &self.input).hash(state);
    }
}
