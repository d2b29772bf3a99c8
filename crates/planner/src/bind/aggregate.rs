//! Moves the aggregate and window functions of a select list into nodes of their own.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, LogicalPlan, Projection, Window};
use datafusion::prelude::ident;
use inlet_error::{Error, Result};
use inlet_functions::Typed;
use sqlparser::ast::{self, GroupByExpr, GroupByWithModifier};

use super::{Attribute, Binder, Scope, refuse_if};

const MAX_CUBE_KEYS: usize = 12;

#[derive(Default)]
pub(super) struct Groups {
    pub keys: Vec<Typed>,
    /// The keys of each grouping set, by position, if there are such sets.
    sets: Option<Vec<Vec<usize>>>,
}

fn is_aggregate(expr: &Expr) -> bool {
    matches!(expr, Expr::AggregateFunction(_))
}

fn is_window(expr: &Expr) -> bool {
    matches!(expr, Expr::WindowFunction(_))
}

pub(super) fn contains(expr: &Expr, is_it: fn(&Expr) -> bool) -> bool {
    expr.exists(|expr| Ok(is_it(expr))).unwrap_or(false)
}

pub(crate) fn has_aggregate(value: &Typed) -> bool {
    contains(&value.expr, is_aggregate)
}

pub(crate) fn has_window(value: &Typed) -> bool {
    contains(&value.expr, is_window)
}

