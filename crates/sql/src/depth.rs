//! What the parser's own limit on nesting does not catch.
//!
//! It builds a chain such as `a + b + ...` in a loop, but all that walks the tree recurses. And after a mistake deep
//! within brackets, it tries each level in several ways, which takes exponential time.

use std::cell::Cell;

use inlet_error::{Error, Result};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::tokens::is_word;

/// How deeply a statement may be nested, unless a setting says otherwise.
pub const USUAL_DEPTH: usize = 256;
/// Tokens only bound a chain's length from above, so this is generous. The binder applies the limit exactly.
const TOKENS_PER_LEVEL: usize = 32;

/// The error for a statement that is nested more deeply than `limit`.
pub fn too_deep(limit: usize) -> Error {
    let message = format!(
        "The statement is nested past the limit of {limit} levels, which the setting inlet.sql.maxDepth raises."
    );
    Error::request("EXCEED_LIMIT_LENGTH", message)
}

thread_local! {
    /// How many more operands the parser may start on. A dialect has no other place for state.
    static STEPS_LEFT: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Runs a parser of `text`, which may read each part of it many times over, but not without end.
pub(crate) fn with_steps_for<T>(text: &str, parse: impl FnOnce() -> T) -> T {
    let outer = STEPS_LEFT.replace(20_000 + 8 * text.len());
    let parsed = parse();
    STEPS_LEFT.set(outer);
    parsed
}

pub(crate) fn take_step() -> bool {
    STEPS_LEFT.replace(STEPS_LEFT.get().saturating_sub(1)) > 0
}

/// What lies between two brackets.
#[derive(Default)]
struct Level {
    /// The tokens since the last that no expression can span, and the deepest brackets among them.
    run: usize,
    within: usize,
    set_operators: usize,
    deepest: usize,
}

pub(crate) fn check_chains(tokens: &[TokenWithSpan], limit: usize) -> Result<()> {
    let mut level = Level::default();
    let mut outer = Vec::new();
    for token in tokens {
        let is_among = |words: &[&str]| words.iter().any(|word| is_word(token, word));
        match token.token {
            Token::Whitespace(_) => continue,
            Token::LParen | Token::LBracket => outer.push(std::mem::take(&mut level)),
            Token::RParen | Token::RBracket => {
                let inner = std::mem::replace(&mut level, outer.pop().unwrap_or_default());
                (level.run, level.within) = (level.run + 1, level.within.max(inner.deepest));
            }
            Token::Comma => (level.run, level.within) = (0, 0),
            Token::VerticalBarRightAngleBracket => level.set_operators += TOKENS_PER_LEVEL,
            _ if is_among(&["WHEN", "SELECT"]) => (level.run, level.within) = (0, 0),
            _ if is_among(&["UNION", "EXCEPT", "INTERSECT", "MINUS"]) => level.set_operators += 1,
            _ => level.run += 1,
        }
        level.deepest = level.deepest.max(level.run + level.within + level.set_operators);
        if level.deepest > limit.saturating_mul(TOKENS_PER_LEVEL) {
            return Err(too_deep(limit));
        }
    }
    Ok(())
}
