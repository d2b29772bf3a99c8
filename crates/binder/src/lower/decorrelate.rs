//! Computes a subquery for all the rows around it at once.
//!
//! The conditions that name the outer row are lifted to the top, where they become those of a join. A step that looks
//! at several rows, such as an aggregate, must then keep apart those of different outer rows. If each condition is an
//! equality, its inner side does that. Otherwise the rows are first joined with the *domain*: the distinct values of
//! the outer columns. The method is from Neumann and Kemper's "Unnesting Arbitrary Queries".

use std::cell::Cell;
use std::sync::Arc;

use datafusion::common::{Column, DFSchema, JoinType};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, ExprFunctionExt, ExprSchemable, FetchType, Filter, Join, Limit, LogicalPlan,
    LogicalPlanBuilder, Operator, SkipType, SortExpr, Union, Unnest, Window, WindowFrame, binary_expr, ident, lit,
    when,
};
use inlet_error::{Error, Result};
use inlet_functions::{EvalContext, Typed, key_operator};

use super::outer_references::{references, replace_references};
use crate::row_order::{columns_of, numbered, ordered_rows, passing_on};

/// Makes names that neither the binder nor a user does.
#[derive(Default)]
pub(super) struct Names(Cell<usize>);

impl Names {
    pub fn fresh(&self, hint: &str) -> String {
        self.0.set(self.0.get() + 1);
        format!("{hint}##{}", self.0.get())
    }
}

/// A subquery's rows for all outer rows. Those of one outer row are the ones that meet the `conditions`.
pub(super) struct Lifted {
    pub plan: LogicalPlan,
    pub conditions: Vec<Expr>,
}

impl Lifted {
    /// The columns of the plan that the conditions read.
    fn keys(&self) -> Vec<Expr> {
        let is_read = |column: &Column| self.conditions.iter().any(|one| one.column_refs().contains(column));
        self.plan.schema().columns().into_iter().filter(is_read).map(Expr::Column).collect()
    }
}

/// The distinct values of some outer columns.
struct Domain {
    plan: LogicalPlan,
    /// Each outer column, and the domain's column for it.
    columns: Vec<(Column, Expr)>,
    /// What picks the domain's row for an outer row.
    conditions: Vec<Expr>,
}

impl Domain {
    /// The same expressions, over the domain in place of the outer row.
    fn rebase(&self, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        let value_of =
            |named: &Column| self.columns.iter().find(|(outer, _)| outer == named).map(|(_, own)| own.clone());
        exprs.into_iter().map(|expr| replace_references(expr, value_of)).collect()
    }

    /// Gives each of the domain's rows the subquery's rows for it.
    fn join(&self, lifted: Lifted, join_type: JoinType) -> Result<Lifted> {
        let plan = joined(self.plan.clone(), lifted.plan, join_type, self.rebase(lifted.conditions)?)?;
        Ok(Lifted { plan, conditions: self.conditions.clone() })
    }
}

pub(super) struct Decorrelator<'a> {
    /// The rows around the subquery.
    pub outer: &'a LogicalPlan,
    pub names: &'a Names,
}

