//! Sends each row to a file of its partition, in bounded memory however many partitions there are.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError};

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::Schema;
use arrow::row::{RowConverter, SortField};
use datafusion::common::ScalarValue;
use futures::{StreamExt, TryStreamExt};
use inlet_error::{Error, Result};

use inlet_values::{Conversion, FieldMatch, Fit, TextRules};

use super::file::FileWriter;
use super::{Finished, Layout};

/// Rows wait for their partition's file until they take this much memory in all.
const MAX_WAITING_BYTES: usize = 64 << 20;
const MAX_OPEN_FILES: usize = 16;

pub(super) struct Writer {
    layout: Arc<Layout>,
    finished: Finished,
    partitions: HashMap<Vec<ScalarValue>, Partition>,
    waiting_bytes: usize,
}

#[derive(Default)]
struct Partition {
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
    file: Option<FileWriter>,
}

impl Writer {
    pub fn new(layout: &Arc<Layout>, finished: &Finished) -> Self {
        Self {
            layout: Arc::clone(layout),
            finished: Arc::clone(finished),
            partitions: HashMap::new(),
            waiting_bytes: 0,
        }
    }

    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let (stored, keys) = self.split_columns(batch)?;
        if keys.is_empty() {
            let partition = self.partitions.entry(Vec::new()).or_default();
            partition.waiting.push(stored);
            return partition.drain(&self.layout, &[], &self.finished).await;
        }
        let converter = RowConverter::new(keys.iter().map(|key| SortField::new(key.data_type().clone())).collect())?;
        let (encoded, mut groups) = (converter.convert_columns(&keys)?, HashMap::<_, Vec<u32>>::new());
        encoded.iter().enumerate().for_each(|(row, key)| groups.entry(key).or_default().push(row as u32));
        for rows in groups.into_values() {
            let values =
                keys.iter().map(|key| ScalarValue::try_from_array(key, rows[0] as usize)).collect::<Result<_, _>>()?;
            let (partition, rows) =
                (self.partitions.entry(values).or_default(), take_record_batch(&stored, &UInt32Array::from(rows))?);
            partition.waiting_bytes += rows.get_array_memory_size();
            self.waiting_bytes += rows.get_array_memory_size();
            partition.waiting.push(rows);
        }
        while self.waiting_bytes > MAX_WAITING_BYTES {
            self.spill_largest().await?;
        }
        Ok(())
    }

    pub async fn finish(self) -> Result<()> {
        let (layout, finished) = (&self.layout, &self.finished);
        let closing = futures::stream::iter(self.partitions).map(Ok).try_for_each_concurrent(
            MAX_OPEN_FILES,
            |(values, mut partition)| async move {
                partition.drain(layout, &values, finished).await?;
                partition.close(finished).await
            },
        );
        closing.await
    }

    async fn spill_largest(&mut self) -> Result<()> {
        let open_files = self.partitions.values().filter(|partition| partition.file.is_some()).count();
        let Some((values, partition)) = self.partitions.iter_mut().max_by_key(|(_, partition)| partition.waiting_bytes)
        else {
            return Ok(());
        };
        let may_stay_open = partition.file.is_some() || open_files < MAX_OPEN_FILES;
        self.waiting_bytes -= std::mem::take(&mut partition.waiting_bytes);
        partition.drain(&self.layout, values, &self.finished).await?;
        match &mut partition.file {
            Some(file) if may_stay_open => file.end_row_group().await,
            _ => partition.close(&self.finished).await,
        }
    }

    /// The columns that go into files, under their stored names, and the partition columns.
    fn split_columns(&self, batch: &RecordBatch) -> Result<(RecordBatch, Vec<ArrayRef>)> {
        let rename = Conversion { fit: Fit::Exact, fields: FieldMatch::Position, rules: &TextRules::default() };
        let (mut fields, mut arrays) = (Vec::new(), Vec::new());
        for (field, array) in self.layout.columns.iter().zip(batch.columns()) {
            let Some(field) = field else { continue };
            let in_column =
                |error: Error| Error::data(error.class(), format!("Column `{}`: {}.", field.name(), error.message()));
            arrays.push(rename.apply(array, field.data_type()).map_err(in_column)?);
            fields.push(Arc::clone(field));
        }
        let keys = self.layout.partitions.iter().map(|field| (field.derive)(batch.column(field.source)));
        Ok((RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?, keys.collect::<Result<_>>()?))
    }
}

impl Partition {
    async fn drain(&mut self, layout: &Layout, values: &[ScalarValue], finished: &Finished) -> Result<()> {
        for batch in std::mem::take(&mut self.waiting) {
            let file = match &mut self.file {
                Some(file) => file,
                empty => empty.insert(FileWriter::new(layout, values, &batch)?),
            };
            file.write(&batch).await?;
            if file.size() >= layout.target_file_size {
                self.close(finished).await?;
            }
        }
        Ok(())
    }

    async fn close(&mut self, finished: &Finished) -> Result<()> {
        if let Some(file) = self.file.take() {
            let file = file.finish().await?;
            finished.lock().unwrap_or_else(PoisonError::into_inner).push(file);
        }
        Ok(())
    }
}
