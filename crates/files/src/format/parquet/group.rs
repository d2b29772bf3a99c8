//! A row group's bytes, fetched and ready to be decoded.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use bytes::Bytes;
use inlet_error::Result;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReader, RowGroups, RowSelection};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::{Compression, Type};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::reader::ChunkReader;
use tokio::sync::OwnedSemaphorePermit;

use super::checksum::Checksum;
use super::dictionary::keeping_dictionaries;
use super::fetched::{Fetched, coalesce};
use super::footer::Footer;
use super::pages::pages;
use super::quirks;
use crate::input::Input;
use crate::plan::BATCH_ROWS;

pub(super) struct RowGroup {
    file: ArrowReaderMetadata,
    /// The same, read with its dictionaries kept.
    with_dictionaries: Option<ArrowReaderMetadata>,
    index: usize,
    /// Those of its rows whose pages were fetched.
    pub rows: Range<usize>,
    /// The top-level columns that were fetched, in order.
    pub columns: Vec<usize>,
    fetched: Arc<Fetched>,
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
        let mut group = Self { file, with_dictionaries, index, rows, columns, fetched: Arc::default(), room: None };
        let ranges = group.ranges();
        if ranges.iter().any(|range| range.end > input.object.size || range.start > range.end) {
            return Err(input.unreadable("Parquet", "its footer points outside the file"));
        }
        // Bytes that the checksum lacks just before the group need no request of their own.
        let resumed = checksum.as_ref().map(|checksum| checksum.position()..checksum.position());
        let ranges = coalesce(ranges.into_iter().chain(resumed).collect());
        let parts = ranges.iter().map(|range| footer.bytes(input, range.clone()));
        let mut parts = futures::future::try_join_all(parts).await?;
        if let Some(checksum) = checksum {
            for (range, bytes) in ranges.iter().zip(&parts) {
                checksum.add(input, footer, range, bytes).await?;
            }
        }
        if quirks::may_have_mismarked_pages(group.file.metadata().file_metadata()) {
            parts = ranges.iter().zip(&parts).map(|(range, part)| group.remarked(range, part)).collect();
        }
        group.fetched = Arc::new(Fetched(ranges.iter().map(|range| range.start).zip(parts).collect()));
        Ok(group)
    }

    /// Where the file has the pages of its rows and columns.
    fn ranges(&self) -> Vec<Range<u64>> {
        let mask = self.mask(&self.columns);
        let selection = self.selection(self.rows.start);
        let of_leaf = |(leaf, chunk): (usize, &ColumnChunkMetaData)| {
            let (start, length) = chunk.byte_range();
            match selection.as_ref().zip(self.page_locations(leaf)) {
                Some((selection, pages @ [first, ..])) => {
                    let dictionary = start..first.offset as u64;
                    std::iter::once(dictionary).chain(selection.scan_ranges(pages)).collect()
                }
                _ => Vec::from_iter(std::iter::once(start..start + length)),
            }
        };
        let leaves = self.metadata().columns().iter().enumerate().filter(|(leaf, _)| mask.leaf_included(*leaf));
        if self.rows.is_empty() { Vec::new() } else { leaves.flat_map(of_leaf).collect() }
    }

    fn mask(&self, columns: &[usize]) -> ProjectionMask {
        ProjectionMask::roots(self.file.parquet_schema(), columns.iter().copied())
    }

    /// Its rows from one on, unless those are all the group's.
    fn selection(&self, start: usize) -> Option<RowSelection> {
        let all = self.metadata().num_rows() as usize;
        let wanted = Some(start..self.rows.end).filter(|wanted| *wanted != (0..all))?;
        Some(RowSelection::from_consecutive_ranges(std::iter::once(wanted), all))
    }

    fn page_locations(&self, leaf: usize) -> Option<&[PageLocation]> {
        Some(self.file.metadata().offset_index()?.get(self.index)?.get(leaf)?.page_locations())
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
    pub fn read_from(&self, columns: &[usize], start: usize) -> Result<ParquetRecordBatchReader, ParquetError> {
        let leaves = self.file.parquet_schema();
        let has_int96 = || leaves.columns().iter().any(|leaf| leaf.physical_type() == Type::INT96);
        let retyped = self.with_dictionaries.as_ref().or_else(|| has_int96().then_some(&self.file));
        let levels =
            parquet_to_arrow_field_levels(leaves, self.mask(columns), retyped.map(|file| file.schema().fields()))?;
        // The library makes room for a whole batch, however few rows there are. A batch of none ends it at once.
        let rows_of_file = self.file.metadata().file_metadata().num_rows() as usize;
        let batch_rows = if self.rows.is_empty() { 0 } else { BATCH_ROWS.min(rows_of_file) };
        ParquetRecordBatchReader::try_new_with_row_groups(&levels, &Chunks(self), batch_rows, self.selection(start))
    }

    /// The first chunk of a top-level column, and its bytes if they were fetched.
    pub fn chunk(&self, column: usize) -> Option<(&ColumnChunkMetaData, Bytes)> {
        let schema = self.file.parquet_schema();
        let leaf = (column..schema.num_columns()).find(|leaf| schema.get_column_root_idx(*leaf) == column)?;
        let chunk = self.metadata().columns().get(leaf)?;
        let (start, length) = chunk.byte_range();
        Some((chunk, self.fetched.get_bytes(start, length as usize).ok()?))
    }
}

/// A row group as the library asks for it.
struct Chunks<'a>(&'a RowGroup);

impl RowGroups for Chunks<'_> {
    fn num_rows(&self) -> usize {
        self.0.metadata().num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        let locations = self.0.page_locations(leaf).map(<[_]>::to_vec);
        let pages = pages(&self.0.fetched, self.0.metadata().column(leaf), self.num_rows(), locations)?;
        Ok(Box::new(OneChunk(Some(pages))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.0.metadata()))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.0.file.metadata()
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}
