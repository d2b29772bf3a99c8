//! Cuts a script into statements.
//!
//! This cannot be left to the tokenizer: the value of `SET key = value` is free text that ends with its line, and may
//! hold an unmatched quote.

mod block;
mod magic;
mod scanner;

use inlet_error::Result;
use inlet_plan::{Script, SqlText, Statement, Substitution};

use self::block::Length;
pub use self::magic::{as_script, included_notebook};
use self::scanner::place_after;
use crate::Bindings;
use crate::expand::{as_fragment, expand_text};
use crate::lexical::{comment, quoted, semicolon};

/// The text of one statement, and where it starts in its script.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    /// The statement, without leading comments or its closing semicolon.
    pub text: &'a str,
    /// The line and column of its first character.
    pub origin: (u64, u64),
    terminated: bool,
}

impl<'a> From<&'a SqlText> for Piece<'a> {
    fn from(statement: &'a SqlText) -> Self {
        Self { text: &statement.text, origin: statement.origin, terminated: true }
    }
}

impl Piece<'_> {
    /// Parses the statement. A syntax error gives its line and column in the script.
    pub fn parse(&self, bindings: &dyn Bindings) -> Result<Statement> {
        let (line, column) = self.origin;
        if magic::starts_cell(self.text) {
            return magic::parse(self.text, self.origin, bindings).map_err(|error| error.at(line, column));
        } else if block::starts_block(self.text) {
            return Ok(Statement::Script(Box::new(Script::Block(block::parse(self.text, self.origin)?))));
        }
        match assignment(self.text) {
            Some(set) => {
                let value =
                    Substitution { text: expand_text(set.value, bindings)?, sql: as_fragment(set.written, bindings) };
                Ok(Statement::Set { key: expand_text(set.key, bindings)?, value })
            }
            None => crate::parse::statement(self, bindings),
        }
    }
}

/// The statements of a script, in order. Empty ones are left out.
pub fn split(script: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut counted = 0;
    let mut origin = (1, 1);
    loop {
        start += leading_trivia(&script[start..]);
        let rest = &script[start..];
        if rest.is_empty() {
            return pieces;
        }
        origin = place_after(&script[counted..start], origin);
        counted = start;
        let (length, terminated) = extent(rest);
        pieces.push(Piece { text: &rest[..length], origin, terminated });
        start += length;
    }
}

/// The length of the statement that `text` starts with, and whether it is finished.
fn extent(text: &str) -> (usize, bool) {
    if magic::starts_cell(text) {
        (magic::length(text), true)
    } else if block::starts_block(text) {
        // No part of a faulty block may run as a statement of its own.
        match block::length(text) {
            Length::Whole(length) => semicolon(&text[length..]).map_or((text.len(), false), |at| (length + at, true)),
            Length::CutShort => (text.len(), false),
            Length::Faulty => (text.len(), text.trim_end().to_ascii_uppercase().ends_with("END;")),
        }
    } else if let Some(set) = assignment(text) {
        (set.length, true)
    } else {
        semicolon(text).map_or((text.len(), false), |at| (at, true))
    }
}

/// Whether the script's last statement is finished, so that a shell need not wait for more lines.
pub fn is_complete(script: &str) -> bool {
    split(script).last().is_none_or(|piece| piece.terminated)
}

/// The length of the blanks, semicolons and comments that `text` starts with.
fn leading_trivia(text: &str) -> usize {
    let mut rest = text;
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == ';' || c == '\u{feff}');
        // A cell of code must not pass for a comment.
        let is_code = magic::starts_cell(rest);
        match magic::markdown_length(rest).or_else(|| comment(rest)).filter(|_| !is_code) {
            Some(length) => rest = &rest[length..],
            None => return text.len() - rest.len(),
        }
    }
}

struct Assignment<'a> {
    key: &'a str,
    value: &'a str,
    /// The value with its quotes, if it has any.
    written: &'a str,
    length: usize,
}

/// Reads `SET key = value` from the start of `text`.
fn assignment(text: &str) -> Option<Assignment<'_>> {
    let rest =
        text.get(3..).filter(|rest| text[..3].eq_ignore_ascii_case("set") && rest.starts_with(char::is_whitespace))?;
    let rest = rest.trim_start();
    let key_length = rest.find(|c: char| c.is_whitespace() || c == '=' || c == ';')?;
    let key = rest[..key_length].trim_matches(['`', '\'', '"']);
    let rest = rest[key_length..].trim_start().strip_prefix('=')?.trim_start_matches([' ', '\t']);
    let start = text.len() - rest.len();
    let ends_statement = |after: &str| {
        let after = after.trim_start_matches([' ', '\t']);
        after.is_empty() || after.starts_with([';', '\r', '\n']) || after.starts_with("--")
    };
    if rest.starts_with(['\'', '"', '`'])
        && let Some(length) = quoted(rest).filter(|&length| ends_statement(&rest[length..]))
    {
        return Some(Assignment { key, value: &rest[1..length - 1], written: &rest[..length], length: start + length });
    }
    let length = rest.find([';', '\n']).unwrap_or(rest.len());
    let value = rest[..length].trim();
    Some(Assignment { key, value, written: value, length: start + length })
}
