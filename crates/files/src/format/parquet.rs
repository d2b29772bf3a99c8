//! Parquet. A piece is one row group.

mod footer;
mod group;
mod origin;
mod prune;

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{cast, min};
use arrow::datatypes::{DataType, Date32Type};
use async_trait::async_trait;
use inlet_error::Result;
use inlet_values::ShapeFields;

use self::footer::Footer;
use self::group::RowGroup;
pub use self::origin::{BatchOrigin, SourceChunk};
use super::columnar::{Adapter, declared};
use super::{Format, Piece};
use crate::ReadOptions;
use crate::input::Input;
use crate::plan::ReadPlan;
use crate::scan::Sink;

pub(super) struct Parquet;

#[async_trait]
impl Format for Parquet {
    fn name(&self) -> &'static str {
        "parquet"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["parquet", "parq", "pq"]
    }

    async fn inspect(&self, input: Arc<Input>, _: Arc<ReadOptions>) -> Result<ShapeFields> {
        declared(&input, &Footer::fetch(&input, false).await?.fields())
    }

    async fn read(&self, input: Arc<Input>, plan: Arc<ReadPlan>, sink: &mut Sink) -> Result<()> {
        let footer = Footer::fetch(&input, true).await?;
        let adapter = Arc::new(Adapter::new(&input, &plan, footer.metadata.schema().fields())?);
        let has_old_calendar = footer.has_old_calendar() && !plan.options.trust_old_dates;
        let may_match = prune::row_groups(&plan, &footer.metadata);
        let mut next_group_start = 0;
        for (group, about) in footer.metadata.metadata().row_groups().iter().enumerate() {
            let first_row = next_group_start;
            next_group_start += about.num_rows() as u64;
            let deleted_before =
                |row: u64| input.deleted_rows.as_ref().map_or(0, |rows| rows.partition_point(|deleted| *deleted < row));
            if !may_match[group]
                || deleted_before(next_group_start) - deleted_before(first_row) == about.num_rows() as usize
            {
                continue;
            }
            input.count_unpacked(about.total_byte_size().max(0).cast_unsigned())?;
            let group = Arc::new(RowGroup::fetch(&input, &footer, group, &adapter.needed).await?);
            let Some(batches) = group.read(&group.columns).map_err(|error| input.unreadable("Parquet", error))? else {
                continue;
            };
            let (input, adapter, rows) = (Arc::clone(&input), Arc::clone(&adapter), about.num_rows() as usize);
            let (mut batches, mut done) = (batches.peekable(), 0);
            let piece = std::iter::from_fn(move || {
                let batch = batches.next()?.map_err(|error| input.unreadable("Parquet", error));
                Some(batch.and_then(|batch| {
                    if has_old_calendar {
                        refuse_old_dates(&input, &batch)?;
                    }
                    let start = done;
                    done += batch.num_rows();
                    if done < rows || done == rows && batches.peek().is_none() {
                        BatchOrigin { group: Arc::clone(&group), first_row: start, batch: batch.clone() }.note();
                    }
                    adapter.adapt(&batch, first_row + start as u64)
                }))
            });
            sink.send(Piece::batches(piece)).await?;
        }
        Ok(())
    }

    async fn checksum(&self, input: &Arc<Input>) -> Result<()> {
        Footer::fetch(input, true).await.map(drop)
    }
}

/// Spark 2 counted days before October 1582 in the Julian calendar, so they would come out some days wrong.
fn refuse_old_dates(input: &Input, batch: &RecordBatch) -> Result<()> {
    const FIRST_GREGORIAN_DAY: i32 = -141_427;
    let temporal = batch
        .columns()
        .iter()
        .filter(|column| matches!(column.data_type(), DataType::Date32 | DataType::Timestamp(..)));
    for column in temporal {
        if min(cast(column, &DataType::Date32)?.as_primitive::<Date32Type>())
            .is_some_and(|day| day < FIRST_GREGORIAN_DAY)
        {
            let cause = "it has dates before 1582 in Spark 2's calendar. `datetimeRebaseMode` 'CORRECTED' reads them unconverted";
            return Err(input.unreadable("Parquet", cause));
        }
    }
    Ok(())
}
