//! Hashes.

use arrow::datatypes::DataType;
use datafusion::functions::crypto;
use datafusion_spark::function::hash;
use inlet_error::{Error, Result};
use inlet_values::type_name;

use super::MANY;
use crate::call::Call;
use crate::call::Want::{Bytes, Int, Same};
use crate::value::{Value, build, reader};
use crate::{Function, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("md5", 1..=1, |call| call.udf(&[Bytes], crypto::md5())),
    Function::scalar("sha sha1", 1..=1, |call| call.udf(&[Bytes], hash::sha1())),
    Function::scalar("sha2", 2..=2, |call| call.udf(&[Bytes, Int], hash::sha2())),
    Function::scalar("crc32", 1..=1, |call| call.udf(&[Bytes], hash::crc32())),
    Function::scalar("xxhash64", 1..=MANY, |call| flat(call)?.udf(&[Same], hash::xxhash64())),
    Function::scalar("hash", 1..=MANY, |call| murmur(flat(call)?)),
];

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
        let readers = arguments.iter().map(|argument| reader(argument)).collect::<Result<Vec<_>>>()?;
        build(&DataType::Int32, rows, &mut |row| {
            let present = arguments.iter().zip(&readers).filter(|(argument, _)| argument.is_valid(row));
            let hash = present.fold(SEED, |seed, (argument, read)| {
                match (read(row), argument.data_type().primitive_width()) {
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
            Ok(hash.cast_signed().into())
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
