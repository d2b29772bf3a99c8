//! One Parquet file, uploaded as it is encoded.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float32Type, Float64Type, SchemaRef};
use arrow::row::{RowConverter, SortField};
use bytes::Bytes;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::Accumulator;
use inlet_error::{Error, Result};
use inlet_storage::{Location, Store, storage_error};
use inlet_values::Printer;
use object_store::{ObjectStoreExt, WriteMultipart};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::schema::parquet_schema;
use super::{ColumnStats, DataFile, Layout};

const MAX_ROW_GROUP_BYTES: usize = 32 << 20;
/// Every store takes parts of this size, and a smaller file needs only one request.
const PART_SIZE: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 4;

pub(super) struct FileWriter {
    store: Store,
    location: Location,
    file: DataFile,
    schema: SchemaRef,
    encoder: ArrowWriter<Vec<u8>>,
    upload: Option<WriteMultipart>,
    /// Parquet's bounds leave NaN out, whereas SQL sorts it last.
    has_nan: Vec<bool>,
}

impl FileWriter {
    /// `sample` is the first batch, which is yet to be written.
    pub fn new(layout: &Layout, partition_values: &[ScalarValue], sample: &RecordBatch) -> Result<Self> {
        let folders =
            layout.partitions.iter().zip(partition_values).map(|(field, value)| folder_name(&field.name, value));
        let path = format!(
            "{}{}part-{}.snappy.parquet",
            layout.prefix,
            folders.collect::<Result<String>>()?,
            uuid::Uuid::new_v4()
        );
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_coerce_types(true)
            .set_write_batch_size(8192)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        for (field, _) in
            sample.schema_ref().fields().iter().zip(sample.columns()).filter(|(_, values)| seldom_repeats(values))
        {
            properties = properties.set_column_dictionary_enabled(ColumnPath::new(vec![field.name().clone()]), false);
        }
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_parquet_schema(parquet_schema(sample.schema_ref()).map_err(Error::internal)?)
            .with_skip_arrow_metadata(true);
        Ok(Self {
            store: layout.store.clone(),
            location: layout.folder.join(&path)?,
            file: DataFile { path, size: 0, rows: 0, partition_values: partition_values.to_vec(), stats: Vec::new() },
            schema: sample.schema(),
            encoder: ArrowWriter::try_new_with_options(Vec::new(), sample.schema(), options)
                .map_err(Error::internal)?,
            upload: None,
            has_nan: vec![false; sample.num_columns()],
        })
    }

    pub fn size(&self) -> usize {
        self.encoder.bytes_written() + self.encoder.in_progress_size()
    }

    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.has_nan.iter_mut().zip(batch.columns()).for_each(|(has_nan, values)| *has_nan |= holds_nan(values));
        self.file.rows += batch.num_rows() as u64;
        self.encoder.write(batch).map_err(Error::internal)?;
        if self.encoder.in_progress_size() >= MAX_ROW_GROUP_BYTES {
            self.encoder.flush().map_err(Error::internal)?;
        }
        self.send_encoded().await
    }

    pub async fn end_row_group(&mut self) -> Result<()> {
        self.encoder.flush().map_err(Error::internal)?;
        self.send_encoded().await
    }

    pub async fn finish(mut self) -> Result<DataFile> {
        let metadata = self.encoder.finish().map_err(Error::internal)?;
        self.file.size = self.encoder.bytes_written() as u64;
        self.send_encoded().await?;
        let rest = Bytes::from(std::mem::take(self.encoder.inner_mut()));
        let stored = match self.upload.take() {
            Some(mut upload) => {
                upload.put(rest);
                upload.finish().await
            }
            None => self.store.objects().put(self.location.key(), rest.into()).await,
        };
        stored.map_err(|error| storage_error("write", &self.location, &error))?;
        let columns =
            self.schema.fields().iter().zip(&self.has_nan).filter(|(field, _)| !field.data_type().is_nested());
        let stats = columns.filter_map(|(field, has_nan)| {
            Some((field.name().clone(), column_stats(&metadata, &self.schema, field.name(), *has_nan)?))
        });
        Ok(DataFile { stats: stats.collect(), ..self.file })
    }

    async fn send_encoded(&mut self) -> Result<()> {
        if self.encoder.inner().len() < PART_SIZE {
            return Ok(());
        }
        let failed = |error| storage_error("write", &self.location, &error);
        let mut upload = match self.upload.take() {
            Some(upload) => upload,
            None => WriteMultipart::new_with_chunk_size(
                self.store.objects().put_multipart(self.location.key()).await.map_err(failed)?,
                PART_SIZE,
            ),
        };
        if let Err(error) = upload.wait_for_capacity(PARTS_IN_FLIGHT).await {
            let _ = upload.abort().await;
            return Err(failed(error));
        }
        upload.put(std::mem::take(self.encoder.inner_mut()).into());
        self.upload = Some(upload);
        Ok(())
    }
}

