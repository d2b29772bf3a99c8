//! `SELECT`.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Filter, LogicalPlan, LogicalPlanBuilder};
use inlet_error::{Error, Result};
use inlet_functions::{Typed, has_more_nodes, is_random_draw};
use inlet_plan::{Expr, GroupBy, Relation, Select, SelectItem};
use inlet_values::same_name;

use super::aggregate::{Groups, has_aggregate, has_sets, has_window, make_replaceable, outermost, replace};
use super::query::Key;
use super::scope::named_by;
use super::{Attribute, Binder, BoundRelation, Scope, refuse_if};

/// Beside aggregates and windows, an alias is written out wherever it is named.
const MOST_NODES_FROM_ALIASES: usize = 20_000;

/// A select list and its clauses, as values of the input's columns.
struct Clauses<'a> {
    outputs: Vec<Attribute>,
    groups: Option<Groups>,
    having: Option<Typed>,
    qualify: Option<Typed>,
    order_by: Vec<Key<'a>>,
}

impl Clauses<'_> {
    fn is_aggregated(&mut self) -> bool {
        self.groups.is_some() || self.having.is_some() || self.values().iter().any(|value| has_aggregate(value))
    }

    /// All that is computed after the rows are grouped.
    fn values(&mut self) -> Vec<&mut Typed> {
        let outputs = self.outputs.iter_mut().map(|output| &mut output.value);
        let keys = self.order_by.iter_mut().map(|(key, _)| key);
        outputs.chain(&mut self.qualify).chain(keys).chain(&mut self.having).collect()
    }
}

/// The rows that meet a condition, if there is one.
pub fn filtered(plan: LogicalPlan, condition: Option<Typed>) -> Result<LogicalPlan> {
    match condition {
        Some(condition) => Ok(LogicalPlan::Filter(Filter::try_new(condition.expr, Arc::new(plan))?)),
        None => Ok(plan),
    }
}

fn scope_of<'a>(select: &'a Select, attributes: &'a [Attribute], aliases: &'a [Attribute]) -> Scope<'a> {
    Scope { attributes, aliases, windows: &select.windows, group_by: select.group_by.as_ref(), preferred: &[] }
}

/// An alias that the select list has twice yields to the input's column of that name.
fn without_twins(outputs: &[Attribute]) -> Vec<Attribute> {
    let has_twin = |output: &Attribute| outputs.iter().filter(|other| same_name(&other.name, &output.name)).count() > 1;
    let is_computed = |output: &Attribute| output.value.expr.try_as_col().is_none();
    outputs.iter().filter(|output| !(is_computed(output) && has_twin(output))).cloned().collect()
}

/// Whether a value is large, and has taken in the expression of an earlier alias.
fn builds_on(value: &Typed, aliases: &[Attribute]) -> bool {
    let computed = aliases.iter().map(|alias| &alias.value.expr).filter(|expr| expr.try_as_col().is_none());
    let computed: Vec<_> = computed.collect();
    value.is_large() && value.expr.exists(|part| Ok(computed.contains(&part))).unwrap_or(false)
}

fn too_large(name: &str) -> Error {
    let message = format!(
        "With the aliases that it names written out, `{name}` is past the limit of {MOST_NODES_FROM_ALIASES} parts. Compute some of them in a subquery."
    );
    Error::request("EXCEED_LIMIT_LENGTH", message)
}

