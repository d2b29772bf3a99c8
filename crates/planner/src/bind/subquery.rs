//! Subqueries within expressions.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr::Exists;
use datafusion::logical_expr::{Expr, FetchType, LogicalPlan, SkipType, Subquery, lit};
use inlet_error::{Error, Result};
use inlet_functions::Typed;
use sqlparser::ast::{self, Query};

use super::correlation::{self, is_correlated, summarised};
use super::select::filtered;
use super::{Attribute, Binder, Relation, Scope, has_aggregate, has_window, refuse_if};

/// How many levels of nesting a subquery counts as. Each one doubles the time that DataFusion takes to optimise.
const LEVELS: usize = 16;

pub(super) fn subquery(plan: LogicalPlan) -> Subquery {
    Subquery { outer_ref_columns: plan.all_out_ref_exprs(), subquery: Arc::new(plan), spans: Default::default() }
}

impl Binder<'_> {
    /// Binds a query that may name the attributes of the one around it.
    pub(super) fn correlated(&mut self, query: &Query, outer: &[Attribute]) -> Result<Relation> {
        let relation = self.within(query, outer)?;
        correlation::check(&relation.plan)?;
        Ok(relation)
    }

    fn within(&mut self, query: &Query, outer: &[Attribute]) -> Result<Relation> {
        let lambdas = std::mem::take(&mut self.frame.lambdas);
        self.frame.outer.push(outer.to_vec());
        let is_in_where = std::mem::take(&mut self.frame.is_in_where);
        self.depth += LEVELS;
        let relation = self.query(query);
        self.depth -= LEVELS;
        self.frame.is_in_where = is_in_where;
        self.frame.outer.pop();
        self.frame.lambdas = lambdas;
        relation
    }

    fn one_column(&mut self, query: &Query, scope: Scope<'_>) -> Result<(LogicalPlan, Attribute)> {
        let relation = self.correlated(query, scope.attributes)?;
        match relation.shown().cloned().collect::<Vec<_>>() {
            shown if shown.len() == 1 => Ok((relation.plan, shown[0].clone())),
            shown => Err(Error::request(
                "INVALID_SUBQUERY_EXPRESSION",
                format!("This subquery must give one column, not {}.", shown.len()),
            )),
        }
    }

    pub(super) fn scalar_subquery(&mut self, query: &Query, scope: Scope<'_>) -> Result<Typed> {
        let (plan, column) = self.one_column(query, scope)?;
        if !is_correlated(&plan) || plan.max_rows().is_some_and(|rows| rows <= 1) {
            return self.as_value(plan, column.value);
        }
        let value = self.rules.call("(only_row)", vec![column.value])?;
        self.aggregated(plan, value)
    }

    fn as_value(&mut self, plan: LogicalPlan, value: Typed) -> Result<Typed> {
        let data_type = value.data_type.clone();
        let plan = self.exactly(plan, &mut [Attribute::new("subquery", value)])?;
        Ok(Typed::new(Expr::ScalarSubquery(subquery(plan)), data_type))
    }

    fn aggregated(&mut self, plan: LogicalPlan, mut value: Typed) -> Result<Typed> {
        let plan = self.aggregate(plan, Default::default(), &mut [&mut value], &[])?;
        self.as_value(plan, value)
    }

    /// DataFusion plans `EXISTS` only in a filter.
    fn has_rows(&mut self, plan: LogicalPlan) -> Result<Expr> {
        if self.frame.is_in_where && is_correlated(&plan) {
            return Ok(Expr::Exists(Exists::new(subquery(plan), false)));
        }
        let count = self.rules.call("count", vec![1_i64.into()])?;
        Ok(self.aggregated(plan, count)?.expr.gt(lit(0_i64)))
    }

    pub(super) fn exists(&mut self, query: &Query, scope: Scope<'_>) -> Result<Typed> {
        let plan = match self.within(query, scope.attributes)?.plan {
            LogicalPlan::Limit(limit)
                if is_correlated(&limit.input)
                    && matches!(limit.get_skip_type()?, SkipType::Literal(0))
                    && matches!(limit.get_fetch_type()?, FetchType::Literal(Some(1..))) =>
            {
                Arc::unwrap_or_clone(limit.input)
            }
            plan => plan,
        };
        if summarised(&plan).is_some() {
            return Ok(true.into());
        }
        correlation::check(&plan)?;
        self.has_rows(plan).map(Typed::condition)
    }

    /// DataFusion's own `IN` gives false for NULL, except as the whole of a filter.
    pub(super) fn in_subquery(&mut self, value: &ast::Expr, query: &Query, scope: Scope<'_>) -> Result<Typed> {
        let (value, (plan, column)) = (self.expr(value, scope)?, self.one_column(query, scope)?);
        refuse_if(value.expr.is_volatile(), "IN with a subquery on a random value")?;
        let mut sides = self.rules.unify(vec![value, column.value], "The sides of IN")?;
        let (value, column) =
            (self.rules.equatable(sides.remove(0), "IN")?, self.rules.equatable(sides.remove(0), "IN")?);
        if summarised(&plan).is_some() {
            return self.rules.call("=", vec![value, self.as_value(plan, column)?]);
        }
        let rows_where = |condition| filtered(plan.clone(), Some(Typed::condition(condition)));
        let matches = match as_outer(&value, scope) {
            Some(outer) => self.has_rows(rows_where(column.expr.clone().eq(outer))?)?,
            None => {
                let all = self.aggregated(plan.clone(), self.rules.call("collect_set", vec![column.clone()])?)?;
                self.rules.call("array_contains", vec![all, value.clone()])?.expr
            }
        };
        let has_null = self.has_rows(rows_where(column.expr.is_null())?)?;
        let is_unknown = has_null.or(value.expr.is_null().and(self.has_rows(plan)?));
        Ok(Typed::condition(matches.is_true().or(is_unknown.and(lit(ScalarValue::Boolean(None))))))
    }
}

/// The value as a subquery would name it, if it is computed from a single row.
fn as_outer(value: &Typed, scope: Scope<'_>) -> Option<Expr> {
    let outer = |expr: Expr| match &expr {
        Expr::Column(column) if let Some(own) = scope.attributes.iter().find(|own| own.value.expr == expr) => {
            let field = Arc::new(own.field().with_name(&column.name));
            Ok(Transformed::yes(Expr::OuterReferenceColumn(field, column.clone())))
        }
        _ => Ok(Transformed::no(expr)),
    };
    let outer = value.expr.clone().transform(outer).ok()?.data;
    (!(has_aggregate(value) || has_window(value) || outer.any_column_refs())).then_some(outer)
}
