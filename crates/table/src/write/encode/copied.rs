//! A column chunk whose pages are those of the file that is being loaded.
//!
//! Its values have still been decoded and checked, and its statistics come from them, not from that file's footer.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use inlet_files::{Origin, SourceChunk};
use parquet::basic::{Compression, Encoding};
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescPtr;

use super::Encoded;
use super::bounds::Bounds;
use super::choice::Choice;
use super::flat::FlatChunk;
use super::values::Values;

/// Pages go to the upload in pieces of this size, so that it takes no more at once than it has room for.
const PIECE_BYTES: usize = 1 << 20;

pub(super) struct CopiedChunk {
    source: SourceChunk,
    leaf: ColumnDescPtr,
    /// How to encode it, should the rest of the source's rows not follow.
    choice: Choice,
    bounds: Bounds,
    rows: usize,
    nulls: usize,
}

/// Whether the pages of `source`, which begin with `array`, mean the same to every reader in the column `leaf`.
pub(super) fn fits(source: &SourceChunk, array: &ArrayRef, leaf: &ColumnDescPtr) -> bool {
    // Older writers list BIT_PACKED for the repetition levels that a flat column does not have.
    #[expect(deprecated)]
    const WIDELY_READ: [Encoding; 5] =
        [Encoding::PLAIN, Encoding::PLAIN_DICTIONARY, Encoding::RLE_DICTIONARY, Encoding::RLE, Encoding::BIT_PACKED];
    let (about, (start, length)) = (&source.metadata, source.metadata.byte_range());
    about.column_type() == leaf.physical_type()
        && about.column_descr().max_def_level() == leaf.max_def_level()
        // These are stored in 32 bits, and readers differ on values that use more than their own.
        && !matches!(array.data_type(), DataType::Int8 | DataType::Int16)
        && matches!(about.compression(), Compression::SNAPPY | Compression::ZSTD(_))
        && about.encodings().all(|encoding| WIDELY_READ.contains(&encoding))
        && (start..start + length).contains(&about.data_page_offset().cast_unsigned())
        && u32::try_from(about.uncompressed_size()).is_ok()
}

pub(super) fn has_dictionary(source: &SourceChunk) -> bool {
    source
        .metadata
        .encodings()
        .any(|encoding| matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY))
}

impl CopiedChunk {
    pub fn new(source: SourceChunk, leaf: ColumnDescPtr, choice: Choice) -> Self {
        Self { source, leaf, choice, bounds: Bounds::default(), rows: 0, nulls: 0 }
    }

    pub fn is_whole(&self) -> bool {
        self.rows == self.source.rows()
    }

    pub fn is_continued_by(&self, array: &ArrayRef, origin: Option<&Origin>) -> bool {
        origin.is_some_and(|origin| origin.continues(&self.source, self.rows, array))
    }

    /// Takes the source's next rows.
    pub fn write(&mut self, array: &ArrayRef) -> Result<()> {
        self.bounds.widen(&Values::of_flat(array, &self.leaf)?);
        (self.rows, self.nulls) = (self.rows + array.len(), self.nulls + array.null_count());
        Ok(())
    }

    /// The rows so far, encoded after all.
    pub fn encoded(&self) -> Result<FlatChunk> {
        let (mut chunk, mut arrays) = (FlatChunk::new(self.leaf.clone(), self.choice), self.source.reread()?);
        let mut left = self.rows;
        while left > 0
            && let Some(array) = arrays.next().transpose()?
        {
            chunk.write(&array)?;
            left -= array.len();
        }
        Ok(chunk)
    }

    /// It must be whole.
    pub fn finish(self) -> Result<Encoded> {
        let (about, bytes) = (&self.source.metadata, &self.source.bytes);
        let statistics = self.bounds.statistics(&self.leaf, self.nulls as u64);
        let column = ColumnChunkMetaData::builder(self.leaf)
            .set_compression(about.compression())
            .set_encodings(about.encodings().collect())
            .set_num_values(self.rows as i64)
            .set_total_compressed_size(about.compressed_size())
            .set_total_uncompressed_size(about.uncompressed_size())
            .set_dictionary_page_offset(about.dictionary_page_offset())
            .set_data_page_offset(about.data_page_offset())
            .set_statistics(statistics);
        Ok((column.build()?, bytes.chunks(PIECE_BYTES).map(|piece| bytes.slice_ref(piece)).collect()))
    }
}
