//! A function that is defined in SQL.

use serde::{Deserialize, Serialize};

/// A SQL function. Its types and expressions are SQL.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FunctionEntry {
    /// Its parameters.
    pub parameters: Vec<ParameterEntry>,
    /// Whether it gives rows, rather than a value.
    pub is_table: bool,
    /// The columns of those rows, or one without a name for that value.
    pub results: Vec<ResultEntry>,
    /// The query of a table function, and else an expression.
    pub body: String,
    /// Its comment.
    pub comment: Option<String>,
    /// Whether the same arguments give the same result.
    pub is_deterministic: bool,
    /// Whether it reads a table or files.
    pub reads_data: bool,
    /// The catalog in which the body's names are looked up.
    pub catalog: String,
    /// Likewise the schema.
    pub schema: String,
    /// The time zone in which the body is computed.
    pub time_zone: String,
}

/// A parameter of a SQL function.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ParameterEntry {
    /// Its name, as spelt.
    pub name: String,
    /// Its type.
    pub data_type: String,
    /// Its value in a call that gives none.
    pub default: Option<String>,
    /// Its comment.
    pub comment: Option<String>,
}

/// The value of a SQL function, or one of its columns.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ResultEntry {
    /// The column's name.
    pub name: String,
    /// The type that the body's value is cast to. With none, it stays as it is.
    pub data_type: Option<String>,
    /// The column's comment.
    pub comment: Option<String>,
}
