//! The statements that change what an object is called, has or says.

use crate::{Column, DataType, Name, ObjectKind, Pairs};

/// `ALTER`, `COMMENT ON`, `SET TAG` or `UNSET TAG`.
#[derive(Clone)]
pub struct Alter {
    /// What it changes.
    pub kind: ObjectKind,
    /// Its name.
    pub name: Name,
    /// The change.
    pub change: Alteration,
}

/// A change to an object.
#[derive(Clone)]
pub enum Alteration {
    /// `RENAME TO`.
    Rename(Name),
    /// A new comment, or none.
    Comment(Option<String>),
    /// A change of tags.
    Tags {
        /// The column that has them, if not the object itself.
        column: Option<String>,
        /// Each key, with its value unless it is to go.
        tags: Vec<(String, Option<String>)>,
        /// Whether a key that it already has is an error.
        must_be_new: bool,
    },
    /// `ADD COLUMNS`.
    AddColumns(Vec<(Column, Option<Placement>)>),
    /// `DROP COLUMNS`.
    DropColumns {
        /// The columns.
        names: Vec<String>,
        /// `IF EXISTS`.
        if_exists: bool,
    },
    /// `ALTER COLUMN` or `RENAME COLUMN`, with each column's name.
    Columns(Vec<(String, ColumnChange)>),
    /// `ADD CONSTRAINT`, with its name and SQL.
    AddCheck(String, String),
    /// `DROP CONSTRAINT`.
    DropCheck {
        /// The constraint.
        name: String,
        /// `IF EXISTS`.
        if_exists: bool,
    },
    /// `SET TBLPROPERTIES`.
    SetProperties(Pairs),
    /// `UNSET TBLPROPERTIES`.
    UnsetProperties(Vec<String>),
}

/// A change to one column.
#[derive(Clone)]
pub enum ColumnChange {
    /// A new name.
    Rename(String),
    /// A new comment, or none.
    Comment(Option<String>),
    /// `DROP NOT NULL` if true, and else `SET NOT NULL`.
    Nullable(bool),
    /// The SQL of a new default, or none.
    Default(Option<String>),
    /// `TYPE`.
    Type(DataType),
    /// A new place.
    Move(Placement),
}

/// Where a column goes.
#[derive(Clone)]
pub enum Placement {
    /// `FIRST`.
    First,
    /// `AFTER`.
    After(String),
}
