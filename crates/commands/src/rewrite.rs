//! Removes rows from a table: by deletion vectors, or by writing the other rows of their files anew.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use futures::TryStreamExt;
use inlet_binder::assign::{Assignment, Origin};
use inlet_binder::{Attribute, BindExt, Binder, BoundRelation};
use inlet_error::Result;
use inlet_files::{FileTable, SourceFile};
use inlet_functions::{CastMode, Typed};
use inlet_session::Session;
use inlet_table::{
    ChangeType, ChangedFile, Column, Definition, Layout, Removal, RowAction, RowChanges, Table, WriteConstraints,
    Written, write_rows,
};

use crate::located::with_row_id;
use crate::{Located, TableWrite};

/// The rows of a table's files, unchanged but for the `columns` that it has gained, and then any lineage of theirs.
pub fn copies(binder: &mut Binder<'_>, table: FileTable, columns: &[Column]) -> Result<LogicalPlan> {
    let located = Located::new(binder, table, Vec::new())?;
    copies_with(binder, &located, columns, located.lineage.clone())
}

fn copies_with(
    binder: &mut Binder<'_>,
    located: &Located,
    columns: &[Column],
    more: Vec<Typed>,
) -> Result<LogicalPlan> {
    let mut values = located.columns_as(binder, columns)?;
    values.extend(more.into_iter().map(|value| Attribute::new("row", value)));
    binder.exactly(located.rows.plan.clone(), &mut values)
}

