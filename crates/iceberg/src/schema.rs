//! Iceberg's schema to Arrow's, and back.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use inlet_error::{Error, Result};
use inlet_table::origin_of;
use inlet_values::{
    FIELD_ID, FORMER_NAMES, canonical, map_parts, same_name, timestamp_ntz_type, timestamp_type, type_name,
};
use inlet_variant::{is_variant, variant_type};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "struct", rename_all = "kebab-case", default)]
pub(crate) struct Schema {
    pub schema_id: i32,
    pub fields: Vec<Member>,
    pub identifier_field_ids: Vec<i32>,
}

/// A column, or a field of a struct.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Member {
    pub id: i32,
    pub name: String,
    pub required: bool,
    #[serde(rename = "type")]
    pub kind: Type,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doc: Option<String>,
    /// Its value in the files that were written before it was added.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub initial_default: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub write_default: Option<Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "kebab-case")]
pub(crate) enum Type {
    Struct {
        fields: Vec<Member>,
    },
    List {
        element_id: i32,
        element: Box<Type>,
        element_required: bool,
    },
    Map {
        key_id: i32,
        key: Box<Type>,
        value_id: i32,
        value: Box<Type>,
        value_required: bool,
    },
    #[serde(untagged)]
    Primitive(String),
}

/// What an Arrow field is for.
#[derive(Clone, Copy)]
pub(crate) enum Use<'a> {
    /// Finding a column in files. Those without ids have these names for each id.
    Reading(&'a HashMap<i32, Vec<String>>),
    Writing,
}

impl Member {
    pub fn new(name: &str, data_type: &DataType, last_id: &mut i32) -> Result<Self> {
        let id = next(last_id);
        let name = name.to_owned();
        Ok(Self {
            id,
            kind: Type::of(data_type, &name, last_id)?,
            name,
            required: false,
            doc: None,
            initial_default: None,
            write_default: None,
        })
    }

    pub fn field(&self, purpose: Use<'_>) -> Result<Field> {
        field(&self.name, self.id, &self.kind, self.required, purpose)
    }

    /// The type as queries see it.
    pub fn data_type(&self) -> Result<DataType> {
        Ok(canonical(self.field(Use::Reading(&HashMap::new()))?.data_type()))
    }
}

fn field(name: &str, id: i32, kind: &Type, required: bool, purpose: Use<'_>) -> Result<Field> {
    let data_type = match kind {
        Type::Primitive(primitive) => primitive_type(primitive, name, purpose)?,
        Type::Struct { fields } if fields.iter().any(|member| member.initial_default.is_some()) => {
            return Err(Error::unsupported(format!("A default value within the Iceberg struct `{name}`")));
        }
        Type::Struct { fields } => {
            DataType::Struct(fields.iter().map(|member| member.field(purpose)).collect::<Result<_>>()?)
        }
        Type::List { element_id, element, element_required } => {
            DataType::List(field("element", *element_id, element, *element_required, purpose)?.into())
        }
        Type::Map { key_id, key, value_id, value, value_required } => {
            let parts = [
                field("key", *key_id, key, true, purpose)?.with_nullable(false),
                field("value", *value_id, value, *value_required, purpose)?,
            ];
            DataType::Map(Arc::new(Field::new("key_value", DataType::Struct(Vec::from(parts).into()), false)), false)
        }
    };
    let (former, is_nullable) = match purpose {
        Use::Reading(mapping) if mapping.is_empty() => (None, true),
        // A field that the mapping lacks is in no such file, whatever they have under its name.
        Use::Reading(mapping) => {
            (Some((FORMER_NAMES.to_owned(), mapping.get(&id).map(|names| names.join("\0")).unwrap_or_default())), true)
        }
        Use::Writing => (None, !required),
    };
    Ok(Field::new(name, data_type, is_nullable)
        .with_metadata([(FIELD_ID.to_owned(), id.to_string())].into_iter().chain(former).collect()))
}

/// A required column that the format itself defines.
pub(crate) fn reserved_field(name: &str, id: i32, data_type: DataType) -> Field {
    Field::new(name, data_type, false).with_metadata([(FIELD_ID.to_owned(), id.to_string())].into())
}