/// `name=value/`. The table's metadata has the true value, so a long one is cut to what file systems take.
fn folder_name(name: &str, value: &ScalarValue) -> Result<String> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    const MAX_CHARS: usize = 20;
    let text = Printer::default().text(&value.to_array()?, 0)?;

    let escape = |text: &str| match utf8_percent_encode(text, ESCAPED).to_string() {
        long if long.len() > 6 * MAX_CHARS => long[..6 * MAX_CHARS].to_owned(),
        short => short,
    };
    Ok(format!("{}={}/", escape(name), escape(text.as_deref().unwrap_or("__HIVE_DEFAULT_PARTITION__"))))
}

/// A dictionary of such values would cost a hash of each and be given up anyway.
fn seldom_repeats(values: &ArrayRef) -> bool {
    const SAMPLE: usize = 2048;
    let sample = values.slice(0, values.len().min(SAMPLE));
    let distinct = || {
        let rows = RowConverter::new(vec![SortField::new(sample.data_type().clone())])
            .ok()?
            .convert_columns(&[Arc::clone(&sample)])
            .ok()?;
        Some(rows.iter().collect::<HashSet<_>>().len())
    };
    !sample.data_type().is_nested()
        && sample.len() >= 32
        && distinct().is_some_and(|distinct| distinct * 10 > (sample.len() - sample.null_count()) * 9)
}

fn holds_nan(values: &ArrayRef) -> bool {
    match values.data_type() {
        DataType::Float32 => {
            values.as_primitive::<Float32Type>().values().iter().fold(false, |found, value| found | value.is_nan())
        }
        DataType::Float64 => {
            values.as_primitive::<Float64Type>().values().iter().fold(false, |found, value| found | value.is_nan())
        }
        _ => false,
    }
}

fn column_stats(metadata: &ParquetMetaData, schema: &SchemaRef, name: &str, has_nan: bool) -> Option<ColumnStats> {
    let converter = StatisticsConverter::try_new(name, schema, metadata.file_metadata().schema_descr()).ok()?;
    let groups = metadata.row_groups();
    let bounds = || {
        let (lows, highs) = (converter.row_group_mins(groups).ok()?, converter.row_group_maxes(groups).ok()?);
        let (mut low, mut high) =
            (MinAccumulator::try_new(lows.data_type()).ok()?, MaxAccumulator::try_new(highs.data_type()).ok()?);
        low.update_batch(&[lows]).and(high.update_batch(&[highs])).ok()?;
        Some((low.evaluate().ok()?, high.evaluate().ok()?))
            .filter(|(low, high)| !(has_nan || low.is_null() || high.is_null()))
    };
    Some(ColumnStats {
        nulls: converter.row_group_null_counts(groups).ok()?.iter().sum::<Option<u64>>()?,
        bounds: bounds(),
    })
}
