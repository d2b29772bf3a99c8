//! `SELECT`.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Filter, LogicalPlan, LogicalPlanBuilder};
use inlet_error::{Error, Result};
use inlet_functions::{Typed, is_random_draw};
use inlet_values::same_name;
use sqlparser::ast::{
    Distinct, Expr, GroupByExpr, Ident, NamedWindowDefinition, OrderBy, Select, SelectItem,
    SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};

use super::aggregate::{has_aggregate, has_window, outermost, replace};
use super::scope::{find, name_of};
use super::{Attribute, Binder, Relation, Scope, Visibility, output_name, refuse_if};

/// The clauses that apply once the rows of `FROM` and `WHERE` are known.
#[derive(Default)]
struct Clauses<'a> {
    items: &'a [SelectItem],
    group_by: Option<&'a GroupByExpr>,
    having: Option<&'a Expr>,
    qualify: Option<&'a Expr>,
    windows: &'a [NamedWindowDefinition],
    is_distinct: bool,
    order_by: Option<&'a OrderBy>,
}

pub(crate) fn filtered(plan: LogicalPlan, condition: Option<Typed>) -> Result<LogicalPlan> {
    match condition {
        Some(condition) => Ok(LogicalPlan::Filter(Filter::try_new(condition.expr, Arc::new(plan))?)),
        None => Ok(plan),
    }
}

/// An alias that the select list has twice yields to the input's column of that name.
fn without_twins(outputs: &[Attribute]) -> Vec<Attribute> {
    let has_twin = |output: &Attribute| outputs.iter().filter(|other| same_name(&other.name, &output.name)).count() > 1;
    let is_computed = |output: &Attribute| output.value.expr.try_as_col().is_none();
    outputs.iter().filter(|output| !(is_computed(output) && has_twin(output))).cloned().collect()
}

