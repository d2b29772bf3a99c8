//! Delta's schema to Arrow's, and back.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType as Arrow, Field, FieldRef, Fields};
use delta_kernel::schema::{ArrayType, DataType, MapType, MetadataValue, PrimitiveType, StructField, StructType};
use inlet_error::{Error, Result};
use inlet_table::{Column, FieldNote, Identity};
use inlet_values::{FIELD_ID, canonical, same_name, timestamp_ntz_type, timestamp_type, type_name};
use inlet_variant::{is_variant, variant_type};
use serde_json::Value;

use crate::uniform;

pub(crate) const COLUMN_ID: &str = "delta.columnMapping.id";
pub(crate) const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
pub(crate) const LAST_IDENTITY: &str = "delta.identity.highWaterMark";
pub(crate) const COMMENT: &str = "comment";
pub(crate) const BOUNDED_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";
pub(crate) const DEFAULT: &str = "CURRENT_DEFAULT";
const GENERATED: &str = "delta.generationExpression";
pub(crate) const IDENTITY_START: &str = "delta.identity.start";
const IDENTITY_STEP: &str = "delta.identity.step";
const IDENTITY_EXPLICIT: &str = "delta.identity.allowExplicitInsert";

/// Which names an Arrow schema gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Names {
    /// The user's.
    Logical,
    /// The files'.
    Physical,
    /// The files', with their ids.
    PhysicalWithIds,
}

pub(crate) fn text(field: &StructField, key: &str) -> Option<String> {
    match field.metadata.get(key)? {
        MetadataValue::String(text) => Some(text.clone()),
        _ => None,
    }
}

fn number(field: &StructField, key: &str) -> Option<i64> {
    match field.metadata.get(key)? {
        MetadataValue::Number(number) => Some(*number),
        _ => None,
    }
}

pub(crate) fn to_column(field: &StructField) -> Result<Column> {
    let identity = || {
        let allows_explicit = field.metadata.get(IDENTITY_EXPLICIT) == Some(&MetadataValue::Boolean(true));
        Some(Identity {
            start: number(field, IDENTITY_START)?,
            step: number(field, IDENTITY_STEP)?,
            allows_explicit,
            last: number(field, LAST_IDENTITY),
        })
    };
    let mut field_notes = Vec::new();
    walk_within(&mut field.data_type.clone(), &[], &mut |path, field| {
        field_notes.push(FieldNote {
            path: path.to_vec(),
            is_required: !field.nullable,
            comment: text(field, COMMENT),
        });
    })?;
    field_notes.retain(|note| !note.is_blank());
    Ok(Column {
        field_notes,
        name: field.name.clone(),
        data_type: arrow_type(&field.data_type, Names::Logical, false)?,
        nullable: field.nullable,
        comment: text(field, COMMENT),
        bounded_type: text(field, BOUNDED_TYPE),
        default: text(field, DEFAULT),
        generated: text(field, GENERATED),
        identity: identity(),
    })
}

pub(crate) fn from_column(column: &Column) -> Result<StructField> {
    let texts = [
        (COMMENT, &column.comment),
        (BOUNDED_TYPE, &column.bounded_type),
        (DEFAULT, &column.default),
        (GENERATED, &column.generated),
    ];
    let texts = texts.into_iter().filter_map(|(key, text)| Some((key, MetadataValue::String(text.clone()?))));
    let identity = column.identity.into_iter().flat_map(|identity| {
        [
            (IDENTITY_START, identity.start.into()),
            (IDENTITY_STEP, identity.step.into()),
            (IDENTITY_EXPLICIT, identity.allows_explicit.into()),
        ]
    });
    let field = StructField::new(&column.name, delta_type(&column.data_type, &column.name)?, column.nullable);
    with_notes(field.with_metadata(texts.chain(identity)), column)
}

/// With the comments and `NOT NULL` that a column gives the fields within it.
pub(crate) fn with_notes(mut field: StructField, column: &Column) -> Result<StructField> {
    walk_within(&mut field.data_type, &[], &mut |path, inner| {
        let note = column.field_note(path);
        inner.nullable = !note.is_required;
        inner.metadata.remove(COMMENT);
        inner.metadata.extend(note.comment.map(|text| (COMMENT.to_owned(), text.into())));
    })?;
    Ok(field)
}

