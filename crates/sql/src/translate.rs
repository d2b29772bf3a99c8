//! Turns `sqlparser`'s trees into the plan's.

mod call;
mod column_name;
mod data_type;
mod expr;
mod literal;

use std::sync::Arc;

use inlet_error::{Error, Result};
use inlet_plan::{Name, Position, Relation};
use sqlparser::ast::{Ident, ObjectName};
use sqlparser::tokenizer::Span;

pub use self::column_name::is_cast_function;
pub(crate) use self::column_name::output_name;
pub(crate) use self::data_type::{data_type, inner_type};

/// Queries that have been parsed, each with the place of its opening bracket.
pub(crate) type Subqueries = Vec<(Span, Arc<Relation>)>;

/// Translates the parts of one statement.
#[derive(Clone, Copy)]
pub(crate) struct Translator<'a> {
    /// Where the statement starts in the user's script. A position within stored text would mislead, so that has none.
    pub origin: Option<(u64, u64)>,
    /// Those that the markers in an expression stand for.
    pub subqueries: &'a [(Span, Arc<Relation>)],
}

impl Translator<'_> {
    pub fn new(origin: Option<(u64, u64)>) -> Self {
        Self { origin, subqueries: &[] }
    }

    pub fn position(self, span: Span) -> Option<Position> {
        let (first_line, first_column) = self.origin?;
        match span.start.line {
            0 => None,
            1 => Some(Position { line: first_line, column: first_column + span.start.column - 1 }),
            line => Some(Position { line: first_line + line - 1, column: span.start.column }),
        }
    }
}

fn refuse_if(is_present: bool, clause: &str) -> Result<()> {
    if is_present { Err(Error::unsupported(clause)) } else { Ok(()) }
}

fn names<'a>(parts: impl IntoIterator<Item = &'a Ident>) -> Vec<String> {
    parts.into_iter().map(|part| part.value.clone()).collect()
}

fn object_name(name: &ObjectName) -> Name {
    Name(names(name.0.iter().filter_map(|part| part.as_ident())))
}

fn function_name(name: &ObjectName) -> String {
    object_name(name).0.join(".").to_lowercase()
}
