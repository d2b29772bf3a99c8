//! Constants, and paths into JSON.

use inlet_error::{Error, Result};
use inlet_plan::{Literal, PathStep};
use sqlparser::ast::{Expr, Interval, JsonPathElem, TypedString, UnaryOperator, Value, ValueWithSpan};

use super::data_type;

pub(super) fn literal(value: &Value) -> Result<Literal> {
    Ok(match value {
        Value::Null => Literal::Null,
        Value::Boolean(value) => Literal::Boolean(*value),
        Value::Number(..) => Literal::Number(value.to_string()),
        Value::SingleQuotedString(text) => Literal::String(text.clone()),
        Value::HexStringLiteral(digits) => {
            let padding = if digits.len() % 2 == 1 { "0" } else { "" };
            let invalid = |_| Error::request("INVALID_TYPED_LITERAL", format!("{value} is not hexadecimal."));
            Literal::Binary(hex::decode(format!("{padding}{digits}")).map_err(invalid)?)
        }
        Value::Placeholder(name) => {
            let message = format!("The parameter {name} has no value. Parameters are written :name.");
            return Err(Error::request("UNBOUND_SQL_PARAMETER", message));
        }
        other => return Err(Error::unsupported(format!("The literal {other}"))),
    })
}

pub(super) fn typed_string(typed: &TypedString) -> Result<Literal> {
    match literal(&typed.value.value)? {
        Literal::String(text) => Ok(Literal::Typed(data_type(&typed.data_type)?, text)),
        _ => Err(Error::request("INVALID_TYPED_LITERAL", format!("{typed} is not a valid literal."))),
    }
}

pub(super) fn interval(interval: &Interval) -> Result<Literal> {
    let (sign, value) = match &*interval.value {
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => ("-", &**expr),
        Expr::UnaryOp { op: UnaryOperator::Plus, expr } => ("", &**expr),
        value => ("", value),
    };
    let Expr::Value(ValueWithSpan { value: Value::Number(text, _) | Value::SingleQuotedString(text), .. }) = value
    else {
        return Err(Error::unsupported(
            "An INTERVAL of anything but a literal, rather than make_dt_interval or a product,",
        ));
    };
    Ok(Literal::Interval {
        value: match (sign, text.trim_start().split_at_checked(1)) {
            ("-", Some(("-", amount))) => amount.to_owned(),
            ("-", Some(("+", amount))) => format!("-{amount}"),
            _ => format!("{sign}{text}"),
        },
        first_unit: interval.leading_field.as_ref().map(ToString::to_string),
        last_unit: interval.last_field.as_ref().map(ToString::to_string),
    })
}

pub(super) fn path_step(element: &JsonPathElem) -> Result<PathStep> {
    match element {
        JsonPathElem::Dot { key, .. } => Ok(PathStep::Name(key.clone())),
        JsonPathElem::Bracket { key } | JsonPathElem::ColonBracket { key } => match key {
            Expr::Wildcard(_) => Ok(PathStep::Every),
            Expr::Value(value) if let Value::SingleQuotedString(key) = &value.value => Ok(PathStep::Key(key.clone())),
            _ => key.to_string().parse().map(PathStep::Index).map_err(|_| {
                let message = format!("A path takes a number, a string or * in brackets, not {key}.");
                Error::request("PARSE_SYNTAX_ERROR", message)
            }),
        },
    }
}
