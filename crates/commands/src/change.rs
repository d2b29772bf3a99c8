//! `DELETE`, `UPDATE` and `MERGE`.

mod in_place;
mod merge;
mod values;

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::logical_expr::LogicalPlan;
use inlet_binder::assign::{Assignment, Origin};
use inlet_binder::{BindExt, Binder, filtered, rows};
use inlet_error::{Error, Result};
use inlet_functions::CastMode;
use inlet_plan::{Matched, Merge, Modify, Target};
use inlet_session::{NamedTable, Session};
use inlet_storage::Access;
use inlet_table::{
    Change, Column, Commit, Definition, Removal, Removes, RowAction, RowChanges, Table, WriteConstraints,
};
use serde_json::json;

use self::in_place::InPlace;
use self::values::Values;
use crate::conflicts::ReadSet;
use crate::located::action;
use crate::rewrite::removal_of;
use crate::write_options::{RepeatedWrite, WriteOptions};
use crate::{Command, CommandNode, Execution, Input, Located, OnConflict, Rewrite, TableWrite, reads_table};

/// The rows that a statement changes, in the shape that [`RowChanges`] records.
struct Bound {
    plan: LogicalPlan,
    new_rows: NewRows,
    /// What the table has once the statement is committed.
    definition: Definition,
}

/// Where the rows that a statement stores come from.
enum NewRows {
    /// It only deletes.
    None,
    /// They are in its plan, beside the places of those that they replace.
    Planned(Arc<WriteConstraints>),
    /// Its plan has only the places.
    InPlace(InPlace),
}

/// A count that a statement reports: its column in the result, its name in the history, and the rows that it counts.
type Count = (Option<&'static str>, &'static str, RowAction);

pub(super) async fn modify(session: &Session, modify: &Modify) -> Result<LogicalPlan> {
    let (operation, counts): (_, &[Count]) = match modify.assignments.is_empty() {
        true => ("DELETE", &[(None, "numDeletedRows", RowAction::Delete)]),
        false => ("UPDATE", &[(None, "numUpdatedRows", RowAction::Update)]),
    };
    let target = session.target(&modify.target.table, Access::default()).await?;
    let changes = Arc::<RowChanges>::default();
    let bind = |binder: &mut Binder<'_>| {
        binder.define_ctes(&modify.ctes)?;
        let located = locate(binder, session, &target, &modify.target)?;
        bind_modify(binder, modify, &located, target.table.as_ref(), &changes)
    };
    let bound = session.bind(bind).await?;
    let predicate = modify.condition.iter().map(|condition| condition.sql.as_str()).collect();
    Changes { target, operation, counts, predicate, removes: true, changes }.plan(session, bound).await
}

fn bind_modify(
    binder: &mut Binder<'_>,
    modify: &Modify,
    all: &Located,
    table: &dyn Table,
    changes: &Arc<RowChanges>,
) -> Result<Bound> {
    let definition = table.definition().clone();
    let condition =
        modify.condition.as_ref().map(|given| binder.where_condition(&all.rows, &given.expr)).transpose()?;
    let mut matching = all.clone();
    matching.rows.plan = filtered(matching.rows.plan, condition.clone())?;
    if modify.assignments.is_empty() {
        return Ok(Bound { plan: matching.deletion(binder, Vec::new())?, new_rows: NewRows::None, definition });
    }
    let values = Values { definition: &definition, target: &all.rows, scope: all.rows.scope(), is_update: true };
    let mut values = values.listed(binder, &modify.assignments)?;
    if table.updates_only_by_rewriting()
        && let Some(in_place) = InPlace::bind(binder, all, &definition, condition.as_ref(), &values)?
    {
        let plan = matching.with_action(binder, Vec::new(), RowAction::Update)?;
        return Ok(Bound { plan, new_rows: NewRows::InPlace(in_place), definition });
    }
    let stored = matching.keeping_ids(&definition, &mut values);
    let columns = matching.change(action(RowAction::Update));
    let origin = Origin::Change { changes: Arc::clone(changes), columns, inserts: false };
    let prepared = binder
        .prepare(Assignment { origin, ..Assignment::new(&stored, matching.rows.plan, values, CastMode::Store) })?;
    Ok(Bound { plan: prepared.plan, new_rows: NewRows::Planned(prepared.rules), definition })
}

