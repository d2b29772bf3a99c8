//! Expressions.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::not;
use inlet_error::{Error, Result, excerpt};
use inlet_functions::{CastMode, Typed, data_type, interval_literal, junction, number_literal};
use inlet_variant::{Path, Step};
use sqlparser::ast::{
    AccessExpr, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, Expr, Interval, JsonPath, JsonPathElem,
    OrderByExpr, Spanned, Subscript, TrimWhereField, UnaryOperator, Value,
};

use super::{Binder, Scope, refuse_if};

impl Binder<'_> {
    pub fn expr(&mut self, expr: &Expr, scope: Scope<'_>) -> Result<Typed> {
        self.nested(|binder| binder.any_expr(expr, scope))
            .map_err(|error| if error.place().is_some() { error } else { self.at(expr.span(), error) })
    }

    /// The value of an expression that names no column, perhaps converted. `what` names it in errors.
    pub fn constant(&mut self, expr: &Expr, to: Option<&DataType>, what: &str) -> Result<ScalarValue> {
        let value = self.expr(expr, Scope::default())?;
        to.map_or(Ok(value.clone()), |to| self.rules.cast(value, to, CastMode::Implicit))?.constant(what)
    }

    /// The condition of a clause. Its `AND`s stay apart, so that the optimizer can move each.
    pub fn predicate(&mut self, expr: &Expr, scope: Scope<'_>, clause: &str) -> Result<Typed> {
        Ok(Typed::condition(junction(self.conditions(expr, &BinaryOperator::And, scope, clause)?, true, false)))
    }

    /// The operands of a chain of one operator, found without recursion since generated SQL has long ones.
    fn conditions(
        &mut self,
        expr: &Expr,
        operator: &BinaryOperator,
        scope: Scope<'_>,
        what: &str,
    ) -> Result<Vec<datafusion::logical_expr::Expr>> {
        let mut pending = vec![expr];
        let mut conditions = Vec::new();
        while let Some(next) = pending.pop() {
            match next {
                Expr::BinaryOp { left, op, right } if op == operator => pending.extend([&**right, &**left]),
                Expr::Nested(inner) => pending.push(inner),
                _ => {
                    let value = self.expr(next, scope)?;
                    conditions
                        .push(self.rules.condition(value, what).map_err(|error| self.at(next.span(), error))?.expr);
                }
            }
        }
        Ok(conditions)
    }

    pub(super) fn sort(&self, value: Typed, order: &OrderByExpr) -> Result<Sort> {
        refuse_if(order.with_fill.is_some(), "WITH FILL")?;
        let is_ascending = order.options.asc.unwrap_or(true);
        let nulls_first = order.options.nulls_first.unwrap_or(is_ascending);
        Ok(self.rules.sort_key(value, "ORDER BY")?.expr.sort(is_ascending, nulls_first))
    }

    fn apply<'e>(
        &mut self,
        function: &str,
        arguments: impl IntoIterator<Item = &'e Expr>,
        scope: Scope<'_>,
    ) -> Result<Typed> {
        let mut arguments: Vec<_> =
            arguments.into_iter().map(|argument| self.expr(argument, scope)).collect::<Result<_>>()?;
        // A CHAR column's padding does not count against a constant or another such column.
        let is_padded = |value: &Typed| value.expr.try_as_col().is_some_and(|column| self.padded.contains(column));
        if ["=", "<>", "<", "<=", ">", ">=", "<=>", "(in)"].contains(&function)
            && arguments.iter().any(is_padded)
            && arguments
                .iter()
                .all(|value| is_padded(value) || value.is_constant() && value.data_type == DataType::Utf8)
        {
            arguments =
                arguments.into_iter().map(|value| self.rules.call("rtrim", vec![value])).collect::<Result<_>>()?;
        }
        self.rules.call(function, arguments)
    }

    fn test(
        &mut self,
        operand: &Expr,
        scope: Scope<'_>,
        test: fn(datafusion::logical_expr::Expr) -> datafusion::logical_expr::Expr,
    ) -> Result<Typed> {
        let value = self.expr(operand, scope)?;
        Ok(Typed::condition(test(self.rules.condition(value, "The operand of NOT or IS")?.expr)))
    }

    fn any_expr(&mut self, expr: &Expr, scope: Scope<'_>) -> Result<Typed> {
        use datafusion::logical_expr::Expr as Logical;
        let negated_if =
            |is_negated: &bool, value: Typed| if *is_negated { Typed::condition(not(value.expr)) } else { value };
        match expr {
            Expr::Identifier(name) => self.resolve(std::slice::from_ref(name), scope),
            Expr::CompoundIdentifier(parts) => self.resolve(parts, scope),
            Expr::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain, scope),
            Expr::JsonAccess { value, path } => {
                self.rules.call(":", vec![self.expr(value, scope)?, json_path(path)?.to_string().as_str().into()])
            }
            Expr::Nested(inner) => self.expr(inner, scope),
            Expr::Value(value) => literal(&value.value),
            Expr::TypedString(typed) => {
                let value = self
                    .rules
                    .cast(literal(&typed.value.value)?, &data_type(&typed.data_type)?, CastMode::Explicit)?
                    .constant("A literal");
                Ok(value
                    .map_err(|error| {
                        Error::request("INVALID_TYPED_LITERAL", format!("{expr} is not a valid literal."))
                            .with_cause(error)
                    })?
                    .into())
            }
            Expr::Interval(interval) => interval_of(interval),
            Expr::Cast { kind, expr, data_type: to, array: false, format: None } => {
                let mode = if matches!(kind, CastKind::TryCast | CastKind::SafeCast) {
                    CastMode::Try
                } else {
                    CastMode::Explicit
                };
                self.rules.cast(self.expr(expr, scope)?, &data_type(to)?, mode)
            }
            Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                Ok(Typed::condition(junction(
                    self.conditions(expr, op, scope, &format!("An operand of {op}"))?,
                    *op == BinaryOperator::And,
                    true,
                )))
            }
            Expr::BinaryOp { left, op, right } => self.apply(operator(op)?, [&**left, right], scope),
            Expr::UnaryOp { op, expr } => match (op, &**expr) {
                (UnaryOperator::Minus, Expr::Value(number)) if let Value::Number(..) = number.value => {
                    number_literal(&format!("-{number}"))
                }
                (UnaryOperator::Minus, _) => self.apply("negative", [&**expr], scope),
                (UnaryOperator::Plus, _) => self.apply("positive", [&**expr], scope),
                (UnaryOperator::BitwiseNot, _) => self.apply("~", [&**expr], scope),
                (UnaryOperator::Not | UnaryOperator::BangNot, _) => self.test(expr, scope, not),
                _ => Err(Error::unsupported(format!("The operator {op}"))),
            },
            Expr::IsNull(value) | Expr::IsUnknown(value) => self.apply("isnull", [&**value], scope),
            Expr::IsNotNull(value) | Expr::IsNotUnknown(value) => self.apply("isnotnull", [&**value], scope),
            Expr::IsTrue(value) => self.test(value, scope, Logical::is_true),
            Expr::IsNotTrue(value) => self.test(value, scope, Logical::is_not_true),
            Expr::IsFalse(value) => self.test(value, scope, Logical::is_false),
            Expr::IsNotFalse(value) => self.test(value, scope, Logical::is_not_false),
            Expr::IsDistinctFrom(left, right) => Ok(negated_if(&true, self.apply("<=>", [&**left, right], scope)?)),
            Expr::IsNotDistinctFrom(left, right) => self.apply("<=>", [&**left, right], scope),
            Expr::InList { expr, list, negated } => {
                Ok(negated_if(negated, self.apply("(in)", [&**expr].into_iter().chain(list), scope)?))
            }
            Expr::Between { expr, negated, low, high } => {
                let above = self.apply(">=", [&**expr, low], scope)?;
                let below = self.apply("<=", [&**expr, high], scope)?;
                refuse_if(above.expr.is_volatile(), "BETWEEN on a random value")?;
                Ok(negated_if(negated, Typed::condition(above.expr.and(below.expr))))
            }
            Expr::Like { negated, any: false, expr: value, pattern, escape_char }
            | Expr::ILike { negated, any: false, expr: value, pattern, escape_char } => {
                let escape = escape_char.clone().map(Expr::Value);
                Ok(negated_if(
                    negated,
                    self.apply(
                        if matches!(expr, Expr::Like { .. }) { "like" } else { "ilike" },
                        [&**value, pattern].into_iter().chain(&escape),
                        scope,
                    )?,
                ))
            }
            Expr::RLike { negated, expr, pattern, .. } => {
                Ok(negated_if(negated, self.apply("rlike", [&**expr, pattern], scope)?))
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                let mut parts = Vec::new();
                for branch in conditions {
                    parts.push(match operand {
                        Some(operand) => self.apply("=", [&**operand, &branch.condition], scope)?,
                        None => self.expr(&branch.condition, scope)?,
                    });
                    parts.push(self.expr(&branch.result, scope)?);
                }
                parts.extend(else_result.as_ref().map(|result| self.expr(result, scope)).transpose()?);
                self.rules.call("(case)", parts)
            }
            Expr::Extract { field, expr, .. } => {
                self.rules.call("extract", vec![field.to_string().trim_matches('\'').into(), self.expr(expr, scope)?])
            }
            Expr::Ceil { expr: value, field } | Expr::Floor { expr: value, field } => {
                let scale = match field {
                    CeilFloorKind::Scale(scale) => Some(Expr::Value(scale.clone())),
                    CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) => None,
                    CeilFloorKind::DateTimeField(_) => {
                        return Err(Error::unsupported("Rounding to a unit of time, rather than date_trunc,"));
                    }
                };
                self.apply(
                    if matches!(expr, Expr::Ceil { .. }) { "ceil" } else { "floor" },
                    [&**value].into_iter().chain(&scale),
                    scope,
                )
            }
            Expr::Position { expr, r#in } => self.apply("position", [&**expr, r#in], scope),
            Expr::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                self.apply("substring", [&**expr, from].into_iter().chain(substring_for.as_deref()), scope)
            }
            Expr::Overlay { expr, overlay_what, overlay_from, overlay_for } => self.apply(
                "overlay",
                [&**expr, overlay_what, overlay_from].into_iter().chain(overlay_for.as_deref()),
                scope,
            ),
            Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
                let function = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                self.apply(
                    function,
                    trim_what.as_deref().into_iter().chain([&**expr]).chain(trim_characters.iter().flatten()),
                    scope,
                )
            }
            Expr::Tuple(values) => self.structure(values, scope),
            Expr::Struct { values, fields } if fields.is_empty() => self.structure(values, scope),
            Expr::Function(call) => self.call(call, scope),
            Expr::Subquery(query) => self.scalar_subquery(query, scope),
            Expr::Exists { subquery, negated } => Ok(negated_if(negated, self.exists(subquery, scope)?)),
            Expr::InSubquery { expr, subquery, negated } => {
                Ok(negated_if(negated, self.in_subquery(expr, subquery, scope)?))
            }
            other => Err(Error::unsupported(format!("The expression `{}`", excerpt(&other.to_string())))),
        }
    }

    /// `a.b[0].c`. The names before the first bracket are resolved together, since they may start with a table's.
    fn access(&mut self, root: &Expr, chain: &[AccessExpr], scope: Scope<'_>) -> Result<Typed> {
        let mut parts = match root {
            Expr::Identifier(name) => vec![name.clone()],
            Expr::CompoundIdentifier(parts) => parts.clone(),
            _ => Vec::new(),
        };
        let mut rest = chain;
        while let ([AccessExpr::Dot(Expr::Identifier(name)), after @ ..], false) = (rest, parts.is_empty()) {
            parts.push(name.clone());
            rest = after;
        }
        let start = if parts.is_empty() { self.expr(root, scope)? } else { self.resolve(&parts, scope)? };
        rest.iter().try_fold(start, |value, step| match step {
            AccessExpr::Dot(Expr::Identifier(name)) => value.field(&name.value, self.rules),
            AccessExpr::Subscript(Subscript::Index { index }) => match (self.expr(index, scope)?, &value.data_type) {
                (name, DataType::Struct(_)) => value.field(&name.constant("A field's name")?.to_string(), self.rules),
                (index, _) => self.rules.call("[]", vec![value, index]),
            },
            other => Err(Error::unsupported(format!("The access `{other}`"))),
        })
    }

    /// `struct(a, b AS c, 1)`.
    pub(super) fn structure<'e>(
        &mut self,
        values: impl IntoIterator<Item = &'e Expr>,
        scope: Scope<'_>,
    ) -> Result<Typed> {
        let mut arguments = Vec::new();
        for (position, value) in values.into_iter().enumerate() {
            let name = super::display::own_name(value)
                .filter(|_| !matches!(value, Expr::Cast { .. }))
                .map_or(format!("col{}", position + 1), str::to_owned);
            let value = if let Expr::Named { expr, .. } = value { expr } else { value };
            arguments.extend([name.as_str().into(), self.expr(value, scope)?]);
        }
        self.rules.call("named_struct", arguments)
    }
}

