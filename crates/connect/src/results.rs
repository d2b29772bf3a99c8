//! Rows and schemas, in the forms that clients can read.

mod arrays;
mod schema;
mod show;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::dataframe::DataFrame;
use datafusion::physical_plan::ExecutionPlanProperties;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use inlet::FrontEnd;
use inlet_error::{Error, Result};
use inlet_plan::Statement;

pub(crate) use self::arrays::{conformed, encode};
pub(crate) use self::schema::{declared_type, schema_type, tree_string};
pub(crate) use self::show::Shown;
use crate::operation::Operation;
use crate::proto::DataType;
use crate::proto::execute_plan_response::{ArrowBatch, ResponseType};

/// A client pays for each reply, so smaller batches are joined. Much larger ones are cut.
const REPLY_BYTES: usize = 4 << 20;

/// Computes some rows. Those that come from no file keep their order, as in Spark, and are few enough for one core.
pub(crate) async fn batches(rows: DataFrame) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    if !FrontEnd::sources(&rows)?.is_empty() {
        return Ok(rows.execute_stream().await?.err_into().boxed());
    }
    let (mut state, plan) = rows.into_parts();
    state.config_mut().options_mut().execution.target_partitions = 1;
    let plan = state.create_physical_plan(&plan).await?;
    let task = state.task_ctx();
    let partitions =
        (0..plan.output_partitioning().partition_count()).map(move |at| plan.execute(at, Arc::clone(&task)));
    Ok(stream::iter(partitions).try_flatten().err_into().boxed())
}

/// All the rows in one batch.
pub(crate) async fn collected(rows: DataFrame) -> Result<RecordBatch> {
    let schema = Arc::clone(rows.schema().inner());
    joined(&schema, &batches(rows).await?.try_collect::<Vec<_>>().await?)
}

/// Batches of a plan with this schema, as one. They may be less sure than the plan that a column is never NULL.
pub(crate) fn joined(schema: &arrow::datatypes::SchemaRef, batches: &[RecordBatch]) -> Result<RecordBatch> {
    let nullable = schema.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    Ok(concat_batches(&Arc::new(arrow::datatypes::Schema::new(nullable.collect::<Vec<_>>())), batches)?)
}

/// Runs a statement, and gives each value of its result as text. NULL is empty.
pub(crate) async fn strings(engine: &FrontEnd, statement: Statement) -> Result<Vec<Vec<String>>> {
    let rows = collected(engine.run(statement).await?).await?;
    let printer = engine.session().printer();
    let row = |at| {
        rows.columns().iter().map(|column| Ok::<_, Error>(printer.text(column, at)?.unwrap_or_default())).collect()
    };
    (0..rows.num_rows()).map(row).collect()
}

/// Sends rows as they are computed.
pub(crate) async fn send(operation: &Operation, rows: DataFrame) -> Result<()> {
    let schema = Arc::clone(rows.schema().inner());
    let mut unsent_schema = Some(schema_type(&schema)?);
    let mut batches = batches(rows).await?;
    let mut waiting = Vec::new();
    let mut waiting_bytes = 0;
    while let Some(batch) = batches.try_next().await? {
        if waiting_bytes >= REPLY_BYTES {
            send_rows(operation, joined(&schema, &std::mem::take(&mut waiting))?, unsent_schema.take()).await?;
            waiting_bytes = 0;
        }
        waiting_bytes += size_of_rows(&batch)?;
        waiting.push(batch);
    }
    send_rows(operation, joined(&schema, &waiting)?, unsent_schema).await
}

/// Likewise, for rows that are at hand.
pub(crate) async fn send_batch(operation: &Operation, rows: RecordBatch) -> Result<()> {
    let schema = schema_type(&rows.schema())?;
    send_rows(operation, rows, Some(schema)).await
}

/// A client needs a batch even if there are no rows.
async fn send_rows(operation: &Operation, rows: RecordBatch, mut schema: Option<DataType>) -> Result<()> {
    let parts = (size_of_rows(&rows)? / (2 * REPLY_BYTES)).max(1);
    let step = rows.num_rows().div_ceil(parts).max(1);
    for start in (0..rows.num_rows().max(1)).step_by(step) {
        let part = rows.slice(start, step.min(rows.num_rows() - start));
        let batch = ArrowBatch { row_count: part.num_rows() as i64, data: encode(&part)?, ..ArrowBatch::default() };
        operation.reply_with_schema(ResponseType::ArrowBatch(batch), schema.take()).await;
    }
    Ok(())
}

pub(crate) fn size_of_rows(batch: &RecordBatch) -> Result<usize> {
    let sizes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
    Ok(sizes.sum::<Result<usize, _>>()?.max(batch.num_rows()))
}
