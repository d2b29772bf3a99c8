//! The reader builder, and the rows that it gives.

use datafusion::dataframe::DataFrame;
use datafusion::execution::context::SessionContext;
use inlet_error::{Error, Result};
use inlet_files::FileTable;

use crate::Writer;

/// Reads files or a table, as Spark's `DataFrameReader` does.
#[derive(Clone)]
#[must_use]
pub struct Reader {
    context: SessionContext,
    format: String,
    options: Vec<(String, String)>,
    schema: Option<String>,
}

impl Reader {
    pub(crate) fn new(context: SessionContext) -> Self {
        Self { context, format: "delta".to_owned(), options: Vec::new(), schema: None }
    }

    /// A file format such as `csv`, or `delta`, which is the default.
    pub fn format(self, format: impl Into<String>) -> Self {
        Self { format: format.into(), ..self }
    }

    /// Sets a reader option, in place of any earlier value.
    pub fn option(mut self, key: &str, value: impl ToString) -> Self {
        self.options.retain(|(known, _)| !known.eq_ignore_ascii_case(key));
        self.options.push((key.to_owned(), value.to_string()));
        self
    }

    /// Declares the columns, as in `id INT, name STRING`.
    pub fn schema(self, schema: impl Into<String>) -> Self {
        Self { schema: Some(schema.into()), ..self }
    }

    /// Lists the files at a path or glob and settles their columns, or opens the table there.
    pub async fn load(self, path: &str) -> Result<Dataset> {
        inlet_planner::Dataset::load(&self.context, &self.format, path, &self.options, self.schema.as_deref())
            .await
            .map(Dataset)
    }

    /// The rows of a table or view.
    pub async fn table(self, name: &str) -> Result<Dataset> {
        if !self.options.is_empty() || self.schema.is_some() {
            return Err(Error::unsupported("An option or schema for a table that is read by name"));
        }
        inlet_planner::Dataset::table(&self.context, name).await.map(Dataset)
    }
}

/// Rows that are yet to be computed. Unlike in a `DataFrame`, their hidden columns can still be named.
#[derive(Clone)]
pub struct Dataset(pub(crate) inlet_planner::Dataset);

impl Dataset {
    /// Computes new columns, each given as SQL: `["*", "_metadata.file_name AS source"]`.
    pub async fn select_expr(&self, items: &[&str]) -> Result<Self> {
        self.0.select(items).await.map(Self)
    }

    /// Keeps the rows that meet a SQL condition.
    pub async fn filter(&self, condition: &str) -> Result<Self> {
        self.0.filter(condition).await.map(Self)
    }

    /// The columns that are not hidden.
    pub fn to_dataframe(&self) -> Result<DataFrame> {
        self.0.to_dataframe()
    }

    /// The `TableProvider` for `register_table`, if the rows are just as [`Reader::load`] gave them.
    pub fn provider(&self) -> Result<FileTable> {
        self.0
            .files()
            .cloned()
            .ok_or_else(|| Error::unsupported("A provider for rows that have been changed since `load`"))
    }

    /// Starts writing the rows to a table.
    pub fn write(&self) -> Writer {
        Writer::new(self.0.clone())
    }
}
