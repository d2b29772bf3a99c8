//! Hashes.

use arrow::datatypes::DataType;
use datafusion_spark::function::hash;
use inlet_error::{Error, Result};
use inlet_values::type_name;
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::MANY;
use super::encoding::push_hex;
use crate::call::Call;
use crate::call::Want::{Bytes, Int, Same};
use crate::output::{Output, Utf8Bytes};
use crate::row::Argument;
use crate::value::Value;
use crate::{Function, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("md5", 1..=1, |call| call.write(&[Bytes], |row, out| push_digest::<Md5>(row.bytes(0), out))),
    Function::scalar("sha sha1", 1..=1, |call| call.write(&[Bytes], |row, out| push_digest::<Sha1>(row.bytes(0), out))),
    Function::scalar("sha2", 2..=2, |call| {
        call.write(&[Bytes, Int], |row, out| {
            match row.whole(1) {
                224 => push_digest::<Sha224>(row.bytes(0), out),
                0 | 256 => push_digest::<Sha256>(row.bytes(0), out),
                384 => push_digest::<Sha384>(row.bytes(0), out),
                512 => push_digest::<Sha512>(row.bytes(0), out),
                _ => return None,
            }
            Some(())
        })
    }),
    Function::scalar("crc32", 1..=1, |call| call.udf(&[Bytes], hash::crc32())),
    Function::scalar("xxhash64", 1..=MANY, |call| flat(call)?.udf(&[Same], hash::xxhash64())),
    Function::scalar("hash", 1..=MANY, |call| murmur(flat(call)?)),
];

#[inline]
fn push_digest<D: Digest>(bytes: &[u8], out: &mut Utf8Bytes) {
    push_hex(&D::digest(bytes), b'a', out);
}

/// Spark hashes a decimal of more than 18 digits, and nested values, in ways of their own.
fn flat(call: Call<'_>) -> Result<Call<'_>> {
    match call
        .args
        .iter()
        .find(|argument| argument.data_type.is_nested() || matches!(argument.data_type, DataType::Decimal128(19.., _)))
    {
        Some(argument) => Err(Error::unsupported(format!("`{}` of a {}", call.name, type_name(&argument.data_type)))),
        None => Ok(call),
    }
}

fn murmur(call: Call<'_>) -> Result<Typed> {
    const SEED: u32 = 42;
    call.arrays(DataType::Int32, false, |arguments, rows| {
        let readers = Argument::all(arguments)?;
        Output::new(rows, None).values(&DataType::Int32, |row| {
            let present = arguments.iter().zip(&readers).filter(|(argument, _)| argument.is_valid(row));
            let hash = present.fold(SEED, |seed, (argument, read)| {
                match (read.value(row), argument.data_type().primitive_width()) {
                    (Value::Null, _) => seed,
                    (Value::Boolean(value), _) => murmur3(&i32::from(value).to_le_bytes(), seed),
                    (Value::Whole(value), Some(8)) => murmur3(&value.to_le_bytes(), seed),
                    (Value::Whole(value), _) => murmur3(&(value as i32).to_le_bytes(), seed),
                    (Value::Real(value), Some(4)) => {
                        murmur3(&if value.is_nan() { f32::NAN } else { value as f32 + 0.0 }.to_le_bytes(), seed)
                    }
                    (Value::Real(value), _) => {
                        murmur3(&if value.is_nan() { f64::NAN } else { value + 0.0 }.to_le_bytes(), seed)
                    }
                    (Value::Decimal(value), _) => murmur3(&(value as i64).to_le_bytes(), seed),
                    (Value::Text(text), _) => murmur3(text.as_bytes(), seed),
                    (Value::Bytes(bytes), _) => murmur3(&bytes, seed),
                }
            });
            hash.cast_signed()
        })
    })
}

/// Spark's Murmur3, which differs from the standard one: it mixes each byte of the tail as a word of its own.
fn murmur3(bytes: &[u8], seed: u32) -> u32 {
    let (words, tail) = bytes.as_chunks::<4>();
    let words = words
        .iter()
        .map(|word| u32::from_le_bytes(*word))
        .chain(tail.iter().map(|byte| i32::from(byte.cast_signed()).cast_unsigned()));
    let mix = |hash: u32, word: u32| {
        (hash ^ word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593))
            .rotate_left(13)
            .wrapping_mul(5)
            .wrapping_add(0xe654_6b64)
    };
    let mut hash = words.fold(seed, mix) ^ bytes.len() as u32;
    hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    hash ^ hash >> 16
}
