//! Avro container files.
//!
//! The blocks are unpacked here, since the library's reader refuses the spare bytes that Python's writers leave after each.

use std::collections::BTreeMap;
use std::error::Error as StdError;
use std::io::Read;

use bytes::Bytes;
use inlet_error::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_avro_fast::object_container_file_encoding::{Compression, CompressionLevel, WriterBuilder};
use serde_avro_fast::ser::SerializerConfig;
use serde_avro_fast::{Schema, from_datum_reader};
use serde_json::Value;

use crate::datum::Datum;

const MAGIC: &[u8] = b"Obj\x01";
const SYNC_SIZE: usize = 16;
const MAX_BLOCK_SIZE: u64 = 1 << 30;

pub(crate) fn decode<T: DeserializeOwned>(file: &[u8]) -> Result<Vec<T>, Box<dyn StdError>> {
    let mut rest = file.strip_prefix(MAGIC).ok_or("it is not Avro")?;
    let header: BTreeMap<String, Datum> =
        from_datum_reader(&mut rest, &r#"{"type": "map", "values": "bytes"}"#.parse()?)?;
    let sync = rest.split_off(..SYNC_SIZE).ok_or("it is cut short")?;
    let text =
        |key: &str| if let Some(Datum::Bytes(bytes)) = header.get(key) { str::from_utf8(bytes).ok() } else { None };
    let (schema, long): (Schema, Schema) =
        (text("avro.schema").ok_or("it has no schema")?.parse()?, r#""long""#.parse()?);
    let mut rows = Vec::new();
    while !rest.is_empty() {
        let (count, size): (usize, usize) =
            (from_datum_reader(&mut rest, &long)?, from_datum_reader(&mut rest, &long)?);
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

pub(crate) fn encode<T: Serialize>(schema: &Value, header: &[(&str, String)], rows: &[T]) -> Result<Bytes> {
    let schema: Schema = schema.to_string().parse().map_err(Error::internal)?;
    let (header, mut config): (BTreeMap<_, _>, _) = (header.iter().cloned().collect(), SerializerConfig::new(&schema));
    let builder =
        WriterBuilder::new(&mut config).compression(Compression::Deflate { level: CompressionLevel::default() });
    let mut writer = builder.build_with_user_metadata(Vec::new(), header).map_err(Error::internal)?;
    writer.serialize_all(rows).and_then(|()| writer.into_inner()).map(Bytes::from).map_err(Error::internal)
}