fn primitive_type(primitive: &str, name: &str, purpose: Use<'_>) -> Result<DataType> {
    let digits = || {
        let (precision, scale) = primitive.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
        Some(DataType::Decimal128(precision.trim().parse().ok()?, scale.trim().parse().ok()?))
    };
    let is_read = matches!(purpose, Use::Reading(_));
    Ok(match primitive {
        "boolean" => DataType::Boolean,
        "int" => DataType::Int32,
        "long" => DataType::Int64,
        "float" => DataType::Float32,
        "double" => DataType::Float64,
        "date" => DataType::Date32,
        "timestamp" => timestamp_ntz_type(),
        "timestamptz" => timestamp_type(),
        "timestamp_ns" => DataType::Timestamp(TimeUnit::Nanosecond, None),
        "timestamptz_ns" => DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
        "string" => DataType::Utf8,
        "binary" => DataType::Binary,
        "variant" => variant_type(),
        "unknown" if is_read => DataType::Null,
        _ if is_read && (primitive == "uuid" || primitive.starts_with("fixed[")) => DataType::Binary,
        _ => digits().ok_or_else(|| {
            Error::unsupported(format!(
                "{} `{name}`, of the Iceberg type {primitive},",
                if is_read { "Reading" } else { "Writing" }
            ))
        })?,
    })
}

fn next(last_id: &mut i32) -> i32 {
    *last_id += 1;
    *last_id
}

impl Type {
    /// As in Spark, TINYINT and SMALLINT become INT. `column` names the place in errors.
    pub fn of(data_type: &DataType, column: &str, last_id: &mut i32) -> Result<Self> {
        let primitive = match &canonical(data_type) {
            DataType::Boolean => "boolean",
            DataType::Int8 | DataType::Int16 | DataType::Int32 => "int",
            DataType::Int64 => "long",
            DataType::Float32 => "float",
            DataType::Float64 => "double",
            DataType::Date32 => "date",
            DataType::Timestamp(_, None) => "timestamp",
            DataType::Timestamp(..) => "timestamptz",
            DataType::Utf8 => "string",
            DataType::Binary => "binary",
            DataType::Decimal128(precision, scale @ 0..) => &format!("decimal({precision}, {scale})"),
            variant if is_variant(variant) => "variant",
            DataType::Struct(wanted) if !wanted.is_empty() => {
                let mut fields = Vec::new();
                return merge(&mut fields, wanted, last_id).map(|()| Self::Struct { fields });
            }
            DataType::List(item) => {
                return Ok(Self::List {
                    element_id: next(last_id),
                    element: Self::of(item.data_type(), column, last_id)?.into(),
                    element_required: false,
                });
            }
            map if let Some((key, value)) = map_parts(map) => {
                let key_id = next(last_id);
                let value_id = next(last_id);
                let key = Self::of(key, column, last_id)?.into();
                let value = Self::of(value, column, last_id)?.into();
                return Ok(Self::Map { key_id, key, value_id, value, value_required: false });
            }
            other => {
                return Err(Error::request(
                    "UNSUPPORTED_DATATYPE",
                    format!("Iceberg cannot store the {} in `{column}`. Cast it to another type.", type_name(other)),
                ));
            }
        };
        Ok(Self::Primitive(primitive.to_owned()))
    }

    /// The `wanted` type is known to hold every value of this one. `name` names the place in errors.
    pub fn change_to(&mut self, wanted: &DataType, name: &str, last_id: &mut i32) -> Result<()> {
        let old = canonical(field(name, 0, self, false, Use::Reading(&HashMap::new()))?.data_type());
        match (&mut *self, &old, wanted) {
            _ if old == *wanted => {}
            (Self::Struct { fields }, _, DataType::Struct(wanted)) => {
                *fields = changed_members(fields, wanted, last_id)?
            }
            (Self::List { element, .. }, _, DataType::List(wanted)) => {
                element.change_to(wanted.data_type(), name, last_id)?
            }
            (Self::Map { key, value, .. }, ..) if let Some((wanted_key, wanted_value)) = map_parts(wanted) => {
                key.change_to(wanted_key, name, last_id)?;
                value.change_to(wanted_value, name, last_id)?;
            }
            (_, DataType::Int32, DataType::Int64) | (_, DataType::Float32, DataType::Float64) => {
                *self = Self::of(wanted, name, last_id)?
            }
            (_, DataType::Decimal128(_, from), DataType::Decimal128(_, scale)) if from == scale => {
                *self = Self::of(wanted, name, last_id)?
            }
            _ => return Err(Error::unsupported(format!("This change to the type of the Iceberg column `{name}`"))),
        }
        Ok(())
    }

