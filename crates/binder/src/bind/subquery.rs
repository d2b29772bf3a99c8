//! Subqueries within expressions. [Lowering](crate::lower) makes joins of them.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{Expr, FetchType, Filter, LogicalPlan, LogicalPlanBuilder, SkipType, Subquery, lit};
use inlet_error::{Error, Result};
use inlet_functions::Typed;
use inlet_plan::{ExprKind, Relation, SelectItem};

use super::{Attribute, Binder, BoundRelation, Scope, has_aggregate, has_window, refuse_if};
use crate::lower::{is_correlated, is_one_row, repeatable};

/// How many levels of nesting a subquery counts as. Each one doubles the time that DataFusion takes to optimise.
const LEVELS: usize = 16;
const RANDOM_IN: &str = "IN with a subquery on a random value";

pub(super) fn subquery(plan: LogicalPlan) -> Subquery {
    Subquery { outer_ref_columns: plan.all_out_ref_exprs(), subquery: Arc::new(plan), spans: Default::default() }
}

impl Binder<'_> {
    /// Binds a query that may name the attributes of the one around it.
    pub(super) fn correlated(&mut self, query: &Relation, outer: &[Attribute]) -> Result<BoundRelation> {
        refuse_if(!self.frame.lambdas.is_empty(), "A subquery within a lambda")?;
        self.frame.outer.push(outer.to_vec());
        self.depth += LEVELS;
        let relation = self.relation(query);
        self.depth -= LEVELS;
        self.frame.outer.pop();
        relation
    }

    pub(super) fn scalar_subquery(&mut self, query: &Relation, scope: Scope<'_>) -> Result<Typed> {
        let (plan, column) = only_column(self.correlated(query, scope.attributes)?)?;
        if is_one_row(&plan) {
            return self.as_value(plan, column);
        }
        let value = self.rules.call("(only_row)", vec![column])?;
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

    pub(super) fn exists(&mut self, query: &Relation, scope: Scope<'_>) -> Result<Typed> {
        let plan = match self.correlated(query, scope.attributes)?.plan {
            LogicalPlan::Limit(limit)
                if matches!(limit.get_skip_type()?, SkipType::Literal(0))
                    && matches!(limit.get_fetch_type()?, FetchType::Literal(Some(1..))) =>
            {
                Arc::unwrap_or_clone(limit.input)
            }
            plan => plan,
        };
        if is_one_row(&plan) {
            return Ok(true.into());
        } else if is_correlated(&plan) {
            return Ok(Typed::condition(Expr::Exists(Exists::new(subquery(plan), false))));
        }
        let first_row = LogicalPlanBuilder::new(plan).limit(0, Some(1))?.build()?;
        let count = self.aggregated(first_row, self.rules.call("count", vec![1_i64.into()])?)?;
        Ok(Typed::condition(count.expr.gt(lit(0_i64))))
    }

    pub(super) fn in_subquery(
        &mut self,
        value: &inlet_plan::Expr,
        query: &Relation,
        scope: Scope<'_>,
    ) -> Result<Typed> {
        let relation = self.correlated(query, scope.attributes)?;
        if let ExprKind::Struct(values) = &value.kind
            && values.len() > 1
            && values.iter().all(|value| value.expr().is_some())
            && values.len() == relation.shown().count()
        {
            return self.row_in(values, relation, scope);
        }
        let value = self.expr(value, scope)?;
        refuse_if(value.expr.is_volatile(), RANDOM_IN)?;
        let (plan, column) = only_column(relation)?;
        let [value, column] = self.rules.operands("IN", value, column)?;
        if is_one_row(&plan) {
            return self.rules.call("=", vec![value, self.as_value(plan, column)?]);
        }
        let plan = self.exactly(plan, &mut [Attribute::new("subquery", column)])?;
        Ok(Typed::condition(Expr::InSubquery(InSubquery::new(Box::new(value.expr), subquery(plan), false))))
    }

    /// `(a, b) IN (SELECT x, y ...)`. With no match it is unknown if a row differs in nothing but NULLs.
    fn row_in(&mut self, values: &[SelectItem], rows: BoundRelation, scope: Scope<'_>) -> Result<Typed> {
        self.frame.outer.push(scope.attributes.to_vec());
        let values: Result<Vec<_>> =
            values.iter().filter_map(SelectItem::expr).map(|value| self.expr(value, Scope::default())).collect();
        self.frame.outer.pop();
        let mut equalities = Vec::new();
        for (value, column) in values?.into_iter().zip(rows.shown()) {
            refuse_if(value.expr.is_volatile(), RANDOM_IN)?;
            refuse_if(has_aggregate(&value) || has_window(&value), "IN with a subquery on several aggregates")?;
            equalities.push(self.rules.call("=", vec![value, column.value.clone()])?.expr);
        }
        let plan = repeatable(rows.plan);
        let has_row = |condition: Expr| {
            let matching = LogicalPlan::Filter(Filter::try_new(condition, Arc::new(plan.clone()))?);
            Ok::<_, Error>(Expr::Exists(Exists::new(subquery(matching), false)))
        };
        let is_equal = equalities.into_iter().reduce(Expr::and).unwrap_or(lit(true));
        let is_unknown = has_row(is_equal.clone().is_not_false())?.and(lit(ScalarValue::Boolean(None)));
        Ok(Typed::condition(has_row(is_equal)?.or(is_unknown)))
    }
}

fn only_column(relation: BoundRelation) -> Result<(LogicalPlan, Typed)> {
    match relation.shown().cloned().collect::<Vec<_>>() {
        shown if shown.len() == 1 => Ok((relation.plan, shown[0].value.clone())),
        shown => Err(Error::request(
            "INVALID_SUBQUERY_EXPRESSION",
            format!("This subquery must give one column, not {}.", shown.len()),
        )),
    }
}
