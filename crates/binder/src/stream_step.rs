//! The steps that mean something only to a stream. The binder marks them in its plan, and a flow replaces each.

use std::fmt;
use std::sync::Arc;

use datafusion::common::{Column, DFSchemaRef};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

/// What a stream is to do at some point of its plan. Times are in microseconds.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Hash)]
pub enum StreamStep {
    /// It keeps track of the latest event.
    Watermark {
        /// When each event happened.
        time: Column,
        /// How far behind the latest one an event may be.
        delay: i64,
    },
    /// The rows have been put in periods.
    TimeWindow {
        /// By what.
        time: Column,
        /// The periods.
        window: Column,
        /// Their size, slide and offset.
        lengths: [i64; 3],
    },
    /// Only the first row with each key passes.
    Deduplicate {
        /// The key.
        keys: Vec<Column>,
        /// Whether it is forgotten once the watermark is a delay past its first row.
        is_within_watermark: bool,
    },
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Marked {
    step: StreamStep,
    input: LogicalPlan,
}

impl StreamStep {
    pub(crate) fn over(self, input: LogicalPlan) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(Marked { step: self, input }) })
    }

    /// The one that a node of a plan stands for, if any. That node has one input, and its columns.
    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(extension) = plan else { return None };
        extension.node.as_any().downcast_ref::<Marked>().map(|marked| &marked.step)
    }
}

impl UserDefinedLogicalNodeCore for Marked {
    fn name(&self) -> &str {
        "StreamStep"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.step)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> datafusion::common::Result<Self> {
        Ok(Self { step: self.step.clone(), input: inputs.pop().unwrap_or_else(|| self.input.clone()) })
    }
}
