//! The statements that change what an object is called, has or says.

use crate::{Column, DataType, Key, Name, ObjectKind, Pairs, Remark};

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
    AddColumns(Vec<NewColumn>),
    /// `DROP COLUMNS`.
    DropColumns {
        /// The columns, or fields within them.
        names: Vec<Name>,
        /// `IF EXISTS`.
        if_exists: bool,
    },
    /// `ALTER COLUMN` or `RENAME COLUMN`, with the name of each column or field.
    Columns(Vec<(Name, ColumnChange)>),
    /// `SYNC IDENTITY` of a column.
    SyncIdentity(String),
    /// `CLUSTER BY`. `NONE` has no columns.
    ClusterBy(Vec<String>),
    /// `ADD CONSTRAINT`, with its name and SQL.
    AddCheck(String, String),
    /// `ADD PRIMARY KEY` or `FOREIGN KEY`.
    AddKey(Key),
    /// `DROP PRIMARY KEY` or `FOREIGN KEY`.
    DropKey {
        /// The columns of a foreign key. The primary key needs none.
        columns: Vec<String>,
        /// `IF EXISTS`.
        if_exists: bool,
    },
    /// Each clause that is only kept, with its text unless it is to go.
    Remarks(Vec<(Remark, Option<String>)>),
    /// `DROP BLOOMFILTER INDEX` of every column.
    DropBloomFilters,
    /// `OWNER TO`.
    Owner(String),
    /// The SQL of a view's new query.
    Query(String),
    /// `DROP CONSTRAINT`.
    DropConstraint {
        /// The constraint.
        name: String,
        /// `IF EXISTS`.
        if_exists: bool,
    },
    /// `SET TBLPROPERTIES` or `DBPROPERTIES`.
    SetProperties(Pairs),
    /// `UNSET TBLPROPERTIES` or `DBPROPERTIES`.
    UnsetProperties(Vec<String>),
}

/// A column or field that is added.
#[derive(Clone)]
pub struct NewColumn {
    /// The names that lead to the struct that gets it. A column has none.
    pub within: Vec<String>,
    /// Its definition.
    pub column: Column,
    /// Where it goes, if not last.
    pub placement: Option<Placement>,
}

/// A change to one column or field.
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