impl Binder<'_> {
    pub(super) fn select(&mut self, select: &Select, order_by: Option<&OrderBy>) -> Result<Relation> {
        let others = [
            (
                select.top.is_some() || select.select_modifiers.is_some() || select.value_table_mode.is_some(),
                "This modifier of SELECT",
            ),
            (matches!(select.distinct, Some(Distinct::On(_))), "DISTINCT ON"),
            (select.into.is_some() || select.exclude.is_some(), "SELECT INTO or EXCLUDE"),
            (select.prewhere.is_some() || !select.connect_by.is_empty(), "PREWHERE or CONNECT BY"),
            (
                !(select.cluster_by.is_empty() && select.distribute_by.is_empty() && select.sort_by.is_empty()),
                "CLUSTER BY, DISTRIBUTE BY or SORT BY in a query",
            ),
        ];
        others.into_iter().try_for_each(|(is_present, clause)| refuse_if(is_present, clause))?;
        let mut input = self.from(&select.from)?;
        for view in &select.lateral_views {
            input = self.lateral_view(input, view)?;
        }
        if let Some(condition) = &select.selection {
            input = self.filter(input, condition)?;
        }
        let has_groups = !matches!(&select.group_by, GroupByExpr::Expressions(keys, modifiers) if keys.is_empty() && modifiers.is_empty());
        let clauses = Clauses {
            items: &select.projection,
            group_by: has_groups.then_some(&select.group_by),
            having: select.having.as_ref(),
            qualify: select.qualify.as_ref(),
            windows: &select.named_window,
            is_distinct: select.distinct == Some(Distinct::Distinct),
            order_by,
        };
        self.finish_select(input, &clauses)
    }

    pub fn filter(&mut self, input: Relation, condition: &Expr) -> Result<Relation> {
        let condition = self.predicate(condition, input.scope(), "WHERE")?;
        if has_aggregate(&condition) || has_window(&condition) {
            return Err(Error::request(
                "INVALID_WHERE_CONDITION",
                "WHERE cannot use an aggregate or a window function. HAVING and QUALIFY can.",
            ));
        }
        Ok(Relation { plan: filtered(input.plan, Some(condition))?, ..input })
    }

    /// `SELECT items FROM input`.
    pub fn select_items(&mut self, input: Relation, items: &[SelectItem]) -> Result<Relation> {
        self.finish_select(input, &Clauses { items, ..Clauses::default() })
    }

    fn finish_select(&mut self, mut input: Relation, clauses: &Clauses<'_>) -> Result<Relation> {
        let mut outputs = self.outputs(&mut input, clauses)?;
        let scope =
            Scope { attributes: &input.attributes, aliases: &outputs, windows: clauses.windows, preferred: &[] };
        let groups = clauses.group_by.map(|group_by| self.groups(group_by, &outputs, scope)).transpose()?;
        let is_grouped_column = |output: &Attribute| {
            input.attributes.iter().any(|column| {
                same_name(&column.name, &output.name) && groups.iter().any(|groups| groups.keys.contains(&column.value))
            })
        };
        let preferred = without_twins(&outputs);
        let unshadowed: Vec<_> = preferred.iter().filter(|output| !is_grouped_column(output)).cloned().collect();
        let mut having = clauses
            .having
            .map(|having| self.predicate(having, Scope { preferred: &unshadowed, ..scope }, "HAVING"))
            .transpose()?;
        let mut qualify = clauses.qualify.map(|qualify| self.predicate(qualify, scope, "QUALIFY")).transpose()?;
        let mut keys = self.order_keys(clauses.order_by, &outputs, Scope { preferred: &preferred, ..scope })?;

        let Relation { mut plan, attributes } = input;
        let mut values: Vec<&mut Typed> = outputs
            .iter_mut()
            .map(|output| &mut output.value)
            .chain(&mut qualify)
            .chain(keys.iter_mut().map(|(key, _)| key))
            .collect();
        let is_aggregated = groups.is_some() || having.is_some() || values.iter().any(|value| has_aggregate(value));
        if is_aggregated {
            let mut values: Vec<_> = values.iter_mut().map(|value| &mut **value).chain(&mut having).collect();
            plan = self.aggregate(plan, groups.unwrap_or_default(), &mut values, &attributes)?;
            plan = self.with_random_columns(plan, &mut values)?;
        }
        if having.as_ref().is_some_and(has_window) {
            return Err(Error::request(
                "UNSUPPORTED_EXPR_FOR_OPERATOR",
                "HAVING cannot use a window function. QUALIFY can.",
            ));
        }
        plan = self.windows(filtered(plan, having)?, &mut values)?;
        plan = filtered(plan, qualify)?;

        // Hidden columns pass through, as long as each row is still a row of the input.
        let is_passed_on = |attribute: &Attribute| {
            attribute.visibility == Visibility::Hidden && !is_aggregated && !clauses.is_distinct
        };
        outputs.extend(attributes.into_iter().filter(is_passed_on));
        let computed: Vec<_> = outputs.iter().map(|output| output.value.expr.clone()).collect();
        for output in outputs.iter_mut().filter(|_| clauses.is_distinct) {
            output.value = self.rules.equatable(output.value.clone(), "DISTINCT")?;
        }
        self.tell_apart(&mut outputs);
        plan = self.project(
            plan,
            !clauses.is_distinct && !keys.is_empty(),
            outputs.iter_mut().map(|output| (output.name.as_str(), &mut output.value)),
        )?;
        let replacements: Vec<_> =
            computed.into_iter().zip(outputs.iter().map(|output| output.value.expr.clone())).collect();
        keys.iter_mut().try_for_each(|(key, _)| replace(key, &replacements))?;
        if clauses.is_distinct {
            if keys
                .iter()
                .any(|(key, _)| key.expr.column_refs().into_iter().any(|column| !plan.schema().has_column(column)))
            {
                return Err(Error::request(
                    "UNRESOLVED_COLUMN.WITHOUT_SUGGESTION",
                    "With DISTINCT, ORDER BY can use only what is selected.",
                ));
            }
            plan = LogicalPlanBuilder::new(plan).distinct()?.build()?;
        }
        Ok(Relation { plan: self.sorted(plan, keys)?, attributes: outputs })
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

    /// The select list. A generator, or a random value that later items may name, is added to `input`.
    fn outputs(&mut self, input: &mut Relation, clauses: &Clauses<'_>) -> Result<Vec<Attribute>> {
        let mut outputs = Vec::new();
        let mut aliases = Vec::new();
        for item in clauses.items {
            let scope =
                Scope { attributes: &input.attributes, aliases: &aliases, windows: clauses.windows, preferred: &[] };
            let (expr, names) = match item {
                SelectItem::Wildcard(options) => {
                    outputs.extend(self.star_except(&[], options, scope)?);
                    continue;
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                    outputs.extend(self.star_except(
                        &name.0.iter().filter_map(|part| part.as_ident().cloned()).collect::<Vec<_>>(),
                        options,
                        scope,
                    )?);
                    continue;
                }
                SelectItem::QualifiedWildcard(..) => return Err(Error::unsupported("`.*` on anything but a name")),
                SelectItem::UnnamedExpr(expr) => (expr, &[][..]),
                SelectItem::ExprWithAlias { expr, alias } => (expr, std::slice::from_ref(alias)),
                SelectItem::ExprWithAliases { expr, aliases } => (expr, &aliases[..]),
            };
            let made = if let Some(generator) = self.generator(expr, scope)? {
                refuse_if(clauses.group_by.is_some(), "A generator together with GROUP BY")?;
                self.generate(&mut input.plan, generator, names)?
            } else {
                refuse_if(names.len() > 1, "More than one alias for a value")?;
                let mut value = self.expr(expr, scope)?;
                let name = names.first().map_or_else(|| output_name(expr), |alias| alias.value.clone());
                let is_per_row = clauses.group_by.is_none()
                    && !outputs
                        .iter()
                        .map(|output: &Attribute| &output.value)
                        .chain([&value])
                        .any(|value| has_aggregate(value) || has_window(value));
                if value.expr.is_volatile() && is_per_row && !names.is_empty() {
                    input.plan = self.project(input.plan.clone(), true, [(name.as_str(), &mut value)])?;
                }
                vec![Attribute::new(name, value)]
            };
            aliases.extend(made.iter().filter(|_| !names.is_empty()).cloned());
            outputs.extend(made);
        }
        Ok(outputs)
    }

    /// `*`, `table.*` or `struct.*`.
    pub(super) fn star(&mut self, qualifier: &[Ident], scope: Scope<'_>) -> Result<Vec<Attribute>> {
        let is_included = |attribute: &&Attribute| match qualifier {
            [] => attribute.is_shown(),
            _ => attribute.visibility != Visibility::Hidden && attribute.is_in(qualifier),
        };
        let columns: Vec<_> = scope
            .attributes
            .iter()
            .filter(is_included)
            .map(|attribute| Attribute { visibility: Visibility::Shown, ..attribute.clone() })
            .collect();
        if !columns.is_empty() {
            return Ok(columns);
        } else if qualifier.is_empty() || find(scope.attributes, qualifier)?.is_none() {
            return Err(Error::request(
                "CANNOT_RESOLVE_STAR_EXPAND",
                format!(
                    "There are no columns for {}*.",
                    if qualifier.is_empty() { String::new() } else { format!("{}.", name_of(qualifier)) }
                ),
            ));
        }
        match self.resolve(qualifier, scope)? {
            ref value @ Typed { data_type: ref data_type @ DataType::Struct(ref fields), .. }
                if !inlet_variant::is_variant(data_type) =>
            {
                fields
                    .iter()
                    .map(|field| Ok(Attribute::new(field.name(), value.clone().field(field.name(), self.rules)?)))
                    .collect()
            }
            _ => Err(Error::request(
                "CANNOT_RESOLVE_STAR_EXPAND",
                format!("{} is neither a table nor a struct.", name_of(qualifier)),
            )),
        }
    }

    pub(super) fn star_except(
        &mut self,
        qualifier: &[Ident],
        options: &WildcardAdditionalOptions,
        scope: Scope<'_>,
    ) -> Result<Vec<Attribute>> {
        let has_other = options.opt_ilike.is_some()
            || options.opt_exclude.is_some()
            || options.opt_replace.is_some()
            || options.opt_rename.is_some();
        refuse_if(has_other || options.opt_alias.is_some(), "A clause of `*` other than EXCEPT")?;
        let mut columns = self.star(qualifier, scope)?;
        for name in options
            .opt_except
            .iter()
            .flat_map(|except| [&except.first_element].into_iter().chain(&except.additional_elements))
        {
            self.resolve(std::slice::from_ref(name), Scope { attributes: &columns, ..Scope::default() })
                .map_err(|error| self.at(name.span, error))?;
            columns.retain(|column| !same_name(&column.name, &name.value));
        }
        Ok(columns)
    }
}
