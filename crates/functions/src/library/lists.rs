//! What the functions on arrays and maps share: they choose elements by position, and Arrow copies them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, concat, take};
use arrow::datatypes::{DataType, Field};
use arrow::row::{RowConverter, Rows, SortField};
use inlet_error::{Error, Result};
use inlet_values::{Printer, list_of, map_of, type_name};

use super::zero::with_one_zero;
use crate::call::Call;
use crate::coerce::mismatch;
use crate::output::{Output, offset};

/// Where a row's elements are among the list's values.
#[inline]
pub(super) fn range(lists: &ListArray, row: usize) -> Range<usize> {
    lists.offsets()[row] as usize..lists.offsets()[row + 1] as usize
}

/// An array as it is, or a map as an array of its entries.
pub(super) fn as_lists(array: &ArrayRef) -> ListArray {
    match array.as_map_opt() {
        Some(maps) => {
            let entries = Arc::new(Field::new_list_field(maps.entries().data_type().clone(), true));
            ListArray::new(entries, maps.offsets().clone(), Arc::new(maps.entries().clone()), maps.nulls().cloned())
        }
        None => array.as_list().clone(),
    }
}

/// The type of the elements of an argument that must be an array. A bare NULL becomes an array of nothing.
pub(super) fn element_type(call: &mut Call<'_>, argument: usize) -> Result<DataType> {
    match call.type_of(argument) {
        DataType::List(element) => Ok(element.data_type().clone()),
        DataType::Null => {
            call.args[argument] = crate::Typed::null(&list_of(DataType::Null))?;
            Ok(DataType::Null)
        }
        other => Err(mismatch(format!(
            "Argument {} of `{}` must be an array, not {}.",
            argument + 1,
            call.name,
            type_name(other)
        ))),
    }
}

/// Several arrays of one type as one, with where each starts.
pub(super) fn pooled(parts: &[&ArrayRef]) -> Result<(ArrayRef, Vec<usize>)> {
    let starts = parts.iter().scan(0, |next, part| Some(std::mem::replace(next, *next + part.len()))).collect();
    Ok((concat(&parts.iter().map(|part| part.as_ref()).collect::<Vec<_>>())?, starts))
}

/// Bytes that compare as the values do, NULL first.
pub(super) fn keys(values: &ArrayRef) -> Result<Rows> {
    let field =
        SortField::new_with_options(values.data_type().clone(), SortOptions { descending: false, nulls_first: true });
    Ok(RowConverter::new(vec![field])?.convert_columns(&[with_one_zero(values)?])?)
}

pub(super) fn is_null(values: &ArrayRef, at: usize) -> bool {
    values.is_null(at) || *values.data_type() == DataType::Null
}

/// One of `values` for each row, or NULL.
#[inline]
pub(super) fn pick(
    values: &ArrayRef,
    rows: usize,
    mut choose: impl FnMut(usize) -> Result<Option<usize>>,
) -> Result<ArrayRef> {
    let chosen = Output::new(rows, None).values(&DataType::Int32, &mut choose)?;
    Ok(take(values, &chosen, None)?)
}

/// A list of `values` for each row, or NULL.
#[inline]
pub(super) fn gather<I: IntoIterator<Item = usize>>(
    values: &ArrayRef,
    rows: usize,
    mut choose: impl FnMut(usize) -> Result<Option<I>>,
) -> Result<ArrayRef> {
    let mut chosen = Vec::with_capacity(values.len());
    let mut offsets = vec![0; rows + 1];
    let mut present = vec![false; rows];
    for row in 0..rows {
        if let Some(list) = choose(row)? {
            chosen.extend(list.into_iter().map(|at| at as u32));
            present[row] = true;
        }
        offsets[row + 1] = offset(chosen.len())?;
    }
    Ok(Arc::new(ListArray::try_new(
        Arc::new(Field::new_list_field(values.data_type().clone(), true)),
        OffsetBuffer::new(offsets.into()),
        take(values, &UInt32Array::from(chosen), None)?,
        present.contains(&false).then(|| present.into()),
    )?))
}

/// The same lists with other elements.
pub(super) fn with_values(lists: &ListArray, values: ArrayRef) -> Result<ArrayRef> {
    Ok(Arc::new(ListArray::try_new(
        Arc::new(Field::new_list_field(values.data_type().clone(), true)),
        lists.offsets().clone(),
        values,
        lists.nulls().cloned(),
    )?))
}

/// Maps shaped like `lists`, which must hold only their rows' values. A key may be neither NULL nor repeated.
pub(super) fn to_maps(lists: &ListArray, map_keys: ArrayRef, values: ArrayRef) -> Result<ArrayRef> {
    if map_keys.logical_null_count() > 0 {
        return Err(Error::data("NULL_MAP_KEY", "A map's key cannot be NULL."));
    }
    let encoded = keys(&map_keys)?;
    let mut seen = foldhash::HashSet::default();
    for row in 0..lists.len() {
        seen.clear();
        if let Some(repeated) = range(lists, row).find(|at| !seen.insert(encoded.row(*at))) {
            let key = Printer::default().text(&map_keys, repeated)?.unwrap_or_default();
            return Err(Error::data("DUPLICATED_MAP_KEY", format!("The key {key} is in a map twice.")));
        }
    }
    let DataType::Map(entries, _) = map_of(map_keys.data_type().clone(), values.data_type().clone()) else {
        return Err(Error::internal("not a map"));
    };
    let DataType::Struct(parts) = entries.data_type().clone() else { return Err(Error::internal("not a map")) };
    Ok(Arc::new(MapArray::try_new(
        entries,
        lists.offsets().clone(),
        StructArray::try_new(parts, vec![map_keys, values], None)?,
        lists.nulls().cloned(),
        false,
    )?))
}
