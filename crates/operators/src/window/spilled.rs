//! A partition that is too large for memory, where each function is an aggregate of all its rows.

use std::fs::File;
use std::io::BufWriter;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::spill_file::{SpillFile, SpillWriter};
use datafusion::logical_expr::Accumulator;
use datafusion::physical_expr::PhysicalExpr;

use super::functions::Function;
use super::{evaluated, send_with};
use crate::replaced::Task;

pub(super) struct Spilled {
    totals: Vec<Total>,
    file: Arc<dyn SpillFile>,
    writer: StreamWriter<BufWriter<Box<dyn SpillWriter>>>,
}

struct Total {
    arguments: Vec<Arc<dyn PhysicalExpr>>,
    accumulator: Box<dyn Accumulator>,
}

impl Spilled {
    /// Nothing, if some function needs more than that, or there is no disk to use.
    pub fn new(functions: &[Function], task: &Task) -> Result<Option<Self>> {
        let disk = &task.context.runtime_env().disk_manager;
        let aggregates = functions.iter().map(Function::of_whole_partition).collect::<Option<Vec<_>>>();
        let Some(aggregates) = aggregates.filter(|_| disk.tmp_files_enabled()) else { return Ok(None) };
        let totals = aggregates.into_iter().map(|aggregate| {
            Ok(Total { arguments: aggregate.expressions(), accumulator: aggregate.create_accumulator()? })
        });
        let file = disk.create_tmp_file("A window")?;
        let writer = StreamWriter::try_new_buffered(file.open_writer()?, &task.input.schema())?;
        let totals = totals.collect::<Result<_>>()?;
        Ok(file.path().is_some().then_some(Self { totals, file, writer }))
    }

    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        for Total { arguments, accumulator } in &mut self.totals {
            accumulator.update_batch(&evaluated(arguments, batch)?)?;
        }
        Ok(self.writer.write(batch)?)
    }

    /// Passes on all the rows, each with the totals.
    pub async fn send(self, task: &mut Task) -> Result<()> {
        let Self { mut totals, file, writer } = self;
        writer.into_inner()?.into_inner().map_err(std::io::IntoInnerError::into_error)?.finish()?;
        let totals = totals.iter_mut().map(|total| total.accumulator.evaluate()).collect::<Result<Vec<_>>>()?;
        let path = file.path().ok_or_else(|| internal_datafusion_err!("a temporary file has no path"))?;
        for batch in StreamReader::try_new_buffered(File::open(path)?, None)? {
            let batch = batch?;
            let results = totals.iter().map(|total| total.to_array_of_size(batch.num_rows()));
            send_with(&batch, results.collect::<Result<_>>()?, task).await?;
        }
        Ok(())
    }
}
