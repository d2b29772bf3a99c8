//! Single values, as manifests hold them.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};

/// An Avro value. Floats are kept as their bits, so that tuples can be compared.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) enum Datum {
    #[default]
    Null,
    Boolean(bool),
    Whole(i64),
    Float(u32),
    Double(u64),
    Text(String),
    /// Bytes, or a decimal.
    Bytes(Vec<u8>),
    Record(Vec<(String, Datum)>),
}

impl Datum {
    pub fn of(value: &ScalarValue) -> Self {
        use ScalarValue::*;
        match value.clone() {
            Boolean(Some(value)) => Self::Boolean(value),
            Int32(Some(value)) | Date32(Some(value)) => Self::Whole(value.into()),
            Int64(Some(value)) | TimestampMicrosecond(Some(value), _) | TimestampNanosecond(Some(value), _) => {
                Self::Whole(value)
            }
            Float32(Some(value)) => Self::Float(value.to_bits()),
            Float64(Some(value)) => Self::Double(value.to_bits()),
            Decimal128(Some(unscaled), precision, _) => {
                Self::Bytes(unscaled.to_be_bytes()[16 - decimal_size(precision)..].into())
            }
            Utf8(Some(text)) => Self::Text(text),
            Binary(Some(bytes)) => Self::Bytes(bytes),
            _ => Self::Null,
        }
    }

    /// Nothing, if it is not of that type.
    pub fn value(&self, data_type: &DataType) -> Option<ScalarValue> {
        match (self, data_type) {
            (Self::Null, _) => data_type.try_into().ok(),
            (Self::Boolean(value), _) => from_bytes(&[u8::from(*value)], data_type),
            (Self::Whole(value), DataType::Int32 | DataType::Date32) => {
                from_bytes(&i32::try_from(*value).ok()?.to_le_bytes(), data_type)
            }
            (Self::Whole(value), _) => from_bytes(&value.to_le_bytes(), data_type),
            (Self::Float(bits), _) => from_bytes(&bits.to_le_bytes(), data_type),
            (Self::Double(bits), _) => from_bytes(&bits.to_le_bytes(), data_type),
            (Self::Text(text), DataType::Utf8) => Some(text.as_str().into()),
            (Self::Bytes(bytes), _) => from_bytes(bytes, data_type),
            _ => None,
        }
    }

    /// A field of a record.
    pub fn at(&self, position: usize) -> Option<&Self> {
        if let Self::Record(fields) = self { fields.get(position).map(|(_, value)| value) } else { None }
    }
}

/// How many bytes hold a decimal of so many digits.
pub(crate) fn decimal_size(precision: u8) -> usize {
    (10_u128.pow(precision.min(38).into()).ilog2() as usize + 1) / 8 + 1
}

/// Iceberg's binary form of a bound.
pub(crate) fn to_bytes(value: &ScalarValue) -> Option<Vec<u8>> {
    use ScalarValue::*;
    Some(match value.clone() {
        Boolean(value) => vec![value?.into()],
        Int32(value) | Date32(value) => value?.to_le_bytes().into(),
        Int64(value) | TimestampMicrosecond(value, _) | TimestampNanosecond(value, _) => value?.to_le_bytes().into(),
        Float32(value) => value?.to_le_bytes().into(),
        Float64(value) => value?.to_le_bytes().into(),
        Decimal128(unscaled, ..) => {
            let sign_bits = (unscaled? ^ (unscaled? >> 127)).leading_zeros() as usize;
            unscaled?.to_be_bytes()[(sign_bits - 1) / 8..].into()
        }
        Utf8(text) => text?.into(),
        Binary(bytes) => bytes?,
        _ => return None,
    })
}

/// The bytes may be those of a narrower type, which the column had when they were written.
pub(crate) fn from_bytes(bytes: &[u8], data_type: &DataType) -> Option<ScalarValue> {
    let int = bytes.try_into().ok().map(i32::from_le_bytes);
    let long = bytes.try_into().ok().map(i64::from_le_bytes);
    let float = int.map(|bits| f32::from_bits(bits.cast_unsigned()));
    Some(match data_type {
        DataType::Boolean => (*bytes.first()? != 0).into(),
        DataType::Int32 => int?.into(),
        DataType::Date32 => ScalarValue::Date32(Some(int?)),
        DataType::Int64 => long.or(int.map(i64::from))?.into(),
        DataType::Float32 => float?.into(),
        DataType::Float64 => long.map(|bits| f64::from_bits(bits.cast_unsigned())).or(float.map(f64::from))?.into(),
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            ScalarValue::TimestampMicrosecond(Some(long?), zone.clone())
        }
        DataType::Timestamp(TimeUnit::Nanosecond, zone) => ScalarValue::TimestampNanosecond(Some(long?), zone.clone()),
        DataType::Decimal128(precision, scale) if bytes.len() <= 16 => {
            let sign = i128::from(bytes.first()?.cast_signed() >> 7);
            ScalarValue::Decimal128(
                Some(bytes.iter().fold(sign, |value, byte| value << 8 | i128::from(*byte))),
                *precision,
                *scale,
            )
        }
        DataType::Utf8 => str::from_utf8(bytes).ok()?.into(),
        DataType::Binary => ScalarValue::Binary(Some(bytes.to_vec())),
        _ => return None,
    })
}

impl Serialize for Datum {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_none(),
            Self::Boolean(value) => out.serialize_bool(*value),
            Self::Whole(value) => out.serialize_i64(*value),
            Self::Float(bits) => out.serialize_f32(f32::from_bits(*bits)),
            Self::Double(bits) => out.serialize_f64(f64::from_bits(*bits)),
            Self::Text(text) => out.serialize_str(text),
            Self::Bytes(bytes) => out.serialize_bytes(bytes),
            Self::Record(fields) => out.collect_map(fields.iter().map(|(name, value)| (name, value))),
        }
    }
}

impl<'de> Deserialize<'de> for Datum {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self::Null)
    }
}

macro_rules! visit {
    ($($method:ident($($value:ident: $type:ty)?) => $datum:expr;)*) => {
        $(fn $method<E>(self $(, $value: $type)?) -> Result<Self, E> { Ok($datum) })*
    };
}

impl<'de> Visitor<'de> for Datum {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a value or a record")
    }

    visit! {
        visit_unit() => Self::Null;
        visit_bool(value: bool) => Self::Boolean(value);
        visit_i64(value: i64) => Self::Whole(value);
        visit_f32(value: f32) => Self::Float(value.to_bits());
        visit_f64(value: f64) => Self::Double(value.to_bits());
        visit_str(text: &str) => Self::Text(text.to_owned());
        visit_bytes(bytes: &[u8]) => Self::Bytes(bytes.to_vec());
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        std::iter::from_fn(|| fields.next_entry().transpose()).collect::<Result<_, _>>().map(Self::Record)
    }
}
