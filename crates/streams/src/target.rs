//! A table, and the flows that feed it.

use std::sync::Arc;

use futures::future::BoxFuture;
use inlet_binder::BindExt;
use inlet_commands::{Retries, declared};
use inlet_error::{Error, Result};
use inlet_plan::{CreateDataset, Expectation, Name};
use inlet_session::{DatasetInfo, DatasetKind, Session};
use inlet_table::Definition;

use crate::flow::Flow;
use crate::stateful::OutputMode;
use crate::{Outcome, cdc, quiet};

/// How much a step takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RefreshMode {
    /// What is new, up to the sources' caps.
    Batch,
    /// All that is new.
    Backlog,
    /// Everything, in place of what the table had.
    Full,
}

/// A table, and the flows that feed it.
pub struct Target {
    /// The table's name or path.
    pub name: Name,
    pub(crate) session: Session,
    /// Absent for a sink, which is any table and only gains rows.
    pub(crate) info: Option<DatasetInfo>,
    /// It has no columns if they are to be those of the flows.
    pub(crate) declared: Definition,
    pub(crate) format: Option<String>,
    pub(crate) location: Option<String>,
    pub(crate) expectations: Vec<Expectation>,
    pub(crate) user_metadata: Option<String>,
    /// That which a writer has asked for.
    pub(crate) output_mode: Option<OutputMode>,
    /// Whether it only holds each batch for a function.
    pub(crate) is_staging: bool,
    pub(crate) flows: Vec<Flow>,
}

impl Target {
    /// Any table, to which flows only append.
    pub fn sink(session: &Session, name: Name, format: Option<String>) -> Self {
        Self {
            name,
            session: quiet::without_repeats(session),
            info: None,
            declared: Definition::default(),
            format,
            location: None,
            expectations: Vec::new(),
            user_metadata: None,
            output_mode: None,
            is_staging: false,
            flows: Vec::new(),
        }
    }

    /// A streaming table or materialized view, with the flow that is declared with it.
    pub fn declare(session: &Session, create: &CreateDataset, info: DatasetInfo) -> Result<Self> {
        let table = &create.table;
        let mut target = Self {
            info: Some(info),
            declared: declared(table)?,
            location: table.location.clone(),
            expectations: create.expectations.clone(),
            ..Self::sink(session, table.name.clone(), table.format.clone())
        };
        create.flow.iter().try_for_each(|flow| target.feed(session, None, flow))?;
        Ok(target)
    }

    /// Adds a flow, whose names mean what they do in `session`. One without a `name` is the table's own.
    pub fn add_flow(&mut self, session: &Session, name: Option<&str>, flow: &inlet_plan::Flow) -> Result<()> {
        if self.is_view() {
            let message = format!("{} is a materialized view, which has only its own query.", self.name);
            return Err(Error::request("INVALID_FLOW_TARGET", message));
        }
        self.feed(session, name, flow)
    }

    fn feed(&mut self, session: &Session, name: Option<&str>, flow: &inlet_plan::Flow) -> Result<()> {
        let mut session = session.clone();
        session.observer = Arc::clone(&self.session.observer);
        let flow = Flow::new(session, name.unwrap_or("default"), flow.clone());
        if self.flows.iter().any(|known| known.chain == flow.chain) {
            return Err(Error::request(
                "PIPELINE_DUPLICATE_IDENTIFIERS",
                format!("{} already has a flow of this name.", self.name),
            ));
        } else if self.flows.first().is_some_and(|first| !cdc::can_share(first.changes.as_ref(), flow.changes.as_ref()))
            || (flow.changes.is_some() && self.info.is_none())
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

    pub(crate) fn is_view(&self) -> bool {
        self.info.as_ref().is_some_and(|info| info.kind == DatasetKind::MaterializedView)
    }

    /// Fails if its name is taken by a table that it may not write.
    pub async fn check_name(&self) -> Result<()> {
        self.open(&self.session).await.map(drop)
    }

    /// Binds its flows without writing, and gives the definition that the table would have.
    pub async fn rehearse(&mut self) -> Result<Definition> {
        let table = self.open(&self.session).await.ok().and_then(|(_, table)| table).filter(|_| !self.is_view());
        let parts = self.bind(table.as_ref(), RefreshMode::Batch, !self.declared.columns.is_empty()).await?;
        let definition = match table {
            Some(table) => self.continued_definition(table.as_ref(), &parts)?,
            None => self.fresh_definition(&self.session, &parts)?,
        };
        for part in &parts {
            part.session.binder().expecting(part.rows.clone(), &self.expectations)?;
        }
        Ok(definition)
    }

    /// Makes one commit of rows, or none if nothing is new. It creates or widens the table as needed.
    #[inline(never)]
    pub fn step(&mut self, mode: RefreshMode) -> BoxFuture<'_, Result<Outcome>> {
        Box::pin(self.step_until_committed(mode))
    }

    async fn step_until_committed(&mut self, mode: RefreshMode) -> Result<Outcome> {
        let mut retries = Retries::default();
        loop {
            match self.attempt(mode).await {
                Ok(Some(outcome)) => return Ok(outcome),
                Ok(None) => {}
                Err(error) if retries.should_retry(&error).await => {}
                Err(error) => {
                    self.flows.iter_mut().for_each(Flow::forget_backlog);
                    return Err(error);
                }
            }
        }
    }
}
