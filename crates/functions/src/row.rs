//! The arguments of a function, a row at a time and without a copy.

use std::borrow::Cow;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, DurationMicrosecondType, Float32Type, Float64Type,
    Int8Type, Int16Type, Int32Type, Int64Type, IntervalDayTimeType, IntervalMonthDayNano, IntervalMonthDayNanoType,
    IntervalUnit, IntervalYearMonthType, TimeUnit, TimestampMicrosecondType,
};
use inlet_error::{Error, Result};
use inlet_values::type_name;

use crate::value::Value;

/// The values of an array that is not nested. An array of one value is a constant, which stands in every row.
pub(crate) struct Argument<'a> {
    values: Values<'a>,
    /// Turns a row's number into its position: all bits, or none for a constant.
    mask: usize,
}

enum Values<'a> {
    Null,
    Booleans(Vec<bool>),
    Wholes(Cow<'a, [i64]>),
    Reals(Cow<'a, [f64]>),
    Decimals(&'a [i128]),
    Calendars(&'a [IntervalMonthDayNano]),
    Text(&'a StringArray),
    Bytes(&'a BinaryArray),
}

impl<'a> Argument<'a> {
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        fn of<T: ArrowPrimitiveType>(array: &dyn Array) -> &[T::Native] {
            array.as_primitive::<T>().values()
        }
        fn widened<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &dyn Array) -> Values<'_> {
            Values::Wholes(of::<T>(array).iter().map(|value| (*value).into()).collect())
        }
        let values = match array.data_type() {
            DataType::Null => Values::Null,
            DataType::Boolean => Values::Booleans(array.as_boolean().values().iter().collect()),
            DataType::Int8 => widened::<Int8Type>(array),
            DataType::Int16 => widened::<Int16Type>(array),
            DataType::Int32 => widened::<Int32Type>(array),
            DataType::Date32 => widened::<Date32Type>(array),
            DataType::Interval(IntervalUnit::YearMonth) => widened::<IntervalYearMonthType>(array),
            DataType::Interval(IntervalUnit::DayTime) => {
                Values::Wholes(of::<IntervalDayTimeType>(array).iter().map(|value| value.days.into()).collect())
            }
            DataType::Interval(IntervalUnit::MonthDayNano) => Values::Calendars(of::<IntervalMonthDayNanoType>(array)),
            DataType::Int64 => Values::Wholes(of::<Int64Type>(array).into()),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                Values::Wholes(of::<TimestampMicrosecondType>(array).into())
            }
            DataType::Duration(TimeUnit::Microsecond) => Values::Wholes(of::<DurationMicrosecondType>(array).into()),
            DataType::Float32 => Values::Reals(of::<Float32Type>(array).iter().map(|value| (*value).into()).collect()),
            DataType::Float64 => Values::Reals(of::<Float64Type>(array).into()),
            DataType::Decimal128(..) => Values::Decimals(of::<Decimal128Type>(array)),
            DataType::Utf8 => Values::Text(array.as_string()),
            DataType::Binary => Values::Bytes(array.as_binary()),
            other => return Err(unsupported_type(other)),
        };
        Ok(Self { values, mask: if array.len() == 1 { 0 } else { usize::MAX } })
    }

    pub fn all(arrays: &'a [ArrayRef]) -> Result<Vec<Self>> {
        arrays.iter().map(|array| Self::new(array)).collect()
    }

    pub fn wholes(&self) -> &[i64] {
        if let Values::Wholes(values) = &self.values { values } else { &[] }
    }

    pub fn reals(&self) -> &[f64] {
        if let Values::Reals(values) = &self.values { values } else { &[] }
    }

    pub fn decimals(&self) -> &[i128] {
        if let Values::Decimals(values) = &self.values { values } else { &[] }
    }

    /// How many bytes all its strings have.
    pub fn byte_count(&self) -> usize {
        let offsets = match &self.values {
            Values::Text(values) => values.value_offsets(),
            Values::Bytes(values) => values.value_offsets(),
            _ => &[0],
        };
        (offsets[offsets.len() - 1] - offsets[0]) as usize
    }

    /// The value in a row that is not NULL.
    pub fn value(&self, row: usize) -> Value<'a> {
        let at = row & self.mask;
        match &self.values {
            Values::Null => Value::Null,
            Values::Booleans(values) => Value::Boolean(values[at]),
            Values::Wholes(values) => Value::Whole(values[at]),
            Values::Reals(values) => Value::Real(values[at]),
            Values::Decimals(values) => Value::Decimal(values[at]),
            Values::Calendars(values) => Value::Calendar(values[at]),
            Values::Text(values) => Value::Text(values.value(at).into()),
            Values::Bytes(values) => Value::Bytes(values.value(at).into()),
        }
    }
}

