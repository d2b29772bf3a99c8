//! The statements that declare how tables are kept fresh.

use crate::{CreateTable, Relation};

/// `CREATE STREAMING TABLE` or `CREATE MATERIALIZED VIEW`.
#[derive(Clone)]
pub struct CreateDataset {
    /// False for a materialized view.
    pub is_streaming: bool,
    /// `PRIVATE`.
    pub is_private: bool,
    /// Its name, columns and clauses. `OR REFRESH` is [`IfExists::Replace`](super::IfExists::Replace).
    pub table: CreateTable,
    /// What its rows are expected to meet.
    pub expectations: Vec<Expectation>,
    /// The flow that is declared with it.
    pub flow: Option<Flow>,
    /// The whole statement.
    pub sql: String,
}

/// `CONSTRAINT name EXPECT (condition)`.
#[derive(Debug, Clone)]
pub struct Expectation {
    /// Its name.
    pub name: String,
    /// The SQL of its condition.
    pub condition: String,
    /// `ON VIOLATION`.
    pub on_violation: OnViolation,
}

/// What becomes of a row that fails an expectation, besides being counted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnViolation {
    /// It is stored.
    Keep,
    /// `DROP ROW`.
    Drop,
    /// `FAIL UPDATE`.
    Fail,
}

/// What feeds a table.
#[derive(Debug, Clone)]
pub struct Flow {
    /// `ONCE`.
    pub is_once: bool,
    /// Its rows.
    pub query: Relation,
    /// The SQL of that query, if it has any.
    pub sql: String,
    /// How the query's rows are applied, if they are changes.
    pub changes: Option<Cdc>,
}

/// The clauses of `AUTO CDC`. Expressions are SQL.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cdc {
    /// `KEYS`.
    pub keys: Vec<String>,
    /// `IGNORE NULL UPDATES`.
    pub ignores_nulls: bool,
    /// `APPLY AS DELETE WHEN`.
    pub delete_when: Option<String>,
    /// `APPLY AS TRUNCATE WHEN`.
    pub truncate_when: Option<String>,
    /// `SEQUENCE BY`.
    pub sequence: String,
    /// `COLUMNS`.
    pub columns: ColumnChoice,
    /// For `SCD TYPE 2`, the columns whose change opens a new version.
    pub history: Option<ColumnChoice>,
}

/// Some columns, or all but some.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ColumnChoice {
    /// Whether the names are those that are left out.
    pub is_except: bool,
    /// The names.
    pub names: Vec<String>,
}
