//! `WITH RECURSIVE`: an anchor, `UNION ALL`, and a step that reads the rows of the level before it.

use std::sync::Arc;

use inlet_error::{Error, Result};
use inlet_functions::CastMode;
use inlet_plan::{Cte, Relation, SetOperation, SetOperator};
use inlet_values::type_name;

use super::{Attribute, Binder, BoundRelation, refuse_if};
use crate::lower::{RecursionLimits, RecursiveTable, WorkTable};

/// What a recursive CTE's name means within its own query.
#[derive(Clone)]
pub(super) enum Recursion {
    /// Nothing yet.
    Anchor,
    /// The level before, whose columns have these names.
    Step(Arc<WorkTable>, Vec<String>),
}

fn misplaced(name: &str) -> Error {
    let message =
        format!("The recursive `{name}` must be `anchor UNION ALL step`, where only the step reads `{name}`.");
    Error::request("INVALID_RECURSIVE_CTE", message)
}

/// The anchor and the step. A `WITH` around the two goes with each.
fn anchor_and_step(query: &Relation, name: &str) -> Result<[Arc<Relation>; 2]> {
    match query {
        Relation::With(ctes, query) => {
            Ok(anchor_and_step(query, name)?.map(|part| Arc::new(Relation::With(ctes.clone(), part))))
        }
        Relation::SetOperation(SetOperation { left, right, operator: SetOperator::Union, is_all: true, .. }) => {
            Ok([Arc::clone(left), Arc::clone(right)])
        }
        _ => Err(misplaced(name)),
    }
}

impl Binder<'_> {
    pub(super) fn recursive(&mut self, definition: &Cte, max_levels: usize) -> Result<BoundRelation> {
        let name = &definition.alias.name;
        refuse_if(definition.query.has_stream(), "STREAM in a recursive CTE")?;
        let [anchor, step] = anchor_and_step(&definition.query, name)?;
        let anchor = self.part_of_recursion(definition, Recursion::Anchor, &anchor)?.aliased(&definition.alias)?;
        let mut columns: Vec<_> = anchor.shown().cloned().collect();
        let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
        let anchor = self.exactly(anchor.plan, &mut columns)?;

        let work = Arc::new(WorkTable::like(&anchor));
        let step = self.part_of_recursion(definition, Recursion::Step(Arc::clone(&work), names.clone()), &step)?;
        let mut values = self.with_types_of(&columns, step.shown().cloned().collect(), name)?;
        let step = self.exactly(step.plan, &mut values)?;

        let limits = RecursionLimits { levels: max_levels, rows: self.session.settings.max_recursion_rows() };
        let table = RecursiveTable::new(name, [anchor, step], work, limits, Arc::clone(&self.session.state))?;
        Ok(with_names(self.scan(Arc::new(table), std::slice::from_ref(name), usize::MAX)?, names))
    }

    pub(super) fn previous_level(&mut self, name: &str, recursion: Recursion) -> Result<BoundRelation> {
        let Recursion::Step(work, names) = recursion else { return Err(misplaced(name)) };
        Ok(with_names(self.scan(work, &[name.to_owned()], usize::MAX)?, names))
    }

    /// The step's values, with the types of the anchor's columns. None may lose anything by that.
    fn with_types_of(&self, columns: &[Attribute], mut values: Vec<Attribute>, name: &str) -> Result<Vec<Attribute>> {
        if columns.len() != values.len() {
            let message =
                format!("The sides of UNION in `{name}` have {} and {} columns.", columns.len(), values.len());
            return Err(Error::request("NUM_COLUMNS_MISMATCH", message));
        }
        for (column, Attribute { value, .. }) in columns.iter().zip(&mut values) {
            let wanted = &column.value.data_type;
            let what = format!("The sides of UNION for `{}`", column.name);
            if !wanted.equals_datatype(&value.data_type) {
                let common = self.rules.unify(vec![column.value.clone(), value.clone()], &what)?.remove(0).data_type;
                if common != *wanted {
                    let [own, wider] = [wanted, &common].map(type_name);
                    let message = format!(
                        "In `{name}`, `{}` starts as {own} and grows to {wider}. Cast the anchor's value.",
                        column.name
                    );
                    return Err(Error::request("CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE", message));
                }
            }
            *value = self.rules.cast(value.clone(), wanted, CastMode::Implicit)?;
        }
        Ok(values)
    }
}

fn with_names(mut rows: BoundRelation, names: Vec<String>) -> BoundRelation {
    rows.attributes.iter_mut().zip(names).for_each(|(column, name)| column.name = name);
    rows
}
