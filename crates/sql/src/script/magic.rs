//! The cells of a notebook that start with a command such as `%run`.

use inlet_error::{Error, Result};
use inlet_plan::{Pairs, Script, SqlText, Statement};

use crate::expand::expand_text;
use crate::lexical::quoted;
use crate::{Bindings, quote_string};

/// What starts each line of such a cell, in a notebook that was exported as SQL.
const PREFIX: &str = "-- MAGIC";

/// Whether `text` starts with such a cell. One of Markdown is only a comment.
pub(super) fn starts_cell(text: &str) -> bool {
    text.strip_prefix(PREFIX).and_then(|cell| cell.strip_prefix(" %")).is_some_and(|cell| !cell.starts_with("md"))
}

/// The length of the lines with the prefix that `text` starts with.
pub(super) fn length(text: &str) -> usize {
    text.split_inclusive('\n').take_while(|line| line.starts_with(PREFIX)).map(str::len).sum()
}

/// The length of the cell of Markdown that `text` starts with, if it does. Its lines may look like other cells.
pub(super) fn markdown_length(text: &str) -> Option<usize> {
    text.strip_prefix(PREFIX)?.starts_with(" %md").then(|| length(text))
}

pub(super) fn parse(text: &str, origin: (u64, u64), bindings: &dyn Bindings) -> Result<Statement> {
    let lines: Vec<_> = text.lines().map(|line| line.strip_prefix(PREFIX).unwrap_or(line)).collect();
    let cell = lines.join("\n");
    let (command, rest) = first_word(&cell);
    let script = match (command, first_word(rest)) {
        ("%sql", _) => Script::Cell(SqlText { text: rest.to_owned(), origin }),
        ("%run", (path, rest)) if !path.is_empty() => {
            Script::Run { path: path.to_owned(), parameters: parameters(rest, bindings)? }
        }
        ("%fs", ("ls", rest))
            if let (path, rest) = first_word(rest)
                && rest.trim().is_empty() =>
        {
            return crate::parse_statement(&format!("LIST {}", quote_string(&expand_text(path, bindings)?)));
        }
        ("%fs", _) => return Err(Error::unsupported("A notebook's %fs cell other than `%fs ls path`")),
        _ => return Err(Error::unsupported(format!("The notebook's {command} cell"))),
    };
    Ok(Statement::Script(Box::new(script)))
}

/// The first word, without any quotes around it, and what follows it.
fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    match quoted(text).filter(|_| text.starts_with(['"', '\''])) {
        Some(length) => (&text[1..length - 1], &text[length..]),
        None => text.split_at(text.find(char::is_whitespace).unwrap_or(text.len())),
    }
}

/// `$name="value" ...`.
fn parameters(mut text: &str, bindings: &dyn Bindings) -> Result<Pairs> {
    let mut parameters = Vec::new();
    while !text.trim().is_empty() {
        let Some((name, rest)) = text.trim_start().strip_prefix('$').and_then(|rest| rest.split_once('=')) else {
            return Err(Error::request("PARSE_SYNTAX_ERROR", "After its path, %run takes only $name=\"value\"."));
        };
        let (value, rest) = first_word(rest);
        parameters.push((name.trim().to_owned(), expand_text(value, bindings)?));
        text = rest;
    }
    Ok(parameters)
}
