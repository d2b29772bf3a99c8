//! Parquet. A piece is one row group.

mod footer;
mod prune;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{cast, min};
use arrow::datatypes::{DataType, Date32Type};
use async_trait::async_trait;
use inlet_error::Result;
use inlet_values::ShapeFields;
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::arrow::push_decoder::ParquetPushDecoderBuilder;

use self::footer::Footer;
use super::Format;
use super::columnar::{Adapter, declared};
use crate::ReadOptions;
use crate::input::Input;
use crate::plan::{BATCH_ROWS, ReadPlan};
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
            let mut first_row = next_group_start;
            next_group_start += about.num_rows() as u64;
            let deleted_before =
                |row: u64| input.deleted_rows.as_ref().map_or(0, |rows| rows.partition_point(|deleted| *deleted < row));
            if !may_match[group]
                || deleted_before(next_group_start) - deleted_before(first_row) == about.num_rows() as usize
            {
                continue;
            }
            input.count_unpacked(about.total_byte_size().max(0).cast_unsigned())?;
            let Some(batches) = fetch_row_group(&input, &footer, group, &adapter.needed).await? else { continue };
            let (input, adapter) = (Arc::clone(&input), Arc::clone(&adapter));
            let piece = batches.map(move |batch| {
                let batch = batch.map_err(|error| input.unreadable("Parquet", error))?;
                if has_old_calendar {
                    refuse_old_dates(&input, &batch)?;
                }
                first_row += batch.num_rows() as u64;
                adapter.adapt(&batch, first_row - batch.num_rows() as u64)
            });
            sink.send(Box::new(piece)).await?;
        }
        Ok(())
    }

    async fn checksum(&self, input: &Arc<Input>) -> Result<()> {
        Footer::fetch(input, true).await.map(drop)
    }
}

async fn fetch_row_group(
    input: &Input,
    footer: &Footer,
    group: usize,
    columns: &[usize],
) -> Result<Option<ParquetRecordBatchReader>> {
    let damaged = |error| input.unreadable("Parquet", error);
    let mut decoder = ParquetPushDecoderBuilder::new_with_metadata(footer.metadata.clone())
        .with_projection(ProjectionMask::roots(footer.metadata.parquet_schema(), columns.iter().copied()))
        .with_row_groups(vec![group])
        .with_batch_size(BATCH_ROWS)
        .build()
        .map_err(damaged)?;
    loop {
        match decoder.try_next_reader().map_err(damaged)? {
            DecodeResult::Data(batches) => return Ok(Some(batches)),
            DecodeResult::Finished => return Ok(None),
            DecodeResult::NeedsData(ranges) => {
                if ranges.iter().any(|range| range.end > input.object.size || range.start > range.end) {
                    return Err(input.unreadable("Parquet", "its footer points outside the file"));
                }
                let ranges = coalesce(ranges);
                let parts =
                    futures::future::try_join_all(ranges.iter().map(|range| footer.bytes(input, range.clone())))
                        .await?;
                decoder.push_ranges(ranges, parts).map_err(damaged)?;
            }
        }
    }
}

/// Joins ranges that are close, since a request costs more than the bytes between them.
fn coalesce(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    const GAP: u64 = 256 << 10;
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, joined| {
        let is_near = next.start <= joined.end + GAP;
        if is_near {
            joined.end = joined.end.max(next.end);
        }
        is_near
    });
    ranges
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
