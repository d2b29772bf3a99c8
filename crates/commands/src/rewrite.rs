//! Removes rows from a table, by writing the other rows of their files anew.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use inlet_binder::{Attribute, BindExt, Binder, BoundRelation};
use inlet_error::{Error, Result};
use inlet_files::{FileTable, SourceFile};
use inlet_functions::{CastMode, Typed};
use inlet_session::{Session, Source};
use inlet_table::{Column, Layout, Removal, RowAction, RowChanges, Table, WriteConstraints, Written, write_rows};

use crate::TableWrite;

/// A table's rows, and where each is.
#[derive(Clone)]
pub struct Located {
    /// The rows.
    pub rows: BoundRelation,
    pub(crate) file: Typed,
    position: Typed,
}

impl Located {
    /// All the rows of a table, under a name.
    pub fn new(binder: &mut Binder<'_>, table: FileTable, qualifier: Vec<String>) -> Result<Self> {
        let rows = binder.source(&Source::Files { table: Box::new(table), qualifier })?;
        let metadata = &rows.attributes.last().ok_or_else(|| Error::internal("a table without `_metadata`"))?.value;
        let file = metadata.clone().field("file_path", binder.rules)?;
        let position = metadata.clone().field("row_index", binder.rules)?;
        Ok(Self { rows, file, position })
    }

    /// The columns that [`RowChanges`] records.
    pub(crate) fn change(&self, action: Typed) -> Vec<Typed> {
        vec![action, self.file.clone(), self.position.clone()]
    }

    /// The plan of some `values`, then of the columns that say that each of its rows is deleted.
    pub fn deletion(&self, binder: &mut Binder<'_>, values: Vec<Typed>) -> Result<LogicalPlan> {
        let columns = values.into_iter().chain(self.change(action(RowAction::Delete)));
        binder
            .exactly(self.rows.plan.clone(), &mut columns.map(|value| Attribute::new("row", value)).collect::<Vec<_>>())
    }
}

pub(crate) fn action(action: RowAction) -> Typed {
    datafusion::common::ScalarValue::Int8(Some(action as i8)).into()
}

/// The rows of a table's files, unchanged but for the `columns` that it has gained.
pub fn copies(binder: &mut Binder<'_>, table: FileTable, columns: &[Column]) -> Result<LogicalPlan> {
    let rows = Located::new(binder, table, Vec::new())?.rows;
    let mut old = rows.shown();
    let copy = |column: &Column| {
        let value = old.next().map_or(Typed::null(&column.data_type), |old| {
            binder.rules.cast(old.value.clone(), &column.data_type, CastMode::StoreByName)
        });
        Ok(Attribute::new(&column.name, value?))
    };
    let mut values = columns.iter().map(copy).collect::<Result<Vec<_>>>()?;
    binder.exactly(rows.plan.clone(), &mut values)
}

/// Stores rows that the table already had, so that its rules need not be checked again.
pub async fn store_copies(
    session: &Session,
    layout: &Layout,
    columns: &[Column],
    plan: Arc<dyn datafusion::physical_plan::ExecutionPlan>,
) -> Result<Written> {
    write_rows(
        layout,
        Arc::new(WriteConstraints::new(columns.to_vec(), Vec::new(), &[], None)),
        plan,
        session.state.task_ctx(),
    )
    .await
}

/// The rows that one commit removes from a table.
pub struct Rewrite {
    pub(crate) changes: Arc<RowChanges>,
    /// All its rows.
    pub table: FileTable,
    columns: Vec<Column>,
}

impl Rewrite {
    /// None yet. `columns` are those that the table has once the commit is made.
    pub fn new(session: &Session, table: &dyn Table, columns: &[Column]) -> Result<Self> {
        Ok(Self { changes: Arc::default(), table: table.provider(session.environment())?, columns: columns.to_vec() })
    }

    /// Runs a [`Located::deletion`].
    pub async fn delete(&self, session: &Session, deletion: LogicalPlan) -> Result<()> {
        let mut batches = session.frame(deletion)?.execute_stream().await?;
        while let Some(batch) = batches.try_next().await? {
            self.changes.record(&batch)?;
        }
        Ok(())
    }

    /// [`Self::finish`], for a write that deletes rows beside those that it adds.
    pub async fn finish_deletion(&self, session: &Session, write: &mut TableWrite<'_>) -> Result<()> {
        write.commit.metrics.insert("numDeletedRows", self.changes.count(RowAction::Delete));
        self.finish(session, write).await
    }

    /// Has a write remove the files of the recorded rows, and store their other rows anew.
    pub async fn finish(&self, session: &Session, write: &mut TableWrite<'_>) -> Result<()> {
        let (files, survivors) = self.changes.survivors(self.table.clone()).await?;
        let mut copied = 0;
        if !files.is_empty() {
            let plan = copies(&mut session.binder(), survivors, &self.columns)?;
            let plan = session.frame(plan)?.create_physical_plan().await?;
            let written = store_copies(session, write.layout(), &self.columns, plan).await?;
            copied = written.rows();
            write.written.extend(written);
            write.commit.removal = Removal::Files(files);
        }
        write.commit.metrics.insert("numCopiedRows", copied);
        write.commit.reads_table = true;
        if copied + self.changes.count(RowAction::Update) > 0 { write.check_row_changes() } else { Ok(()) }
    }
}

/// A table's files. One without columns has none.
pub(crate) async fn data_files(session: &Session, table: &dyn Table) -> Result<Vec<SourceFile>> {
    if table.definition().columns.is_empty() {
        return Ok(Vec::new());
    }
    table.provider(session.environment())?.files().await
}
