//! The pages of one column of numbers or strings, in one row group.

use std::collections::BTreeSet;

use arrow::array::{Array, ArrayRef, AsArray};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::bounds::Bounds;
use super::choice::{Choice, snappy};
use super::dictionary::Dictionary;
use super::values::Values;
use super::{Encoded, bits};

const PAGE_ROWS: usize = 20_000;
const PAGE_BYTES: usize = 1 << 20;
const DICTIONARY_BYTES: usize = 1 << 20;
const SAMPLE_ROWS: usize = 1024;

pub(super) struct FlatChunk {
    leaf: ColumnDescPtr,
    choice: Choice,
    dictionary: Option<Dictionary>,
    bounds: Bounds,
    used: BTreeSet<Encoding>,
    pages: Vec<Bytes>,
    rows: usize,
    nulls: usize,
    stored_bytes: usize,
    uncompressed_bytes: usize,
}

/// The first rows, by which to choose an encoding.
pub(super) fn sample(array: &ArrayRef) -> ArrayRef {
    array.slice(0, rows_of_page(array, 0).min(SAMPLE_ROWS))
}

/// How many rows the page that starts at `first` has.
fn rows_of_page(array: &ArrayRef, first: usize) -> usize {
    let rows = (array.len() - first).min(PAGE_ROWS);
    let Some(strings) = array.as_string_opt::<i32>() else { return rows };
    let offsets = &strings.offsets()[first..first + rows];
    offsets.partition_point(|offset| ((offset - offsets[0]) as usize) < PAGE_BYTES)
}

impl FlatChunk {
    pub fn new(leaf: ColumnDescPtr, choice: Choice) -> Self {
        Self {
            leaf,
            choice,
            dictionary: choice.has_dictionary.then(Dictionary::default),
            bounds: Bounds::default(),
            used: BTreeSet::from([Encoding::RLE]),
            pages: Vec::new(),
            rows: 0,
            nulls: 0,
            stored_bytes: 0,
            uncompressed_bytes: 0,
        }
    }

    pub fn size(&self) -> usize {
        self.stored_bytes + self.dictionary.as_ref().map_or(0, Dictionary::size)
    }

    pub fn write(&mut self, array: &ArrayRef) -> Result<()> {
        let mut first = 0;
        while first < array.len() {
            let rows = rows_of_page(array, first);
            self.write_page(&array.slice(first, rows))?;
            first += rows;
        }
        Ok(())
    }

    fn write_page(&mut self, array: &ArrayRef) -> Result<()> {
        let values = Values::of_flat(array, &self.leaf)?;
        (self.rows, self.nulls) = (self.rows + array.len(), self.nulls + array.null_count());
        let mut body = Vec::new();
        if self.leaf.max_def_level() > 0 {
            bits::levels(array.nulls(), array.len(), &mut body);
        }
        let has_room = |dictionary: &&mut Dictionary| dictionary.plain.len() < DICTIONARY_BYTES;
        let encoding = if let Some(dictionary) = self.dictionary.as_mut().filter(has_room) {
            self.bounds.widen(&dictionary.encode(&values, &mut body));
            Encoding::RLE_DICTIONARY
        } else {
            self.bounds.widen(&values);
            if self.choice.has_deltas && values.len() > 0 { values.delta(&mut body) } else { values.plain(&mut body) }
        };
        let length = body.len();
        let buf = if self.choice.compresses { snappy(&body)? } else { body }.into();
        let page = Page::DataPage {
            buf,
            num_values: array.len() as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.push(page, length)
    }

    fn push(&mut self, page: Page, uncompressed_length: usize) -> Result<()> {
        const HEADER_ROOM: usize = 64;
        self.used.insert(page.encoding());
        let mut bytes = TrackedWrite::new(Vec::with_capacity(page.buffer().len() + HEADER_ROOM));
        let written =
            SerializedPageWriter::new(&mut bytes).write_page(CompressedPage::new(page, uncompressed_length))?;
        self.stored_bytes += written.compressed_size;
        self.uncompressed_bytes += written.uncompressed_size;
        self.pages.push(bytes.into_inner()?.into());
        Ok(())
    }

    pub fn finish(mut self) -> Result<Encoded> {
        let (data_bytes, has_dictionary) = (self.stored_bytes, self.dictionary.is_some());
        if let Some(dictionary) = self.dictionary.take() {
            let (buf, num_values) = (snappy(&dictionary.plain)?.into(), dictionary.len() as u32);
            let page = Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
            self.push(page, dictionary.plain.len())?;
            self.pages.rotate_right(1);
        }
        let statistics = self.bounds.statistics(&self.leaf, self.nulls as u64);
        let column = ColumnChunkMetaData::builder(self.leaf)
            .set_compression(if self.choice.compresses { Compression::SNAPPY } else { Compression::UNCOMPRESSED })
            .set_encodings(self.used.into_iter().collect())
            .set_num_values(self.rows as i64)
            .set_total_compressed_size(self.stored_bytes as i64)
            .set_total_uncompressed_size(self.uncompressed_bytes as i64)
            .set_dictionary_page_offset(has_dictionary.then_some(0))
            .set_data_page_offset((self.stored_bytes - data_bytes) as i64)
            .set_statistics(statistics);
        Ok((column.build()?, self.pages))
    }
}
