//! `+`, `-`, `*`, `/`, `div` and `%`. Nothing wraps around.

use arrow::datatypes::{DataType, i256};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Operator as Native, binary_expr};
use inlet_error::{Error, Result};
use inlet_values::type_name;

use super::clock::{shift, shift_by_calendar};
use crate::call::Call;
use crate::call::Want::{Double, Long, Same, Type};
use crate::cast::rescale;
use crate::coerce::{CALENDAR, DAYS, DURATION, MONTHS, digits, is_moment, mismatch};
use crate::value::{Value, fits};
use crate::{CastMode, Function, Typed};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    DivideWhole,
    Remainder,
    PositiveRemainder,
}
use Operator::{Add, Divide, DivideWhole, Multiply, PositiveRemainder, Remainder, Subtract};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("+ try_add", 2..=2, |call| binary(call, Add)),
    Function::scalar("- try_subtract", 2..=2, |call| binary(call, Subtract)),
    Function::scalar("* try_multiply", 2..=2, |call| binary(call, Multiply)),
    Function::scalar("/ try_divide", 2..=2, |call| binary(call, Divide)),
    Function::scalar("div", 2..=2, |call| binary(call, DivideWhole)),
    Function::scalar("% mod try_mod", 2..=2, |call| binary(call, Remainder)),
    Function::scalar("pmod", 2..=2, |call| binary(call, PositiveRemainder)),
    Function::scalar("negative", 1..=1, |call| unary(call, i128::checked_neg, |real| -real)),
    Function::scalar("positive", 1..=1, |call| unary(call, Some, |real| real)),
    Function::scalar("abs", 1..=1, |call| unary(call, i128::checked_abs, f64::abs)),
];

fn is_interval(data_type: &DataType) -> bool {
    [DAYS, MONTHS, DURATION].contains(data_type)
}

fn overflow(name: &str, data_type: &DataType) -> Error {
    let class = if data_type.is_decimal() { "NUMERIC_VALUE_OUT_OF_RANGE" } else { "ARITHMETIC_OVERFLOW" };
    Error::data(class, format!("The result of `{name}` does not fit {}.", type_name(data_type)))
}

fn by_zero(operator: Operator) -> Error {
    let class = if matches!(operator, Divide | DivideWhole) { "DIVIDE_BY_ZERO" } else { "REMAINDER_BY_ZERO" };
    Error::data(class, "Division by zero. try_divide and try_mod give NULL instead.")
}

fn unary(call: Call<'_>, exact: fn(i128) -> Option<i128>, real: fn(f64) -> f64) -> Result<Typed> {
    let name = call.name;
    let given = call.type_of(0).clone();
    let data_type = if given.is_numeric() || is_interval(&given) { given } else { DataType::Float64 };
    call.try_map(&[Type(data_type.clone())], Same, move |row| match row.value(0) {
        Value::Real(value) => Ok(real(value).into()),
        Value::Decimal(value) => Ok(exact(value).into()),
        _ => whole(exact(row.whole(0).into()), &data_type).ok_or_else(|| overflow(name, &data_type)),
    })
}

fn whole<'a>(result: Option<i128>, data_type: &DataType) -> Option<Value<'a>> {
    i64::try_from(result?).ok().filter(|result| fits(*result, data_type)).map(Value::Whole)
}

fn binary(mut call: Call<'_>, operator: Operator) -> Result<Typed> {
    let left = call.type_of(0).clone();
    let right = call.type_of(1).clone();
    let wrong_types =
        mismatch(format!("`{}` does not apply to {} and {}.", call.name, type_name(&left), type_name(&right)));
    if [&left, &right].iter().any(|side| is_moment(side) || is_interval(side)) {
        return temporal(call, operator)?.ok_or(wrong_types);
    } else if left == DataType::Utf8 && right == DataType::Utf8 {
        return Err(wrong_types);
    }
    // `a + b` and `b + a` are one expression, so that a grouping key is found however it is written.
    if matches!(operator, Add | Multiply) && call.args[1].expr < call.args[0].expr {
        call.args.swap(0, 1);
    }
    if (left.is_decimal() || right.is_decimal())
        && let (Some(left), Some(right)) = (literal_digits(&call.args[0]), literal_digits(&call.args[1]))
    {
        return decimal(call, operator, left, right);
    }
    call = call.unified()?;
    let common = call.type_of(0).clone();
    match operator {
        _ if !(common.is_numeric() || common == DataType::Null) => Err(wrong_types),
        DivideWhole if common.is_floating() => Err(wrong_types),
        DivideWhole => integer(call.wanting(&[Long])?, operator),
        Divide => real(call.wanting(&[Double])?, operator),
        _ if common.is_integer() => integer(call, operator),
        _ if common == DataType::Null => real(call.wanting(&[Double])?, operator),
        _ => real(call, operator),
    }
}

