//! The cells of a notebook that start with a command such as `%run`.

use inlet_error::{Error, Result};
use inlet_plan::{FileOperation, Pairs, Script, SqlText, Statement};

use crate::Bindings;
use crate::expand::expand_text;
use crate::lexical::quoted;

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
        ("%fs", (operation, rest)) => return file_statement(operation, rest, bindings),
        ("%python", _) => return Err(Error::unsupported("A notebook's %python cell, but for `inlet run`,")),
        _ => return Err(Error::unsupported(format!("The notebook's {command} cell"))),
    };
    Ok(Statement::Script(Box::new(script)))
}

/// `%fs`.
fn file_statement(operation: &str, mut text: &str, bindings: &dyn Bindings) -> Result<Statement> {
    let mut flags = Vec::new();
    let mut words = Vec::new();
    while !text.trim().is_empty() {
        let (word, rest) = first_word(text);
        if text.trim_start().starts_with('-') {
            flags.push(word);
        } else {
            words.push(expand_text(word, bindings)?);
        }
        text = rest;
    }
    let has_flag = !flags.is_empty();
    let is_known = |short: &str, long: &str| flags.iter().all(|flag| [short, long].contains(flag));
    Ok(Statement::Files(match (operation, &words[..]) {
        ("ls", [path]) if !has_flag => return Ok(Statement::List(path.clone(), None)),
        ("head", [path]) if !has_flag => FileOperation::Head { path: path.clone(), most_bytes: 65_536 },
        ("mkdirs", [path]) if !has_flag => FileOperation::MakeFolder(path.clone()),
        ("put", [path, text]) if is_known("-f", "--overwrite=true") => {
            FileOperation::Put { path: path.clone(), text: text.clone(), overwrites: has_flag }
        }
        ("rm", [path]) if is_known("-r", "--recurse=true") => {
            FileOperation::Remove { path: path.clone(), is_recursive: has_flag }
        }
        ("cp" | "mv", [source, destination]) if is_known("-r", "--recurse=true") => FileOperation::Copy {
            source: source.clone(),
            destination: destination.clone(),
            is_recursive: has_flag,
            moves: operation == "mv",
        },
        _ => {
            return Err(Error::unsupported("A %fs cell other than ls, head, put, mkdirs, rm, cp or mv with its paths"));
        }
    }))
}

/// The notebook that a cell runs, as that names it, if it is a `%run`.
pub fn included_notebook(cell: &str) -> Option<&str> {
    let (command, rest) = first_word(cell);
    (command == "%run").then(|| first_word(rest).0)
}

/// A cell that starts with a command, as a script has it.
pub fn as_script(cell: &str) -> String {
    cell.trim().lines().map(|line| format!("{PREFIX} {line}\n")).collect()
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
