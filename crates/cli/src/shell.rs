//! Runs scripts and prints their results.

use std::sync::Arc;
use std::time::Instant;

use futures::TryStreamExt;
use inlet::datafusion::prelude::SessionContext;
use inlet::{Inlet, Piece, Result, Session, SessionContextExt, SessionStateBuilderExt};

use crate::arguments::Arguments;
use crate::memory::session_within;
use crate::output::{Format, Output};
use crate::reporter::Reporter;

#[derive(Clone)]
pub struct Shell {
    pub session: Session,
    pub reporter: Arc<Reporter>,
    format: Format,
}

impl Shell {
    pub fn new(arguments: &Arguments, reporter: Arc<Reporter>) -> Result<Self> {
        let inlet =
            arguments.warehouse.as_ref().map_or_else(Inlet::default, Inlet::new).with_observer(reporter.clone());
        let state =
            session_within(arguments.memory_limit)?.with_default_features().with_inlet(arguments.configure(inlet)?);
        Ok(Self {
            session: arguments.prepare(SessionContext::new_with_state(state.build()).inlet())?,
            reporter,
            format: arguments.format,
        })
    }

    /// Runs a script up to its first error, or until Ctrl-C.
    pub async fn run(&self, script: String) -> Result<()> {
        let shell = self.clone();
        let statements = async move {
            for statement in inlet::split(&script) {
                shell.reporter.cancellation.statement_begins(statement.origin.0)?;
                shell.statement(statement).await?;
            }
            Ok(())
        };
        let outcome = self.reporter.cancellation.run(statements).await;
        self.reporter.clear_progress();
        outcome
    }

    async fn statement(&self, statement: Piece<'_>) -> Result<()> {
        let started = Instant::now();
        let result = self.session.run(statement).await?;
        let mut output = Output::new(self.format, Arc::clone(result.schema().inner()), self.session.printer());
        let mut batches = result.execute_stream().await?;
        while let Some(batch) = batches.try_next().await? {
            self.reporter.without_progress(|| output.write(&batch))?;
        }
        self.reporter.clear_progress();
        self.reporter.done(output.finish()?, started.elapsed());
        Ok(())
    }
}
