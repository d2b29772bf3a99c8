//! A column chunk's pages, unpacked for the library to decode.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescPtr;

use super::fetched::Fetched;
use super::large_page::LargePage;
use super::snappy::Snappy;

/// With the `locations` of the pages, those that are passed over need not have been fetched.
pub(super) fn pages(
    fetched: &Arc<Fetched>,
    chunk: &ColumnChunkMetaData,
    rows: usize,
    locations: Option<Vec<PageLocation>>,
) -> Result<Box<dyn PageReader>> {
    if chunk.compression() != Compression::SNAPPY {
        return Ok(Box::new(SerializedPageReader::new(Arc::clone(fetched), chunk, rows, locations)?));
    }
    // A reader that takes them for uncompressed leaves them as they are.
    let as_stored = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
    let stored = SerializedPageReader::new(Arc::clone(fetched), &as_stored, rows, locations)?;
    Ok(Box::new(SnappyPages { stored, leaf: chunk.column_descr_ptr(), large: None }))
}

struct SnappyPages {
    stored: SerializedPageReader<Fetched>,
    leaf: ColumnDescPtr,
    /// A page of which some rows are yet to come.
    large: Option<LargePage>,
}

impl SnappyPages {
    fn unpacked(&mut self, mut page: Page) -> Option<Page> {
        let plain_bytes = match page {
            Page::DataPageV2 { is_compressed: false, .. } => return Some(page),
            Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
                def_levels_byte_len.checked_add(rep_levels_byte_len)? as usize
            }
            _ => 0,
        };
        let (levels, packed) = page.buffer().split_at_checked(plain_bytes)?;
        if packed.is_empty() {
            return Some(page);
        }
        let values = Snappy::new(page.buffer().slice_ref(packed))?;
        if LargePage::suits(&page, &self.leaf, values.len()) {
            return self.part_of(LargePage::new(&page, &self.leaf, values)?);
        }
        let values = values.into_whole()?;
        let whole = Bytes::from(if levels.is_empty() { values } else { [levels, &values].concat() });
        let (Page::DataPage { buf, .. } | Page::DataPageV2 { buf, .. } | Page::DictionaryPage { buf, .. }) = &mut page;
        *buf = whole;
        Some(page)
    }

    fn part_of(&mut self, mut large: LargePage) -> Option<Page> {
        let part = large.next_part()?;
        self.large = (large.rows_left() > 0).then_some(large);
        Some(part)
    }
}

impl PageReader for SnappyPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let page = if let Some(large) = self.large.take() {
            self.part_of(large)
        } else if let Some(page) = self.stored.get_next_page()? {
            self.unpacked(page)
        } else {
            return Ok(None);
        };
        page.map(Some).ok_or_else(|| ParquetError::General("a page that is packed with Snappy is damaged".to_owned()))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        match self.large.as_ref().map(LargePage::rows_left) {
            None => self.stored.peek_next_page(),
            rows => Ok(Some(PageMetadata { num_rows: rows, num_levels: rows, is_dict: false })),
        }
    }

    fn skip_next_page(&mut self) -> Result<()> {
        if self.large.take().is_some() { Ok(()) } else { self.stored.skip_next_page() }
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        Ok(self.large.is_some() || self.stored.at_record_boundary()?)
    }
}

impl Iterator for SnappyPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.get_next_page().transpose()
    }
}
