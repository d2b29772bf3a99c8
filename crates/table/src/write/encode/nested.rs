//! A column that the `parquet` crate encodes, as a file of its own from which the chunks are then cut.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::{Encoded, parquet_schema};

pub(super) struct NestedChunk {
    schema: SchemaRef,
    writer: ArrowWriter<Vec<u8>>,
}

impl NestedChunk {
    pub fn new(field: &FieldRef) -> Result<Self> {
        let schema = Arc::new(Schema::new([Arc::clone(field)]));
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_coerce_types(true)
            .set_write_batch_size(8192)
            .set_max_row_group_row_count(None)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_parquet_schema(parquet_schema(&schema)?)
            .with_skip_arrow_metadata(true);
        Ok(Self { writer: ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(&schema), options)?, schema })
    }

    pub fn size(&self) -> usize {
        self.writer.in_progress_size()
    }

    pub fn write(&mut self, array: &ArrayRef) -> Result<()> {
        self.writer.write(&RecordBatch::try_new(Arc::clone(&self.schema), vec![Arc::clone(array)])?)
    }

    /// A chunk for each leaf.
    pub fn finish(mut self) -> Result<Vec<Encoded>> {
        let metadata = self.writer.finish()?;
        let file = Bytes::from(std::mem::take(self.writer.inner_mut()));
        let leaves = metadata.row_groups().iter().flat_map(|group| group.columns()).map(|column| {
            let (start, length) = column.byte_range();
            (column.clone(), vec![file.slice(start as usize..(start + length) as usize)])
        });
        Ok(leaves.collect())
    }
}
