//! Parquet. A piece is one row group.

mod checksum;
mod footer;
mod group;
mod origin;
mod prune;
mod quirks;
mod thrift;
mod types;

use std::sync::Arc;

use async_trait::async_trait;
use inlet_error::Result;
use inlet_values::InferredFields;

use self::checksum::Checksum;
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

    async fn inspect(&self, input: Arc<Input>, options: Arc<ReadOptions>) -> Result<InferredFields> {
        let footer = Footer::fetch(&input, false).await?;
        let fields = types::decodings(&footer, &options, None).fields(footer.metadata.schema().fields());
        declared(&input, &fields.map_err(|error| input.unreadable("Parquet", error.message()))?)
    }

    async fn read(&self, input: Arc<Input>, plan: Arc<ReadPlan>, sink: &mut Sink) -> Result<()> {
        let footer = Footer::fetch(&input, true).await?;
        let decodings = types::decodings(&footer, &plan.options, Some(&plan));
        let may_match = prune::row_groups(&plan, &footer.metadata, &decodings);
        let adapter = Arc::new(Adapter::new(&input, &plan, "Parquet", footer.metadata.schema().fields(), decodings)?);
        let mut checksum = (plan.is_load && input.checksum.get().is_none()).then(Checksum::new);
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
            let group = Arc::new(RowGroup::fetch(&input, &footer, group, &adapter.needed, checksum.as_mut()).await?);
            let Some(batches) = group.read(&group.columns).map_err(|error| input.unreadable("Parquet", error))? else {
                continue;
            };
            let input = Arc::clone(&input);
            let adapter = Arc::clone(&adapter);
            let rows = about.num_rows() as usize;
            let mut batches = batches.peekable();
            let mut done = 0;
            let piece = std::iter::from_fn(move || {
                let batch = batches.next()?.map_err(|error| input.unreadable("Parquet", error));
                Some(batch.and_then(|batch| {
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
        match checksum {
            Some(checksum) => checksum.finish(&input, &footer).await,
            None => Ok(()),
        }
    }
}
