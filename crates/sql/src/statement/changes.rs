//! The statements that change a table's rows in place, or keep it in order.

use sqlparser::ast::{Expr, TableFactor, TableVersion};

use super::Name;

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
    /// The table.
    pub target: Target,
    /// What each column or struct field becomes. `DELETE` has none.
    pub assignments: Vec<(Name, Expr)>,
    /// `WHERE`, and its SQL.
    pub condition: Option<(Expr, String)>,
}

/// `MERGE`.
#[derive(Clone)]
pub struct Merge {
    /// The table.
    pub target: Target,
    /// `WITH SCHEMA EVOLUTION`.
    pub evolves_schema: bool,
    /// `USING`.
    pub source: TableFactor,
    /// `ON`, and its SQL.
    pub on: (Expr, String),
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

/// A statement about a table's files or past.
#[derive(Clone)]
pub enum Upkeep {
    /// `TRUNCATE`.
    Truncate,
    /// `RESTORE`.
    Restore(Box<TableVersion>),
    /// `OPTIMIZE`.
    Optimize {
        /// `FULL`.
        is_full: bool,
        /// `WHERE`.
        condition: Option<Box<Expr>>,
        /// `ZORDER BY`.
        z_order: Vec<String>,
    },
    /// `VACUUM`.
    Vacuum {
        /// `RETAIN`.
        hours: Option<f64>,
        /// `DRY RUN`.
        is_dry_run: bool,
    },
}
