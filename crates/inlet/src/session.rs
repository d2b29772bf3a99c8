//! inlet's side of a DataFusion session.

use datafusion::dataframe::DataFrame;
use datafusion::execution::context::{SQLOptions, SessionContext};
use futures::TryStreamExt;
use inlet_error::{Error, Result};
use inlet_planner::Parameters;
use inlet_sql::{Piece, split};
use inlet_values::Printer;

use crate::{Dataset, Reader};

/// Adds [`Self::inlet`] to DataFusion's context.
pub trait SessionContextExt {
    /// The way to inlet's SQL and builders. What `SET` and `USE` change stays with the context.
    fn inlet(&self) -> Session;
}

impl SessionContextExt for SessionContext {
    fn inlet(&self) -> Session {
        Session { context: self.clone(), parameters: Parameters::new(), options: SQLOptions::new() }
    }
}

/// Runs Databricks SQL, with Spark's meaning, in a context that inlet is installed on.
#[derive(Clone)]
pub struct Session {
    context: SessionContext,
    parameters: Parameters,
    options: SQLOptions,
}

impl Session {
    /// Gives `:name` and `${name}` a value. It is never read as SQL.
    #[must_use]
    pub fn with_parameter(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.parameters.insert(name.into(), value.into());
        self
    }

    /// Refuses the kinds of statement that `options` do not allow.
    #[must_use]
    pub fn with_options(self, options: SQLOptions) -> Self {
        Self { options, ..self }
    }

    /// Runs a script up to its first error, and gives the result of its last statement.
    ///
    /// If that is a query, it runs when its result is asked for. Anything else is done on return.
    pub async fn sql(&self, script: &str) -> Result<DataFrame> {
        let mut pieces = split(script);
        let last =
            pieces.pop().ok_or_else(|| Error::request("PARSE_EMPTY_STATEMENT", "There is no statement to run."))?;
        for piece in pieces {
            self.run(piece).await?.execute_stream().await?.try_for_each(|_| std::future::ready(Ok(()))).await?;
        }
        self.run(last).await
    }

    /// Like [`Self::sql`], for one statement of a script that was [`split`].
    pub async fn run(&self, statement: Piece<'_>) -> Result<DataFrame> {
        inlet_planner::run(&self.context, statement, &self.parameters, self.options).await
    }

    /// Plans one statement and changes nothing. Executing the result does what the statement says, once.
    ///
    /// Unlike with [`Self::sql`], a write that loses a race is not planned again: it fails with a retryable error.
    pub async fn plan(&self, statement: &str) -> Result<DataFrame> {
        match split(statement)[..] {
            [only] => inlet_planner::plan(&self.context, only, &self.parameters, self.options).await,
            _ => Err(Error::request("PARSE_SYNTAX_ERROR", "Exactly one statement can be planned at a time.")),
        }
    }

    /// Does what `SET key = value` does.
    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        inlet_planner::set(&self.context, key, value)
    }

    /// Like [`Self::set`], and `RESET` goes back to this value, as it does to the shell's `--conf`.
    pub fn start_with(&self, key: &str, value: &str) -> Result<()> {
        inlet_planner::start_with(&self.context, key, value)
    }

    /// Starts reading files or a table.
    pub fn read(&self) -> Reader {
        Reader::new(self.context.clone())
    }

    /// Starts reading what arrives in a folder or table.
    pub fn read_stream(&self) -> crate::StreamReader {
        crate::StreamReader::new(self.context.clone())
    }

    /// [Loads](inlet_pipeline::Pipeline::load) a pipeline, with this session's settings and parameters.
    #[cfg(feature = "pipeline")]
    pub async fn pipeline(&self, spec: Option<&std::path::Path>) -> Result<inlet_pipeline::Pipeline> {
        inlet_pipeline::Pipeline::load(&self.context, spec, &self.parameters).await
    }

    /// Takes the rows of any `DataFrame`, so that they can be [written](Dataset::write).
    pub async fn dataset(&self, rows: &DataFrame) -> Result<Dataset> {
        inlet_planner::Dataset::of_plan(&self.context, rows.logical_plan()).await.map(Dataset)
    }

    /// The tables and views that a one-part name can mean.
    pub async fn table_names(&self) -> Result<Vec<String>> {
        inlet_planner::table_names(&self.context).await
    }

    /// Prints values as Spark does, in the session's time zone.
    pub fn printer(&self) -> Printer {
        Printer { zone: inlet_planner::session_zone(&self.context), omit_nulls: false }
    }
}
