//! Sends each row to a file of its partition, in bounded memory however many partitions there are.
//!
//! Rows wait until they fill the writer's memory. Those of the few largest partitions, and of any that the input has
//! left behind, then go to their files. The others go to a temporary file until the end, so that no partition is cut into
//! many small files.

use std::pin::pin;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::interleave_record_batch;
use arrow::datatypes::Schema;
use arrow::row::{RowConverter, SortField};
use datafusion::common::ScalarValue;
use futures::future::{Either, select};
use futures::{StreamExt, TryStreamExt};
use inlet_error::{Error, Result};
use inlet_files::BatchOrigin;
use inlet_values::{Conversion, FieldMatch, Fit, TextRules};
use tokio::sync::Semaphore;

use super::file::FileWriter;
use super::spill::{Spill, Spilled};
use super::upload::PART_SIZE;
use super::{Finished, Layout};

const BATCH_ROWS: usize = 8192;
const CLOSING_AT_ONCE: usize = 16;
/// What a file that is being written may hold, with its uploads.
const FILE_MEMORY: usize = 4 * PART_SIZE;

pub(super) struct Writer {
    output: Output,
    /// By their values in Arrow's row format.
    numbers: foldhash::HashMap<Box<[u8]>, usize>,
    partitions: Vec<Partition>,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
    spill: Spill,
}

/// What the partitions of a writer share.
struct Output {
    layout: Arc<Layout>,
    finished: Finished,
    memory: usize,
}

#[derive(Default)]
struct Partition {
    values: Vec<ScalarValue>,
    spilled: Vec<Spilled>,
    /// A waiting batch, and a row of it.
    rows: Vec<(usize, usize)>,
    file: Option<Box<FileWriter>>,
    /// Whether it once seemed to have ended.
    was_passed: bool,
}

impl Writer {
    /// `memory` is roughly how many bytes it may hold.
    pub fn new(layout: &Arc<Layout>, finished: &Finished, memory: usize) -> Self {
        let (numbers, partitions, waiting, spill) = Default::default();
        let output = Output { layout: Arc::clone(layout), finished: Arc::clone(finished), memory };
        Self { output, numbers, partitions, waiting, waiting_bytes: 0, spill }
    }

    pub async fn write(&mut self, batch: &RecordBatch, origin: Option<BatchOrigin>) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let (stored, keys) = self.split_columns(batch)?;
        if keys.is_empty() {
            self.partitions.resize_with(1, Partition::default);
            return self.partitions[0].write(&stored, origin, &self.output).await;
        }
        let converter = RowConverter::new(keys.iter().map(|key| SortField::new(key.data_type().clone())).collect())?;
        for (row, key) in converter.convert_columns(&keys)?.iter().enumerate() {
            let number = self.numbers.get(key.data()).copied().unwrap_or(self.partitions.len());
            if number == self.partitions.len() {
                let values = keys.iter().map(|key| ScalarValue::try_from_array(key, row)).collect::<Result<_, _>>()?;
                self.partitions.push(Partition { values, ..Partition::default() });
                self.numbers.insert(key.data().into(), number);
            }
            self.partitions[number].rows.push((self.waiting.len(), row));
        }
        self.waiting_bytes += stored.get_array_memory_size() + stored.num_rows() * 2 * size_of::<(usize, usize)>();
        self.waiting.push(stored);
        if self.waiting_bytes > self.output.memory / 2 { self.make_room().await } else { Ok(()) }
    }

    /// Awaits the next `input`, and meanwhile [gives back](FileWriter::give_back) what that may be waiting for.
    pub async fn wait_for<T>(&mut self, input: impl Future<Output = T>) -> Result<T> {
        let [Partition { file: Some(file), .. }] = &mut self.partitions[..] else { return Ok(input.await) };
        match select(pin!(input), pin!(file.give_back())).await {
            Either::Left((next, _)) => Ok(next),
            Either::Right((Ok(()), input)) => Ok(input.await),
            Either::Right((Err(error), _)) => Err(error),
        }
    }

    pub async fn finish(self) -> Result<()> {
        let output = &self.output;
        let waiting = &self.waiting;
        let spill = &self.spill;
        let most = output.memory / 2;
        let row_bytes = self.waiting_bytes / rows_of(waiting).max(1);
        let memory = &Semaphore::new(most >> 10);
        let close = async |mut partition: Partition| {
            let bytes = partition.rows.len() * row_bytes + partition.spilled.iter().map(Spilled::len).sum::<usize>();
            let _held = memory.acquire_many((bytes.min(FILE_MEMORY).min(most) >> 10) as u32).await;
            partition.drain(waiting, spill, output).await?;
            partition.close(output).await
        };
        futures::stream::iter(self.partitions).map(Ok).try_for_each_concurrent(CLOSING_AT_ONCE, close).await
    }

    async fn make_room(&mut self) -> Result<()> {
        let waiting = std::mem::take(&mut self.waiting);
        let output = &self.output;
        let most_open = (output.memory / PART_SIZE / 2).max(1);
        let large = rows_of(&waiting) / 16;
        self.waiting_bytes = 0;
        // Input is often in order of its partitions, and then an idle one is done.
        for idle in self.partitions.iter_mut().filter(|partition| partition.rows.is_empty()) {
            idle.close(output).await?;
        }
        let passed = self.partitions.iter_mut().filter(|partition| partition.seems_passed(waiting.len()));
        let close = async |partition: &mut Partition| {
            partition.was_passed = true;
            partition.drain(&waiting, &self.spill, output).await?;
            partition.close(output).await
        };
        let closing: Vec<_> = passed.map(close).collect();
        futures::stream::iter(closing).buffer_unordered(most_open).try_collect::<()>().await?;
        let mut open = self.partitions.iter().filter(|partition| partition.file.is_some()).count();
        for partition in &mut self.partitions {
            if partition.file.is_some() || (partition.rows.len() > large && open < most_open) {
                open += usize::from(partition.file.is_none());
                partition.drain(&waiting, &self.spill, output).await?;
                if let Some(file) = &mut partition.file {
                    file.end_row_group().await?;
                }
            }
            for rows in std::mem::take(&mut partition.rows).chunks(BATCH_ROWS) {
                partition.spilled.push(self.spill.write(&gather(&waiting, rows)?)?);
            }
        }
        Ok(())
    }

    /// The columns that go into files, under their stored names, and the partition columns.
    fn split_columns(&self, batch: &RecordBatch) -> Result<(RecordBatch, Vec<ArrayRef>)> {
        let rename = Conversion { fit: Fit::Exact, fields: FieldMatch::Position, rules: &TextRules::default() };
        let layout = &self.output.layout;
        let mut fields = Vec::new();
        let mut arrays = Vec::new();
        for (field, array) in layout.columns.iter().zip(batch.columns()) {
            let Some(field) = field else { continue };
            let in_column =
                |error: Error| Error::data(error.class(), format!("Column `{}`: {}.", field.name(), error.message()));
            arrays.push(rename.apply(array, field.data_type()).map_err(in_column)?);
            fields.push(Arc::clone(field));
        }
        let keys = layout.partitions.iter().map(|field| (field.derive)(batch.column(field.source)));
        Ok((RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?, keys.collect::<Result<_>>()?))
    }
}

