//! Turns subqueries into joins. Only one that gives the same single value for every row is left to DataFusion.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, JoinType, ScalarValue};
use datafusion::functions_aggregate::expr_fn::bool_or;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, Filter, Join, LogicalPlan, Operator, Projection, ident, lit, scalar_subquery,
};
use inlet_error::{Error, Result};

use super::decorrelate::{Decorrelator, Lifted, Names, filtered, joined, or_of_no_rows};
use super::outer_references::{is_correlated, references, replace_references};
use super::shared::{SharedId, may_vary, shared};
use crate::row_order::{columns_of, passing_on};

pub(super) fn into_joins(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = rewrite(plan, &Names::default())?;
    if plan.transformed && !plan.data.all_out_ref_exprs().is_empty() {
        let message = "A subquery names a column of the query around it that is not grouped by. Add it to GROUP BY.";
        return Err(Error::request("MISSING_AGGREGATION", message));
    }
    Ok(plan.data)
}

/// Whether a plan has exactly one row, since it is a total or has no `FROM`.
pub(crate) fn is_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(step) => is_one_row(&step.input),
        LogicalPlan::Aggregate(step) => step.group_expr.is_empty(),
        LogicalPlan::EmptyRelation(empty) => empty.produce_one_row,
        _ => false,
    }
}

/// The innermost subqueries go first, so that the one in hand holds no other that depends on its rows.
#[recursive::recursive]
fn rewrite(plan: LogicalPlan, names: &Names) -> datafusion::common::Result<Transformed<LogicalPlan>> {
    if matches!(plan, LogicalPlan::SubqueryAlias(_)) {
        return Ok(Transformed::no(plan));
    }
    plan.map_children(|input| rewrite(input, names))?
        .transform_data(|plan| {
            plan.map_subqueries(|subquery| Ok(rewrite(subquery, names)?.update_data(with_references_left)))
        })?
        .transform_data(|plan| {
            let is_lateral =
                matches!(&plan, LogicalPlan::Join(join) if matches!(*join.right, LogicalPlan::Subquery(_)));
            match is_lateral || plan.expressions().iter().any(holds_join) {
                true => Ok(Transformed::yes(step(plan, names)?)),
                false => Ok(Transformed::no(plan)),
            }
        })
}

/// DataFusion computes a subquery once only if it lists no outer column, and a join may have settled those it listed.
fn with_references_left(mut plan: LogicalPlan) -> LogicalPlan {
    if let LogicalPlan::Subquery(subquery) = &mut plan
        && !is_correlated(&subquery.subquery)
    {
        subquery.outer_ref_columns.clear();
    }
    plan
}

fn needs_join(expr: &Expr) -> bool {
    match expr {
        Expr::Exists(_) | Expr::InSubquery(_) => true,
        Expr::ScalarSubquery(subquery) => is_correlated(&subquery.subquery),
        _ => false,
    }
}

fn holds_join(expr: &Expr) -> bool {
    expr.exists(|part| Ok(needs_join(part))).unwrap_or(false)
}

/// The same rows and columns, from a step whose own expressions hold no such subquery.
fn step(plan: LogicalPlan, names: &Names) -> Result<LogicalPlan> {
    let columns = columns_of(&plan);
    let rewritten = match (&plan, &plan.inputs()[..]) {
        (LogicalPlan::Filter(Filter { input, predicate, .. }), _) => {
            filter(input.as_ref().clone(), split_conjunction_owned(predicate.clone()), names)?
        }
        (LogicalPlan::Join(own), _) => join(own, names)?,
        (_, &[input]) => {
            let mut rows = OuterRows::new(input.clone(), names);
            let exprs = plan.expressions().into_iter().map(|expr| rows.without_subqueries(expr));
            plan.with_new_exprs(exprs.collect::<Result<_>>()?, vec![rows.plan])?
        }
        _ => return Err(Error::unsupported("Within VALUES, IN with a subquery, or a subquery on an outer row,")),
    };
    if columns_of(&rewritten) == columns { Ok(rewritten) } else { passing_on(columns, [], rewritten) }
}

