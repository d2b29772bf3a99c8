//! Which pages of a file that is being loaded may be copied.
//!
//! Only their bodies are. Headers and footers can say things that our reader overlooks and other readers do not.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use inlet_files::{SourceChunk, bits};
use parquet::basic::{Compression, Encoding};
use parquet::column::page::Page;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescPtr;
use zstd::zstd_safe::{find_frame_compressed_size, get_frame_content_size};

use super::Encodings;
use super::pages::{Body, Levels};
use super::values::Values;

const MOST_PAGE_BYTES: usize = 256 << 20;
/// Far below the limit on what a file may unpack to, which a table's file must meet to be read again.
const MOST_EXPANSION: usize = 100;

pub(super) struct SourcePages {
    pub chunk: SourceChunk,
    pub dictionary: Option<Body>,
    pub data: Vec<Body>,
    /// The chunk's distinct values, if they are strings and the dictionary has them all.
    pub distinct: Option<Values>,
}

impl SourcePages {
    /// Nothing, unless the pages of `chunk`, which begin with `array`, mean the same to every reader in the column
    /// `leaf`.
    pub fn of(chunk: SourceChunk, array: &ArrayRef, leaf: &ColumnDescPtr, encodings: Encodings) -> Option<Self> {
        let about = &chunk.metadata;
        let has_levels = leaf.max_def_level() > 0;
        let fits = about.column_type() == leaf.physical_type()
            && about.column_descr().max_def_level() == leaf.max_def_level()
            // These are stored in 32 bits, and readers differ on values that use more than their own.
            && !matches!(array.data_type(), DataType::Int8 | DataType::Int16);
        if !fits {
            return None;
        }
        // Most of the pages are yet to be decoded, and the reader may panic on a damaged one.
        let (dictionary, data) = catch_unwind(AssertUnwindSafe(|| bodies(&chunk, has_levels))).ok().flatten()?;
        let unpacked_length: usize = dictionary.iter().chain(&data).map(|page| page.uncompressed_length).sum();
        if unpacked_length > MOST_EXPANSION * chunk.bytes.len()
            || encodings == Encodings::Basic && data.iter().any(|page| page.levels.is_some())
        {
            return None;
        }
        let mut distinct = None;
        if let Some(dictionary) = &dictionary {
            // A writer of categories may store ones that no row has. They would take room, and show values that are
            // gone.
            if !is_all_used(dictionary, &data, about.compression(), has_levels)? {
                return None;
            }
            if *array.data_type() == DataType::Utf8 && data.iter().all(|page| page.encoding != Encoding::PLAIN) {
                distinct = Values::of_plain_strings(unpacked(dictionary, about.compression())?, dictionary.count);
            }
        }
        Some(Self { chunk, dictionary, data, distinct })
    }
}

/// The dictionary and the other pages, if all are of the kinds that every reader knows.
fn bodies(chunk: &SourceChunk, has_levels: bool) -> Option<(Option<Body>, Vec<Body>)> {
    // A reader that takes them for uncompressed leaves them as they are.
    let as_stored = chunk.metadata.clone().into_builder().set_compression(Compression::UNCOMPRESSED);
    let as_stored = as_stored.set_dictionary_page_offset(None).set_data_page_offset(0).build().ok()?;
    let mut dictionary = None;
    let mut data = Vec::new();
    for page in SerializedPageReader::new(Arc::new(chunk.bytes.clone()), &as_stored, chunk.rows(), None).ok()? {
        let page = page.ok()?;
        let body = body(&page, chunk.metadata.compression(), has_levels)?;
        match page.is_dictionary_page() {
            true if dictionary.is_some() || !data.is_empty() => return None,
            true => dictionary = Some(body),
            false => data.push(body),
        }
    }
    Some((dictionary, data))
}

fn body(page: &Page, compression: Compression, has_levels: bool) -> Option<Body> {
    let bytes = page.buffer().clone();
    let count = page.num_values() as usize;
    let encoding = match page.encoding() {
        _ if page.is_dictionary_page() => Encoding::PLAIN,
        Encoding::PLAIN => Encoding::PLAIN,
        Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => Encoding::RLE_DICTIONARY,
        _ => return None,
    };
    let levels = match *page {
        Page::DictionaryPage { .. } => None,
        Page::DataPage { def_level_encoding, .. } if !has_levels || def_level_encoding == Encoding::RLE => None,
        Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len: 0, is_compressed, .. } => {
            let length = def_levels_byte_len as usize;
            let nulls =
                if has_levels { count - present(bytes.get(..length)?, count)? } else { (length == 0).then_some(0)? };
            Some(Levels { length, nulls, are_values_compressed: is_compressed && length < bytes.len() })
        }
        _ => return None,
    };
    let uncompressed_length = match levels {
        None => uncompressed_length(&bytes, compression)?,
        Some(Levels { are_values_compressed: false, .. }) => bytes.len(),
        Some(Levels { length, .. }) => length + uncompressed_length(&bytes[length..], compression)?,
    };
    Some(Body { bytes, uncompressed_length, count, encoding, levels })
}

/// How many of `rows` are not NULL.
fn present(levels: &[u8], rows: usize) -> Option<usize> {
    let mut present = 0;
    bits::read_runs(levels, 1, rows, |level, times| present += level * times).map(|()| present)
}

/// As the body itself has it.
fn uncompressed_length(body: &[u8], compression: Compression) -> Option<usize> {
    let length = match compression {
        Compression::SNAPPY => snap::raw::decompress_len(body).ok()?,
        Compression::ZSTD(_) if find_frame_compressed_size(body) == Ok(body.len()) => {
            get_frame_content_size(body).ok()??.try_into().ok()?
        }
        _ => return None,
    };
    (length <= MOST_PAGE_BYTES).then_some(length)
}

/// All but the levels of version 2.
fn unpacked(body: &Body, compression: Compression) -> Option<Vec<u8>> {
    let bytes = &body.bytes[body.levels.map_or(0, |levels| levels.length)..];
    match compression {
        _ if body.levels.is_some_and(|levels| !levels.are_values_compressed) => Some(bytes.to_vec()),
        Compression::SNAPPY => snap::raw::Decoder::new().decompress_vec(bytes).ok(),
        _ => zstd::bulk::decompress(bytes, body.uncompressed_length).ok(),
    }
}

/// Whether some row has each of the dictionary's values. Nothing, if a page is damaged.
fn is_all_used(dictionary: &Body, data: &[Body], compression: Compression, has_levels: bool) -> Option<bool> {
    let mut is_used = vec![false; dictionary.count.min(dictionary.uncompressed_length)];
    let mut unused = dictionary.count;
    for page in data.iter().filter(|page| page.encoding != Encoding::PLAIN) {
        if unused == 0 {
            break;
        }
        let bytes = unpacked(page, compression)?;
        let (rest, values) = match page.levels {
            None if has_levels => {
                let (length, rest) = bytes.split_first_chunk()?;
                let (levels, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
                (rest, present(levels, page.count)?)
            }
            levels => (&bytes[..], page.count - levels.map_or(0, |levels| levels.nulls)),
        };
        if let Some((width, indexes)) = rest.split_first() {
            bits::read_runs(indexes, usize::from(*width), values, |index, _| {
                unused -= usize::from(is_used.get_mut(index).is_some_and(|is_used| !std::mem::replace(is_used, true)));
            })?;
        }
    }
    Some(unused == 0)
}
