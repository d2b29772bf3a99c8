//! The pipe operators that add, replace and drop columns. After them `table.column` still means what it did.

use inlet_error::{Error, Result};
use inlet_plan::{Expr, Name, Relation, Select, SelectItem};

use crate::bind::scope::{find, unresolved};
use crate::bind::{Attribute, Binder, BoundRelation, Visibility, has_aggregate};

impl Binder<'_> {
    pub(super) fn extend(&mut self, mut rows: BoundRelation, items: &[SelectItem]) -> Result<BoundRelation> {
        let mut added = self.outputs(&mut rows, &Select::new(Relation::OneRow, items.to_vec()))?;
        if let Some(column) = added.iter().find(|column| has_aggregate(&column.value)) {
            let message = format!("`{}` is an aggregate, which needs |> AGGREGATE.", column.name);
            return Err(Error::request("PIPE_OPERATOR_CONTAINS_AGGREGATE_FUNCTION", message));
        }
        let plan =
            self.windows(rows.plan, &mut added.iter_mut().map(|column| &mut column.value).collect::<Vec<_>>())?;
        rows.attributes.extend(added.into_iter().map(Attribute::unqualified));
        self.projected(plan, rows.attributes, Vec::new(), false)
    }

    pub(super) fn assign(&mut self, rows: BoundRelation, name: &str, value: &Expr) -> Result<BoundRelation> {
        let position = position_of(&rows, &name.into())?;
        let mut rows = self.extend(rows, &[value.clone().alias(name)])?;
        rows.attributes[position].visibility = Visibility::Qualified;
        rows.attributes[position..].rotate_right(1);
        Ok(rows)
    }
}

pub(super) fn remove(mut rows: BoundRelation, names: &[Name]) -> Result<BoundRelation> {
    for name in names {
        let position = position_of(&rows, name)?;
        rows.attributes[position].visibility = Visibility::Qualified;
    }
    Ok(rows)
}

fn position_of(rows: &BoundRelation, name: &Name) -> Result<usize> {
    let found = find(&rows.attributes, &name.0)?.filter(|(column, used)| column.is_shown() && *used == name.0.len());
    let position = found.and_then(|(column, _)| rows.attributes.iter().position(|other| std::ptr::eq(other, column)));
    position.ok_or_else(|| unresolved(&name.0, rows.scope()))
}
