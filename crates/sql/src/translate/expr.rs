//! Expressions.

use std::sync::Arc;

use inlet_error::{Error, Result, excerpt};
use inlet_plan::{Call, Case, Expr, ExprKind, Lambda, Literal, Name, Relation, SelectItem, SortKey};
use sqlparser::ast::{
    AccessExpr, BinaryOperator, CaseWhen, CastKind, CeilFloorKind, DateTimeField, Expr as Sql, FunctionArg,
    FunctionArgExpr, FunctionArguments, OrderByExpr, Spanned, Subscript, TrimWhereField, UnaryOperator, Value,
};
use sqlparser::tokenizer::Span;

use super::column_name::own_name;
use super::literal::{interval, literal, path_step, typed_string};
use super::{Translator, data_type, function_name, names, refuse_if};
use crate::subqueries;

impl Translator<'_> {
    #[recursive::recursive]
    pub fn expr(self, sql: &Sql) -> Result<Expr> {
        let kind = self.kind(sql).map_err(|error| match error.place() {
            None if let Some(start) = self.position(sql.span()) => error.at(start.line, start.column),
            _ => error,
        })?;
        let mut expr = Expr::from(kind);
        expr.position =
            self.position(first_token(sql)).or_else(|| expr.children().iter().find_map(|child| child.position));
        Ok(expr)
    }

    pub(super) fn exprs<'e>(self, all: impl IntoIterator<Item = &'e Sql>) -> Result<Vec<Expr>> {
        all.into_iter().map(|sql| self.expr(sql)).collect()
    }

    pub(super) fn optional(self, sql: Option<&Sql>) -> Result<Option<Expr>> {
        sql.map(|sql| self.expr(sql)).transpose()
    }

    fn boxed(self, sql: &Sql) -> Result<Box<Expr>> {
        self.expr(sql).map(Box::new)
    }

    /// The call of a function that SQL has a syntax of its own for.
    fn apply<'e>(self, function: &str, arguments: impl IntoIterator<Item = &'e Sql>) -> Result<ExprKind> {
        Ok(ExprKind::Call(Box::new(Call::new(function, self.exprs(arguments)?))))
    }

    fn kind(self, sql: &Sql) -> Result<ExprKind> {
        Ok(match sql {
            Sql::Identifier(name) => {
                ExprKind::Column { name: name.value.as_str().into(), may_be_keyword: name.quote_style.is_none() }
            }
            Sql::CompoundIdentifier(parts) => Expr::column(Name(names(parts))).kind,
            Sql::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain)?,
            Sql::JsonAccess { value, path } => {
                ExprKind::JsonPath(self.boxed(value)?, path.path.iter().map(path_step).collect::<Result<_>>()?)
            }
            Sql::Nested(inner) => self.expr(inner)?.kind,
            Sql::Value(_) if let Some(query) = self.subquery(sql, subqueries::SCALAR) => ExprKind::Subquery(query),
            Sql::Value(_) if let Some(query) = self.subquery(sql, subqueries::EXISTS) => ExprKind::Exists(query),
            Sql::Value(value) => ExprKind::Literal(literal(&value.value)?),
            Sql::TypedString(typed) => ExprKind::Literal(typed_string(typed)?),
            Sql::Interval(period) => ExprKind::Literal(interval(period)?),
            Sql::Cast { kind, expr, data_type: to, array: false, format: None } => {
                let is_try = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
                ExprKind::Cast { value: self.boxed(expr)?, to: data_type(to)?, is_try }
            }
            Sql::BinaryOp { op: op @ BinaryOperator::And, .. } => ExprKind::And(self.exprs(operands(sql, op))?),
            Sql::BinaryOp { op: op @ BinaryOperator::Or, .. } => ExprKind::Or(self.exprs(operands(sql, op))?),
            Sql::BinaryOp { left, op, right } => self.apply(operator(op)?, [&**left, right])?,
            Sql::UnaryOp { op, expr } => self.unary(*op, expr)?,
            Sql::Case { operand, conditions, else_result, .. } => {
                let branch = |when: &CaseWhen| Ok((self.expr(&when.condition)?, self.expr(&when.result)?));
                ExprKind::Case(Box::new(Case {
                    operand: self.optional(operand.as_deref())?,
                    branches: conditions.iter().map(branch).collect::<Result<_>>()?,
                    otherwise: self.optional(else_result.as_deref())?,
                }))
            }
            Sql::Tuple(values) => self.structure(values)?,
            Sql::Struct { values, fields } if fields.is_empty() => self.structure(values)?,
            Sql::Function(call) => self.function(call)?,
            Sql::Lambda(lambda) => {
                let parameters = names(lambda.params.iter().map(|parameter| &parameter.name));
                ExprKind::Lambda(Box::new(Lambda { parameters, body: self.expr(&lambda.body)? }))
            }

            _ if let Some(predicate) = self.predicate(sql)? => predicate,
            _ => self.special_call(sql)?,
        })
    }

    /// The query that `sql` stands for, if it is this marker.
    fn subquery(self, sql: &Sql, marker: &str) -> Option<Arc<Relation>> {
        let Sql::Value(value) = sql else { return None };
        let is_marker = matches!(&value.value, Value::Placeholder(text) if text == marker);
        let found = self.subqueries.iter().find(|(place, _)| is_marker && *place == value.span);
        found.map(|(_, query)| Arc::clone(query))
    }

    /// A whole number is a position in the select list.
    pub fn ordinal_or_expr(self, sql: &Sql) -> Result<Expr> {
        if let Sql::Value(value) = sql
            && let Value::Number(digits, false) = &value.value
            && let Ok(ordinal) = digits.parse()
        {
            return Ok(Expr { kind: ExprKind::Ordinal(ordinal), position: self.position(value.span) });
        }
        self.expr(sql)
    }

    fn unary(self, operator: UnaryOperator, operand: &Sql) -> Result<ExprKind> {
        match (operator, operand) {
            (UnaryOperator::Minus, Sql::Value(number)) if let Value::Number(..) = number.value => {
                Ok(ExprKind::Literal(Literal::Number(format!("-{number}"))))
            }
            (UnaryOperator::Minus, _) => self.apply("negative", [operand]),
            (UnaryOperator::Plus, _) => self.apply("positive", [operand]),
            (UnaryOperator::BitwiseNot, _) => self.apply("~", [operand]),
            (UnaryOperator::Not | UnaryOperator::BangNot, _) => Ok(ExprKind::Not(self.boxed(operand)?)),
            _ => Err(Error::unsupported(format!("The operator {operator}"))),
        }
    }

    /// A test that has a form with `NOT`, if it is one.
    fn predicate(self, sql: &Sql) -> Result<Option<ExprKind>> {
        let (test, is_negated) = match sql {
            Sql::IsNull(value) | Sql::IsUnknown(value) => (self.apply("isnull", [&**value])?, false),
            Sql::IsNotNull(value) | Sql::IsNotUnknown(value) => (self.apply("isnotnull", [&**value])?, false),
            Sql::IsTrue(value) => (ExprKind::Is(self.boxed(value)?, true), false),
            Sql::IsNotTrue(value) => (ExprKind::Is(self.boxed(value)?, true), true),
            Sql::IsFalse(value) => (ExprKind::Is(self.boxed(value)?, false), false),
            Sql::IsNotFalse(value) => (ExprKind::Is(self.boxed(value)?, false), true),
            Sql::IsDistinctFrom(left, right) => (self.apply("<=>", [&**left, right])?, true),
            Sql::IsNotDistinctFrom(left, right) => (self.apply("<=>", [&**left, right])?, false),
            Sql::InList { expr, list, negated }
                if let [only] = &list[..]
                    && let Some(query) = self.subquery(only, subqueries::SCALAR) =>
            {
                (ExprKind::InSubquery(self.boxed(expr)?, query), *negated)
            }
            Sql::InList { expr, list, negated } => (self.apply("(in)", [&**expr].into_iter().chain(list))?, *negated),
            Sql::Between { expr, negated, low, high } => (self.apply("(between)", [&**expr, low, high])?, *negated),
            Sql::Like { negated, any, expr, pattern, escape_char }
            | Sql::ILike { negated, any, expr, pattern, escape_char } => {
                let function = if matches!(sql, Sql::Like { .. }) { "like" } else { "ilike" };
                let escape = escape_char.clone().map(Sql::Value);
                let matches = |pattern: &Sql| self.apply(function, [&**expr, pattern].into_iter().chain(&escape));
                let Some((junction, patterns)) = quantified(*any, pattern) else {
                    return Ok(Some(negated_if(*negated, matches(pattern)?)));
                };
                let test = |pattern| Ok(negated_if(*negated, matches(pattern)?).into());
                (junction(patterns.into_iter().map(test).collect::<Result<_>>()?), false)
            }
            Sql::RLike { negated, expr, pattern, .. } => (self.apply("rlike", [&**expr, pattern])?, *negated),
            _ => return Ok(None),
        };
        Ok(Some(negated_if(is_negated, test)))
    }

    /// A function that has keywords among its arguments.
    fn special_call(self, sql: &Sql) -> Result<ExprKind> {
        match sql {
            Sql::Extract { field, expr, .. } => {
                let field = Expr::string(field.to_string().trim_matches('\''));
                Ok(ExprKind::Call(Box::new(Call::new("extract", vec![field, self.expr(expr)?]))))
            }
            Sql::Ceil { expr, field } => self.apply("ceil", [&**expr].into_iter().chain(&scale(field)?)),
            Sql::Floor { expr, field } => self.apply("floor", [&**expr].into_iter().chain(&scale(field)?)),
            Sql::Position { expr, r#in } => self.apply("position", [&**expr, r#in]),
            Sql::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                self.apply("substring", [&**expr, from].into_iter().chain(substring_for.as_deref()))
            }
            Sql::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                self.apply("overlay", [&**expr, overlay_what, overlay_from].into_iter().chain(overlay_for.as_deref()))
            }
            Sql::Trim { trim_where, trim_what, expr, trim_characters } => {
                let function = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                let later = trim_characters.iter().flatten();
                self.apply(function, trim_what.as_deref().into_iter().chain([&**expr]).chain(later))
            }
            Sql::Collate { expr, collation } if collation.to_string().eq_ignore_ascii_case("UTF8_BINARY") => {
                Ok(self.expr(expr)?.kind)
            }
            Sql::Collate { .. } => Err(Error::request(
                "UNSUPPORTED_FEATURE",
                "COLLATE is not supported. Compare lower() of the strings instead.",
            )),
            other => Err(Error::unsupported(format!("The expression `{}`", excerpt(&other.to_string())))),
        }
    }

    /// `a.b[0].c`. The names before the first bracket make one name, since they may start with a table's.
    fn access(self, root: &Sql, chain: &[AccessExpr]) -> Result<ExprKind> {
        let mut value = self.expr(root)?;
        let is_name = matches!(root, Sql::Identifier(_) | Sql::CompoundIdentifier(_));
        for step in chain {
            let position = value.position;
            let kind = match (step, &value.kind) {
                (AccessExpr::Dot(Sql::Identifier(part)), ExprKind::Column { name, .. }) if is_name => {
                    Expr::column(Name([&name.0[..], std::slice::from_ref(&part.value)].concat())).kind
                }
                (AccessExpr::Dot(Sql::Identifier(field)), _) => ExprKind::Field(Box::new(value), field.value.clone()),
                (AccessExpr::Subscript(Subscript::Index { index }), _) => {
                    ExprKind::Index(Box::new(value), self.boxed(index)?)
                }
                (other, _) => return Err(Error::unsupported(format!("The access `{other}`"))),
            };
            value = Expr { kind, position };
        }
        Ok(value.kind)
    }

    /// `struct(a, b AS c, 1)`.
    fn structure(self, values: &[Sql]) -> Result<ExprKind> {
        let field = |(position, value): (usize, &Sql)| {
            let name = own_name(value).filter(|_| !matches!(value, Sql::Cast { .. }));
            self.field(name.map_or(format!("col{}", position + 1), str::to_owned), value)
        };
        Ok(ExprKind::Struct(values.iter().enumerate().map(field).collect::<Result<_>>()?))
    }

    pub(super) fn field(self, name: String, value: &Sql) -> Result<SelectItem> {
        match value {
            Sql::Named { expr, .. } => Ok(SelectItem::Aliased { expr: self.expr(expr)?, aliases: vec![name] }),
            _ => Ok(SelectItem::Unaliased { expr: self.expr(value)?, name }),
        }
    }

    /// `value` translates each key.
    pub fn sort_keys(self, keys: &[OrderByExpr], value: fn(Self, &Sql) -> Result<Expr>) -> Result<Vec<SortKey>> {
        let sort_key = |key: &OrderByExpr| {
            refuse_if(key.with_fill.is_some(), "WITH FILL")?;
            let is_ascending = key.options.asc.unwrap_or(true);
            let nulls_first = key.options.nulls_first.unwrap_or(is_ascending);
            Ok(SortKey { expr: value(self, &key.expr)?, is_ascending, nulls_first })
        };
        keys.iter().map(sort_key).collect()
    }
}

