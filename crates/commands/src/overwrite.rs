//! Which of a table's rows an overwrite replaces.

use std::collections::HashSet;

use arrow::array::BooleanArray;
use arrow::compute::filter_record_batch;
use arrow::row::{RowConverter, SortField};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use futures::TryStreamExt;
use inlet_binder::{Attribute, BindExt, Binder, filtered};
use inlet_error::{Error, Result};
use inlet_functions::{Typed, junction};
use inlet_session::Session;
use inlet_table::{Definition, Layout, Removal, Removes, Table, Written};

use crate::{Located, Rewrite, TableWrite};

pub(super) enum Overwrite {
    Nothing,
    Everything,
    /// The partitions that get new rows. The plan gives every row's values that tell its partition, of which those
    /// marked are the partition's own.
    Partitions(Rewrite, LogicalPlan, Vec<bool>),
    /// The rows of a plan.
    Matching(Rewrite, LogicalPlan),
}

impl Overwrite {
    /// `definition` is what the table has once the write is committed.
    pub fn partitions(
        binder: &mut Binder<'_>,
        session: &Session,
        table: &dyn Table,
        definition: &Definition,
    ) -> Result<Self> {
        let rewrite = Rewrite::new(session, table, &definition.columns)?;
        let located = Located::new(binder, rewrite.table.clone(), Vec::new())?;
        let sources =
            definition.partitioned_by.iter().filter_map(|partitioning| definition.position(&partitioning.column));
        let plan = located.deletion(binder, sources.map(|at| located.rows.attributes[at].value.clone()).collect())?;
        let are_own = definition.partitioned_by.iter().map(|partitioning| partitioning.transform.is_none()).collect();
        Ok(Self::Partitions(rewrite, plan, are_own))
    }

    pub fn matching(
        binder: &mut Binder<'_>,
        session: &Session,
        table: &dyn Table,
        definition: &Definition,
        condition: impl FnOnce(&mut Binder<'_>, &[Attribute]) -> Result<Typed>,
    ) -> Result<Self> {
        let rewrite = Rewrite::new(session, table, &definition.columns)?;
        let mut located = Located::new(binder, rewrite.table.clone(), Vec::new())?;
        let condition = session
            .rules
            .condition(condition(binder, &located.rows.shown().cloned().collect::<Vec<_>>())?, "REPLACE WHERE")?;
        if condition.expr.is_volatile() {
            return Err(Error::unsupported("A random value in REPLACE WHERE"));
        }
        located.rows.plan = filtered(located.rows.plan, Some(condition))?;
        Ok(Self::Matching(rewrite, located.deletion(binder, Vec::new())?))
    }

    pub fn removes(&self) -> Removes {
        match self {
            Self::Nothing => Removes::Nothing,
            Self::Everything => Removes::Everything,
            Self::Partitions(..) | Self::Matching(..) => Removes::Rows,
        }
    }

    /// Has a write that has stored its own rows remove these.
    pub async fn remove(&self, session: &Session, write: &mut TableWrite<'_>) -> Result<()> {
        match self {
            Self::Nothing => Ok(()),
            Self::Everything => {
                write.commit.removal = Removal::Everything;
                Ok(())
            }
            Self::Partitions(rewrite, plan, are_own) => {
                let candidates = with_written_values(plan.clone(), are_own, &write.written)?;
                delete_partitions(session, rewrite, candidates, write.layout(), &write.written).await?;
                rewrite.finish_deletion(session, write).await
            }
            Self::Matching(rewrite, plan) => {
                rewrite.delete(session, plan.clone()).await?;
                rewrite.finish_deletion(session, write).await
            }
        }
    }
}

/// Only the rows with values that some written partition has, so that the files of the others stay closed.
fn with_written_values(plan: LogicalPlan, are_own: &[bool], written: &Written) -> Result<LogicalPlan> {
    let condition = |at: usize| {
        let (_, field) = plan.schema().qualified_field(at);
        let values: HashSet<_> = written.files.iter().filter_map(|file| file.partition_values.get(at)).collect();
        // NULL may stand for an empty string too.
        let is_plain = |value: &&ScalarValue| !value.is_null() && value.data_type() == *field.data_type();
        let is_usable = !values.is_empty() && values.iter().all(is_plain) && !field.data_type().is_floating();
        let column = Expr::from(plan.schema().qualified_field(at));
        is_usable.then(|| column.in_list(values.into_iter().cloned().map(lit).collect(), false))
    };
    let conditions = (0..are_own.len()).filter(|at| are_own[*at]).filter_map(condition).collect();
    filtered(plan.clone(), Some(Typed::condition(junction(conditions, true, false))))
}

/// It goes by rows and not files, since a file may be from a time when the table was partitioned in another way.
async fn delete_partitions(
    session: &Session,
    rewrite: &Rewrite,
    plan: LogicalPlan,
    layout: &Layout,
    written: &Written,
) -> Result<()> {
    if written.files.is_empty() {
        return Ok(());
    }
    let of_files =
        |at: usize| ScalarValue::iter_to_array(written.files.iter().map(|file| file.partition_values[at].clone()));
    let replaced = (0..layout.partitions.len()).map(of_files).collect::<Result<Vec<_>, _>>()?;
    let converter =
        RowConverter::new(replaced.iter().map(|values| SortField::new(values.data_type().clone())).collect())?;
    let replaced = converter.convert_columns(&replaced)?;
    let replaced: HashSet<_> = replaced.iter().collect();
    let mut batches = session.frame(plan)?.execute_stream().await?;
    while let Some(batch) = batches.try_next().await? {
        let values = layout
            .partitions
            .iter()
            .zip(batch.columns())
            .map(|(field, source)| (field.derive)(source))
            .collect::<Result<Vec<_>>>()?;
        let goes: BooleanArray =
            converter.convert_columns(&values)?.iter().map(|row| Some(replaced.contains(&row))).collect();
        rewrite.changes.record(&filter_record_batch(&batch, &goes)?)?;
    }
    Ok(())
}