impl Partition {
    /// Whether it has had many rows, and then none for a while. It is believed once, which costs at most one more file.
    fn seems_passed(&self, waiting_batches: usize) -> bool {
        const MANY_ROWS: usize = 2048;
        const QUIET_BATCHES: usize = 2;
        let is_quiet = self.rows.last().is_some_and(|(batch, _)| batch + QUIET_BATCHES < waiting_batches);
        is_quiet && self.rows.len() >= MANY_ROWS && !self.was_passed
    }

    /// Writes its spilled and its waiting rows.
    async fn drain(&mut self, waiting: &[RecordBatch], spill: &Spill, output: &Output) -> Result<()> {
        for spilled in std::mem::take(&mut self.spilled) {
            self.write(&spill.read(&spilled)?, None, output).await?;
        }
        for rows in std::mem::take(&mut self.rows).chunks(BATCH_ROWS) {
            self.write(&gather(waiting, rows)?, None, output).await?;
        }
        Ok(())
    }

    async fn write(&mut self, batch: &RecordBatch, origin: Option<BatchOrigin>, output: &Output) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            empty => empty.insert(FileWriter::new(&output.layout, &self.values, batch.schema(), output.memory)?.into()),
        };
        file.write(batch, origin).await?;
        if file.is_full() { self.close(output).await } else { Ok(()) }
    }

    async fn close(&mut self, output: &Output) -> Result<()> {
        if let Some(file) = self.file.take() {
            let file = file.finish().await?;
            output.finished.lock().push(file);
        }
        Ok(())
    }
}

fn rows_of(batches: &[RecordBatch]) -> usize {
    batches.iter().map(RecordBatch::num_rows).sum()
}

fn gather(batches: &[RecordBatch], rows: &[(usize, usize)]) -> Result<RecordBatch> {
    // Interleaving pays for each batch that it is given, used or not.
    let mut used = Vec::new();
    let mut positions = Vec::with_capacity(rows.len());
    for of_batch in rows.chunk_by(|a, b| a.0 == b.0) {
        positions.extend(of_batch.iter().map(|(_, row)| (used.len(), *row)));
        used.push(&batches[of_batch[0].0]);
    }
    Ok(interleave_record_batch(&used, &positions)?)
}
