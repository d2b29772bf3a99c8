//! Powers, trigonometry and bits.

use std::fmt::Write;

use arrow::datatypes::DataType;
use datafusion::functions::math;
use inlet_error::Result;
use inlet_values::type_name;

use crate::call::Want::{Double, Int, Long, Same};
use crate::call::{Call, Shared};
use crate::coerce::mismatch;
use crate::{Function, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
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
        call.map(&[Double], Double, |row| (row.real(0) + 0.0).atan2(row.real(1) + 0.0))
    }),
    Function::scalar("hypot", 2..=2, |call| call.map(&[Double], Double, |row| row.real(0).hypot(row.real(1)))),
    Function::scalar("pow power", 2..=2, |call| call.map(&[Double], Double, |row| power(row.real(0), row.real(1)))),
    Function::scalar("ln", 1..=1, |call| logarithm(call, f64::ln)),
    Function::scalar("log10", 1..=1, |call| logarithm(call, f64::log10)),
    Function::scalar("log2", 1..=1, |call| logarithm(call, |value| value.ln() / std::f64::consts::LN_2)),
    Function::scalar("log1p", 1..=1, |call| {
        call.map(&[Double], Double, |row| {
            Some(row.real(0)).filter(|value| *value > -1.0 || value.is_nan()).map(f64::ln_1p)
        })
    }),
    Function::scalar("log", 1..=2, |call| match call.args.len() {
        1 => logarithm(call, f64::ln),
        _ => call.map(&[Double], Double, |row| {
            (!(row.real(0) <= 0.0 || row.real(1) <= 0.0)).then(|| row.real(1).ln() / row.real(0).ln())
        }),
    }),
    Function::scalar("pi", 0..=0, |_| Ok(std::f64::consts::PI.into())),
    Function::scalar("e", 0..=0, |_| Ok(std::f64::consts::E.into())),
    Function::scalar("rand random", 0..=0, |call| call.random(math::random())),
    Function::scalar("factorial", 1..=1, |call| {
        call.map(&[Int], Long, |row| (0..=20).contains(&row.whole(0)).then(|| (1..=row.whole(0)).product::<i64>()))
    }),
    Function::scalar("bin", 1..=1, |call| call.text(&[Long], |row, out| write!(out, "{:b}", row.whole(0)).ok())),
    Function::scalar("&", 2..=2, |call| {
        integral(call.unified()?)?.binary(&[Same], Same, |a: i64, b| Some(a & b), None)
    }),
    Function::scalar("|", 2..=2, |call| {
        integral(call.unified()?)?.binary(&[Same], Same, |a: i64, b| Some(a | b), None)
    }),
    Function::scalar("^", 2..=2, |call| {
        integral(call.unified()?)?.binary(&[Same], Same, |a: i64, b| Some(a ^ b), None)
    }),
    Function::scalar("~", 1..=1, |call| integral(call)?.map(&[Same], Same, |row| !row.whole(0))),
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

fn real(call: Call<'_>, function: impl Fn(f64) -> f64 + Shared) -> Result<Typed> {
    call.unary(&[Double], Double, move |value| Some(function(value)), None)
}

fn logarithm(call: Call<'_>, function: fn(f64) -> f64) -> Result<Typed> {
    call.map(&[Double], Double, move |row| {
        Some(row.real(0)).filter(|value| *value > 0.0 || value.is_nan()).map(function)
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
        DataType::Int64 => call.map(&[Long, Int], Long, move |row| wide(row.whole(0), row.whole(1) as u32)),
        _ => call.map(&[Int], Int, move |row| narrow(row.whole(0) as i32, row.whole(1) as u32)),
    }
}

/// Unlike C, Java gives NaN for 1 to a power that is not finite.
fn power(base: f64, exponent: f64) -> f64 {
    if base.abs() == 1.0 && !exponent.is_finite() { f64::NAN } else { base.powf(exponent) }
}
