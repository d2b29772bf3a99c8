//! The pages of one column of numbers or strings, in one row group.

use arrow::array::{Array, ArrayRef, AsArray};
use inlet_files::bits;
use parquet::basic::Encoding;
use parquet::errors::Result;
use parquet::schema::types::ColumnDescPtr;

use super::bounds::Bounds;
use super::choice::Choice;
use super::dictionary::Dictionary;
use super::pages::{Body, Pages};
use super::values::Values;
use super::{Codec, Encoded};

const PAGE_ROWS: usize = 20_000;
const PAGE_BYTES: usize = 1 << 20;
const DICTIONARY_BYTES: usize = 1 << 20;
const SAMPLE_ROWS: usize = 1024;

pub(super) struct FlatChunk {
    leaf: ColumnDescPtr,
    choice: Choice,
    dictionary: Option<Dictionary>,
    bounds: Bounds,
    pages: Pages,
    nulls: usize,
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
            pages: Pages::default(),
            nulls: 0,
        }
    }

    pub fn size(&self) -> usize {
        self.pages.stored_bytes + self.dictionary.as_ref().map_or(0, Dictionary::size)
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
        self.nulls += array.null_count();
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
        let uncompressed_length = body.len();
        let mut bytes = match self.choice.codec {
            Codec::Uncompressed => body,
            codec => codec.compress(&body)?,
        };
        bytes.shrink_to_fit();
        let bytes = bytes.into();
        self.pages.push(Body { bytes, uncompressed_length, count: array.len(), encoding, levels: None })
    }

    pub fn finish(mut self) -> Result<Encoded> {
        if let Some(dictionary) = &self.dictionary {
            let bytes = self.choice.codec.compress(&dictionary.plain)?.into();
            let uncompressed_length = dictionary.plain.len();
            let body =
                Body { bytes, uncompressed_length, count: dictionary.len(), encoding: Encoding::PLAIN, levels: None };
            self.pages.push_dictionary(body)?;
        }
        let statistics = self.bounds.statistics(&self.leaf, self.nulls as u64);
        self.pages.finish(self.leaf, self.choice.codec.compression(), statistics)
    }
}
