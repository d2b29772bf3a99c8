//! The writer builder.

use inlet_error::Result;
use inlet_plan::{Save, SaveMode, SaveTarget, Statement, WriterOptions};
use inlet_sql::parse_name;

use crate::Dataset;
use crate::run::run;

/// Writes rows to a table in one commit, as Spark's `DataFrameWriter` does. Columns are matched by name.
#[derive(Clone)]
#[must_use]
pub struct Writer {
    rows: Dataset,
    mode: SaveMode,
    writer: WriterOptions,
}

impl Writer {
    pub(crate) fn new(rows: Dataset) -> Self {
        Self { rows, mode: SaveMode::default(), writer: WriterOptions::default() }
    }

    /// The table format. The default is `delta`.
    pub fn format(mut self, format: impl Into<String>) -> Self {
        self.writer.format = Some(format.into());
        self
    }

    /// What to do if the table exists. The default is to fail.
    pub fn mode(mut self, mode: SaveMode) -> Self {
        self.mode = mode;
        self
    }

    /// Sets a writer option, such as `userMetadata`.
    pub fn option(mut self, key: &str, value: impl ToString) -> Self {
        self.writer.options.push((key.to_owned(), value.to_string()));
        self
    }

    /// The partition columns.
    pub fn partition_by(mut self, columns: &[&str]) -> Self {
        self.writer.partitioned_by = columns.iter().map(|column| (*column).to_owned()).collect();
        self
    }

    /// Writes to the table at a path, creating it if there is none.
    pub async fn save(self, path: &str) -> Result<()> {
        self.save_to(SaveTarget::Path(path.to_owned())).await
    }

    /// Writes to the table of a name, creating it if there is none.
    pub async fn save_as_table(self, name: &str) -> Result<()> {
        self.save_to(SaveTarget::Table(parse_name(name)?)).await
    }

    async fn save_to(self, target: SaveTarget) -> Result<()> {
        let save = Save { rows: self.rows.rows.clone(), target, mode: self.mode, writer: self.writer };
        run(|| Ok((self.rows.begin()?, Statement::Save(Box::new(save.clone()))))).await.map(drop)
    }
}
