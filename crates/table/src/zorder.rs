//! An order in which rows that are near in each of several columns are near each other.

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::row::{OwnedRow, RowConverter, SortField};
use inlet_error::Result;

/// Ranks each value among a sample of its column, and interleaves the bits of a row's ranks.
#[derive(Debug)]
pub struct ZOrder(Vec<(RowConverter, Vec<OwnedRow>)>);

impl ZOrder {
    /// The bits of one column's rank.
    const BITS: usize = 12;
    /// How many rows the sample should have.
    pub const SAMPLE_ROWS: usize = 1 << Self::BITS;

    /// From a sample of the columns.
    pub fn new(sample: &RecordBatch) -> Result<Self> {
        let sorted = |values: &ArrayRef| {
            let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
            let mut rows: Vec<_> =
                converter.convert_columns(std::slice::from_ref(values))?.iter().map(|row| row.owned()).collect();
            rows.sort();
            Ok((converter, rows))
        };
        sample.columns().iter().map(sorted).collect::<Result<_>>().map(Self)
    }

    /// Each row's place in the order.
    pub fn keys(&self, columns: &[ArrayRef]) -> Result<UInt64Array> {
        let mut keys = vec![0_u64; columns.first().map_or(0, |first| first.len())];
        for (column, ((converter, sample), values)) in self.0.iter().zip(columns).enumerate() {
            for (key, value) in keys.iter_mut().zip(&converter.convert_columns(std::slice::from_ref(values))?) {
                let rank = ((sample.partition_point(|known| known.row() < value) << Self::BITS) / sample.len().max(1))
                    .min(Self::SAMPLE_ROWS - 1);
                for level in (0..Self::BITS).filter(|level| rank >> (Self::BITS - 1 - level) & 1 == 1) {
                    *key |= (1_u64 << 63).checked_shr((level * columns.len() + column) as u32).unwrap_or(0);
                }
            }
        }
        Ok(keys.into())
    }
}