fn integer(call: Call<'_>, operator: Operator) -> Result<Typed> {
    let name = call.name;
    let data_type = call.type_of(0).clone();
    call.try_map(&[Same], Same, move |row| {
        let left = i128::from(row.whole(0));
        let right = i128::from(row.whole(1));
        let result = match operator {
            Add => left + right,
            Subtract => left - right,
            Multiply => left * right,
            _ if right == 0 => return Err(by_zero(operator)),
            Divide | DivideWhole => left / right,
            PositiveRemainder if left % right < 0 => (left % right + right) % right,
            Remainder | PositiveRemainder => left % right,
        };
        whole(Some(result), &data_type).ok_or_else(|| overflow(name, &data_type))
    })
}

fn real(call: Call<'_>, operator: Operator) -> Result<Typed> {
    let native = [(Add, Native::Plus), (Subtract, Native::Minus), (Multiply, Native::Multiply)]
        .into_iter()
        .find(|(known, _)| *known == operator);
    if let (Some((_, native)), [left, right]) = (native, &call.args[..]) {
        let result = Typed::new(binary_expr(left.expr.clone(), native, right.expr.clone()), left.data_type.clone());
        return call.rules.call("positive_nan", vec![result]);
    }
    call.try_map(&[Same], Same, move |row| match (row.real(0), row.real(1)) {
        (_, 0.0) => Err(by_zero(operator)),
        (left, right) if operator == Divide => Ok((left / right).into()),
        (left, right) if operator == PositiveRemainder && left % right < 0.0 => {
            Ok(((left % right + right) % right).into())
        }
        (left, right) => Ok((left % right).into()),
    })
}

/// Beside a decimal, a whole literal counts with only the digits that it has.
fn literal_digits(value: &Typed) -> Option<(i32, i32)> {
    let whole = match value.expr.as_literal() {
        Some(ScalarValue::Int16(Some(whole))) => i64::from(*whole),
        Some(ScalarValue::Int32(Some(whole))) => i64::from(*whole),
        Some(ScalarValue::Int64(Some(whole))) => *whole,
        _ => return digits(&value.data_type),
    };
    Some((whole.unsigned_abs().checked_ilog10().map_or(1, |log| log as i32 + 1), 0))
}

/// Past 38 digits, the scale gives way to the whole part, but keeps at least six digits.
pub(super) fn bounded_decimal(precision: i32, scale: i32) -> DataType {
    let scale = if precision > 38 { (38 - (precision - scale)).max(scale.min(6)) } else { scale };
    DataType::Decimal128(precision.min(38) as u8, scale as i8)
}

fn decimal(call: Call<'_>, operator: Operator, (p1, s1): (i32, i32), (p2, s2): (i32, i32)) -> Result<Typed> {
    let name = call.name;
    let common_scale = s1.max(s2);
    let result = match operator {
        Add | Subtract => bounded_decimal((p1 - s1).max(p2 - s2) + common_scale + 1, common_scale),
        Multiply => bounded_decimal(p1 + p2 + 1, s1 + s2),
        Divide => bounded_decimal(p1 - s1 + s2 + (s1 + p2 + 1).max(6), (s1 + p2 + 1).max(6)),
        DivideWhole => DataType::Int64,
        Remainder | PositiveRemainder => bounded_decimal((p1 - s1).min(p2 - s2) + common_scale, common_scale),
    };
    let (precision, scale) = digits(&result).unwrap_or_default();
    let wants = [(p1, s1), (p2, s2)].map(|(precision, scale)| Type(DataType::Decimal128(precision as u8, scale as i8)));
    call.try_map(&wants, Type(result.clone()), move |row| {
        let left = i256::from_i128(row.decimal(0));
        let right = i256::from_i128(row.decimal(1));
        if right == i256::ZERO && !matches!(operator, Add | Subtract | Multiply) {
            return Err(by_zero(operator));
        }
        let compute = || {
            let raised =
                |value: i256, digits: i32| value.checked_mul(i256::from_i128(10).checked_pow(digits.max(0) as u32)?);
            let a = raised(left, common_scale - s1)?;
            let b = raised(right, common_scale - s2)?;
            let (exact, exact_scale) = match operator {
                Add => (a.checked_add(b)?, common_scale),
                Subtract => (a.checked_sub(b)?, common_scale),
                Multiply => (left.checked_mul(right)?, s1 + s2),
                // One digit more than is kept decides the rounding.
                Divide => (raised(left, scale + 1 + s2 - s1)? / raised(right, s1 - s2 - scale - 1)?, scale + 1),
                DivideWhole => return whole((a / b).to_i128(), &result),
                PositiveRemainder if (a % b).is_negative() => ((a % b + b) % b, common_scale),
                Remainder | PositiveRemainder => (a % b, common_scale),
            };
            rescale(exact, exact_scale, precision as u8, scale).map(Value::Decimal)
        };
        compute().ok_or_else(|| overflow(name, &result))
    })
}

