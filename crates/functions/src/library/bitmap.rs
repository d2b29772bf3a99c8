//! Bitmaps, by which distinct whole numbers are counted a bucket at a time.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Int64Type};
use inlet_error::{Error, Result};

use super::lists::range;
use super::statistics::over_all_values;
use crate::call::Call;
use crate::call::Want::{Bytes, Long};
use crate::output::Output;
use crate::{Function, Typed};

const BYTES: usize = 4096;
const BITS: i64 = 8 * BYTES as i64;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("bitmap_bit_position", 1..=1, |call| {
        let offset = |value: i64| if value > 0 { value - 1 } else { value.wrapping_neg() };
        call.map(&[Long], Long, move |row| offset(row.whole(0)) % BITS)
    }),
    Function::scalar("bitmap_bucket_number", 1..=1, |call| {
        let bucket = |value: i64| if value > 0 { 1 + (value - 1) / BITS } else { value / BITS };
        call.map(&[Long], Long, move |row| bucket(row.whole(0)))
    }),
    Function::scalar("bitmap_count", 1..=1, |call| {
        call.map(&[Bytes], Long, |row| row.bytes(0).iter().map(|byte| i64::from(byte.count_ones())).sum::<i64>())
    }),
    Function::aggregate("bitmap_construct_agg", 1..=1, |mut call| {
        call.aggregation.distinct = true;
        fold(call.wanting(&[Long])?, 0, |bitmap, positions, at| match positions.as_primitive::<Int64Type>().value(at) {
            position @ 0..BITS => {
                bitmap[position as usize / 8] |= 1 << (position % 8);
                Ok(())
            }
            position => {
                Err(Error::data("INVALID_BITMAP_POSITION", format!("A bitmap of {BITS} bits has no bit {position}.")))
            }
        })
    }),
    Function::aggregate("bitmap_or_agg", 1..=1, |call| combine(call, 0, |a, b| a | b)),
    Function::aggregate("bitmap_and_agg", 1..=1, |call| combine(call, u8::MAX, |a, b| a & b)),
];

/// A bitmap that is too short is padded with zeros.
fn combine(call: Call<'_>, start: u8, operator: fn(u8, u8) -> u8) -> Result<Typed> {
    fold(call.wanting(&[Bytes])?, start, move |bitmap, others, at| {
        let other = others.as_binary::<i32>().value(at).iter().chain(std::iter::repeat(&0));
        bitmap.iter_mut().zip(other).for_each(|(byte, other)| *byte = operator(*byte, *other));
        Ok(())
    })
}

/// A bitmap whose bytes are all `start`, once `add` has been given each of a group's values.
fn fold(
    call: Call<'_>,
    start: u8,
    add: impl Fn(&mut [u8], &dyn Array, usize) -> Result<()> + Send + Sync + 'static,
) -> Result<Typed> {
    over_all_values(call)?.arrays(DataType::Binary, true, move |arguments, rows| {
        let groups = arguments[0].as_list::<i32>();
        Output::new(rows, None).written(|row, out: &mut Vec<u8>| {
            let first = out.len();
            out.resize(first + BYTES, start);
            range(groups, row).try_for_each(|at| add(&mut out[first..], groups.values(), at))
        })
    })
}
