//! An order in which rows that are near in each of several columns are near each other.

use std::hint::select_unpredictable;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::row::{OwnedRow, Row, RowConverter, Rows, SortField};
use inlet_error::Result;
use inlet_json::sixteen;

/// The bits of one column's rank.
const BITS: usize = 12;

/// Ranks each value among a sample of its column, and interleaves the bits of a row's ranks.
#[derive(Debug)]
pub struct ZOrder(Vec<Dimension>);

#[derive(Debug)]
struct Dimension {
    converter: RowConverter,
    /// In order.
    sample: Vec<OwnedRow>,
    prefixes: Vec<u128>,
    /// What a key gets from a value that so many of the sample are below.
    bits: Vec<u64>,
}

impl ZOrder {
    /// How many rows the sample should have.
    pub const SAMPLE_ROWS: usize = 1 << BITS;

    /// From a sample of the columns.
    pub fn new(sample: &RecordBatch) -> Result<Self> {
        let dimension = |(column, values): (usize, &ArrayRef)| {
            let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
            let mut rows: Vec<_> =
                converter.convert_columns(std::slice::from_ref(values))?.iter().map(|row| row.owned()).collect();
            rows.sort();
            let prefixes = rows.iter().map(|row| prefix(row.row())).collect();
            let rank = |below: usize| ((below << BITS) / rows.len().max(1)).min(Self::SAMPLE_ROWS - 1);
            let bits = (0..=rows.len()).map(|below| spread(rank(below), column, sample.num_columns())).collect();
            Ok(Dimension { converter, sample: rows, prefixes, bits })
        };
        sample.columns().iter().enumerate().map(dimension).collect::<Result<_>>().map(Self)
    }

    /// Each row's place in the order.
    pub fn keys(&self, columns: &[ArrayRef]) -> Result<UInt64Array> {
        let mut keys = vec![0_u64; columns.first().map_or(0, |first| first.len())];
        for (dimension, values) in self.0.iter().zip(columns) {
            let values = dimension.converter.convert_columns(std::slice::from_ref(values))?;
            keys.iter_mut().zip(dimension.below(&values)).for_each(|(key, below)| *key |= dimension.bits[below]);
        }
        Ok(keys.into())
    }
}

impl Dimension {
    /// For each value, how many of the sample are less.
    fn below(&self, values: &Rows) -> Vec<usize> {
        let own: Vec<_> = values.iter().map(prefix).collect();
        let mut counts = self.lesser_prefixes(&own);
        for ((count, own), value) in counts.iter_mut().zip(&own).zip(values) {
            if value.data().len() > size_of::<u128>() && self.prefixes.get(*count) == Some(own) {
                *count += self.sample[*count..].partition_point(|known| known.row() < value);
            }
        }
        counts
    }

    /// All the binary searches take each step together, so that none waits for its last comparison.
    fn lesser_prefixes(&self, own: &[u128]) -> Vec<usize> {
        let mut counts = vec![0; own.len()];
        let mut left = self.prefixes.len();
        while left > 0 {
            for (count, own) in counts.iter_mut().zip(own) {
                *count += select_unpredictable(self.prefixes[*count + left / 2] < *own, left - left / 2, 0);
            }
            left /= 2;
        }
        counts
    }
}

/// The first bytes, as a number of the same order.
fn prefix(value: Row<'_>) -> u128 {
    sixteen(value.data(), 0).swap_bytes()
}

/// The bits of a rank, in the places that a key has for one of its columns.
fn spread(rank: usize, column: usize, columns: usize) -> u64 {
    let levels = (0..BITS).filter(|level| rank >> (BITS - 1 - level) & 1 == 1);
    levels.fold(0, |bits, level| bits | (1_u64 << 63).checked_shr((level * columns + column) as u32).unwrap_or(0))
}
