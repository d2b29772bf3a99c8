//! The parts of a file that are in memory.

use std::ops::Range;

use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

/// Each part with where it starts, in order.
#[derive(Default)]
pub(super) struct Fetched(pub Vec<(u64, Bytes)>);

impl Fetched {
    /// The bytes from `start` to the end of their part.
    fn starting_at(&self, start: u64) -> Option<Bytes> {
        let (first, part) = self.0[..self.0.partition_point(|(first, _)| *first <= start)].last()?;
        part.get((start - first) as usize..).map(|rest| part.slice_ref(rest))
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(first, part)| first + part.len() as u64)
    }
}

impl ChunkReader for Fetched {
    type T = Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        self.starting_at(start).map(Buf::reader).ok_or_else(absent)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        self.starting_at(start).filter(|rest| rest.len() >= length).map(|rest| rest.slice(..length)).ok_or_else(absent)
    }
}

fn absent() -> ParquetError {
    ParquetError::General("a page lies outside its column".to_owned())
}

/// Joins ranges that are close, since a request costs more than the bytes between them.
pub(super) fn coalesce(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    const GAP: u64 = 256 << 10;
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, joined| {
        let is_near = next.start <= joined.end + GAP;
        if is_near {
            joined.end = joined.end.max(next.end);
        }
        is_near
    });
    ranges.retain(|range| !range.is_empty());
    ranges
}
