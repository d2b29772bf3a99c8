//! Whatever the bytes, this unpacks them as the `snap` crate does, or both refuse them.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;

/// Elements of every kind and length, some of which no usual writer makes.
fn packed(random: &mut StdRng, least_length: usize, reach: usize) -> Vec<u8> {
    let mut elements = Vec::new();
    let mut length = 0;
    while length < least_length {
        let kind = if length == 0 { LITERAL } else { random.random_range(0..4) };
        let furthest = [8, 100, reach].choose(random).unwrap().min(&length).max(&1).to_owned();
        let distance = random.random_range(1..=furthest);
        length += match kind {
            LITERAL => literal(random, &mut elements),
            SHORT_COPY if distance < 1 << 11 => {
                let count = random.random_range(4..12);
                elements.extend([(distance >> 8 << 5 | (count - 4) << 2) as u8 | SHORT_COPY, distance as u8]);
                count
            }
            _ => {
                let count = random.random_range(1..=LONGEST);
                let (kind, width) = if kind == COPY && distance < 1 << 16 { (COPY, 2) } else { (3, 4) };
                elements.push(((count - 1) << 2) as u8 | kind);
                elements.extend(&distance.to_le_bytes()[..width]);
                count
            }
        };
    }
    let mut header = Vec::new();
    while length >= 0x80 {
        header.push(length as u8 | 0x80);
        length >>= 7;
    }
    [header, vec![length as u8], elements].concat()
}

fn literal(random: &mut StdRng, elements: &mut Vec<u8>) -> usize {
    let is_long = random.random_bool(0.02);
    let count: usize = random.random_range(1..=if is_long { 3000 } else { 60 });
    if is_long {
        let width = random.random_range(2..=4);
        elements.push((59 + width as u8) << 2);
        elements.extend(&(count - 1).to_le_bytes()[..width]);
    } else {
        elements.push(((count - 1) << 2) as u8);
    }
    elements.extend((0..count).map(|_| random.random::<u8>()));
    count
}

fn in_parts(packed: &[u8], random: &mut StdRng) -> Option<Vec<u8>> {
    let mut snappy = Snappy::new(packed.to_vec().into())?;
    let mut whole = Vec::new();
    loop {
        let count = random.random_range(1..50_000).min(snappy.len() - whole.len());
        whole.extend_from_slice(&snappy.bytes(whole.len(), count)?[..count]);
        if whole.len() == snappy.len() {
            return Some(whole);
        }
    }
}

/// Gives whether the bytes are sound.
fn compare(packed: &[u8], random: &mut StdRng) -> bool {
    let expected = snap::raw::Decoder::new().decompress_vec(packed).ok();
    assert!(Snappy::new(packed.to_vec().into()).and_then(Snappy::into_whole) == expected, "whole");
    assert!(in_parts(packed, random) == expected, "in parts");
    expected.is_some()
}

#[test]
fn sound_bytes() {
    let mut random = StdRng::seed_from_u64(1);
    for length in [0, 1, 70, 1000, 5000, 400_000] {
        for reach in [300, USUAL_REACH - 1, 4 * USUAL_REACH] {
            assert!(compare(&packed(&mut random, length, reach), &mut random));
        }
    }
}

#[test]
fn damaged_bytes() {
    let mut random = StdRng::seed_from_u64(2);
    let mut refused = 0;
    for _ in 0..1000 {
        let length = random.random_range(1..8000);
        let mut bytes = packed(&mut random, length, 300);
        let at = random.random_range(1..bytes.len());
        match random.random_range(0..4) {
            0 => bytes.truncate(at),
            1 => bytes.push(random.random()),
            2 => drop(bytes.remove(at)),
            _ => bytes[at] = random.random(),
        }
        refused += usize::from(!compare(&bytes, &mut random));
    }
    assert!(refused > 500);
}
