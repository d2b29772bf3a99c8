//! The plan node for a statement that changes something.

mod exec;
mod interrupt;
mod joins;

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use datafusion::physical_plan::ExecutionPlan;
use futures::FutureExt;
use futures::future::BoxFuture;
use inlet_error::{Error, Result};

pub use self::exec::{EffectPlanner, WrappingPlanner};

/// The rows that an effect consumes, ready to be executed.
pub(crate) struct Input {
    pub plan: Arc<dyn ExecutionPlan>,
    pub context: Arc<TaskContext>,
}

type Work = Box<dyn FnOnce(Option<Input>) -> BoxFuture<'static, Result<Option<RecordBatch>>> + Send>;

/// What a statement does. It holds the state that it was planned against, so it can be done only once.
struct Action {
    /// Never a secret.
    description: String,
    schema: SchemaRef,
    work: Mutex<Option<Work>>,
}

impl Action {
    async fn run(&self, input: Option<Input>) -> Result<RecordBatch> {
        let work = self.work.lock().unwrap_or_else(PoisonError::into_inner).take();
        let work = work.ok_or_else(|| {
            Error::request(
                "PLAN_ALREADY_RUN",
                format!("This plan has already run ({}). Plan the statement again.", self.description),
            )
        })?;
        Ok(work(input).await?.unwrap_or_else(|| RecordBatch::new_empty(Arc::clone(&self.schema))))
    }
}

#[derive(Clone)]
pub(crate) struct Effect {
    action: Arc<Action>,
    schema: DFSchemaRef,
    input: Option<LogicalPlan>,
}

impl Effect {
    /// A statement that may consume the rows of `input`, and may give rows of `schema`.
    pub fn plan<F: Future<Output = Result<Option<RecordBatch>>> + Send + 'static>(
        description: String,
        schema: SchemaRef,
        input: Option<LogicalPlan>,
        work: impl FnOnce(Option<Input>) -> F + Send + 'static,
    ) -> Result<LogicalPlan> {
        let work: Work = Box::new(|input| work(input).boxed());
        let action = Arc::new(Action { description, schema: Arc::clone(&schema), work: Mutex::new(Some(work)) });
        Ok(LogicalPlan::Extension(Extension {
            node: Arc::new(Self { action, schema: Arc::new(DFSchema::try_from(schema)?), input }),
        }))
    }

    /// A statement with neither input nor result.
    pub fn command(
        description: String,
        work: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Result<LogicalPlan> {
        Self::plan(description, Arc::new(Schema::empty()), None, |_| async { work.await.map(|()| None) })
    }

    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
            _ => None,
        }
    }
}

impl UserDefinedLogicalNodeCore for Effect {
    fn name(&self) -> &str {
        "Effect"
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
        f.write_str(&self.action.description)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> datafusion::common::Result<Self> {
        Ok(Self { action: Arc::clone(&self.action), schema: Arc::clone(&self.schema), input: inputs.pop() })
    }
}

impl fmt::Debug for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_for_explain(f)
    }
}

impl PartialEq for Effect {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.action, &other.action) && self.input == other.input
    }
}

impl Eq for Effect {}

impl PartialOrd for Effect {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl Hash for Effect {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.action.description, &self.input).hash(state);
    }
}