fn negated_if(is_negated: bool, test: ExprKind) -> ExprKind {
    if !is_negated {
        return test;
    }
    let mut test = Expr::from(test);
    test.position = test.children().iter().find_map(|child| child.position);
    ExprKind::Not(Box::new(test))
}

/// `AND` or `OR`.
type Junction = fn(Vec<Expr>) -> ExprKind;

/// The patterns after `LIKE ANY`, `SOME` or `ALL`. The parser takes the last two for functions.
fn quantified(is_any: bool, patterns: &Sql) -> Option<(Junction, Vec<&Sql>)> {
    let call = match patterns {
        Sql::Tuple(all) if is_any => return Some((ExprKind::Or, all.iter().collect())),
        Sql::Function(call) => call,
        _ => return None,
    };
    let junction: Junction = match function_name(&call.name).as_str() {
        "some" => ExprKind::Or,
        "all" => ExprKind::And,
        _ => return None,
    };
    let FunctionArguments::List(list) = &call.args else { return None };
    let patterns = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(pattern)) => Some(pattern),
        _ => None,
    });
    patterns.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()).map(|all| (junction, all))
}

/// The token that an expression starts with, unless that is one of its operands'.
fn first_token(sql: &Sql) -> Span {
    match sql {
        Sql::Identifier(_) | Sql::CompoundIdentifier(_) | Sql::Value(_) | Sql::TypedString(_) | Sql::Interval(_) => {
            sql.span()
        }
        Sql::Nested(inner) | Sql::UnaryOp { expr: inner, .. } | Sql::CompoundFieldAccess { root: inner, .. } => {
            first_token(inner)
        }
        Sql::Function(call) => call.name.span(),
        Sql::Case { case_token, .. } => case_token.0.span,
        _ => Span::empty(),
    }
}

/// The operands of a chain of one operator, found without recursion since generated SQL has long ones.
fn operands<'e>(chain: &'e Sql, operator: &BinaryOperator) -> Vec<&'e Sql> {
    let mut pending = vec![chain];
    let mut operands = Vec::new();
    while let Some(next) = pending.pop() {
        match next {
            Sql::BinaryOp { left, op, right } if op == operator => pending.extend([&**right, &**left]),
            Sql::Nested(inner) => pending.push(inner),
            _ => operands.push(next),
        }
    }
    operands
}

fn scale(rounding: &CeilFloorKind) -> Result<Option<Sql>> {
    match rounding {
        CeilFloorKind::Scale(scale) => Ok(Some(Sql::Value(scale.clone()))),
        CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) => Ok(None),
        CeilFloorKind::DateTimeField(_) => {
            Err(Error::unsupported("Rounding to a unit of time, rather than date_trunc,"))
        }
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
        Custom(symbol) if symbol == ">>>" => "shiftrightunsigned",
        other => return Err(Error::unsupported(format!("The operator {other}"))),
    })
}
