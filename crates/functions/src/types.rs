//! SQL's names for types.

use arrow::datatypes::{DataType, Field};
use inlet_error::{Error, Result};
use inlet_values::{list_of, map_of, timestamp_ntz_type, timestamp_type, type_name};
use inlet_variant::variant_type;
use sqlparser::ast::{ArrayElemTypeDef, CharacterLength, DataType as Sql, ExactNumberInfo, TimezoneInfo};

/// The Arrow type that a SQL type stands for.
pub fn data_type(sql: &Sql) -> Result<DataType> {
    let unsupported = || Error::request("UNSUPPORTED_DATATYPE", format!("The type {sql} is not supported."));
    Ok(match sql {
        Sql::Boolean => DataType::Boolean,
        Sql::TinyInt(None) => DataType::Int8,
        Sql::SmallInt(None) => DataType::Int16,
        Sql::Int(None) | Sql::Integer(None) => DataType::Int32,
        Sql::BigInt(None) => DataType::Int64,
        Sql::Float(ExactNumberInfo::None) | Sql::Real => DataType::Float32,
        Sql::Double(ExactNumberInfo::None) => DataType::Float64,
        Sql::Decimal(digits) | Sql::Dec(digits) | Sql::Numeric(digits) => match *digits {
            ExactNumberInfo::None => DataType::Decimal128(10, 0),
            ExactNumberInfo::Precision(precision @ 1..=38) => DataType::Decimal128(precision as u8, 0),
            ExactNumberInfo::PrecisionAndScale(precision @ 1..=38, scale @ 0..) if scale as u64 <= precision => {
                DataType::Decimal128(precision as u8, scale as i8)
            }
            _ => {
                return Err(Error::request(
                    "DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION",
                    format!("{sql} needs a precision of 1 to 38, and no larger a scale."),
                ));
            }
        },
        Sql::String(None) | Sql::Varchar(Some(_)) | Sql::Char(Some(_)) | Sql::Character(Some(_)) => DataType::Utf8,
        Sql::Binary(None) => DataType::Binary,
        Sql::Date => DataType::Date32,
        Sql::Timestamp(None, TimezoneInfo::None) => timestamp_type(),
        Sql::TimestampNtz(None) => timestamp_ntz_type(),
        Sql::Array(ArrayElemTypeDef::AngleBracket(element)) => list_of(data_type(element)?),
        Sql::Map(key, value) => map_of(data_type(key)?, data_type(value)?),
        Sql::Struct(fields, _) => {
            let field = |field: &sqlparser::ast::StructField| {
                Ok(Field::new(
                    &field.field_name.as_ref().ok_or_else(unsupported)?.value,
                    data_type(&field.field_type)?,
                    true,
                ))
            };
            DataType::Struct(fields.iter().map(field).collect::<Result<_>>()?)
        }
        Sql::Custom(name, modifiers) if modifiers.is_empty() => match name.to_string().to_ascii_lowercase().as_str() {
            "variant" => variant_type(),
            "byte" => DataType::Int8,
            "short" => DataType::Int16,
            "timestamp_ltz" => timestamp_type(),
            "void" => DataType::Null,
            _ => return Err(unsupported()),
        },
        _ => return Err(unsupported()),
    })
}

/// A column's type as Spark stores it beside STRING, if it limits the length: `varchar(10)` or `char(2)`.
pub fn bounded_type(sql: &Sql) -> Result<Option<String>> {
    match sql {
        Sql::Varchar(Some(CharacterLength::IntegerLength { length, .. })) => Ok(Some(format!("varchar({length})"))),
        Sql::Char(Some(CharacterLength::IntegerLength { length, .. }))
        | Sql::Character(Some(CharacterLength::IntegerLength { length, .. })) => Ok(Some(format!("char({length})"))),
        Sql::Array(ArrayElemTypeDef::AngleBracket(element)) => {
            Ok(bounded_type(element)?.map(|element| format!("array<{element}>")))
        }
        Sql::Map(key, value) if bounded_type(key)?.or(bounded_type(value)?).is_some() => {
            Ok(Some(format!("map<{},{}>", spelt(key)?, spelt(value)?)))
        }
        Sql::Struct(fields, _)
            if fields.iter().any(|field| bounded_type(&field.field_type).is_ok_and(|bound| bound.is_some())) =>
        {
            let name = |field: &sqlparser::ast::StructField| {
                inlet_sql::quote_name(field.field_name.as_ref().map_or("", |name| &name.value))
            };
            let fields = fields
                .iter()
                .map(|field| Ok(format!("{}:{}", name(field), spelt(&field.field_type)?)))
                .collect::<Result<Vec<_>>>()?;
            Ok(Some(format!("struct<{}>", fields.join(","))))
        }
        _ => Ok(None),
    }
}

fn spelt(sql: &Sql) -> Result<String> {
    Ok(bounded_type(sql)?.unwrap_or(type_name(&data_type(sql)?)))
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
    if let Ok(sql) = inlet_sql::parse_type(text) {
        return data_type(&sql);
    }
    let field = |column: &inlet_sql::Column| match &column.filling {
        Some(_) => Err(Error::unsupported("DEFAULT or GENERATED in a schema for reading")),
        None => Ok(Field::new(&column.name, data_type(&column.data_type)?, true)),
    };
    Ok(DataType::Struct(inlet_sql::parse_columns(text)?.iter().map(field).collect::<Result<_>>()?))
}
