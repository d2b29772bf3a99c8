//! A table's shape, in terms that every format shares.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Field};
use inlet_values::{canonical, same_name};

/// The metadata key that marks the [field](Column::field) of a CHAR column.
pub const PADDED: &str = "inlet.padded";

/// A table's columns and properties.
#[derive(Debug, Clone, Default)]
pub struct Definition {
    /// The columns. A placeholder table has none.
    pub columns: Vec<Column>,
    /// The names of the partition columns.
    pub partitioned_by: Vec<String>,
    /// The names of the columns by which a new table's rows should be clustered.
    pub clustered_by: Vec<String>,
    /// Named SQL conditions that every row must meet.
    pub checks: Vec<(String, String)>,
    /// The comment.
    pub comment: Option<String>,
    /// The table properties.
    pub properties: BTreeMap<String, String>,
}

impl Definition {
    /// The position of the column of this name, in any letter case.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| same_name(&column.name, name))
    }
}

/// One column of a table.
#[derive(Debug, Clone)]
pub struct Column {
    /// The name, as spelt.
    pub name: String,
    /// The type.
    pub data_type: DataType,
    /// False for `NOT NULL`.
    pub nullable: bool,
    /// The comment.
    pub comment: Option<String>,
    /// The type as declared, if that says more: `varchar(10)`, `array<char(2)>`.
    pub bounded_type: Option<String>,
    /// The SQL of its default value.
    pub default: Option<String>,
    /// The SQL that computes it from other columns.
    pub generated: Option<String>,
    /// How it counts, if it is an identity column.
    pub identity: Option<Identity>,
}

impl Column {
    /// A nullable column and nothing more.
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        Self {
            name: name.into(),
            data_type,
            nullable: true,
            comment: None,
            bounded_type: None,
            default: None,
            generated: None,
            identity: None,
        }
    }

    /// The column as queries see it.
    pub fn field(&self) -> Field {
        let is_padded = self.bounded_type.as_ref().is_some_and(|declared| declared.starts_with("char("));
        Field::new(&self.name, canonical(&self.data_type), true)
            .with_metadata(is_padded.then(|| (PADDED.to_owned(), String::new())).into_iter().collect())
    }
}

/// `GENERATED ... AS IDENTITY`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Identity {
    /// The first value.
    pub start: i64,
    /// The distance between values. Never zero.
    pub step: i64,
    /// `BY DEFAULT` rather than `ALWAYS`.
    pub allows_explicit: bool,
    /// The last value generated.
    pub last: Option<i64>,
}
