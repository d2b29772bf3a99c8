//! `OVER`.

use crate::{Expr, SortKey};

/// The window of a call.
#[derive(Debug, Clone)]
pub enum Window {
    /// One that a `WINDOW` clause defines.
    Named(String),
    /// One that is given in place.
    Spec(WindowSpec),
}

/// The rows that a window function sees.
#[derive(Debug, Clone, Default)]
pub struct WindowSpec {
    /// `PARTITION BY`.
    pub partition_by: Vec<Expr>,
    /// `ORDER BY`.
    pub order_by: Vec<SortKey>,
    /// The frame, if not the default.
    pub frame: Option<Frame>,
}

/// `ROWS BETWEEN start AND end`, or the like.
#[derive(Debug, Clone)]
pub struct Frame {
    /// What its offsets count.
    pub units: FrameUnits,
    /// Its first row.
    pub start: FrameBound,
    /// Its last row.
    pub end: FrameBound,
}

/// What the offsets of a frame count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrameUnits {
    /// `ROWS`.
    Rows,
    /// `RANGE`.
    Range,
    /// `GROUPS`.
    Groups,
}

/// One end of a frame.
#[derive(Debug, Clone)]
pub enum FrameBound {
    /// `PRECEDING`.
    Preceding(FrameOffset),
    /// `CURRENT ROW`.
    CurrentRow,
    /// `FOLLOWING`.
    Following(FrameOffset),
}

/// How far from the current row a frame ends.
#[derive(Debug, Clone)]
pub enum FrameOffset {
    /// `UNBOUNDED`.
    Unbounded,
    /// A number, as written.
    Number(String),
    /// A period such as `1 DAY`.
    Interval(String),
}
