//! Values to text and to JSON, as Spark prints them.

use std::fmt::Write;

use arrow::array::timezone::Tz;
use arrow::array::{Array, AsArray};
use arrow::compute::kernels::cast::cast;
use arrow::datatypes::{
    DataType, Date32Type, DurationMicrosecondType, Float32Type, Float64Type, Int64Type, IntervalDayTimeType,
    IntervalUnit, IntervalYearMonthType, TimeUnit,
};
use arrow::util::display::array_value_to_string;
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, Datelike, Days, NaiveDateTime, Timelike};
use inlet_error::{Error, Result};
use inlet_variant::{Variant, Variants, is_variant};

use crate::time::offset_at;

/// Prints the values of Arrow arrays.
#[derive(Debug, Clone, Copy, Default)]
pub struct Printer {
    /// The zone in which instants are shown. UTC if absent.
    pub zone: Option<Tz>,
    /// Leave a struct's NULL fields out of JSON, as `to_json` does.
    pub omit_nulls: bool,
}

/// Appends `text` as a JSON string.
pub fn push_json_string(text: &str, out: &mut String) {
    let _ = write!(out, "{}", serde_json::Value::from(text));
}

impl Printer {
    /// A value as `CAST(value AS STRING)` gives it, or nothing for NULL.
    pub fn text(&self, array: &dyn Array, row: usize) -> Result<Option<String>> {
        let inner =
            |array: &dyn Array, row| Ok::<_, Error>(self.text(array, row)?.unwrap_or_else(|| "null".to_owned()));
        let joined = |parts: &mut dyn Iterator<Item = Result<String>>| {
            Ok::<_, Error>(parts.collect::<Result<Vec<_>>>()?.join(", "))
        };
        if is_null(array, row) {
            return Ok(None);
        }
        Ok(Some(match array.data_type() {
            DataType::Float32 => java_float(array.as_primitive::<Float32Type>().value(row)),
            DataType::Float64 => java_float(array.as_primitive::<Float64Type>().value(row)),
            DataType::Timestamp(_, zone) => {
                let time = timestamp(array, row)?;
                let wall = self.zone.filter(|_| zone.is_some()).map_or(time, |zone| time + offset_at(time, zone));
                let fraction = format!(".{:09}", wall.nanosecond());
                format!("{}{}", wall.format("%Y-%m-%d %H:%M:%S"), fraction.trim_end_matches('0').trim_end_matches('.'))
            }
            DataType::Date32 => date(array.as_primitive::<Date32Type>().value(row)),
            _ if let Some(interval) = interval(array, row) => interval,
            variant if is_variant(variant) => self.json_text(array, row)?,
            DataType::Struct(_) => {
                format!("{{{}}}", joined(&mut array.as_struct().columns().iter().map(|child| inner(child, row)))?)
            }
            DataType::List(_) => {
                let items = array.as_list::<i32>().value(row);
                format!("[{}]", joined(&mut (0..items.len()).map(|item| inner(&items, item)))?)
            }
            DataType::Map(..) => {
                let pairs = array.as_map().value(row);
                let pair = |at| Ok(format!("{} -> {}", inner(pairs.column(0), at)?, inner(pairs.column(1), at)?));
                format!("{{{}}}", joined(&mut (0..pairs.len()).map(pair))?)
            }
            _ => match respelt(array, row)? {
                Some(plain) => return self.text(&plain, 0),
                None => array_value_to_string(array, row)?,
            },
        }))
    }

    /// A value as JSON.
    pub fn json_text(&self, array: &dyn Array, row: usize) -> Result<String> {
        let mut out = String::new();
        self.json(array, row, &mut out)?;
        Ok(out)
    }

    /// Appends a value as JSON. Numbers keep their digits; NaN and the infinities become strings, and bytes Base64.
    pub fn json(&self, array: &dyn Array, row: usize, out: &mut String) -> Result<()> {
        if is_null(array, row) {
            out.push_str("null");
            return Ok(());
        }
        match array.data_type() {
            DataType::Float32 | DataType::Float64 => push_float(&self.text(array, row)?.unwrap_or_default(), out),
            DataType::Date32 => push_json_string(&date(array.as_primitive::<Date32Type>().value(row)), out),
            DataType::Binary => push_base64(array.as_binary::<i32>().value(row), out),
            DataType::Timestamp(_, zone) => self.push_timestamp(timestamp(array, row)?, zone.is_some(), out),
            variant if is_variant(variant) => {
                self.variant_json(&Variants::new(array)?.get(row)?.unwrap_or(Variant::Null), out)
            }
            DataType::Struct(fields) => {
                let children = fields.iter().zip(array.as_struct().columns());
                enclosed(
                    out,
                    "{}",
                    children.filter(|(_, child)| !(self.omit_nulls && is_null(child, row))),
                    |(field, child), out| {
                        push_json_string(field.name(), out);
                        out.push(':');
                        self.json(child, row, out)
                    },
                )?;
            }
            DataType::List(_) => {
                let items = array.as_list::<i32>().value(row);
                enclosed(out, "[]", 0..items.len(), |item, out| self.json(&items, item, out))?;
            }
            DataType::Map(..) => {
                let pairs = array.as_map().value(row);
                enclosed(out, "{}", 0..pairs.len(), |at, out| {
                    push_json_string(&self.key(pairs.column(0), at)?, out);
                    out.push(':');
                    self.json(pairs.column(1), at, out)
                })?;
            }
            _ if let Some(interval) = interval(array, row) => push_json_string(&interval, out),
            other if other.is_numeric() || *other == DataType::Boolean => {
                out.push_str(&array_value_to_string(array, row)?)
            }
            _ => match respelt(array, row)? {
                Some(plain) => self.json(&plain, 0, out)?,
                None => push_json_string(&array_value_to_string(array, row)?, out),
            },
        }
        Ok(())
    }

