//! Finds the next special byte, sixteen bytes at a time.
//!
//! Fields are short, so `memchr`'s call through a pointer would cost more than its wider vectors save.

use wide::u8x16;

/// The position of the first of a few bytes at or after `from`, or the end of `text`.
#[inline(always)]
pub fn any_of<const N: usize>(text: &[u8], from: usize, wanted: [u8; N]) -> usize {
    let lanes =
        |lanes: u8x16| wanted.iter().fold(u8x16::ZERO, |found, byte| found | lanes.simd_eq(u8x16::splat(*byte)));
    first(text, from, lanes, |byte| wanted.contains(&byte))
}

/// The position of the first quote, backslash or control character at or after `from`, or the end of `text`.
#[inline(always)]
pub fn string_end(text: &[u8], from: usize, quote: u8) -> usize {
    let lanes = |lanes: u8x16| {
        let is_control = (lanes & u8x16::splat(0xe0)).simd_eq(u8x16::splat(0));
        lanes.simd_eq(u8x16::splat(quote)) | lanes.simd_eq(u8x16::splat(b'\\')) | is_control
    };
    first(text, from, lanes, |byte| byte == quote || byte == b'\\' || byte < b' ')
}

/// The position of the first byte at or after `from` that is no digit, or the end of `text`.
#[inline(always)]
pub fn digits_end(text: &[u8], from: usize) -> usize {
    let lanes = |lanes: u8x16| (lanes ^ u8x16::splat(b'0')).max(u8x16::splat(10)).simd_eq(lanes ^ u8x16::splat(b'0'));
    first(text, from, lanes, |byte| !byte.is_ascii_digit())
}

#[inline(always)]
fn first(text: &[u8], mut at: usize, in_lanes: impl Fn(u8x16) -> u8x16, is_it: impl Fn(u8) -> bool) -> usize {
    while let Some(block) = text.get(at..).and_then(<[u8]>::first_chunk::<16>) {
        let found = in_lanes(u8x16::from_array(*block)).to_bitmask();
        if found != 0 {
            return at + found.trailing_zeros() as usize;
        }
        at += 16;
    }
    text.get(at..).and_then(|rest| rest.iter().position(|byte| is_it(*byte))).map_or(text.len(), |found| at + found)
}
