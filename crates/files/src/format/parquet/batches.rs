//! Decodes a row group. The columns that conditions read come first, and the others only where some row is left.

use std::iter::Peekable;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions};
use arrow::compute::FilterBuilder;
use arrow::datatypes::Schema;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::errors::{ParquetError, Result};

use super::BatchOrigin;
use super::dictionary::Expander;
use super::group::RowGroup;
use super::selection::Selection;
use crate::format::Piece;
use crate::format::columnar::{Adapter, row_indexes};
use crate::plan::BATCH_ROWS;

/// Over a gap of more rows than this, starting anew is quicker than decoding what lies between.
const LONGEST_GAP: usize = 4 * BATCH_ROWS;

/// Fewer rows are not worth decoding their dictionaries once more.
const LEAST_SHARED_ROWS: usize = 6 * BATCH_ROWS;

/// A row group, and how its rows become the scan's.
pub(super) struct Source {
    pub group: Arc<RowGroup>,
    /// Where the group starts in its file.
    pub first_row: u64,
    pub selection: Selection,
    pub adapter: Arc<Adapter>,
}

/// The piece of some rows of a group. A load's is not split, so that its pages can be copied.
pub(super) fn piece(source: Arc<Source>, rows: Range<usize>) -> Piece {
    let left = Arc::new(Mutex::new(rows));
    let mut batches = Batches::new(&source, Arc::clone(&left));
    let adapter = Arc::clone(&source.adapter);
    let decoded = std::iter::from_fn(move || match batches.next() {
        Ok(next) => next.map(|(batch, row_index)| adapter.adapt_rows(&batch, row_index)),
        Err(error) => Some(Err(adapter.input.unreadable("Parquet", error))),
    });
    let may_split = !source.adapter.plan.is_load;
    let split = move || {
        let mut left = left.lock();
        let middle = left.start + (left.len() / 2).next_multiple_of(BATCH_ROWS);
        let later = Some(middle..left.end).filter(|later| later.len() >= LEAST_SHARED_ROWS)?;
        left.end = middle;
        Some(piece(Arc::clone(&source), later))
    };
    Piece::Batches(Box::new(decoded), may_split.then(|| Arc::new(split) as _))
}

struct Batches {
    group: Arc<RowGroup>,
    first_row: u64,
    /// The rows that it has yet to begin on. Another thread may take the later ones.
    left: Arc<Mutex<Range<usize>>>,
    selection: Selection,
    early: Columns,
    late: Columns,
    /// One for each column.
    expanders: Vec<Expander>,
}

/// Some of the file's columns, and how far into the group they have been read.
struct Columns {
    positions: Vec<usize>,
    reader: Option<Peekable<ParquetRecordBatchReader>>,
    at: usize,
}

impl Columns {
    /// The batch that starts at a row of the group.
    fn batch_at(&mut self, group: &RowGroup, start: usize) -> Result<Option<RecordBatch>> {
        let reader = match &mut self.reader {
            Some(reader) if start - self.at <= LONGEST_GAP => reader,
            other => {
                self.at = start;
                other.insert(group.read_from(&self.positions, start)?.peekable())
            }
        };
        while let Some(batch) = reader.next().transpose()? {
            self.at += batch.num_rows();
            if self.at > start {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }

    fn has_ended(&mut self) -> bool {
        self.reader.as_mut().is_some_and(|reader| reader.peek().is_none())
    }
}

impl Batches {
    fn new(Source { group, first_row, selection, .. }: &Source, left: Arc<Mutex<Range<usize>>>) -> Self {
        let tested = selection.columns();
        let (early, late) = group.columns.iter().partition(|column| tested.is_empty() || tested.contains(column));
        let at = left.lock().start;
        let [early, late] = [early, late].map(|positions| Columns { positions, reader: None, at });
        let expanders = group.columns.iter().map(|_| Expander::default()).collect();
        let selection = selection.clone();
        Self { group: Arc::clone(group), first_row: *first_row, left, selection, early, late, expanders }
    }

    /// Whether the next batch is still its own. At the group's end, the pages decide that rather than the footer.
    fn claim_batch(&self) -> bool {
        let mut left = self.left.lock();
        left.start = left.end.min(self.early.at + BATCH_ROWS);
        self.early.at < left.end || left.end == self.group.rows.end
    }

    /// The next rows that may be wanted, and their positions in the file.
    fn next(&mut self) -> Result<Option<(RecordBatch, Int64Array)>> {
        while self.claim_batch() {
            let start = self.early.at;
            let Some(early) = self.early.batch_at(&self.group, start)? else { return Ok(None) };
            let first_row = self.first_row + start as u64;
            let kept = self.selection.kept(&early, &self.early.positions, first_row);
            if kept.as_ref().is_some_and(|kept| kept.count_set_bits() == 0) {
                continue;
            }
            let mut columns = self.with_late_columns(&early, start)?;
            columns.push(Arc::new(row_indexes(first_row, early.num_rows())));
            if let Some(kept) = &kept {
                let filter = FilterBuilder::new(&BooleanArray::from(kept.clone())).optimize().build();
                columns = columns.iter().map(|column| filter.filter(column)).collect::<Result<_, _>>()?;
            }
            let row_index: Int64Array = columns[columns.len() - 1].as_primitive().clone();
            let batch = self.assemble(&columns[..columns.len() - 1], row_index.len())?;
            if kept.is_none() && self.late.positions.is_empty() && self.agrees_with_footer() {
                BatchOrigin { group: Arc::clone(&self.group), first_row: start, batch: batch.clone() }.note();
            }
            return Ok(Some((batch, row_index)));
        }
        Ok(None)
    }

    /// All the columns, in the file's order.
    fn with_late_columns(&mut self, early: &RecordBatch, start: usize) -> Result<Vec<ArrayRef>> {
        if self.late.positions.is_empty() {
            return Ok(early.columns().to_vec());
        }
        let late = self.late.batch_at(&self.group, start)?;
        let late = late.filter(|late| late.num_rows() == early.num_rows() && self.late.at == self.early.at);
        let late = late.ok_or_else(|| ParquetError::General("its columns differ in length".to_owned()))?;
        let positions = self.early.positions.iter().chain(&self.late.positions);
        let mut columns: Vec<_> = positions.zip(early.columns().iter().chain(late.columns())).collect();
        columns.sort_by_key(|(position, _)| **position);
        Ok(columns.into_iter().map(|(_, column)| Arc::clone(column)).collect())
    }

    fn assemble(&mut self, columns: &[ArrayRef], rows: usize) -> Result<RecordBatch> {
        let schema = Arc::new(Schema::new(self.group.fields()));
        let columns = self.expanders.iter_mut().zip(columns).map(|(expander, column)| expander.expand(column));
        let columns = columns.collect::<Result<_, _>>()?;
        Ok(RecordBatch::try_new_with_options(schema, columns, &RecordBatchOptions::new().with_row_count(Some(rows)))?)
    }

    /// Whether the pages have held no more rows so far than the footer says.
    fn agrees_with_footer(&mut self) -> bool {
        let rows = self.group.metadata().num_rows() as usize;
        self.early.at < rows || self.early.at == rows && self.early.has_ended()
    }
}
