//! Types.

use inlet_error::{Error, Result};
use inlet_plan::{DataType, IntervalField, IntervalFields};
use sqlparser::ast::CharacterLength::IntegerLength;
use sqlparser::ast::{ArrayElemTypeDef, DataType as Sql, ExactNumberInfo, StructField, TimezoneInfo};

pub(crate) fn data_type(sql: &Sql) -> Result<DataType> {
    let unsupported = || Error::request("UNSUPPORTED_DATATYPE", format!("The type {sql} is not supported."));
    Ok(match sql {
        Sql::Boolean => DataType::Boolean,
        Sql::TinyInt(None) => DataType::TinyInt,
        Sql::SmallInt(None) => DataType::SmallInt,
        Sql::Int(None) | Sql::Integer(None) => DataType::Int,
        Sql::BigInt(None) => DataType::BigInt,
        Sql::Float(ExactNumberInfo::None) | Sql::Real => DataType::Float,
        Sql::Double(ExactNumberInfo::None) => DataType::Double,
        Sql::Decimal(digits) | Sql::Dec(digits) | Sql::Numeric(digits) => decimal(*digits).ok_or_else(|| {
            let message = format!("{sql} needs a precision of 1 to 38, and no larger a scale.");
            Error::request("DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION", message)
        })?,
        Sql::Varchar(Some(IntegerLength { length, .. })) => DataType::Varchar(*length),
        Sql::Char(Some(IntegerLength { length, .. })) | Sql::Character(Some(IntegerLength { length, .. })) => {
            DataType::Char(*length)
        }
        Sql::String(None) | Sql::Varchar(Some(_)) | Sql::Char(Some(_)) | Sql::Character(Some(_)) => DataType::String,
        Sql::Binary(None) => DataType::Binary,
        Sql::Date => DataType::Date,
        Sql::Timestamp(None, TimezoneInfo::None) => DataType::Timestamp,
        Sql::TimestampNtz(None) => DataType::TimestampNtz,
        Sql::Interval { fields, precision: None } => {
            let fields = fields.map(|fields| IntervalFields::parse(&fields.to_string()).ok_or_else(unsupported));
            DataType::Interval(fields.transpose()?)
        }
        Sql::Array(ArrayElemTypeDef::AngleBracket(element)) => DataType::Array(Box::new(inner_type(element)?)),
        Sql::Map(key, value) => DataType::Map(Box::new(inner_type(key)?), Box::new(inner_type(value)?)),
        Sql::Struct(fields, _) => {
            let field = |field: &StructField| {
                let name = field.field_name.as_ref().ok_or_else(unsupported)?;
                Ok((name.value.clone(), inner_type(&field.field_type)?))
            };
            DataType::Struct(fields.iter().map(field).collect::<Result<_>>()?)
        }
        Sql::Custom(name, modifiers) if modifiers.is_empty() => match name.to_string().to_ascii_lowercase().as_str() {
            "variant" => DataType::Variant,
            "byte" => DataType::TinyInt,
            "short" => DataType::SmallInt,
            "timestamp_ltz" => DataType::Timestamp,
            "void" => DataType::Void,
            _ => return Err(unsupported()),
        },
        _ => return Err(unsupported()),
    })
}

/// Only a cast of an interval by itself cuts it to years, hours or minutes.
pub(crate) fn inner_type(sql: &Sql) -> Result<DataType> {
    use IntervalField::{Hour, Minute, Year};
    match data_type(sql)? {
        DataType::Interval(Some(IntervalFields { last: Year | Hour | Minute, .. })) => {
            Err(Error::unsupported(format!("The type {sql} within an array, map or struct")))
        }
        inner => Ok(inner),
    }
}

fn decimal(digits: ExactNumberInfo) -> Option<DataType> {
    match digits {
        ExactNumberInfo::None => Some(DataType::Decimal(10, 0)),
        ExactNumberInfo::Precision(precision @ 1..=38) => Some(DataType::Decimal(precision as u8, 0)),
        ExactNumberInfo::PrecisionAndScale(precision @ 1..=38, scale @ 0..) if scale as u64 <= precision => {
            Some(DataType::Decimal(precision as u8, scale as i8))
        }
        _ => None,
    }
}
