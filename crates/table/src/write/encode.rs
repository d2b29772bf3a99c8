//! Turns batches into the bytes of a Parquet file.
//!
//! Encoding is most of what a load costs, so columns of numbers and strings are encoded here, a page at a time and each
//! in the way that suits its values. The `parquet` crate encodes the others, and writes page headers and the footer.

mod bits;
mod bounds;
mod choice;
mod dictionary;
mod flat;
mod nested;
mod values;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use parquet::errors::Result;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::schema::types::SchemaDescPtr;

use self::choice::Choice;
use self::flat::FlatChunk;
use self::nested::NestedChunk;
use self::values::Values;
use super::Encodings;
use super::schema::parquet_schema;

const MAGIC: &[u8] = b"PAR1";
const CREATED_BY: &str =
    concat!("inlet version ", env!("CARGO_PKG_VERSION"), " (build ", env!("CARGO_PKG_VERSION"), ")");
const ROW_GROUP_BYTES: usize = 12 << 20;
const ROW_GROUP_ROWS: usize = 1 << 20;
/// Smaller batches are gathered until they have this many rows or bytes, since a batch is at least a page.
const ENOUGH_ROWS: usize = 2048;
const ENOUGH_BYTES: usize = 4 << 20;
/// How many row groups share one choice of encodings.
const GROUPS_PER_CHOICE: usize = 4;

/// A finished column chunk. Its offsets count from some other place than the file's start.
type Encoded = (ColumnChunkMetaData, Vec<Bytes>);

enum Chunk {
    Flat(Box<FlatChunk>),
    Nested(Box<NestedChunk>),
}

pub(super) struct Encoder {
    schema: SchemaRef,
    stored: SchemaDescPtr,
    encodings: Encodings,
    group_bytes: usize,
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
    pub fn new(schema: SchemaRef, encodings: Encodings, memory: usize) -> Result<Self> {
        Ok(Self {
            group_bytes: memory.min(ROW_GROUP_BYTES),
            stored: Arc::new(parquet_schema(&schema)?),
            schema,
            encodings,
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
            Chunk::Nested(chunk) => chunk.size(),
        };
        self.chunks.iter().map(size).sum::<usize>() + self.waiting_bytes
    }

    /// The file's next bytes.
    pub fn take_output(&mut self) -> Vec<Bytes> {
        std::mem::take(&mut self.output)
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() >= ENOUGH_ROWS {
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
        if self.held_bytes() >= self.group_bytes || self.chunk_rows >= ROW_GROUP_ROWS {
            self.end_row_group()?;
        }
        Ok(())
    }

    pub fn end_row_group(&mut self) -> Result<()> {
        self.encode_waiting()?;
        if self.chunks.is_empty() {
            return Ok(());
        }
        let (start, mut columns) = (self.length, Vec::new());
        for chunk in std::mem::take(&mut self.chunks) {
            let leaves = match chunk {
                Chunk::Flat(chunk) => vec![chunk.finish()?],
                Chunk::Nested(chunk) => chunk.finish()?,
            };
            for (column, pages) in leaves {
                let shift = self.length as i64 - column.byte_range().0 as i64;
                let (data, dictionary) = (column.data_page_offset(), column.dictionary_page_offset());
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
        let about = FileMetaData::new(1, rows, Some(CREATED_BY.to_owned()), None, Arc::clone(&self.stored), None);
        let (metadata, mut footer) = (ParquetMetaData::new(about, std::mem::take(&mut self.groups)), Vec::new());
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
            self.start_row_group(batch)?;
        }
        self.chunk_rows += batch.num_rows();
        self.chunks.iter_mut().zip(batch.columns()).try_for_each(|(chunk, array)| match chunk {
            Chunk::Flat(chunk) => chunk.write(array),
            Chunk::Nested(chunk) => chunk.write(array),
        })
    }

    fn start_row_group(&mut self, sample: &RecordBatch) -> Result<()> {
        let mut leaves = vec![None; sample.num_columns()];
        for (at, leaf) in self.stored.columns().iter().enumerate() {
            leaves[self.stored.get_column_root_idx(at)] = Some(leaf);
        }
        if self.groups.len().is_multiple_of(GROUPS_PER_CHOICE) {
            let values = |(array, leaf): (_, &Option<_>)| Values::of(&flat::sample(array), (*leaf)?);
            let samples: Vec<_> = sample.columns().iter().zip(&leaves).map(values).collect();
            self.choices = choice::choose(&samples, self.encodings)?;
        }
        for ((field, leaf), choice) in self.schema.fields().iter().zip(leaves).zip(&self.choices) {
            self.chunks.push(match leaf.zip(*choice) {
                Some((leaf, choice)) => Chunk::Flat(Box::new(FlatChunk::new(Arc::clone(leaf), choice))),
                None => Chunk::Nested(Box::new(NestedChunk::new(field)?)),
            });
        }
        Ok(())
    }
}
