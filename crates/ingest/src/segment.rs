//! One link of a ledger, as a Parquet file. `docs/formats.md` describes it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use bytes::Bytes;
use crc_fast::{CrcAlgorithm, Digest};
use inlet_error::{Error, Result};
use inlet_storage::Object;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};

const FORMAT_VERSION: u64 = 1;
const FORMAT_KEY: &str = "inlet.format";
const HEADER_KEY: &str = "inlet.header";
const CHECKSUM_KEY: &str = "inlet.checksum";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Header {
    /// The id of the segment before this one, or zero.
    pub parent: i64,
    pub table_id: String,
    /// The table version whose commit points here.
    pub version: u64,
    /// What has been loaded from, or adopted.
    pub sources: Vec<Source>,
    /// Why files that were loaded before this chain began may be missing from it.
    pub gap: Option<String>,
    /// What a stream must remember besides its files.
    pub state: Option<serde_json::Value>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Source {
    pub uri: String,
    /// The glob or file names, if the chain has a gap and only those files are known to be settled.
    pub only: Option<String>,
}

/// One loaded file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// Its normalised URI.
    pub uri: String,
    /// Its size in bytes.
    pub size: u64,
    /// Its ETag.
    pub etag: Option<String>,
    /// Absent, as `rows` is, for a file that was never read.
    pub checksum: Option<u64>,
    /// How many rows it gave.
    pub rows: Option<u64>,
    /// The table version that loaded it.
    pub version: u64,
    /// When, in microseconds since 1970.
    pub loaded_at: u64,
}

impl Entry {
    /// Whether it is for exactly this version of a file.
    pub fn is_of(&self, object: &Object) -> bool {
        self.size == object.size && self.etag.is_some() && self.etag == etag(object)
    }
}

pub(crate) fn etag(object: &Object) -> Option<String> {
    object.etag.as_ref().map(|etag| etag.trim_matches('"').to_owned())
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Segment {
    pub header: Header,
    /// Oldest first. A file that was loaded again appears again.
    pub entries: Vec<Entry>,
}

pub(crate) enum Unreadable {
    Damaged,
    TooNew(u64),
}

impl Segment {
    pub fn encode(&self) -> Result<Bytes> {
        let numbers = |get: fn(&Entry) -> Option<u64>| {
            Arc::new(self.entries.iter().map(|entry| get(entry).map(u64::cast_signed)).collect::<Int64Array>())
                as ArrayRef
        };
        let batch = RecordBatch::try_from_iter_with_nullable([
            (
                "uri",
                Arc::new(StringArray::from_iter_values(self.entries.iter().map(|entry| &entry.uri))) as ArrayRef,
                false,
            ),
            ("size", numbers(|entry| Some(entry.size)), false),
            ("etag", Arc::new(self.entries.iter().map(|entry| entry.etag.as_ref()).collect::<StringArray>()), true),
            ("checksum", numbers(|entry| entry.checksum), true),
            ("rows", numbers(|entry| entry.rows), true),
            ("version", numbers(|entry| Some(entry.version)), false),
            ("loaded_at", numbers(|entry| Some(entry.loaded_at)), false),
        ])?;
        let header = serde_json::to_string(&self.header).map_err(Error::internal)?;
        let metadata = [
            (FORMAT_KEY, FORMAT_VERSION.to_string()),
            (CHECKSUM_KEY, checksum(&header, &self.entries)),
            (HEADER_KEY, header),
        ];
        let metadata = metadata.map(|(key, value)| KeyValue::new(key.to_owned(), value));
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(false)
            .set_key_value_metadata(Some(metadata.into()));
        let mut writer =
            ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).map_err(Error::internal)?;
        writer.write(&batch).and_then(|()| writer.into_inner()).map(Bytes::from).map_err(Error::internal)
    }

    /// It may panic on a damaged file, as the Parquet reader may.
    pub fn decode(bytes: Bytes) -> Result<Self, Unreadable> {
        let reader = ParquetRecordBatchReaderBuilder::try_new(bytes).map_err(|_| Unreadable::Damaged)?;
        let metadata = reader.metadata().file_metadata().key_value_metadata().cloned().unwrap_or_default();
        let value = |key: &str| metadata.iter().find(|pair| pair.key == key)?.value.as_deref();
        if let Some(newer) =
            value(FORMAT_KEY).and_then(|version| version.parse().ok()).filter(|version| *version > FORMAT_VERSION)
        {
            return Err(Unreadable::TooNew(newer));
        }
        let read = || {
            let mut entries = Vec::new();
            for batch in reader.build().ok()? {
                read_entries(&batch.ok()?, &mut entries)?;
            }
            let header =
                value(HEADER_KEY).filter(|header| Some(checksum(header, &entries).as_str()) == value(CHECKSUM_KEY))?;
            Some(Self { header: serde_json::from_str(header).ok()?, entries })
        };
        read().ok_or(Unreadable::Damaged)
    }
}

fn read_entries(batch: &RecordBatch, entries: &mut Vec<Entry>) -> Option<()> {
    let strings = |name| batch.column_by_name(name)?.as_string_opt::<i32>();
    let numbers = |name| batch.column_by_name(name)?.as_primitive_opt::<Int64Type>();
    let (uris, etags, times) = (strings("uri")?, strings("etag")?, numbers("loaded_at")?);
    let (sizes, checksums, rows, versions) =
        (numbers("size")?, numbers("checksum")?, numbers("rows")?, numbers("version")?);
    for at in 0..batch.num_rows() {
        let number = |values: &Int64Array| values.is_valid(at).then(|| values.value(at).cast_unsigned());
        let etag = etags.is_valid(at).then(|| etags.value(at).to_owned());
        entries.push(Entry {
            uri: uris.value(at).to_owned(),
            size: number(sizes)?,
            etag,
            checksum: number(checksums),
            rows: number(rows),
            version: number(versions)?,
            loaded_at: number(times)?,
        });
    }
    Some(())
}

/// Parquet does not notice a changed byte, and a misread name would load its file twice.
fn checksum(header: &str, entries: &[Entry]) -> String {
    let mut digest = Digest::new(CrcAlgorithm::Crc64Nvme);
    digest.update(header.as_bytes());
    for entry in entries {
        digest.update(entry.uri.as_bytes());
        digest.update(entry.etag.as_deref().unwrap_or_default().as_bytes());
        for number in [entry.size, entry.checksum.unwrap_or(0), entry.rows.unwrap_or(0), entry.version, entry.loaded_at]
        {
            digest.update(&number.to_le_bytes());
        }
    }
    format!("{:016x}", digest.finalize())
}