impl Decorrelator<'_> {
    #[recursive::recursive]
    pub fn lift(&self, plan: &LogicalPlan) -> Result<Lifted> {
        if self.references(&plan.all_out_ref_exprs()).is_empty() {
            return Ok(Lifted { plan: plan.clone(), conditions: Vec::new() });
        }
        match plan {
            LogicalPlan::Filter(filter) => self.filter(self.lift(&filter.input)?, filter.predicate.clone()),
            LogicalPlan::Projection(projection) => {
                let (input, exprs) = self.with_inputs_of(self.lift(&projection.input)?, projection.expr.clone())?;
                Ok(Lifted { plan: passing_on(exprs, &input.keys(), input.plan)?, conditions: input.conditions })
            }
            LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => self.total(aggregate),
            LogicalPlan::Aggregate(aggregate) => {
                self.aggregate(&aggregate.input, aggregate.group_expr.clone(), aggregate.aggr_expr.clone())
            }
            LogicalPlan::Distinct(distinct) => self.aggregate(distinct.input(), columns_of(plan), Vec::new()),
            LogicalPlan::Sort(sort) => self.lift(&sort.input),
            LogicalPlan::Limit(limit) => self.limit(limit),
            LogicalPlan::Window(window) => self.window(self.lift(&window.input)?, window.window_expr.clone()),
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Union(union) => self.union(union, self.references(&plan.all_out_ref_exprs())),
            LogicalPlan::Unnest(unnest) => {
                let Lifted { plan, conditions } = self.lift(&unnest.input)?;
                let unnest = Unnest::try_new(Arc::new(plan), unnest.exec_columns.clone(), unnest.options.clone())?;
                Ok(Lifted { plan: LogicalPlan::Unnest(unnest), conditions })
            }
            _ => Err(refused("VALUES")),
        }
    }

    /// An aggregate that has no row for an outer row which nothing matches. See [`or_of_no_rows`].
    pub fn aggregate(&self, input: &LogicalPlan, mut groups: Vec<Expr>, calls: Vec<Expr>) -> Result<Lifted> {
        if matches!(groups[..], [Expr::GroupingSet(_)]) {
            return Err(refused("a grouping set"));
        }
        let (input, calls) = self.with_inputs_of(self.lift(input)?, calls)?;
        let input = self.keyed(input)?;
        let keys: Vec<_> = input.keys().into_iter().filter(|key| !groups.contains(key)).collect();
        groups.extend(keys);
        let plan = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(input.plan), groups, calls)?);
        Ok(Lifted { plan, conditions: input.conditions })
    }

    /// An aggregate without groups has a row even of no rows.
    fn total(&self, total: &Aggregate) -> Result<Lifted> {
        let groups = self.aggregate(&total.input, Vec::new(), total.aggr_expr.clone())?;
        let all = self.domain(self.references(&groups.conditions))?.join(groups, JoinType::Left)?;
        let values = or_of_no_rows(total)?.into_iter().map(|(column, value)| value.alias(column.name)).collect();
        Ok(Lifted { plan: passing_on(values, &all.keys(), all.plan)?, conditions: all.conditions })
    }

    fn filter(&self, mut input: Lifted, predicate: Expr) -> Result<Lifted> {
        let (correlated, own): (Vec<_>, Vec<_>) =
            split_conjunction_owned(predicate).into_iter().partition(|condition| self.is_correlated(condition));
        input.conditions.extend(correlated);
        Ok(Lifted { plan: filtered(input.plan, own)?, conditions: input.conditions })
    }

    fn window(&self, input: Lifted, calls: Vec<Expr>) -> Result<Lifted> {
        let (input, mut calls) = self.with_inputs_of(input, calls)?;
        let input = self.keyed(input)?;
        for call in &mut calls {
            if let Expr::Alias(alias) = call
                && let Expr::WindowFunction(window) = &mut *alias.expr
            {
                window.params.partition_by.extend(input.keys());
            }
        }
        let plan = LogicalPlan::Window(Window::try_new(calls, Arc::new(input.plan))?);
        Ok(Lifted { plan, conditions: input.conditions })
    }

    fn limit(&self, limit: &Limit) -> Result<Lifted> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) = (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return Err(refused("this LIMIT"));
        };
        let (input, order) = match ordered_rows(&limit.input)? {
            Some(ordered) => (self.lift(&ordered.plan)?, ordered.keys),
            None => self.as_they_come(self.lift(&limit.input)?)?,
        };
        let name = self.names.fresh("position");
        let position = row_number().order_by(order).window_frame(WindowFrame::new(Some(true))).build()?;
        let numbered = self.window(input, vec![position.alias(&name)])?;
        let last = fetch.map(|fetch| ident(&name).lt_eq(lit(skip.saturating_add(fetch) as u64)));
        let bounds = [ident(&name).gt(lit(skip as u64))].into_iter().chain(last).collect();
        Ok(Lifted { plan: filtered(numbered.plan, bounds)?, conditions: numbered.conditions })
    }

    /// Numbers rows before a join can shuffle them, and gives the order that they had.
    fn as_they_come(&self, Lifted { plan, conditions }: Lifted) -> Result<(Lifted, Vec<SortExpr>)> {
        let name = self.names.fresh("arrival");
        Ok((Lifted { plan: numbered(plan, &name)?, conditions }, vec![ident(name).sort(true, true)]))
    }

    fn join(&self, join: &Join) -> Result<Lifted> {
        let (left, right, join_type) = match join.join_type {
            JoinType::Full => return Err(refused("a FULL JOIN")),
            JoinType::Right => (&join.right, &join.left, JoinType::Left),
            other => (&join.left, &join.right, other),
        };
        let left = self.lift(left)?;
        let right = self.lift(right)?;
        let equals = key_operator(join.null_equality);
        let equalities = join.on.iter().map(|(own, other)| binary_expr(own.clone(), equals, other.clone()));
        let on: Vec<_> = equalities.chain(join.filter.clone()).chain(right.conditions).collect();
        if join_type == JoinType::Inner {
            let plan = joined(left.plan, right.plan, join_type, Vec::new())?;
            return self.filter(Lifted { plan, conditions: left.conditions }, conjunction(on).unwrap_or(lit(true)));
        }
        let (left, on) = self.with_inputs_of(left, on)?;
        Ok(Lifted { plan: joined(left.plan, right.plan, join_type, on)?, conditions: left.conditions })
    }

    fn union(&self, union: &Union, named: Vec<Column>) -> Result<Lifted> {
        let domain = self.domain(named)?;
        let side = |input: &Arc<LogicalPlan>| {
            let rows = domain.join(self.lift(input)?, JoinType::Inner)?;
            passing_on(columns_of(input), domain.columns.iter().map(|(_, own)| own), rows.plan).map(Arc::new)
        };
        let sides = union.inputs.iter().map(side).collect::<Result<_>>()?;
        Ok(Lifted { plan: LogicalPlan::Union(Union::try_new_with_loose_types(sides)?), conditions: domain.conditions })
    }

    /// Rows that have a column for each outer one that the expressions name, and the expressions over those.
    fn with_inputs_of(&self, lifted: Lifted, exprs: Vec<Expr>) -> Result<(Lifted, Vec<Expr>)> {
        if self.references(&exprs).is_empty() {
            return Ok((lifted, exprs));
        }
        let domain = self.domain(self.references(exprs.iter().chain(&lifted.conditions)))?;
        Ok((domain.join(lifted, JoinType::Inner)?, domain.rebase(exprs)?))
    }

    /// The same rows, such that those of one outer row agree in their [keys](Lifted::keys).
    fn keyed(&self, lifted: Lifted) -> Result<Lifted> {
        let mut columns = columns_of(&lifted.plan);
        let mut conditions = Vec::new();
        for condition in &lifted.conditions {
            if !condition.any_column_refs() {
                conditions.push(condition.clone());
            } else if let Some((inner, operator, outer)) = self.as_equality(condition) {
                let name = self.names.fresh("key");
                columns.push(inner.clone().alias(&name));
                conditions.push(binary_expr(ident(name), operator, outer.clone()));
            } else {
                return self.domain(self.references(&lifted.conditions))?.join(lifted, JoinType::Inner);
            }
        }
        Ok(Lifted { plan: passing_on(columns, [], lifted.plan)?, conditions })
    }

    /// The side that reads only the subquery's row, the operator, and the side that reads only the outer row.
    fn as_equality<'e>(&self, condition: &'e Expr) -> Option<(&'e Expr, Operator, &'e Expr)> {
        let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Eq | Operator::IsNotDistinctFrom), right }) =
            condition
        else {
            return None;
        };
        [(&**left, *op, &**right), (right, *op, left)]
            .into_iter()
            .find(|(inner, _, outer)| !self.is_correlated(inner) && !outer.any_column_refs())
    }

    fn domain(&self, named: Vec<Column>) -> Result<Domain> {
        let mut values = Vec::new();
        let mut columns = Vec::new();
        let mut conditions = Vec::new();
        for column in named {
            let (_, field) = self.schema().qualified_field_from_column(&column)?;
            let value = Typed::new(Expr::Column(column.clone()), field.data_type().clone());
            let Ok(value) = EvalContext::default().comparable(value, "") else {
                return Err(refused("this use of a MAP or VARIANT"));
            };
            let name = self.names.fresh("outer");
            let reference =
                Expr::OuterReferenceColumn(Arc::new(field.as_ref().clone().with_nullable(true)), column.clone());
            values.push(value.expr.alias(&name));
            conditions.push(binary_expr(ident(&name), Operator::IsNotDistinctFrom, reference));
            columns.push((column, ident(name)));
        }
        let plan = LogicalPlanBuilder::new(passing_on(values, [], self.outer.clone())?).distinct()?.build()?;
        Ok(Domain { plan, columns, conditions })
    }

    fn schema(&self) -> &DFSchema {
        self.outer.schema()
    }

    fn references<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<Column> {
        references(exprs, self.schema())
    }

    fn is_correlated(&self, expr: &Expr) -> bool {
        !self.references([expr]).is_empty()
    }
}

