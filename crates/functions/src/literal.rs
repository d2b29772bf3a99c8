//! Number and interval literals.

use arrow::datatypes::IntervalDayTime;
use datafusion::common::ScalarValue;
use inlet_error::{Error, Result};

use crate::Typed;
use crate::cast::text::decimal;

/// A number as written, with any sign and suffix: `-7`, `1.50`, `1e3`, `2L`, `1BD`.
pub fn number_literal(text: &str) -> Result<Typed> {
    let lower = text.to_ascii_lowercase();
    let (digits, suffix) = lower.split_at(lower.trim_end_matches(char::is_alphabetic).len());
    let finite = |value: &f64| value.is_finite();
    let value: Option<ScalarValue> = match suffix {
        "y" => digits.parse::<i8>().ok().map(Into::into),
        "s" => digits.parse::<i16>().ok().map(Into::into),
        "l" => digits.parse::<i64>().ok().map(Into::into),
        "f" => digits.parse::<f32>().ok().filter(|value| value.is_finite()).map(Into::into),
        "d" => digits.parse().ok().filter(finite).map(Into::into),
        "" if digits.contains('e') => digits.parse().ok().filter(finite).map(Into::into),
        "" => digits
            .parse::<i32>()
            .map(Into::into)
            .or_else(|_| digits.parse::<i64>().map(Into::into))
            .ok()
            .or_else(|| exact(digits)),
        _ => exact(digits),
    };
    value.map(Typed::from).ok_or_else(|| {
        Error::request("INVALID_NUMERIC_LITERAL_RANGE", format!("The number {text} does not fit its type."))
    })
}

fn exact(digits: &str) -> Option<ScalarValue> {
    let (mantissa, exponent) = digits.split_once('e').unwrap_or((digits, "0"));
    let scale = (mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i64)
        - exponent.parse::<i64>().ok()?)
    .max(0);
    let scale = i8::try_from(scale).ok().filter(|scale| *scale <= 38)?;
    let unscaled = decimal(digits, 38, scale).ok()?;
    let precision = unscaled.unsigned_abs().checked_ilog10().map_or(1, |log| log as u8 + 1);
    Some(ScalarValue::Decimal128(Some(unscaled), precision.max(scale as u8), scale))
}

const MICROS_PER_SECOND: i128 = 1_000_000;
const MICROS_PER_DAY: i128 = 86_400 * MICROS_PER_SECOND;

/// `INTERVAL 'value' [first [TO last]]`.
pub fn interval_literal(value: &str, first: Option<&str>, last: Option<&str>) -> Result<Typed> {
    let invalid = || {
        Error::request(
            "INVALID_INTERVAL_FORMAT",
            format!("Cannot read '{value}' as an interval of years and months, or of days and times."),
        )
    };
    let (sign, unsigned) = value.trim().strip_prefix('-').map_or(("", value.trim()), |rest| ("-", rest));
    let parts: Vec<(String, String)> = match (first, last) {
        (Some(unit), None) => vec![(value.trim().to_owned(), unit.to_owned())],
        (Some(first), Some(last)) => {
            let units = ["year", "month", "day", "hour", "minute", "second"];
            let position = |unit: &str| {
                units.iter().position(|known| unit.trim_end_matches(['s', 'S']).eq_ignore_ascii_case(known))
            };
            let units = position(first)
                .zip(position(last))
                .and_then(|(first, last)| units.get(first..=last))
                .ok_or_else(invalid)?;
            let amounts: Vec<_> = unsigned.split([' ', ':', '-']).collect();
            let limit = |unit: &str| match unit {
                "month" => 12.0,
                "hour" => 24.0,
                _ => 60.0,
            };
            if amounts.len() != units.len()
                || amounts
                    .iter()
                    .zip(units)
                    .skip(1)
                    .any(|(amount, unit)| !amount.parse().is_ok_and(|amount: f64| amount < limit(unit)))
            {
                return Err(invalid());
            }
            amounts.iter().zip(units).map(|(amount, unit)| (format!("{sign}{amount}"), (*unit).to_owned())).collect()
        }
        _ => {
            let words: Vec<_> =
                value.split_whitespace().skip_while(|word| word.eq_ignore_ascii_case("interval")).collect();
            words
                .chunks(2)
                .map(|pair| (pair[0].to_owned(), pair.get(1).copied().unwrap_or_default().to_owned()))
                .collect()
        }
    };
    total(&parts).map(Typed::from).ok_or_else(invalid)
}

/// Whole days have a type of their own, since adding them to a date gives a date.
fn total(parts: &[(String, String)]) -> Option<ScalarValue> {
    let mut months = None::<i32>;
    let mut micros = None::<i128>;
    let mut has_time = false;
    for (amount, unit) in parts {
        let unit = unit.to_ascii_lowercase();
        let whole = || amount.parse::<i64>().ok().map(i128::from);
        let length = match unit.trim_end_matches('s') {
            unit @ ("year" | "month") => {
                months = Some(
                    months
                        .unwrap_or(0)
                        .checked_add(i32::try_from(whole()? * if unit == "year" { 12 } else { 1 }).ok()?)?,
                );
                continue;
            }
            "week" => whole()? * 7 * MICROS_PER_DAY,
            "day" => whole()? * MICROS_PER_DAY,
            "hour" => whole()? * 3600 * MICROS_PER_SECOND,
            "minute" => whole()? * 60 * MICROS_PER_SECOND,
            "second" => decimal(amount, 23, 9).ok()? / 1000,
            "millisecond" => whole()? * 1000,
            "microsecond" => whole()?,
            _ => return None,
        };
        has_time |= !(unit.starts_with("day") || unit.starts_with("week"));
        micros = Some(micros.unwrap_or(0).checked_add(length)?);
    }
    match (months, micros.map(i64::try_from).transpose().ok()?) {
        (Some(months), None) => Some(ScalarValue::IntervalYearMonth(Some(months))),
        (None, Some(micros)) if has_time => Some(ScalarValue::DurationMicrosecond(Some(micros))),
        (None, Some(micros)) => Some(ScalarValue::IntervalDayTime(Some(IntervalDayTime::new(
            (i128::from(micros) / MICROS_PER_DAY) as i32,
            0,
        )))),
        _ => None,
    }
}
