//! Turns `sqlparser`'s trees into the plan's.

mod call;
mod column_name;
mod data_type;
mod expr;
mod from;
mod literal;
mod query;

use inlet_error::{Error, Result};
use inlet_plan::{Name, Position};
use sqlparser::ast::{Ident, ObjectName};
use sqlparser::tokenizer::Span;

pub(crate) use self::data_type::data_type;

/// Translates the parts of one statement.
#[derive(Clone, Copy)]
pub(crate) struct Translator {
    /// Where the statement starts in the user's script. A position within stored text would mislead, so that has none.
    pub origin: Option<(u64, u64)>,
}

impl Translator {
    fn position(self, span: Span) -> Option<Position> {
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