/// Each column of an aggregate without groups, and its value after an outer join: a count of no rows is 0, not NULL.
pub(super) fn or_of_no_rows(total: &Aggregate) -> Result<Vec<(Column, Expr)>> {
    let value = |(column, call): (Column, &Expr)| {
        let own = Expr::Column(column.clone());
        let Expr::AggregateFunction(call) = call.clone().unalias() else { return Ok((column, own)) };
        let of_no_rows = call.func.default_value(&own.get_type(&total.schema)?)?;
        if of_no_rows.is_null() {
            return Ok((column, own));
        }
        Ok((column, when(own.clone().is_null(), lit(of_no_rows)).otherwise(own)?))
    };
    total.schema.columns().into_iter().zip(&total.aggr_expr).map(value).collect()
}

pub(super) fn joined(left: LogicalPlan, right: LogicalPlan, join_type: JoinType, on: Vec<Expr>) -> Result<LogicalPlan> {
    let on = conjunction(on).unwrap_or(lit(true));
    Ok(LogicalPlanBuilder::new(left).join_on(right, join_type, [on])?.build()?)
}

pub(super) fn filtered(plan: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    match conjunction(conditions) {
        Some(predicate) => Ok(LogicalPlan::Filter(Filter::try_new(predicate, Arc::new(plan))?)),
        None => Ok(plan),
    }
}

fn refused(what: &str) -> Error {
    Error::unsupported(format!("In a subquery, {what} over rows that depend on the outer query"))
}
