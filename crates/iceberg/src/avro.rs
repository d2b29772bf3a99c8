//! Avro container files.
//!
//! The blocks are unpacked here, since the library's reader refuses the spare bytes that Python's writers leave after
//! each. They are packed here, since the header must have the schema with its decimals.

use std::collections::BTreeMap;
use std::error::Error as StdError;
use std::io::Read;

use bytes::Bytes;
use inlet_error::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_avro_fast::schema::{LogicalType, SchemaMut};
use serde_avro_fast::ser::SerializerConfig;
use serde_avro_fast::{Schema, from_datum_reader, to_datum};
use serde_json::Value;

use crate::datum::Datum;

const MAGIC: &[u8] = b"Obj\x01";
const HEADER: &str = r#"{"type": "map", "values": "bytes"}"#;
const LONG: &str = r#""long""#;
const SYNC_SIZE: usize = 16;
const MAX_BLOCK_SIZE: u64 = 1 << 30;

pub(crate) fn decode<T: DeserializeOwned>(file: &[u8]) -> Result<Vec<T>, Box<dyn StdError>> {
    let mut rest = file.strip_prefix(MAGIC).ok_or("it is not Avro")?;
    let header: BTreeMap<String, Datum> = from_datum_reader(&mut rest, &HEADER.parse()?)?;
    let sync = rest.split_off(..SYNC_SIZE).ok_or("it is cut short")?;
    let text =
        |key: &str| if let Some(Datum::Bytes(bytes)) = header.get(key) { str::from_utf8(bytes).ok() } else { None };
    let schema = with_decimals_as_bytes(text("avro.schema").ok_or("it has no schema")?)?;
    let long: Schema = LONG.parse()?;
    let mut rows = Vec::new();
    while !rest.is_empty() {
        let count: usize = from_datum_reader(&mut rest, &long)?;
        let size: usize = from_datum_reader(&mut rest, &long)?;
        let packed =
            rest.split_off(..size).filter(|_| rest.split_off(..SYNC_SIZE) == Some(sync)).ok_or("it is cut short")?;
        let block = unpack(text("avro.codec").unwrap_or("null"), packed)?;
        let mut unread = block.as_slice();
        for _ in 0..count.min(block.len()) {
            rows.push(from_datum_reader(&mut unread, &schema)?);
        }
        if count > block.len() || !unread.is_empty() {
            return Err("a block does not have the rows that it claims".into());
        }
    }
    Ok(rows)
}

fn unpack(codec: &str, packed: &[u8]) -> Result<Vec<u8>, Box<dyn StdError>> {
    const CHECKSUM_SIZE: usize = 4;
    let reader: Box<dyn Read> = match codec {
        "null" => Box::new(packed),
        "deflate" => Box::new(flate2::bufread::DeflateDecoder::new(packed)),
        "zstandard" => Box::new(zstd::Decoder::with_buffer(packed)?),
        "snappy" => {
            return Ok(snap::raw::Decoder::new().decompress_vec(&packed[..packed.len().saturating_sub(CHECKSUM_SIZE)])?);
        }
        other => return Err(format!("its compression, {other}, is not supported").into()),
    };
    let mut block = Vec::new();
    reader.take(MAX_BLOCK_SIZE).read_to_end(&mut block)?;
    Ok(block)
}

/// The library's own decimals end at 28 digits.
fn with_decimals_as_bytes(schema: &str) -> Result<Schema, Box<dyn StdError>> {
    let mut schema: SchemaMut = schema.parse()?;
    for node in schema.nodes_mut() {
        node.logical_type.take_if(|logical| matches!(logical, LogicalType::Decimal(_)));
    }
    Ok(schema.freeze()?)
}

pub(crate) fn encode<T: Serialize>(schema: &Value, header: &[(&str, String)], rows: &[T]) -> Result<Bytes> {
    container(schema, header, rows).map(Bytes::from).map_err(|error| Error::internal(error.to_string()))
}

/// A file of one block.
fn container<T: Serialize>(
    schema: &Value,
    header: &[(&str, String)],
    rows: &[T],
) -> Result<Vec<u8>, Box<dyn StdError>> {
    let own = [("avro.schema", schema.to_string()), ("avro.codec", "deflate".to_owned())];
    let header: BTreeMap<_, _> =
        own.iter().chain(header).map(|(key, value)| (*key, Datum::Bytes(value.clone().into()))).collect();
    let sync: [u8; SYNC_SIZE] = rand::random();
    let mut file = to_datum(&header, MAGIC.to_vec(), &mut SerializerConfig::new(&HEADER.parse()?))?;
    file.extend(sync);
    if !rows.is_empty() {
        let block = pack(&with_decimals_as_bytes(&schema.to_string())?, rows)?;
        for number in [rows.len(), block.len()] {
            to_datum(&number, &mut file, &mut SerializerConfig::new(&LONG.parse()?))?;
        }
        file.extend(block);
        file.extend(sync);
    }
    Ok(file)
}

fn pack<T: Serialize>(schema: &Schema, rows: &[T]) -> Result<Vec<u8>, Box<dyn StdError>> {
    let mut config = SerializerConfig::new(schema);
    let plain = rows.iter().try_fold(Vec::new(), |plain, row| to_datum(row, plain, &mut config))?;
    let mut packed = Vec::new();
    flate2::bufread::DeflateEncoder::new(plain.as_slice(), flate2::Compression::default()).read_to_end(&mut packed)?;
    Ok(packed)
}
