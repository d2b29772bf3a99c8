//! Unpacks Snappy, which is half of what reading a column of strings costs.
//!
//! The `snap` crate branches on each element's kind, which no processor can guess in text, and needs room for all of a
//! page at once. This is nearly twice as fast on text, and can go through a page of any size in little memory.

use std::hint::select_unpredictable;

use bytes::Bytes;

use super::thrift::varint;

/// The most bytes that one element gives, unless it is a long literal.
const LONGEST: usize = 64;
/// A copy of three bytes gives at most [`LONGEST`].
const MOST_EXPANSION: usize = LONGEST.div_ceil(3);
/// How far back the copies of most writers reach.
const USUAL_REACH: usize = 1 << 16;
/// The packed bytes are taken in blocks of this size, each with enough after it for its last element.
const BLOCK: usize = 1024;
type Block = [u8; BLOCK + LONGEST + 1];

const LITERAL: u8 = 0;
const SHORT_COPY: u8 = 1;
const COPY: u8 = 2;

/// Packed bytes, unpacked as far as they have been asked for. Every method gives nothing if they are damaged.
pub(super) struct Snappy {
    packed: Bytes,
    /// Where the next element is among them.
    at: usize,
    /// How many bytes they unpack to.
    length: usize,
    /// Its first `filled` bytes are those that follow the `forgotten` ones.
    window: Vec<u8>,
    filled: usize,
    forgotten: usize,
    /// Whether a copy has reached further back than is usual, so that nothing can be forgotten.
    reaches_far: bool,
}

impl Snappy {
    pub fn new(packed: Bytes) -> Option<Self> {
        let (length, at) = varint(&packed).filter(|(length, _)| length / MOST_EXPANSION <= packed.len())?;
        Some(Self { packed, at, length, window: Vec::new(), filled: 0, forgotten: 0, reaches_far: false })
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn into_whole(mut self) -> Option<Vec<u8>> {
        self.bytes(0, self.length)?;
        self.window.truncate(self.length);
        Some(self.window)
    }

    /// At least `count` bytes from `start` on. No later call may start before that.
    pub fn bytes(&mut self, start: usize, count: usize) -> Option<&[u8]> {
        let end = start.checked_add(count).filter(|end| *end <= self.length)?;
        if end > self.forgotten + self.filled {
            self.forget_before(start);
            if self.unpack_to(end).is_none() {
                self.begin_again()?;
                self.unpack_to(end)?;
            }
        }
        let unpacked = self.forgotten + self.filled;
        let is_sound = unpacked < self.length || unpacked == self.length && self.at == self.packed.len();
        self.window.get(start.checked_sub(self.forgotten)?..self.filled).filter(|_| is_sound)
    }

    fn forget_before(&mut self, start: usize) {
        let count = start.saturating_sub(self.forgotten).min(self.filled.saturating_sub(USUAL_REACH));
        if count > 0 && !self.reaches_far {
            self.window.copy_within(count..self.filled, 0);
            self.filled -= count;
            self.forgotten += count;
        }
    }

    /// Nothing, unless it may have failed for want of what it forgot.
    fn begin_again(&mut self) -> Option<()> {
        let fresh = Self::new(self.packed.clone()).filter(|_| self.forgotten > 0)?;
        *self = Self { reaches_far: true, ..fresh };
        Some(())
    }

    fn unpack_to(&mut self, end: usize) -> Option<()> {
        let wanted = end - self.forgotten;
        self.make_room(wanted + LONGEST);
        let packed = self.packed.clone();
        while self.filled < wanted {
            match packed.get(self.at..)?.first_chunk() {
                Some(block) => self.unpack_block(block, wanted)?,
                None => self.unpack_element()?,
            }
        }
        Some(())
    }

    fn make_room(&mut self, bytes: usize) {
        self.window.resize(self.window.len().max(bytes), 0);
    }

    fn unpack_block(&mut self, block: &Block, wanted: usize) -> Option<()> {
        let start = self.at;
        let successors = successors(block);
        while self.at - start < BLOCK && self.filled < wanted {
            let room = &mut self.window[..wanted + LONGEST - 1];
            let (at, filled) = unpack_short_elements(block, &successors, self.at - start, room, self.filled);
            self.at = start + at;
            self.filled = filled;
            if at < BLOCK && filled < wanted {
                self.unpack_element()?;
            }
        }
        Some(())
    }

    /// Of any kind.
    fn unpack_element(&mut self) -> Option<()> {
        let tag = self.number(1)?;
        let upper = tag >> 2;
        let (length, distance) = match tag as u8 & 3 {
            LITERAL if upper < 60 => return self.append_literal(upper + 1),
            LITERAL => return self.number(upper - 59).and_then(|length| self.append_literal(length + 1)),
            SHORT_COPY => (4 + (upper & 7), upper >> 3 << 8 | self.number(1)?),
            COPY => (upper + 1, self.number(2)?),
            _ => (upper + 1, self.number(4)?),
        };
        let start = self.filled.checked_sub(distance).filter(|_| distance > 0)?;
        let end = self.filled + length;
        // A copy may repeat what it has just given.
        while self.filled < end {
            let count = (self.filled - start).min(end - self.filled);
            self.window.copy_within(start..start + count, self.filled);
            self.filled += count;
        }
        Some(())
    }

    fn append_literal(&mut self, length: usize) -> Option<()> {
        let end = self.at.checked_add(length).filter(|end| *end <= self.packed.len())?;
        self.make_room(self.filled + length);
        self.window[self.filled..][..length].copy_from_slice(&self.packed[self.at..end]);
        self.at = end;
        self.filled += length;
        Some(())
    }

    /// The next packed bytes, least significant first.
    fn number(&mut self, width: usize) -> Option<usize> {
        let bytes = self.packed.get(self.at..self.at + width)?;
        self.at += width;
        Some(bytes.iter().rev().fold(0, |number, byte| number << 8 | usize::from(*byte)))
    }
}

/// For each place in a block, where the next element is if a short one starts there. With these worked out by vector
/// instructions, going from one element to the next waits for a single load.
fn successors(block: &Block) -> [u16; BLOCK] {
    let size = |tag: u8| if tag & 3 == LITERAL { (tag >> 2) + 2 } else { (tag & 3) + 1 };
    let mut successors = [0; BLOCK];
    for at in 0..BLOCK {
        successors[at] = at as u16 + u16::from(size(block[at]));
    }
    successors
}

/// What an element's first byte says.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct Tag {
    length: u16,
    /// Some bits of a copy's distance, and which others are in the next two bytes.
    distance: u16,
    mask: u16,
}

