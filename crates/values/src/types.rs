//! Which Arrow type stands for which of Spark's.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use inlet_variant::is_variant;

/// `TIMESTAMP`: an instant, in microseconds.
pub fn timestamp_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

/// `TIMESTAMP_NTZ`: a wall-clock time, in microseconds.
pub fn timestamp_ntz_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, None)
}

/// `ARRAY<element>`.
pub fn list_of(element: DataType) -> DataType {
    DataType::new_list(element, true)
}

/// `MAP<key, value>`.
pub fn map_of(key: DataType, value: DataType) -> DataType {
    let entries = Fields::from(vec![Field::new("key", key, false), Field::new("value", value, true)]);
    DataType::Map(Arc::new(Field::new("entries", DataType::Struct(entries), false)), false)
}

/// The key and value types of a map.
pub fn map_parts(map: &DataType) -> Option<(&DataType, &DataType)> {
    let DataType::Map(entries, _) = map else { return None };
    let DataType::Struct(parts) = entries.data_type() else { return None };
    Some((parts.first()?.data_type(), parts.get(1)?.data_type()))
}

/// Whether two names are the same but for letter case.
#[inline(always)]
pub fn same_name(a: &str, b: &str) -> bool {
    let differ = |(a, b): (u8, u8)| (a | b).is_ascii() && !a.eq_ignore_ascii_case(&b);
    !a.bytes().zip(b.bytes()).next().is_some_and(differ) && (a == b || differ_only_in_case(a, b))
}

fn differ_only_in_case(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || (!(a.is_ascii() && b.is_ascii()) && a.to_lowercase() == b.to_lowercase())
}

/// The Spark type that holds every value of an Arrow type, with everything inside it nullable.
///
/// Nanosecond timestamps stay as they are, since no Spark type holds them. So do types that Spark has nothing like.
pub fn canonical(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        Decimal256(precision, scale) if *precision <= 38 => Decimal128(*precision, *scale),
        LargeUtf8 | Utf8View => Utf8,
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Date64 => Date32,
        Timestamp(unit, zone) => {
            let unit = if *unit == TimeUnit::Nanosecond { *unit } else { TimeUnit::Microsecond };
            Timestamp(unit, zone.as_ref().map(|_| "UTC".into()))
        }
        Dictionary(_, values) => canonical(values),
        RunEndEncoded(_, values) => canonical(values.data_type()),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            list_of(canonical(item.data_type()))
        }
        Map(..) if let Some((key, value)) = map_parts(data_type) => map_of(canonical(key), canonical(value)),
        Struct(fields) if !is_variant(data_type) => {
            Struct(fields.iter().map(|field| Field::new(field.name(), canonical(field.data_type()), true)).collect())
        }
        other => other.clone(),
    }
}

/// Spark's name for a type, such as `array<decimal(10,2)>`.
pub fn type_name(data_type: &DataType) -> String {
    sql_type_name(data_type, str::to_owned)
}

/// Likewise, with the names of struct fields as `quote` spells them.
pub fn sql_type_name(data_type: &DataType, quote: fn(&str) -> String) -> String {
    use DataType::*;
    let type_name = |data_type: &DataType| sql_type_name(data_type, quote);
    String::from(match &canonical(data_type) {
        Null => "void",
        Boolean => "boolean",
        Int8 => "tinyint",
        Int16 => "smallint",
        Int32 => "int",
        Int64 => "bigint",
        Float32 => "float",
        Float64 => "double",
        Utf8 => "string",
        Binary => "binary",
        Date32 => "date",
        Time32(_) | Time64(_) => "time",
        Timestamp(_, Some(_)) => "timestamp",
        Timestamp(_, None) => "timestamp_ntz",
        Interval(arrow::datatypes::IntervalUnit::YearMonth) => "interval year to month",
        Interval(arrow::datatypes::IntervalUnit::DayTime) => "interval day",
        Duration(_) => "interval day to second",
        Interval(_) => "interval",
        variant if is_variant(variant) => "variant",
        Decimal128(precision, scale) | Decimal256(precision, scale) => return format!("decimal({precision},{scale})"),
        List(item) => return format!("array<{}>", type_name(item.data_type())),
        map if let Some((key, value)) = map_parts(map) => {
            return format!("map<{},{}>", type_name(key), type_name(value));
        }
        Struct(fields) => {
            let fields: Vec<_> = fields
                .iter()
                .map(|field| format!("{}:{}", quote(field.name()), type_name(field.data_type())))
                .collect();
            return format!("struct<{}>", fields.join(","));
        }
        other => return other.to_string().to_lowercase(),
    })
}

