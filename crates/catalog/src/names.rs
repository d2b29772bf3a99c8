//! The names of what a catalog holds.

use std::fmt;

use inlet_error::{Condition, Error, Kind};

/// A catalog, or a schema within one. Names are in lower case, unless the catalog [keeps their
/// case](crate::Catalog::keeps_case).
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Namespace {
    /// A catalog.
    Catalog(String),
    /// A catalog and a schema in it.
    Schema(String, String),
}

impl Namespace {
    /// The name of the catalog that it is, or is in.
    pub fn catalog(&self) -> &str {
        let (Self::Catalog(catalog) | Self::Schema(catalog, _)) = self;
        catalog
    }

    /// The error for using this namespace when there is none.
    pub fn not_found(&self) -> Error {
        let class = match self {
            Self::Catalog(_) => "NO_SUCH_CATALOG_EXCEPTION",
            Self::Schema(..) => "SCHEMA_NOT_FOUND",
        };
        Error::request(class, format!("The {self} does not exist, or you have no permission to see it."))
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Catalog(catalog) => write!(f, "catalog `{catalog}`"),
            Self::Schema(catalog, schema) => write!(f, "schema `{catalog}`.`{schema}`"),
        }
    }
}

/// A table's full name, in the letter case of a [`Namespace`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableName {
    /// Its catalog.
    pub catalog: String,
    /// Its schema.
    pub schema: String,
    /// Its own name.
    pub table: String,
}

impl TableName {
    /// Its three parts.
    pub fn parts(&self) -> [&str; 3] {
        [&self.catalog, &self.schema, &self.table]
    }

    /// The same in lower case, for comparing with names that are in no catalog yet.
    #[must_use]
    pub fn folded(&self) -> Self {
        let [catalog, schema, table] = self.parts().map(str::to_lowercase);
        Self { catalog, schema, table }
    }

    /// The error for a new table that lost a race for this name. Its statement can be planned again.
    pub fn taken_meanwhile(&self) -> Error {
        Error::new(
            Kind::Transient,
            Condition::ConcurrentWrite,
            format!("Another writer created {self} meanwhile. Run the statement again."),
        )
    }

    /// The schema that holds the table.
    pub fn namespace(&self) -> Namespace {
        Namespace::Schema(self.catalog.clone(), self.schema.clone())
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.catalog, self.schema, self.table)
    }
}

/// Anything that can have a comment and tags.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Securable {
    /// A catalog or schema.
    Namespace(Namespace),
    /// A table or view.
    Table(TableName),
    /// A column, by its name in lower case.
    Column(TableName, String),
    /// A volume.
    Volume(TableName),
}

impl Securable {
    /// `catalog`, `schema`, `table`, `column` or `volume`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Namespace(Namespace::Catalog(_)) => "catalog",
            Self::Namespace(Namespace::Schema(..)) => "schema",
            Self::Table(_) => "table",
            Self::Column(..) => "column",
            Self::Volume(_) => "volume",
        }
    }

    /// The parts of its name, the catalog's first.
    pub fn parts(&self) -> Vec<&str> {
        match self {
            Self::Namespace(Namespace::Catalog(catalog)) => vec![catalog],
            Self::Namespace(Namespace::Schema(catalog, schema)) => vec![catalog, schema],
            Self::Table(name) | Self::Volume(name) => name.parts().into(),
            Self::Column(table, column) => [&table.parts()[..], &[column]].concat(),
        }
    }

    /// The name of its catalog.
    pub fn catalog(&self) -> &str {
        self.parts()[0]
    }
}

impl fmt::Display for Securable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.parts().join("."))
    }
}
