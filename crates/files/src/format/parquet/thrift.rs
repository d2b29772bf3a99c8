//! Walks a struct in Thrift's compact protocol, so that a field's header can be mended in place.

/// The types, which are the low half of a field's header. The high half is the step from the id of the field before.
pub(super) const TRUE: u8 = 1;
pub(super) const FALSE: u8 = 2;
pub(super) const I32: u8 = 5;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const STRUCT: u8 = 12;
/// None of Parquet's structs is nested more deeply.
const MAX_DEPTH: usize = 12;

/// Is given the ids of the fields that lead to a field, its header, and the bytes from its value on.
pub(super) type Visit<'a> = dyn FnMut(&[u8], &mut u8, &[u8]) + 'a;

/// Gives the length of the struct that `bytes` start with. It stops at anything that it does not expect.
pub(super) fn walk(bytes: &mut [u8], visit: &mut Visit<'_>) -> Option<usize> {
    value(STRUCT, bytes, &[], visit)
}

/// A number without a sign, and its length.
pub(super) fn varint(bytes: &[u8]) -> Option<(usize, usize)> {
    let own = &bytes[..=bytes.iter().take(10).position(|byte| *byte < 0x80)?];
    Some((own.iter().rev().fold(0, |number, byte| number << 7 | usize::from(byte & 0x7f)), own.len()))
}

fn value(kind: u8, bytes: &mut [u8], path: &[u8], visit: &mut Visit<'_>) -> Option<usize> {
    match kind {
        TRUE | FALSE => Some(0),
        BYTE => Some(1),
        DOUBLE => Some(8),
        I16 | I32 | I64 => varint(bytes).map(|(_, length)| length),
        BINARY => varint(bytes).and_then(|(size, length)| size.checked_add(length)),
        LIST => list(bytes, path, visit),
        STRUCT if path.len() < MAX_DEPTH => fields(bytes, path, visit),
        _ => None,
    }
}

fn list(bytes: &mut [u8], path: &[u8], visit: &mut Visit<'_>) -> Option<usize> {
    let header = *bytes.first()?;
    let kind = Some(header & 0xf).filter(|kind| ![TRUE, FALSE, LIST].contains(kind))?;
    let (count, length) = if header >> 4 == 0xf { varint(&bytes[1..])? } else { (usize::from(header >> 4), 0) };
    (0..count).try_fold(1 + length, |at: usize, _| at.checked_add(value(kind, bytes.get_mut(at..)?, path, visit)?))
}

fn fields(bytes: &mut [u8], path: &[u8], visit: &mut Visit<'_>) -> Option<usize> {
    let mut at = 0;
    let mut id = 0_u8;
    loop {
        let (header, rest) = bytes.get_mut(at..)?.split_first_mut()?;
        if *header == 0 {
            return Some(at + 1);
        }
        id = id.checked_add(Some(*header >> 4).filter(|step| *step > 0)?)?;
        let field = [path, &[id]].concat();
        visit(&field, header, rest);
        at = value(*header & 0xf, rest, &field, visit)?.checked_add(at + 1)?;
    }
}