/// The digits before and after the point that a type can need.
fn decimal_digits(data_type: &DataType) -> Option<(i16, i16)> {
    Some(match data_type {
        DataType::Int8 => (3, 0),
        DataType::Int16 => (5, 0),
        DataType::Int32 => (10, 0),
        DataType::Int64 => (19, 0),
        DataType::Decimal128(precision, scale) => (i16::from(*precision) - i16::from(*scale), i16::from(*scale)),
        _ => return None,
    })
}

/// Whether a cast from one canonical type to another may drop digits, or the time of day, without an error.
pub fn may_round(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Float64 | Int32 | Int64, Float32) | (Int64, Float64) | (Timestamp(..), Date32) => true,
        (Utf8, Decimal128(..) | Date32) => true,
        (Float32 | Float64, _) => decimal_digits(to).is_some(),
        (Decimal128(precision, _), Float32) => u32::from(*precision) > f32::DIGITS,
        (Decimal128(precision, _), Float64) => u32::from(*precision) > f64::DIGITS,
        (Decimal128(_, scale), _) => decimal_digits(to).is_some_and(|(_, kept)| kept < i16::from(*scale)),
        (List(from), List(to)) => may_round(from.data_type(), to.data_type()),
        (Map(..), Map(..)) => map_parts(from)
            .zip(map_parts(to))
            .is_some_and(|(from, to)| may_round(from.0, to.0) || may_round(from.1, to.1)),
        (Struct(from), Struct(to)) => from.iter().any(|from| {
            to.iter().any(|to| same_name(from.name(), to.name()) && may_round(from.data_type(), to.data_type()))
        }),
        _ => false,
    }
}

/// A canonical type for the values of both canonical types, if there is one. Struct fields are merged by name.
pub fn widen(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, one) | (one, Null) => one.clone(),
        _ if is_variant(a) || is_variant(b) => return None,
        _ if a.is_integer() && b.is_integer() => if a.primitive_width() > b.primitive_width() { a } else { b }.clone(),
        (Float32 | Float64, other) | (other, Float32 | Float64) if other.is_numeric() => Float64,
        _ if a.is_numeric() && b.is_numeric() => {
            let a = decimal_digits(a)?;
            let b = decimal_digits(b)?;
            let scale = a.1.max(b.1);
            Decimal128(u8::try_from(a.0.max(b.0) + scale).ok().filter(|precision| *precision <= 38)?, scale as i8)
        }
        (Timestamp(a_unit, a_zone), Timestamp(b_unit, b_zone)) if a_zone == b_zone => {
            Timestamp(*a_unit.max(b_unit), a_zone.clone())
        }
        (Date32, time @ Timestamp(..)) | (time @ Timestamp(..), Date32) => time.clone(),
        (List(a), List(b)) => list_of(widen(a.data_type(), b.data_type())?),
        (Map(..), Map(..)) => {
            let a = map_parts(a)?;
            let b = map_parts(b)?;
            map_of(widen(a.0, b.0)?, widen(a.1, b.1)?)
        }
        (Struct(a), Struct(b)) => {
            let mut merged = a.to_vec();
            for field in b {
                match merged.iter_mut().find(|known| same_name(known.name(), field.name())) {
                    Some(known) => {
                        *known = Arc::new(Field::new(known.name(), widen(known.data_type(), field.data_type())?, true))
                    }
                    None => merged.push(Arc::clone(field)),
                }
            }
            Struct(merged.into())
        }
        _ => return None,
    })
}