pub(super) async fn merge(session: &Session, merge: &Merge) -> Result<LogicalPlan> {
    const COUNTS: &[Count] = &[
        (Some("num_updated_rows"), "numTargetRowsUpdated", RowAction::Update),
        (Some("num_deleted_rows"), "numTargetRowsDeleted", RowAction::Delete),
        (Some("num_inserted_rows"), "numTargetRowsInserted", RowAction::Insert),
    ];
    let target = session.target(&merge.target.table, Access::default()).await?;
    let changes = Arc::<RowChanges>::default();
    let evolves = merge.evolves_schema || WriteOptions::new(session, &[])?.merges_schema;
    let bind = |binder: &mut Binder<'_>| {
        binder.define_ctes(&merge.ctes)?;
        let located = locate(binder, session, &target, &merge.target)?;
        merge::bind(binder, merge, &located, target.table.definition(), evolves, &changes)
    };
    let bound = session.bind(bind).await?;
    let removes = merge.clauses.iter().any(|clause| clause.matched != Matched::OnlySource);
    Changes { target, operation: "MERGE", counts: COUNTS, predicate: vec![&merge.on.sql], removes, changes }
        .plan(session, bound)
        .await
}

fn locate(binder: &mut Binder<'_>, session: &Session, table: &NamedTable, named: &Target) -> Result<Located> {
    let own_name = || table.entry.iter().flat_map(|(name, _)| name.parts()).map(str::to_owned).collect();
    Located::new(
        binder,
        table.table.provider(session.environment())?,
        named.alias.clone().map_or_else(own_name, |alias| vec![alias]),
    )
}

/// A statement that has been bound.
struct Changes<'a> {
    target: NamedTable,
    operation: &'static str,
    counts: &'static [Count],
    predicate: Vec<&'a str>,
    removes: bool,
    changes: Arc<RowChanges>,
}

impl Changes<'_> {
    async fn plan(self, session: &Session, bound: Bound) -> Result<LogicalPlan> {
        let Self { target, operation, counts, predicate, removes, changes } = self;
        let Bound { plan, new_rows, definition } = bound;
        let table = target.table.as_ref();
        let options = WriteOptions::new(session, &[])?;
        if options.is_repeat(table).await? {
            return CommandNode::plan(session, RepeatedWrite { target, options, schema: result_schema(counts) }, None);
        }
        reads_table(&plan, table)?;
        let mut rewrite = Rewrite::new(session, table, &definition.columns)?;
        rewrite.changes = changes;
        let mut commit = options.commit(session, table.format(), operation);
        commit.parameters.insert("predicate", json!(predicate).to_string());
        let read = ReadSet { table: Arc::clone(&target.table), plan: plan.clone() };
        let command =
            ChangeRows { target, operation, counts, removes, definition, new_rows, rewrite, read, options, commit };
        CommandNode::plan(session, command, Some(plan))
    }
}

fn result_schema(counts: &[Count]) -> SchemaRef {
    let columns: Vec<_> =
        ["num_affected_rows"].into_iter().chain(counts.iter().filter_map(|(column, ..)| *column)).collect();
    rows::uniform(&columns, &DataType::Int64)
}

/// `DELETE`, `UPDATE` or `MERGE`. Its node's input is the rows that change, each with its place in the table.
pub struct ChangeRows {
    /// The table.
    pub target: NamedTable,
    /// Which of the three it is.
    pub operation: &'static str,
    counts: &'static [Count],
    removes: bool,
    /// What the table has once the statement is committed.
    definition: Definition,
    new_rows: NewRows,
    rewrite: Rewrite,
    read: ReadSet,
    options: WriteOptions,
    commit: Commit,
}

