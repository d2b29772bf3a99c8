//! Tables that flows keep fresh: streaming tables, materialized views and sinks.
//!
//! Each [step](Target::step) binds every flow's query to what is new in its source, and makes one commit. That holds
//! the rows and a pointer to each flow's ledger, so progress is never ahead of the rows, or behind them.

mod batch;
mod cdc;
mod checkpoint;
mod clean;
mod expectations;
mod files;
mod flow;
mod former;
mod incremental;
mod mark;
mod options;
mod quiet;
mod schema;
mod scope;
mod shape;
mod stream;
mod tables;

use std::sync::Arc;

use inlet_error::{Error, Result};
use inlet_sql::{CreateDataset, Expectation, Name};
use inlet_table::Definition;

pub(crate) use self::checkpoint::Checkpoint;
use self::flow::Flow;
pub(crate) use self::mark::{Kind, Mark};
pub use self::scope::Scope;
pub use self::stream::{StreamRequest, StreamRows};
use crate::run::should_retry;
use crate::session::Session;
use crate::statements::declared;

/// The folder of a pipeline's event log, within its storage.
pub const EVENTS_FOLDER: &str = "events";

/// How much a step takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// What is new, up to the sources' caps.
    Batch,
    /// All that is new.
    Backlog,
    /// Everything, in place of what the table had.
    Full,
}

/// What one or more steps did.
#[derive(Debug, Clone, Default)]
pub struct Outcome {
    /// How many commits brought the table up to date.
    pub commits: u64,
    /// The rows that they wrote.
    pub rows: u64,
    /// The rows that expectations dropped.
    pub dropped: u64,
    /// Each expectation's name, and how many rows passed and failed it.
    pub expectations: Vec<(String, u64, u64)>,
    /// Whether a cap left files for the next step.
    pub has_more: bool,
}

impl Outcome {
    /// Counts a later step too.
    pub fn add(&mut self, later: Self) {
        (self.commits, self.rows, self.dropped, self.has_more) =
            (self.commits + later.commits, self.rows + later.rows, self.dropped + later.dropped, later.has_more);
        for (name, passed, failed) in later.expectations {
            match self.expectations.iter_mut().find(|(known, ..)| *known == name) {
                Some(known) => *known = (name, known.1 + passed, known.2 + failed),
                None => self.expectations.push((name, passed, failed)),
            }
        }
    }
}

/// A table, and the flows that feed it.
pub struct Target {
    session: Session,
    name: Name,
    /// Absent for a sink, which is any table and only gains rows.
    mark: Option<Mark>,
    /// It has no columns if they are to be those of the flows.
    declared: Definition,
    format: Option<String>,
    location: Option<String>,
    expectations: Vec<Expectation>,
    user_metadata: Option<String>,
    flows: Vec<Flow>,
}

impl Target {
    fn new(session: &Session, name: Name, format: Option<String>) -> Self {
        let (mark, declared, location, expectations, user_metadata, flows) = Default::default();
        Self {
            session: quiet::without_repeats(session),
            name,
            mark,
            declared,
            format,
            location,
            expectations,
            user_metadata,
            flows,
        }
    }

    fn declare(session: &Session, create: &CreateDataset, mark: Mark) -> Result<Self> {
        let table = &create.table;
        let mut target = Self {
            mark: Some(mark),
            declared: declared(table)?,
            location: table.location.clone(),
            expectations: create.expectations.clone(),
            ..Self::new(session, table.name.clone(), table.format.clone())
        };
        create.flow.iter().try_for_each(|flow| target.feed(session, None, flow))?;
        Ok(target)
    }

    pub(crate) fn of_statement(session: &Session, create: &CreateDataset) -> Result<Self> {
        let statement =
            (create.sql.clone(), session.settings.home.catalog.clone(), session.settings.home.schema.clone());
        let time_zone = Some(session.settings.zone_name().to_owned());
        Self::declare(session, create, Mark { statement: Some(statement), time_zone, ..Mark::new(create) })
    }

    /// Adds a flow, whose names mean what they do in `scope`. One without a `name` is the table's own.
    pub fn add_flow(&mut self, scope: &Scope, name: Option<&str>, flow: &inlet_sql::Flow) -> Result<()> {
        if self.is_view() {
            return Err(Error::request(
                "INVALID_FLOW_TARGET",
                format!("{} is a materialized view, which has only its own query.", self.name),
            ));
        }
        self.feed(&scope.session, name, flow)
    }

    fn feed(&mut self, session: &Session, name: Option<&str>, flow: &inlet_sql::Flow) -> Result<()> {
        let session = Session { observer: Arc::clone(&self.session.observer), ..session.clone() };
        let flow = Flow::of_sql(session, name.unwrap_or("default"), flow)?;
        if self.flows.iter().any(|known| known.chain == flow.chain) {
            return Err(Error::request(
                "PIPELINE_DUPLICATE_IDENTIFIERS",
                format!("{} already has a flow of this name.", self.name),
            ));
        } else if self.flows.first().is_some_and(|first| !cdc::can_share(first.changes.as_ref(), flow.changes.as_ref()))
            || (flow.changes.is_some() && self.mark.is_none())
        {
            return Err(Error::unsupported(
                "AUTO CDC into a sink, or beside a flow that appends or has other keys, history or handling of NULL,",
            ));
        }
        self.flows.push(flow);
        Ok(())
    }

    /// Whether any flow feeds it.
    pub fn has_flows(&self) -> bool {
        !self.flows.is_empty()
    }

    fn is_view(&self) -> bool {
        self.mark.as_ref().is_some_and(|mark| mark.kind == Kind::MaterializedView)
    }

    /// Makes one commit of rows, or none if nothing is new. It creates or widens the table as needed.
    #[inline(never)]
    pub fn step(&mut self, mode: Mode) -> futures::future::BoxFuture<'_, Result<Outcome>> {
        Box::pin(self.step_until_committed(mode))
    }

    async fn step_until_committed(&mut self, mode: Mode) -> Result<Outcome> {
        let mut attempts = 0;
        loop {
            match self.attempt(mode).await {
                Ok(Some(outcome)) => return Ok(outcome),
                Ok(None) => {}
                Err(error) if should_retry(&error, &mut attempts).await => {}
                Err(error) => {
                    self.flows.iter_mut().for_each(Flow::forget_backlog);
                    return Err(error);
                }
            }
        }
    }
}
