//! `DELETE`, `UPDATE` and `MERGE`.

mod merge;
mod values;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use inlet_error::Result;
use inlet_functions::CastMode;
use inlet_sql::{Merge, Modify, Target};
use inlet_storage::Access;
use inlet_table::{Change, Column, Commit, Definition, RowAction, RowChanges, RowRules, Written};
use serde_json::json;

use super::assign::{Assignment, Origin};
use super::read_set::ReadSet;
use super::rewrite::{Located, Rewrite, action};
use super::write::{self, WriteOptions, reads_table};
use crate::bind::Binder;
use crate::effect::Effect;
use crate::open::NamedTable;
use crate::rows;
use crate::session::Session;

/// The rows that a statement changes, in the shape that [`RowChanges`] records.
struct Bound {
    plan: LogicalPlan,
    /// Absent if it only deletes.
    rules: Option<Arc<RowRules>>,
    /// What the table has once the statement is committed.
    definition: Definition,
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
        let mut located = locate(binder, session, &target, &modify.target)?;
        let definition = target.table.definition().clone();
        if let Some((condition, _)) = &modify.condition {
            located.rows = binder.filter(located.rows, condition)?;
        }
        if modify.assignments.is_empty() {
            return Ok(Bound { plan: located.deletion(binder, Vec::new())?, rules: None, definition });
        }
        let values = values::Values {
            definition: &definition,
            target: &located.rows,
            scope: located.rows.scope(),
            is_update: true,
        }
        .listed(binder, &modify.assignments)?;
        let origin = Origin::Change {
            changes: Arc::clone(&changes),
            columns: located.change(action(RowAction::Update)),
            inserts: false,
        };
        let prepared = binder.prepare(Assignment {
            origin,
            ..Assignment::new(&definition, located.rows.plan, values, CastMode::Store)
        })?;
        Ok(Bound { plan: prepared.plan, rules: Some(prepared.rules), definition })
    };
    let bound = session.bind(bind).await?;
    let predicate = modify.condition.iter().map(|(_, sql)| sql.as_str()).collect();
    Changes { target, operation, counts, predicate, removes: true, changes }.plan(session, bound).await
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
        let located = locate(binder, session, &target, &merge.target)?;
        merge::bind(binder, merge, &located, target.table.definition(), evolves, &changes)
    };
    let bound = session.bind(bind).await?;
    let removes = merge.clauses.iter().any(|clause| clause.matched != inlet_sql::Matched::OnlySource);
    Changes { target, operation: "MERGE", counts: COUNTS, predicate: vec![&merge.on.1], removes, changes }
        .plan(session, bound)
        .await
}

fn locate(binder: &mut Binder<'_>, session: &Session, table: &NamedTable, named: &Target) -> Result<Located> {
    let own_name = || table.entry.iter().flat_map(|(name, _)| name.parts()).map(str::to_owned).collect();
    binder.located(
        table.table.provider(session.environment())?,
        named.alias.clone().map_or_else(own_name, |alias| vec![alias]),
    )
}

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
        let session = session.clone();
        let table = target.table.as_ref();
        let options = WriteOptions::new(&session, &[])?;
        let columns: Vec<_> =
            ["num_affected_rows"].into_iter().chain(counts.iter().filter_map(|(column, ..)| *column)).collect();
        let description = format!("{operation} {target}");
        let schema = rows::uniform(&columns, &DataType::Int64);
        if options.is_repeat(table).await? {
            return write::repeated(&session, description, schema);
        }
        reads_table(&bound.plan, table)?;
        let transaction = table
            .begin(&Change::Write { widen: bound.definition.columns.iter().map(Column::field).collect(), removes })
            .await?;
        let changes_definition =
            bound.definition.columns.iter().map(Column::field).ne(table.definition().columns.iter().map(Column::field));
        let mut rewrite = Rewrite::new(&session, table, &bound.definition.columns)?;
        let mut commit = options.commit(&session, table.format(), operation);
        commit.parameters.insert("predicate", json!(predicate).to_string());
        rewrite.changes = changes;
        let read = ReadSet { table: Arc::clone(&target.table), plan: bound.plan.clone() };
        Effect::plan(description, Arc::clone(&schema), Some(bound.plan), async move |input| {
            let mut written = match (bound.rules, input) {
                (None, Some(input)) => {
                    let record =
                        |batch| std::future::ready(rewrite.changes.record(&batch).map(drop).map_err(Into::into));
                    datafusion::physical_plan::execute_stream(input.plan, input.context)?
                        .try_for_each(record)
                        .await
                        .map(|()| Written::default())?
                }
                (rules, input) => write::store(transaction.layout(), rules, input).await?,
            };
            let finished = rewrite.finish(&session, transaction.as_ref(), &mut written, &mut commit).await;
            written.discard_unless(finished, transaction.layout()).await?;
            let count = |(.., action): &Count| rewrite.changes.count(*action);
            let affected: u64 = counts.iter().map(count).sum();
            if affected > 0 || changes_definition || !commit.pointers.is_empty() {
                note(&mut commit, &written, counts.iter().map(|one| (one.1, count(one))));
                if commit.pointers.is_empty() {
                    write::commit_past_appends(
                        &session,
                        read.table.as_ref(),
                        Some(&read),
                        transaction,
                        &written,
                        &commit,
                    )
                    .await?;
                } else {
                    write::commit(&session, transaction, &written, &commit).await?;
                }
            }
            let shown = counts.iter().filter(|(column, ..)| column.is_some()).map(count);
            rows::batch(&schema, vec![[affected].into_iter().chain(shown).collect()]).map(Some)
        })
    }
}

/// Adds the metrics under the names that Databricks has for the operation.
fn note(commit: &mut Commit, written: &Written, counts: impl Iterator<Item = (&'static str, u64)>) {
    let is_merge = commit.operation == "MERGE";
    commit.metrics.extend(
        counts.chain([(if is_merge { "numTargetFilesAdded" } else { "numAddedFiles" }, written.files.len() as u64)]),
    );
    if is_merge {
        let removed = if let inlet_table::Removal::Files(files) = &commit.removal { files.len() as u64 } else { 0 };
        let copied = commit.metrics.remove("numCopiedRows").unwrap_or(0);
        commit.metrics.extend([("numTargetRowsCopied", copied), ("numTargetFilesRemoved", removed)]);
    }
}