pub(crate) fn unsupported_type(data_type: &DataType) -> Error {
    Error::unsupported(format!("This use of the type {}", type_name(data_type)))
}

/// The rows in which some argument is NULL.
pub(crate) fn any_null(arguments: &[ArrayRef], rows: usize) -> Option<NullBuffer> {
    let own = |argument: &ArrayRef| {
        let nulls = argument.logical_nulls().filter(|nulls| nulls.null_count() > 0)?;
        Some(if nulls.len() == rows { nulls } else { NullBuffer::new_null(rows) })
    };
    arguments.iter().fold(None, |nulls, argument| NullBuffer::union(nulls.as_ref(), own(argument).as_ref()))
}

/// The arguments of a function in one row. None is NULL, and each is of the type that the function asked for.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub arguments: &'a [Argument<'a>],
    pub at: usize,
}

impl<'a> Row<'a> {
    #[inline(always)]
    fn locate(self, argument: usize) -> (&'a Values<'a>, usize) {
        let Argument { values, mask } = &self.arguments[argument];
        (values, self.at & mask)
    }

    #[inline(always)]
    pub fn boolean(self, argument: usize) -> bool {
        matches!(self.locate(argument), (Values::Booleans(values), at) if values[at])
    }

    /// A date, a timestamp and an interval are each a count of their unit.
    #[inline(always)]
    pub fn whole(self, argument: usize) -> i64 {
        if let (Values::Wholes(values), at) = self.locate(argument) { values[at] } else { 0 }
    }

    #[inline(always)]
    pub fn real(self, argument: usize) -> f64 {
        if let (Values::Reals(values), at) = self.locate(argument) { values[at] } else { 0.0 }
    }

    /// Unscaled.
    #[inline(always)]
    pub fn decimal(self, argument: usize) -> i128 {
        if let (Values::Decimals(values), at) = self.locate(argument) { values[at] } else { 0 }
    }

    /// The months, days and microseconds of an interval that has all three.
    #[inline(always)]
    pub fn calendar(self, argument: usize) -> [i64; 3] {
        let (Values::Calendars(values), at) = self.locate(argument) else { return [0; 3] };
        [values[at].months.into(), values[at].days.into(), values[at].nanoseconds / 1000]
    }

    #[inline(always)]
    pub fn text(self, argument: usize) -> &'a str {
        if let (Values::Text(values), at) = self.locate(argument) { values.value(at) } else { "" }
    }

    /// The array of a STRING, and where it has this row's.
    #[inline(always)]
    pub fn texts(self, argument: usize) -> Option<(&'a StringArray, usize)> {
        if let (Values::Text(values), at) = self.locate(argument) { Some((values, at)) } else { None }
    }

    /// Of a BINARY or a STRING.
    #[inline(always)]
    pub fn bytes(self, argument: usize) -> &'a [u8] {
        match self.locate(argument) {
            (Values::Bytes(values), at) => values.value(at),
            (Values::Text(values), at) => values.value(at).as_bytes(),
            _ => &[],
        }
    }
}