/// The plain conditions go first, so that a subquery is computed for fewer rows, and for none on which they guard it.
fn filter(input: LogicalPlan, conditions: Vec<Expr>, names: &Names) -> Result<LogicalPlan> {
    let (with_subqueries, plain): (Vec<_>, Vec<_>) = conditions.into_iter().partition(holds_join);
    let mut rows = OuterRows::new(filtered(input, plain)?, names);
    for condition in with_subqueries {
        match without_unknown(condition) {
            Expr::Exists(Exists { subquery, negated }) => {
                let join_type = if negated { JoinType::LeftAnti } else { JoinType::LeftSemi };
                rows.join(rows.lift(&subquery.subquery)?, join_type)?;
            }
            Expr::InSubquery(InSubquery { expr, subquery, negated: false }) => {
                let value = rows.without_subqueries(*expr)?;
                rows.join(rows.equal_to(value, &subquery.subquery)?, JoinType::LeftSemi)?;
            }
            other => {
                let condition = rows.without_subqueries(other)?;
                rows.plan = filtered(rows.plan, vec![condition])?;
            }
        }
    }
    Ok(rows.plan)
}

fn join(join: &Join, names: &Names) -> Result<LogicalPlan> {
    let mut left = OuterRows::new(join.left.as_ref().clone(), names);
    let mut on: Vec<_> = join.filter.clone().into_iter().flat_map(split_conjunction_owned).collect();
    let right = match &*join.right {
        LogicalPlan::Subquery(lateral) => {
            refuse_random(&lateral.subquery)?;
            let lifted = left.lift(&lateral.subquery)?;
            on.extend(lifted.conditions.into_iter().map(|one| left.own(one)).collect::<Result<Vec<_>>>()?);
            lifted.plan
        }
        right => right.clone(),
    };
    if join.join_type == JoinType::Inner {
        let (later, now) = on.into_iter().partition(holds_join);
        return filter(joined(left.plan, right, JoinType::Inner, now)?, later, names);
    }
    // The side whose row a subquery names gets its value before the join.
    let mut right = OuterRows::new(right, names);
    let mut on_its_side = |subquery: Expr| match (left.is_named_by(&subquery), right.is_named_by(&subquery)) {
        (_, false) => left.without_subqueries(subquery),
        (false, true) => right.without_subqueries(subquery),
        (true, true) => Err(Error::unsupported("In the ON of an outer, semi or anti join, a subquery on both sides")),
    };
    let on = on.into_iter().map(|condition| map_subqueries(condition, &mut on_its_side)).collect::<Result<_>>()?;
    joined(left.plan, right.plan, join.join_type, on)
}

/// As a join, the subquery would not draw anew for each row. Spark refuses it too.
fn refuse_random(lateral: &LogicalPlan) -> Result<()> {
    match lateral.exists(|step| Ok(step.expressions().iter().any(Expr::is_volatile)))? {
        true => Err(Error::unsupported("A random value within a LATERAL subquery")),
        false => Ok(()),
    }
}

/// To a filter, `a OR (b AND NULL)` is `a`. That is how `IN` over several columns is bound.
fn without_unknown(condition: Expr) -> Expr {
    let is_never_true = |side: &Expr| matches!(side, Expr::BinaryExpr(BinaryExpr { op: Operator::And, right, .. }) if right.as_literal().is_some_and(ScalarValue::is_null));
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) if is_never_true(&right) => *left,
        other => other,
    }
}

/// Replaces the subqueries that need a join, the innermost first.
fn map_subqueries(expr: Expr, mut replace: impl FnMut(Expr) -> Result<Expr>) -> Result<Expr> {
    let visit = |part| Ok(if needs_join(&part) { Transformed::yes(replace(part)?) } else { Transformed::no(part) });
    Ok(expr.transform_up(visit)?.data)
}

