//! Strings that a row group stores as a dictionary stay one until the rows that are not wanted have gone.

use std::cell::OnceCell;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32DictionaryArray, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Int32Type, Schema};
use arrow::error::ArrowError;
use inlet_values::strings_of;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, Encoding};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

const LEAST_ROWS: i64 = 1024;
/// More would hardly stay in a core's cache.
const MOST_PADDED_VALUES: usize = 1 << 15;

/// How to read a file so that those of its `columns` that are dictionaries in this group stay so.
pub(super) fn keeping_dictionaries(
    file: &ArrowReaderMetadata,
    group: &RowGroupMetaData,
    columns: &[usize],
) -> Option<ArrowReaderMetadata> {
    let mut fields = (group.num_rows() >= LEAST_ROWS).then(|| file.schema().fields().to_vec())?;
    for (leaf, _) in group.columns().iter().enumerate().filter(|(_, chunk)| is_all_dictionary(chunk)) {
        let column = file.parquet_schema().get_column_root_idx(leaf);
        if columns.binary_search(&column).is_ok() && *fields[column].data_type() == DataType::Utf8 {
            let dictionary = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
            Arc::make_mut(&mut fields[column]).set_data_type(dictionary);
        }
    }
    let schema = Schema::new_with_metadata(fields, file.schema().metadata().clone());
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true).with_schema(Arc::new(schema));
    ArrowReaderMetadata::try_new(Arc::clone(file.metadata()), options).ok()
}

/// A wrong guess costs only time. A plain string takes at least four bytes.
fn is_all_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    let by_size = chunk.dictionary_page_offset().is_some() && chunk.uncompressed_size() / 3 < chunk.num_values();
    let by_pages = |used: &parquet::basic::EncodingMask| {
        used.is_only(Encoding::RLE_DICTIONARY) || used.is_only(Encoding::PLAIN_DICTIONARY)
    };
    chunk.column_descr().converted_type() == ConvertedType::UTF8
        && chunk.page_encoding_stats_mask().map_or(by_size, by_pages)
}

/// Turns one column's dictionaries into strings. What it makes of a dictionary serves all the batches that share it.
#[derive(Default)]
pub(super) struct Expander {
    values: Option<StringArray>,
    /// How many rows have had those values.
    rows: usize,
    padded: OnceCell<Option<Padded>>,
}

impl Expander {
    /// The strings of a dictionary, or any other array as it is.
    pub fn expand(&mut self, array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
        let Some(dictionary) = array.as_dictionary_opt::<Int32Type>() else { return Ok(Arc::clone(array)) };
        let values = dictionary.values().as_string::<i32>();
        if !self.values.as_ref().is_some_and(|known| known.to_data().ptr_eq(&values.to_data())) {
            *self = Self { values: Some(values.clone()), ..Self::default() };
        }
        self.rows += dictionary.len();
        let is_worth_padding = values.len() <= self.rows.min(MOST_PADDED_VALUES);
        let padded = if is_worth_padding { self.padded.get_or_init(|| Padded::of(values)).as_ref() } else { None };
        Ok(Arc::new(match padded {
            Some(Padded { width: 8, bytes }) => of_padded::<8>(dictionary, bytes)?,
            Some(Padded { width: 16, bytes }) => of_padded::<16>(dictionary, bytes)?,
            Some(Padded { width: 32, bytes }) => of_padded::<32>(dictionary, bytes)?,
            Some(Padded { width: 64, bytes }) => of_padded::<64>(dictionary, bytes)?,
            _ => of_any(dictionary, values)?,
        }))
    }
}

/// Each value in `width` bytes, the last of which is its length. An empty one follows them, for the keys of NULLs.
struct Padded {
    width: usize,
    bytes: Vec<u8>,
}

impl Padded {
    /// Nothing, if a value is long.
    fn of(values: &StringArray) -> Option<Self> {
        let longest = values.offsets().lengths().max()?;
        let width = [8, 16, 32, 64].into_iter().find(|width| longest < *width)?;
        let mut bytes = vec![0; (values.len() + 1) * width];
        for (place, value) in bytes.chunks_exact_mut(width).zip(values) {
            let value = value.unwrap_or_default().as_bytes();
            place[..value.len()].copy_from_slice(value);
            place[width - 1] = value.len() as u8;
        }
        Some(Self { width, bytes })
    }
}

/// Each copy is of `WIDTH` bytes, and the next one overwrites its excess.
fn of_padded<const WIDTH: usize>(dictionary: &Int32DictionaryArray, padded: &[u8]) -> Result<StringArray, ArrowError> {
    let (table, _) = padded.as_chunks::<WIDTH>();
    let mut bytes = vec![0; (dictionary.len() + 1) * WIDTH];
    let mut end = 0;
    let mut append = |key: i32, is_valid: bool| {
        let value = &table[(key as usize).min(table.len() - 1)];
        bytes[end..end + WIDTH].copy_from_slice(value);
        end += usize::from(value[WIDTH - 1]) * usize::from(is_valid);
        end as i32
    };
    let keys = dictionary.keys().values().iter();
    let mut offsets = Vec::with_capacity(dictionary.len() + 1);
    offsets.push(0);
    match dictionary.nulls() {
        None => offsets.extend(keys.map(|key| append(*key, true))),
        Some(nulls) => offsets.extend(keys.enumerate().map(|(row, key)| append(*key, nulls.is_valid(row)))),
    }
    bytes.truncate(end);
    bytes.shrink_to(2 * end);
    StringArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), dictionary.nulls().cloned())
}

fn of_any(dictionary: &Int32DictionaryArray, values: &StringArray) -> Result<StringArray, ArrowError> {
    let bounds = values.value_offsets();
    let keys = dictionary.keys().values();
    let span = |key: i32, is_valid: bool| {
        let [start, end] = bounds.get(key as usize..).and_then(<[_]>::first_chunk).copied().unwrap_or_default();
        (&values.value_data()[start as usize..], (end - start) as usize * usize::from(is_valid))
    };
    let spans: Vec<_> = match dictionary.nulls() {
        None => keys.iter().map(|key| span(*key, true)).collect(),
        Some(nulls) => keys.iter().zip(nulls).map(|(key, is_valid)| span(*key, is_valid)).collect(),
    };
    strings_of(&spans, dictionary.nulls().cloned())
}

#[cfg(test)]
mod tests {
    use arrow::array::Int32Array;
    use arrow::compute::cast;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn batches_expand_as_a_cast_would() -> Result<(), ArrowError> {
        for seed in 0..300 {
            let random = &mut StdRng::seed_from_u64(seed);
            let mut expander = Expander::default();
            for _ in 0..3 {
                let longest = random.random_range(0..70);
                let count = random.random_range(1..40);
                let value = |_| (0..random.random_range(0..=longest)).map(|_| random.random_range('a'..='z')).collect();
                let values: ArrayRef = Arc::new(StringArray::from_iter_values::<String, _>((0..count).map(value)));
                for _ in 0..4 {
                    let null_share = [0.0, 0.3][random.random_range(0..2)];
                    let rows = random.random_range(0..30);
                    let key = |_| (!random.random_bool(null_share)).then(|| random.random_range(0..count));
                    let keys: Int32Array = (0..rows).map(key).collect();
                    let batch: ArrayRef = Arc::new(Int32DictionaryArray::try_new(keys, Arc::clone(&values))?);
                    assert_eq!(&expander.expand(&batch)?, &cast(&batch, &DataType::Utf8)?, "seed {seed}");
                }
            }
        }
        Ok(())
    }
}