/// Calls `visit` on each field within the type at `path`, with its own path.
fn walk_within(
    data_type: &mut DataType,
    path: &[String],
    visit: &mut impl FnMut(&[String], &mut StructField),
) -> Result<()> {
    let within = |name: &str| [path, &[name.to_owned()]].concat();
    match data_type {
        DataType::Struct(inner) => {
            let mut fields: Vec<_> = inner.fields().cloned().collect();
            for field in &mut fields {
                let path = within(&field.name);
                visit(&path, field);
                walk_within(&mut field.data_type, &path, visit)?;
            }
            **inner = structure(fields)?;
        }
        DataType::Array(array) => walk_within(&mut array.element_type, &within("element"), visit)?,
        DataType::Map(map) => {
            walk_within(&mut map.key_type, &within("key"), visit)?;
            walk_within(&mut map.value_type, &within("value"), visit)?;
        }
        _ => {}
    }
    Ok(())
}

/// Unless it `is_strict`, everything in the field is nullable: other writers' files hold NULLs that their schemas
/// forbid.
pub(crate) fn arrow_field(field: &StructField, names: Names, is_strict: bool) -> Result<Field> {
    let name = text(field, PHYSICAL_NAME).filter(|_| names != Names::Logical).unwrap_or_else(|| field.name.clone());
    let id = number(field, COLUMN_ID)
        .filter(|_| names == Names::PhysicalWithIds)
        .map(|id| (FIELD_ID.to_owned(), id.to_string()));
    let mut data_type = arrow_type(&field.data_type, names, is_strict)?;
    if names == Names::PhysicalWithIds && is_strict {
        data_type = with_nested_ids(data_type, &name, &uniform::nested_ids(field));
    }
    Ok(Field::new(name, data_type, field.nullable || !is_strict).with_metadata(HashMap::from_iter(id)))
}

/// The type at `path`, with whichever `ids` there are for the parts of its arrays and maps.
fn with_nested_ids(data_type: Arrow, path: &str, ids: &Value) -> Arrow {
    let part = |field: &FieldRef, name: &str| {
        let path = format!("{path}.{name}");
        let id = ids[&path].as_i64().map(|id| (FIELD_ID.to_owned(), id.to_string()));
        let data_type = with_nested_ids(field.data_type().clone(), &path, ids);
        Arc::new(field.as_ref().clone().with_data_type(data_type).with_metadata(HashMap::from_iter(id)))
    };
    match &data_type {
        Arrow::List(element) => Arrow::List(part(element, "element")),
        Arrow::Map(entries, is_sorted) if let Arrow::Struct(parts) = entries.data_type() => {
            let parts = parts.iter().map(|field| part(field, field.name())).collect();
            Arrow::Map(Arc::new(entries.as_ref().clone().with_data_type(Arrow::Struct(parts))), *is_sorted)
        }
        _ => data_type,
    }
}

pub(crate) fn arrow_type(data_type: &DataType, names: Names, is_strict: bool) -> Result<Arrow> {
    Ok(match data_type {
        DataType::Primitive(primitive) => match primitive {
            PrimitiveType::String => Arrow::Utf8,
            PrimitiveType::Long => Arrow::Int64,
            PrimitiveType::Integer => Arrow::Int32,
            PrimitiveType::Short => Arrow::Int16,
            PrimitiveType::Byte => Arrow::Int8,
            PrimitiveType::Float => Arrow::Float32,
            PrimitiveType::Double => Arrow::Float64,
            PrimitiveType::Boolean => Arrow::Boolean,
            PrimitiveType::Binary => Arrow::Binary,
            PrimitiveType::Date => Arrow::Date32,
            PrimitiveType::Timestamp => timestamp_type(),
            PrimitiveType::TimestampNtz => timestamp_ntz_type(),
            PrimitiveType::Void => Arrow::Null,
            PrimitiveType::Decimal(decimal) => Arrow::Decimal128(decimal.precision(), decimal.scale() as i8),
            other => return Err(Error::unsupported(format!("A Delta column of type {other}"))),
        },
        DataType::Variant(_) => variant_type(),
        DataType::Struct(fields) => {
            Arrow::Struct(fields.fields().map(|field| arrow_field(field, names, is_strict)).collect::<Result<_>>()?)
        }
        DataType::Array(array) => {
            Arrow::new_list(arrow_type(&array.element_type, names, is_strict)?, array.contains_null || !is_strict)
        }
        DataType::Map(map) => {
            let key = Field::new("key", arrow_type(&map.key_type, names, is_strict)?, false);
            let value = Field::new(
                "value",
                arrow_type(&map.value_type, names, is_strict)?,
                map.value_contains_null || !is_strict,
            );
            Arrow::Map(Arc::new(Field::new("entries", Arrow::Struct(vec![key, value].into()), false)), false)
        }
    })
}