/// Rows that are read more than once, and must be the same each time.
pub(crate) fn repeatable(plan: LogicalPlan) -> LogicalPlan {
    if may_vary(&plan) && !is_correlated(&plan) { shared(SharedId::new("subquery"), plan) } else { plan }
}

/// The rows around some subqueries.
struct OuterRows<'a> {
    /// As they were given.
    source: LogicalPlan,
    /// With the subqueries that have been joined so far.
    plan: LogicalPlan,
    /// Each of those subqueries, and its value.
    values: Vec<(Expr, Expr)>,
    names: &'a Names,
}

impl<'a> OuterRows<'a> {
    fn new(plan: LogicalPlan, names: &'a Names) -> Self {
        let source = repeatable(plan);
        Self { plan: source.clone(), source, values: Vec::new(), names }
    }

    fn without_subqueries(&mut self, expr: Expr) -> Result<Expr> {
        map_subqueries(expr, |subquery| {
            if let Some((_, value)) = self.values.iter().find(|(known, _)| *known == subquery) {
                return Ok(value.clone());
            }
            let value = match &subquery {
                Expr::Exists(exists) => self.has_match(self.lift(&exists.subquery.subquery)?)?,
                Expr::InSubquery(within) => self.is_in((*within.expr).clone(), &within.subquery.subquery)?,
                Expr::ScalarSubquery(scalar) => self.scalar(&scalar.subquery)?,
                other => other.clone(),
            };
            let is_negated = matches!(
                subquery,
                Expr::Exists(Exists { negated: true, .. }) | Expr::InSubquery(InSubquery { negated: true, .. })
            );
            let value = if is_negated { !value } else { value };
            self.values.push((subquery, value.clone()));
            Ok(value)
        })
    }

    /// With no match, the answer is unknown if the subquery has a NULL, or if it has any row and the value is NULL.
    fn is_in(&mut self, value: Expr, subquery: &LogicalPlan) -> Result<Expr> {
        let subquery = repeatable(subquery.clone());
        let has_match = self.has_match(self.equal_to(value.clone(), &subquery)?)?;
        let any_null = bool_or(only_column(&subquery)?.is_null()).alias(self.names.fresh("has_null"));
        let total = Aggregate::try_new(Arc::new(subquery), Vec::new(), vec![any_null])?;
        let has_null = self.scalar(&LogicalPlan::Aggregate(total))?;
        let is_unknown = has_null.clone().is_true().or(value.is_null().and(has_null.is_not_null()));
        Ok(has_match.or(is_unknown.and(lit(ScalarValue::Boolean(None)))))
    }

    fn equal_to(&self, value: Expr, subquery: &LogicalPlan) -> Result<Lifted> {
        let mut lifted = self.lift(subquery)?;
        lifted.conditions.push(value.eq(only_column(subquery)?));
        Ok(lifted)
    }

    fn has_match(&mut self, subquery: Lifted) -> Result<Expr> {
        self.join(self.unqualified(subquery)?, JoinType::LeftMark)?;
        let name = self.names.fresh("matched");
        let mut columns = columns_of(&self.plan);
        let mark = columns.pop().map(|mark| mark.alias(&name));
        self.plan = passing_on(columns, &mark, self.plan.clone())?;
        Ok(ident(name))
    }

    /// DataFusion names a join's mark after the tables that its right side has columns of, and those change as unused
    /// columns go.
    fn unqualified(&self, Lifted { plan, conditions }: Lifted) -> Result<Lifted> {
        let names: Vec<_> =
            plan.schema().columns().into_iter().map(|column| (column, self.names.fresh("inner"))).collect();
        let rename = |part: Expr| match names.iter().find(|(column, _)| Some(column) == part.try_as_col()) {
            Some((_, name)) => Ok(Transformed::yes(ident(name))),
            None => Ok(Transformed::no(part)),
        };
        let conditions =
            conditions.into_iter().map(|condition| Ok(condition.transform_up(rename)?.data)).collect::<Result<_>>()?;
        let renamed = names.iter().map(|(column, name)| Expr::from(column.clone()).alias(name)).collect();
        Ok(Lifted { plan: LogicalPlan::Projection(Projection::try_new(renamed, Arc::new(plan))?), conditions })
    }

