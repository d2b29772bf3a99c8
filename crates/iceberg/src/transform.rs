//! Partition transforms.

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::{DataType, TimeUnit};
use chrono::{Datelike, NaiveDate};
use datafusion::common::ScalarValue;
use inlet_error::{Error, Result};
use inlet_table::Partitioning;
use serde::{Deserialize, Serialize};

use crate::datum::to_bytes;

const MICROS_PER_HOUR: i64 = 3_600_000_000;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(crate) enum Transform {
    Identity,
    Bucket(u32),
    Truncate(u32),
    Year,
    Month,
    Day,
    Hour,
    Void,
    /// Files that are partitioned by it can be read, but not written.
    Unknown(String),
}

impl From<String> for Transform {
    fn from(text: String) -> Self {
        let number = |start: &str| {
            text.strip_prefix(start)?
                .strip_suffix(']')?
                .parse()
                .ok()
                .filter(|number| (1..=i32::MAX as u32).contains(number))
        };
        let plain = [Self::Identity, Self::Year, Self::Month, Self::Day, Self::Hour, Self::Void]
            .into_iter()
            .find(|known| known.name() == text);
        plain
            .or(number("bucket[").map(Self::Bucket))
            .or(number("truncate[").map(Self::Truncate))
            .unwrap_or(Self::Unknown(text))
    }
}

impl From<Transform> for String {
    fn from(transform: Transform) -> Self {
        transform.number().map_or(transform.name().to_owned(), |number| format!("{}[{number}]", transform.name()))
    }
}

impl Transform {
    pub fn name(&self) -> &str {
        match self {
            Self::Identity => "identity",
            Self::Bucket(_) => "bucket",
            Self::Truncate(_) => "truncate",
            Self::Year => "year",
            Self::Month => "month",
            Self::Day => "day",
            Self::Hour => "hour",
            Self::Void => "void",
            Self::Unknown(name) => name,
        }
    }

    fn number(&self) -> Option<u32> {
        if let Self::Bucket(number) | Self::Truncate(number) = self { Some(*number) } else { None }
    }

    pub fn of_sql(partitioning: &Partitioning) -> Result<Self> {
        match partitioning.transform.as_ref().map(|(name, number)| (name.trim_end_matches('s'), number)) {
            None => Some(Self::Identity),
            Some(("date", None)) => Some(Self::Day),
            Some((name, None)) => Some(name.to_owned().into()),
            Some((name, Some(number))) => Some(format!("{name}[{number}]").into()),
        }
        .filter(|transform| !matches!(transform, Self::Unknown(_) | Self::Void))
        .ok_or_else(|| Error::unsupported(format!("Partitioning by {}", partitioning.sql(&partitioning.column))))
    }

    pub fn in_sql(&self) -> Option<(String, Option<u32>)> {
        (*self != Self::Identity).then(|| (self.name().to_owned(), self.number()))
    }

    pub fn field_name(&self, column: &str) -> String {
        match self {
            Self::Identity => column.to_owned(),
            Self::Truncate(_) => format!("{column}_trunc"),
            other => format!("{column}_{}", other.name()),
        }
    }

    /// Nothing, if it does not apply to the type.
    pub fn result_type(&self, source: &DataType) -> Option<DataType> {
        use DataType::{Binary, Date32, Decimal128, Int32, Int64, Timestamp, Utf8};
        match (self, source) {
            (Self::Identity | Self::Void, _) if !source.is_nested() => Some(source.clone()),
            (Self::Truncate(_), Int32 | Int64 | Decimal128(..) | Utf8 | Binary) => Some(source.clone()),
            (Self::Bucket(_), Int32 | Int64 | Decimal128(..) | Utf8 | Binary) => Some(Int32),
            (Self::Bucket(_) | Self::Year | Self::Month, Date32 | Timestamp(..)) | (Self::Hour, Timestamp(..)) => {
                Some(Int32)
            }
            (Self::Day, Date32 | Timestamp(..)) => Some(Date32),
            _ => None,
        }
    }

    pub fn derivation(self, result: DataType) -> inlet_table::Derive {
        std::sync::Arc::new(move |values| self.of_array(values, &result))
    }

    pub fn of_array(&self, values: &ArrayRef, result: &DataType) -> Result<ArrayRef> {
        // A column that was declared smaller than INT is stored as one.
        let values = if matches!(values.data_type(), DataType::Int8 | DataType::Int16) {
            arrow::compute::cast(values, &DataType::Int32)?
        } else {
            values.clone()
        };
        if *self == Self::Identity {
            return Ok(values);
        } else if values.is_empty() {
            return Ok(new_empty_array(result));
        }
        let out_of_range = || {
            Error::data(
                "INVALID_PARTITION_VALUE",
                format!("A value is out of range for the partition transform `{}`.", self.name()),
            )
        };
        let results = (0..values.len())
            .map(|row| self.of_value(&ScalarValue::try_from_array(&values, row)?).ok_or_else(out_of_range));
        Ok(ScalarValue::iter_to_array(results.collect::<Result<Vec<_>>>()?)?)
    }

    pub fn of_value(&self, value: &ScalarValue) -> Option<ScalarValue> {
        use ScalarValue::{Binary, Date32, Decimal128, Int32, Int64, TimestampMicrosecond, TimestampNanosecond, Utf8};
        if value.is_null() || *self == Self::Void {
            return self.result_type(&value.data_type())?.try_into().ok();
        }
        let (whole, hours) = match *value {
            Int32(whole) => (whole.map(i64::from), None),
            Int64(whole) => (whole, None),
            Date32(days) => (days.map(i64::from), days.map(|days| i64::from(days) * 24)),
            TimestampMicrosecond(Some(count), _) | TimestampNanosecond(Some(count), _) => {
                let micros =
                    count.div_euclid(if matches!(value.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _)) {
                        1000
                    } else {
                        1
                    });
                (Some(micros), Some(micros.div_euclid(MICROS_PER_HOUR)))
            }
            _ => (None, None),
        };
        let days = || i32::try_from(hours?.div_euclid(24)).ok();
        let months =
            || NaiveDate::from_epoch_days(days()?).map(|date| (date.year() - 1970) * 12 + date.month0() as i32);
        Some(match (self, value) {
            (Self::Identity, _) => value.clone(),
            (Self::Bucket(count), _) => {
                let bytes = whole.map(|whole| whole.to_le_bytes().to_vec()).or_else(|| to_bytes(value))?;
                (((murmur3::murmur3_32(&mut &bytes[..], 0).ok()? & i32::MAX as u32) % count) as i32).into()
            }
            (Self::Truncate(width), Int32(Some(value))) => value.checked_sub(value.rem_euclid(*width as i32))?.into(),
            (Self::Truncate(width), Int64(Some(value))) => value.checked_sub(value.rem_euclid((*width).into()))?.into(),
            (Self::Truncate(width), Decimal128(Some(value), precision, scale)) => {
                Decimal128(Some(value - value.rem_euclid((*width).into())), *precision, *scale)
            }
            (Self::Truncate(width), Utf8(Some(text))) => text.chars().take(*width as usize).collect::<String>().into(),
            (Self::Truncate(width), Binary(Some(bytes))) => {
                Binary(Some(bytes.iter().copied().take(*width as usize).collect()))
            }
            (Self::Year, _) => months()?.div_euclid(12).into(),
            (Self::Month, _) => months()?.into(),
            (Self::Day, _) => Date32(Some(days()?)),
            (Self::Hour, _) => i32::try_from(hours?).ok()?.into(),
            _ => return None,
        })
    }
}
