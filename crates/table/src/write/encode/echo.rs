//! Snappy for plain values that looks for nothing but what a value repeats of the one before.
//!
//! For ids, times and paths that is nearly all that a search would find, at a fraction of its cost. It serves tables
//! whose readers may lack the delta encodings.

use parquet::basic::Type;

use super::bits;
use super::values::{Strings, Values};

const LONGEST_COPY: usize = 64;
const SHORTEST_COPY: usize = 4;

pub(super) fn applies_to(values: &Values) -> bool {
    matches!(values, Values::Numbers(Type::INT64, _) | Values::Strings(_))
}

/// `levels` and then the plain encoding of `values`, as one Snappy block.
pub(super) fn compress(levels: &[u8], values: &Values) -> Vec<u8> {
    let length = levels.len() + values.plain_length();
    let mut out = Vec::with_capacity(length + 2 * values.len() + 128);
    bits::varint(length as u64, &mut out);
    literal(levels, 0, levels.len(), &mut out);
    match values {
        Values::Numbers(_, numbers) => longs(numbers, &mut out),
        Values::Strings(values) => strings(values, &mut out),
    }
    out
}

/// The low bytes that changed are a literal, and the high ones a copy from eight bytes back.
fn longs(numbers: &[i64], out: &mut Vec<u8>) {
    let mut before = numbers.first().map_or(0, |first| !first);
    for number in numbers {
        let changes = (number ^ std::mem::replace(&mut before, *number)) as u64 | 1;
        let (same, bytes) = (changes.leading_zeros() as usize / 8, number.to_le_bytes());
        if same < SHORTEST_COPY {
            literal(&bytes, 0, 8, out);
            continue;
        }
        let (changed, end) = (8 - same, out.len() + 8 - same + 3);
        let copy = 1 | (same as u64 - 4) << 2 | 8 << 8;
        let low = *number as u64 & ((1 << (8 * changed)) - 1);
        out.extend_from_slice(&((changed as u64 - 1) << 2 | low << 8 | copy << (8 * changed + 8)).to_le_bytes());
        out.truncate(end);
    }
}

fn strings(strings: &Strings, out: &mut Vec<u8>) {
    let (bytes, mut before) = (strings.bytes.as_slice(), None);
    for ((start, length), shared) in strings.spans().zip(strings.shared()) {
        let earlier = before.replace(length).filter(|earlier| earlier + 4 <= usize::from(u16::MAX));
        let shared = if earlier.is_some() { (*shared as usize).min(LONGEST_COPY - 4) } else { 0 };
        let mut copied = shared;
        if earlier == Some(length) {
            copied += 4;
        } else {
            out.push(3 << 2);
            out.extend_from_slice(&(length as u32).to_le_bytes());
        }
        if copied > 0 {
            let [low, high] = (earlier.unwrap_or(0) as u16 + 4).to_le_bytes();
            out.extend_from_slice(&[(copied as u8 - 1) << 2 | 2, low, high]);
        }
        literal(bytes, start + shared, length - shared, out);
    }
}

#[inline(always)]
fn literal(bytes: &[u8], start: usize, length: usize, out: &mut Vec<u8>) {
    match length {
        0 => return,
        1..=60 => out.push((length as u8 - 1) << 2),
        61..=256 => out.extend_from_slice(&[60 << 2, (length - 1) as u8]),
        _ => out.extend([63 << 2].into_iter().chain((length as u32 - 1).to_le_bytes())),
    }
    inlet_values::append(out, bytes, start, length);
}
