//! One value of a type that is not nested, for code that works a row at a time.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, PrimitiveArray, StringArray, new_null_array};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, DurationMicrosecondType, Float32Type, Float64Type,
    Int8Type, Int16Type, Int32Type, Int64Type, IntervalDayTime, IntervalDayTimeType, IntervalUnit,
    IntervalYearMonthType, TimeUnit, TimestampMicrosecondType,
};
use inlet_error::{Error, Result};
use inlet_values::positive_nan;
use inlet_values::type_name;

/// The type says what it means: a date, a timestamp and an interval are each a count of their unit, and a decimal is
/// unscaled.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Value<'a> {
    Null,
    Boolean(bool),
    Whole(i64),
    Real(f64),
    Decimal(i128),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
}

macro_rules! from {
    ($($source:ty => |$value:ident| $made:expr;)*) => {
        $(impl<'a> From<$source> for Value<'a> {
            fn from($value: $source) -> Self {
                $made
            }
        })*
    };
}

from! {
    bool => |value| Self::Boolean(value);
    i32 => |value| Self::Whole(value.into());
    u32 => |value| Self::Whole(value.into());
    i64 => |value| Self::Whole(value);
    usize => |value| Self::Whole(value as i64);
    f64 => |value| Self::Real(value);
    i128 => |value| Self::Decimal(value);
    String => |value| Self::Text(value.into());
    &'a str => |value| Self::Text(value.into());
    Vec<u8> => |value| Self::Bytes(value.into());
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// Gives the value in a row that is not NULL.
pub(crate) type Reader<'a> = Box<dyn Fn(usize) -> Value<'a> + 'a>;

pub(crate) fn reader(array: &dyn Array) -> Result<Reader<'_>> {
    fn each<'a, T: ArrowPrimitiveType>(array: &'a dyn Array, make: impl Fn(T::Native) -> Value<'a> + 'a) -> Reader<'a> {
        let values = array.as_primitive::<T>().values();
        Box::new(move |row| make(values[row]))
    }
    Ok(match array.data_type() {
        DataType::Null => Box::new(|_| Value::Null),
        DataType::Boolean => Box::new(|row| array.as_boolean().value(row).into()),
        DataType::Int8 => each::<Int8Type>(array, |value| Value::Whole(value.into())),
        DataType::Int16 => each::<Int16Type>(array, |value| Value::Whole(value.into())),
        DataType::Int32 => each::<Int32Type>(array, Value::from),
        DataType::Int64 => each::<Int64Type>(array, Value::from),
        DataType::Float32 => each::<Float32Type>(array, |value| Value::Real(value.into())),
        DataType::Float64 => each::<Float64Type>(array, Value::from),
        DataType::Decimal128(..) => each::<Decimal128Type>(array, Value::from),
        DataType::Date32 => each::<Date32Type>(array, Value::from),
        DataType::Timestamp(TimeUnit::Microsecond, _) => each::<TimestampMicrosecondType>(array, Value::from),
        DataType::Duration(TimeUnit::Microsecond) => each::<DurationMicrosecondType>(array, Value::from),
        DataType::Interval(IntervalUnit::YearMonth) => each::<IntervalYearMonthType>(array, Value::from),
        DataType::Interval(IntervalUnit::DayTime) => each::<IntervalDayTimeType>(array, |value| value.days.into()),
        DataType::Utf8 => {
            let strings = array.as_string::<i32>();
            Box::new(move |row| strings.value(row).into())
        }
        DataType::Binary => Box::new(|row| Value::Bytes(array.as_binary::<i32>().value(row).into())),
        other => return Err(Error::unsupported(format!("This use of the type {}", type_name(other)))),
    })
}

