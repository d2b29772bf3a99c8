//! inlet's side of a DataFusion session.

use std::sync::Arc;

use datafusion::dataframe::DataFrame;
use datafusion::execution::context::{SQLOptions, SessionContext};
use futures::TryStreamExt;
use inlet_binder::BindExt;
use inlet_error::{Error, Result};
use inlet_files::Observer;
use inlet_plan::Substitution;
use inlet_session::{OperationOptions, Settings};
use inlet_sql::{Piece, split};
use inlet_values::Printer;

use crate::{Dataset, Reader, run, script};

/// Adds [`Self::inlet`] to DataFusion's context.
pub trait SessionContextExt {
    /// The way to inlet's SQL and builders. What `SET` and `USE` change stays with the context.
    fn inlet(&self) -> Session;
}

impl SessionContextExt for SessionContext {
    fn inlet(&self) -> Session {
        Session { host: self.clone(), options: Arc::default() }
    }
}

/// Runs Databricks SQL, with Spark's meaning, in a context that inlet is installed on.
#[derive(Clone)]
pub struct Session {
    pub(crate) host: SessionContext,
    pub(crate) options: Arc<OperationOptions>,
}

impl Session {
    /// Gives `:name` and `${name}` a value. It is never read as SQL.
    #[must_use]
    pub fn with_parameter(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.options).parameters.insert(name.into(), value.into());
        self
    }

    /// Says which file the SQL comes from, so that a notebook's `%run` finds its neighbours.
    #[must_use]
    pub fn with_script_path(mut self, path: impl Into<std::path::PathBuf>) -> Self {
        Arc::make_mut(&mut self.options).script = Some(path.into());
        self
    }

    /// Refuses the kinds of statement that `options` do not allow, and the same writes by builders and pipelines.
    #[must_use]
    pub fn with_options(mut self, options: SQLOptions) -> Self {
        Arc::make_mut(&mut self.options).sql = options;
        self
    }

    /// Has `observer` hear of, and perhaps cancel, what runs through this handle, in place of the one that was installed.
    #[must_use]
    pub fn with_observer(mut self, observer: Arc<dyn Observer>) -> Self {
        Arc::make_mut(&mut self.options).observer = Some(observer);
        self
    }

    /// The context of an operation that begins now.
    pub(crate) fn begin(&self) -> Result<inlet_session::Session> {
        inlet_session::Session::new(&self.host, Arc::clone(&self.options))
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
        let begin = || {
            let operation = self.begin()?;
            let statement = operation.parse(statement)?;
            Ok((operation, statement))
        };
        script::run_any(begin).await
    }

    /// Plans one statement and changes nothing. Executing the result does what the statement says, once.
    ///
    /// Unlike with [`Self::sql`], a write that loses a race is not planned again: it fails with a retryable error.
    pub async fn plan(&self, statement: &str) -> Result<DataFrame> {
        let [only] = split(statement)[..] else {
            return Err(Error::request("PARSE_SYNTAX_ERROR", "Exactly one statement can be planned at a time."));
        };
        let operation = self.begin()?;
        run::plan(&operation, &operation.parse(only)?).await
    }

    /// Does what `SET key = value` does.
    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        inlet_commands::set(&self.begin()?, key, Substitution::text(value))
    }

    /// Like [`Self::set`], and `RESET` goes back to this value, as it does to the shell's `--conf`.
    pub fn start_with(&self, key: &str, value: &str) -> Result<()> {
        self.set(key, value)?;
        self.begin()?.update(|settings| {
            settings.start_with(key);
            Ok(())
        })
    }

    /// Starts reading files or a table.
    pub fn read(&self) -> Reader {
        Reader::new(self.clone())
    }

    /// Starts reading what arrives in a folder or table.
    pub fn read_stream(&self) -> crate::StreamReader {
        crate::StreamReader::new(self.clone())
    }

    /// [Loads](inlet_pipeline::Pipeline::load) a pipeline, with this session's settings and parameters.
    #[cfg(feature = "pipeline")]
    pub async fn pipeline(&self, spec: Option<&std::path::Path>) -> Result<inlet_pipeline::Pipeline> {
        inlet_pipeline::Pipeline::load(&self.host, spec, OperationOptions::clone(&self.options)).await
    }

    /// Takes the rows of any `DataFrame`, so that they can be [written](Dataset::write).
    pub async fn dataset(&self, rows: &DataFrame) -> Result<Dataset> {
        Dataset::of_dataframe(self, rows).await
    }

    /// The tables and views that a one-part name can mean.
    pub async fn table_names(&self) -> Result<Vec<String>> {
        let operation = self.begin()?;
        let stored = operation.list(Some(&operation.settings.current.namespace())).await?;
        Ok(stored.into_iter().chain(operation.settings.views.keys().cloned()).collect())
    }

    /// Prints values as Spark does, in the session's time zone.
    pub fn printer(&self) -> Printer {
        Printer { zone: Settings::of(self.host.state_ref().read().config_options()).zone(), omit_nulls: false }
    }
}