fn operator(operator: &BinaryOperator) -> Result<&'static str> {
    use BinaryOperator::*;
    Ok(match operator {
        Plus => "+",
        Minus => "-",
        Multiply => "*",
        Divide => "/",
        Modulo => "%",
        MyIntegerDivide => "div",
        StringConcat => "concat",
        Eq => "=",
        NotEq => "<>",
        Lt => "<",
        LtEq => "<=",
        Gt => ">",
        GtEq => ">=",
        Spaceship => "<=>",
        BitwiseAnd => "&",
        BitwiseOr => "|",
        BitwiseXor => "^",
        PGBitwiseShiftLeft => "shiftleft",
        PGBitwiseShiftRight => "shiftright",
        other => return Err(Error::unsupported(format!("The operator {other}"))),
    })
}

fn literal(value: &Value) -> Result<Typed> {
    Ok(match value {
        Value::Null => ScalarValue::Null.into(),
        Value::Boolean(value) => (*value).into(),
        Value::Number(..) => number_literal(&value.to_string())?,
        Value::SingleQuotedString(text) => text.as_str().into(),
        Value::HexStringLiteral(digits) => {
            let bytes =
                inlet_functions::Rules::default().call("unhex", vec![digits.as_str().into()])?.constant("A literal")?;
            Some(bytes)
                .filter(|bytes| !bytes.is_null())
                .ok_or_else(|| Error::request("INVALID_TYPED_LITERAL", format!("{value} is not hexadecimal.")))?
                .into()
        }
        Value::Placeholder(name) => {
            return Err(Error::request(
                "UNBOUND_SQL_PARAMETER",
                format!("The parameter {name} has no value. Parameters are written :name."),
            ));
        }
        other => return Err(Error::unsupported(format!("The literal {other}"))),
    })
}

