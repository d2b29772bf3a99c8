//! Parquet's encodings of integers, for the reader here and for the writer of tables.

use arrow::buffer::NullBuffer;
use inlet_json::sixteen;

fn varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn zigzag(value: i64, out: &mut Vec<u8>) {
    varint(((value << 1) ^ (value >> 63)) as u64, out);
}

/// Appends the low `width` bits of each value, which has no others. The width is at most 56, or else 64.
#[inline]
pub fn pack(values: impl ExactSizeIterator<Item = u64>, width: usize, out: &mut Vec<u8>) {
    if width == 64 {
        return out.extend(values.flat_map(u64::to_le_bytes));
    }
    let start = out.len();
    let length = (values.len() * width).div_ceil(8);
    out.resize(start + length + 8, 0);
    let room = &mut out[start..];
    let mut at = 0;
    let mut pending = 0u64;
    let mut filled = 0;
    for value in values {
        pending |= value << filled;
        filled += width;
        room[at..at + 8].copy_from_slice(&pending.to_le_bytes());
        at += filled / 8;
        pending >>= filled & !7;
        filled &= 7;
    }
    out.truncate(start + length);
}

/// The definition levels of a column that is not nested, after their length. Arrow's validity bits are just those.
pub fn levels(nulls: Option<&NullBuffer>, rows: usize, out: &mut Vec<u8>) {
    let mut run = Vec::new();
    match nulls.filter(|nulls| (1..rows).contains(&nulls.null_count())) {
        Some(nulls) => {
            varint((rows.div_ceil(8) as u64) << 1 | 1, &mut run);
            run.extend_from_slice(&nulls.inner().sliced()[..rows.div_ceil(8)]);
        }
        None => {
            varint((rows as u64) << 1, &mut run);
            run.push(u8::from(nulls.is_none_or(|nulls| nulls.null_count() == 0)));
        }
    }
    out.extend((run.len() as u32).to_le_bytes().into_iter().chain(run));
}

/// Runs of one value, and packed values between them.
pub fn runs(values: &[u32], width: usize, out: &mut Vec<u8>) {
    const STEP: usize = 32;
    let only_value =
        |step: &[u32]| (step.iter().fold(0, |others, value| others | (value ^ step[0])) == 0).then(|| step[0]);
    let steps: Vec<_> = values.chunks(STEP).map(only_value).collect();
    let mut rest = values;
    for alike in steps.chunk_by(|a, b| a == b) {
        let (run, later) = rest.split_at(rest.len().min(alike.len() * STEP));
        rest = later;
        if let Some(value) = alike[0] {
            varint((run.len() as u64) << 1, out);
            out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8)]);
        } else {
            let groups = run.len().div_ceil(8);
            varint((groups as u64) << 1 | 1, out);
            let end = out.len() + groups * width;
            pack(run.iter().map(|value| u64::from(*value)), width, out);
            out.resize(end, 0);
        }
    }
}

/// Passes on the first `count` values of some [`runs`], each with how often it comes. Nothing, if there are fewer.
pub fn read_runs(mut bytes: &[u8], width: usize, mut count: usize, mut each: impl FnMut(usize, usize)) -> Option<()> {
    let mask = (width <= 32).then(|| (1u64 << width) - 1)?;
    let value_at = |bytes: &[u8], bit: usize| (sixteen(bytes, bit / 8) as u64 >> (bit % 8) & mask) as usize;
    while count > 0 {
        let (header, rest) = bytes.split_at(bytes.iter().take(5).position(|byte| *byte < 0x80)? + 1);
        let header = header.iter().rev().fold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f));
        let number = header >> 1;
        let is_packed = header & 1 == 1;
        let values = count.min(if is_packed { number * 8 } else { number });
        let length = if is_packed { values * width } else { width }.div_ceil(8);
        bytes = rest.get(length..)?;
        if is_packed && width > 0 {
            (0..values).for_each(|at| each(value_at(rest, at * width), 1));
        } else if values > 0 {
            each(value_at(rest, 0), values);
        }
        count -= values;
    }
    Some(())
}

/// `DELTA_BINARY_PACKED`. The differences of 32-bit values wrap around at 32 bits.
pub fn deltas(values: &[i64], are_32_bit: bool, out: &mut Vec<u8>) {
    const BLOCK: usize = 128;
    const MINIBLOCK: usize = 32;
    for number in [BLOCK, BLOCK / MINIBLOCK, values.len()] {
        varint(number as u64, out);
    }
    zigzag(values.first().copied().unwrap_or(0), out);
    let spare = if are_32_bit { 32 } else { 0 };
    let mut block = [0i64; BLOCK];
    for (earlier, later) in values.chunks(BLOCK).zip(values.get(1..).unwrap_or_default().chunks(BLOCK)) {
        let mut least = i64::MAX;
        for ((delta, earlier), later) in block.iter_mut().zip(earlier).zip(later) {
            *delta = later.wrapping_sub(*earlier) << spare >> spare;
            least = least.min(*delta);
        }
        block[later.len()..].fill(least);
        zigzag(least, out);
        let widths = out.len();
        out.extend_from_slice(&[0; BLOCK / MINIBLOCK]);
        for (at, miniblock) in block.as_chunks::<MINIBLOCK>().0.iter().enumerate() {
            let above = || miniblock.iter().map(|delta| delta.wrapping_sub(least) as u64);
            let width = match 64 - above().fold(0, |all, bits| all | bits).leading_zeros() as usize {
                0 => continue,
                57.. => 64,
                width => width,
            };
            out[widths + at] = width as u8;
            pack(above(), width, out);
        }
    }
}
