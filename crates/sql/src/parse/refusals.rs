//! Refuses what inlet does not run: by name, with its place and the way round it.

use inlet_error::Error;

use super::cursor::{Cursor, Failure, Parsed};

impl Cursor {
    /// Fails if one of these clauses comes next. `advice` is a sentence.
    pub(super) fn decline(&self, clauses: &[&str], advice: &str) -> Parsed<()> {
        clauses.iter().try_for_each(|clause| self.decline_as(&[clause], clause, advice))
    }

    /// Likewise, for clauses whose first words do not say `what` they are.
    pub(super) fn decline_as(&self, clauses: &[&str], what: &str, advice: &str) -> Parsed<()> {
        if clauses.iter().any(|clause| self.sees_words(clause)) { Err(self.refusal(what, advice)) } else { Ok(()) }
    }

    /// The refusal of something that starts at the next token.
    pub(super) fn refusal(&self, what: &str, advice: &str) -> Failure {
        let error = Error::request("UNSUPPORTED_FEATURE", format!("{what} is not supported. {advice}"));
        match self.translator.position(self.parser.peek_token_ref().span) {
            Some(position) => error.at(position.line, position.column).into(),
            None => error.into(),
        }
    }
}