/// The distinct outermost parts of the values that are of some kind.
fn outermost(values: &[&mut Typed], is_it: impl Fn(&Expr) -> bool) -> Vec<Expr> {
    let mut found = Vec::new();
    for value in values {
        let _ = value.expr.apply(|expr| {
            if is_it(expr) && !found.contains(expr) {
                found.push(expr.clone());
            }
            Ok(if is_it(expr) { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
        });
    }
    found
}

/// Replaces the largest parts of a value that have a replacement. Literals stay, as some functions need them as such.
pub(super) fn replace(value: &mut Typed, replacements: &[(Expr, Expr)]) -> Result<()> {
    let swap = |expr: Expr| match replacements.iter().find(|(old, _)| *old == expr && expr.as_literal().is_none()) {
        Some((_, new)) => Ok(Transformed::new(new.clone(), true, TreeNodeRecursion::Jump)),
        None => Ok(Transformed::no(expr)),
    };
    value.expr = std::mem::take(&mut value.expr).transform_down(swap)?.data;
    Ok(())
}

impl Binder<'_> {
    pub(super) fn groups(&mut self, group_by: &GroupByExpr, outputs: &[Attribute], scope: Scope<'_>) -> Result<Groups> {
        let (items, modifiers) = match group_by {
            GroupByExpr::All(modifiers) => {
                refuse_if(!modifiers.is_empty(), "A modifier of GROUP BY ALL")?;
                let keys = outputs
                    .iter()
                    .map(|output| &output.value)
                    .filter(|value| !has_aggregate(value) && !has_window(value) && !value.is_constant());
                return Ok(Groups { keys: keys.cloned().collect(), sets: None });
            }
            GroupByExpr::Expressions(items, modifiers) => (items, modifiers),
        };
        let singly = || items.iter().map(|item| vec![item.clone()]).collect();
        let items = match &modifiers[..] {
            [] => items.clone(),
            [GroupByWithModifier::Rollup] => vec![ast::Expr::Rollup(singly())],
            [GroupByWithModifier::Cube] => vec![ast::Expr::Cube(singly())],
            [GroupByWithModifier::GroupingSets(sets)] if items.is_empty() => vec![sets.clone()],
            _ => return Err(Error::unsupported("This modifier of GROUP BY")),
        };
        let (mut keys, mut sets, mut has_sets) = (Vec::new(), vec![Vec::new()], false);
        for item in &items {
            let parts = match item {
                ast::Expr::Rollup(parts) | ast::Expr::Cube(parts) | ast::Expr::GroupingSets(parts) => parts.clone(),
                plain => vec![vec![plain.clone()]],
            };
            let mut position = |expr: &ast::Expr| {
                let key = self.positional(expr, outputs, scope, "GROUP BY")?;
                if has_aggregate(&key) || has_window(&key) {
                    return Err(Error::request(
                        "GROUP_BY_AGGREGATE",
                        "GROUP BY cannot use an aggregate or a window function.",
                    ));
                }
                keys.extend((!keys.contains(&key)).then(|| key.clone()));
                Ok(keys.iter().position(|known| *known == key).unwrap_or_default())
            };
            let parts =
                parts.iter().map(|part| part.iter().map(&mut position).collect()).collect::<Result<Vec<Vec<_>>>>()?;
            refuse_if(
                parts.len() > MAX_CUBE_KEYS && matches!(item, ast::Expr::Cube(_)) || sets.len() > 1 << MAX_CUBE_KEYS,
                "So many grouping sets",
            )?;
            has_sets |= matches!(item, ast::Expr::Rollup(_) | ast::Expr::Cube(_) | ast::Expr::GroupingSets(_));
            let choices: Vec<Vec<usize>> = match item {
                ast::Expr::Rollup(_) => (0..=parts.len()).rev().map(|length| parts[..length].concat()).collect(),
                ast::Expr::Cube(_) => (0..1 << parts.len())
                    .map(|mask| {
                        parts
                            .iter()
                            .enumerate()
                            .filter(|(at, _)| mask >> at & 1 == 0)
                            .flat_map(|(_, part)| part.clone())
                            .collect()
                    })
                    .collect(),
                _ => parts,
            };
            sets = sets.iter().flat_map(|set| choices.iter().map(move |choice| [&set[..], choice].concat())).collect();
        }
        Ok(Groups { keys, sets: has_sets.then_some(sets) })
    }

    /// Groups the rows, and leaves `values` reading the result. `input` names columns in errors.
    pub(super) fn aggregate(
        &mut self,
        plan: LogicalPlan,
        groups: Groups,
        values: &mut [&mut Typed],
        input: &[Attribute],
    ) -> Result<LogicalPlan> {
        let Groups { keys, sets } = groups;
        let computed: Vec<_> = keys.iter().map(|key| key.expr.clone()).collect();
        let mut keys = keys.into_iter().map(|key| self.rules.equatable(key, "GROUP BY")).collect::<Result<Vec<_>>>()?;
        let plan = self.project(plan, true, keys.iter_mut().map(|key| ("key", key)))?;
        let mut replacements: Vec<_> = computed.into_iter().zip(keys.iter().map(|key| key.expr.clone())).collect();
        let mut aggregates = Vec::new();
        for call in outermost(values, is_aggregate) {
            if call.apply_children(|argument| {
                Ok(if contains(argument, |expr| is_aggregate(expr) || is_window(expr)) {
                    TreeNodeRecursion::Stop
                } else {
                    TreeNodeRecursion::Continue
                })
            })? == TreeNodeRecursion::Stop
            {
                return Err(Error::request(
                    "NESTED_AGGREGATE_FUNCTION",
                    "An aggregate cannot hold another, or a window function. Use a subquery.",
                ));
            }
            let (name, mut computed) = (self.fresh_name("aggregate"), Typed::condition(call.clone()));
            if matches!(&call, Expr::AggregateFunction(call) if call.func.name() == "grouping") {
                replace(&mut computed, &replacements)?;
            }
            aggregates.push(computed.expr.alias(&name));
            replacements.push((call, ident(name)));
        }
        let mut unique: Vec<Expr> = Vec::new();
        keys.iter().for_each(|key| unique.extend((!unique.contains(&key.expr)).then(|| key.expr.clone())));
        let grouping = match sets {
            Some(sets) => vec![Expr::GroupingSet(GroupingSet::GroupingSets(
                sets.iter()
                    .map(|set| (0..keys.len()).filter(|at| set.contains(at)).map(|at| keys[at].expr.clone()).collect())
                    .collect(),
            ))],
            None => unique,
        };
        if grouping.is_empty() && aggregates.is_empty() {
            aggregates.push(
                datafusion::functions_aggregate::count::count_all().unalias().alias(self.fresh_name("aggregate")),
            );
        }
        let plan = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(plan), grouping, aggregates)?);
        // This column is gone once `grouping` is resolved, so nothing may pass it on.
        let columns =
            plan.schema().columns().into_iter().filter(|column| column.name != Aggregate::INTERNAL_GROUPING_ID);
        let plan = LogicalPlan::Projection(Projection::try_new(columns.map(Expr::Column).collect(), Arc::new(plan))?);
        for value in values {
            replace(value, &replacements)?;
            if let Some(stray) = value.expr.column_refs().into_iter().find(|column| !plan.schema().has_column(column)) {
                let attribute = input.iter().find(|attribute| attribute.value.expr.try_as_col() == Some(stray));
                let message = format!(
                    "`{}` is neither grouped by nor within an aggregate. Add it to GROUP BY, or use any_value.",
                    attribute.map_or(&stray.name, |attribute| &attribute.name)
                );
                return Err(Error::request(
                    if keys.is_empty() { "MISSING_GROUP_BY" } else { "MISSING_AGGREGATION" },
                    message,
                ));
            }
        }
        Ok(plan)
    }

    /// Computes the window functions, innermost first, and leaves `values` reading the results.
    pub(super) fn windows(&mut self, mut plan: LogicalPlan, values: &mut [&mut Typed]) -> Result<LogicalPlan> {
        let holds_no_other = |expr: &Expr| {
            expr.apply_children(|child| {
                Ok(if contains(child, is_window) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
            })
            .is_ok_and(|end| end != TreeNodeRecursion::Stop)
        };
        while let Some(call) = outermost(values, |expr| is_window(expr) && holds_no_other(expr)).into_iter().next() {
            let (name, mut computed) = (self.fresh_name("window"), call.clone());
            if let Expr::WindowFunction(window) = &mut computed {
                let order = window.params.order_by.iter_mut().map(|key| &mut key.expr);
                plan = self.with_sortable(plan, window.params.partition_by.iter_mut().chain(order))?;
            }
            plan = LogicalPlan::Window(Window::try_new(vec![computed.alias(&name)], Arc::new(plan))?);
            values.iter_mut().try_for_each(|value| replace(value, &[(call.clone(), ident(&name))]))?;
        }
        Ok(plan)
    }
}
