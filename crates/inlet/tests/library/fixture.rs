use datafusion::arrow::array::RecordBatch;
use datafusion::dataframe::DataFrame;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use datafusion_inlet::{Inlet, Printer, SessionContextExt, SessionStateBuilderExt};
use tempfile::TempDir;

/// A session with a folder of its own.
pub struct Fixture {
    pub ctx: SessionContext,
    folder: TempDir,
}

impl Fixture {
    pub fn new() -> Self {
        Self::with(SessionStateBuilder::new(), |inlet| inlet)
    }

    pub fn with(builder: SessionStateBuilder, install: impl FnOnce(Inlet) -> Inlet) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let inlet = install(Inlet::new(folder.path().join("warehouse")));
        Self { ctx: SessionContext::new_with_state(builder.with_default_features().with_inlet(inlet).build()), folder }
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    /// Writes a file and gives its path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// The last statement's rows, each as its values with spaces between.
    pub async fn run(&self, script: &str) -> Vec<String> {
        lines(self.ctx.inlet().sql(script).await.unwrap()).await
    }
}

pub async fn cells(frame: DataFrame) -> Vec<Vec<Option<String>>> {
    cells_of(&frame.collect().await.unwrap())
}

pub fn cells_of(batches: &[RecordBatch]) -> Vec<Vec<Option<String>>> {
    let mut rows = Vec::new();
    for batch in batches {
        let row = |row| batch.columns().iter().map(|column| Printer::default().text(column, row).unwrap()).collect();
        rows.extend((0..batch.num_rows()).map(row));
    }
    rows
}

pub async fn lines(frame: DataFrame) -> Vec<String> {
    let line = |row: Vec<Option<String>>| {
        row.into_iter().map(|cell| cell.unwrap_or("NULL".into())).collect::<Vec<_>>().join(" ")
    };
    cells(frame).await.into_iter().map(line).collect()
}
