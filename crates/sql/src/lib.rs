//! Databricks' SQL dialect and the statements that inlet runs.
//!
//! [`split`] cuts a script into [`Piece`]s and [`Piece::parse`] turns one into a [`Statement`]. Queries and expressions
//! are `sqlparser`'s syntax trees; the statements around them have their own types, since `sqlparser` does not know
//! Databricks' forms of them.

mod depth;
mod dialect;
mod expand;
mod lexical;
mod parse;
mod references;
mod script;
mod statement;
mod streams;
mod substitute;
mod tokens;

pub use depth::{USUAL_DEPTH, too_deep};
pub use expand::Substitution;
pub use parse::{
    parse_columns, parse_expression, parse_hints, parse_name, parse_query, parse_select_item, parse_statement,
    parse_type,
};
pub use references::{columns_read, tables_read};
pub use script::{Piece, is_complete, split};
pub use statement::*;
pub use streams::without_stream;
pub use substitute::Bindings;
pub use tokens::{quote_name, quote_string};
