//! A streaming query, as operators that keep state and the plain steps between them.
//!
//! A step runs the operators in order. Each takes the batch's rows, updates its slot of the table's state, and gives the
//! rows that the next one sees.

mod aggregate;
mod analysis;
mod deduplicate;
mod signature;
mod watermark;

use datafusion::logical_expr::LogicalPlan;
use inlet_error::{Error, Result};
use inlet_session::Session;

use self::aggregate::Aggregation;
use self::deduplicate::Deduplication;
use self::signature::Signature;
pub(crate) use self::signature::check_signature;
use self::watermark::Watermark;
use crate::StateOperator;
use crate::state::State;
use crate::template::Template;

/// Which rows of an aggregate go to the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OutputMode {
    /// Each group once, when the watermark has passed it.
    Append,
    /// Each group that has changed, in place of its earlier row.
    Update,
    /// All groups, in place of all rows.
    Complete,
}

impl OutputMode {
    pub fn named(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "append" => Ok(Self::Append),
            "update" => Ok(Self::Update),
            "complete" => Ok(Self::Complete),
            _ => Err(Error::request("INVALID_OPTION_VALUE", "The output mode must be append, update or complete.")),
        }
    }

    /// As a table's history has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Append => "Append",
            Self::Update => "Update",
            Self::Complete => "Complete",
        }
    }
}

enum Operator {
    Watermark(Watermark),
    Deduplicate(Deduplication),
    Aggregate(Aggregation),
}

pub(crate) struct StreamQuery {
    /// Each with its input, whose gaps stand for the rows of earlier ones.
    operators: Vec<(Template, Operator)>,
    root: Template,
    pub mode: OutputMode,
    /// What its state depends on.
    pub signature: Signature,
}

/// What one batch gives the table.
pub(crate) struct Output {
    pub added: LogicalPlan,
    /// The earlier rows of the groups that are updated.
    pub removed: Option<LogicalPlan>,
    pub operators: Vec<StateOperator>,
}

/// What an operator is told of its step.
struct Context<'a> {
    session: &'a Session,
    /// The name of its slot.
    slot: String,
    /// Whether the sources have files left for the next step.
    has_backlog: bool,
}

impl StreamQuery {
    pub fn has_state(&self) -> bool {
        !self.operators.is_empty()
    }

    /// The plan of a query that has no state.
    pub fn plan(&self) -> Result<LogicalPlan> {
        self.root.fill(&[])
    }

    /// Takes a batch into the slots whose names start with `prefix`.
    pub async fn run(&self, session: &Session, state: &mut State, prefix: &str, has_backlog: bool) -> Result<Output> {
        let mut gaps = Vec::new();
        let mut replaced = None;
        let mut operators = Vec::new();
        for (input, operator) in &self.operators {
            let input = input.fill(&gaps)?;
            let context = Context { session, slot: format!("{prefix}{}", operators.len()), has_backlog };
            gaps.push(match operator {
                Operator::Watermark(watermark) => watermark.observe(session, input)?,
                Operator::Deduplicate(operator) => {
                    let (rows, report) = operator.run(&context, state, input).await?;
                    operators.push(report);
                    rows
                }
                Operator::Aggregate(operator) => {
                    let output = operator.run(&context, state, input).await?;
                    replaced = output.removed;
                    operators.extend(output.operators);
                    output.added
                }
            });
        }
        let added = self.root.fill(&gaps)?;
        // An aggregate that updates is the last operator.
        let removed = replaced.zip(gaps.last_mut()).map(|(replaced, last)| *last = replaced);
        Ok(Output { added, removed: removed.map(|()| self.root.fill(&gaps)).transpose()?, operators })
    }
}
