//! A row group's bytes, fetched and ready to be decoded.

use std::iter::Flatten;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use bytes::Bytes;
use inlet_error::Result;
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReader, RowSelection, RowSelectionPolicy};
use parquet::arrow::push_decoder::ParquetPushDecoderBuilder;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use tokio::sync::OwnedSemaphorePermit;

use super::checksum::Checksum;
use super::dictionary::keeping_dictionaries;
use super::footer::Footer;
use super::quirks;
use crate::input::Input;
use crate::plan::BATCH_ROWS;

pub(super) type Reader = Flatten<std::option::IntoIter<ParquetRecordBatchReader>>;

pub(super) struct RowGroup {
    file: ArrowReaderMetadata,
    /// The same, read with its dictionaries kept.
    with_dictionaries: Option<ArrowReaderMetadata>,
    index: usize,
    /// Those of its rows whose pages were fetched.
    pub rows: Range<usize>,
    /// The top-level columns that were fetched, in order.
    pub columns: Vec<usize>,
    ranges: Vec<Range<u64>>,
    parts: Vec<Bytes>,
    /// Its place among the groups that a scan may have in memory.
    pub room: Option<OwnedSemaphorePermit>,
}

impl RowGroup {
    /// What it fetches goes into the `checksum`, if there is one.
    pub async fn fetch(
        input: &Input,
        footer: &Footer,
        (index, rows): (usize, Range<usize>),
        columns: &[usize],
        checksum: Option<&mut Checksum>,
    ) -> Result<Self> {
        let file = footer.metadata.clone();
        let with_dictionaries = keeping_dictionaries(&file, file.metadata().row_group(index), columns);
        let columns = columns.to_vec();
        let mut group =
            Self { file, with_dictionaries, index, rows, columns, ranges: Vec::new(), parts: Vec::new(), room: None };
        let DecodeResult::NeedsData(ranges) =
            group.decode(&group.columns, group.rows.start).map_err(|error| input.unreadable("Parquet", error))?
        else {
            return Ok(group);
        };
        if ranges.iter().any(|range| range.end > input.object.size || range.start > range.end) {
            return Err(input.unreadable("Parquet", "its footer points outside the file"));
        }
        // Bytes that the checksum lacks just before the group need no request of their own.
        let resumed = checksum.as_ref().map(|checksum| checksum.position()..checksum.position());
        group.ranges = coalesce(ranges.into_iter().chain(resumed).collect());
        group.ranges.retain(|range| !range.is_empty());
        let parts = group.ranges.iter().map(|range| footer.bytes(input, range.clone()));
        group.parts = futures::future::try_join_all(parts).await?;
        if let Some(checksum) = checksum {
            for (range, bytes) in group.ranges.iter().zip(&group.parts) {
                checksum.add(input, footer, range, bytes).await?;
            }
        }
        if quirks::may_have_mismarked_pages(group.file.metadata().file_metadata()) {
            group.parts =
                group.ranges.iter().zip(&group.parts).map(|(range, part)| group.remarked(range, part)).collect();
        }
        Ok(group)
    }

    fn remarked(&self, range: &Range<u64>, part: &Bytes) -> Bytes {
        let mut bytes = part.to_vec();
        for chunk in self.metadata().columns().iter().filter(|chunk| chunk.compression() != Compression::UNCOMPRESSED) {
            let (start, length) = chunk.byte_range();
            let within =
                start.checked_sub(range.start).map(|start| start as usize..start.saturating_add(length) as usize);
            within.and_then(|within| quirks::mark_compressed(bytes.get_mut(within)?));
        }
        bytes.into()
    }

    pub fn metadata(&self) -> &RowGroupMetaData {
        self.file.metadata().row_group(self.index)
    }

    /// The fields of the columns that were fetched, none of which is a dictionary.
    pub fn fields(&self) -> Vec<FieldRef> {
        self.columns.iter().map(|column| Arc::clone(&self.file.schema().fields()[*column])).collect()
    }

    /// The batches of some of the columns that were fetched, from one of the rows on.
    pub fn read_from(&self, columns: &[usize], start: usize) -> Result<Reader, ParquetError> {
        let batches = match self.decode(columns, start)? {
            DecodeResult::Data(batches) => Some(batches),
            DecodeResult::Finished => None,
            DecodeResult::NeedsData(_) => {
                return Err(ParquetError::General("part of a row group was not fetched".into()));
            }
        };
        Ok(batches.into_iter().flatten())
    }

    /// The first chunk of a top-level column, and its bytes if they were fetched.
    pub fn chunk(&self, column: usize) -> Option<(&ColumnChunkMetaData, Bytes)> {
        let schema = self.file.parquet_schema();
        let leaf = (column..schema.num_columns()).find(|leaf| schema.get_column_root_idx(*leaf) == column)?;
        let chunk = self.metadata().columns().get(leaf)?;
        let (start, length) = chunk.byte_range();
        let at = self.ranges.iter().position(|range| range.start <= start && start + length <= range.end)?;
        let offset = (start - self.ranges[at].start) as usize;
        Some((chunk, self.parts[at].slice(offset..offset + length as usize)))
    }

    fn decode(&self, columns: &[usize], start: usize) -> Result<DecodeResult<ParquetRecordBatchReader>, ParquetError> {
        let file = self.with_dictionaries.as_ref().unwrap_or(&self.file);
        let mut builder = ParquetPushDecoderBuilder::new_with_metadata(file.clone())
            .with_projection(ProjectionMask::roots(file.parquet_schema(), columns.iter().copied()))
            .with_row_groups(vec![self.index])
            .with_batch_size(BATCH_ROWS);
        let all = self.metadata().num_rows() as usize;
        if (start..self.rows.end) != (0..all) {
            let wanted = RowSelection::from_consecutive_ranges(std::iter::once(start..self.rows.end), all);
            builder = builder.with_row_selection(wanted).with_row_selection_policy(RowSelectionPolicy::Selectors);
        }
        let mut decoder = builder.build()?;
        decoder.push_ranges(self.ranges.clone(), self.parts.clone())?;
        decoder.try_next_reader()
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
