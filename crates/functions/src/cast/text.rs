//! What `CAST` makes of a string. These are Spark's spellings, which are not a file reader's.

use std::borrow::Cow;

use arrow::array::timezone::Tz;
use arrow::datatypes::DataType;
use chrono::NaiveDate;
use inlet_values::{Misread, parse_decimal, parse_zone, wall_to_instant};

use super::Failure;
use crate::value::{Value, fits};

pub(super) fn parse<'a>(text: Cow<'a, str>, to: &DataType, zone: Option<Tz>) -> Result<Value<'a>, Failure> {
    let trimmed = text.trim_matches(|c: char| c <= ' ' || c == '\u{7f}');
    let value: Option<Value<'a>> = match to {
        DataType::Binary => Some(text.into_owned().into_bytes().into()),
        DataType::Boolean => {
            let among = |spellings: [&str; 5]| spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(trimmed));
            let is_true = among(["t", "true", "y", "yes", "1"]);
            (is_true || among(["f", "false", "n", "no", "0"])).then_some(is_true.into())
        }
        DataType::Float32 => real::<f32>(trimmed).map(|value| f64::from(value).into()),
        DataType::Float64 => real::<f64>(trimmed).map(Into::into),
        DataType::Decimal128(precision, scale) => Some(decimal(trimmed, *precision, *scale)?.into()),
        DataType::Date32 => date(trimmed).map(|(days, _)| days.into()),
        DataType::Timestamp(_, is_instant) => {
            timestamp(trimmed).and_then(|(wall, own_zone)| match own_zone.or(zone).filter(|_| is_instant.is_some()) {
                Some(zone) => wall_to_instant(wall, zone).map(Into::into),
                None => Some(wall.into()),
            })
        }
        _ => trimmed.parse::<i64>().ok().filter(|whole| to.is_integer() && fits(*whole, to)).map(Into::into),
    };
    value.ok_or(Failure::Malformed)
}

fn real<F: std::str::FromStr>(text: &str) -> Option<F> {
    let without_suffix =
        text.strip_suffix(['d', 'D', 'f', 'F']).filter(|rest| rest.ends_with(|c: char| c.is_ascii_digit() || c == '.'));
    without_suffix.unwrap_or(text).parse().ok()
}

/// The unscaled value, rounded half up.
pub(crate) fn decimal(text: &str, precision: u8, scale: i8) -> Result<i128, Failure> {
    parse_decimal(text, precision, scale)
        .map_err(|misread| if misread == Misread::OutOfRange { Failure::Overflow } else { Failure::Malformed })
}

/// The digits of a number such as `-12.50`, if they are at most 18, and how many follow the dot.
#[inline]
pub(super) fn short_decimal(text: &str) -> Option<(i128, i32)> {
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let dot = unsigned.iter().position(|byte| *byte == b'.').unwrap_or(unsigned.len());
    let fraction = unsigned.get(dot + 1..).unwrap_or_default();
    let add_digit = |size: i64, digit: &u8| digit.is_ascii_digit().then(|| size * 10 + i64::from(digit - b'0'));
    let size =
        (dot > 0 && unsigned.len() <= 18).then(|| unsigned[..dot].iter().chain(fraction).try_fold(0, add_digit))??;
    Some(((if unsigned.len() < text.len() { -size } else { size }).into(), fraction.len() as i32))
}

fn digits(text: &str, lengths: std::ops::RangeInclusive<usize>) -> Option<(u32, &str)> {
    let (number, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    lengths.contains(&number.len()).then(|| Some((number.parse().ok()?, rest)))?
}

/// `yyyy`, `yyyy-m` or `yyyy-m-d`, as days since 1970, and what follows a space or `T` after the day.
fn date(text: &str) -> Option<(i32, &str)> {
    let (year, mut rest) = digits(text.strip_prefix(['-', '+']).unwrap_or(text), 4..=7)?;
    let mut month_and_day = [1, 1];
    for part in &mut month_and_day {
        if !rest.is_empty() {
            (*part, rest) = digits(rest.strip_prefix('-')?, 1..=2)?;
        }
    }
    let year = if text.starts_with('-') { -(year as i32) } else { year as i32 };
    let rest = if rest.is_empty() { rest } else { rest.strip_prefix([' ', 'T'])? };
    Some((NaiveDate::from_ymd_opt(year, month_and_day[0], month_and_day[1])?.to_epoch_days(), rest))
}

/// The microseconds since 1970 that the clock shows, and the zone if one is named.
fn timestamp(text: &str) -> Option<(i64, Option<Tz>)> {
    let (days, time) = date(text)?;
    let mut clock = [0; 3];
    let mut rest = time;
    let mut parts = 0;
    while parts < 3 && (!rest.is_empty() || (parts == 0 && text.ends_with('T'))) {
        (clock[parts], rest) = digits(if parts == 0 { rest } else { rest.strip_prefix(':')? }, 1..=2)?;
        parts += 1;
    }
    let mut micros = 0;
    if let Some(fraction) = rest.strip_prefix('.') {
        let (fraction, after) = fraction.split_at(fraction.bytes().take_while(u8::is_ascii_digit).count());
        micros =
            fraction.bytes().chain([b'0'; 6]).take(6).fold(0, |micros, digit| micros * 10 + i64::from(digit - b'0'));
        rest = after;
    }
    let zone = if rest.is_empty() { None } else { Some(parse_zone(rest.trim()).ok()?) };
    let seconds = (clock[0] < 24 && clock[1] < 60 && clock[2] < 60)
        .then(|| i64::from(clock[0] * 3600 + clock[1] * 60 + clock[2]))?;
    Some(((i64::from(days) * 86_400 + seconds).checked_mul(1_000_000)? + micros, zone))
}
