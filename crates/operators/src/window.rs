//! Computes window functions a whole partition at a time, and many small partitions at once.

mod frames;
mod functions;
mod spilled;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{concat, concat_batches, partition, take};
use datafusion::common::Result;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use futures::TryStreamExt;

use self::functions::Function;
use self::spilled::Spilled;
use crate::Plan;
use crate::replaced::Task;

/// The strings of one array end at 2 GiB.
const MOST_BYTES: usize = 2 << 30;
/// For a row's frame and results.
const BYTES_PER_ROW: usize = 64;

#[derive(Debug, Clone)]
pub(crate) struct Window {
    keys: Vec<Arc<dyn PhysicalExpr>>,
    functions: Vec<Function>,
}

/// The rows so far of the partition that has not ended.
enum Open {
    Held(Vec<RecordBatch>),
    Spilled(Box<Spilled>),
}

impl Window {
    /// Nothing, unless the step is a window whose input has the rows of each partition together.
    pub fn of(node: &Plan) -> Option<Self> {
        let bounded = node.downcast_ref::<BoundedWindowAggExec>();
        let bounded = bounded.filter(|window| window.input_order_mode == InputOrderMode::Sorted);
        let calls =
            bounded.map(BoundedWindowAggExec::window_expr).or(node.downcast_ref().map(WindowAggExec::window_expr))?;
        let keys = calls.first()?.partition_by().to_vec();
        Some(Self { keys, functions: calls.iter().map(Function::new).collect() })
    }

    /// The keys of its partitions, if it computes `row_number` and nothing else.
    pub fn keys_if_only_numbering(self) -> Option<Vec<Arc<dyn PhysicalExpr>>> {
        matches!(&self.functions[..], [only] if only.is_row_number()).then_some(self.keys)
    }

    pub async fn run(self, mut task: Task) -> Result<()> {
        let mut open = Open::Held(Vec::new());
        let mut last_keys = None;
        while let Some(batch) = task.input.try_next().await? {
            if batch.num_rows() == 0 {
                continue;
            }
            let starts = self.starts(&batch, &mut last_keys)?;
            let mut rest = batch.clone();
            if let Some((&first, &last)) = starts.first().zip(starts.last()) {
                open.push(batch.slice(0, first))?;
                self.close(std::mem::replace(&mut open, Open::Held(Vec::new())), &mut task).await?;
                let partitions: Vec<_> = starts.windows(2).map(|ends| ends[0] - first..ends[1] - first).collect();
                self.send(&[batch.slice(first, last - first)], &partitions, &mut task).await?;
                rest = batch.slice(last, batch.num_rows() - last);
            }
            let needed = 2 * get_record_batch_memory_size(&rest) + rest.num_rows() * BYTES_PER_ROW;
            open.push(rest)?;
            if let Open::Held(held) = &mut open
                && (task.memory.try_grow(needed).is_err() || task.memory.size() > MOST_BYTES)
            {
                let held = std::mem::take(held);
                let Some(spilled) = Spilled::new(&self.functions, &task)? else { return task.hand_over(held).await };
                open = Open::Spilled(Box::new(spilled));
                held.into_iter().try_for_each(|batch| open.push(batch))?;
                task.memory.free();
            }
        }
        self.close(open, &mut task).await
    }

    /// The rows at which a partition ends and another starts. `last` is the keys of the row before the batch.
    fn starts(&self, batch: &RecordBatch, last: &mut Option<Vec<ArrayRef>>) -> Result<Vec<usize>> {
        let keys = evaluated(&self.keys, batch)?;
        let row_of = |row: usize| keys.iter().map(|values| values.slice(row, 1)).collect::<Vec<_>>();
        let before = last.replace(row_of(batch.num_rows() - 1)).unwrap_or_else(|| row_of(0));
        let meeting = before.iter().zip(row_of(0)).map(|(before, first)| concat(&[before, &first]));
        let starts_at_once = changes(&meeting.collect::<Result<Vec<_>, _>>()?)?.len() == 1;
        Ok(starts_at_once.then_some(0).into_iter().chain(changes(&keys)?).collect())
    }

    async fn close(&self, open: Open, task: &mut Task) -> Result<()> {
        match open {
            Open::Spilled(spilled) => spilled.send(task).await?,
            Open::Held(held) => {
                let all = 0..held.iter().map(RecordBatch::num_rows).sum();
                self.send(&held, &[all], task).await?;
            }
        }
        task.memory.free();
        Ok(())
    }

    /// Passes on some batches that make up whole `partitions`, each with its results.
    async fn send(&self, batches: &[RecordBatch], partitions: &[Range<usize>], task: &mut Task) -> Result<()> {
        let Some(first) = batches.first().filter(|first| first.num_rows() > 0) else { return Ok(()) };
        let all = concat_batches(first.schema_ref(), batches)?;
        let results = self.functions.iter().map(|function| function.evaluate(&all, partitions));
        let results = results.collect::<Result<Vec<_>>>()?;
        drop(all);
        let mut start = 0;
        for batch in batches {
            // A slice would count as the whole array wherever memory is counted.
            let rows = UInt32Array::from_iter_values(start..start + batch.num_rows() as u32);
            start += batch.num_rows() as u32;
            let own = |all: &ArrayRef| if batches.len() == 1 { Ok(Arc::clone(all)) } else { take(all, &rows, None) };
            send_with(batch, results.iter().map(own).collect::<Result<_, _>>()?, task).await?;
        }
        Ok(())
    }
}

impl Open {
    fn push(&mut self, batch: RecordBatch) -> Result<()> {
        match self {
            _ if batch.num_rows() == 0 => {}
            Self::Held(held) => held.push(batch),
            Self::Spilled(spilled) => spilled.push(&batch)?,
        }
        Ok(())
    }
}

async fn send_with(batch: &RecordBatch, results: Vec<ArrayRef>, task: &mut Task) -> Result<()> {
    let columns = batch.columns().iter().cloned().chain(results).collect();
    task.send(RecordBatch::try_new(task.original.schema(), columns)?).await
}

fn evaluated(values: &[Arc<dyn PhysicalExpr>], batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    values.iter().map(|value| value.evaluate(batch)?.into_array(batch.num_rows())).collect()
}

/// The rows that differ from the one before.
fn changes(columns: &[ArrayRef]) -> Result<Vec<usize>> {
    if columns.is_empty() {
        return Ok(Vec::new());
    }
    Ok(partition(columns)?.ranges().into_iter().skip(1).map(|run| run.start).collect())
}
