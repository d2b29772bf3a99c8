//! What the string functions do when all their strings are BINARY.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use inlet_error::Result;

use super::string::{check_length, span};
use crate::Typed;
use crate::call::Want::{Bool, Bytes, Int, Text};
use crate::call::{Call, Shared};

/// Whether each of these arguments is a BINARY, or is left out.
pub(super) fn are_binary(call: &Call<'_>, positions: &[usize]) -> bool {
    positions.iter().filter_map(|at| call.args.get(*at)).all(|argument| argument.data_type == DataType::Binary)
}

pub(super) fn pad(call: Call<'_>, is_left: bool) -> Result<Typed> {
    call.or(2, ScalarValue::Binary(Some(vec![0]))).write(&[Bytes, Int, Bytes], move |row, out: &mut Vec<u8>| {
        let length = row.whole(1).max(0) as usize;
        let kept = &row.bytes(0)[..length.min(row.bytes(0).len())];
        let padding = row.bytes(2).iter().cycle().take(length - kept.len());
        check_length(length).map(|()| match is_left {
            true => out.extend(padding.chain(kept)),
            false => out.extend(kept.iter().chain(padding)),
        })
    })
}

pub(super) fn overlay(call: Call<'_>) -> Result<Typed> {
    call.or(3, -1).write(&[Bytes, Bytes, Int], |row, out: &mut Vec<u8>| {
        let bytes = row.bytes(0);
        let replaced = if row.whole(3) >= 0 { row.whole(3) } else { row.bytes(1).len() as i64 };
        out.extend_from_slice(&bytes[span(bytes.len(), 1, row.whole(2) - 1)]);
        out.extend_from_slice(row.bytes(1));
        out.extend_from_slice(&bytes[span(bytes.len(), row.whole(2) + replaced, i32::MAX.into())]);
    })
}

/// Tests two strings, or two BINARY values, by their bytes.
pub(super) fn test(call: Call<'_>, holds: impl Fn(&[u8], &[u8]) -> bool + Shared) -> Result<Typed> {
    let want = if are_binary(&call, &[0, 1]) { Bytes } else { Text };
    call.map(&[want], Bool, move |row| holds(row.bytes(0), row.bytes(1)))
}
