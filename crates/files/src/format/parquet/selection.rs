//! Which rows of a batch go on: those that are not deleted, and that the scan's conditions do not rule out.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter;
use arrow::datatypes::Int32Type;
use inlet_values::with_positive_nans;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use roaring::RoaringTreemap;

use super::dictionary::Expander;
use super::prune::Pruning;
use crate::input::Input;
use crate::row_filter::Condition;

const LONGEST_PAUSE: usize = 32;

#[derive(Clone)]
pub(super) struct Selection {
    deleted: Option<Arc<RoaringTreemap>>,
    /// Whether it is those that go on.
    keeps_deleted: bool,
    /// The one that last dropped most comes first.
    tests: Vec<Test>,
}

/// A condition, and how it has fared in this row group.
#[derive(Clone)]
struct Test {
    condition: Arc<Condition>,
    /// Where the file has its columns.
    positions: Vec<usize>,
    /// The share of the rows that passed it the last time.
    share: f32,
    /// The longer it keeps dropping little, the more batches go by before it is tried again.
    pause: usize,
    wait: usize,
}

impl Selection {
    pub fn new(pruning: &Pruning<'_>, file: &ArrowReaderMetadata, input: &Input) -> Self {
        let test = |condition: &Arc<Condition>| {
            let position = |name: &str| pruning.position(file, name).filter(|at| pruning.adapter.needed.contains(at));
            let positions =
                condition.schema.fields().iter().map(|field| position(field.name())).collect::<Option<_>>()?;
            Some(Test { condition: Arc::clone(condition), positions, share: 0.0, pause: 0, wait: 0 })
        };
        Self {
            deleted: input.deleted_rows.clone(),
            keeps_deleted: input.reads_deleted_rows,
            tests: pruning.filters.on_rows.iter().filter_map(test).collect(),
        }
    }

    /// The file's columns that it reads.
    pub fn columns(&self) -> Vec<usize> {
        self.tests.iter().flat_map(|test| &test.positions).copied().collect()
    }

    /// Whether none of these rows of the file goes on, whatever its values.
    pub fn leaves_out(&self, rows: Range<u64>) -> bool {
        let count = if self.keeps_deleted { 0 } else { rows.end - rows.start };
        self.deleted.as_ref().map_or(0, |deleted| deleted.range_cardinality(rows)) == count
    }

    /// Those of some rows of the file that are deleted.
    fn deleted(&self, rows: Range<u64>) -> impl Iterator<Item = u64> {
        let mut all = self.deleted.as_deref().map(RoaringTreemap::iter);
        all.iter_mut().for_each(|all| all.advance_to(rows.start));
        all.into_iter().flatten().take_while(move |row| *row < rows.end)
    }

    /// Nothing, for all of them. The batch has the columns at these `positions` of the file.
    pub fn kept(&mut self, batch: &RecordBatch, positions: &[usize], first_row: u64) -> Option<BooleanBuffer> {
        let mut kept = self.live(first_row, batch.num_rows());
        for test in &mut self.tests {
            let column = |position: &usize| positions.binary_search(position).ok().map(|at| batch.column(at));
            let columns: Vec<_> = test.positions.iter().filter_map(column).collect();
            kept = test.narrow(&columns, kept.as_ref()).or(kept);
        }
        self.tests.sort_by(|a, b| a.share.total_cmp(&b.share));
        kept
    }

    fn live(&self, first_row: u64, rows: usize) -> Option<BooleanBuffer> {
        let mut deleted = self.deleted(first_row..first_row + rows as u64).peekable();
        if deleted.peek().is_none() && !self.keeps_deleted {
            return None;
        }
        let mut live = BooleanBufferBuilder::new(rows);
        live.append_n(rows, !self.keeps_deleted);
        deleted.for_each(|row| live.set_bit((row - first_row) as usize, self.keeps_deleted));
        Some(live.finish())
    }
}

impl Test {
    /// The rows that are kept and pass. Nothing, if those are too many to be worth copying.
    fn narrow(&mut self, columns: &[&ArrayRef], kept: Option<&BooleanBuffer>) -> Option<BooleanBuffer> {
        let rows = columns.first()?.len();
        let before = kept.map_or(rows, BooleanBuffer::count_set_bits);
        if self.wait > 0 || before == 0 {
            self.wait = self.wait.saturating_sub(1);
            return None;
        }
        let passing = match kept {
            None => self.passing(columns),
            Some(kept) if before > rows / 4 => self.passing(columns).map(|passing| &passing & kept),
            Some(kept) => self.passing_among(columns, kept),
        };
        self.share = passing.as_ref().map_or(1.0, |passing| passing.count_set_bits() as f32 / before as f32);
        let is_worthwhile = self.share < 0.7;
        self.pause = if is_worthwhile { 0 } else { (2 * self.pause + 1).min(LONGEST_PAUSE) };
        self.wait = self.pause;
        passing.filter(|_| is_worthwhile)
    }

    fn passing_among(&self, columns: &[&ArrayRef], kept: &BooleanBuffer) -> Option<BooleanBuffer> {
        let wanted = BooleanArray::from(kept.clone());
        let columns = columns.iter().map(|column| filter(column, &wanted).ok()).collect::<Option<Vec<_>>>()?;
        let passes = self.passing(&columns.iter().collect::<Vec<_>>())?;
        let mut passing = BooleanBufferBuilder::new(kept.len());
        passing.append_n(kept.len(), false);
        kept.set_indices().zip(&passes).filter(|(_, passes)| *passes).for_each(|(row, _)| passing.set_bit(row, true));
        Some(passing.finish())
    }

    /// A short dictionary is tested in place of its rows. Its NULLs are left to the plan above.
    fn passing(&self, columns: &[&ArrayRef]) -> Option<BooleanBuffer> {
        if let [column] = columns
            && let Some(dictionary) = column.as_dictionary_opt::<Int32Type>()
            && dictionary.values().len() < dictionary.len() / 2
        {
            let passes: Vec<bool> = self.condition.passing(vec![Arc::clone(dictionary.values())])?.iter().collect();
            let keys = dictionary.keys().values();
            let passing = BooleanBuffer::collect_bool(keys.len(), |row| passes.get(keys[row] as usize) == Some(&true));
            return Some(dictionary.nulls().map_or(passing.clone(), |nulls| &passing | &!nulls.inner()));
        }
        let plain = |column: &&ArrayRef| Expander::default().expand(column).ok().map(with_positive_nans);
        self.condition.passing(columns.iter().map(plain).collect::<Option<_>>()?)
    }
}