/// Nothing, if the operator does not apply to these types.
fn temporal(mut call: Call<'_>, operator: Operator) -> Result<Option<Typed>> {
    let left = call.type_of(0).clone();
    let right = call.type_of(1).clone();
    let name = call.name;
    let is_count = |side: &DataType| side.is_integer() && *side != DataType::Int64;
    let commutes = match operator {
        Add => is_moment(&right) && !is_moment(&left),
        Multiply => is_interval(&right) && !is_interval(&left),
        _ => false,
    };
    if commutes {
        call.args.swap(0, 1);
        return temporal(call, operator);
    }
    let sign = if operator == Subtract { -1 } else { 1 };
    Ok(Some(match operator {
        Add if left == DataType::Date32 && right == DataType::Null => Typed::null(&inlet_values::timestamp_type())?,
        Add | Subtract if left == DataType::Date32 && is_count(&right) => {
            call.rules.call(if operator == Add { "date_add" } else { "date_sub" }, call.args)?
        }
        Add | Subtract if is_moment(&left) && is_interval(&right) => shift(call, sign)?,
        Add | Subtract if is_moment(&left) && right == CALENDAR => shift_by_calendar(call, sign)?,
        Add | Subtract if is_interval(&left) && is_interval(&right) => integer(call.unified()?, operator)?,
        Subtract if is_moment(&left) || is_moment(&right) => {
            call = call.unified()?;
            let result = if *call.type_of(0) == DataType::Date32 { DAYS } else { DURATION };
            // Like Spark, it compares what the clocks show, so a day that daylight saving shortens is still a day.
            let want = if result == DAYS { Same } else { crate::call::Want::Wall };
            call.try_map(&[want], Type(result.clone()), move |row| {
                row.whole(0).checked_sub(row.whole(1)).map(Value::Whole).ok_or_else(|| overflow(name, &result))
            })?
        }
        Multiply | Divide if is_interval(&left) && (right.is_numeric() || right == DataType::Utf8) => {
            let result = if left == MONTHS { MONTHS } else { DURATION };
            call.args[1] = call.rules.cast(call.args[1].clone(), &DataType::Float64, CastMode::Implicit)?;
            call.try_map(&[Type(result.clone()), Same], Same, move |row| match (row.whole(0), row.real(1)) {
                (_, 0.0) if operator == Divide => {
                    Err(Error::data("INTERVAL_DIVIDED_BY_ZERO", "An interval is divided by zero."))
                }
                (count, factor) => {
                    whole(scaled(count, factor, operator), &result).ok_or_else(|| overflow(name, &result))
                }
            })?
        }
        _ => return Ok(None),
    }))
}

/// An interval's count, multiplied or divided, with a half rounded away from zero. It is exact for a whole factor.
fn scaled(count: i64, factor: f64, operator: Operator) -> Option<i128> {
    if factor.fract() != 0.0 || factor.abs() > i64::MAX as f64 {
        let scaled = if operator == Divide { count as f64 / factor } else { count as f64 * factor };
        return scaled.is_finite().then(|| scaled.round() as i128);
    }
    let count = i128::from(count);
    let factor = factor as i128;
    Some(if operator == Divide { (2 * count + count.signum() * factor.abs()) / (2 * factor) } else { count * factor })
}
