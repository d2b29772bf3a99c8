//! Rounding, powers, trigonometry and bits.

use arrow::datatypes::{DataType, i256};
use datafusion::common::ScalarValue;
use datafusion::functions::math;
use inlet_error::{Error, Result};
use inlet_values::type_name;

use crate::call::Call;
use crate::call::Want::{Double, Int, Long, Same, Text, Type};
use crate::coerce::{digits, mismatch};
use crate::value::{Value, fits};
use crate::{CastMode, Function, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("round", 1..=2, |call| round(call, Rounding::HalfUp)),
    Function::scalar("bround", 1..=2, |call| round(call, Rounding::HalfEven)),
    Function::scalar("ceil ceiling", 1..=2, |call| round_to_side(call, Rounding::Up)),
    Function::scalar("floor", 1..=2, |call| round_to_side(call, Rounding::Down)),
    Function::scalar("rint", 1..=1, |call| real(call, f64::round_ties_even)),
    Function::scalar("sign signum", 1..=1, |call| {
        real(call, |value| if value == 0.0 { value } else { value.signum() })
    }),
    Function::scalar("sqrt", 1..=1, |call| real(call, f64::sqrt)),
    Function::scalar("cbrt", 1..=1, |call| real(call, f64::cbrt)),
    Function::scalar("exp", 1..=1, |call| real(call, f64::exp)),
    Function::scalar("expm1", 1..=1, |call| real(call, f64::exp_m1)),
    Function::scalar("sin", 1..=1, |call| real(call, f64::sin)),
    Function::scalar("cos", 1..=1, |call| real(call, f64::cos)),
    Function::scalar("tan", 1..=1, |call| real(call, f64::tan)),
    Function::scalar("asin", 1..=1, |call| real(call, f64::asin)),
    Function::scalar("acos", 1..=1, |call| real(call, f64::acos)),
    Function::scalar("atan", 1..=1, |call| real(call, f64::atan)),
    Function::scalar("sinh", 1..=1, |call| real(call, f64::sinh)),
    Function::scalar("cosh", 1..=1, |call| real(call, f64::cosh)),
    Function::scalar("tanh", 1..=1, |call| real(call, f64::tanh)),
    Function::scalar("degrees", 1..=1, |call| real(call, f64::to_degrees)),
    Function::scalar("radians", 1..=1, |call| real(call, f64::to_radians)),
    Function::scalar("atan2", 2..=2, |call| {
        call.map(&[Double], Double, |row| (row.real(0) + 0.0).atan2(row.real(1) + 0.0).into())
    }),
    Function::scalar("hypot", 2..=2, |call| call.map(&[Double], Double, |row| row.real(0).hypot(row.real(1)).into())),
    Function::scalar("pow power", 2..=2, |call| {
        call.map(&[Double], Double, |row| power(row.real(0), row.real(1)).into())
    }),
    Function::scalar("ln", 1..=1, |call| logarithm(call, f64::ln)),
    Function::scalar("log10", 1..=1, |call| logarithm(call, f64::log10)),
    Function::scalar("log2", 1..=1, |call| logarithm(call, |value| value.ln() / std::f64::consts::LN_2)),
    Function::scalar("log1p", 1..=1, |call| {
        call.map(&[Double], Double, |row| {
            Some(row.real(0)).filter(|value| *value > -1.0 || value.is_nan()).map(f64::ln_1p).into()
        })
    }),
    Function::scalar("log", 1..=2, |call| match call.args.len() {
        1 => logarithm(call, f64::ln),
        _ => call.map(&[Double], Double, |row| {
            (!(row.real(0) <= 0.0 || row.real(1) <= 0.0)).then(|| row.real(1).ln() / row.real(0).ln()).into()
        }),
    }),
    Function::scalar("pi", 0..=0, |_| Ok(std::f64::consts::PI.into())),
    Function::scalar("e", 0..=0, |_| Ok(std::f64::consts::E.into())),
    Function::scalar("rand random", 0..=0, |call| call.random(math::random())),
    Function::scalar("factorial", 1..=1, |call| {
        call.map(&[Int], Long, |row| {
            (0..=20).contains(&row.whole(0)).then(|| (1..=row.whole(0)).product::<i64>()).into()
        })
    }),
    Function::scalar("bin", 1..=1, |call| call.map(&[Long], Text, |row| format!("{:b}", row.whole(0)).into())),
    Function::scalar("&", 2..=2, |call| {
        integral(call.unified()?)?.map(&[Same], Same, |row| (row.whole(0) & row.whole(1)).into())
    }),
    Function::scalar("|", 2..=2, |call| {
        integral(call.unified()?)?.map(&[Same], Same, |row| (row.whole(0) | row.whole(1)).into())
    }),
    Function::scalar("^", 2..=2, |call| {
        integral(call.unified()?)?.map(&[Same], Same, |row| (row.whole(0) ^ row.whole(1)).into())
    }),
    Function::scalar("~", 1..=1, |call| integral(call)?.map(&[Same], Same, |row| (!row.whole(0)).into())),
    Function::scalar("shiftleft", 2..=2, |call| shift(call, i32::wrapping_shl, i64::wrapping_shl)),
    Function::scalar("shiftright", 2..=2, |call| shift(call, i32::wrapping_shr, i64::wrapping_shr)),
    Function::scalar("shiftrightunsigned", 2..=2, |call| {
        shift(
            call,
            |value, by| value.cast_unsigned().wrapping_shr(by).cast_signed(),
            |value, by| value.cast_unsigned().wrapping_shr(by).cast_signed(),
        )
    }),
];

fn real(call: Call<'_>, function: fn(f64) -> f64) -> Result<Typed> {
    call.map(&[Double], Double, move |row| function(row.real(0)).into())
}

