//! A column chunk whose pages are those of the file that is being loaded.
//!
//! Its values have still been decoded and checked, and its statistics come from them, not from that file's footer.

use arrow::array::{Array, ArrayRef};
use inlet_files::BatchOrigin;
use parquet::errors::Result;
use parquet::schema::types::ColumnDescPtr;

use super::Encoded;
use super::bounds::Bounds;
use super::choice::Choice;
use super::flat::FlatChunk;
use super::pages::Pages;
use super::source::SourcePages;
use super::values::Values;

pub(super) struct CopiedChunk {
    source: SourcePages,
    leaf: ColumnDescPtr,
    /// How to encode it, should the rest of the source's rows not follow.
    choice: Choice,
    bounds: Bounds,
    rows: usize,
    nulls: usize,
}

impl CopiedChunk {
    pub fn new(source: SourcePages, leaf: ColumnDescPtr, choice: Choice) -> Self {
        let mut bounds = Bounds::default();
        source.distinct.iter().for_each(|values| bounds.widen(values));
        Self { source, leaf, choice, bounds, rows: 0, nulls: 0 }
    }

    pub fn is_whole(&self) -> bool {
        self.rows == self.source.chunk.rows()
    }

    pub fn is_continued_by(&self, array: &ArrayRef, origin: Option<&BatchOrigin>) -> bool {
        origin.is_some_and(|origin| origin.continues(&self.source.chunk, self.rows, array))
    }

    /// Takes the source's next rows.
    pub fn write(&mut self, array: &ArrayRef) -> Result<()> {
        if self.source.distinct.is_none() {
            self.bounds.widen(&Values::of_flat(array, &self.leaf)?);
        }
        (self.rows, self.nulls) = (self.rows + array.len(), self.nulls + array.null_count());
        Ok(())
    }

    /// The rows so far, encoded after all.
    pub fn encoded(&self) -> Result<FlatChunk> {
        let mut chunk = FlatChunk::new(self.leaf.clone(), self.choice);
        let mut arrays = self.source.chunk.reread()?;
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
        let SourcePages { chunk, dictionary, data, .. } = self.source;
        let mut pages = Pages::default();
        dictionary.into_iter().try_for_each(|body| pages.push_dictionary(body))?;
        data.into_iter().try_for_each(|body| pages.push(body))?;
        let statistics = self.bounds.statistics(&self.leaf, self.nulls as u64);
        pages.finish(self.leaf, chunk.metadata.compression(), statistics)
    }
}
