//! Numbers the distinct values of a column chunk.

use std::hash::BuildHasher;

use foldhash::HashMap;
use inlet_files::bits;
use inlet_json::{MASKS, sixteen};

use super::values::Values;

/// A number, or a string that fits in sixteen bytes together with its length.
type Key = (u64, u64);

const FEWEST_SLOTS: usize = 512;
const EMPTY: u32 = u32::MAX;
/// No short value has this key.
const LONG: Key = (0, u64::MAX);

pub(super) struct Dictionary {
    /// Each value's key.
    keys: Vec<Key>,
    /// Positions among the keys, by hash. At most a quarter are taken, so that the first try nearly always hits: a
    /// general hash map spends most of a lookup on branches that the processor guessed wrong.
    slots: Vec<u32>,
    seeds: Key,
    long: HashMap<Box<[u8]>, u32>,
    /// The values in order, in the plain encoding.
    pub plain: Vec<u8>,
}

impl Default for Dictionary {
    fn default() -> Self {
        let long = HashMap::default();
        let seeds = (long.hasher().hash_one(0), long.hasher().hash_one(1));
        Self { keys: Vec::new(), slots: vec![EMPTY; FEWEST_SLOTS], seeds, long, plain: Vec::new() }
    }
}

impl Dictionary {
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// The memory that it takes, roughly.
    pub fn size(&self) -> usize {
        self.plain.len() + size_of_val(&self.keys[..]) + size_of_val(&self.slots[..])
    }

    /// Appends the values' numbers to `out`, and gives those values that are new.
    pub fn encode(&mut self, values: &Values, out: &mut Vec<u8>) -> Values {
        let mut new = Vec::new();
        let indexes: Vec<u32> = match values {
            Values::Numbers(_, numbers) => numbers
                .iter()
                .enumerate()
                .map(|(at, number)| self.short_index((*number as u64, 0), at, &mut new))
                .collect(),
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

    /// The slot that has a key, or else is free for it.
    #[inline(always)]
    fn slot_of(&self, key: Key) -> usize {
        let product = u128::from(key.0 ^ self.seeds.0) * u128::from(key.1 ^ self.seeds.1);
        let hash = (product as u64 ^ (product >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut slot = (hash >> 32) as usize & (self.slots.len() - 1);
        while self.keys.get(self.slots[slot] as usize).is_some_and(|known| (known.0 ^ key.0) | (known.1 ^ key.1) != 0) {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        slot
    }

    #[inline(always)]
    fn short_index(&mut self, key: Key, at: usize, new: &mut Vec<usize>) -> u32 {
        match self.slots[self.slot_of(key)] {
            EMPTY => self.add_short(key, at, new),
            index => index,
        }
    }

    #[cold]
    fn add_short(&mut self, key: Key, at: usize, new: &mut Vec<usize>) -> u32 {
        let index = self.len();
        self.keys.push(key);
        new.push(at);
        let is_crowded = self.len() * 4 > self.slots.len();
        if is_crowded {
            self.slots = vec![EMPTY; (self.len() * 8).next_power_of_two()];
        }
        for index in if is_crowded { 0 } else { index }..self.len() {
            if self.keys[index] != LONG {
                let slot = self.slot_of(self.keys[index]);
                self.slots[slot] = index as u32;
            }
        }
        index as u32
    }

    fn long_index(&mut self, key: &[u8], at: usize, new: &mut Vec<usize>) -> u32 {
        self.long.get(key).copied().unwrap_or_else(|| {
            let index = self.len() as u32;
            self.long.insert(key.into(), index);
            self.keys.push(LONG);
            new.push(at);
            index
        })
    }
}
