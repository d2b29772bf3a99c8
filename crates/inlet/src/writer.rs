//! The writer builder.

use inlet_error::Result;
use inlet_planner::{Dataset, SaveMode, SaveRequest, SaveTarget};

/// Writes rows to a table in one commit, as Spark's `DataFrameWriter` does. Columns are matched by name.
#[derive(Clone)]
#[must_use]
pub struct Writer {
    rows: Dataset,
    request: SaveRequest,
}

impl Writer {
    pub(crate) fn new(rows: Dataset) -> Self {
        Self { rows, request: SaveRequest::default() }
    }

    /// The table format. The default is `delta`.
    pub fn format(mut self, format: impl Into<String>) -> Self {
        self.request.format = Some(format.into());
        self
    }

    /// What to do if the table exists. The default is to fail.
    pub fn mode(mut self, mode: SaveMode) -> Self {
        self.request.mode = mode;
        self
    }

    /// Sets a writer option, such as `userMetadata`.
    pub fn option(mut self, key: &str, value: impl ToString) -> Self {
        self.request.options.push((key.to_owned(), value.to_string()));
        self
    }

    /// The partition columns.
    pub fn partition_by(mut self, columns: &[&str]) -> Self {
        self.request.partitioned_by = columns.iter().map(|column| (*column).to_owned()).collect();
        self
    }

    /// Writes to the table at a path, creating it if there is none.
    pub async fn save(self, path: &str) -> Result<()> {
        self.rows.save(SaveTarget::Path(path), &self.request).await
    }

    /// Writes to the table of a name, creating it if there is none.
    pub async fn save_as_table(self, name: &str) -> Result<()> {
        self.rows.save(SaveTarget::Table(name), &self.request).await
    }
}
