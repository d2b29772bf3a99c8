//! The binary form of a variant, as Parquet's specification gives it.

use crate::Step;

/// The metadata of a value that has no object in it.
pub(crate) const NO_KEYS: &[u8] = &[1, 0, 0];

/// The two low bits of a value's first byte.
pub(crate) const PRIMITIVE: u8 = 0;
pub(crate) const SHORT_STRING: u8 = 1;
pub(crate) const OBJECT: u8 = 2;
pub(crate) const ARRAY: u8 = 3;

/// Unsigned little-endian numbers of one to four bytes.
#[derive(Clone, Copy)]
struct Numbers<'a> {
    bytes: &'a [u8],
    width: usize,
}

impl<'a> Numbers<'a> {
    /// Takes some off the front of `rest`. The two low `bits` are their width less one.
    #[inline(always)]
    fn take(rest: &mut &'a [u8], count: usize, bits: u8) -> Option<Self> {
        let width = usize::from(bits & 3) + 1;
        rest.split_off(..count.checked_mul(width)?).map(|bytes| Self { bytes, width })
    }

    #[inline(always)]
    fn get(self, at: usize) -> Option<usize> {
        match self.width {
            1 => self.bytes.get(at).map(|byte| usize::from(*byte)),
            width => {
                let bytes = self.bytes.get(at.checked_mul(width)?..)?.get(..width)?;
                Some(bytes.iter().rev().fold(0, |number, byte| number << 8 | usize::from(*byte)))
            }
        }
    }
}

/// The keys in a value's metadata.
struct Keys<'a> {
    offsets: Numbers<'a>,
    text: &'a [u8],
}

impl<'a> Keys<'a> {
    #[inline(always)]
    fn new(metadata: &'a [u8]) -> Option<Self> {
        let (header, mut rest) = metadata.split_first().filter(|(header, _)| *header & 15 == 1)?;
        let count = Numbers::take(&mut rest, 1, header >> 6)?.get(0)?;
        let offsets = Numbers::take(&mut rest, count + 1, header >> 6)?;
        Some(Self { offsets, text: rest })
    }

    #[inline(always)]
    fn get(&self, id: usize) -> Option<&'a [u8]> {
        self.text.get(self.offsets.get(id)?..self.offsets.get(id + 1)?)
    }
}

/// The bytes that start with the value at the end of a path, or that there is none. Nothing, if the way is damaged.
#[inline]
pub(crate) fn follow<'a>(metadata: &[u8], mut value: &'a [u8], path: &[Step]) -> Option<Option<&'a [u8]>> {
    let keys = Keys::new(metadata)?;
    for step in path {
        let found = match (step, value.first()? & 3) {
            (Step::Name(key) | Step::Key(key), OBJECT) => field(value, key.as_bytes(), &keys)?,
            (Step::Index(index), ARRAY) => element(value, *index)?,
            _ => None,
        };
        let Some(found) = found else { return Some(None) };
        value = found;
    }
    Some(Some(value))
}

#[inline(always)]
fn field<'a>(object: &'a [u8], key: &[u8], keys: &Keys<'_>) -> Option<Option<&'a [u8]>> {
    let (header, mut rest) = object.split_first()?;
    let count = Numbers::take(&mut rest, 1, (header >> 6 & 1) * 3)?.get(0)?;
    let ids = Numbers::take(&mut rest, count, header >> 4)?;
    let offsets = Numbers::take(&mut rest, count + 1, header >> 2)?;
    for at in 0..count {
        let own = keys.get(ids.get(at)?)?;
        if own.len() == key.len() && own.iter().eq(key) {
            return rest.get(offsets.get(at)?..offsets.get(count)?).map(Some);
        }
    }
    Some(None)
}

#[inline(always)]
fn element(array: &[u8], index: usize) -> Option<Option<&[u8]>> {
    let (header, mut rest) = array.split_first()?;
    let count = Numbers::take(&mut rest, 1, (header >> 4 & 1) * 3)?.get(0)?;
    let offsets = Numbers::take(&mut rest, count + 1, header >> 2)?;
    if index < count { rest.get(offsets.get(index)?..offsets.get(index + 1)?).map(Some) } else { Some(None) }
}

/// The value that `bytes` start with, unless it is nested or cut short.
#[inline]
pub(crate) fn scalar(bytes: &[u8]) -> Option<&[u8]> {
    let (header, rest) = bytes.split_first()?;
    let length = match (header & 3, header >> 2) {
        (SHORT_STRING, length) => length.into(),
        (PRIMITIVE, 0..=2) => 0,
        (PRIMITIVE, 3) => 1,
        (PRIMITIVE, 4) => 2,
        (PRIMITIVE, 5 | 11 | 14) => 4,
        (PRIMITIVE, 6 | 7 | 12 | 13 | 17..=19) => 8,
        (PRIMITIVE, 8) => 5,
        (PRIMITIVE, 9) => 9,
        (PRIMITIVE, 10) => 17,
        (PRIMITIVE, 15 | 16) => 4 + u32::from_le_bytes(*rest.first_chunk()?) as usize,
        (PRIMITIVE, 20) => 16,
        _ => return None,
    };
    bytes.get(..=length)
}