/// The array of `rows` values. A whole number that its type cannot hold is an error.
pub(crate) fn build<'a>(
    data_type: &DataType,
    rows: usize,
    value_in: &mut dyn FnMut(usize) -> Result<Value<'a>>,
) -> Result<ArrayRef> {
    let unfit = |value: Value<'_>| match value {
        Value::Whole(whole) => {
            Error::data("ARITHMETIC_OVERFLOW", format!("The result {whole} does not fit {}.", type_name(data_type)))
        }
        other => Error::internal(format!("{other:?} is not a {data_type}")),
    };
    macro_rules! collect {
        ($array:ty, $pattern:pat => $native:expr) => {{
            let mut values = Vec::with_capacity(rows);
            for row in 0..rows {
                values.push(match value_in(row)? {
                    Value::Null => None,
                    $pattern => Some($native),
                    other => return Err(unfit(other)),
                });
            }
            values.into_iter().collect::<$array>()
        }};
    }
    macro_rules! wholes {
        ($arrow:ty) => {
            Arc::new(collect!(PrimitiveArray<$arrow>, Value::Whole(value) => value.try_into().map_err(|_| unfit(Value::Whole(value)))?).with_data_type(data_type.clone()))
        };
    }
    macro_rules! counts {
        ($arrow:ty) => {
            Arc::new(collect!(PrimitiveArray<$arrow>, Value::Whole(value) => value).with_data_type(data_type.clone()))
        };
    }
    Ok(match data_type {
        DataType::Boolean => Arc::new(collect!(BooleanArray, Value::Boolean(value) => value)),
        DataType::Int8 => wholes!(Int8Type),
        DataType::Int16 => wholes!(Int16Type),
        DataType::Int32 => wholes!(Int32Type),
        DataType::Date32 => wholes!(Date32Type),
        DataType::Interval(IntervalUnit::YearMonth) => wholes!(IntervalYearMonthType),
        DataType::Int64 => counts!(Int64Type),
        DataType::Timestamp(TimeUnit::Microsecond, _) => counts!(TimestampMicrosecondType),
        DataType::Duration(TimeUnit::Microsecond) => counts!(DurationMicrosecondType),
        DataType::Interval(IntervalUnit::DayTime) => {
            Arc::new(collect!(PrimitiveArray<IntervalDayTimeType>, Value::Whole(days) => {
                IntervalDayTime::new(days.try_into().map_err(|_| unfit(Value::Whole(days)))?, 0)
            }))
        }
        DataType::Float32 => {
            Arc::new(collect!(PrimitiveArray<Float32Type>, Value::Real(value) => positive_nan(value) as f32))
        }
        DataType::Float64 => Arc::new(collect!(PrimitiveArray<Float64Type>, Value::Real(value) => positive_nan(value))),
        DataType::Decimal128(..) => Arc::new(
            collect!(PrimitiveArray<Decimal128Type>, Value::Decimal(value) => value).with_data_type(data_type.clone()),
        ),
        DataType::Utf8 => Arc::new(collect!(StringArray, Value::Text(value) => value)),
        DataType::Binary => Arc::new(collect!(BinaryArray, Value::Bytes(value) => value)),
        DataType::Null => {
            (0..rows).try_for_each(|row| value_in(row).map(drop))?;
            new_null_array(data_type, rows)
        }
        other => return Err(Error::unsupported(format!("This use of the type {}", type_name(other)))),
    })
}

/// Whether a whole number is within the range of its type.
pub(crate) fn fits(value: i64, data_type: &DataType) -> bool {
    /// An interval is a count of microseconds in 64 bits.
    const MOST_DAYS: u64 = i64::MAX as u64 / 86_400_000_000;
    match data_type.primitive_width() {
        _ if *data_type == crate::coerce::DAYS => value.unsigned_abs() <= MOST_DAYS,
        Some(1) => i8::try_from(value).is_ok(),
        Some(2) => i16::try_from(value).is_ok(),
        Some(4) => i32::try_from(value).is_ok(),
        _ => true,
    }
}

/// The arguments of a function in one row. None is NULL, and each is of the type that the function asked for.
pub(crate) struct Row<'r, 'a> {
    pub readers: &'r [Reader<'a>],
    pub at: usize,
}

impl<'a> Row<'_, 'a> {
    pub fn value(&self, argument: usize) -> Value<'a> {
        self.readers[argument](self.at)
    }

    pub fn whole(&self, argument: usize) -> i64 {
        if let Value::Whole(value) = self.value(argument) { value } else { 0 }
    }

    pub fn real(&self, argument: usize) -> f64 {
        if let Value::Real(value) = self.value(argument) { value } else { 0.0 }
    }

    pub fn decimal(&self, argument: usize) -> i128 {
        if let Value::Decimal(value) = self.value(argument) { value } else { 0 }
    }

    pub fn text(&self, argument: usize) -> &'a str {
        if let Value::Text(Cow::Borrowed(value)) = self.value(argument) { value } else { "" }
    }

    pub fn bytes(&self, argument: usize) -> &'a [u8] {
        match self.value(argument) {
            Value::Bytes(Cow::Borrowed(value)) => value,
            Value::Text(Cow::Borrowed(value)) => value.as_bytes(),
            _ => &[],
        }
    }
}
