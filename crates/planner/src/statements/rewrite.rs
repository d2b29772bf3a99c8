//! Removes rows from a table, by writing the other rows of their files anew.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use inlet_error::{Error, Result};
use inlet_files::FileTable;
use inlet_functions::{CastMode, Typed};
use inlet_table::{
    Column, Commit, Layout, Removal, RowAction, RowChanges, RowRules, Table, Transaction, Written, write_rows,
};

use crate::bind::{Attribute, Binder, Relation, Source};
use crate::session::Session;

/// A table's rows, and where each is.
#[derive(Clone)]
pub(crate) struct Located {
    pub rows: Relation,
    pub file: Typed,
    position: Typed,
}

impl Located {
    /// The columns that [`RowChanges`] records.
    pub fn change(&self, action: Typed) -> Vec<Typed> {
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

impl Binder<'_> {
    pub(crate) fn located(&mut self, table: FileTable, qualifier: Vec<String>) -> Result<Located> {
        let rows = self.source(&Source::Files { table: Box::new(table), qualifier })?;
        let metadata = &rows.attributes.last().ok_or_else(|| Error::internal("a table without `_metadata`"))?.value;
        let [file, position] = ["file_path", "row_index"].map(|name| metadata.clone().field(name, self.rules));
        Ok(Located { file: file?, position: position?, rows })
    }

    /// The rows of a table's files, unchanged but for the `columns` that it has gained.
    pub(crate) fn copies(&mut self, table: FileTable, columns: &[Column]) -> Result<LogicalPlan> {
        let rows = self.located(table, Vec::new())?.rows;
        let mut old = rows.shown();
        let copy = |column: &Column| {
            let value = old.next().map_or(Typed::null(&column.data_type), |old| {
                self.rules.cast(old.value.clone(), &column.data_type, CastMode::StoreByName)
            });
            Ok(Attribute::new(&column.name, value?))
        };
        let mut values = columns.iter().map(copy).collect::<Result<Vec<_>>>()?;
        self.exactly(rows.plan.clone(), &mut values)
    }
}

/// Stores rows that the table already had, so that its rules need not be checked again.
pub(crate) async fn store_copies(
    session: &Session,
    layout: &Layout,
    columns: &[Column],
    plan: Arc<dyn datafusion::physical_plan::ExecutionPlan>,
) -> Result<Written> {
    write_rows(layout, Arc::new(RowRules::new(columns.to_vec(), Vec::new(), &[], None)), plan, session.state.task_ctx())
        .await
}

/// The rows that one commit removes from a table.
pub(crate) struct Rewrite {
    pub changes: Arc<RowChanges>,
    pub table: FileTable,
    /// Those that the table has once the commit is made.
    columns: Vec<Column>,
}

impl Rewrite {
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

    /// Has `commit` remove the files of the recorded rows, and adds their other rows to `written`.
    pub async fn finish(
        &self,
        session: &Session,
        transaction: &dyn Transaction,
        written: &mut Written,
        commit: &mut Commit,
    ) -> Result<()> {
        let (files, survivors) = self.changes.survivors(self.table.clone()).await?;
        let mut copied = 0;
        if !files.is_empty() {
            let plan = session.binder().copies(survivors, &self.columns)?;
            let copies = store_copies(
                session,
                transaction.layout(),
                &self.columns,
                session.frame(plan)?.create_physical_plan().await?,
            )
            .await?;
            (copied, commit.removal) = (copies.rows(), Removal::Files(files));
            written.extend(copies);
        }
        commit.metrics.insert("numCopiedRows", copied);
        commit.reads_table = true;
        if copied + self.changes.count(RowAction::Update) > 0 { transaction.check_row_changes() } else { Ok(()) }
    }
}