impl Command for ChangeRows {
    fn details(&self) -> String {
        format!("target={}, operation={}", self.target, self.operation)
    }

    fn schema(&self) -> SchemaRef {
        result_schema(self.counts)
    }

    fn execute<'f>(&'f self, session: &'f Session, input: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            let table = self.target.table.as_ref();
            let change = Change::write(&self.definition, Removes::rows_if(self.removes));
            let mut write = TableWrite::begin(session, table, &change, self.commit.clone()).await?;
            self.record_changes(&mut write, input.ok_or_else(|| Error::internal("no rows to change"))?).await?;
            let rewritten = self.finish(session, &mut write).await;
            write.or_abort(rewritten).await?;
            let count = |(.., action): &Count| self.rewrite.changes.count(*action);
            let affected: u64 = self.counts.iter().map(count).sum();
            if affected > 0 || self.widens_table() || self.options.idempotence.is_some() {
                self.add_metrics(&mut write);
                write.commit(self.on_conflict()).await?;
                self.options.acknowledge(session)?;
            }
            let shown = self.counts.iter().filter(|(column, ..)| column.is_some()).map(count);
            rows::batch(&self.schema(), vec![[affected].into_iter().chain(shown).collect()]).map(Some)
        })
    }
}

impl ChangeRows {
    /// Notes which rows go, and stores those that come.
    async fn record_changes(&self, write: &mut TableWrite<'_>, rows: Input) -> Result<()> {
        let rules = match &self.new_rows {
            NewRows::Planned(rules) => Arc::clone(rules),
            _ => Arc::new(WriteConstraints::new(Vec::new(), Vec::new(), &[], Some(Arc::clone(&self.rewrite.changes)))),
        };
        write.store(&rules, rows).await
    }

    /// Has the write remove the rows that go.
    async fn finish(&self, session: &Session, write: &mut TableWrite<'_>) -> Result<()> {
        let NewRows::InPlace(in_place) = &self.new_rows else { return self.rewrite.finish(session, write).await };
        let changes = &self.rewrite.changes;
        let files = changes.take_files(&self.rewrite.table).await?;
        if !files.is_empty() {
            let written = in_place.store(session, write.layout(), &files).await?;
            write.written.extend(written);
            write.commit.removal = removal_of(&files);
        }
        write
            .commit
            .metrics
            .insert("numCopiedRows", write.written.rows().saturating_sub(changes.count(RowAction::Update)));
        write.commit.reads_table = true;
        Ok(())
    }

    fn widens_table(&self) -> bool {
        let old = &self.target.table.definition().columns;
        self.definition.columns.iter().map(Column::field).ne(old.iter().map(Column::field))
    }

    /// An append that it passed could be the same idempotent write.
    fn on_conflict(&self) -> OnConflict<'_> {
        match self.options.idempotence {
            Some(_) => OnConflict::PassIfBlind,
            None => OnConflict::PassAppends { version: self.target.table.version(), read: Some(&self.read) },
        }
    }

    /// Under the names that Databricks has for the operation.
    fn add_metrics(&self, TableWrite { written, commit, .. }: &mut TableWrite<'_>) {
        commit.metrics.extend(self.counts.iter().map(|(_, name, action)| (*name, self.rewrite.changes.count(*action))));
        let added = written.files.len() as u64;
        if self.operation != "MERGE" {
            commit.metrics.insert("numAddedFiles", added);
            return;
        }
        let removed = if let Removal::Files(files) = &commit.removal { files.len() as u64 } else { 0 };
        let copied = commit.metrics.remove("numCopiedRows").unwrap_or(0);
        commit.metrics.extend([
            ("numTargetFilesAdded", added),
            ("numTargetRowsCopied", copied),
            ("numTargetFilesRemoved", removed),
        ]);
    }
}