pub(crate) fn delta_type(data_type: &Arrow, column: &str) -> Result<DataType> {
    let refused = || {
        Error::request(
            "DELTA_UNSUPPORTED_DATA_TYPES",
            format!("Delta cannot store the {} in `{column}`. Cast it to another type.", type_name(data_type)),
        )
    };
    Ok(match canonical(data_type) {
        Arrow::Utf8 => DataType::STRING,
        Arrow::Int64 => DataType::LONG,
        Arrow::Int32 => DataType::INTEGER,
        Arrow::Int16 => DataType::SHORT,
        Arrow::Int8 => DataType::BYTE,
        Arrow::Float32 => DataType::FLOAT,
        Arrow::Float64 => DataType::DOUBLE,
        Arrow::Boolean => DataType::BOOLEAN,
        Arrow::Binary => DataType::BINARY,
        Arrow::Date32 => DataType::DATE,
        Arrow::Timestamp(_, Some(_)) => DataType::TIMESTAMP,
        Arrow::Timestamp(_, None) => DataType::TIMESTAMP_NTZ,
        Arrow::Decimal128(precision, scale @ 0..) => {
            DataType::decimal(precision, scale as u8).map_err(|_| refused())?
        }
        variant if is_variant(&variant) => DataType::unshredded_variant(),
        Arrow::Struct(fields) if !fields.is_empty() => structure(merge(Vec::new(), &fields, column)?)?.into(),
        Arrow::List(element) => ArrayType::new(delta_type(element.data_type(), column)?, true).into(),
        Arrow::Map(entries, _) => {
            let Arrow::Struct(parts) = entries.data_type() else { return Err(refused()) };
            MapType::new(delta_type(parts[0].data_type(), column)?, delta_type(parts[1].data_type(), column)?, true)
                .into()
        }
        _ => return Err(refused()),
    })
}

pub(crate) fn structure(fields: Vec<StructField>) -> Result<StructType> {
    let is_repeated = |at: &usize| fields[..*at].iter().any(|earlier| same_name(&earlier.name, &fields[*at].name));
    if let Some(at) = (0..fields.len()).find(is_repeated) {
        return Err(Error::request(
            "COLUMN_ALREADY_EXISTS",
            format!("The table would have two columns or fields called `{}`.", fields[at].name),
        ));
    }
    StructType::try_new(fields).map_err(|error| Error::request("DELTA_INVALID_SCHEMA", error.to_string()))
}

/// `existing`, with whatever `wanted` has besides, at any depth. `column` names the place in errors.
pub(crate) fn merge(mut existing: Vec<StructField>, wanted: &Fields, column: &str) -> Result<Vec<StructField>> {
    let known = existing.len();
    for field in wanted {
        let column = if column.is_empty() { field.name() } else { column };
        match existing[..known].iter_mut().find(|known| same_name(&known.name, field.name())) {
            Some(known) => merge_within(&mut known.data_type, field.data_type(), column)?,
            None => existing.push(StructField::nullable(field.name(), delta_type(field.data_type(), column)?)),
        }
    }
    Ok(existing)
}

fn merge_within(existing: &mut DataType, wanted: &Arrow, column: &str) -> Result<()> {
    match (existing, wanted) {
        (DataType::Struct(fields), Arrow::Struct(wanted)) => {
            **fields = structure(merge(fields.fields().cloned().collect(), wanted, column)?)?
        }
        (DataType::Array(array), Arrow::List(wanted)) => {
            merge_within(&mut array.element_type, wanted.data_type(), column)?
        }
        (DataType::Map(map), Arrow::Map(entries, _)) if let Arrow::Struct(parts) = entries.data_type() => {
            merge_within(&mut map.value_type, parts[1].data_type(), column)?;
        }
        _ => {}
    }
    Ok(())
}

/// Calls `visit` on every field at any depth, and on the type of every value.
pub(crate) fn walk(
    field: &mut StructField,
    on_field: &mut impl FnMut(&mut StructField),
    on_type: &mut impl FnMut(&DataType),
) -> Result<()> {
    on_field(field);
    let mut pending = vec![&mut field.data_type];
    while let Some(data_type) = pending.pop() {
        on_type(data_type);
        match data_type {
            DataType::Struct(inner) => {
                let mut fields: Vec<_> = inner.fields().cloned().collect();
                fields.iter_mut().try_for_each(|field| walk(field, on_field, on_type))?;
                **inner = structure(fields)?;
            }
            DataType::Array(array) => pending.push(&mut array.element_type),
            DataType::Map(map) => pending.extend([&mut map.key_type, &mut map.value_type]),
            _ => {}
        }
    }
    Ok(())
}
