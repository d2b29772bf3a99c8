//! Parquet. A piece is one row group.

mod batches;
pub mod bits;
mod checksum;
mod dictionary;
mod fetched;
mod footer;
mod group;
mod large_page;
mod origin;
mod pages;
mod prune;
mod quirks;
mod selection;
mod snappy;
mod thrift;
mod types;

use std::sync::Arc;

use async_trait::async_trait;
use inlet_error::Result;
use inlet_values::InferredFields;

use self::batches::Source;
use self::checksum::Checksum;
use self::footer::Footer;
use self::group::RowGroup;
pub use self::origin::{BatchOrigin, SourceChunk};
use self::prune::Pruning;
use self::selection::Selection;
use super::Format;
use super::columnar::{Adapter, declared};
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

    fn is_splittable(&self) -> bool {
        true
    }

    async fn inspect(&self, input: Arc<Input>, options: Arc<ReadOptions>) -> Result<InferredFields> {
        let footer = Footer::fetch(&input, false).await?;
        let fields = types::decodings(&footer, &options, None).fields(footer.metadata.schema().fields());
        declared(&input, &fields.map_err(|error| input.unreadable("Parquet", error.message()))?)
    }

    async fn read(&self, input: Arc<Input>, plan: Arc<ReadPlan>, sink: &mut Sink) -> Result<()> {
        let mut footer = Footer::fetch(&input, true).await?;
        let decodings = types::decodings(&footer, &plan.options, Some(&plan));
        let adapter = Arc::new(Adapter::new(&input, &plan, "Parquet", footer.metadata.schema().fields(), decodings)?);
        let filters = sink.filters().clone();
        let pruning = Pruning { plan: &plan, adapter: &adapter, filters: &filters };
        if pruning.could_use_page_index(&footer.metadata) {
            footer.add_page_index(&input).await?;
        }
        let selection = Selection::new(&pruning, &footer.metadata, &input);
        let needs_checksum = input.needs_checksum && input.checksum.get().is_none();
        let mut checksum = needs_checksum.then(Checksum::new);
        let mut next_group_start = 0;
        let wanted = pruning.row_groups(&footer.metadata);
        for (group, about) in footer.metadata.metadata().row_groups().iter().enumerate() {
            let first_row = next_group_start;
            next_group_start += about.num_rows() as u64;
            if !wanted[group] || selection.leaves_out(first_row..next_group_start) {
                continue;
            }
            let Some(rows) = pruning.rows(&footer.metadata, group).filter(|_| !sink.skips_next()) else { continue };
            input.count_unpacked(about.total_byte_size().max(0).cast_unsigned())?;
            let room = sink.room_for(about.compressed_size().max(0).cast_unsigned()).await;
            let mut group =
                RowGroup::fetch(&input, &footer, (group, rows.clone()), &adapter.needed, checksum.as_mut()).await?;
            group.room = room;
            let source = Source {
                group: Arc::new(group),
                first_row,
                selection: selection.clone(),
                adapter: Arc::clone(&adapter),
            };
            sink.send(batches::piece(Arc::new(source), rows)).await?;
        }
        match checksum {
            Some(checksum) => checksum.finish(&input, &footer).await,
            None => Ok(()),
        }
    }
}