    /// The subquery has one column, and at most one row.
    fn scalar(&mut self, subquery: &LogicalPlan) -> Result<Expr> {
        if !is_correlated(subquery) {
            return Ok(scalar_subquery(Arc::new(subquery.clone())));
        } else if is_one_row(subquery) {
            return self.one_row(subquery)?.pop().map(|(_, value)| value).ok_or_else(no_column);
        }
        self.join(self.lift(subquery)?, JoinType::Left)?;
        only_column(subquery)
    }

    /// The value of each column. What is computed from a total is computed after the join, so of no rows too.
    fn one_row(&mut self, subquery: &LogicalPlan) -> Result<Vec<(Column, Expr)>> {
        match subquery {
            LogicalPlan::Projection(projection) => {
                let inputs = self.one_row(&projection.input)?;
                let inline = |part: Expr| match inputs.iter().find(|(column, _)| Some(column) == part.try_as_col()) {
                    Some((_, value)) => Ok(Transformed::yes(value.clone())),
                    None => Ok(Transformed::no(part)),
                };
                let value = |expr: &Expr| self.own(expr.clone().unalias().transform_up(inline)?.data);
                let values = projection.expr.iter().map(value).collect::<Result<Vec<_>>>()?;
                Ok(projection.schema.columns().into_iter().zip(values).collect())
            }
            LogicalPlan::Aggregate(total) => {
                // An earlier step may have joined the same subquery.
                let calls = total.aggr_expr.iter().map(|call| call.clone().unalias().alias(self.names.fresh("total")));
                let own = Aggregate::try_new(Arc::clone(&total.input), Vec::new(), calls.collect())?;
                let groups = self.decorrelator().aggregate(&own.input, Vec::new(), own.aggr_expr.clone())?;
                self.join(groups, JoinType::Left)?;
                let values = or_of_no_rows(&own)?.into_iter().map(|(_, value)| value);
                Ok(total.schema.columns().into_iter().zip(values).collect())
            }
            _ => Ok(Vec::new()),
        }
    }

    fn join(&mut self, subquery: Lifted, join_type: JoinType) -> Result<()> {
        let on = subquery.conditions.into_iter().map(|condition| self.own(condition)).collect::<Result<_>>()?;
        self.plan = joined(self.plan.clone(), subquery.plan, join_type, on)?;
        Ok(())
    }

    /// A subquery's expression, as these rows would write it.
    fn own(&self, expr: Expr) -> Result<Expr> {
        replace_references(expr, |column| self.source.schema().has_column(column).then(|| column.clone().into()))
    }

    fn is_named_by(&self, subquery: &Expr) -> bool {
        let inner = match subquery {
            Expr::Exists(exists) => exists.subquery.subquery.all_out_ref_exprs(),
            Expr::InSubquery(within) => within.subquery.subquery.all_out_ref_exprs(),
            Expr::ScalarSubquery(scalar) => scalar.subquery.all_out_ref_exprs(),
            _ => Vec::new(),
        };
        let schema = self.plan.schema();
        subquery.column_refs().into_iter().any(|column| schema.has_column(column))
            || !references(&inner, schema).is_empty()
    }

    fn lift(&self, subquery: &LogicalPlan) -> Result<Lifted> {
        self.decorrelator().lift(subquery)
    }

    fn decorrelator(&self) -> Decorrelator<'_> {
        Decorrelator { outer: &self.source, names: self.names }
    }
}

fn only_column(subquery: &LogicalPlan) -> Result<Expr> {
    columns_of(subquery).pop().ok_or_else(no_column)
}

fn no_column() -> Error {
    Error::internal("a subquery without a column")
}
