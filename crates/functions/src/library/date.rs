//! The calendar: parts of dates, and moving between dates.

use arrow::datatypes::DataType;
use chrono::{Datelike, Months, NaiveDate, Weekday};
use datafusion::common::ScalarValue;
use inlet_error::{Error, Result};

use crate::call::Want::{Date, Double, Int, Text, Wall};
use crate::call::{Call, invalid_argument};
use crate::value::{Row, Value};
use crate::{CastMode, Function, Typed};

pub(super) const MICROS_PER_DAY: i64 = 86_400_000_000;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("current_date curdate", 0..=0, |call| {
        let today = call.rules.cast(call.rules.call("now", Vec::new())?, &DataType::Date32, CastMode::Explicit)?;
        Ok(today.constant("Today")?.into())
    }),
    Function::scalar("year", 1..=1, |call| part(call, |date| date.year())),
    Function::scalar("quarter", 1..=1, |call| part(call, |date| date.quarter() as i32)),
    Function::scalar("month", 1..=1, |call| part(call, |date| date.month() as i32)),
    Function::scalar("day dayofmonth", 1..=1, |call| part(call, |date| date.day() as i32)),
    Function::scalar("dayofyear", 1..=1, |call| part(call, |date| date.ordinal() as i32)),
    Function::scalar("dayofweek", 1..=1, |call| part(call, |date| date.weekday().number_from_sunday() as i32)),
    Function::scalar("weekday", 1..=1, |call| part(call, |date| date.weekday().num_days_from_monday() as i32)),
    Function::scalar("weekofyear", 1..=1, |call| part(call, |date| date.iso_week().week() as i32)),
    Function::scalar("(dayofweek_iso)", 1..=1, |call| part(call, |date| date.weekday().number_from_monday() as i32)),
    Function::scalar("(yearofweek)", 1..=1, |call| part(call, |date| date.iso_week().year())),
    Function::scalar("dayname", 1..=1, |call| {
        call.try_map(&[Date], Text, |row| Ok(date(row.whole(0))?.format("%a").to_string().into()))
    }),
    Function::scalar("monthname", 1..=1, |call| {
        call.try_map(&[Date], Text, |row| Ok(date(row.whole(0))?.format("%b").to_string().into()))
    }),
    Function::scalar("date_part datepart extract", 2..=2, extract),
    Function::scalar("date_add dateadd", 2..=3, |call| {
        if call.args.len() == 3 { call.rules.call("timestampadd", call.args) } else { add_days(call, 1) }
    }),
    Function::scalar("date_sub", 2..=2, |call| add_days(call, -1)),
    Function::scalar("datediff date_diff", 2..=3, |call| match call.args.len() {
        3 => call.rules.call("timestampdiff", call.args),
        _ => call.map(&[Date], Int, |row| (row.whole(0) - row.whole(1)).into()),
    }),
    Function::scalar("add_months", 2..=2, |call| {
        call.try_map(&[Date, Int], Date, |row| add_months(row.whole(0), row.whole(1)).map(Into::into))
    }),
    Function::scalar("last_day", 1..=1, |call| {
        call.try_map(&[Date], Date, |row| {
            date(row.whole(0))
                .map(|date| (row.whole(0) + i64::from(date.num_days_in_month()) - i64::from(date.day())).into())
        })
    }),
    Function::scalar("next_day", 2..=2, |call| {
        call.try_map(&[Date, Text], Date, |row| {
            let names =
                [Weekday::Mon, Weekday::Tue, Weekday::Wed, Weekday::Thu, Weekday::Fri, Weekday::Sat, Weekday::Sun];
            let wanted = row
                .text(1)
                .parse()
                .ok()
                .or_else(|| names.into_iter().find(|day| day.to_string()[..2].eq_ignore_ascii_case(row.text(1))));
            let wanted: Weekday = wanted.ok_or_else(|| {
                Error::data("ILLEGAL_DAY_OF_WEEK", format!("'{}' is not a day of the week.", row.text(1)))
            })?;
            Ok((row.whole(0) + 1 + i64::from(wanted.days_since(date(row.whole(0))?.weekday().succ()))).into())
        })
    }),
    Function::scalar("months_between", 2..=3, |call| {
        call.or(2, true).try_map(&[Wall, Wall, crate::call::Want::Bool], Double, months_between)
    }),
    Function::scalar("trunc", 2..=2, |call| {
        call.try_map(&[Date, Text], Date, |row| Ok(truncate(row.whole(0), row.text(1))?.into()))
    }),
    Function::scalar("make_date", 3..=3, |call| call.try_map(&[Int], Date, |row| make_date(row).map(Into::into))),
    Function::scalar("unix_date", 1..=1, |call| call.map(&[Date], Int, |row| row.value(0))),
    Function::scalar("date_from_unix_date", 1..=1, |call| call.map(&[Int], Date, |row| row.value(0))),
];

