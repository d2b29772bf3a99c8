//! A table's rows, with what tells each from the others.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::LogicalPlan;
use inlet_binder::{Attribute, Binder, BoundRelation};
use inlet_error::{Error, Result};
use inlet_files::FileTable;
use inlet_functions::{CastMode, Typed};
use inlet_table::{Column, Definition, RowAction};

/// A table's rows, and where each is.
#[derive(Clone)]
pub struct Located {
    /// The rows.
    pub rows: BoundRelation,
    /// The [id](inlet_files::SourceFile::id) of each row's file.
    pub(crate) file: Typed,
    position: Typed,
    /// Each row's id and commit version, if the table tracks its rows.
    pub(crate) lineage: Vec<Typed>,
}

impl Located {
    /// All the rows of a table, under a name.
    pub fn new(binder: &mut Binder<'_>, table: FileTable, qualifier: Vec<String>) -> Result<Self> {
        let tracked: &[&str] = if table.has_lineage() { &["row_id", "row_commit_version"] } else { &[] };
        let shown = table.schema().fields().len();
        let mut rows = binder.scan(Arc::new(table.with_hidden_columns().with_file_ids()), &qualifier, shown)?;
        let [.., Attribute { value: metadata, .. }, Attribute { value: file, .. }] = &rows.attributes[..] else {
            return Err(Error::internal("a table without `_metadata`"));
        };
        let file = file.clone();
        let field = |name: &str| metadata.clone().field(name, binder.rules);
        let mut position = field("row_index")?;
        let mut lineage = tracked.iter().map(|name| field(name)).collect::<Result<Vec<_>>>()?;
        // Otherwise all of `_metadata` would go through any join.
        let fields = lineage.iter_mut().chain([&mut position]).map(|value| ("row", value));
        rows.plan = binder.project(rows.plan, true, fields)?;
        Ok(Self { rows, file, position, lineage })
    }

    /// Its values for the `columns` that the table is to have.
    pub fn columns_as(&self, binder: &Binder<'_>, columns: &[Column]) -> Result<Vec<Attribute>> {
        let mut old = self.rows.shown();
        let copy = |column: &Column| {
            let value = old.next().map_or(Typed::null(&column.data_type), |old| {
                binder.rules.cast(old.value.clone(), &column.data_type, CastMode::StoreByName)
            });
            Ok(Attribute::new(&column.name, value?))
        };
        columns.iter().map(copy).collect()
    }

    /// Each row's file and position, and then any id.
    pub fn identity(&self) -> Vec<Typed> {
        [&self.file, &self.position].into_iter().chain(self.lineage.first()).cloned().collect()
    }

    /// The columns that a changed row is stored with. Any id that it had follows the table's own, and is added to its
    /// `values`.
    pub(crate) fn keeping_ids(&self, definition: &Definition, values: &mut Vec<Option<Typed>>) -> Definition {
        with_row_id(definition, values, self.lineage.first().cloned())
    }

    /// The columns that [`RowChanges`] records.
    pub(crate) fn change(&self, action: Typed) -> Vec<Typed> {
        vec![action, self.file.clone(), self.position.clone()]
    }

    /// The plan of some `values`, then of the columns that say that each of its rows is deleted.
    pub fn deletion(&self, binder: &mut Binder<'_>, values: Vec<Typed>) -> Result<LogicalPlan> {
        self.with_action(binder, values, RowAction::Delete)
    }

    /// Likewise for any action.
    pub(crate) fn with_action(
        &self,
        binder: &mut Binder<'_>,
        values: Vec<Typed>,
        done: RowAction,
    ) -> Result<LogicalPlan> {
        let columns = values.into_iter().chain(self.change(action(done)));
        binder
            .exactly(self.rows.plan.clone(), &mut columns.map(|value| Attribute::new("row", value)).collect::<Vec<_>>())
    }
}

/// See [`Located::keeping_ids`].
pub(crate) fn with_row_id(definition: &Definition, values: &mut Vec<Option<Typed>>, id: Option<Typed>) -> Definition {
    let mut stored = definition.clone();
    if id.is_some() {
        stored.columns.push(Column::new("_metadata.row_id", DataType::Int64));
        values.push(id);
    }
    stored
}

pub(crate) fn action(action: RowAction) -> Typed {
    datafusion::common::ScalarValue::Int8(Some(action as i8)).into()
}
