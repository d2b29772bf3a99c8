//! The errors that inlet itself acts on.

/// An error that some code recovers from or reacts to. Whatever raises one names it as its class, and whatever handles
/// it asks [`Error::is`](crate::Error::is).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// The user stopped the statement.
    Cancelled,
    /// Another writer won a race, and nothing was changed.
    ConcurrentWrite,
    /// Rows have a column that their table lacks.
    ExtraColumns,
    /// No function has this name.
    FunctionNotFound,
    /// The table's catalog does not allow this change.
    ManagedTable,
    /// Whoever read the output has stopped.
    OutputClosed,
    /// A file or folder is not there.
    PathNotFound,
    /// The user may not do this.
    PermissionDenied,
    /// A schema is not there.
    SchemaNotFound,
    /// A server failed, or its reply could not be read.
    ServerError,
    /// A server could not be connected to.
    ServerUnreachable,
    /// The table was dropped while the statement ran.
    TableDropped,
    /// A folder holds no table.
    TableNotFound,
    /// A catalog knows the table, but it has no log yet.
    TableNotInitialized,
    /// Files show no columns.
    UnableToInferSchema,
    /// A worker went after some of its rows had been taken.
    WorkerLost,
}

impl From<Condition> for &'static str {
    fn from(condition: Condition) -> Self {
        match condition {
            Condition::Cancelled => "STATEMENT_CANCELLED",
            Condition::ConcurrentWrite => "CONCURRENT_WRITE",
            Condition::ExtraColumns => "INCOMPATIBLE_DATA_FOR_TABLE.EXTRA_COLUMNS",
            Condition::FunctionNotFound => "UNRESOLVED_ROUTINE",
            Condition::ManagedTable => "UNSUPPORTED_FEATURE.MANAGED_TABLE",
            Condition::OutputClosed => "OUTPUT_CLOSED",
            Condition::PathNotFound => "PATH_NOT_FOUND",
            Condition::PermissionDenied => "PERMISSION_DENIED",
            Condition::SchemaNotFound => "SCHEMA_NOT_FOUND",
            Condition::ServerError => "SERVER_ERROR",
            Condition::ServerUnreachable => "SERVER_UNREACHABLE",
            Condition::TableDropped => "TABLE_DROPPED",
            Condition::TableNotFound => "DELTA_TABLE_NOT_FOUND",
            Condition::TableNotInitialized => "DELTA_TABLE_NOT_INITIALIZED",
            Condition::UnableToInferSchema => "UNABLE_TO_INFER_SCHEMA",
            Condition::WorkerLost => "WORKER_LOST",
        }
    }
}
