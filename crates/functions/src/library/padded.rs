//! The functions on arrays that fill gaps with NULL.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StructArray, UInt32Array, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Int32Type};
use inlet_error::Result;
use inlet_values::{list_of, type_name};

use super::array::{MAX_ELEMENTS, with_value};
use super::lists::{gather, pooled, range};
use crate::call::{Call, invalid_argument};
use crate::coerce::mismatch;
use crate::row::any_null;
use crate::{CastMode, Function, Typed};

pub(super) const FUNCTIONS: &[Function] =
    &[Function::scalar("array_insert", 3..=3, insert), Function::scalar("(arrays_zip)", 1..=1, zip)];

/// A position from the end counts from -1, which appends. One beyond either end pads with NULL.
fn insert(mut call: Call<'_>) -> Result<Typed> {
    let position = call.rules.cast(call.args.remove(1), &DataType::Int32, CastMode::Implicit)?;
    let mut call = with_value(call)?;
    call.args.push(position);
    let result = call.type_of(0).clone();
    call.arrays(result, true, |arguments, rows| {
        let lists = arguments[0].as_list::<i32>();
        let (values, starts) = pooled(&[lists.values(), &arguments[1], &new_null_array(arguments[1].data_type(), 1)])?;
        let positions = arguments[2].as_primitive::<Int32Type>();
        gather(&values, rows, |row| {
            let position = i64::from(positions.value(row));
            if lists.is_null(row) || positions.is_null(row) {
                return Ok(None);
            } else if position == 0 || position.abs() > MAX_ELEMENTS {
                return Err(invalid_argument("array_insert", format_args!("there can be no element {position}")));
            }
            let mut elements: Vec<_> = range(lists, row).collect();
            let before = position.unsigned_abs() as usize - 1;
            let turn = if position < 0 { <[usize]>::reverse } else { |_: &mut [usize]| () };
            turn(&mut elements);
            elements.resize(elements.len().max(before), starts[2]);
            elements.insert(before, starts[1] + row);
            turn(&mut elements);
            Ok(Some(elements))
        })
    })
}

/// Makes an array of structs of a struct of arrays. The shorter ones are padded with NULL.
fn zip(call: Call<'_>) -> Result<Typed> {
    let element = |field: &FieldRef| match field.data_type() {
        DataType::List(element) => Ok(Field::new(field.name(), element.data_type().clone(), true)),
        other => Err(mismatch(format!("`arrays_zip` needs arrays, not {}.", type_name(other)))),
    };
    let DataType::Struct(arrays) = call.type_of(0) else { return Err(mismatch("`arrays_zip` needs arrays.")) };
    let fields = arrays.iter().map(element).collect::<Result<Fields>>()?;
    call.arrays(list_of(DataType::Struct(fields.clone())), false, move |arguments, rows| {
        let columns = arguments[0].as_struct().columns();
        let nulls = any_null(columns, rows);
        let longest = |row| columns.iter().map(|lists| range(lists.as_list(), row).len()).max().unwrap_or_default();
        let lengths: Vec<_> = (0..rows).map(longest).collect();
        let padded = |lists: &ArrayRef| {
            let lists = lists.as_list::<i32>();
            let of_row = |row: usize| {
                range(lists, row).map(|at| Some(at as u32)).chain(std::iter::repeat(None)).take(lengths[row])
            };
            take(lists.values(), &(0..rows).flat_map(of_row).collect::<UInt32Array>(), None)
        };
        let structs =
            StructArray::try_new(fields.clone(), columns.iter().map(padded).collect::<Result<_, _>>()?, None)?;
        let element = Arc::new(Field::new_list_field(structs.data_type().clone(), true));
        Ok(Arc::new(ListArray::try_new(element, OffsetBuffer::from_lengths(lengths), Arc::new(structs), nulls)?))
    })
}