    /// A map's key, as JSON names it. Spark lists the parts of an array or struct in square brackets.
    fn key(&self, array: &dyn Array, row: usize) -> Result<String> {
        let parts: Result<Vec<_>> = match array.data_type() {
            _ if is_null(array, row) => return Ok("null".to_owned()),
            DataType::Struct(_) => array.as_struct().columns().iter().map(|field| self.key(field, row)).collect(),
            DataType::List(_) => {
                let items = array.as_list::<i32>().value(row);
                (0..items.len()).map(|item| self.key(&items, item)).collect()
            }
            _ => return Ok(self.text(array, row)?.unwrap_or_default()),
        };
        Ok(format!("[{}]", parts?.join(",")))
    }

    /// Appends a variant as JSON, with its keys in order.
    pub fn variant_json(&self, value: &Variant<'_, '_>, out: &mut String) {
        let decimal = |text: String| {
            if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text }
        };
        match value {
            Variant::Null => out.push_str("null"),
            Variant::BooleanTrue => out.push_str("true"),
            Variant::BooleanFalse => out.push_str("false"),
            Variant::Int8(_) | Variant::Int16(_) | Variant::Int32(_) | Variant::Int64(_) => {
                out.push_str(&value.as_int64().unwrap_or(0).to_string())
            }
            Variant::Decimal4(value) => out.push_str(&decimal(value.to_string())),
            Variant::Decimal8(value) => out.push_str(&decimal(value.to_string())),
            Variant::Decimal16(value) => out.push_str(&decimal(value.to_string())),
            Variant::Float(value) => push_float(&java_float(*value), out),
            Variant::Double(value) => push_float(&java_float(*value), out),
            Variant::String(text) => push_json_string(text, out),
            Variant::ShortString(text) => push_json_string(text.as_str(), out),
            Variant::Binary(bytes) => push_base64(bytes, out),
            Variant::Date(date) => push_json_string(&date.to_string(), out),
            Variant::Time(time) => push_json_string(&time.to_string(), out),
            Variant::Uuid(id) => push_json_string(&id.to_string(), out),
            Variant::TimestampMicros(time) | Variant::TimestampNanos(time) => {
                self.push_timestamp(time.naive_utc(), true, out)
            }
            Variant::TimestampNtzMicros(time) | Variant::TimestampNtzNanos(time) => {
                self.push_timestamp(*time, false, out)
            }
            Variant::List(list) => drop(enclosed(out, "[]", list.iter(), |item, out| {
                self.variant_json(&item, out);
                Ok(())
            })),
            Variant::Object(object) => drop(enclosed(out, "{}", object.iter(), |(key, item), out| {
                push_json_string(key, out);
                out.push(':');
                self.variant_json(&item, out);
                Ok(())
            })),
        }
    }

    /// Spark stops at milliseconds; further digits are kept here if there are any.
    fn push_timestamp(&self, time: NaiveDateTime, is_instant: bool, out: &mut String) {
        let offset = self.zone.filter(|_| is_instant).map(|zone| offset_at(time, zone));
        let wall = offset.map_or(time, |offset| time + offset);
        let format = if wall.nanosecond() == 0 { "%Y-%m-%dT%H:%M:%S%.3f" } else { "%Y-%m-%dT%H:%M:%S%.f" };
        let _ = match offset.filter(|offset| offset.local_minus_utc() != 0) {
            Some(offset) => write!(out, "\"{}{offset}\"", wall.format(format)),
            None => write!(out, "\"{}{}\"", wall.format(format), if is_instant { "Z" } else { "" }),
        };
    }
}

fn is_null(array: &dyn Array, row: usize) -> bool {
    array.is_null(row) || *array.data_type() == DataType::Null
}