pub(super) fn overflow() -> Error {
    Error::data("DATETIME_OVERFLOW", "A date or time is out of range.")
}

pub(super) fn date(days: i64) -> Result<NaiveDate> {
    i32::try_from(days).ok().and_then(NaiveDate::from_epoch_days).ok_or_else(overflow)
}

fn part(call: Call<'_>, part: fn(NaiveDate) -> i32) -> Result<Typed> {
    call.try_map(&[Date], Int, move |row| date(row.whole(0)).map(|date| part(date).into()))
}

fn add_days(call: Call<'_>, sign: i64) -> Result<Typed> {
    if call.type_of(1).is_numeric() && !matches!(call.type_of(1), DataType::Int8 | DataType::Int16 | DataType::Int32) {
        return Err(crate::coerce::mismatch(format!("`{}` needs its days as an INT.", call.name)));
    }
    call.try_map(&[Date, Int], Date, move |row| Ok((row.whole(0) + sign * row.whole(1)).into()))
}

/// The day of the month stays, unless the new month is too short for it.
pub(super) fn add_months(days: i64, months: i64) -> Result<i64> {
    let start = date(days)?;
    let distance = Months::new(u32::try_from(months.unsigned_abs()).map_err(|_| overflow())?);
    let moved = if months < 0 { start.checked_sub_months(distance) } else { start.checked_add_months(distance) };
    moved.map(|date| date.to_epoch_days().into()).ok_or_else(overflow)
}

/// The first day of the year, quarter, month or week. Nothing, for another unit.
pub(super) fn truncate(days: i64, unit: &str) -> Result<Option<i64>> {
    let date = date(days)?;
    let first = match unit.to_ascii_lowercase().as_str() {
        "year" | "yyyy" | "yy" => date.with_ordinal(1),
        "quarter" => NaiveDate::from_ymd_opt(date.year(), date.month0() / 3 * 3 + 1, 1),
        "month" | "mm" | "mon" => date.with_day(1),
        "week" => date.week(Weekday::Mon).checked_first_day(),
        _ => None,
    };
    Ok(first.map(|first| first.to_epoch_days().into()))
}

pub(super) fn make_date(row: &Row<'_, '_>) -> Result<i64> {
    let date = NaiveDate::from_ymd_opt(row.whole(0) as i32, row.whole(1) as u32, row.whole(2) as u32);
    let invalid = || {
        Error::data(
            "DATETIME_FIELD_OUT_OF_BOUNDS",
            format!("{}-{}-{} is not a date.", row.whole(0), row.whole(1), row.whole(2)),
        )
    };
    date.map(|date| date.to_epoch_days().into()).ok_or_else(invalid)
}

/// What is left over counts in months of 31 days, unless the days of the month are the same, or both the last.
fn months_between<'a>(row: &Row<'_, 'a>) -> Result<Value<'a>> {
    let end = date(row.whole(0).div_euclid(MICROS_PER_DAY))?;
    let start = date(row.whole(1).div_euclid(MICROS_PER_DAY))?;
    let months = f64::from((end.year() - start.year()) * 12 + end.month() as i32 - start.month() as i32);
    if end.day() == start.day() || [end, start].iter().all(|date| date.day() == u32::from(date.num_days_in_month())) {
        return Ok(months.into());
    }
    let seconds = |at: usize, date: NaiveDate| {
        i64::from(date.day()) * 86_400 + row.whole(at).rem_euclid(MICROS_PER_DAY) / 1_000_000
    };
    let exact = months + (seconds(0, end) - seconds(1, start)) as f64 / (31.0 * 86_400.0);
    Ok(if row.value(2) == true.into() { (exact * 1e8 + 0.5).floor() / 1e8 } else { exact }.into())
}

fn extract(mut call: Call<'_>) -> Result<Typed> {
    let Some(field) = call.take_text(0, "field")? else { return Ok(ScalarValue::Float64(None).into()) };
    let function = match field.to_ascii_lowercase().as_str() {
        "year" | "y" | "years" | "yr" | "yrs" => "year",
        "yearofweek" => "(yearofweek)",
        "quarter" | "qtr" => "quarter",
        "month" | "mon" | "mons" | "months" => "month",
        "week" | "w" | "weeks" => "weekofyear",
        "day" | "d" | "days" => "day",
        "dayofweek" | "dow" => "dayofweek",
        "dayofweek_iso" | "dow_iso" => "(dayofweek_iso)",
        "doy" => "dayofyear",
        "hour" | "h" | "hours" | "hr" | "hrs" => "hour",
        "minute" | "m" | "min" | "mins" | "minutes" => "minute",
        "second" | "s" | "sec" | "seconds" | "secs" => "(seconds)",
        _ => return Err(invalid_argument(call.name, format!("there is no field {field}"))),
    };
    call.rules.call(function, call.args)
}