    /// Calls `visit` on each field within the type at `path`, with its own path.
    pub fn walk(&mut self, path: &[String], visit: &mut impl FnMut(&[String], &mut Member)) {
        let within = |name: &str| [path, &[name.to_owned()]].concat();
        match self {
            Self::Primitive(_) => {}
            Self::Struct { fields } => {
                for member in fields {
                    let path = within(&member.name);
                    visit(&path, member);
                    member.kind.walk(&path, visit);
                }
            }
            Self::List { element, .. } => element.walk(&within("element"), visit),
            Self::Map { key, value, .. } => {
                key.walk(&within("key"), visit);
                value.walk(&within("value"), visit);
            }
        }
    }

    pub fn holds_variant(&self) -> bool {
        match self {
            Self::Primitive(primitive) => primitive == "variant",
            Self::Struct { fields } => fields.iter().any(|member| member.kind.holds_variant()),
            Self::List { element, .. } => element.holds_variant(),
            Self::Map { key, value, .. } => key.holds_variant() || value.holds_variant(),
        }
    }
}

fn changed_members(old: &[Member], wanted: &Fields, last_id: &mut i32) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    for new in wanted {
        let member = match old.iter().find(|member| origin_of(new) == Some(&member.name)) {
            Some(origin) => {
                let mut member = Member { name: new.name().clone(), ..origin.clone() };
                member.kind.change_to(new.data_type(), new.name(), last_id)?;
                member
            }
            None => Member::new(new.name(), new.data_type(), last_id)?,
        };
        members.push(member);
    }
    Ok(members)
}

/// Adds whatever `wanted` has besides, at any depth.
pub(crate) fn merge(members: &mut Vec<Member>, wanted: &Fields, last_id: &mut i32) -> Result<()> {
    let known = members.len();
    for field in wanted {
        match members.iter().position(|member| same_name(&member.name, field.name())) {
            Some(at) if at < known => merge_within(&mut members[at].kind, field.data_type(), last_id)?,
            Some(_) => {
                return Err(Error::request(
                    "COLUMN_ALREADY_EXISTS",
                    format!("The table would have two columns or fields called `{}`.", field.name()),
                ));
            }
            None => members.push(Member::new(field.name(), field.data_type(), last_id)?),
        }
    }
    Ok(())
}

fn merge_within(kind: &mut Type, wanted: &DataType, last_id: &mut i32) -> Result<()> {
    match (kind, wanted) {
        (Type::Struct { fields }, DataType::Struct(wanted)) => merge(fields, wanted, last_id),
        (Type::List { element, .. }, DataType::List(wanted)) => merge_within(element, wanted.data_type(), last_id),
        (Type::Map { value, .. }, _) if let Some((_, wanted)) = map_parts(wanted) => {
            merge_within(value, wanted, last_id)
        }
        _ => Ok(()),
    }
}

/// The member with this id, in a struct at any depth.
pub(crate) fn find(members: &[Member], id: i32) -> Option<&Member> {
    members.iter().find_map(|member| match &member.kind {
        _ if member.id == id => Some(member),
        Type::Struct { fields } => find(fields, id),
        _ => None,
    })
}

/// The member that these names lead to, through structs.
pub(crate) fn at_path<'a>(members: &'a [Member], path: &[String]) -> Option<&'a Member> {
    let (name, rest) = path.split_first()?;
    let member = members.iter().find(|member| member.name == *name)?;
    match &member.kind {
        Type::Struct { fields } => at_path(fields, rest),
        _ => Some(member),
    }
}

/// The names for each id in the JSON of `schema.name-mapping.default`.
pub(crate) fn name_mapping(json: &Value, names: &mut HashMap<i32, Vec<String>>) {
    for mapped in json.as_array().into_iter().flatten() {
        names.extend(
            Deserialize::deserialize(&mapped["field-id"]).ok().zip(Deserialize::deserialize(&mapped["names"]).ok())
                as Option<(i32, Vec<String>)>,
        );
        name_mapping(&mapped["fields"], names);
    }
}
