//! Cuts a script into statements.
//!
//! This cannot be left to the tokenizer: the value of `SET key = value` is free text that ends with its line, and may
//! hold an unmatched quote.

use inlet_error::{Error, Result};
use inlet_plan::{Statement, Substitution};

use crate::Bindings;
use crate::expand::{as_fragment, expand_text};
use crate::lexical::{comment, quoted, region};

/// What separates the cells of a notebook that was exported as SQL.
const CELL_SEPARATOR: &str = "-- COMMAND ----------";
/// What starts each line of a cell in another language.
const MAGIC: &str = "-- MAGIC %";

/// The text of one statement, and where it starts in its script.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    /// The statement, without leading comments or its closing semicolon.
    pub text: &'a str,
    /// The line and column of its first character.
    pub origin: (u64, u64),
    terminated: bool,
}

impl Piece<'_> {
    /// Parses the statement. A syntax error gives its line and column in the script.
    pub fn parse(&self, bindings: &dyn Bindings) -> Result<Statement> {
        if let Some(cell) = self.text.strip_prefix(MAGIC) {
            return Err(Error::unsupported(format!(
                "The notebook's %{} cell",
                cell.split_whitespace().next().unwrap_or_default()
            )));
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
    let mut line = 1;
    let mut column = 1;
    loop {
        start += leading_trivia(&script[start..]);
        let rest = &script[start..];
        if rest.is_empty() {
            return pieces;
        }
        for ch in script[counted..start].chars() {
            (line, column) = if ch == '\n' { (line + 1, 1) } else { (line, column + 1) };
        }
        counted = start;
        let (length, terminated) = match assignment(rest) {
            Some(set) => (set.length, true),
            None => semicolon(rest).map_or((rest.len(), false), |at| (at, true)),
        };
        pieces.push(Piece { text: &rest[..length], origin: (line, column), terminated });
        start += length;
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
        let is_code = rest.strip_prefix(MAGIC).is_some_and(|cell| !cell.starts_with("md"));
        match comment(rest).filter(|_| !is_code) {
            Some(length) => rest = &rest[length..],
            None => return text.len() - rest.len(),
        }
    }
}

/// Where the statement that `text` starts with ends.
fn semicolon(text: &str) -> Option<usize> {
    let mut at = 0;
    while !(text[at..].starts_with(';') || at > 0 && text[at..].starts_with(CELL_SEPARATOR)) {
        at += region(text, at)?.1;
    }
    Some(at)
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
