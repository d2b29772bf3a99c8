//! Casts from and to intervals. As a number, an interval counts its last field.

use std::sync::Arc;

use arrow::datatypes::DataType;
use inlet_error::{Error, Result, excerpt};
use inlet_plan::IntervalField::{Day, Second};
use inlet_plan::{DataType as Declared, IntervalFields};
use inlet_values::type_name;

use super::text::{Amounts, push_literal, read_fields_or_literal};
use super::{WITH_FIELDS, count_of, fields_of, is_interval, length_of, type_of};
use crate::call::Call;
use crate::call::Want::{Long, Same, Text, Type};
use crate::coerce::{CALENDAR, DAYS, MONTHS, digits};
use crate::decimal::{Rounding, drop_digits};
use crate::{CastMode, EvalContext, Function, Typed};

pub(crate) const HELPERS: &[Function] = &[
    Function::scalar(WITH_FIELDS, 2..=2, |call| {
        let result = call.type_of(0).clone();
        call.arrays(result, false, |arguments, _| Ok(Arc::clone(&arguments[0])))
    }),
    Function::scalar("interval_length", 1..=1, |call| {
        let unit = if *call.type_of(0) == DAYS { length_of(Day) } else { 1 };
        call.try_map(&[Same], Long, move |row| row.whole(0).checked_mul(unit).ok_or_else(super::overflow))
    }),
    Function::scalar("interval_seconds", 1..=1, |call| {
        call.map(&[Same], Type(DataType::Decimal128(19, 6)), |row| i128::from(row.whole(0)))
    }),
    Function::scalar("interval_text", 2..=2, |mut call| {
        let fields = take_fields(&mut call)?;
        call.text(&[Long], move |row, out| push_literal(row.whole(0), fields, out).ok())
    }),
    Function::scalar("to_interval", 2..=2, to_interval),
    Function::scalar("try_to_interval", 2..=2, to_interval),
    // Even in ANSI mode, Spark gives NULL for a text that it cannot read.
    Function::scalar("to_calendar_interval", 1..=1, |call| {
        call.map(&[Text], Type(CALENDAR), |row| Amounts::read(row.text(0))?.calendar())
    }),
];

impl EvalContext {
    /// [`Self::cast`] to a type as it was written, which for an interval has its fields.
    pub fn cast_as(self, value: Typed, to: &Declared, mode: CastMode) -> Result<Typed> {
        let target = crate::data_type(to);
        let from = &value.data_type;
        let is_of_that_kind = is_interval(from) && (*from == MONTHS) == (target == MONTHS);
        match to {
            Declared::Interval(None) if *from == DataType::Utf8 => self.call("to_calendar_interval", vec![value]),
            Declared::Interval(Some(fields))
                if is_of_that_kind || *from == DataType::Utf8 || digits(from).is_some() =>
            {
                let function = if mode == CastMode::Try { "try_to_interval" } else { "to_interval" };
                let interval = self.call(function, vec![value, fields.to_string().as_str().into()])?;
                self.with_fields(interval, Some(*fields))
            }
            Declared::Interval(fields) => self.with_fields(self.cast(value, &target, mode)?, *fields),
            _ => self.cast(value, &target, mode),
        }
    }

    /// An interval as a string or an exact number.
    pub(crate) fn cast_interval(self, value: Typed, to: &DataType, mode: CastMode) -> Result<Typed> {
        let Some(fields) = fields_of(&value) else {
            return Err(Error::unsupported(format!(
                "Casting an interval to {} where its fields are not known, without first casting it to a type such as \
                 INTERVAL {},",
                type_name(to),
                super::widest_fields(&value.data_type)
            )));
        };
        let length = self.interval_length(value)?;
        let number = match to {
            DataType::Utf8 => return self.call("interval_text", vec![length, fields.to_string().as_str().into()]),
            DataType::Decimal128(..) if fields.last == Second => self.call("interval_seconds", vec![length])?,
            _ => self.call("div", vec![length, length_of(fields.last).into()])?,
        };
        self.cast(number, to, mode)
    }
}

fn take_fields(call: &mut Call<'_>) -> Result<IntervalFields> {
    let text = call.take_text(1, "fields")?.unwrap_or_default();
    IntervalFields::parse(&text).ok_or_else(|| Error::internal(format!("no interval has the fields {text}")))
}

fn to_interval(mut call: Call<'_>) -> Result<Typed> {
    let fields = take_fields(&mut call)?;
    let result = Type(type_of(fields));
    let unit = i128::from(length_of(fields.last));
    let step = if fields.last == Second { 1 } else { unit };
    let stored = move |length: Option<i128>| {
        let overflow = || Error::data("CAST_OVERFLOW", format!("A value does not fit INTERVAL {fields}."));
        length.and_then(|length| count_of(length, fields)).ok_or_else(overflow)
    };
    if *call.type_of(0) == DataType::Utf8 {
        return call.try_map(&[Text], result, move |row| match read_fields_or_literal(row.text(0), fields) {
            None => Err(unreadable(row.text(0), fields)),
            length => stored(length),
        });
    }
    let Some((precision, scale)) = digits(call.type_of(0)) else {
        call.args = vec![call.rules.interval_length(call.args[0].clone())?];
        return call.try_map(&[Long], result, move |row| stored(Some(i128::from(row.whole(0)) / step * step)));
    };
    call.try_map(&[Type(DataType::Decimal128(precision as u8, scale as i8))], result, move |row| {
        match row.decimal(0).checked_mul(unit).and_then(|length| drop_digits(length, scale, Rounding::HalfUp)) {
            // Spark keeps the fraction in the value, but leaves it out wherever it shows that.
            Some(length) if length % step != 0 => {
                Err(Error::unsupported(format!("Casting a number with a fraction to INTERVAL {fields}")))
            }
            length => stored(length),
        }
    })
}

fn unreadable(text: &str, fields: IntervalFields) -> Error {
    let message = format!("'{}' is not an INTERVAL {fields}. try_cast gives NULL instead.", excerpt(text));
    Error::data("INVALID_INTERVAL_FORMAT", message)
}
