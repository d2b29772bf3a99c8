//! Which of a table's rows an overwrite replaces.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use datafusion::common::ScalarValue;
use datafusion::dataframe::DataFrame;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use inlet_error::{Error, Result};
use inlet_functions::{CastMode, Typed};
use inlet_table::{Column, Definition, Layout, Removal, RowRules, Written, write_rows};

use crate::bind::{Attribute, Binder, Relation, Source};
use crate::open::NamedTable;
use crate::session::Session;

pub(super) enum Overwrite {
    Nothing,
    Everything,
    /// The partitions that get new rows. The plan gives each file's URI and partition values.
    Partitions(LogicalPlan),
    Matching(Box<Matching>),
}

/// The rows that meet a condition. A file that has one goes, and its other rows are written anew.
pub(super) struct Matching {
    table: LogicalPlan,
    condition: Expr,
    file: Expr,
    /// Absent if the condition is the same for all the rows of a file.
    kept_columns: Option<(Vec<Expr>, Vec<Column>)>,
    has_change_feed: bool,
}

/// The table's rows, and the URI of each row's file.
fn scan(binder: &mut Binder<'_>, session: &Session, target: &NamedTable) -> Result<(Relation, Expr)> {
    let relation = binder.source(&Source::Files {
        table: Box::new(target.table.provider(session.environment())?),
        qualifier: Vec::new(),
    })?;
    let metadata =
        relation.attributes.last().ok_or_else(|| Error::internal("a table without `_metadata`"))?.value.clone();
    Ok((relation, metadata.field("file_path", session.rules)?.expr))
}

impl Overwrite {
    pub fn partitions(binder: &mut Binder<'_>, session: &Session, target: &NamedTable) -> Result<Self> {
        let ((relation, file), definition) = (scan(binder, session, target)?, target.table.definition());
        let values = definition
            .partitioned_by
            .iter()
            .filter_map(|name| definition.position(name))
            .map(|at| relation.attributes[at].value.expr.clone());
        let columns: Vec<_> = [file].into_iter().chain(values).collect();
        Ok(Self::Partitions(LogicalPlanBuilder::new(relation.plan).project(columns)?.distinct()?.build()?))
    }

    /// `definition` is what the table has once the write is committed.
    pub fn matching(
        binder: &mut Binder<'_>,
        session: &Session,
        target: &NamedTable,
        definition: &Definition,
        condition: impl FnOnce(&mut Binder<'_>, &[Attribute]) -> Result<Typed>,
    ) -> Result<Self> {
        let (relation, file) = scan(binder, session, target)?;
        let columns: Vec<_> = relation.shown().cloned().collect();
        let condition = session.rules.condition(condition(binder, &columns)?, "REPLACE WHERE")?.expr;
        if condition.is_volatile() {
            return Err(Error::unsupported("A random value in REPLACE WHERE"));
        }
        let kept = |(at, column): (usize, &Column)| {
            let value = columns.get(at).map_or(Typed::null(&column.data_type), |old| {
                session.rules.cast(old.value.clone(), &column.data_type, CastMode::StoreByName)
            })?;
            Ok(value.expr.alias(at.to_string()))
        };
        let is_per_file = condition.column_refs().iter().all(|column| definition.partitioned_by.contains(&column.name));
        let kept_columns = (!is_per_file)
            .then(|| definition.columns.iter().enumerate().map(kept).collect::<Result<_>>())
            .transpose()?;
        Ok(Self::Matching(Box::new(Matching {
            table: relation.plan,
            condition,
            file,
            kept_columns: kept_columns.map(|values| (values, definition.columns.clone())),
            has_change_feed: definition
                .properties
                .get("delta.enableChangeDataFeed")
                .is_some_and(|value| value.eq_ignore_ascii_case("true")),
        })))
    }

    /// The files that go. Rows of theirs that must stay are added to `written`.
    pub async fn removal(self, session: &Session, layout: &Layout, written: &mut Written) -> Result<Removal> {
        let frame = |plan| DataFrame::new(session.state.as_ref().clone(), plan);
        let uri = |batch: &RecordBatch, row: usize| batch.column(0).as_string::<i32>().value(row).to_owned();
        let mut files = HashSet::new();
        match self {
            Self::Nothing => return Ok(Removal::Nothing),
            Self::Everything => return Ok(Removal::Everything),
            Self::Partitions(plan) => {
                let replaced: HashSet<_> = written.files.iter().map(|file| &file.partition_values).collect();
                for batch in frame(plan).collect().await? {
                    for row in 0..batch.num_rows() {
                        let values = batch.columns()[1..]
                            .iter()
                            .map(|values| ScalarValue::try_from_array(values, row))
                            .collect::<Result<Vec<_>, _>>()?;
                        files.extend(replaced.contains(&values).then(|| uri(&batch, row)));
                    }
                }
            }
            Self::Matching(matching) => {
                let Matching { table, condition, file, kept_columns, has_change_feed } = *matching;
                let found = frame(table.clone())
                    .filter(condition.clone())?
                    .select([file.clone()])?
                    .distinct()?
                    .collect()
                    .await?;
                files.extend(found.iter().flat_map(|batch| (0..batch.num_rows()).map(|row| uri(batch, row))));
                if let Some((values, columns)) = kept_columns.filter(|_| !files.is_empty()) {
                    let kept = frame(table)
                        .filter(file.in_list(files.iter().map(lit).collect(), false).and(condition.is_not_true()))?
                        .select(values)?;
                    let rules = Arc::new(RowRules::new(columns, Vec::new(), &[]));
                    let rewritten =
                        write_rows(layout, rules, kept.create_physical_plan().await?, session.state.task_ctx()).await?;
                    let is_noise = has_change_feed && !rewritten.files.is_empty();
                    written.files.extend(rewritten.files);
                    if is_noise {
                        return Err(Error::unsupported(
                            "REPLACE WHERE on part of a file of a table with a change data feed",
                        ));
                    }
                }
            }
        }
        Ok(Removal::Files(files))
    }
}
