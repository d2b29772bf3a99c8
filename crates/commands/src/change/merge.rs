//! Binds a `MERGE`: one join, and for each of its rows the first clause that applies.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use inlet_binder::assign::{Assignment, Origin, widened};
use inlet_binder::{Attribute, Binder, BoundRelation, Scope, filtered, has_aggregate, has_window};
use inlet_error::{Error, Result};
use inlet_functions::{CastMode, Typed, lazy_case};
use inlet_plan::{Matched, Merge, MergeValues};
use inlet_table::{Definition, RowAction, RowChanges};
use inlet_values::{canonical, same_name};

use super::values::Values;
use super::{Bound, NewRows};
use crate::located::{Located, action};

pub(super) fn bind(
    binder: &mut Binder<'_>,
    merge: &Merge,
    target: &Located,
    original: &Definition,
    evolves: bool,
    changes: &Arc<RowChanges>,
) -> Result<Bound> {
    let mut source = binder.relation(&merge.source)?;
    let definition = if evolves {
        widened(original, source.shown().filter(|column| is_assigned(merge, &column.name)).map(Attribute::field))
    } else {
        original.clone()
    };
    let both = [&target.rows.attributes[..], &source.attributes].concat();
    let on = condition(binder, &merge.on.expr, &both)?;
    let mut has_source = Typed::condition(lit(true));
    source.plan = binder.project(source.plan, true, [("source", &mut has_source)])?;
    let has = |matched| merge.clauses.iter().any(|clause| clause.matched == matched);
    let join_type = match (has(Matched::OnlySource), has(Matched::OnlyTarget)) {
        (false, false) => JoinType::Inner,
        (true, false) => JoinType::Left,
        (false, true) => JoinType::Right,
        (true, true) => JoinType::Full,
    };
    // Unless the optimizer knows better, it makes its hash table of the left side.
    let joined =
        LogicalPlanBuilder::new(source.plan.clone()).join_on(target.rows.plan.clone(), join_type, [on])?.build()?;

    let mut choices = Vec::new();
    let mut actions = Vec::new();
    let mut rows = Vec::new();
    let in_target = target.file.expr.clone().is_not_null();
    let in_source = has_source.expr.is_not_null();
    for (number, clause) in (0_u32..).zip(&merge.clauses) {
        let (applies, attributes) = match clause.matched {
            Matched::Both => (in_target.clone().and(in_source.clone()), &both),
            Matched::OnlySource => (!in_target.clone(), &source.attributes),
            Matched::OnlyTarget => (!in_source.clone(), &target.rows.attributes),
        };
        // A condition must not be computed for the rows of another kind, on which it might fail.
        let applies = match &clause.condition {
            Some(given) => first_of(vec![(applies, condition(binder, given, attributes)?)]),
            None => applies,
        };
        choices.push((applies, lit(number)));
        let is_update = clause.matched != Matched::OnlySource;
        let values = Values { definition: &definition, target: &target.rows, scope: Scope::of(attributes), is_update };
        rows.push(clause.values.as_ref().map(|given| row(binder, &values, given, &source, evolves)).transpose()?);
        actions.push(Some(action(match (&clause.values, is_update) {
            (None, _) => RowAction::Delete,
            (Some(_), true) => RowAction::Update,
            (Some(_), false) => RowAction::Insert,
        })));
    }
    let mut chosen = Typed::new(first_of(choices), DataType::UInt32);
    let plan = binder.project(joined, true, [("clause", &mut chosen)])?;
    let plan = filtered(plan, Some(Typed::condition(chosen.expr.clone().is_not_null())))?;
    let by_clause = |values: Vec<Option<Typed>>, data_type: &DataType| {
        chosen_value(&chosen.expr, values).map(|value| Typed::new(value, canonical(data_type)))
    };
    let value = |(at, column): (usize, &inlet_table::Column)| {
        by_clause(rows.iter().map(|row| row.as_ref()?[at].clone()).collect(), &column.data_type)
    };
    let mut values = definition.columns.iter().enumerate().map(value).collect();
    let stored = target.keeping_ids(&definition, &mut values);
    let action = by_clause(actions, &DataType::Int8).ok_or_else(|| Error::internal("a MERGE without clauses"))?;
    let origin = Origin::Change {
        changes: Arc::clone(changes),
        columns: target.change(action),
        inserts: has(Matched::OnlySource),
    };
    let prepared = binder.prepare(Assignment { origin, ..Assignment::new(&stored, plan, values, CastMode::Store) })?;
    Ok(Bound { plan: prepared.plan, new_rows: NewRows::Planned(prepared.rules), definition })
}

fn row(
    binder: &mut Binder<'_>,
    values: &Values<'_>,
    given: &MergeValues,
    source: &BoundRelation,
    evolves: bool,
) -> Result<Vec<Option<Typed>>> {
    match given {
        MergeValues::AllExcept(except) => {
            let mut except = except.clone();
            except.retain(|name| !evolves || values.definition.position(name).is_some());
            values.all(binder, source, &except, evolves)
        }
        MergeValues::Listed(assignments) => values.listed(binder, assignments),
    }
}

fn condition(binder: &mut Binder<'_>, expr: &inlet_plan::Expr, attributes: &[Attribute]) -> Result<Expr> {
    let value = binder.predicate(expr, Scope::of(attributes), "A condition of MERGE")?;
    if has_aggregate(&value) || has_window(&value) || value.expr.is_volatile() {
        return Err(Error::unsupported("An aggregate, window function or random value in a condition of MERGE"));
    }
    Ok(value.expr)
}

/// Of one value for each clause, that of the clause whose number is `chosen`. Nothing, if no clause has one.
fn chosen_value(chosen: &Expr, mut values: Vec<Option<Typed>>) -> Option<Expr> {
    if values.iter().all(|value| *value == values[0]) {
        return Some(values.pop()??.expr);
    }
    let branch = |(number, value): (u32, Option<Typed>)| Some((chosen.clone().eq(lit(number)), value?.expr));
    Some(first_of((0..).zip(values).filter_map(branch).collect()))
}

/// The value of the first branch whose condition holds, or else NULL.
fn first_of(branches: Vec<(Expr, Expr)>) -> Expr {
    lazy_case(branches.into_iter(), None)
}

/// Whether any clause gives a value to a column of this name.
fn is_assigned(merge: &Merge, name: &str) -> bool {
    merge.clauses.iter().filter_map(|clause| clause.values.as_ref()).any(|values| match values {
        MergeValues::AllExcept(except) => !except.iter().any(|excepted| same_name(excepted, name)),
        MergeValues::Listed(assignments) => {
            assignments.iter().any(|(path, _)| path.0.last().is_some_and(|last| same_name(last, name)))
        }
    })
}
