//! Constants.

use chrono::{DateTime, NaiveDate};
use inlet_error::{Error, Result};
use inlet_plan::{DataType, Expr, ExprKind, Literal};

use super::types::data_type;
use crate::proto::expression::literal::LiteralType;
use crate::proto::expression::literal::specialized_array::ValueType;
use crate::proto::{self, expression, invalid_plan, required, unsupported};

/// It keeps its type, even if it is NULL or has no elements.
#[allow(deprecated)]
pub(super) fn literal(constant: &expression::Literal) -> Result<Expr> {
    let all = |constants: &[expression::Literal]| constants.iter().map(literal).collect::<Result<Vec<_>>>();
    let optional = |given: &Option<proto::DataType>| given.as_ref().map(data_type).transpose();
    let declared = optional(&constant.data_type)?;
    let (value, own_type) = match required(constant.literal_type.as_ref(), "a constant")? {
        LiteralType::Null(of_type) => (
            ExprKind::Literal(Literal::Null).into(),
            Some(data_type(of_type)?).filter(|of_type| *of_type != DataType::Void),
        ),
        LiteralType::Array(array) => {
            let element = optional(&array.element_type)?.filter(|_| array.elements.is_empty());
            (Expr::call("array", all(&array.elements)?), element.map(|element| DataType::Array(Box::new(element))))
        }
        LiteralType::Map(map) => {
            let entries = all(&map.keys)?.into_iter().zip(all(&map.values)?).flat_map(<[Expr; 2]>::from);
            let parts = optional(&map.key_type)?.zip(optional(&map.value_type)?);
            (
                Expr::call("map", entries.collect()),
                parts.map(|(key, value)| DataType::Map(Box::new(key), Box::new(value))),
            )
        }
        LiteralType::Struct(fields) => {
            let named =
                all(&fields.elements)?.into_iter().enumerate().map(|(at, value)| value.alias(format!("col{}", at + 1)));
            (ExprKind::Struct(named.collect()).into(), optional(&fields.struct_type)?)
        }
        LiteralType::SpecializedArray(array) => {
            (Expr::call("array", elements(required(array.value_type.as_ref(), "an array")?)), None)
        }
        simple => return Ok(ExprKind::Literal(simple_literal(simple)?).into()),
    };
    Ok(own_type.or(declared.filter(|declared| *declared != DataType::Void)).into_iter().fold(value, Expr::cast))
}

fn simple_literal(constant: &LiteralType) -> Result<Literal> {
    let number = |digits: &dyn std::fmt::Display, suffix| Literal::Number(format!("{digits}{suffix}"));
    let interval = |value| Literal::Interval { value, first_unit: None, last_unit: None };
    Ok(match constant {
        LiteralType::Binary(bytes) => Literal::Binary(bytes.to_vec()),
        LiteralType::Boolean(value) => Literal::Boolean(*value),
        LiteralType::Byte(value) => number(value, "Y"),
        LiteralType::Short(value) => number(value, "S"),
        LiteralType::Integer(value) => number(value, ""),
        LiteralType::Long(value) => number(value, "L"),
        LiteralType::Float(value) => float(*value, DataType::Float),
        LiteralType::Double(value) => float(*value, DataType::Double),
        LiteralType::Decimal(decimal) if is_decimal(&decimal.value) => number(&decimal.value, "BD"),
        LiteralType::Decimal(_) => return Err(invalid_plan("has a decimal that is no finite number")),
        LiteralType::String(text) => Literal::String(text.clone()),
        LiteralType::Date(days) => {
            Literal::Typed(DataType::Date, NaiveDate::from_epoch_days(*days).ok_or_else(too_far_off)?.to_string())
        }
        LiteralType::Timestamp(micros) => Literal::Typed(DataType::Timestamp, wall_clock(*micros)? + "Z"),
        LiteralType::TimestampNtz(micros) => Literal::Typed(DataType::TimestampNtz, wall_clock(*micros)?),
        LiteralType::YearMonthInterval(months) => interval(format!("{months} months")),
        LiteralType::DayTimeInterval(micros) => interval(format!("{micros} microseconds")),
        other => return Err(unsupported("constant", other)),
    })
}

fn elements(array: &ValueType) -> Vec<Expr> {
    let literals: Vec<_> = match array {
        ValueType::Bools(all) => all.values.iter().copied().map(Literal::Boolean).collect(),
        ValueType::Ints(all) => all.values.iter().map(|value| Literal::Number(value.to_string())).collect(),
        ValueType::Longs(all) => all.values.iter().map(|value| Literal::Number(format!("{value}L"))).collect(),
        ValueType::Floats(all) => all.values.iter().map(|value| float(*value, DataType::Float)).collect(),
        ValueType::Doubles(all) => all.values.iter().map(|value| float(*value, DataType::Double)).collect(),
        ValueType::Strings(all) => all.values.iter().cloned().map(Literal::String).collect(),
    };
    literals.into_iter().map(|literal| ExprKind::Literal(literal).into()).collect()
}

fn float(value: impl Into<f64> + std::fmt::Debug + Copy, data_type: DataType) -> Literal {
    match value.into() {
        f64::INFINITY => Literal::Typed(data_type, "Infinity".to_owned()),
        f64::NEG_INFINITY => Literal::Typed(data_type, "-Infinity".to_owned()),
        nan if nan.is_nan() => Literal::Typed(data_type, "NaN".to_owned()),
        _ => Literal::Number(format!("{value:?}{}", if data_type == DataType::Float { 'F' } else { 'D' })),
    }
}

/// A number's digits may be written into SQL, so they must be nothing else.
fn is_decimal(text: &str) -> bool {
    text.parse::<f64>().is_ok() && text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte))
}

fn wall_clock(micros: i64) -> Result<String> {
    Ok(DateTime::from_timestamp_micros(micros).ok_or_else(too_far_off)?.naive_utc().to_string())
}

fn too_far_off() -> Error {
    Error::request("DATETIME_OVERFLOW", "A constant date or time is too far off.")
}
