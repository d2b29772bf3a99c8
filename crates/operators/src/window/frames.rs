//! The rows that each row's frame has, and an aggregate that slides along with them.

use std::ops::Range;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};

/// A frame of up to this many rows is added up from its first row to its last, as Spark does.
const SHORT: usize = 16;

/// One end of a frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Bound {
    Partition,
    Peers,
    /// So many rows after the current one.
    Rows(isize),
}

impl Bound {
    /// The start and the end of a frame, unless one depends on the distance between values.
    pub fn of(frame: &WindowFrame) -> Option<[Self; 2]> {
        let counts_rows = frame.units == WindowFrameUnits::Rows;
        let bound = |bound: &WindowFrameBound| match bound {
            _ if bound.is_unbounded() => Some(Self::Partition),
            WindowFrameBound::CurrentRow => Some(if counts_rows { Self::Rows(0) } else { Self::Peers }),
            _ if !counts_rows => None,
            WindowFrameBound::Preceding(ScalarValue::UInt64(rows)) => {
                Some(Self::Rows(-isize::try_from((*rows)?).ok()?))
            }
            WindowFrameBound::Following(ScalarValue::UInt64(rows)) => Some(Self::Rows(isize::try_from((*rows)?).ok()?)),
            _ => None,
        };
        Some([bound(&frame.start_bound)?, bound(&frame.end_bound)?])
    }
}

/// Where a row is: among its partition, and among the rows that tie with it.
pub(super) struct Position {
    pub row: usize,
    pub partition: Range<usize>,
    pub peers: Range<usize>,
}

impl Position {
    #[inline]
    pub fn frame(&self, [start, end]: [Bound; 2]) -> Range<usize> {
        let Range { start: first, end: last } = self.partition;
        let place = |bound, [of_partition, of_peers, current]: [usize; 3]| match bound {
            Bound::Partition => of_partition,
            Bound::Peers => of_peers,
            Bound::Rows(rows) => current.saturating_add_signed(rows).clamp(first, last),
        };
        let start = place(start, [first, self.peers.start, self.row]);
        start..place(end, [last, self.peers.end, self.row + 1]).max(start)
    }
}

/// What `compute` gives for each row. `changes` are the rows whose sort keys differ from those before.
#[inline]
pub(super) fn each_row<T>(
    partitions: &[Range<usize>],
    changes: &[usize],
    mut compute: impl FnMut(&Position) -> T,
) -> Vec<T> {
    let mut results = Vec::with_capacity(partitions.last().map_or(0, |last| last.end));
    let mut changes = changes.iter().copied().peekable();
    for partition in partitions {
        let mut peers = partition.start..partition.start;
        for row in partition.clone() {
            if row == peers.end {
                while changes.next_if(|change| *change <= row).is_some() {}
                peers = row..changes.peek().map_or(partition.end, |change| partition.end.min(*change));
            }
            results.push(compute(&Position { row, partition: partition.clone(), peers: peers.clone() }));
        }
    }
    results
}

/// An aggregate over frames that only move forwards. It takes no row out, so a NaN or a large value spoils only the
/// frames that have it, and yet each row is combined about twice.
pub(super) struct Sliding<T, V, C> {
    value: V,
    combine: C,
    /// The aggregates from each row up to `middle`, the last row first.
    front: Vec<Option<T>>,
    middle: usize,
    /// The aggregate from there to `end`.
    back: Option<T>,
    end: usize,
}

impl<T: Copy, V: Fn(usize) -> Option<T>, C: Fn(T, T) -> T> Sliding<T, V, C> {
    /// `value` gives nothing for NULL.
    pub fn new(value: V, combine: C) -> Self {
        Self { value, combine, front: Vec::new(), middle: 0, back: None, end: 0 }
    }

    #[inline]
    fn joined(&self, left: Option<T>, right: Option<T>) -> Option<T> {
        match (left, right) {
            (Some(left), Some(right)) => Some((self.combine)(left, right)),
            _ => left.or(right),
        }
    }

    #[inline]
    fn extended(&self, so_far: Option<T>, rows: Range<usize>) -> Option<T> {
        rows.fold(so_far, |so_far, row| self.joined(so_far, (self.value)(row)))
    }

    #[inline]
    pub fn over(&mut self, frame: Range<usize>) -> Option<T> {
        if frame.len() <= SHORT {
            return self.extended(None, frame);
        } else if frame.start > self.middle {
            self.turn(frame.start);
        }
        self.back = self.extended(self.back, self.end..frame.end);
        self.end = frame.end;
        let front = (self.middle - frame.start).checked_sub(1).and_then(|at| self.front[at]);
        self.joined(front, self.back)
    }

    /// Moves the rows from `start` on out of the back and into the front.
    fn turn(&mut self, start: usize) {
        self.end = self.end.max(start);
        self.middle = self.end;
        self.back = None;
        self.front.clear();
        for row in (start..self.middle).rev() {
            self.front.push(self.joined((self.value)(row), self.front.last().copied().flatten()));
        }
    }
}
