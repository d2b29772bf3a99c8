//! Adds, drops and changes columns.

use arrow::datatypes::DataType;
use inlet_binder::assign::listed;
use inlet_error::{Error, Result};
use inlet_functions::{bounded_type, data_type};
use inlet_plan::{ColumnChange, Name, NewColumn, Placement};
use inlet_sql::{parse_expression, quote_name};
use inlet_table::Column;
use inlet_values::same_name;

use super::{Draft, fields};
use crate::create_table::column;
use crate::subject::shown_type;

impl Draft {
    fn position(&self, name: &str) -> Result<usize> {
        Ok(listed(&[name.to_owned()], &self.definition)?[0])
    }

    fn column(&mut self, name: &str) -> Result<&mut Column> {
        let at = self.position(name)?;
        Ok(&mut self.definition.columns[at])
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

    pub(super) fn add(&mut self, NewColumn { within, column: given, placement }: &NewColumn) -> Result<()> {
        if !given.nullable || given.filling.is_some() {
            let message = format!(
                "The rows that the table has get NULL in `{}`, so it cannot be added with NOT NULL, DEFAULT or GENERATED.{}",
                given.name,
                if within.is_empty() { " Add it, then ALTER COLUMN." } else { "" }
            );
            return Err(Error::request("UNSUPPORTED_FEATURE", message));
        }
        match within.split_first() {
            Some((name, path)) => fields::add(self.column(name)?, path, &column(given)?, placement.as_ref()),
            None => self.insert(column(given)?, None, placement.as_ref()),
        }
    }

    pub(super) fn remove(&mut self, whole: &Name, if_exists: bool, clustering: &[String]) -> Result<()> {
        let Some((name, path)) = whole.0.split_first() else { return Ok(()) };
        if if_exists && self.definition.position(name).is_none() {
            return Ok(());
        }
        let at = self.position(name)?;
        let partitioning = self.definition.partitioned_by.iter().map(|partitioning| &partitioning.column);
        if self.origins.len() == 1 && path.is_empty()
            || partitioning.chain(clustering).any(|used| within(used, whole).is_some())
        {
            let message = format!(
                "`{}` cannot be dropped: it is the table's only column, or the table is partitioned or clustered by it.",
                whole.0.join(".")
            );
            return Err(Error::request("DELTA_UNSUPPORTED_DROP_COLUMN", message));
        } else if !path.is_empty() {
            return fields::remove(self.column(name)?, path, if_exists);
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

    pub(super) fn change(&mut self, whole: &Name, change: &ColumnChange) -> Result<()> {
        let Some((name, path)) = whole.0.split_first() else { return Ok(()) };
        let at = self.position(name)?;
        match change {
            ColumnChange::Type(sql) if data_type(sql) != self.definition.columns[at].data_type => {
                self.check_generates_nothing(name)?
            }
            ColumnChange::Rename(new) => self.rename_clustering(whole, new),
            _ => {}
        }
        match path {
            [] => self.change_column(at, name, change),
            _ => fields::change(self.column(name)?, path, change),
        }
    }

    fn rename_clustering(&mut self, old: &Name, new: &str) {
        let parent: String = old.0.iter().rev().skip(1).rev().map(|name| format!("{name}.")).collect();
        for used in &mut self.definition.clustered_by {
            if let Some(rest) = within(used, old) {
                *used = format!("{parent}{new}{rest}");
            }
        }
    }

    fn change_column(&mut self, at: usize, name: &str, change: &ColumnChange) -> Result<()> {
        let column = &mut self.definition.columns[at];
        match change {
            ColumnChange::Rename(new) => {
                let partitioning =
                    self.definition.partitioned_by.iter_mut().map(|partitioning| &mut partitioning.column);
                let uses = partitioning.chain([&mut column.name]);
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
                check_widens(&new, column)?;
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

/// What follows `outer` in a name with dots, if that is of the same column or field, or of one within it.
fn within<'a>(name: &'a str, outer: &Name) -> Option<&'a str> {
    let outer = outer.0.join(".");
    let (start, rest) = name.split_at_checked(outer.len())?;
    (same_name(start, &outer) && (rest.is_empty() || rest.starts_with('.'))).then_some(rest)
}

pub(super) fn check_widens(new: &Column, old: &Column) -> Result<()> {
    if holds_all_of(new, old) {
        return Ok(());
    }
    let message = format!(
        "`{}` cannot change from {} to {}, which is not a widening. Write the table anew with a cast.",
        old.name,
        shown_type(old),
        shown_type(new)
    );
    Err(Error::request("DELTA_UNSUPPORTED_ALTER_TABLE_CHANGE_COL_OP", message))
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
