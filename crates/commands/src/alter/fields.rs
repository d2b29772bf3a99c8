//! Adds, drops and changes the fields within a column.
//!
//! A path leads from a column's type through structs by their fields' names, through arrays by `element`, and through
//! maps by `key` and `value`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};
use inlet_binder::assign::check_unique;
use inlet_error::{Error, Result, suggestion};
use inlet_functions::{bounded_type, data_type};
use inlet_plan::{ColumnChange, Placement};
use inlet_table::{Column, FieldChange};
use inlet_values::{list_of, map_of, map_parts, same_name, type_name};
use inlet_variant::is_variant;

use super::columns::check_widens;

/// `path` leads to a struct.
pub(super) fn add(column: &mut DataType, path: &[String], new: &Column, placement: Option<&Placement>) -> Result<()> {
    check_unbounded(new)?;
    let mut field = Field::new(&new.name, new.data_type.clone(), true);
    FieldChange { sets_comment: true, comment: new.comment.clone(), ..FieldChange::default() }.attach_to(&mut field);
    edit_struct(column, path, |fields| insert(fields, field, placement))
}

pub(super) fn remove(column: &mut DataType, path: &[String], if_exists: bool) -> Result<()> {
    let Some((name, parent)) = path.split_last() else { return Ok(()) };
    edit_struct(column, parent, |fields| match position(fields, name) {
        Err(_) if if_exists => Ok(()),
        Ok(_) if fields.len() == 1 => Err(Error::request(
            "DELTA_UNSUPPORTED_DROP_COLUMN",
            format!("`{name}` is its struct's only field. Drop the struct."),
        )),
        found => found.map(|at| drop(fields.remove(at))),
    })
}

pub(super) fn change(column: &mut DataType, path: &[String], change: &ColumnChange) -> Result<()> {
    let Some((name, parent)) = path.split_last() else { return Ok(()) };
    if let ColumnChange::Type(sql) = change {
        let new = Column { bounded_type: bounded_type(sql), ..Column::new(name, data_type(sql)) };
        check_unbounded(&new)?;
        return edit(column, path, |old| {
            check_widens(&new, &Column::new(name, old.clone()))?;
            *old = new.data_type.clone();
            Ok(())
        });
    }
    edit_struct(column, parent, |fields| {
        let at = position(fields, name)?;
        let mut field = fields.remove(at);
        let mut told = FieldChange::of(&field);
        match change {
            ColumnChange::Rename(new) => field.set_name(new),
            ColumnChange::Comment(comment) => {
                told = FieldChange { sets_comment: true, comment: comment.clone(), ..told }
            }
            ColumnChange::Nullable(true) => told.becomes_nullable = true,
            ColumnChange::Move(placement) => return insert(fields, field, Some(placement)),
            _ => {
                return Err(Error::unsupported(
                    "SET NOT NULL or a default for a field, rather than a CHECK constraint,",
                ));
            }
        }
        told.attach_to(&mut field);
        fields.insert(at, field);
        Ok(())
    })
}

fn check_unbounded(field: &Column) -> Result<()> {
    field
        .bounded_type
        .as_ref()
        .map_or(Ok(()), |_| Err(Error::unsupported("Giving a field CHAR or VARCHAR, rather than STRING,")))
}

fn insert(fields: &mut Vec<Field>, field: Field, placement: Option<&Placement>) -> Result<()> {
    let at = match placement {
        Some(Placement::First) => 0,
        Some(Placement::After(other)) => position(fields, other)? + 1,
        None => fields.len(),
    };
    fields.insert(at, field);
    Ok(())
}

fn position(fields: &[Field], name: &str) -> Result<usize> {
    fields.iter().position(|field| same_name(field.name(), name)).ok_or_else(|| {
        let nearest = suggestion(name, fields.iter().map(Field::name));
        Error::request("FIELD_NOT_FOUND", format!("The struct has no field `{name}`.{nearest}"))
    })
}

fn edit_struct(
    column: &mut DataType,
    path: &[String],
    apply: impl FnOnce(&mut Vec<Field>) -> Result<()>,
) -> Result<()> {
    edit(column, path, |part| {
        let mut fields = fields_of(part)?;
        apply(&mut fields)?;
        check_unique(fields.iter().map(|field| field.name().as_str()))?;
        *part = DataType::Struct(fields.into());
        Ok(())
    })
}

fn edit(part: &mut DataType, path: &[String], apply: impl FnOnce(&mut DataType) -> Result<()>) -> Result<()> {
    let Some((name, rest)) = path.split_first() else { return apply(part) };
    let edited = |inner: &DataType| {
        let mut inner = inner.clone();
        edit(&mut inner, rest, apply).map(|()| inner)
    };
    *part = match (&*part, map_parts(part)) {
        (DataType::List(element), _) if same_name(name, "element") => list_of(edited(element.data_type())?),
        (_, Some((key, value))) if same_name(name, "key") => map_of(edited(key)?, value.clone()),
        (_, Some((key, value))) if same_name(name, "value") => map_of(key.clone(), edited(value)?),
        _ => {
            let mut fields = fields_of(part)?;
            let at = position(&fields, name)?;
            let inner = edited(fields[at].data_type())?;
            fields[at].set_data_type(inner);
            DataType::Struct(Fields::from(fields))
        }
    };
    Ok(())
}

fn fields_of(part: &DataType) -> Result<Vec<Field>> {
    match part {
        DataType::Struct(fields) if !is_variant(part) => Ok(fields.iter().cloned().map(Arc::unwrap_or_clone).collect()),
        _ => {
            let message = format!(
                "{} has no fields. Those in an array are under `element`, and those in a map under `key` or `value`.",
                type_name(part)
            );
            Err(Error::request("FIELD_NOT_FOUND", message))
        }
    }
}