/// Stores rows that a table already had, so that its rules need not be checked again, nor its change feed told.
pub async fn store_copies(session: &Session, layout: &Layout, plan: Arc<dyn ExecutionPlan>) -> Result<Written> {
    let columns =
        plan.schema().fields().iter().map(|field| Column::new(field.name(), field.data_type().clone())).collect();
    let layout = Layout { change_feed: None, ..layout.clone() };
    write_rows(&layout, Arc::new(WriteConstraints::new(columns, Vec::new(), &[], None)), plan, session.state.task_ctx())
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

    /// Has a write make some `changes` to a table, or to one that loses all its rows anyway. They have the columns of the
    /// `definition`, a [`RowAction`], and the [identity](Located::identity) of the row that it is about. The generated
    /// columns at some positions are `computed` anew.
    pub async fn apply(
        session: &Session,
        write: &mut TableWrite<'_>,
        table: Option<&dyn Table>,
        definition: &Definition,
        changes: BoundRelation,
        is_computed: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let rewrite = table.map(|table| Self::new(session, table, &definition.columns)).transpose()?;
        let recorded = rewrite.as_ref().map(|rewrite| Arc::clone(&rewrite.changes)).unwrap_or_default();
        let mut values: Vec<_> = changes.shown().map(|column| column.value.clone()).collect();
        let id = values.pop().filter(|_| rewrite.as_ref().is_some_and(|rewrite| rewrite.table.has_lineage()));
        let columns = values.split_off(definition.columns.len());
        let mut values =
            values.into_iter().enumerate().map(|(at, value)| Some(value).filter(|_| !is_computed(at))).collect();
        let stored = with_row_id(definition, &mut values, id);
        let origin = Origin::Change { changes: Arc::clone(&recorded), columns, inserts: true };
        let prepared = session
            .binder()
            .prepare(Assignment { origin, ..Assignment::new(&stored, changes.plan, values, CastMode::Store) })?;
        let plan = session.frame(prepared.plan)?.create_physical_plan().await?;
        let written = write_rows(write.layout(), prepared.rules, plan, session.state.task_ctx()).await?;
        write.written.extend(written);
        write.commit.metrics.insert("numUpdatedRows", recorded.count(RowAction::Update));
        match rewrite {
            Some(rewrite) => rewrite.finish_deletion(session, write).await,
            None => Ok(()),
        }
    }

    /// Runs a [`Located::deletion`].
    pub async fn delete(&self, session: &Session, deletion: LogicalPlan) -> Result<()> {
        let mut batches = session.frame(deletion)?.execute_stream().await?;
        while let Some(batch) = batches.try_next().await? {
            self.changes.record(&batch)?;
        }
        Ok(())
    }

    /// How many rows it deletes so far.
    pub fn deleted_rows(&self) -> u64 {
        self.changes.count(RowAction::Delete)
    }

    /// [`Self::finish`], for a write that deletes rows beside those that it adds.
    pub async fn finish_deletion(&self, session: &Session, write: &mut TableWrite<'_>) -> Result<()> {
        write.commit.metrics.insert("numDeletedRows", self.deleted_rows());
        self.finish(session, write).await
    }

    /// Has a write remove the recorded rows.
    pub async fn finish(&self, session: &Session, write: &mut TableWrite<'_>) -> Result<()> {
        let files = self.changes.take_files(&self.table).await?;
        self.complete_change_feed(session, write, &files).await?;
        let operation = write.commit.operation;
        let takes_vectors = write.transaction().takes_vectors(operation);
        let (kept, removed): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| takes_vectors && file.mostly_stays());
        if !kept.is_empty() {
            write.written.vectors = write.transaction().store_vectors(&kept).await?;
        }
        let copied = if removed.is_empty() { 0 } else { self.replace(session, write, &removed).await? };
        write.commit.metrics.insert("numCopiedRows", copied);
        write.commit.reads_table = true;
        Ok(())
    }

    /// Has some files go, stores the rows of theirs that stay, and says how many those are.
    async fn replace(&self, session: &Session, write: &mut TableWrite<'_>, files: &[ChangedFile]) -> Result<u64> {
        let survivors = self.table.clone().with_files(files.iter().map(ChangedFile::survivors).collect());
        let plan = copies(&mut session.binder(), survivors, &self.columns)?;
        let written = store_copies(session, write.layout(), session.frame(plan)?.create_physical_plan().await?).await?;
        let copied = written.rows();
        write.written.extend(written);
        write.commit.removal = removal_of(files);
        Ok(copied)
    }

    /// The feed has had the new rows as they were stored, and now gets the old ones. It needs neither, if the commit
    /// only adds and deletes whole files.
    async fn complete_change_feed(
        &self,
        session: &Session,
        write: &mut TableWrite<'_>,
        files: &[ChangedFile],
    ) -> Result<()> {
        let Some(feed) = write.layout().change_feed.clone() else { return Ok(()) };
        if files.iter().all(|changed| changed.file.rows == Some(changed.deleted.len())) {
            write.discard_change_files().await;
            return Ok(());
        }
        let deleted: Vec<_> = files.iter().filter_map(|file| file.rows_at(&file.deleted)).collect();
        let updated: Vec<_> = files.iter().filter_map(|file| file.rows_at(&file.updated)).collect();
        for (change_type, rows) in [(ChangeType::Delete, deleted), (ChangeType::UpdatePreimage, updated)] {
            if !rows.is_empty() {
                let plan = session.frame(self.old_rows(session, rows, change_type)?)?.create_physical_plan().await?;
                // Readers go by the order of the files, in which a row's past must come before what takes its place.
                let files = store_copies(session, &feed, plan).await?.files;
                write.written.change_files.splice(..0, files);
            }
        }
        Ok(())
    }

    fn old_rows(&self, session: &Session, rows: Vec<SourceFile>, change_type: ChangeType) -> Result<LogicalPlan> {
        let mut binder = session.binder();
        let located = Located::new(&mut binder, self.table.clone().with_files(rows), Vec::new())?;
        copies_with(&mut binder, &located, &self.columns, vec![ScalarValue::from(change_type.name()).into()])
    }
}

pub(crate) fn removal_of(files: &[ChangedFile]) -> Removal {
    Removal::Files(files.iter().map(|changed| changed.file.object.location.uri()).collect())
}

/// A table's files. One without columns has none.
pub(crate) async fn data_files(session: &Session, table: &dyn Table) -> Result<Vec<SourceFile>> {
    if table.definition().columns.is_empty() {
        return Ok(Vec::new());
    }
    table.provider(session.environment())?.files().await
}
