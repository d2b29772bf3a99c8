//! Orders keys by numbers that are made of their first bytes, leaving out those in which all keys agree.

use arrow::row::Rows;

/// How far into a key to look for bytes that differ.
const WINDOW: usize = 64;

/// The numbers of the rows in the order of their keys, and of their own where those are equal.
pub(super) fn sorted(keys: &Rows) -> Vec<u32> {
    let (varying, is_cut) = varying_positions(keys);
    match varying.len() {
        ..=4 if !is_cut => sorted_by::<u64>(keys, &varying, true),
        length => sorted_by::<u128>(keys, &varying[..length.min(12)], length <= 12 && !is_cut),
    }
}

/// No key is the start of another, so zeros after a short one change no order.
#[inline]
fn window(key: &[u8]) -> [u8; WINDOW] {
    let mut bytes = [0; WINDOW];
    let length = key.len().min(WINDOW);
    bytes[..length].copy_from_slice(&key[..length]);
    bytes
}

/// Where within the window any two keys differ, and whether some key is longer than it.
fn varying_positions(keys: &Rows) -> (Vec<usize>, bool) {
    let first = keys.iter().next().map_or([0; WINDOW], |key| window(key.data()));
    let mut differences = [0; WINDOW];
    let mut is_cut = false;
    for key in keys {
        let bytes = window(key.data());
        is_cut |= key.data().len() > WINDOW;
        for at in 0..WINDOW {
            differences[at] |= bytes[at] ^ first[at];
        }
    }
    ((0..WINDOW).filter(|at| differences[*at] != 0).collect(), is_cut)
}

/// A number with some bytes of a key above a row's own 32 bits.
trait Packed: Copy + Ord + From<u32> + std::ops::Shl<u32, Output = Self> + std::ops::BitOr<Output = Self> {
    fn row(self) -> u32;
    fn ties_with(self, other: Self) -> bool;
}

macro_rules! packed {
    ($($type:ty),*) => {
        $(impl Packed for $type {
            fn row(self) -> u32 {
                self as u32
            }

            fn ties_with(self, other: Self) -> bool {
                (self ^ other) >> 32 == 0
            }
        })*
    };
}

packed!(u64, u128);

/// `is_whole` says that keys differ nowhere but at these `positions`.
fn sorted_by<P: Packed>(keys: &Rows, positions: &[usize], is_whole: bool) -> Vec<u32> {
    let pack = |(row, key): (u32, arrow::row::Row<'_>)| {
        let byte = |at: &usize| P::from(key.data().get(*at).copied().unwrap_or(0).into());
        positions.iter().fold(P::from(0), |number, at| number << 8 | byte(at)) << 32 | P::from(row)
    };
    let mut packed = Vec::with_capacity(keys.num_rows());
    packed.extend((0..).zip(keys).map(pack));
    packed.sort_unstable();
    if !is_whole {
        for ties in packed.chunk_by_mut(|a, b| a.ties_with(*b)).filter(|ties| ties.len() > 1) {
            ties.sort_by_key(|number| keys.row(number.row() as usize));
        }
    }
    packed.into_iter().map(P::row).collect()
}
