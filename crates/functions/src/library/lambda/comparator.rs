//! `array_sort` with a comparator.
//!
//! It is a merge sort in which all the merges of all the rows advance together, so that the lambda is given many pairs at
//! a time. A comparator that contradicts itself still leaves each element in the result once.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Int32Type};
use inlet_error::{Error, Result};
use inlet_values::list_of;

use super::Body;
use crate::Typed;
use crate::call::Call;
use crate::cast::compacted;
use crate::coerce::mismatch;
use crate::library::lists::{element_type, range, with_values};

/// What is left of two sorted runs, and where the next of their elements goes.
struct Merge {
    row: u32,
    runs: [Range<usize>; 2],
    next: usize,
}

pub(super) fn sort(mut call: Call<'_>) -> Result<Typed> {
    let element = element_type(&mut call, 0)?;
    let comparator = Body::bind(&mut call, 0, &[element.clone(), element.clone()], None)?;
    if comparator.result != DataType::Int32 {
        return Err(mismatch("The comparator of `array_sort` must give an INT."));
    }
    call.arrays(list_of(element), true, move |arguments, rows| {
        let lists = compacted(&arguments[0])?;
        let lists = lists.as_list::<i32>();
        let longest = (0..rows).map(|row| range(lists, row).len()).max().unwrap_or(0);
        let mut order: Vec<_> = (0..lists.values().len() as u32).collect();
        for width in (0..).map(|level| 1 << level).take_while(|width| *width < longest) {
            order = merged(lists, &order, width, &comparator, arguments)?;
        }
        with_values(lists, take(lists.values(), &UInt32Array::from(order), None)?)
    })
}

/// The order once each two sorted runs of `width` elements are one.
fn merged(
    lists: &ListArray,
    order: &[u32],
    width: usize,
    comparator: &Body,
    arguments: &[ArrayRef],
) -> Result<Vec<u32>> {
    let merges_of = |row: usize| {
        let end = range(lists, row).end;
        range(lists, row).step_by(2 * width).filter(move |start| start + width < end).map(move |start| Merge {
            row: row as u32,
            runs: [start..start + width, start + width..end.min(start + 2 * width)],
            next: start,
        })
    };
    let mut merges: Vec<_> = (0..lists.len()).flat_map(merges_of).collect();
    let mut result = order.to_vec();
    while !merges.is_empty() {
        let heads = |side: usize| {
            let positions: UInt32Array = merges.iter().map(|merge| order[merge.runs[side].start]).collect();
            take(lists.values(), &positions, None)
        };
        let owners = merges.iter().map(|merge| merge.row).collect();
        // Like Java's sort, it asks whether the later element is the lesser.
        let signs = comparator.evaluate(&[heads(1)?, heads(0)?], arguments, &owners)?;
        if signs.null_count() > 0 {
            return Err(Error::data("COMPARATOR_RETURNS_NULL", "The comparator of `array_sort` gave NULL."));
        }
        for (merge, sign) in merges.iter_mut().zip(signs.as_primitive::<Int32Type>().values()) {
            merge.advance(usize::from(*sign < 0), order, &mut result);
        }
        merges.retain(|merge| merge.runs.iter().all(|run| !run.is_empty()));
    }
    Ok(result)
}

impl Merge {
    /// Takes the head of one run, and all of the other if that was its last.
    fn advance(&mut self, side: usize, order: &[u32], result: &mut [u32]) {
        let head = self.runs[side].next();
        let rest = if self.runs[side].is_empty() { self.runs[1 - side].clone() } else { 0..0 };
        for at in head.into_iter().chain(rest) {
            result[self.next] = order[at];
            self.next += 1;
        }
    }
}
