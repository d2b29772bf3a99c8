//! `binaryFile`: a row for each file, with its bytes.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, Field, Schema};
use async_trait::async_trait;
use inlet_error::Result;
use inlet_values::timestamp_type;

use super::columnar::Adapter;
use super::decoding::{Decoding, Decodings};
use super::{Format, Piece};
use crate::ReadOptions;
use crate::input::Input;
use crate::plan::ReadPlan;
use crate::scan::Sink;

pub(super) struct BinaryFile;

fn columns() -> Vec<Field> {
    let types = [
        ("path", DataType::Utf8),
        ("modificationTime", timestamp_type()),
        ("length", DataType::Int64),
        ("content", DataType::Binary),
    ];
    types.map(|(name, data_type)| Field::new(name, data_type, true)).into()
}

#[async_trait]
impl Format for BinaryFile {
    fn name(&self) -> &'static str {
        "binaryFile"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["bin", "gif", "jpeg", "jpg", "pdf", "png", "tif", "tiff"]
    }

    fn fixed_columns(&self, _: &ReadOptions) -> Option<Vec<Field>> {
        Some(columns())
    }

    async fn read(&self, input: Arc<Input>, plan: Arc<ReadPlan>, sink: &mut Sink) -> Result<()> {
        let object = &input.object;
        let limit = input.environment.max_record_size;
        let is_wanted = plan.columns_named("content").iter().any(|column| plan.columns[*column].wanted);
        if is_wanted && object.size > limit as u64 {
            return Err(input.unreadable(
                "one value",
                format!("it is past the limit of {limit} bytes, which the setting inlet.read.maxRecordSize raises"),
            ));
        }
        let content = if is_wanted { Some(input.whole().await?) } else { None };
        let values: Vec<ArrayRef> = vec![
            Arc::new(StringArray::from(vec![object.location.uri()])),
            Arc::new(
                TimestampMicrosecondArray::from(vec![object.modified.timestamp_micros()])
                    .with_data_type(timestamp_type()),
            ),
            Arc::new(Int64Array::from(vec![object.size as i64])),
            Arc::new(BinaryArray::from(vec![content.as_deref()])),
        ];
        let batch = RecordBatch::try_new(Arc::new(Schema::new(columns())), values)?;
        let decodings = Decodings(vec![Decoding::AsItIs; batch.num_columns()]);
        let adapter = Adapter::new(&input, &plan, self.name(), batch.schema_ref().fields(), decodings)?;
        let batch = batch.project(&adapter.needed)?;
        sink.send(Piece::batches(std::iter::once(adapter.adapt(&batch, 0)))).await
    }
}
