//! Clauses and statements that change no row: keys, what is only kept, and what inlet has no need of.

use crate::Name;

/// A primary or foreign key. As on Databricks, no row is checked against it.
#[derive(Debug, Clone)]
pub struct Key {
    /// The constraint's name.
    pub name: String,
    /// Its columns.
    pub columns: Vec<String>,
    /// For a foreign key, the table that it refers to and any columns that it names there.
    pub parent: Option<(Name, Vec<String>)>,
    /// Such as `RELY`, in capitals.
    pub options: Vec<&'static str>,
}

/// A clause that is kept and shown, and has no other effect.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Remark {
    /// `SCHEDULE` or `TRIGGER ON UPDATE`.
    Schedule,
    /// `ENABLE`, `DISABLE` or `INHERIT PREDICTIVE OPTIMIZATION`.
    PredictiveOptimization,
    /// `CLUSTER BY AUTO`.
    AutoClustering,
    /// A bloom filter index on a column.
    BloomFilter(String),
}

/// A statement that has nothing to do here, once its table is found.
#[derive(Debug, Clone)]
pub struct Needless {
    /// Its table, if it has one.
    pub table: Option<Name>,
    /// The columns of it that it names.
    pub columns: Vec<String>,
    /// A sentence that says why nothing is done.
    pub reason: &'static str,
}
