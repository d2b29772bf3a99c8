//! The types, values and tables that statements are about. All tables have the same column names.

use inlet::datafusion::arrow::datatypes::{Field, Schema};

use crate::expressions::Generator;

/// A Delta or Iceberg table with the rows of `t1`.
pub const STORED: &str = "stored";
/// The table that statements change. It starts with the rows of `t0`.
pub const TARGET: &str = "target";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Int,
    Text,
    Boolean,
    Decimal,
    Double,
    Date,
    Array,
    Struct,
}

/// `k` is never NULL.
pub const COLUMNS: [(&str, Type); 10] = [
    ("k", Type::Int),
    ("a", Type::Int),
    ("b", Type::Int),
    ("s", Type::Text),
    ("f", Type::Boolean),
    ("m", Type::Decimal),
    ("x", Type::Double),
    ("d", Type::Date),
    ("l", Type::Array),
    ("r", Type::Struct),
];

impl Type {
    pub fn sql(self) -> &'static str {
        match self {
            Self::Int => "INT",
            Self::Text => "STRING",
            Self::Boolean => "BOOLEAN",
            Self::Decimal => "DECIMAL(9, 2)",
            Self::Double => "DOUBLE",
            Self::Date => "DATE",
            Self::Array => "ARRAY<INT>",
            Self::Struct => "STRUCT<p: INT, q: STRING>",
        }
    }

    /// Few, so that many are equal. The doubles add up exactly, in any order.
    pub fn values(self) -> &'static [&'static str] {
        match self {
            Self::Int => &["(-1)", "0", "1", "1", "2", "3"],
            Self::Text => &["'a'", "'b'", "'ab'", "'B'", "''"],
            Self::Boolean => &["true", "false"],
            Self::Decimal => &["(-1.50)", "0.00", "1.00", "1.25"],
            Self::Double => &["0D", "1D", "1.5D", "double('NaN')"],
            Self::Date => &["DATE '2024-01-31'", "DATE '2024-02-01'", "DATE '2025-01-01'"],
            Self::Array => &["array(1)", "array(1, 2)", "array(NULL, 1)", "array(1, NULL)", "slice(array(1), 1, 0)"],
            Self::Struct => &[
                "named_struct('p', 1, 'q', 'a')",
                "named_struct('p', 1, 'q', string(NULL))",
                "named_struct('p', int(NULL), 'q', 'b')",
                "named_struct('p', 2, 'q', 'a')",
            ],
        }
    }
}

pub struct Table {
    pub name: &'static str,
    pub query: String,
}

impl Table {
    /// That of the query's rows, with only `k` declared `NOT NULL`.
    pub fn schema(&self, of_rows: &Schema) -> Schema {
        let field = |own: &Field| Field::new(own.name(), own.data_type().clone(), own.name() != "k");
        Schema::new(of_rows.fields().iter().map(|own| field(own)).collect::<Vec<_>>())
    }
}

impl Generator {
    pub fn tables(&mut self) -> Vec<Table> {
        [("t0", 8), ("t1", 6), ("t2", 4), ("t3", 0)].map(|(name, rows)| Table { name, query: self.rows(rows) }).into()
    }

    fn rows(&mut self, count: usize) -> String {
        let rows: Vec<_> = (0..count.max(1)).map(|_| self.row()).collect();
        let names = COLUMNS.map(|(name, _)| name).join(", ");
        format!("SELECT * FROM VALUES {} AS t({names}) LIMIT {count}", rows.join(", "))
    }

    fn row(&mut self) -> String {
        let cell = |(name, of): (&str, Type)| {
            let value = if name != "k" && self.chance(25) { "NULL" } else { self.pick(of.values()) };
            format!("CAST({value} AS {})", of.sql())
        };
        format!("({})", COLUMNS.map(cell).join(", "))
    }
}
