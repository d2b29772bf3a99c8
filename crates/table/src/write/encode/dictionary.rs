//! Numbers the distinct values of a column chunk.

use foldhash::HashMap;

use super::bits;
use super::values::{Values, sixteen};

#[derive(Default)]
pub(super) struct Dictionary {
    /// Numbers, and strings that fit in sixteen bytes together with their length.
    short: HashMap<(u64, u64), u32>,
    long: HashMap<Box<[u8]>, u32>,
    /// The values in order, in the plain encoding.
    pub plain: Vec<u8>,
}

/// For each length, a mask of that many bytes.
const MASKS: [u128; 16] = {
    let (mut masks, mut length) = ([0; 16], 0);
    while length < 16 {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

impl Dictionary {
    pub fn len(&self) -> usize {
        self.short.len() + self.long.len()
    }

    /// Appends the values' numbers to `out`, and gives those values that are new.
    pub fn encode(&mut self, values: &Values, out: &mut Vec<u8>) -> Values {
        let mut new = Vec::new();
        let indexes: Vec<u32> = match values {
            Values::Numbers(_, numbers) => {
                let mut last = None;
                let index = |(at, number): (usize, &i64)| match last {
                    Some((known, index)) if known == *number => index,
                    _ => last.insert((*number, self.short_index((*number as u64, 0), at, &mut new))).1,
                };
                numbers.iter().enumerate().map(index).collect()
            }
            Values::Strings(strings) => {
                let bytes = strings.bytes.as_slice();
                let index = |(at, (start, length)): (usize, (usize, usize))| match MASKS.get(length) {
                    Some(mask) => {
                        let key = sixteen(bytes, start) & mask;
                        self.short_index((key as u64, (key >> 64) as u64 | (length as u64) << 56), at, &mut new)
                    }
                    None => self.long_index(&bytes[start..start + length], at, &mut new),
                };
                strings.spans().enumerate().map(index).collect()
            }
        };
        let width = self.len().max(2).next_power_of_two().trailing_zeros() as usize;
        out.push(width as u8);
        bits::runs(&indexes, width, out);
        let new = values.take(&new);
        new.plain(&mut self.plain);
        new
    }

    #[inline(always)]
    fn short_index(&mut self, key: (u64, u64), at: usize, new: &mut Vec<usize>) -> u32 {
        match self.short.get(&key) {
            Some(index) => *index,
            None => self.add_short(key, at, new),
        }
    }

    #[cold]
    fn add_short(&mut self, key: (u64, u64), at: usize, new: &mut Vec<usize>) -> u32 {
        let index = self.len() as u32;
        self.short.insert(key, index);
        new.push(at);
        index
    }

    fn long_index(&mut self, key: &[u8], at: usize, new: &mut Vec<usize>) -> u32 {
        self.long.get(key).copied().unwrap_or_else(|| {
            let index = self.len() as u32;
            self.long.insert(key.into(), index);
            new.push(at);
            index
        })
    }
}
