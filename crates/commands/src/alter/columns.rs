//! Adds, drops and changes columns.

use arrow::datatypes::DataType;
use inlet_binder::assign::listed;
use inlet_error::{Error, Result};
use inlet_functions::{bounded_type, data_type};
use inlet_plan::{ColumnChange, Placement};
use inlet_sql::{parse_expression, quote_name};
use inlet_table::Column;
use inlet_values::{same_name, type_name};

use super::Draft;
use crate::create_table::column;

impl Draft {
    fn position(&self, name: &str) -> Result<usize> {
        Ok(listed(&[name.to_owned()], &self.definition)?[0])
    }

    fn insert(&mut self, column: Column, origin: Option<usize>, placement: Option<&Placement>) -> Result<()> {
        let at = match placement {
            Some(Placement::First) => 0,
            Some(Placement::After(other)) => self.position(other)? + 1,
            None => self.origins.len(),
        };
        self.definition.columns.insert(at, column);
        self.origins.insert(at, origin);
        Ok(())
    }

    pub(super) fn add(&mut self, given: &inlet_plan::Column, placement: Option<&Placement>) -> Result<()> {
        if !given.nullable || given.filling.is_some() {
            let message = format!(
                "The rows that the table has get NULL in `{}`, so it cannot be added with NOT NULL, DEFAULT or GENERATED. Add it, then ALTER COLUMN.",
                given.name
            );
            return Err(Error::request("UNSUPPORTED_FEATURE", message));
        }
        self.insert(column(given)?, None, placement)
    }

    pub(super) fn remove(&mut self, name: &str, if_exists: bool, clustering: &[String]) -> Result<()> {
        if if_exists && self.definition.position(name).is_none() {
            return Ok(());
        }
        let at = self.position(name)?;
        let partitioning = self.definition.partitioned_by.iter().map(|partitioning| &partitioning.column);
        if self.origins.len() == 1 || partitioning.chain(clustering).any(|used| same_name(used, name)) {
            let message = format!(
                "`{name}` cannot be dropped: it is the table's only column, or the table is partitioned or clustered by it."
            );
            return Err(Error::request("DELTA_UNSUPPORTED_DROP_COLUMN", message));
        }
        self.definition.columns.remove(at);
        self.origins.remove(at);
        self.follow_column(name, None)
    }

    /// The values that a generated column has would not be those that its expression gives with another type.
    fn check_generates_nothing(&self, name: &str) -> Result<()> {
        for column in &self.definition.columns {
            let Some(sql) = &column.generated else { continue };
            if same_name(&column.name, name) || parse_expression(sql)?.columns_read().any(|read| same_name(read, name))
            {
                let message = format!(
                    "The type of `{name}` cannot change, as the generated column `{}` depends on it.",
                    column.name
                );
                return Err(Error::request("DELTA_GENERATED_COLUMNS_DEPENDENT_COLUMN_CHANGE", message));
            }
        }
        Ok(())
    }

    pub(super) fn change(&mut self, name: &str, change: &ColumnChange) -> Result<()> {
        let at = self.position(name)?;
        if let ColumnChange::Type(sql) = change
            && data_type(sql) != self.definition.columns[at].data_type
        {
            self.check_generates_nothing(name)?;
        }
        let column = &mut self.definition.columns[at];
        match change {
            ColumnChange::Rename(new) => {
                let partitioning =
                    self.definition.partitioned_by.iter_mut().map(|partitioning| &mut partitioning.column);
                let uses = partitioning.chain(&mut self.definition.clustered_by).chain([&mut column.name]);
                uses.filter(|used| same_name(used, name)).for_each(|used| used.clone_from(new));
                self.follow_column(name, Some(new))?;
            }
            ColumnChange::Comment(comment) => column.comment.clone_from(comment),
            ColumnChange::Nullable(nullable) => {
                self.conditions.extend(
                    (column.nullable && !nullable).then(|| format!("{} IS NOT NULL", quote_name(&column.name))),
                );
                column.nullable = *nullable;
            }
            ColumnChange::Default(Some(_)) if column.generated.is_some() || column.identity.is_some() => {
                return Err(Error::unsupported("A default for a generated column"));
            }
            ColumnChange::Default(default) => column.default.clone_from(default),
            ColumnChange::Type(sql) => {
                let new = Column { data_type: data_type(sql), bounded_type: bounded_type(sql), ..column.clone() };
                if !holds_all_of(&new, column) {
                    let spelt =
                        |column: &Column| column.bounded_type.clone().unwrap_or_else(|| type_name(&column.data_type));
                    let message = format!(
                        "`{name}` cannot change from {} to {}, which is not a widening. Write the table anew with a cast.",
                        spelt(column),
                        spelt(&new)
                    );
                    return Err(Error::request("DELTA_UNSUPPORTED_ALTER_TABLE_CHANGE_COL_OP", message));
                }
                *column = new;
            }
            ColumnChange::Move(placement) => {
                let column = self.definition.columns.remove(at);
                let origin = self.origins.remove(at);
                self.insert(column, origin, Some(placement))?;
            }
        }
        Ok(())
    }
}

/// Whether every value of the column `old` is one of `new` too.
pub fn holds_all_of(new: &Column, old: &Column) -> bool {
    use DataType::{Decimal128, Float32, Float64, Int8, Int16, Int32, Int64};
    let length = |column: &Column, kind: &str| {
        column.bounded_type.as_deref()?.strip_prefix(kind)?.strip_suffix(')')?.parse::<u64>().ok()
    };
    match (&old.data_type, &new.data_type) {
        (old_type, new_type) if old_type == new_type => {
            let old_length = length(old, "varchar(").or(length(old, "char("));
            new.bounded_type.is_none()
                || new.bounded_type == old.bounded_type
                || length(new, "varchar(").zip(old_length).is_some_and(|(new, old)| new >= old)
        }
        (Int8, Int16)
        | (Int8 | Int16, Int32)
        | (Int8 | Int16 | Int32, Int64)
        | (Int8 | Int16 | Int32 | Float32, Float64) => true,
        (Decimal128(old_digits, old_scale), Decimal128(digits, scale)) => {
            scale >= old_scale
                && i16::from(*digits) - i16::from(*scale) >= i16::from(*old_digits) - i16::from(*old_scale)
        }
        _ => false,
    }
}
