//! The Arrow types that stand for Spark's.

use arrow::datatypes::{DataType, Field};
use inlet_error::{Error, Result};
use inlet_plan::DataType as Declared;
use inlet_sql::{parse_schema, quote_name};
use inlet_values::{list_of, map_of, timestamp_ntz_type, timestamp_type, type_name};
use inlet_variant::variant_type;

/// The Arrow type that a declared type stands for.
pub fn data_type(declared: &Declared) -> DataType {
    match declared {
        Declared::Void => DataType::Null,
        Declared::Boolean => DataType::Boolean,
        Declared::TinyInt => DataType::Int8,
        Declared::SmallInt => DataType::Int16,
        Declared::Int => DataType::Int32,
        Declared::BigInt => DataType::Int64,
        Declared::Float => DataType::Float32,
        Declared::Double => DataType::Float64,
        Declared::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale),
        Declared::String | Declared::Varchar(_) | Declared::Char(_) => DataType::Utf8,
        Declared::Binary => DataType::Binary,
        Declared::Date => DataType::Date32,
        Declared::Timestamp => timestamp_type(),
        Declared::TimestampNtz => timestamp_ntz_type(),
        Declared::Interval(fields) => fields.map_or(crate::coerce::CALENDAR, crate::interval::type_of),
        Declared::Variant => variant_type(),
        Declared::Array(element) => list_of(data_type(element)),
        Declared::Map(key, value) => map_of(data_type(key), data_type(value)),
        Declared::Struct(fields) => {
            DataType::Struct(fields.iter().map(|(name, field)| Field::new(name, data_type(field), true)).collect())
        }
    }
}

/// A column's type as Spark stores it beside STRING, if it limits the length: `varchar(10)` or `char(2)`.
pub fn bounded_type(declared: &Declared) -> Option<String> {
    is_bounded(declared).then(|| spelt(declared))
}

pub(crate) fn is_bounded(declared: &Declared) -> bool {
    match declared {
        Declared::Varchar(_) | Declared::Char(_) => true,
        Declared::Array(element) => is_bounded(element),
        Declared::Map(key, value) => is_bounded(key) || is_bounded(value),
        Declared::Struct(fields) => fields.iter().any(|(_, field)| is_bounded(field)),
        _ => false,
    }
}

fn spelt(declared: &Declared) -> String {
    match declared {
        Declared::Varchar(length) => format!("varchar({length})"),
        Declared::Char(length) => format!("char({length})"),
        Declared::Array(element) => format!("array<{}>", spelt(element)),
        Declared::Map(key, value) => format!("map<{},{}>", spelt(key), spelt(value)),
        Declared::Struct(fields) if is_bounded(declared) => {
            let fields: Vec<_> =
                fields.iter().map(|(name, field)| format!("{}:{}", quote_name(name), spelt(field))).collect();
            format!("struct<{}>", fields.join(","))
        }
        other => type_name(&data_type(other)),
    }
}

/// The fields of a schema such as `id INT, tags ARRAY<STRING>` or `STRUCT<id: INT>`.
pub fn declared_fields(schema: &str) -> Result<Vec<Field>> {
    match schema_type(schema)? {
        DataType::Struct(fields) => Ok(fields.iter().map(|field| field.as_ref().clone()).collect()),
        other => Err(Error::request(
            "INVALID_SCHEMA",
            format!("A schema lists columns, which {} does not.", type_name(&other)),
        )),
    }
}

/// A type, or the struct of a list of columns.
pub(crate) fn schema_type(text: &str) -> Result<DataType> {
    Ok(data_type(&parse_schema(text)?))
}