impl Binder<'_> {
    /// The rows that meet the condition of a `WHERE`.
    pub fn filter(&mut self, input: BoundRelation, condition: &Expr) -> Result<BoundRelation> {
        let condition = self.where_condition(&input, condition)?;
        Ok(BoundRelation { plan: filtered(input.plan, Some(condition))?, ..input })
    }

    /// That condition.
    pub fn where_condition(&mut self, input: &BoundRelation, condition: &Expr) -> Result<Typed> {
        let condition = self.predicate(condition, input.scope(), "WHERE")?;
        if has_aggregate(&condition) || has_window(&condition) {
            return Err(Error::request(
                "INVALID_WHERE_CONDITION",
                "WHERE cannot use an aggregate or a window function. HAVING and QUALIFY can.",
            ));
        }
        Ok(condition)
    }

    /// `SELECT items FROM input`.
    pub fn select_items(&mut self, input: BoundRelation, items: &[SelectItem]) -> Result<BoundRelation> {
        self.select(input, &Select::new(Relation::OneRow, items.to_vec()))
    }

    /// Applies a select list and its clauses to `input`, which stands for the rows of its `FROM` and `WHERE`.
    pub(super) fn select(&mut self, mut input: BoundRelation, select: &Select) -> Result<BoundRelation> {
        self.add_time_window(&mut input, select)?;
        let mut outputs = self.outputs(&mut input, select)?;
        if matches!(&select.group_by, Some(GroupBy::Items(items)) if has_sets(items)) {
            outputs.iter_mut().for_each(|output| make_replaceable(&mut output.value.expr));
        }
        let mut clauses = self.clauses(select, outputs, &input.attributes)?;
        let is_aggregated = clauses.is_aggregated();
        let mut plan = input.plan;
        if is_aggregated {
            plan = self.grouped(plan, &mut clauses, &input.attributes)?;
        }
        plan = self.windows(plan, &mut clauses.values())?;
        plan = filtered(plan, clauses.qualify)?;
        // Hidden columns pass through, as long as each row is still a row of the input.
        if !is_aggregated && !select.is_distinct {
            clauses.outputs.extend(input.attributes.into_iter().filter(Attribute::is_concealed));
        }
        self.projected(plan, clauses.outputs, clauses.order_by, select.is_distinct)
    }

    fn clauses<'s>(&mut self, select: &'s Select, outputs: Vec<Attribute>, input: &[Attribute]) -> Result<Clauses<'s>> {
        let scope = scope_of(select, input, &outputs);
        let groups = select.group_by.as_ref().map(|group_by| self.groups(group_by, &outputs, scope)).transpose()?;
        let is_grouped_column = |output: &Attribute| {
            input.iter().any(|column| {
                same_name(&column.name, &output.name) && groups.iter().any(|groups| groups.keys.contains(&column.value))
            })
        };
        let preferred = without_twins(&outputs);
        let unshadowed: Vec<_> = preferred.iter().filter(|output| !is_grouped_column(output)).cloned().collect();
        let having_scope = Scope { preferred: &unshadowed, ..scope };
        Ok(Clauses {
            having: select.having.as_ref().map(|having| self.predicate(having, having_scope, "HAVING")).transpose()?,
            qualify: select.qualify.as_ref().map(|qualify| self.predicate(qualify, scope, "QUALIFY")).transpose()?,
            order_by: self.order_keys(&select.order_by, &outputs, Scope { preferred: &preferred, ..scope })?,
            groups,
            outputs,
        })
    }

    /// The groups that `HAVING` keeps. The clauses then read their columns.
    fn grouped(&mut self, plan: LogicalPlan, clauses: &mut Clauses<'_>, input: &[Attribute]) -> Result<LogicalPlan> {
        let groups = clauses.groups.take().unwrap_or_default();
        let plan = self.aggregate(plan, groups, &mut clauses.values(), input)?;
        let plan = self.with_random_columns(plan, &mut clauses.values())?;
        if clauses.having.as_ref().is_some_and(has_window) {
            let message = "HAVING cannot use a window function. QUALIFY can.";
            return Err(Error::request("UNSUPPORTED_EXPR_FOR_OPERATOR", message));
        }
        filtered(plan, clauses.having.take())
    }

    /// Computes the outputs, then applies `DISTINCT` and `ORDER BY`.
    pub(super) fn projected(
        &mut self,
        plan: LogicalPlan,
        mut outputs: Vec<Attribute>,
        mut keys: Vec<Key<'_>>,
        is_distinct: bool,
    ) -> Result<BoundRelation> {
        let computed: Vec<_> = outputs.iter().map(|output| output.value.expr.clone()).collect();
        for output in outputs.iter_mut().filter(|_| is_distinct) {
            output.value = self.rules.equatable(output.value.clone(), "DISTINCT")?;
        }
        self.tell_apart(&mut outputs);
        let values = outputs.iter_mut().map(|output| (output.name.as_str(), &mut output.value));
        let mut plan = self.project(plan, !is_distinct && !keys.is_empty(), values)?;
        let replacements: Vec<_> =
            computed.into_iter().zip(outputs.iter().map(|output| output.value.expr.clone())).collect();
        keys.iter_mut().try_for_each(|(key, _)| replace(key, &replacements))?;
        if is_distinct {
            if keys.iter().flat_map(|(key, _)| key.expr.column_refs()).any(|column| !plan.schema().has_column(column)) {
                let message = "With DISTINCT, ORDER BY can use only what is selected.";
                return Err(Error::request("UNRESOLVED_COLUMN.WITHOUT_SUGGESTION", message));
            }
            plan = LogicalPlanBuilder::new(plan).distinct()?.build()?;
        }
        Ok(BoundRelation { plan: self.sorted(plan, keys)?, attributes: outputs })
    }

    /// Draws each random value once, however often an alias repeats it.
    fn with_random_columns(&mut self, plan: LogicalPlan, values: &mut [&mut Typed]) -> Result<LogicalPlan> {
        let mut draws = outermost(values, is_random_draw);
        let mut columns = Vec::new();
        let plan = self.with_key_columns(plan, draws.iter_mut(), &mut columns)?;
        values.iter_mut().try_for_each(|value| replace(value, &columns))?;
        Ok(plan)
    }

    /// A column under a second name is another column: a grouping set may leave out one and keep the other.
    fn tell_apart(&self, outputs: &mut [Attribute]) {
        let mut first_names = HashMap::new();
        for Attribute { name, value, .. } in
            outputs.iter_mut().filter(|output| output.value.expr.try_as_col().is_some())
        {
            if !same_name(first_names.entry(value.expr.clone()).or_insert(name.as_str()), name) {
                value.expr = std::mem::take(&mut value.expr).alias(name.as_str());
            }
        }
    }

    /// The select list. A generator is added to `input`, and so is a random or large value that later items may name.
    pub(super) fn outputs(&mut self, input: &mut BoundRelation, select: &Select) -> Result<Vec<Attribute>> {
        let mut outputs = Vec::new();
        let mut aliases = Vec::new();
        for item in &select.items {
            let scope = scope_of(select, &input.attributes, &aliases);
            let (expr, names) = match item {
                SelectItem::Star(star) => {
                    outputs.extend(self.star(star, scope)?);
                    continue;
                }
                SelectItem::Unaliased { expr, .. } => (expr, &[][..]),
                SelectItem::Aliased { expr, aliases } => (expr, &aliases[..]),
            };
            let made = if let Some(generator) = self.generator(expr, scope)? {
                refuse_if(select.group_by.is_some(), "A generator together with GROUP BY")?;
                self.generate(&mut input.plan, generator, names)?
            } else {
                refuse_if(names.len() > 1, "More than one alias for a value")?;
                let mut output = Attribute::new(item.name().unwrap_or_default(), self.expr(expr, scope)?);
                if let Some(column) = named_by(expr, scope.attributes)?.filter(|_| names.is_empty()) {
                    output.qualifier = Arc::clone(&column.qualifier);
                    output.lineage = column.lineage.clone();
                }
                let has_grown = builds_on(&output.value, &aliases);
                if has_grown && has_more_nodes(&output.value.expr, MOST_NODES_FROM_ALIASES) {
                    return Err(too_large(&output.name));
                }
                let spans_rows = |output: &Attribute| has_aggregate(&output.value) || has_window(&output.value);
                let is_per_row = || select.group_by.is_none() && !outputs.iter().chain([&output]).any(spans_rows);
                let is_unrepeatable =
                    output.value.expr.is_volatile() || has_grown && output.value.expr.any_column_refs();
                if has_grown && output.value.is_constant() {
                    output.value = output.value.folded();
                } else if !names.is_empty() && is_unrepeatable && is_per_row() {
                    input.plan = self.project(input.plan.clone(), true, [(output.name.as_str(), &mut output.value)])?;
                }
                vec![output]
            };
            aliases.extend(made.iter().filter(|_| !names.is_empty()).cloned());
            outputs.extend(made);
        }
        Ok(outputs)
    }
}
