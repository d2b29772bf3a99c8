//! Between text and bytes.

use std::fmt::Write;

use arrow::datatypes::DataType;
use base64::Engine;
use base64::engine::DecodePaddingMode;
use base64::engine::general_purpose::{GeneralPurpose, GeneralPurposeConfig, STANDARD};
use inlet_error::{Error, Result};

use super::string::text_or_bytes;
use crate::call::Want::{Bytes, Long, Same, Text, Type};
use crate::call::{Call, invalid_argument};
use crate::output::Utf8Bytes;
use crate::{Function, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("hex", 1..=1, |call| match call.type_of(0).is_numeric() {
        true => call.text(&[Long], |row, out| write!(out, "{:X}", row.whole(0)).ok()),
        false => text_or_bytes(call)?.write(&[Same], |row, out| push_hex(row.bytes(0), b'A', out)),
    }),
    Function::scalar("unhex", 1..=1, |call| {
        call.write(&[Text], |row, out: &mut Vec<u8>| {
            let add_digit = |byte: u8, digit: &u8| Some(byte << 4 | char::from(*digit).to_digit(16)? as u8);
            for pair in row.bytes(0).rchunks(2).rev() {
                out.push(pair.iter().try_fold(0, add_digit)?);
            }
            Some(())
        })
    }),
    Function::scalar("base64", 1..=1, |call| {
        call.text(&[Bytes], |row, out| {
            for (number, line) in row.bytes(0).chunks(57).enumerate() {
                out.extend((number > 0).then_some("\r\n"));
                STANDARD.encode_string(line, out);
            }
        })
    }),
    Function::scalar("unbase64", 1..=1, |call| {
        let config = GeneralPurposeConfig::new()
            .with_decode_padding_mode(DecodePaddingMode::Indifferent)
            .with_decode_allow_trailing_bits(true);
        let engine = GeneralPurpose::new(&base64::alphabet::STANDARD, config);
        let mut digits = String::new();
        call.write(&[Text], move |row, out: &mut Vec<u8>| {
            digits.clear();
            digits.extend(row.text(0).split(char::is_whitespace));
            engine.decode_vec(&digits, out).map_err(|error| invalid_argument("unbase64", error))
        })
    }),
    Function::scalar("encode", 2..=2, |call| in_utf8(call, DataType::Utf8, DataType::Binary)),
    Function::scalar("decode", 2..=2, |call| in_utf8(call, DataType::Binary, DataType::Utf8)),
];

/// `ten` is the letter for that digit.
#[inline]
pub(super) fn push_hex(bytes: &[u8], ten: u8, Utf8Bytes(out): &mut Utf8Bytes) {
    let digit = |value: u8| value + if value < 10 { b'0' } else { ten - 10 };
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    for (pair, byte) in out[start..].as_chunks_mut().0.iter_mut().zip(bytes) {
        *pair = [digit(byte >> 4), digit(byte & 15)];
    }
}

fn in_utf8(mut call: Call<'_>, from: DataType, to: DataType) -> Result<Typed> {
    match call.take_text(1, "character set")? {
        Some(charset) if charset.eq_ignore_ascii_case("utf-8") => {
            call.rules.cast(call.wanting(&[Type(from)])?.args.remove(0), &to, crate::CastMode::Explicit)
        }
        _ => Err(Error::unsupported(format!("`{}` with a character set other than 'UTF-8'", call.name))),
    }
}
