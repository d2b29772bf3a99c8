//! Expressions.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{self, SortExpr};
use inlet_error::{Error, Result};
use inlet_functions::{CastMode, Typed, data_type, implied_by, interval_literal, junction, number_literal};
use inlet_plan::{Call, Case, Expr, ExprKind, Literal, PathStep, SelectItem, SortKey};
use inlet_values::{Printer, type_name};
use inlet_variant::{Path, Step};

use super::{Attribute, Binder, Scope, at};

impl Binder<'_> {
    /// The value of an expression.
    pub fn expr(&mut self, expr: &Expr, scope: Scope<'_>) -> Result<Typed> {
        self.nested(|binder| binder.any_expr(&expr.kind, scope)).map_err(|error| at(expr.position, error))
    }

    /// The value of an expression that names no column, perhaps converted. `what` names it in errors.
    pub fn constant(&mut self, expr: &Expr, to: Option<&DataType>, what: &str) -> Result<ScalarValue> {
        let value = self.expr(expr, Scope::default())?;
        to.map_or(Ok(value.clone()), |to| self.rules.cast(value, to, CastMode::Implicit))?.constant(what)
    }

    /// Likewise, as text.
    pub(super) fn constant_text(&mut self, expr: &Expr, what: &str) -> Result<String> {
        let value = self.constant(expr, None, what)?.to_array()?;
        let text = Printer { zone: self.rules.zone, omit_nulls: false }.text(&value, 0)?;
        text.ok_or_else(|| Error::request("INVALID_OPTION_VALUE", format!("{what} is NULL.")))
    }

    /// The condition of a clause. Its `AND`s stay apart, so that the optimizer can move each.
    pub fn predicate(&mut self, expr: &Expr, scope: Scope<'_>, clause: &str) -> Result<Typed> {
        let parts = if let ExprKind::And(parts) = &expr.kind { parts } else { std::slice::from_ref(expr) };
        let mut conditions = self.conditions(parts, scope, clause)?;
        conditions.extend(conditions.iter().flat_map(implied_by).collect::<Vec<_>>());
        Ok(Typed::condition(junction(conditions, true, false)))
    }

    fn conditions(&mut self, all: &[Expr], scope: Scope<'_>, what: &str) -> Result<Vec<logical_expr::Expr>> {
        all.iter().map(|expr| self.condition(expr, scope, what)).collect()
    }

    pub(super) fn condition(&mut self, expr: &Expr, scope: Scope<'_>, what: &str) -> Result<logical_expr::Expr> {
        let value = self.expr(expr, scope)?;
        Ok(self.rules.condition(value, what).map_err(|error| at(expr.position, error))?.expr)
    }

    pub(super) fn sort(&self, value: Typed, key: &SortKey) -> Result<SortExpr> {
        Ok(self.rules.sort_key(value, "ORDER BY")?.expr.sort(key.is_ascending, key.nulls_first))
    }

    fn any_expr(&mut self, expr: &ExprKind, scope: Scope<'_>) -> Result<Typed> {
        match expr {
            ExprKind::Column { name, .. } => self.resolve(&name.0, scope),
            ExprKind::FrameColumn { frame, name, is_hidden } => self.resolve_in_frame(*frame, name, *is_hidden, scope),
            ExprKind::ColumnOrCall(name) if scope.has_column(name) => self.resolve(std::slice::from_ref(name), scope),
            ExprKind::ColumnOrCall(name) => self.call(&Call::new(name, Vec::new()), scope),
            ExprKind::Literal(literal) => self.literal(literal),
            ExprKind::Call(call) => self.call(call, scope),
            ExprKind::Cast { value, to, is_try } => {
                let mode = if *is_try { CastMode::Try } else { CastMode::Explicit };
                self.rules.cast_as(self.expr(value, scope)?, to, mode)
            }
            ExprKind::Field(value, name) => self.expr(value, scope)?.field(name, self.rules),
            ExprKind::WithField(value, path, field) => {
                let field = field.as_ref().map(|field| self.expr(field, scope)).transpose()?;
                let value = self.expr(value, scope)?;
                self.with_field(value, &path.0, field)
            }
            ExprKind::Index(value, index) => self.index(value, index, scope),
            ExprKind::JsonPath(value, steps) => {
                let path = Path(steps.iter().map(path_step).collect()).to_string();
                self.rules.call(":", vec![self.expr(value, scope)?, path.as_str().into()])
            }
            ExprKind::Struct(fields) => self.structure(fields, scope),
            ExprKind::And(parts) => {
                Ok(Typed::condition(junction(self.conditions(parts, scope, "An operand of AND")?, true, true)))
            }
            ExprKind::Or(parts) => {
                Ok(Typed::condition(junction(self.conditions(parts, scope, "An operand of OR")?, false, true)))
            }
            ExprKind::Not(operand) => Ok(Typed::condition(!self.condition(operand, scope, "The operand of NOT")?)),
            ExprKind::Is(operand, truth) => {
                let operand = self.condition(operand, scope, "The operand of IS")?;
                Ok(Typed::condition(if *truth { operand.is_true() } else { operand.is_false() }))
            }
            ExprKind::Case(case) => self.case(case, scope),
            ExprKind::Subquery(query) => self.scalar_subquery(query, scope),
            ExprKind::Exists(query) => self.exists(query, scope),
            ExprKind::InSubquery(value, query) => self.in_subquery(value, query, scope),
            ExprKind::Ordinal(_) | ExprKind::Star(_) | ExprKind::Lambda(_) => {
                Err(Error::unsupported("A position, `*` or a lambda in this place"))
            }
        }
    }

    fn literal(&self, literal: &Literal) -> Result<Typed> {
        Ok(match literal {
            Literal::Null => ScalarValue::Null.into(),
            Literal::Boolean(value) => (*value).into(),
            Literal::Number(digits) => number_literal(digits)?,
            Literal::String(text) => text.as_str().into(),
            Literal::Binary(bytes) => ScalarValue::Binary(Some(bytes.clone())).into(),
            Literal::Typed(declared, text) => {
                let data_type = data_type(declared);
                let invalid = |cause| {
                    let message = format!("{} '{text}' is not a valid literal.", type_name(&data_type).to_uppercase());
                    Error::request("INVALID_TYPED_LITERAL", message).with_cause(cause)
                };
                let value = self.rules.cast(text.as_str().into(), &data_type, CastMode::Explicit)?;
                value.constant("A literal").map_err(invalid)?.into()
            }
            Literal::Interval { value, first_unit, last_unit } => {
                interval_literal(value, first_unit.as_deref(), last_unit.as_deref())?
            }
        })
    }

    fn index(&mut self, value: &Expr, index: &Expr, scope: Scope<'_>) -> Result<Typed> {
        let value = self.expr(value, scope)?;
        let index = self.expr(index, scope)?;
        match value.data_type {
            DataType::Struct(_) => value.field(&index.constant("A field's name")?.to_string(), self.rules),
            DataType::List(_) if let Some(name) = field_name(&index) => value.field(name, self.rules),
            _ => self.rules.call("[]", vec![value, index]),
        }
    }

    fn case(&mut self, case: &Case, scope: Scope<'_>) -> Result<Typed> {
        let operand = case.operand.as_ref().map(|operand| self.expr(operand, scope)).transpose()?;
        let mut whens = Vec::new();
        let mut results = Vec::new();
        for (when, result) in &case.branches {
            whens.push(self.expr(when, scope)?);
            results.push(self.expr(result, scope)?);
        }
        results.extend(case.otherwise.as_ref().map(|result| self.expr(result, scope)).transpose()?);
        match operand {
            Some(operand) => {
                let compared = self.without_padding([operand].into_iter().chain(whens).collect())?;
                self.rules.simple_case(compared, results)
            }
            None => self.rules.searched_case(whens, results),
        }
    }

    /// Values that are compared. A CHAR column's padding does not count against a constant or another such column.
    pub(super) fn without_padding(&self, values: Vec<Typed>) -> Result<Vec<Typed>> {
        let is_padded = |value: &Typed| value.expr.try_as_col().is_some_and(|column| self.padded.contains(column));
        let is_text_constant = |value: &Typed| value.is_constant() && value.data_type == DataType::Utf8;
        if !(values.iter().any(is_padded) && values.iter().all(|value| is_padded(value) || is_text_constant(value))) {
            return Ok(values);
        }
        values.into_iter().map(|value| self.rules.call("rtrim", vec![value])).collect()
    }

    fn structure(&mut self, items: &[SelectItem], scope: Scope<'_>) -> Result<Typed> {
        let mut fields = Vec::new();
        for item in items {
            match item {
                SelectItem::Star(star) => fields.extend(self.star(star, scope)?),
                SelectItem::Unaliased { expr, .. } | SelectItem::Aliased { expr, .. } => {
                    fields.push(Attribute::new(item.name().unwrap_or_default(), self.expr(expr, scope)?));
                }
            }
        }
        let arguments = fields.into_iter().flat_map(|field| [field.name.as_str().into(), field.value]);
        self.rules.call("named_struct", arguments.collect())
    }
}

/// An index of an array that is no number names a field of its structs.
fn field_name(index: &Typed) -> Option<&str> {
    index.expr.as_literal()?.try_as_str()?.filter(|name| name.trim().parse::<i64>().is_err())
}

fn path_step(step: &PathStep) -> Step {
    match step {
        PathStep::Name(name) => Step::Name(name.clone()),
        PathStep::Key(key) => Step::Key(key.clone()),
        PathStep::Index(index) => Step::Index(*index),
        PathStep::Every => Step::Every,
    }
}
