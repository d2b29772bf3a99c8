//! Making intervals, taking them apart, and their totals.

use arrow::datatypes::DataType;
use inlet_error::{Error, Result};
use inlet_plan::IntervalField::{self, Day, Hour, Minute, Month, Second, Year};
use inlet_plan::IntervalFields;

use crate::call::Call;
use crate::call::Want::{Double, Int, Same, Type};
use crate::coerce::{CALENDAR, DAYS, DURATION, MONTHS};
use crate::interval::{calendar, fields_of, length_of, overflow, widest_fields};
use crate::row::Row;
use crate::{CastMode, Function, Typed};

const SECONDS: DataType = DataType::Decimal128(18, 6);

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("make_ym_interval", 0..=2, |call| {
        let rules = call.rules;
        let months = padded(call, 2).try_map(&[Int], Type(MONTHS), |row| Ok(row.whole(0) * 12 + row.whole(1)))?;
        rules.with_widest_fields(months)
    }),
    Function::scalar("make_dt_interval", 0..=4, |call| {
        let rules = call.rules;
        let length = |row: Row<'_>| {
            let days = i128::from(row.whole(0)) * i128::from(length_of(Day));
            i64::try_from(days + time_at(row, 1)).map_err(|_| overflow())
        };
        rules.with_widest_fields(padded(call, 4).try_map(&[Int, Int, Int, Type(SECONDS)], Type(DURATION), length)?)
    }),
    Function::scalar("make_interval try_make_interval", 0..=7, |call| {
        padded(call, 7).try_map(&[Int, Int, Int, Int, Int, Int, Type(SECONDS)], Type(CALENDAR), |row| {
            let months = row.whole(0) * 12 + row.whole(1);
            let days = row.whole(2) * 7 + row.whole(3);
            calendar(months.into(), days.into(), time_at(row, 4)).ok_or_else(overflow)
        })
    }),
];

/// The call with zeros for the arguments that it leaves out.
fn padded(mut call: Call<'_>, count: usize) -> Call<'_> {
    call.args.resize(count, 0.into());
    call
}

/// The microseconds in the hours, minutes and seconds that start at an argument.
fn time_at(row: Row<'_>, first: usize) -> i128 {
    i128::from(row.whole(first) * 60 + row.whole(first + 1)) * i128::from(length_of(Minute)) + row.decimal(first + 2)
}

pub(super) fn divided_by_zero() -> Error {
    Error::data("INTERVAL_DIVIDED_BY_ZERO", "An interval is divided by zero.")
}

/// The sum or difference of two intervals of months, days and time.
pub(super) fn sum_calendars(call: Call<'_>, sign: i64) -> Result<Typed> {
    call.try_map(&[Type(CALENDAR)], Same, move |row| {
        let part = |at: usize| i128::from(row.calendar(0)[at] + sign * row.calendar(1)[at]);
        calendar(part(0), part(1), part(2)).ok_or_else(overflow)
    })
}

/// A fraction of a month is dropped, and one of a day becomes time.
pub(super) fn scale_calendar(call: Call<'_>, divides: bool) -> Result<Typed> {
    call.try_map(&[Same, Double], Same, move |row| {
        let factor = row.real(1);
        if divides && factor == 0.0 {
            return Err(divided_by_zero());
        }
        let scaled = |amount: i64| if divides { amount as f64 / factor } else { amount as f64 * factor };
        let [months, days, micros] = row.calendar(0).map(scaled);
        let micros = (micros + days.fract() * length_of(Day) as f64 + 0.5).floor();
        calendar(months as i128, days as i128, micros as i128).filter(|_| micros.is_finite()).ok_or_else(overflow)
    })
}

/// One field of the call's interval, less what belongs to the longer ones.
pub(super) fn extract(mut call: Call<'_>, name: &str) -> Result<Typed> {
    let given = call.type_of(0).clone();
    let fields = fields_of(&call.args[0]).unwrap_or(widest_fields(&given));
    let field = IntervalField::named(name).filter(|field| given == CALENDAR || fields.each().contains(field));
    let field = field.ok_or_else(|| {
        Error::request("INVALID_EXTRACT_FIELD", format!("This interval has no field {name} to extract."))
    })?;
    if given != CALENDAR {
        call.args = vec![call.rules.interval_length(call.args[0].clone())?];
    }
    let parts = move |row: Row<'_>| if given == CALENDAR { row.calendar(0) } else { [row.whole(0), 0, row.whole(0)] };
    let small = Type(DataType::Int8);
    match field {
        Year => call.map(&[Same], Int, move |row| parts(row)[0] / 12),
        Month => call.map(&[Same], small, move |row| parts(row)[0] % 12),
        Day => call.map(&[Same], Int, move |row| parts(row)[1] + parts(row)[2] / length_of(Day)),
        Hour => call.map(&[Same], small, move |row| parts(row)[2] / length_of(Hour) % 24),
        Minute => call.map(&[Same], small, move |row| parts(row)[2] / length_of(Minute) % 60),
        Second => call
            .map(&[Same], Type(DataType::Decimal128(8, 6)), move |row| i128::from(parts(row)[2] % length_of(Minute))),
    }
}

/// `sum` of intervals, which is that of their months, days or seconds.
pub(super) fn total(call: &Call<'_>) -> Result<Typed> {
    let rules = call.rules;
    let value = call.args[0].clone();
    let fields = fields_of(&value);
    let (unit, number) = match value.data_type {
        MONTHS => (Month, DataType::Int64),
        DAYS => (Day, DataType::Int64),
        _ => (Second, DataType::Decimal128(19, 6)),
    };
    let unit = IntervalFields::from(unit);
    let amounts = rules.cast(rules.with_fields(value, Some(unit))?, &number, CastMode::Explicit)?;
    let sum = rules.aggregate("sum", vec![amounts], call.aggregation.clone())?;
    let convert = if call.is_lenient() { "try_to_interval" } else { "to_interval" };
    rules.with_fields(rules.call(convert, vec![sum, unit.to_string().as_str().into()])?, fields)
}

/// `avg` of intervals.
pub(super) fn mean(call: &Call<'_>) -> Result<Typed> {
    let count = call.rules.aggregate("count", call.args.clone(), call.aggregation.clone())?;
    call.rules.call("/", vec![total(call)?, count])
}

/// The call with the lengths of its first arguments, if these are intervals of one kind.
pub(super) fn by_length(mut call: Call<'_>, count: usize) -> Result<Call<'_>> {
    if call.args[..count].iter().any(|value| crate::interval::is_interval(&value.data_type)) {
        let intervals = call.rules.unify(call.args[..count].to_vec(), &format!("The intervals of `{}`", call.name))?;
        for (argument, interval) in call.args.iter_mut().zip(intervals) {
            *argument = call.rules.interval_length(interval)?;
        }
    }
    Ok(call)
}
