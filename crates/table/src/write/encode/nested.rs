//! A column that the `parquet` crate encodes, as a file of its own from which the chunks are then cut.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Float32Type, Float64Type, Schema, SchemaRef};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Type;
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::{Codec, Encoded, parquet_schema};

pub(super) struct NestedChunk {
    schema: SchemaRef,
    writer: ArrowWriter<Vec<u8>>,
    has_nan: bool,
}

impl NestedChunk {
    pub fn new(field: &FieldRef, codec: Codec) -> Result<Self> {
        let schema = Arc::new(Schema::new([Arc::clone(field)]));
        let properties = WriterProperties::builder()
            .set_compression(codec.compression())
            .set_coerce_types(true)
            .set_write_batch_size(8192)
            .set_max_row_group_row_count(None)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_parquet_schema(parquet_schema(&schema)?)
            .with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(&schema), options)?;
        Ok(Self { schema, writer, has_nan: false })
    }

    pub fn size(&self) -> usize {
        self.writer.in_progress_size()
    }

    pub fn write(&mut self, array: &ArrayRef) -> Result<()> {
        self.has_nan |= holds_nan(array);
        self.writer.write(&RecordBatch::try_new(Arc::clone(&self.schema), vec![Arc::clone(array)])?)
    }

    /// A chunk for each leaf.
    pub fn finish(mut self) -> Result<Vec<Encoded>> {
        let metadata = self.writer.finish()?;
        let file = Bytes::from(std::mem::take(self.writer.inner_mut()));
        let leaves = metadata.row_groups().iter().flat_map(|group| group.columns()).map(|column| {
            let (start, length) = column.byte_range();
            let is_float = matches!(column.column_type(), Type::FLOAT | Type::DOUBLE);
            let described = match self.has_nan && is_float {
                true => column.clone().into_builder().clear_statistics().build()?,
                false => column.clone(),
            };
            Ok((described, vec![file.slice(start as usize..(start + length) as usize)]))
        });
        leaves.collect()
    }
}

/// Readers would skip a NaN by bounds that leave it out.
fn holds_nan(values: &ArrayRef) -> bool {
    match values.data_type() {
        DataType::Float32 => values.as_primitive::<Float32Type>().values().iter().any(|value| value.is_nan()),
        DataType::Float64 => values.as_primitive::<Float64Type>().values().iter().any(|value| value.is_nan()),
        DataType::Struct(_) => values.as_struct().columns().iter().any(holds_nan),
        DataType::List(_) => holds_nan(values.as_list::<i32>().values()),
        DataType::Map(..) => values.as_map().entries().columns().iter().any(holds_nan),
        _ => false,
    }
}
