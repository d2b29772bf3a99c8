//! Turns batches into the bytes of a Parquet file.
//!
//! Encoding is most of what a load costs, so columns of numbers and strings are encoded here, a page at a time and each
//! in the way that suits its values. The `parquet` crate encodes the others, and writes page headers and the footer.
//!
//! Where the rows of a Parquet file's row group arrive whole and in order, they make one row group here too, and the
//! pages of columns that arrive unchanged can be copied.

mod bounds;
mod choice;
mod copied;
mod dictionary;
mod flat;
mod nested;
mod pages;
mod source;
mod values;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use inlet_files::{BatchOrigin, SourceChunk};
use parquet::errors::Result;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::schema::types::{ColumnDescPtr, SchemaDescPtr};

use self::choice::{Choice, Sample};
use self::copied::CopiedChunk;
use self::flat::FlatChunk;
use self::nested::NestedChunk;
use self::source::SourcePages;
use self::values::Values;
use super::schema::parquet_schema;
use super::{Codec, Encodings, Layout};

const MAGIC: &[u8] = b"PAR1";
const CREATED_BY: &str =
    concat!("inlet version ", env!("CARGO_PKG_VERSION"), " (build ", env!("CARGO_PKG_VERSION"), ")");
/// Tells Spark that old dates are in today's calendar, as in its own files since this version. Its settings would
/// decide otherwise.
const SPARK_VERSION: (&str, &str) = ("org.apache.spark.version", "3.1.0");
const ROW_GROUP_BYTES: usize = 12 << 20;
const ROW_GROUP_ROWS: usize = 1 << 20;
/// Smaller batches are gathered until they have this many rows or bytes, since a batch is at least a page.
const ENOUGH_ROWS: usize = 2048;
const ENOUGH_BYTES: usize = 4 << 20;
/// How many row groups share one choice of encodings.
const GROUPS_PER_CHOICE: usize = 4;
/// A source's row group with fewer bytes to copy is better merged with its neighbours.
const LEAST_COPIED_BYTES: usize = 2 << 20;

/// A finished column chunk. Its offsets count from some other place than the file's start.
type Encoded = (ColumnChunkMetaData, Vec<Bytes>);

enum Chunk {
    Flat(Box<FlatChunk>),
    Copied(Box<CopiedChunk>),
    Nested(Box<NestedChunk>),
}

pub(super) struct Encoder {
    schema: SchemaRef,
    stored: SchemaDescPtr,
    encodings: Encodings,
    codec: Option<Codec>,
    /// The last leaf of each column.
    leaves: Vec<Option<ColumnDescPtr>>,
    memory: usize,
    /// Zero once a row group has not come whole, since the next would hardly fare better.
    most_copied_bytes: usize,
    /// One for each column that is encoded here.
    choices: Vec<Option<Choice>>,
    waiting: Vec<RecordBatch>,
    waiting_rows: usize,
    waiting_bytes: usize,
    /// The row group under way.
    chunks: Vec<Chunk>,
    chunk_rows: usize,
    groups: Vec<RowGroupMetaData>,
    /// The length of all finished row groups.
    length: usize,
    /// Those of their bytes that are yet to be taken.
    output: Vec<Bytes>,
}

impl Encoder {
    /// It holds about `memory` bytes of its own. A row group has at most `most_copied_bytes` copied, and as many beside
    /// them.
    pub fn new(schema: SchemaRef, layout: &Layout, memory: usize, most_copied_bytes: usize) -> Result<Self> {
        let stored = Arc::new(parquet_schema(&schema)?);
        let mut leaves = vec![None; schema.fields().len()];
        for (at, leaf) in stored.columns().iter().enumerate() {
            leaves[stored.get_column_root_idx(at)] = Some(Arc::clone(leaf));
        }
        Ok(Self {
            stored,
            leaves,
            memory,
            most_copied_bytes,
            schema,
            encodings: layout.encodings,
            codec: layout.codec,
            choices: Vec::new(),
            waiting: Vec::new(),
            waiting_rows: 0,
            waiting_bytes: 0,
            chunks: Vec::new(),
            chunk_rows: 0,
            groups: Vec::new(),
            length: MAGIC.len(),
            output: vec![Bytes::from_static(MAGIC)],
        })
    }

