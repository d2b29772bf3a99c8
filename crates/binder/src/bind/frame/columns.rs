//! The steps that add, replace, rename and drop columns.

use inlet_error::{Error, Result};
use inlet_functions::{CastMode, FunctionKind, Typed, data_type, function};
use inlet_plan::{DataType, Expr, ExprKind, Relation, Select};
use inlet_values::same_name;

use crate::assign::check_unique;
use crate::bind::scope::{find, named_by};
use crate::bind::{Attribute, Binder, BoundRelation, has_aggregate};

impl Binder<'_> {
    pub(super) fn with_columns(
        &mut self,
        mut rows: BoundRelation,
        columns: &[(String, Expr)],
    ) -> Result<BoundRelation> {
        check_unique(columns.iter().map(|(name, _)| name.as_str()))?;
        let is_simple = !columns.iter().flat_map(|(_, value)| value.descendants()).any(adds_to_plan);
        if !is_simple {
            rows = self.computed(rows)?;
        }
        let items = columns.iter().map(|(name, value)| value.clone().alias(name)).collect();
        let mut added = self.outputs(&mut rows, &Select::new(Relation::OneRow, items))?;
        if let Some(column) = added.iter().find(|column| has_aggregate(&column.value)) {
            let message = format!("`{}` is an aggregate, which needs groupBy, or a window with `over`.", column.name);
            return Err(Error::request("MISSING_GROUP_BY", message));
        }
        if !is_simple {
            rows.plan =
                self.windows(rows.plan, &mut added.iter_mut().map(|column| &mut column.value).collect::<Vec<_>>())?;
        }
        let can_wait = is_simple && !added.iter().any(|column| column.value.is_large());
        added.into_iter().for_each(|column| put(&mut rows.attributes, column));
        if can_wait { Ok(rows) } else { self.computed(rows) }
    }

    /// Columns and struct fields are matched by name, and those that the rows lack are NULL.
    pub(super) fn with_schema(&mut self, rows: BoundRelation, columns: &[(String, DataType)]) -> Result<BoundRelation> {
        let shown: Vec<_> = rows.shown().cloned().collect();
        let mut attributes = Vec::new();
        for (name, declared) in columns {
            let wanted = data_type(declared);
            let value = match find(&shown, std::slice::from_ref(name))? {
                Some((column, _)) => self.rules.cast(column.value.clone(), &wanted, CastMode::StoreByName)?,
                None => Typed::null(&wanted)?,
            };
            attributes.push(Attribute::new(name, value));
        }
        Ok(BoundRelation { attributes, ..rows })
    }
}

/// Whether it is a window, a generator or a subquery, which read columns of the plan and add a node to it.
fn adds_to_plan(expr: &Expr) -> bool {
    let ExprKind::Call(call) = &expr.kind else { return expr.subquery().is_some() };
    call.over.is_some() || function(&call.function).is_none_or(|function| function.kind == FunctionKind::Generator)
}

/// Puts a column in the place of those of its name, or else last.
fn put(attributes: &mut Vec<Attribute>, mut new: Attribute) {
    // A column under a second name is another column, as it is in a select list.
    if new.value.expr.try_as_col().is_some() {
        new.value.expr = std::mem::take(&mut new.value.expr).alias(&new.name);
    }
    let mut replaced = attributes.iter_mut().filter(|old| old.is_shown() && same_name(&old.name, &new.name)).peekable();
    if replaced.peek().is_some() {
        replaced.for_each(|old| old.clone_from(&new));
    } else {
        attributes.push(new);
    }
}

fn renamed(column: &mut Attribute, name: &str) {
    *column = Attribute::new(name, column.value.clone());
}

pub(super) fn rename(attributes: &mut [Attribute], names: &[(String, String)]) {
    for (old, new) in names {
        let columns = attributes.iter_mut().filter(|column| column.is_shown() && same_name(&column.name, old));
        columns.for_each(|column| renamed(column, new));
    }
}

pub(super) fn rename_all(attributes: &mut [Attribute], names: &[String]) -> Result<()> {
    let columns: Vec<_> = attributes.iter_mut().filter(|column| column.is_shown()).collect();
    if columns.len() != names.len() {
        let message = format!("The DataFrame has {} columns, but {} names are given.", columns.len(), names.len());
        return Err(Error::request("ASSIGNMENT_ARITY_MISMATCH", message));
    }
    columns.into_iter().zip(names).for_each(|(column, name)| renamed(column, name));
    Ok(())
}

pub(super) fn drop(attributes: &mut Vec<Attribute>, names: &[String], references: &[Expr]) -> Result<()> {
    let mut referred = Vec::new();
    for reference in references {
        referred.extend(named_by(reference, attributes)?.cloned());
    }
    attributes.retain(|column| {
        let is_named = names.iter().any(|name| same_name(name, &column.name));
        let is_referred = referred.iter().any(|other| other.value == column.value && other.name == column.name);
        column.is_concealed() || !(is_named || is_referred)
    });
    Ok(())
}
