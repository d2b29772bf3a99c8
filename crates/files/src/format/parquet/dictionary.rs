//! Strings that a row group stores as a dictionary stay one until the rows that are not wanted have gone.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Int32Type, Schema};
use arrow::error::ArrowError;
use inlet_values::append;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, Encoding};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

const LEAST_ROWS: i64 = 1024;
const SHORT_SOURCE: usize = 4096;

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

/// The strings of a dictionary, or any other array as it is.
pub(super) fn expanded(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let Some(dictionary) = array.as_dictionary_opt::<Int32Type>() else { return Ok(Arc::clone(array)) };
    let values = dictionary.values().as_string::<i32>();
    let bounds = values.value_offsets();
    let keys = dictionary.keys().values();
    let source = values.value_data();
    // `append` is quickest with some bytes to spare after a string.
    let padded = (source.len() <= SHORT_SOURCE).then(|| [source, &[0; 64]].concat());
    let source = padded.as_deref().unwrap_or(source);
    let mut bytes =
        Vec::with_capacity(keys.len() * (values.value_data().len() / values.len().max(1) + 1).min(256) + 64);
    let mut copy = |key: i32, is_valid: bool| {
        let [start, end] = bounds.get(key as usize..).and_then(<[_]>::first_chunk).copied().unwrap_or_default();
        append(&mut bytes, source, start as usize, (end - start) as usize * usize::from(is_valid));
        bytes.len() as i32
    };
    let mut offsets = Vec::with_capacity(keys.len() + 1);
    offsets.push(0);
    match dictionary.nulls() {
        None => offsets.extend(keys.iter().map(|key| copy(*key, true))),
        Some(nulls) => offsets.extend(keys.iter().enumerate().map(|(row, key)| copy(*key, nulls.is_valid(row)))),
    }
    i32::try_from(bytes.len()).map_err(|_| ArrowError::OffsetOverflowError(bytes.len()))?;
    bytes.shrink_to(2 * bytes.len());
    Ok(Arc::new(StringArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), dictionary.nulls().cloned())?))
}
