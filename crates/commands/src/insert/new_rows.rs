//! Matches the columns of an `INSERT`'s query with its table's.

use inlet_binder::assign::{by_name, listed, widened};
use inlet_binder::{Attribute, Binder, BoundRelation, Scope};
use inlet_error::{Condition, Error, Result};
use inlet_functions::{CastMode, Typed};
use inlet_plan::{Expr, Matching, Relation};
use inlet_table::{Column, Definition, Partitioning};

/// The rows to insert, before they are bound.
pub(crate) struct NewRows<'a> {
    /// What a message calls the table.
    pub target: String,
    pub rows: &'a Relation,
    pub matching: &'a Matching,
    pub partition: &'a [(String, Option<Expr>)],
    pub merges_schema: bool,
}

/// The rows to insert, as their table sees them.
pub(crate) struct Matched {
    pub relation: BoundRelation,
    /// What the table has once they are in it.
    pub definition: Definition,
    /// The value of each of its columns that is given one.
    pub values: Vec<Option<Typed>>,
    /// The position and value of each column that `PARTITION` fixes.
    pub fixed: Vec<(usize, Typed)>,
}

/// A cell of `VALUES` goes straight to its column's type, so that its neighbours in other rows cannot change it.
fn cell_value(binder: &mut Binder<'_>, cell: &Expr, column: Option<&Column>) -> Result<Typed> {
    match column {
        Some(column) if cell.is_keyword("default") && (column.generated.is_some() || column.identity.is_some()) => {
            Err(Error::request(
                "UNSUPPORTED_FEATURE",
                format!(
                    "DEFAULT for the generated column `{}` is not supported. List the other columns instead.",
                    column.name
                ),
            ))
        }
        Some(column) if cell.is_keyword("default") => binder.default_of(column),
        Some(column) if !column.data_type.is_nested() => {
            binder.expr(cell, Scope::default()).and_then(|value| binder.stored_as(value, column, CastMode::Store))
        }
        _ => binder.expr(cell, Scope::default()),
    }
}

/// The columns that the query's values go to, in order.
fn positions(definition: &Definition, matching: &Matching, partition: &[(String, Option<Expr>)]) -> Result<Vec<usize>> {
    let fixed: Vec<_> = partition
        .iter()
        .filter(|(_, value)| value.is_some())
        .filter_map(|(name, _)| definition.position(name))
        .collect();
    match matching {
        Matching::List(names) => listed(names, definition),
        _ => Ok((0..definition.columns.len()).filter(|at| !fixed.contains(at)).collect()),
    }
}

impl<'a> NewRows<'a> {
    pub fn of(insert: &'a inlet_plan::Insert, target: String) -> Self {
        Self {
            target,
            rows: &insert.query,
            matching: &insert.matching,
            partition: &insert.partition,
            merges_schema: false,
        }
    }

    /// Those of a writer builder.
    pub fn by_name(rows: &'a Relation, target: String) -> Self {
        Self { target, rows, matching: &Matching::Name, partition: &[], merges_schema: false }
    }

    pub fn cast_mode(&self) -> CastMode {
        if *self.matching == Matching::Name { CastMode::StoreByName } else { CastMode::Store }
    }

    pub fn bind(&self, binder: &mut Binder<'_>, original: &Definition) -> Result<Matched> {
        let relation = self.bind_rows(binder, original)?;
        let (definition, mut values) = self.matched(&relation, original)?;
        let fixed = self.static_partitions(binder, &definition)?;
        for (position, value) in &fixed {
            if values[*position].replace(value.clone()).is_some() {
                let message =
                    format!("`{}` is given both in PARTITION and by the query.", definition.columns[*position].name);
                return Err(Error::request("STATIC_PARTITION_COLUMN_IN_INSERT_COLUMN_LIST", message));
            }
        }
        Ok(Matched { relation, definition, values, fixed })
    }

    fn bind_rows(&self, binder: &mut Binder<'_>, definition: &Definition) -> Result<BoundRelation> {
        let (Relation::Values(rows), Matching::Position | Matching::List(_)) = (self.rows, self.matching) else {
            return binder.relation(self.rows);
        };

        let positions = positions(definition, self.matching, self.partition)?;
        let column = |at: usize| positions.get(at).map(|position| &definition.columns[*position]);
        let rows = rows
            .iter()
            .map(|row| row.iter().enumerate().map(|(at, cell)| cell_value(binder, cell, column(at))).collect());
        let rows = rows.collect::<Result<_>>()?;
        binder.inline_table(rows)
    }

    fn static_partitions(&self, binder: &mut Binder<'_>, definition: &Definition) -> Result<Vec<(usize, Typed)>> {
        let is_partitioning =
            |at: &usize| definition.partitioned_by.contains(&Partitioning::by(&definition.columns[*at].name));
        let mut fixed = Vec::new();
        for (name, value) in self.partition {
            let Some(position) = definition.position(name).filter(is_partitioning) else {
                let message = format!("{} is not partitioned by `{name}`.", self.target);
                return Err(Error::request("NON_PARTITION_COLUMN", message));
            };
            let Some(value) = value else { continue };
            let value = binder.expr(value, Scope::default())?;
            let value = binder.stored_as(value, &definition.columns[position], CastMode::Store)?;
            fixed.push((position, Typed::from(value.constant("A partition's value")?)));
        }
        Ok(fixed)
    }

    /// The table's definition, widened if that is asked for, and the query's value for each of its columns.
    fn matched(&self, relation: &BoundRelation, original: &Definition) -> Result<(Definition, Vec<Option<Typed>>)> {
        if *self.matching == Matching::Name {
            let definition = if self.merges_schema {
                widened(original, relation.shown().map(Attribute::field))
            } else {
                original.clone()
            };
            let extra = |name: &str| {
                Error::request(
                    Condition::ExtraColumns,
                    format!("{} has no column `{name}`. The option `mergeSchema` adds it.", self.target),
                )
            };
            return by_name(relation, &definition, extra).map(|values| (definition, values));
        }
        let mut positions = positions(original, self.matching, self.partition)?;
        let given = relation.shown().count();
        let mut definition = original.clone();
        if self.merges_schema && *self.matching == Matching::Position {
            definition = widened(original, relation.shown().skip(positions.len()).map(Attribute::field));
            positions.extend(original.columns.len()..definition.columns.len());
        }
        if given != positions.len() {
            let class = if given > positions.len() {
                "INSERT_COLUMN_ARITY_MISMATCH.TOO_MANY_DATA_COLUMNS"
            } else {
                "INSERT_COLUMN_ARITY_MISMATCH.NOT_ENOUGH_DATA_COLUMNS"
            };
            let names = inlet_error::few(positions.iter().map(|at| format!("`{}`", definition.columns[*at].name)));
            return Err(Error::request(
                class,
                format!(
                    "The query gives {given} columns, but {} takes {} here: {names}.",
                    self.target,
                    positions.len()
                ),
            ));
        }
        let mut values = vec![None; definition.columns.len()];
        positions.into_iter().zip(relation.shown()).for_each(|(at, column)| values[at] = Some(column.value.clone()));
        Ok((definition, values))
    }
}
