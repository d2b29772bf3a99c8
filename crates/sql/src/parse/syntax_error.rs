//! Points a syntax error at its place.

use inlet_error::Error;
use sqlparser::parser::ParserError;

use super::cursor::Failure;

/// How many characters of a long line are shown on each side of the error.
const CONTEXT: usize = 60;

pub(super) fn describe(
    failure: Failure,
    text: &str,
    is_secret: bool,
    (first_line, first_column): (u64, u64),
    max_depth: usize,
) -> Error {
    let message = match failure {
        Failure::Refused(error) => return error,
        Failure::Syntax(ParserError::RecursionLimitExceeded) => return crate::too_deep(max_depth),
        Failure::Syntax(ParserError::ParserError(message) | ParserError::TokenizerError(message)) => message,
    };
    let end = || {
        (text.trim_end().lines().count().max(1), text.trim_end().lines().last().map_or(0, |l| l.chars().count()) + 1)
    };
    let (message, (line, column)) = split_place(&message).unwrap_or_else(|| (&message, end()));
    let place = format!(
        "Syntax error at line {}, column {}",
        first_line as usize + line - 1,
        if line == 1 { first_column as usize + column - 1 } else { column }
    );
    if is_secret {
        let expectation = message.split_once(", found").map_or(String::new(), |(expected, _)| format!(": {expected}"));
        return Error::request(
            "PARSE_SYNTAX_ERROR",
            format!("{place}{expectation}. The text may hold a secret, so it is not shown."),
        );
    }
    let skipped = column.saturating_sub(CONTEXT + 1);
    let source = text.lines().nth(line - 1).unwrap_or_default().replace('\t', " ");
    let shown: String = source.chars().skip(skipped).take(2 * CONTEXT).collect();
    let caret = " ".repeat(column - 1 - skipped);
    Error::request("PARSE_SYNTAX_ERROR", format!("{place}: {message}\n  {shown}\n  {caret}^"))
}

/// `sqlparser` gives the place only as the end of its message.
fn split_place(message: &str) -> Option<(&str, (usize, usize))> {
    let (message, place) = message.rsplit_once(" at Line: ")?;
    let (line, column) = place.split_once(", Column: ")?;
    Some((message, (line.parse::<usize>().ok()?.max(1), column.parse::<usize>().ok()?.max(1))))
}