/// A value of another layout of a type that has its own rules above, as an array of one.
fn respelt(array: &dyn Array, row: usize) -> Result<Option<arrow::array::ArrayRef>> {
    let plain = crate::canonical(array.data_type());
    Ok((plain != *array.data_type()).then(|| cast(&array.slice(row, 1), &plain)).transpose()?)
}

fn enclosed<T>(
    out: &mut String,
    brackets: &str,
    items: impl Iterator<Item = T>,
    mut push: impl FnMut(T, &mut String) -> Result<()>,
) -> Result<()> {
    out.push_str(&brackets[..1]);
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.push(',');
        }
        push(item, out)?;
    }
    out.push_str(&brackets[1..]);
    Ok(())
}

fn timestamp(array: &dyn Array, row: usize) -> Result<NaiveDateTime> {
    let count = cast(&array.slice(row, 1), &DataType::Int64)?.as_primitive::<Int64Type>().value(0);
    let time = match array.data_type() {
        DataType::Timestamp(TimeUnit::Second, _) => DateTime::from_timestamp(count, 0),
        DataType::Timestamp(TimeUnit::Millisecond, _) => DateTime::from_timestamp_millis(count),
        DataType::Timestamp(TimeUnit::Microsecond, _) => DateTime::from_timestamp_micros(count),
        _ => Some(DateTime::from_timestamp_nanos(count)),
    };
    let printable = time.map(|time| time.naive_utc()).filter(|time| time.year().abs() < 260_000);
    printable.ok_or_else(|| Error::data("DATETIME_OVERFLOW", format!("The timestamp {count} is too far off to print.")))
}

/// A DATE reaches further than the calendar library does, and the calendar repeats every 400 years.
fn date(days: i32) -> String {
    const DAYS_IN_400_YEARS: i32 = 146_097;
    let alike = DateTime::UNIX_EPOCH + Days::new(days.rem_euclid(DAYS_IN_400_YEARS).cast_unsigned().into());
    let year = alike.year() + 400 * days.div_euclid(DAYS_IN_400_YEARS);
    match year {
        0..=9999 => format!("{year:04}-{:02}-{:02}", alike.month(), alike.day()),
        _ => format!("{year:+05}-{:02}-{:02}", alike.month(), alike.day()),
    }
}

fn interval(array: &dyn Array, row: usize) -> Option<String> {
    let sign = |count: i64| if count < 0 { "-" } else { "" };
    Some(match array.data_type() {
        DataType::Interval(IntervalUnit::YearMonth) => {
            let months = i64::from(array.as_primitive::<IntervalYearMonthType>().value(row));
            format!("INTERVAL '{}{}-{}' YEAR TO MONTH", sign(months), months.abs() / 12, months.abs() % 12)
        }
        DataType::Interval(IntervalUnit::DayTime) => {
            let value =
                Some(array.as_primitive::<IntervalDayTimeType>().value(row)).filter(|value| value.milliseconds == 0)?;
            format!("INTERVAL '{}' DAY", value.days)
        }
        DataType::Duration(TimeUnit::Microsecond) => {
            let micros = array.as_primitive::<DurationMicrosecondType>().value(row);
            let seconds = micros.unsigned_abs() / 1_000_000;
            let fraction = format!(".{:06}", micros.unsigned_abs() % 1_000_000);
            let clock = format!(
                "{:02}:{:02}:{:02}{}",
                seconds / 3600 % 24,
                seconds / 60 % 60,
                seconds % 60,
                fraction.trim_end_matches('0').trim_end_matches('.')
            );
            format!("INTERVAL '{}{} {clock}' DAY TO SECOND", sign(micros), seconds / 86_400)
        }
        _ => return None,
    })
}

fn push_float(text: &str, out: &mut String) {
    if text.ends_with(|c: char| c.is_ascii_digit()) { out.push_str(text) } else { push_json_string(text, out) }
}

fn push_base64(bytes: &[u8], out: &mut String) {
    let _ = write!(out, "\"{}\"", BASE64_STANDARD.encode(bytes));
}

/// `1.0`, `0.001`, `1.0E-4`, `1.0E7`.
fn java_float<F: Into<f64> + Copy + std::fmt::LowerExp + std::fmt::Display>(value: F) -> String {
    let wide: f64 = value.into();
    let with_point = |digits: &str| if digits.contains('.') { digits.to_owned() } else { format!("{digits}.0") };
    if wide.is_nan() {
        "NaN".to_owned()
    } else if wide.is_infinite() {
        if wide < 0.0 { "-Infinity" } else { "Infinity" }.to_owned()
    } else if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        with_point(&value.to_string())
    } else {
        let scientific = format!("{value:e}");
        let (digits, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
        format!("{}E{exponent}", with_point(digits))
    }
}
