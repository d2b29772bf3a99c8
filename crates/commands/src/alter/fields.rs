//! Adds, drops and changes the fields within a column.
//!
//! A path leads from a column's type through structs by their fields' names, through arrays by `element`, and through
//! maps by `key` and `value`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use inlet_binder::assign::check_unique;
use inlet_error::{Error, Result, suggestion};
use inlet_functions::{bounded_type, data_type};
use inlet_plan::{ColumnChange, Placement};
use inlet_table::{Column, FieldNote, added_field, rename_field};
use inlet_values::{list_of, map_of, map_parts, same_name, type_name};
use inlet_variant::is_variant;

use super::columns::check_widens;

/// `parent` leads to a struct.
pub(super) fn add(column: &mut Column, parent: &[String], new: &Column, placement: Option<&Placement>) -> Result<()> {
    check_unbounded(new)?;
    let field = added_field(Field::new(&new.name, new.data_type.clone(), true));
    let mut path = edit_struct(&mut column.data_type, parent, |fields| insert(fields, field, placement))?;
    path.push(new.name.clone());
    let inner = new.field_notes.iter().map(|note| FieldNote { path: [&path[..], &note.path].concat(), ..note.clone() });
    column.field_notes.extend(inner);
    column.field_notes.push(FieldNote { path, is_required: false, comment: new.comment.clone() });
    Ok(())
}

pub(super) fn remove(column: &mut Column, path: &[String], if_exists: bool) -> Result<()> {
    let Some((name, parent)) = path.split_last() else { return Ok(()) };
    let path = match spelt(column, path) {
        Err(_) if if_exists => return Ok(()),
        found => found?,
    };
    column.field_notes.retain(|note| !note.path.starts_with(&path));
    let remove = |fields: &mut Vec<Field>| {
        fields.remove(position(fields, name)?);
        let message = format!("`{name}` is its struct's only field. Drop the struct.");
        if fields.is_empty() { Err(Error::request("DELTA_UNSUPPORTED_DROP_COLUMN", message)) } else { Ok(()) }
    };
    edit_struct(&mut column.data_type, parent, remove).map(drop)
}

pub(super) fn change(column: &mut Column, path: &[String], change: &ColumnChange) -> Result<()> {
    let path = spelt(column, path)?;
    let Some((name, parent)) = path.split_last() else { return Ok(()) };
    let mut note = column.field_note(&path);
    match change {
        ColumnChange::Type(sql) => {
            let new = Column { bounded_type: bounded_type(sql), ..Column::new(name, data_type(sql)) };
            return widen(column, &path, new);
        }
        ColumnChange::Rename(new) => return rename(column, &path, new),
        ColumnChange::Move(placement) => {
            let move_field = |fields: &mut Vec<Field>| {
                let field = fields.remove(position(fields, name)?);
                insert(fields, field, Some(placement))
            };
            return edit_struct(&mut column.data_type, parent, move_field).map(drop);
        }
        ColumnChange::Comment(comment) => note.comment.clone_from(comment),
        ColumnChange::Nullable(true) => note.is_required = false,
        _ => return Err(Error::unsupported("SET NOT NULL or a default for a field, rather than a CHECK constraint,")),
    }
    edit_struct(&mut column.data_type, parent, |_| Ok(()))?;
    column.field_notes.retain(|other| other.path != path);
    column.field_notes.push(note);
    Ok(())
}

fn widen(column: &mut Column, path: &[String], new: Column) -> Result<()> {
    check_unbounded(&new)?;
    let widen = |old: &mut DataType| {
        check_widens(&new, &Column::new(&new.name, old.clone()))?;
        *old = new.data_type;
        Ok(())
    };
    edit(&mut column.data_type, path, widen).map(drop)
}

fn rename(column: &mut Column, path: &[String], new: &str) -> Result<()> {
    let Some((name, parent)) = path.split_last() else { return Ok(()) };
    for note in column.field_notes.iter_mut().filter(|note| note.path.starts_with(path)) {
        new.clone_into(&mut note.path[parent.len()]);
    }
    let rename = |fields: &mut Vec<Field>| position(fields, name).map(|at| rename_field(&mut fields[at], new));
    edit_struct(&mut column.data_type, parent, rename).map(drop)
}

/// The path as the column spells it.
fn spelt(column: &Column, path: &[String]) -> Result<Vec<String>> {
    edit(&mut column.data_type.clone(), path, |_| Ok(()))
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
) -> Result<Vec<String>> {
    edit(column, path, |part| {
        let mut fields = fields_of(part)?;
        apply(&mut fields)?;
        check_unique(fields.iter().map(|field| field.name().as_str()))?;
        *part = DataType::Struct(fields.into());
        Ok(())
    })
}

/// Changes the part at a path, and gives the path as the type spells it.
fn edit(part: &mut DataType, path: &[String], apply: impl FnOnce(&mut DataType) -> Result<()>) -> Result<Vec<String>> {
    let Some((name, rest)) = path.split_first() else { return apply(part).map(|()| Vec::new()) };
    let mut spelt = vec![name.to_lowercase()];
    let edited = |inner: &DataType| {
        let mut inner = inner.clone();
        spelt.extend(edit(&mut inner, rest, apply)?);
        Ok::<_, Error>(inner)
    };
    *part = match (&*part, map_parts(part)) {
        (DataType::List(element), _) if same_name(name, "element") => list_of(edited(element.data_type())?),
        (_, Some((key, _))) if same_name(name, "key") => {
            let new = edited(key)?;
            // Keys that differ must go on differing, and Iceberg allows them no change at all.
            if new != *key {
                return Err(Error::unsupported("Changing the keys of a map"));
            }
            part.clone()
        }
        (_, Some((key, value))) if same_name(name, "value") => map_of(key.clone(), edited(value)?),
        _ => {
            let mut fields = fields_of(part)?;
            let at = position(&fields, name)?;
            let inner = edited(fields[at].data_type())?;
            fields[at].set_data_type(inner);
            spelt[0].clone_from(fields[at].name());
            DataType::Struct(fields.into())
        }
    };
    Ok(spelt)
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