/// An element is short if its length is at most its distance. So a literal has one too, and the long kinds have none.
static TAGS: [Tag; 256] = {
    let mut tags = [Tag { length: 1, distance: 0, mask: 0 }; 256];
    let mut tag = 0;
    while tag < tags.len() {
        let upper = tag as u16 >> 2;
        match tag as u8 & 3 {
            LITERAL if upper < 60 => tags[tag] = Tag { length: upper + 1, distance: LONGEST as u16, mask: 0 },
            SHORT_COPY => tags[tag] = Tag { length: 4 + (upper & 7), distance: upper >> 3 << 8, mask: 0xff },
            COPY => tags[tag] = Tag { length: upper + 1, distance: 0, mask: 0xffff },
            _ => {}
        }
        tag += 1;
    }
    tags
};

/// Goes on until the block or the room ends, or an element is not short. Gives how far it has come in both.
#[inline]
fn unpack_short_elements(
    block: &Block,
    successors: &[u16; BLOCK],
    mut at: usize,
    room: &mut [u8],
    mut filled: usize,
) -> (usize, usize) {
    while at < BLOCK && room.get(filled..).is_some_and(|free| free.len() >= LONGEST) {
        let tag = &TAGS[usize::from(block[at])];
        let length = usize::from(tag.length);
        let distance = usize::from(u16::from_le_bytes([block[at + 1], block[at + 2]]) & tag.mask | tag.distance);
        if distance < length || distance > filled {
            break;
        }
        let (Some(literal), Some(earlier)) = (block[at + 1..].first_chunk(), room[filled - distance..].first_chunk())
        else {
            break;
        };
        let source: &[u8; LONGEST] = select_unpredictable(block[at] & 3 == LITERAL, literal, earlier);
        // The next element overwrites any excess.
        if length > LONGEST / 2 {
            let whole = *source;
            room[filled..][..LONGEST].copy_from_slice(&whole);
        } else {
            let half: [u8; LONGEST / 2] = source.as_chunks().0[0];
            room[filled..][..LONGEST / 2].copy_from_slice(&half);
        }
        at = usize::from(successors[at]);
        filled += length;
    }
    (at, filled)
}

#[cfg(test)]
mod tests;
