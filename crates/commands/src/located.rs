//! A table's rows, with what tells each from the others.

use arrow::datatypes::DataType;
use datafusion::logical_expr::LogicalPlan;
use inlet_binder::{Attribute, Binder, BoundRelation};
use inlet_error::{Error, Result};
use inlet_files::FileTable;
use inlet_functions::Typed;
use inlet_session::Source;
use inlet_table::{Column, Definition, RowAction};

/// A table's rows, and where each is.
#[derive(Clone)]
pub struct Located {
    /// The rows.
    pub rows: BoundRelation,
    pub(crate) file: Typed,
    position: Typed,
    /// Each row's id and commit version, if the table tracks its rows.
    pub(crate) lineage: Vec<Typed>,
}

impl Located {
    /// All the rows of a table, under a name.
    pub fn new(binder: &mut Binder<'_>, table: FileTable, qualifier: Vec<String>) -> Result<Self> {
        let tracked: &[&str] = if table.has_lineage() { &["row_id", "row_commit_version"] } else { &[] };
        let rows = binder.source(&Source::Files { table: Box::new(table), qualifier })?;
        let metadata = &rows.attributes.last().ok_or_else(|| Error::internal("a table without `_metadata`"))?.value;
        let file = metadata.clone().field("file_path", binder.rules)?;
        let position = metadata.clone().field("row_index", binder.rules)?;
        let lineage = tracked.iter().map(|name| metadata.clone().field(name, binder.rules)).collect::<Result<_>>()?;
        Ok(Self { rows, file, position, lineage })
    }

    /// The columns that a changed row is stored with. Any id that it had follows the table's own, and is added to its
    /// `values`.
    pub(crate) fn keeping_ids(&self, definition: &Definition, values: &mut Vec<Option<Typed>>) -> Definition {
        let mut stored = definition.clone();
        if let Some(id) = self.lineage.first() {
            stored.columns.push(Column::new("_metadata.row_id", DataType::Int64));
            values.push(Some(id.clone()));
        }
        stored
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
