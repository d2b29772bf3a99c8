//! Types, which come as messages or as JSON.

use inlet_error::{Error, Result};
use inlet_plan::{Column, DataType};
use inlet_sql::{parse_schema, parse_type};
use serde_json::Value;

use crate::proto::data_type::Kind;
use crate::proto::{self, invalid_plan, required, unsupported};

pub(crate) fn data_type(given: &proto::DataType) -> Result<DataType> {
    let inner = |inner: &Option<Box<proto::DataType>>| data_type(required(inner.as_deref(), "a type")?).map(Box::new);
    let length = |length: i32| u64::try_from(length).map_err(|_| invalid_plan("has a negative length"));
    Ok(match required(given.kind.as_ref(), "a type")? {
        Kind::Null(_) => DataType::Void,
        Kind::Binary(_) => DataType::Binary,
        Kind::Boolean(_) => DataType::Boolean,
        Kind::Byte(_) => DataType::TinyInt,
        Kind::Short(_) => DataType::SmallInt,
        Kind::Integer(_) => DataType::Int,
        Kind::Long(_) => DataType::BigInt,
        Kind::Float(_) => DataType::Float,
        Kind::Double(_) => DataType::Double,
        Kind::Decimal(decimal) => {
            parse_type(&format!("DECIMAL({},{})", decimal.precision.unwrap_or(10), decimal.scale()))?
        }
        Kind::String(string) if ["", "UTF8_BINARY"].contains(&string.collation.as_str()) => DataType::String,
        Kind::String(_) => return Err(Error::unsupported("A collation")),
        Kind::Char(fixed) => DataType::Char(length(fixed.length)?),
        Kind::VarChar(bounded) => DataType::Varchar(length(bounded.length)?),
        Kind::Date(_) => DataType::Date,
        Kind::Timestamp(_) => DataType::Timestamp,
        Kind::TimestampNtz(_) => DataType::TimestampNtz,
        Kind::Variant(_) => DataType::Variant,
        Kind::Array(array) => DataType::Array(inner(&array.element_type)?),
        Kind::Map(map) => DataType::Map(inner(&map.key_type)?, inner(&map.value_type)?),
        Kind::Struct(_) => {
            DataType::Struct(columns_of_type(given)?.into_iter().map(|field| (field.name, field.data_type)).collect())
        }
        Kind::Unparsed(sql) => parse_schema(&sql.data_type_string)?,
        other => return Err(unsupported("type", other)),
    })
}

/// The columns that a struct describes, with their comments.
pub(crate) fn columns_of_type(schema: &proto::DataType) -> Result<Vec<Column>> {
    let Some(Kind::Struct(schema)) = &schema.kind else { return Err(invalid_plan("has a schema that is no struct")) };
    let column = |field: &proto::data_type::StructField| {
        let metadata: Value = serde_json::from_str(field.metadata()).unwrap_or_default();
        Ok(Column {
            name: field.name.clone(),
            data_type: data_type(required(field.data_type.as_ref(), "a type")?)?,
            nullable: field.nullable,
            fields: Vec::new(),
            filling: None,
            comment: metadata["comment"].as_str().map(str::to_owned),
        })
    };
    schema.fields.iter().map(column).collect()
}

pub(crate) fn type_of_json(json: &str) -> Result<DataType> {
    type_of_value(&parse_json(json)?)
}

pub(super) fn parse_json(json: &str) -> Result<Value> {
    serde_json::from_str(json)
        .map_err(|error| Error::request("INVALID_SCHEMA", format!("The schema is not JSON: {error}.")))
}

fn type_of_value(json: &Value) -> Result<DataType> {
    let inner = |key: &str| type_of_value(&json[key]).map(Box::new);
    let field = |field: &Value| match field["metadata"].get("__COLLATIONS") {
        Some(_) => Err(Error::unsupported("A collation")),
        None => Ok((field["name"].as_str().unwrap_or_default().to_owned(), type_of_value(&field["type"])?)),
    };
    match (json.as_str(), json["type"].as_str()) {
        (Some(name), _) => parse_type(name),
        (_, Some("array")) => Ok(DataType::Array(inner("elementType")?)),
        (_, Some("map")) => Ok(DataType::Map(inner("keyType")?, inner("valueType")?)),
        (_, Some("struct")) => {
            Ok(DataType::Struct(json["fields"].as_array().into_iter().flatten().map(field).collect::<Result<_>>()?))
        }
        (_, Some("udt")) => Err(Error::unsupported("A user-defined type")),
        _ => Err(Error::request("INVALID_SCHEMA", "The JSON is no type of Spark's.")),
    }
}
