//! What a table tells about itself. The names, once serialised, are those of Databricks' result columns.

use std::collections::BTreeMap;

use serde::Serialize;

/// One commit.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    /// The version that it made.
    pub version: u64,
    /// When, in microseconds since 1970.
    pub timestamp: i64,
    /// Who made it, by id.
    pub user_id: Option<String>,
    /// Who made it, by name.
    pub user_name: Option<String>,
    /// What it did, such as `COPY INTO`.
    pub operation: Option<String>,
    /// The operation's parameters.
    pub operation_parameters: BTreeMap<String, String>,
    /// The Databricks job that made it.
    pub job: Option<BTreeMap<String, String>>,
    /// The Databricks notebook that made it.
    pub notebook: Option<BTreeMap<String, String>>,
    /// The cluster that made it.
    pub cluster_id: Option<String>,
    /// The version that it started from.
    pub read_version: Option<u64>,
    /// Its isolation level.
    pub isolation_level: Option<String>,
    /// Whether it only added rows, without reading the table.
    pub is_blind_append: Option<bool>,
    /// Its counts.
    pub operation_metrics: BTreeMap<String, String>,
    /// The user's mark.
    pub user_metadata: Option<String>,
    /// The program that made it.
    pub engine_info: Option<String>,
    /// The [pointers](crate::Commit::pointers) that it is known to have left.
    #[serde(skip)]
    pub pointers: Vec<(String, i64)>,
}

impl HistoryEntry {
    /// What inlet's own commits have as their `engine_info`.
    pub const ENGINE: &str = concat!("inlet/", env!("CARGO_PKG_VERSION"));

    /// Whether any version of inlet made it.
    pub fn is_ours(&self) -> bool {
        self.engine_info.as_deref().is_some_and(|engine| engine.starts_with("inlet/"))
    }
}

/// A table's size and features.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Detail {
    /// When it was created, in microseconds since 1970.
    pub created_at: Option<i64>,
    /// When this version was, likewise.
    pub last_modified: Option<i64>,
    /// The columns by which its rows are clustered.
    pub clustering_columns: Vec<String>,
    /// How many data files it has.
    pub num_files: u64,
    /// Their size.
    pub size_in_bytes: u64,
    /// The protocol version that readers need.
    pub min_reader_version: Option<i32>,
    /// The protocol version that writers need.
    pub min_writer_version: Option<i32>,
    /// The features that it supports.
    pub table_features: Vec<String>,
    /// The properties that it was made with, and does not keep among its own.
    #[serde(skip)]
    pub implied_properties: BTreeMap<String, String>,
}
