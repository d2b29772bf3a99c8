//! An `UPDATE` that replaces whole files, with each row where it was.
//!
//! A first pass reads only what the condition needs, to find the files. A second gives all their rows, changed or not,
//! so that the writer can copy the pages of the columns that the statement leaves alone.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, TableScan, lit};
use inlet_binder::assign::{Assignment, Prepared};
use inlet_binder::{Attribute, BindExt, Binder, file_scans};
use inlet_error::{Error, Result};
use inlet_files::SourceFile;
use inlet_functions::{CastMode, Typed, can_fail_for_a_row, depends_only_on_row, lazy_case};
use inlet_session::Session;
use inlet_table::{ChangedFile, Column, Definition, Layout, Written, write_rows};

use crate::Located;

/// The second pass, over all of a table's files.
pub(super) struct InPlace(Prepared);

impl InPlace {
    /// `values` are those of a row that meets the `condition`. Nothing, if the rows need more than a look at each.
    pub fn bind(
        binder: &mut Binder<'_>,
        table: &Located,
        definition: &Definition,
        condition: Option<&Typed>,
        values: &[Option<Typed>],
    ) -> Result<Option<Self>> {
        let is_plain = values.iter().flatten().chain(condition).all(|value| depends_only_on_row(&value.expr));
        // These would be computed for the rows that stay too, on which they may come out otherwise today.
        let has_formulas =
            !definition.checks.is_empty() || definition.columns.iter().any(|column| column.generated.is_some());
        // A filter keeps such a part from the rows that its other parts reject, which the second pass would not.
        let may_fail = condition.is_some_and(|condition| can_fail_for_a_row(&condition.expr));
        if !is_plain || may_fail || has_formulas || !table.lineage.is_empty() {
            return Ok(None);
        }
        let mut is_updated =
            Typed::condition(condition.map_or(lit(true), |condition| condition.expr.clone().is_true()));
        let rows = binder.project(table.rows.plan.clone(), true, [("updated", &mut is_updated)])?;
        let chosen = |(old, new): (Attribute, &Option<Typed>)| {
            Some(match new.clone().filter(|new| *new != old.value) {
                Some(new) if condition.is_some() => {
                    let branch = (is_updated.expr.clone(), new.expr);
                    Typed::new(lazy_case([branch].into_iter(), Some(old.value.expr)), new.data_type)
                }
                new => new.unwrap_or(old.value),
            })
        };
        let values = table.columns_as(binder, &definition.columns)?.into_iter().zip(values).map(chosen).collect();
        // The new values have met these rules, and the old ones must stay as they are.
        let unruled = |column: &Column| Column { identity: None, bounded_type: None, ..column.clone() };
        let definition = Definition { columns: definition.columns.iter().map(unruled).collect(), ..definition.clone() };
        binder.prepare(Assignment::new(&definition, rows, values, CastMode::Store)).map(Self).map(Some)
    }

    /// Stores the rows of some files, as they are after the statement.
    pub async fn store(&self, session: &Session, layout: &Layout, files: &[ChangedFile]) -> Result<Written> {
        let files = files.iter().map(|changed| changed.file.clone()).collect();
        let Self(Prepared { plan, rules }) = self;
        let plan = session.frame(reading_only(plan, files)?)?.create_physical_plan().await?;
        write_rows(layout, Arc::clone(rules), plan, session.state.task_ctx()).await
    }
}

fn reading_only(plan: &LogicalPlan, files: Vec<SourceFile>) -> Result<LogicalPlan> {
    let Ok([(_, table)]) = <[_; 1]>::try_from(file_scans(plan)?) else {
        return Err(Error::internal("an UPDATE in place that reads more than its table"));
    };
    let source = provider_as_source(Arc::new(table.with_files(files)));
    let narrowed = |step: LogicalPlan| {
        Ok(match step {
            LogicalPlan::TableScan(scan) => {
                Transformed::yes(LogicalPlan::TableScan(TableScan { source: Arc::clone(&source), ..scan }))
            }
            other => Transformed::no(other),
        })
    };
    Ok(plan.clone().transform_up(narrowed)?.data)
}
