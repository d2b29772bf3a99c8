//! One link of a ledger, as a Parquet file. `docs/formats.md` describes it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use bytes::Bytes;
use crc_fast::{CrcAlgorithm, Digest};
use inlet_error::{Error, Result};
use inlet_storage::Object;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};

const FORMAT_VERSION: u64 = 1;
const FORMAT_KEY: &str = "inlet.format";
const HEADER_KEY: &str = "inlet.header";
const CHECKSUM_KEY: &str = "inlet.checksum";
const BLANK: &str = "0000000000000000";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Header {
    /// The id of the segment before this one, or zero.
    pub parent: i64,
    pub table_id: String,
    /// The table version whose commit points here.
    pub version: u64,
    /// What has been loaded from, or adopted.
    pub sources: Vec<Source>,
    /// The table versions in which changed files took the place of their earlier rows.
    #[serde(default)]
    pub replacing: BTreeSet<u64>,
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
        self.size == object.size && self.etag.is_some() && self.etag.as_deref() == etag(object)
    }
}

pub(crate) fn etag(object: &Object) -> Option<&str> {
    object.etag.as_ref().map(|etag| etag.trim_matches('"'))
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Segment {
    pub header: Header,
    /// Oldest first. A file that was loaded again appears again.
    pub blocks: Vec<Block>,
}

/// Entries, column by column, in which form a million of them are small and quick to read.
#[derive(Debug, Clone)]
pub(crate) struct Block {
    pub uris: StringArray,
    etags: StringArray,
    /// In the order of [`NUMBERS`].
    numbers: [Int64Array; 5],
}

const NUMBERS: [&str; 5] = ["size", "checksum", "rows", "version", "loaded_at"];
const BLOCK_ENTRIES: usize = 1 << 16;

impl Block {
    pub fn all_of(entries: &[Entry]) -> impl Iterator<Item = Self> {
        entries.chunks(BLOCK_ENTRIES).map(Self::of)
    }

    fn of(entries: &[Entry]) -> Self {
        let numbers =
            |entry: &Entry| [Some(entry.size), entry.checksum, entry.rows, Some(entry.version), Some(entry.loaded_at)];
        Self {
            uris: StringArray::from_iter_values(entries.iter().map(|entry| &entry.uri)),
            etags: entries.iter().map(|entry| entry.etag.as_ref()).collect(),
            numbers: std::array::from_fn(|at| {
                entries.iter().map(|entry| numbers(entry)[at].map(u64::cast_signed)).collect()
            }),
        }
    }

    fn read(batch: &RecordBatch) -> Option<Self> {
        let strings = |name| batch.column_by_name(name)?.as_string_opt::<i32>().cloned();
        let [a, b, c, d, e] = NUMBERS.map(|name| batch.column_by_name(name)?.as_primitive_opt::<Int64Type>().cloned());
        Some(Self { uris: strings("uri")?, etags: strings("etag")?, numbers: [a?, b?, c?, d?, e?] })
    }

    fn batch(&self) -> Result<RecordBatch> {
        let [size, checksum, rows, version, loaded_at] =
            self.numbers.clone().map(|values| Arc::new(values) as ArrayRef);
        Ok(RecordBatch::try_from_iter_with_nullable([
            ("uri", Arc::new(self.uris.clone()) as ArrayRef, false),
            ("size", size, false),
            ("etag", Arc::new(self.etags.clone()), true),
            ("checksum", checksum, true),
            ("rows", rows, true),
            ("version", version, false),
            ("loaded_at", loaded_at, false),
        ])?)
    }

    pub fn len(&self) -> usize {
        self.uris.len()
    }

    pub fn entry(&self, at: usize) -> Entry {
        let [size, checksum, rows, version, loaded_at] = self.numbers(at);
        Entry {
            uri: self.uris.value(at).to_owned(),
            size: size.unwrap_or(0),
            etag: self.etag(at).map(str::to_owned),
            checksum,
            rows,
            version: version.unwrap_or(0),
            loaded_at: loaded_at.unwrap_or(0),
        }
    }

    fn etag(&self, at: usize) -> Option<&str> {
        self.etags.is_valid(at).then(|| self.etags.value(at))
    }

    fn numbers(&self, at: usize) -> [Option<u64>; 5] {
        self.numbers.each_ref().map(|values| values.is_valid(at).then(|| values.value(at).cast_unsigned()))
    }
}

pub(crate) enum Unreadable {
    Damaged,
    TooNew(u64),
}

impl Segment {
    pub fn len(&self) -> usize {
        self.blocks.iter().map(Block::len).sum()
    }

    pub fn encode(&self) -> Result<Bytes> {
        let header = serde_json::to_string(&self.header).map_err(Error::internal)?;
        let metadata =
            [(FORMAT_KEY, FORMAT_VERSION.to_string()), (HEADER_KEY, header), (CHECKSUM_KEY, BLANK.to_owned())];
        let metadata = metadata.map(|(key, value)| KeyValue::new(key.to_owned(), value));
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(false)
            .set_key_value_metadata(Some(metadata.into()));
        let schema = Block::of(&[]).batch()?.schema();
        let properties = Some(properties.build());
        let mut writer = ArrowWriter::try_new(Vec::new(), schema, properties).map_err(Error::internal)?;
        self.blocks.iter().try_for_each(|block| writer.write(&block.batch()?).map_err(Error::internal))?;
        let mut bytes = writer.into_inner().map_err(Error::internal)?;
        let (place, checksum) = checksum(&bytes).ok_or_else(|| Error::internal("a segment without its checksum"))?;
        bytes[place].copy_from_slice(checksum.as_bytes());
        Ok(bytes.into())
    }

    pub fn decode(bytes: Bytes) -> Result<Self, Unreadable> {
        checksum(&bytes)
            .filter(|(place, checksum)| bytes[place.clone()] == *checksum.as_bytes())
            .ok_or(Unreadable::Damaged)?;
        // Arrow's own copy of the schema is not needed, and its parser panics on a bad one.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let reader =
            ParquetRecordBatchReaderBuilder::try_new_with_options(bytes, options).map_err(|_| Unreadable::Damaged)?;
        let metadata = reader.metadata().file_metadata().key_value_metadata().cloned().unwrap_or_default();
        let value = |key: &str| metadata.iter().find(|pair| pair.key == key)?.value.as_deref();
        if let Some(newer) =
            value(FORMAT_KEY).and_then(|version| version.parse().ok()).filter(|version| *version > FORMAT_VERSION)
        {
            return Err(Unreadable::TooNew(newer));
        }
        let read = || {
            let batches = reader.with_batch_size(BLOCK_ENTRIES).build().ok()?;
            let blocks = batches.map(|batch| Block::read(&batch.ok()?)).collect::<Option<Vec<_>>>()?;
            Some(Self { header: serde_json::from_str(value(HEADER_KEY)?).ok()?, blocks })
        };
        read().ok_or(Unreadable::Damaged)
    }
}

/// The entries of a segment's file, if it is sound and of a known version.
pub fn segment_entries(bytes: Bytes) -> Option<Vec<Entry>> {
    Some(
        Segment::decode(bytes)
            .ok()?
            .blocks
            .iter()
            .flat_map(|block| (0..block.len()).map(|at| block.entry(at)))
            .collect(),
    )
}

/// Where a file keeps its checksum, and what that should be. Parquet does not notice a changed byte, and a misread name
/// would load its file twice. Nothing is parsed to find it, so no parser sees a damaged file.
fn checksum(bytes: &[u8]) -> Option<(Range<usize>, String)> {
    // Thrift puts a field's tag and a length between the key and its value.
    let start = memchr::memmem::rfind(bytes, CHECKSUM_KEY.as_bytes())? + CHECKSUM_KEY.len() + 2;
    let place = start..start + BLANK.len();
    let mut digest = Digest::new(CrcAlgorithm::Crc64Nvme);
    digest.update(bytes.get(..place.start)?);
    digest.update(bytes.get(place.end..)?);
    Some((place, format!("{:016x}", digest.finalize())))
}
