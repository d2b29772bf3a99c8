//! Tells a writer which pages its arrays were decoded from, so that it can copy those instead of encoding them again.
//!
//! A plan has no room for this beside its batches. But a writer polls its plan, and so the scan, on its own task, where
//! the scan can leave a note. Arrays never change, so one that is the very array in the note has the pages' values,
//! whatever the plan did in between.

use std::cell::Cell;
use std::sync::{Arc, Weak};

use arrow::array::{ArrayRef, RecordBatch};
use bytes::Bytes;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;

use super::dictionary::Expander;
use super::group::RowGroup;

tokio::task_local! {
    static LAST: Cell<Option<Noted>>;
}

/// Where in a Parquet file a batch was.
pub struct BatchOrigin {
    pub(super) group: Arc<RowGroup>,
    pub(super) first_row: usize,
    pub(super) batch: RecordBatch,
}

/// An origin that does not keep its group in memory, since the scan may be waiting for that room.
struct Noted {
    group: Weak<RowGroup>,
    first_row: usize,
    batch: RecordBatch,
}

/// The pages of one column that is not nested, in one row group.
pub struct SourceChunk {
    group: Arc<RowGroup>,
    /// The column's position among those that were fetched.
    position: usize,
    /// What the file's footer says of them.
    pub metadata: ColumnChunkMetaData,
    /// The pages, with their headers. The scan may wait for every slice of them to be dropped before it reads more.
    pub bytes: Bytes,
}

/// Some of a group's bytes, which keep its place in memory taken.
struct Lent {
    bytes: Bytes,
    _group: Arc<RowGroup>,
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl BatchOrigin {
    /// Awaits `work`, and also gives the origin of the last Parquet batch that it decoded on this task.
    pub async fn watch<T>(work: impl Future<Output = T>) -> (T, Option<Self>) {
        let (output, noted) = LAST.scope(Cell::new(None), async { (work.await, LAST.with(Cell::take)) }).await;
        let origin = |Noted { group, first_row, batch }| Some(Self { group: group.upgrade()?, first_row, batch });
        (output, noted.and_then(origin))
    }

    pub(super) fn note(self) {
        let noted = Noted { group: Arc::downgrade(&self.group), first_row: self.first_row, batch: self.batch };
        let _unless_unwatched = LAST.try_with(|last| last.set(Some(noted)));
    }

    /// The chunk whose first rows are exactly `array`.
    pub fn chunk_begun_by(&self, array: &ArrayRef) -> Option<SourceChunk> {
        if self.first_row > 0 || array.data_type().is_nested() {
            return None;
        }
        let position = self.batch.columns().iter().position(|decoded| Arc::ptr_eq(decoded, array))?;
        let (metadata, bytes) = self.group.chunk(self.group.columns[position])?;
        let bytes = Bytes::from_owner(Lent { bytes, _group: Arc::clone(&self.group) });
        Some(SourceChunk { group: Arc::clone(&self.group), position, metadata: metadata.clone(), bytes })
    }

    /// Whether `array` is exactly the next rows of `chunk`, after `rows` of them.
    pub fn continues(&self, chunk: &SourceChunk, rows: usize, array: &ArrayRef) -> bool {
        Arc::ptr_eq(&self.group, &chunk.group)
            && self.first_row == rows
            && Arc::ptr_eq(self.batch.column(chunk.position), array)
    }
}

impl SourceChunk {
    /// How many rows it has. Once as many have come with an [`BatchOrigin`], the pages are known to hold no more.
    pub fn rows(&self) -> usize {
        self.group.metadata().num_rows() as usize
    }

    /// Decodes it again, into the same arrays as before.
    pub fn reread(&self) -> Result<impl Iterator<Item = Result<ArrayRef>>> {
        let batches = self.group.read_from(&[self.group.columns[self.position]], 0)?;
        let mut expander = Expander::default();
        Ok(batches.map(move |batch| Ok(expander.expand(batch?.column(0))?)))
    }
}
