//! The unresolved plan: what a user asked for, with every name as it was typed.
//!
//! A [`Relation`] is a tree of steps over tables and files, an [`Expr`] is a value within such a step, and a
//! [`Statement`] is a query or something to do. SQL text, the Rust builders and pipelines all build these, and only the
//! binder knows what their names mean. So a job means the same however it was written.
//!
//! The types are plain data. They know neither DataFusion nor the parser, and nothing in them has been checked against
//! a catalog, so a tree can be kept and bound again whenever its rows are wanted.

mod data_type;
mod expr;
mod frame;
mod name;
mod references;
mod relation;
mod statement;
mod window;

pub use data_type::{DataType, IntervalField, IntervalFields};
pub use expr::{
    Call, Case, Expr, ExprKind, Lambda, Literal, NullTreatment, PathStep, Position, SelectItem, SortKey, Star,
};
pub use frame::{FrameId, Pivot, Step, Unpivot};
pub use name::Name;
pub use relation::*;
pub use statement::*;
pub use window::{Frame, FrameBound, FrameOffset, FrameUnits, Window, WindowSpec};

/// Keys and values in the order written.
pub type Pairs = Vec<(String, String)>;