    /// Roughly how large the file would be if it ended now.
    pub fn size(&self) -> usize {
        self.length + self.held_bytes()
    }

    /// The memory that ending the row group would free.
    fn held_bytes(&self) -> usize {
        let size = |chunk: &Chunk| match chunk {
            Chunk::Flat(chunk) => chunk.size(),
            Chunk::Copied(_) => 0,
            Chunk::Nested(chunk) => chunk.size(),
        };
        self.chunks.iter().map(size).sum::<usize>() + self.waiting_bytes
    }

    /// The file's next bytes.
    pub fn take_output(&mut self) -> Vec<Bytes> {
        std::mem::take(&mut self.output)
    }

    /// Whether it is partway through a source's row group.
    pub fn is_copying(&self) -> bool {
        self.copied().next().is_some()
    }

    pub fn write(&mut self, batch: &RecordBatch, origin: Option<BatchOrigin>) -> Result<()> {
        if !self.copied().all(|(at, chunk)| chunk.is_continued_by(batch.column(at), origin.as_ref())) {
            self.stop_copying()?;
        }
        if let Some(sources) = origin.and_then(|origin| self.sources(batch, &origin)) {
            self.end_row_group()?;
            self.start_row_group(batch, sources)?;
        }
        if batch.num_rows() >= ENOUGH_ROWS || self.is_copying() {
            self.encode_waiting()?;
            self.encode(batch)?;
        } else {
            self.waiting_rows += batch.num_rows();
            self.waiting_bytes += batch.get_array_memory_size();
            self.waiting.push(batch.clone());
            if self.waiting_rows >= ENOUGH_ROWS || self.waiting_bytes >= ENOUGH_BYTES {
                self.encode_waiting()?;
            }
        }
        let is_full = match self.copied().next() {
            Some((_, chunk)) => chunk.is_whole() || self.held_bytes() >= self.memory.min(self.most_copied_bytes),
            None => self.held_bytes() >= self.memory.min(ROW_GROUP_BYTES) || self.chunk_rows >= ROW_GROUP_ROWS,
        };
        if is_full { self.end_row_group() } else { Ok(()) }
    }

    pub fn end_row_group(&mut self) -> Result<()> {
        self.encode_waiting()?;
        if self.chunks.is_empty() {
            return Ok(());
        }
        if !self.copied().all(|(_, chunk)| chunk.is_whole()) {
            self.stop_copying()?;
        }
        let start = self.length;
        let mut columns = Vec::new();
        for chunk in std::mem::take(&mut self.chunks) {
            let leaves = match chunk {
                Chunk::Flat(chunk) => vec![chunk.finish()?],
                Chunk::Copied(chunk) => vec![chunk.finish()?],
                Chunk::Nested(chunk) => chunk.finish()?,
            };
            for (column, pages) in leaves {
                let shift = self.length as i64 - column.byte_range().0 as i64;
                let data = column.data_page_offset();
                let dictionary = column.dictionary_page_offset();
                self.length += column.compressed_size() as usize;
                self.output.extend(pages);
                let moved = column.into_builder().set_data_page_offset(data + shift);
                columns.push(moved.set_dictionary_page_offset(dictionary.map(|offset| offset + shift)).build()?);
            }
        }
        let group = RowGroupMetaData::builder(Arc::clone(&self.stored))
            .set_num_rows(std::mem::take(&mut self.chunk_rows) as i64)
            .set_total_byte_size(columns.iter().map(ColumnChunkMetaData::uncompressed_size).sum())
            .set_file_offset(start as i64)
            .set_column_metadata(columns);
        self.groups.push(group.build()?);
        Ok(())
    }

    /// Ends the file, whose last bytes are then to be taken.
    pub fn finish(&mut self) -> Result<ParquetMetaData> {
        self.end_row_group()?;
        let rows = self.groups.iter().map(RowGroupMetaData::num_rows).sum();
        let calendar = vec![KeyValue::new(SPARK_VERSION.0.to_owned(), SPARK_VERSION.1.to_owned())];
        let about =
            FileMetaData::new(1, rows, Some(CREATED_BY.to_owned()), Some(calendar), Arc::clone(&self.stored), None);
        let metadata = ParquetMetaData::new(about, std::mem::take(&mut self.groups));
        let mut footer = Vec::new();
        ParquetMetaDataWriter::new(&mut footer, &metadata).finish()?;
        self.length += footer.len();
        self.output.push(footer.into());
        Ok(metadata)
    }

