//! A table's definition, in terms that every format shares.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Field};
use inlet_error::{Error, Result};
use inlet_values::{canonical, same_name};

use crate::FieldNote;

/// The metadata key that marks the [field](Column::field) of a CHAR column.
pub const PADDED: &str = "inlet.padded";

/// A table's columns and properties.
#[derive(Debug, Clone, Default)]
pub struct Definition {
    /// The columns. A placeholder table has none.
    pub columns: Vec<Column>,
    /// What its files are partitioned by.
    pub partitioned_by: Vec<Partitioning>,
    /// The names of the columns by which a new table's rows should be clustered. That of a field has dots.
    pub clustered_by: Vec<String>,
    /// Named SQL conditions that every row must meet.
    pub checks: Vec<(String, String)>,
    /// The comment.
    pub comment: Option<String>,
    /// The table properties.
    pub properties: BTreeMap<String, String>,
}

impl Definition {
    /// Refuses to read the `table` if it is only a placeholder.
    pub fn check_has_columns(&self, table: impl std::fmt::Display) -> Result<()> {
        let message = || {
            format!(
                "The table {table} has no columns yet. COPY INTO with COPY_OPTIONS ('mergeSchema' = 'true') gives it some."
            )
        };
        if self.columns.is_empty() {
            Err(Error::request("DELTA_READ_TABLE_WITHOUT_COLUMNS", message()))
        } else {
            Ok(())
        }
    }

    /// What it is partitioned by, as text.
    pub fn partition_names(&self) -> Vec<String> {
        self.partitioned_by.iter().map(|partitioning| partitioning.sql(&partitioning.column)).collect()
    }

    /// The position of the column of this name, in any letter case.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| same_name(&column.name, name))
    }

    /// The names, as declared, that lead to a column or to a field of a struct such as `address.city`, and its type.
    pub fn field_path(&self, name: &str) -> Option<(Vec<String>, &DataType)> {
        let mut names = if self.position(name).is_some() { vec![name] } else { name.split('.').collect() }.into_iter();
        let column = &self.columns[self.position(names.next()?)?];
        names.try_fold((vec![column.name.clone()], &column.data_type), |(mut path, data_type), name| {
            let DataType::Struct(fields) = data_type else { return None };
            let field = fields.iter().find(|field| same_name(field.name(), name))?;
            path.push(field.name().clone());
            Some((path, field.data_type()))
        })
    }
}

/// A column that a table is partitioned by, or a function of one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Partitioning {
    /// The column's name.
    pub column: String,
    /// The function's name, such as `bucket` or `day`, and any number that it takes.
    pub transform: Option<(String, Option<u32>)>,
}

impl Partitioning {
    /// By the column's own value.
    pub fn by(column: impl Into<String>) -> Self {
        Self { column: column.into(), transform: None }
    }

    /// Its SQL, with `column` for the column.
    pub fn sql(&self, column: &str) -> String {
        match &self.transform {
            None => column.to_owned(),
            Some((name, None)) => format!("{name}({column})"),
            Some((name, Some(number))) => format!("{name}({number}, {column})"),
        }
    }
}

/// One column of a table.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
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
    /// Those of the fields within it that have any.
    pub field_notes: Vec<FieldNote>,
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
            field_notes: Vec::new(),
        }
    }

    /// That of the field at a path. It may be blank.
    pub fn field_note(&self, path: &[String]) -> FieldNote {
        let found = self.field_notes.iter().find(|note| note.path == path);
        found.cloned().unwrap_or_else(|| FieldNote { path: path.to_vec(), ..FieldNote::default() })
    }

    /// The column as queries see it.
    pub fn field(&self) -> Field {
        let is_padded = self.bounded_type.as_ref().is_some_and(|declared| declared.starts_with("char("));
        Field::new(&self.name, canonical(&self.data_type), true)
            .with_metadata(is_padded.then(|| (PADDED.to_owned(), String::new())).into_iter().collect())
    }
}

/// `GENERATED ... AS IDENTITY`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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
