//! The finished pages of a column chunk that is not nested, and what the footer says of them.

use std::collections::BTreeSet;
use std::io::Write;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::Encoded;

#[derive(Default)]
pub(super) struct Pages {
    /// Headers and bodies in turn.
    pages: Vec<Bytes>,
    used: BTreeSet<Encoding>,
    rows: usize,
    dictionary_bytes: usize,
    pub stored_bytes: usize,
    uncompressed_bytes: usize,
}

/// A page as it is stored, without its header.
pub(super) struct Body {
    pub bytes: Bytes,
    pub uncompressed_length: usize,
    /// How many rows it has, or in a dictionary how many values.
    pub count: usize,
    pub encoding: Encoding,
    /// Present in a page of version 2.
    pub levels: Option<Levels>,
}

/// What comes before the values, and is never compressed.
#[derive(Clone, Copy)]
pub(super) struct Levels {
    pub length: usize,
    pub nulls: usize,
    pub are_values_compressed: bool,
}

impl Pages {
    pub fn push(&mut self, body: Body) -> Result<()> {
        let buf = body.bytes;
        let num_values = body.count as u32;
        let encoding = body.encoding;
        let page = match body.levels {
            None => Page::DataPage {
                buf,
                num_values,
                encoding,
                def_level_encoding: Encoding::RLE,
                rep_level_encoding: Encoding::RLE,
                statistics: None,
            },
            Some(levels) => Page::DataPageV2 {
                buf,
                num_values,
                encoding,
                num_nulls: levels.nulls as u32,
                num_rows: num_values,
                def_levels_byte_len: levels.length as u32,
                rep_levels_byte_len: 0,
                is_compressed: levels.are_values_compressed,
                statistics: None,
            },
        };
        self.rows += body.count;
        self.add(page, body.uncompressed_length)
    }

    /// Puts it before the other pages.
    pub fn push_dictionary(&mut self, body: Body) -> Result<()> {
        let num_values = body.count as u32;
        let before = self.stored_bytes;
        let page = Page::DictionaryPage { buf: body.bytes, num_values, encoding: body.encoding, is_sorted: false };
        self.add(page, body.uncompressed_length)?;
        self.pages.rotate_right(2);
        self.dictionary_bytes = self.stored_bytes - before;
        Ok(())
    }

    fn add(&mut self, page: Page, uncompressed_length: usize) -> Result<()> {
        self.used.extend([Encoding::RLE, page.encoding()]);
        let body = page.buffer().clone();
        let mut start = TrackedWrite::new(PageStart::default());
        let written =
            SerializedPageWriter::new(&mut start).write_page(CompressedPage::new(page, uncompressed_length))?;
        let PageStart(mut header) = start.into_inner()?;
        header.truncate(written.compressed_size - body.len());
        self.stored_bytes += written.compressed_size;
        self.uncompressed_bytes += written.uncompressed_size;
        self.pages.extend([header.into(), body]);
        Ok(())
    }

    pub fn finish(self, leaf: ColumnDescPtr, compression: Compression, statistics: Statistics) -> Result<Encoded> {
        let column = ColumnChunkMetaData::builder(leaf)
            .set_compression(compression)
            .set_encodings(self.used.into_iter().collect())
            .set_num_values(self.rows as i64)
            .set_total_compressed_size(self.stored_bytes as i64)
            .set_total_uncompressed_size(self.uncompressed_bytes as i64)
            .set_dictionary_page_offset((self.dictionary_bytes > 0).then_some(0))
            .set_data_page_offset(self.dictionary_bytes as i64)
            .set_statistics(statistics);
        Ok((column.build()?, self.pages))
    }
}

/// Keeps enough of a page to have its header, so that its body need not be copied.
#[derive(Default)]
struct PageStart(Vec<u8>);

impl Write for PageStart {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        /// Without statistics, a header has at most ten numbers.
        const LONGEST_HEADER: usize = 96;
        self.0.extend_from_slice(&bytes[..bytes.len().min(LONGEST_HEADER - self.0.len())]);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
