//! The statements that change a table's rows in place, or keep it in order.

use crate::{Column, Cte, Expr, Name, Predicate, Relation, TimeTravel};

/// A table whose rows a statement changes.
#[derive(Clone)]
pub struct Target {
    /// Its name.
    pub table: Name,
    /// What the statement calls it.
    pub alias: Option<String>,
}

/// `DELETE` or `UPDATE`.
#[derive(Clone)]
pub struct Modify {
    /// Those of a `WITH` before it.
    pub ctes: Vec<Cte>,
    /// The table.
    pub target: Target,
    /// What each column or struct field becomes. `DELETE` has none.
    pub assignments: Vec<(Name, Expr)>,
    /// `WHERE`.
    pub condition: Option<Predicate>,
}

/// `MERGE`.
#[derive(Clone)]
pub struct Merge {
    /// Those of a `WITH` before it.
    pub ctes: Vec<Cte>,
    /// The table.
    pub target: Target,
    /// `WITH SCHEMA EVOLUTION`.
    pub evolves_schema: bool,
    /// `USING`.
    pub source: Relation,
    /// `ON`.
    pub on: Predicate,
    /// Each `WHEN`, in order.
    pub clauses: Vec<MergeClause>,
}

/// One `WHEN` of a `MERGE`.
#[derive(Clone)]
pub struct MergeClause {
    /// The rows that it is for.
    pub matched: Matched,
    /// `AND`.
    pub condition: Option<Expr>,
    /// The values that it inserts or sets. `DELETE` has none.
    pub values: Option<MergeValues>,
}

/// Which sides of a `MERGE` have a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Matched {
    /// `MATCHED`.
    Both,
    /// `NOT MATCHED [BY TARGET]`.
    OnlySource,
    /// `NOT MATCHED BY SOURCE`.
    OnlyTarget,
}

/// The values of an `UPDATE` or `INSERT` in a `MERGE`.
#[derive(Clone)]
pub enum MergeValues {
    /// `*`, but for the columns of `EXCEPT`.
    AllExcept(Vec<String>),
    /// Each column or struct field, and its value.
    Listed(Vec<(Name, Expr)>),
}

/// `OPTIMIZE` or `REORG`.
#[derive(Clone)]
pub struct Optimize {
    /// The table.
    pub table: Name,
    /// `FULL`.
    pub is_full: bool,
    /// Whether it is `REORG ... APPLY (PURGE)`.
    pub purges: bool,
    /// `WHERE`.
    pub condition: Option<Predicate>,
    /// `ZORDER BY`.
    pub z_order: Vec<String>,
}

/// `VACUUM`.
#[derive(Clone)]
pub struct Vacuum {
    /// The table.
    pub table: Name,
    /// `RETAIN`.
    pub hours: Option<f64>,
    /// `DRY RUN`.
    pub is_dry_run: bool,
}

/// What follows `CLONE`.
#[derive(Clone)]
pub struct CloneSource {
    /// The table.
    pub table: Name,
    /// `AS OF`.
    pub as_of: Option<TimeTravel>,
    /// `SHALLOW`.
    pub is_shallow: bool,
}

/// `CONVERT TO DELTA`.
#[derive(Clone)]
pub struct Convert {
    /// A table of plain files, or ``parquet.`path` ``.
    pub table: Name,
    /// `PARTITIONED BY`.
    pub partitioned_by: Vec<Column>,
}

/// The table that `UNDROP` brings back.
#[derive(Clone)]
pub enum Undrop {
    /// The last that was dropped under this name.
    Named(Name),
    /// `WITH ID`.
    WithId(String),
}