fn logarithm(call: Call<'_>, function: fn(f64) -> f64) -> Result<Typed> {
    call.map(&[Double], Double, move |row| {
        Some(row.real(0)).filter(|value| *value > 0.0 || value.is_nan()).map(function).into()
    })
}

fn integral(call: Call<'_>) -> Result<Call<'_>> {
    match call.type_of(0) {
        DataType::Null => call.wanting(&[Int]),
        whole if whole.is_integer() => Ok(call),
        other => Err(mismatch(format!("`{}` needs whole numbers, not {}.", call.name, type_name(other)))),
    }
}

fn shift(call: Call<'_>, narrow: fn(i32, u32) -> i32, wide: fn(i64, u32) -> i64) -> Result<Typed> {
    match call.type_of(0) {
        DataType::Int64 => call.map(&[Long, Int], Long, move |row| wide(row.whole(0), row.whole(1) as u32).into()),
        _ => call.map(&[Int], Int, move |row| narrow(row.whole(0) as i32, row.whole(1) as u32).into()),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rounding {
    HalfUp,
    HalfEven,
    Up,
    Down,
}

impl Rounding {
    /// `unscaled` with its last `dropped` digits rounded away.
    fn drop_digits(self, unscaled: i128, dropped: i32) -> i256 {
        let value = i256::from_i128(unscaled);
        let unit = i256::from_i128(10).wrapping_pow(dropped.clamp(0, 70) as u32);
        let kept = value / unit;
        let rest = value % unit;
        let two = i256::from_i128(2);
        let moves_outwards = match self {
            Self::HalfUp => rest.wrapping_abs() * two >= unit,
            Self::HalfEven => {
                rest.wrapping_abs() * two > unit || (rest.wrapping_abs() * two == unit && kept % two != i256::ZERO)
            }
            Self::Up => rest.is_positive(),
            Self::Down => rest.is_negative(),
        };
        if moves_outwards { kept + rest.signum() } else { kept }
    }

    /// A double is rounded by its shortest spelling, so that 2.675 becomes 2.68.
    fn real(self, value: f64, places: i32) -> Option<f64> {
        let spelt = format!("{value:e}");
        let (mantissa, exponent) = spelt.split_once('e')?;
        let scale =
            mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32) - exponent.parse::<i32>().ok()?;
        format!("{}e{}", self.drop_digits(mantissa.replace('.', "").parse().ok()?, scale - places), -places.min(scale))
            .parse()
            .ok()
    }
}

fn round(mut call: Call<'_>, rounding: Rounding) -> Result<Typed> {
    let places = call.args.get(1).cloned().unwrap_or(0.into());
    call.args.truncate(1);
    let ScalarValue::Int32(places) =
        call.rules.cast(places, &DataType::Int32, CastMode::Implicit)?.constant("The number of places to round to")?
    else {
        return Err(Error::internal("a scale that is not an INT"));
    };
    let given = Some(call.type_of(0).clone()).filter(DataType::is_numeric).unwrap_or(DataType::Float64);
    let Some(places) = places.map(|places| places.clamp(-400, 400)) else {
        call.args = vec![Typed::null(&given)?];
        return round(call, rounding);
    };
    call.capture(datafusion::logical_expr::lit(places));
    let Some((precision, scale)) = digits(&given) else {
        return call
            .map(&[Type(given)], Same, move |row| rounding.real(row.real(0), places).unwrap_or(row.real(0)).into());
    };
    let kept = scale.min(places.max(0));
    let whole = precision - scale + 1;
    let result = if given.is_integer() {
        given
    } else {
        DataType::Decimal128((whole.max(1 - places) + kept).min(38) as u8, kept as i8)
    };
    call.try_map(&[Same], Type(result.clone()), move |row| {
        let unscaled = if result.is_integer() { row.whole(0).into() } else { row.decimal(0) };
        let rounded = rounding.drop_digits(unscaled, scale - places);
        let value =
            if rounded == i256::ZERO { Some(0) } else { crate::cast::rescale(rounded, places.min(scale), 38, kept) };
        let value = value.and_then(|value| {
            if result.is_integer() {
                i64::try_from(value).ok().filter(|whole| fits(*whole, &result)).map(Value::Whole)
            } else {
                Some(value.into())
            }
        });
        value.ok_or_else(|| {
            Error::data("ARITHMETIC_OVERFLOW", format!("A rounded value does not fit {}.", type_name(&result)))
        })
    })
}

fn round_to_side(call: Call<'_>, rounding: Rounding) -> Result<Typed> {
    match (call.type_of(0).clone(), call.args.len()) {
        (DataType::Decimal128(_, 0), 1) => Ok(call.args[0].clone()),
        (DataType::Decimal128(..), _) => round(call, rounding),
        (whole, 1) if whole.is_integer() => call.map(&[Long], Long, |row| row.value(0)),
        (_, 1) => call.try_map(&[Double], Long, move |row| {
            let rounded = if rounding == Rounding::Up { row.real(0).ceil() } else { row.real(0).floor() };
            crate::cast::convert(rounded.into(), &DataType::Float64, &DataType::Int64, None)
                .map_err(|_| Error::data("ARITHMETIC_OVERFLOW", format!("{rounded} does not fit bigint.")))
        }),
        (other, _) => {
            let (precision, scale) =
                digits(&other).unwrap_or(if other == DataType::Float32 { (14, 7) } else { (30, 15) });
            round(call.wanting(&[Type(DataType::Decimal128(precision as u8, scale as i8)), Same])?, rounding)
        }
    }
}

/// Unlike C, Java gives NaN for 1 to a power that is not finite.
fn power(base: f64, exponent: f64) -> f64 {
    if base.abs() == 1.0 && !exponent.is_finite() { f64::NAN } else { base.powf(exponent) }
}