    fn encode_waiting(&mut self) -> Result<()> {
        let waiting = std::mem::take(&mut self.waiting);
        (self.waiting_rows, self.waiting_bytes) = (0, 0);
        if waiting.is_empty() { Ok(()) } else { self.encode(&concat_batches(&self.schema, &waiting)?) }
    }

    fn encode(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.chunks.is_empty() {
            self.start_row_group(batch, Vec::new())?;
        }
        self.chunk_rows += batch.num_rows();
        self.chunks.iter_mut().zip(batch.columns()).try_for_each(|(chunk, array)| match chunk {
            Chunk::Flat(chunk) => chunk.write(array),
            Chunk::Copied(chunk) => chunk.write(array),
            Chunk::Nested(chunk) => chunk.write(array),
        })
    }

    /// `sources` is empty, or has for each column the pages that it could copy.
    fn start_row_group(&mut self, batch: &RecordBatch, sources: Vec<Option<SourcePages>>) -> Result<()> {
        if self.groups.len().is_multiple_of(GROUPS_PER_CHOICE) || !sources.is_empty() {
            let sample = |(at, array): (usize, _)| {
                let first = flat::sample(array);
                let source =
                    sources.get(at).and_then(Option::as_ref).map(|SourcePages { chunk, dictionary, .. }| {
                        (chunk.bytes.len() * first.len() / chunk.rows(), dictionary.is_some())
                    });
                Some(Sample { values: Values::of(&first, self.leaves[at].as_ref()?)?, source })
            };
            let samples: Vec<_> = batch.columns().iter().enumerate().map(sample).collect();
            self.choices = choice::choose(&samples, self.encodings, self.codec)?;
        }
        let mut sources = sources.into_iter();
        for ((field, leaf), choice) in self.schema.fields().iter().zip(&self.leaves).zip(&self.choices) {
            self.chunks.push(match (leaf.clone().zip(*choice), sources.next().flatten()) {
                (Some((leaf, choice)), Some(source)) if choice.copies => {
                    Chunk::Copied(Box::new(CopiedChunk::new(source, leaf, choice)))
                }
                (Some((leaf, choice)), _) => Chunk::Flat(Box::new(FlatChunk::new(leaf, choice))),
                (None, _) => Chunk::Nested(Box::new(NestedChunk::new(field, self.codec.unwrap_or(Codec::Snappy))?)),
            });
        }
        Ok(())
    }

    /// The pages that each column could copy, if the batch begins a row group that is worth copying from.
    fn sources(&self, batch: &RecordBatch, origin: &BatchOrigin) -> Option<Vec<Option<SourcePages>>> {
        let chunks: Vec<_> = batch.columns().iter().map(|array| origin.chunk_begun_by(array)).collect();
        let offered: usize = chunks.iter().flatten().map(|chunk| chunk.bytes.len()).sum();
        if offered.min(self.most_copied_bytes) < LEAST_COPIED_BYTES {
            return None;
        }
        let has_codec =
            |chunk: &SourceChunk| self.codec.is_none_or(|codec| codec.compression() == chunk.metadata.compression());
        let pages = |(at, chunk): (usize, Option<_>)| {
            SourcePages::of(chunk.filter(has_codec)?, batch.column(at), self.leaves[at].as_ref()?, self.encodings)
        };
        let sources: Vec<_> = chunks.into_iter().enumerate().map(pages).collect();
        let bytes = sources.iter().flatten().map(|source| source.chunk.bytes.len()).sum();
        (LEAST_COPIED_BYTES..=self.most_copied_bytes).contains(&bytes).then_some(sources)
    }

    /// The chunks under way that are being copied, by column.
    fn copied(&self) -> impl Iterator<Item = (usize, &CopiedChunk)> {
        self.chunks.iter().enumerate().filter_map(|(at, chunk)| match chunk {
            Chunk::Copied(chunk) => Some((at, &**chunk)),
            _ => None,
        })
    }

    fn stop_copying(&mut self) -> Result<()> {
        self.most_copied_bytes = 0;
        for chunk in &mut self.chunks {
            if let Chunk::Copied(copied) = chunk {
                *chunk = Chunk::Flat(Box::new(copied.encoded()?));
            }
        }
        Ok(())
    }
}
