//! Generators. Each gives an array of structs, and the planner makes a row of each struct.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, StringArray, StructArray};
use arrow::datatypes::{DataType, Field, Fields};
use inlet_error::{Error, Result};
use inlet_values::list_of;
use inlet_variant::{Encoded, Variant, VariantColumn, Variants, variant_type};

use super::MANY;
use super::lists::{as_lists, element_type, gather, with_values};
use crate::call::Call;
use crate::call::Want::Type;
use crate::cast::compacted;
use crate::coerce::{map_parts, mismatch};
use crate::{CastMode, Function, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::generator("explode explode_outer", 1..=1, |call| explode(call, false)),
    Function::generator("posexplode posexplode_outer", 1..=1, |call| explode(call, true)),
    Function::generator("inline inline_outer", 1..=1, |mut call| match element_type(&mut call, 0)? {
        DataType::Struct(_) => Ok(call.args.remove(0)),
        _ => Err(mismatch("`inline` needs an array of structs.")),
    }),
    Function::generator("variant_explode variant_explode_outer", 1..=1, explode_variant),
    Function::generator("json_tuple", 2..=MANY, |call| {
        let field = |(at, key): (usize, &Typed)| {
            Ok([
                format!("c{at}").as_str().into(),
                call.rules.call("(json_member)", vec![call.args[0].clone(), key.clone()])?,
            ])
        };
        let fields = call.args[1..].iter().enumerate().map(field).collect::<Result<Vec<_>>>()?;
        call.rules.call("array", vec![call.rules.call("named_struct", fields.concat())?])
    }),
    Function::generator("stack", 2..=MANY, stack),
];

fn record(columns: Vec<(&str, DataType)>) -> Fields {
    columns.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

fn explode(mut call: Call<'_>, has_position: bool) -> Result<Typed> {
    let mut columns = match map_parts(call.type_of(0)) {
        Some((key, value)) => vec![("key", key.clone()), ("value", value.clone())],
        None => vec![("col", element_type(&mut call, 0)?)],
    };
    columns.splice(..0, has_position.then_some(("pos", DataType::Int32)));
    let fields = record(columns);
    call.arrays(list_of(DataType::Struct(fields.clone())), false, move |arguments, rows| {
        let lists = as_lists(&compacted(&arguments[0])?);
        let mut columns = match arguments[0].data_type() {
            DataType::Map(..) => arrow::array::AsArray::as_struct(lists.values()).columns().to_vec(),
            _ => vec![Arc::clone(lists.values())],
        };
        columns.splice(
            ..0,
            has_position.then(|| {
                Arc::new((0..rows).flat_map(|row| 0..lists.value_length(row)).collect::<Int32Array>()) as ArrayRef
            }),
        );
        with_values(&lists, Arc::new(StructArray::try_new(fields.clone(), columns, None)?))
    })
}

fn explode_variant(call: Call<'_>) -> Result<Typed> {
    let fields = record(vec![("pos", DataType::Int32), ("key", DataType::Utf8), ("value", variant_type())]);
    call.wanting(&[Type(variant_type())])?.arrays(
        list_of(DataType::Struct(fields.clone())),
        false,
        move |arguments, rows| {
            let variants = Variants::new(&arguments[0])?;
            let mut positions = Vec::new();
            let mut keys = Vec::new();
            let mut values = VariantColumn::default();
            let mut ranges = Vec::new();
            for row in 0..rows {
                let parts: Vec<_> = match variants.get(row)? {
                    Some(Variant::List(list)) => list.iter().map(|value| (None, value)).collect(),
                    Some(Variant::Object(object)) => object.iter().map(|(key, value)| (Some(key), value)).collect(),
                    _ => Vec::new(),
                };
                ranges.push(keys.len()..keys.len() + parts.len());
                for (position, (key, value)) in parts.into_iter().enumerate() {
                    positions.push(position as i32);
                    keys.push(key);
                    values.push(Some(Encoded::new(value)));
                }
            }
            let columns: Vec<ArrayRef> =
                vec![Arc::new(Int32Array::from(positions)), Arc::new(StringArray::from(keys)), values.finish()?];
            gather(&(Arc::new(StructArray::try_new(fields.clone(), columns, None)?) as ArrayRef), rows, |row| {
                Ok(Some(ranges[row].clone()))
            })
        },
    )
}

/// Deals the values out into a number of rows, and pads the last with NULLs.
fn stack(mut call: Call<'_>) -> Result<Typed> {
    let count = call
        .rules
        .cast(call.args.remove(0), &DataType::Int64, CastMode::Implicit)?
        .constant("The number of rows of `stack`")?;
    let rows = i64::try_from(count)
        .ok()
        .and_then(|rows| usize::try_from(rows).ok())
        .filter(|rows| (1..=call.args.len().max(1000)).contains(rows));
    let rows = rows.ok_or_else(|| {
        Error::request("INVALID_PARAMETER_VALUE", "`stack` needs a positive number of rows, and values for them.")
    })?;
    let width = call.args.len().div_ceil(rows);
    call.args.resize(rows * width, Typed::null(&DataType::Null)?);
    let named = |values: &[Typed]| {
        values.iter().enumerate().flat_map(|(at, value)| [format!("col{at}").as_str().into(), value.clone()]).collect()
    };
    call.rules.call(
        "array",
        call.args.chunks(width).map(|values| call.rules.call("named_struct", named(values))).collect::<Result<_>>()?,
    )
}