fn interval_of(interval: &Interval) -> Result<Typed> {
    let (sign, value) = match &*interval.value {
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => ("-", &**expr),
        Expr::UnaryOp { op: UnaryOperator::Plus, expr } => ("", &**expr),
        value => ("", value),
    };
    let Expr::Value(sqlparser::ast::ValueWithSpan {
        value: Value::Number(text, _) | Value::SingleQuotedString(text),
        ..
    }) = value
    else {
        return Err(Error::unsupported(
            "An INTERVAL of anything but a literal, rather than make_dt_interval or a product,",
        ));
    };
    let [first, last] =
        [&interval.leading_field, &interval.last_field].map(|field| field.as_ref().map(ToString::to_string));
    interval_literal(&format!("{sign}{text}"), first.as_deref(), last.as_deref())
}

fn json_path(path: &JsonPath) -> Result<Path> {
    let step = |element: &JsonPathElem| match element {
        JsonPathElem::Dot { key, .. } => Ok(Step::Name(key.clone())),
        JsonPathElem::Bracket { key } | JsonPathElem::ColonBracket { key } => match key {
            Expr::Wildcard(_) => Ok(Step::Every),
            Expr::Value(value) if let Value::SingleQuotedString(key) = &value.value => Ok(Step::Key(key.clone())),
            _ => key.to_string().parse().map(Step::Index).map_err(|_| {
                Error::request(
                    "PARSE_SYNTAX_ERROR",
                    format!("A path takes a number, a string or * in brackets, not {key}."),
                )
            }),
        },
    };
    path.path.iter().map(step).collect::<Result<_>>().map(Path)
}
