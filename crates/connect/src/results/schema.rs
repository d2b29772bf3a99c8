//! Schemas, as the protocol and `printSchema` have them.

use arrow::datatypes::{DataType, Field, Fields, IntervalUnit, Schema};
use inlet_error::{Error, Result, printable};
use inlet_values::{canonical, map_parts, type_name};
use inlet_variant::is_variant;

use crate::proto;
use crate::proto::data_type::{self as kinds, Kind};

pub(crate) fn schema_type(schema: &Schema) -> Result<proto::DataType> {
    Ok(proto::DataType { kind: Some(struct_kind(schema.fields())?) })
}

/// A type or a list of columns in SQL.
pub(crate) fn declared_type(sql: &str) -> Result<proto::DataType> {
    match inlet_sql::parse_columns(sql) {
        Ok(columns) => {
            let field = |column: &inlet_plan::Column| {
                Field::new(&column.name, inlet_functions::data_type(&column.data_type), column.nullable)
            };
            schema_type(&Schema::new(columns.iter().map(field).collect::<Vec<_>>()))
        }
        Err(_) => protocol_type(&inlet_functions::data_type(&inlet_sql::parse_schema(sql)?)),
    }
}

fn struct_kind(fields: &Fields) -> Result<Kind> {
    let field = |field: &std::sync::Arc<Field>| {
        let data_type = Some(protocol_type(field.data_type())?);
        Ok(kinds::StructField { name: field.name().clone(), data_type, nullable: field.is_nullable(), metadata: None })
    };
    Ok(Kind::Struct(kinds::Struct {
        fields: fields.iter().map(field).collect::<Result<_>>()?,
        type_variation_reference: 0,
    }))
}

fn protocol_type(data_type: &DataType) -> Result<proto::DataType> {
    let boxed = |inner| protocol_type(inner).map(Box::new).map(Some);
    let data_type = &canonical(data_type);
    let kind = match data_type {
        DataType::Null => Kind::Null(Default::default()),
        DataType::Boolean => Kind::Boolean(Default::default()),
        DataType::Int8 => Kind::Byte(Default::default()),
        DataType::Int16 => Kind::Short(Default::default()),
        DataType::Int32 => Kind::Integer(Default::default()),
        DataType::Int64 => Kind::Long(Default::default()),
        DataType::Float32 => Kind::Float(Default::default()),
        DataType::Float64 => Kind::Double(Default::default()),
        // To the Scala client, a string that names even the default collation is of another type.
        DataType::Utf8 => Kind::String(kinds::String::default()),
        DataType::Binary => Kind::Binary(Default::default()),
        DataType::Date32 => Kind::Date(Default::default()),
        DataType::Timestamp(_, Some(_)) => Kind::Timestamp(Default::default()),
        DataType::Timestamp(_, None) => Kind::TimestampNtz(Default::default()),
        DataType::Interval(IntervalUnit::YearMonth) => Kind::YearMonthInterval(Default::default()),
        DataType::Interval(IntervalUnit::DayTime) => Kind::DayTimeInterval(kinds::DayTimeInterval {
            start_field: Some(0),
            end_field: Some(0),
            ..Default::default()
        }),
        DataType::Duration(_) => Kind::DayTimeInterval(Default::default()),
        DataType::Decimal128(precision, scale) => Kind::Decimal(kinds::Decimal {
            precision: Some((*precision).into()),
            scale: Some((*scale).into()),
            ..Default::default()
        }),
        variant if is_variant(variant) => Kind::Variant(Default::default()),
        DataType::Struct(fields) => struct_kind(fields)?,
        DataType::List(element) => Kind::Array(Box::new(kinds::Array {
            element_type: boxed(element.data_type())?,
            contains_null: true,
            ..Default::default()
        })),
        map if let Some((key, value)) = map_parts(map) => Kind::Map(Box::new(kinds::Map {
            key_type: boxed(key)?,
            value_type: boxed(value)?,
            value_contains_null: true,
            ..Default::default()
        })),
        other => return Err(Error::unsupported(format!("Sending a {} to a Spark client", type_name(other)))),
    };
    Ok(proto::DataType { kind: Some(kind) })
}

/// What `printSchema` prints, down to a level.
pub(crate) fn tree_string(schema: &Schema, levels: Option<i32>) -> String {
    let levels = levels.and_then(|levels| usize::try_from(levels).ok()).filter(|levels| *levels > 0);
    let mut tree = Tree { text: "root\n".to_owned(), levels: levels.unwrap_or(usize::MAX) };
    tree.push_fields(schema.fields(), 0);
    printable(&tree.text)
}

struct Tree {
    text: String,
    levels: usize,
}

impl Tree {
    fn push_fields(&mut self, fields: &Fields, level: usize) {
        for field in fields {
            self.push(field.name(), field.data_type(), &format!(" (nullable = {})", field.is_nullable()), level);
        }
    }

    fn push(&mut self, name: &str, data_type: &DataType, remark: &str, level: usize) {
        if level >= self.levels {
            return;
        }
        let data_type = &canonical(data_type);
        self.text += &format!("{} |-- {name}: {}{remark}\n", " |   ".repeat(level), short_name(data_type));
        match data_type {
            DataType::Struct(fields) if !is_variant(data_type) => self.push_fields(fields, level + 1),
            DataType::List(element) => self.push("element", element.data_type(), " (containsNull = true)", level + 1),
            map if let Some((key, value)) = map_parts(map) => {
                self.push("key", key, "", level + 1);
                self.push("value", value, " (valueContainsNull = true)", level + 1);
            }
            _ => {}
        }
    }
}

fn short_name(data_type: &DataType) -> String {
    String::from(match data_type {
        DataType::Int8 => "byte",
        DataType::Int16 => "short",
        DataType::Int32 => "integer",
        DataType::Int64 => "long",
        DataType::List(_) => "array",
        DataType::Map(..) => "map",
        DataType::Struct(_) if !is_variant(data_type) => "struct",
        other => return type_name(other),
    })
}
