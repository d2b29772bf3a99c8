//! The functions that give a changed VARIANT.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use inlet_error::{Kind, Result};
use inlet_variant::{Draft, Edit, Path, Variant, VariantColumn, Variants, is_variant, variant_type};

use crate::call::Want::{Same, Text, Type};
use crate::call::{Call, Shared};
use crate::library::MANY;
use crate::{CastMode, Function, Typed};

pub(in crate::library) const FUNCTIONS: &[Function] = &[
    Function::scalar("variant_set try_variant_set", 3..=4, |mut call| match take_flag(&mut call, 3)? {
        Some(true) => with_value(call, Edit::Set),
        Some(false) => with_value(call, Edit::Replace),
        None => Typed::null(&variant_type()),
    }),
    Function::scalar("variant_insert try_variant_insert", 3..=3, |call| with_value(call, Edit::Insert)),
    Function::scalar("variant_array_append try_variant_array_append", 3..=3, |call| with_value(call, Edit::Append)),
    Function::scalar("variant_delete", 2..=MANY, |call| {
        changed(call.wanting(&[Type(variant_type()), Text])?, |mut draft, arguments, row| {
            for paths in arguments[1..].iter().filter(|paths| paths.is_valid(row)) {
                draft.edit(&Path::parse(paths.as_string::<i32>().value(row))?, Edit::Delete, Variant::Null)?;
            }
            Ok(Some(draft))
        })
    }),
    Function::scalar("variant_strip_nulls", 1..=2, |mut call| {
        let in_arrays = take_flag(&mut call, 1)?;
        changed(call.wanting(&[Type(variant_type())])?, move |mut draft, _, _| {
            Ok(in_arrays.map(|in_arrays| draft.strip_nulls(in_arrays)).map(|()| draft))
        })
    }),
];

/// Removes a last argument that is a constant boolean. It is true if it is left out.
fn take_flag(call: &mut Call<'_>, position: usize) -> Result<Option<bool>> {
    let flag = call.args.drain(position..).next().unwrap_or_else(|| true.into());
    let flag = call.rules.cast(flag, &DataType::Boolean, CastMode::Implicit)?;
    let flag = flag.constant(&format!("The last argument of `{}`", call.name))?;
    call.capture(lit(flag.clone()));
    Ok(if let ScalarValue::Boolean(flag) = flag { flag } else { None })
}

/// The arguments are a variant, a path and a value.
fn with_value(mut call: Call<'_>, edit: Edit) -> Result<Typed> {
    let value = call.args.remove(2);
    call.args.push(match value.data_type.is_nested() && !is_variant(&value.data_type) {
        true => call.rules.call("to_variant_object", vec![value])?,
        false => call.rules.cast(value, &variant_type(), CastMode::Explicit)?,
    });
    changed(call.wanting(&[Type(variant_type()), Text, Same])?, move |mut draft, arguments, row| {
        let value = Variants::new(&arguments[2])?.get(row)?;
        let Some(value) = value.filter(|_| arguments[1].is_valid(row)) else { return Ok(None) };
        draft.edit(&Path::parse(arguments[1].as_string::<i32>().value(row))?, edit, value)?;
        Ok(Some(draft))
    })
}

/// The first argument, as `change` leaves it in each row.
fn changed(
    call: Call<'_>,
    change: impl for<'a> Fn(Draft<'a>, &'a [ArrayRef], usize) -> Result<Option<Draft<'a>>> + Shared,
) -> Result<Typed> {
    let is_lenient = call.is_lenient();
    call.arrays(variant_type(), true, move |arguments, rows| {
        let variants = Variants::new(&arguments[0])?;
        let changed = |row| match variants.get(row)?.map(|value| change(Draft::Whole(value), arguments, row)) {
            Some(Err(error)) if is_lenient && error.kind() == Kind::Data => Ok(None),
            outcome => outcome.transpose()?.flatten().map(Draft::finish).transpose(),
        };
        (0..rows).map(changed).collect::<Result<VariantColumn>>()?.finish()
    })
}
