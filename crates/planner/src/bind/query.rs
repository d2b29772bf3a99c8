//! Whole queries: `WITH`, `VALUES`, `ORDER BY` and `LIMIT`.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Sort, ident};
use inlet_error::{Error, Result};
use inlet_functions::Typed;
use sqlparser::ast::{self, LimitClause, OrderBy, OrderByExpr, OrderByKind, Query, SetExpr, Value, Values};

use super::{Attribute, Binder, Relation, Scope, refuse_if};
use crate::row_order::{columns_of, in_order, passing_on};

/// A key of `ORDER BY`, and its direction.
pub(super) type Key = (Typed, OrderByExpr);

impl Binder<'_> {
    pub fn query(&mut self, query: &Query) -> Result<Relation> {
        let Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        let has_other_clause = fetch.is_some()
            || !locks.is_empty()
            || for_clause.is_some()
            || settings.is_some()
            || format_clause.is_some();
        refuse_if(has_other_clause || !pipe_operators.is_empty(), "FETCH, FOR, SETTINGS, FORMAT or |> in a query")?;
        let known = self.frame.ctes.len();
        with.iter().try_for_each(|with| self.define(with))?;
        let relation = self.nested(|binder| binder.ordered(body, order_by.as_ref()));
        self.frame.ctes.truncate(known);
        self.limit(relation?, limit_clause.as_ref())
    }

    pub(super) fn ordered(&mut self, body: &SetExpr, order: Option<&OrderBy>) -> Result<Relation> {
        let relation = match body {
            SetExpr::Select(select) => return self.select(select, order),
            SetExpr::Query(query) => self.query(query)?,
            SetExpr::Values(values) => self.values(values)?,
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                self.set_operation(left, *op, *set_quantifier, right)?
            }
            _ => return Err(Error::unsupported("This kind of statement in the place of a query")),
        };
        let shown: Vec<_> = relation.shown().cloned().collect();
        let keys = self.order_keys(order, &shown, relation.scope())?;
        Ok(Relation { plan: self.sorted(relation.plan, keys)?, ..relation })
    }

    /// `outputs` are what positions and `ALL` mean.
    pub(super) fn order_keys(
        &mut self,
        order: Option<&OrderBy>,
        outputs: &[Attribute],
        scope: Scope<'_>,
    ) -> Result<Vec<Key>> {
        let items = match order.map(|order| &order.kind) {
            Some(OrderByKind::Expressions(items)) => items.as_slice(),
            Some(OrderByKind::All(_)) => return Err(Error::unsupported("This form of ORDER BY ALL")),
            None => &[],
        };
        if let [only] = items
            && is_word(&only.expr, "all")
            && !scope.has_column("all")
        {
            return Ok(outputs.iter().map(|output| (output.value.clone(), only.clone())).collect());
        }
        items.iter().map(|item| Ok((self.positional(&item.expr, outputs, scope, "ORDER BY")?, item.clone()))).collect()
    }

    /// An expression, or the output at a position.
    pub(super) fn positional(
        &mut self,
        expr: &ast::Expr,
        outputs: &[Attribute],
        scope: Scope<'_>,
        clause: &str,
    ) -> Result<Typed> {
        match expr {
            ast::Expr::Value(value)
                if let Value::Number(digits, false) = &value.value
                    && let Ok(position) = digits.parse::<usize>() =>
            {
                let class =
                    if clause == "ORDER BY" { "ORDER_BY_POS_OUT_OF_RANGE" } else { "GROUP_BY_POS_OUT_OF_RANGE" };
                let output = position.checked_sub(1).and_then(|at| outputs.get(at)).map(|output| output.value.clone());
                output.ok_or_else(|| {
                    self.at(
                        value.span,
                        Error::request(
                            class,
                            format!("{clause} {position} is not one of the {} columns.", outputs.len()),
                        ),
                    )
                })
            }
            _ => self.expr(expr, scope),
        }
    }

    pub(super) fn sorted(&mut self, plan: LogicalPlan, keys: Vec<Key>) -> Result<LogicalPlan> {
        if keys.is_empty() {
            return Ok(plan);
        }
        let mut expr = keys.into_iter().map(|(value, order)| self.sort(value, &order)).collect::<Result<Vec<_>>>()?;
        let plan = self.with_key_columns(plan, expr.iter_mut().map(|key| &mut key.expr), &mut Vec::new())?;
        Ok(LogicalPlan::Sort(Sort { expr, input: Arc::new(plan), fetch: None }))
    }

    /// Makes a column of each key, since DataFusion often misjudges whether rows are in the order of an expression.
    /// `known` has the keys that are columns of `plan` already.
    pub(super) fn with_key_columns<'k>(
        &mut self,
        plan: LogicalPlan,
        keys: impl Iterator<Item = &'k mut Expr>,
        known: &mut Vec<(Expr, Expr)>,
    ) -> Result<LogicalPlan> {
        let mut added = Vec::new();
        for key in keys.filter(|key| key.try_as_col().is_none()) {
            if let Some((_, column)) = known.iter().find(|(computed, _)| computed == key) {
                *key = column.clone();
                continue;
            }
            let name = self.fresh_name("key");
            let computed = std::mem::replace(key, ident(&name));
            added.push(computed.clone().alias(name));
            known.push((computed, key.clone()));
        }
        if added.is_empty() { Ok(plan) } else { passing_on(columns_of(&plan), &added, plan) }
    }

    fn limit(&mut self, relation: Relation, clause: Option<&LimitClause>) -> Result<Relation> {
        let (limit, offset) = match clause {
            None => return Ok(relation),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(_) => return Err(Error::unsupported("This form of LIMIT")),
        };
        let mut count = |expr: &ast::Expr| {
            let count = i64::try_from(self.constant(expr, Some(&DataType::Int64), "LIMIT or OFFSET")?)
                .ok()
                .and_then(|count| usize::try_from(count).ok());
            count.ok_or_else(|| {
                Error::request("INVALID_LIMIT_LIKE_EXPRESSION", "LIMIT and OFFSET cannot be negative or NULL.")
            })
        };
        let limit = limit.map(&mut count).transpose()?;
        let offset = offset.map(count).transpose()?;
        Ok(Relation {
            plan: LogicalPlanBuilder::new(in_order(relation.plan)?).limit(offset.unwrap_or(0), limit)?.build()?,
            ..relation
        })
    }

    fn values(&mut self, values: &Values) -> Result<Relation> {
        let rows = values
            .rows
            .iter()
            .map(|row| row.iter().map(|value| self.expr(value, Scope::default())).collect())
            .collect::<Result<_>>()?;
        self.inline_table(rows)
    }

    /// Rows of constants, in columns called `col1`, `col2` and so on.
    pub fn inline_table(&mut self, rows: Vec<Vec<Typed>>) -> Result<Relation> {
        let width = rows.first().map_or(0, Vec::len);
        if rows.iter().any(|row| row.len() != width) {
            return Err(Error::request(
                "INVALID_INLINE_TABLE.NUM_COLUMNS_MISMATCH",
                "The rows of VALUES differ in length.",
            ));
        }
        let mut cells: Vec<Vec<Expr>> = vec![Vec::new(); rows.len()];
        let mut types = Vec::new();
        for position in 0..width {
            let column: Vec<_> = rows.iter().map(|row| row[position].clone()).collect();
            // Unlike elsewhere, Spark does not turn a string into a number here.
            let is_text = |value: &Typed| value.data_type == DataType::Utf8;
            if column.iter().any(is_text)
                && !column.iter().all(|value| is_text(value) || value.data_type == DataType::Null)
            {
                return Err(Error::request(
                    "INVALID_INLINE_TABLE.INCOMPATIBLE_TYPES_IN_INLINE_TABLE",
                    format!("Column {} of VALUES mixes strings with other types.", position + 1),
                ));
            }
            let column = self.rules.unify(column, &format!("The values in column {}", position + 1))?;
            types.extend(column.first().map(|first| first.data_type.clone()));
            cells.iter_mut().zip(column).for_each(|(row, value)| row.push(value.expr));
        }
        let plan = LogicalPlanBuilder::values(cells)?.build()?;
        let attribute = |(position, (column, data_type))| {
            Attribute::new(format!("col{}", position + 1), Typed::new(Expr::Column(column), data_type))
        };
        let mut attributes: Vec<_> =
            plan.schema().columns().into_iter().zip(types).enumerate().map(attribute).collect();
        Ok(Relation { plan: self.exactly(plan, &mut attributes)?, attributes })
    }
}

pub(crate) fn is_word(expr: &ast::Expr, word: &str) -> bool {
    matches!(expr, ast::Expr::Identifier(name) if name.quote_style.is_none() && name.value.eq_ignore_ascii_case(word))
}
