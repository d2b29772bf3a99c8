//! Steps over the words of SQL that cannot be tokenized yet, since `${name}` may stand in it.

use inlet_error::{Error, excerpt};
use inlet_plan::SqlText;

use crate::lexical::{comment, is_in_word, region};

/// It always stands at something other than a blank or a comment.
#[derive(Clone)]
pub(super) struct Scanner<'a> {
    text: &'a str,
    at: usize,
    /// The line and column of `at`.
    place: (u64, u64),
    /// Where the last thing that was consumed ends.
    consumed: usize,
}

/// The line and column after some text.
pub(super) fn place_after(text: &str, start: (u64, u64)) -> (u64, u64) {
    text.chars().fold(start, |(line, column), ch| if ch == '\n' { (line + 1, 1) } else { (line, column + 1) })
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, place: (u64, u64)) -> Self {
        Self { text, at: 0, place, consumed: 0 }
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// The length of what has been consumed.
    pub fn offset(&self) -> usize {
        self.consumed
    }

    pub fn place(&self) -> (u64, u64) {
        self.place
    }

    pub fn is_at_end(&self) -> bool {
        self.rest().is_empty()
    }

    /// Consumes so many bytes.
    fn advance(&mut self, length: usize) {
        self.consumed = self.at + length;
        let mut rest = self.text[self.consumed..].trim_start();
        while let Some(length) = comment(rest) {
            rest = rest[length..].trim_start();
        }
        let next = self.text.len() - rest.len();
        self.place = place_after(&self.text[self.at..next], self.place);
        self.at = next;
    }

    pub fn text(&mut self, length: usize) -> SqlText {
        let text = SqlText { text: self.rest()[..length].to_owned(), origin: self.place };
        self.advance(length);
        text
    }

    fn next_word(&self) -> &'a str {
        self.rest().split(|ch| !is_in_word(ch)).next().unwrap_or_default()
    }

    /// Consumes a word, and gives it in lower case.
    pub fn word(&mut self) -> Option<String> {
        let word = Some(self.next_word()).filter(|word| !word.is_empty())?;
        self.advance(word.len());
        Some(word.to_lowercase())
    }

    /// Consumes the space-separated words, if they all come next.
    pub fn take(&mut self, words: &str) -> bool {
        let mut after = self.clone();
        let is_next = words.split(' ').all(|wanted| after.word().is_some_and(|word| word.eq_ignore_ascii_case(wanted)));
        if is_next {
            *self = after;
        }
        is_next
    }

    pub fn sees(&self, words: &str) -> bool {
        self.clone().take(words)
    }

    pub fn take_symbol(&mut self, symbol: char) -> bool {
        let is_next = self.rest().starts_with(symbol);
        if is_next {
            self.advance(symbol.len_utf8());
        }
        is_next
    }

    pub fn expect(&mut self, words: &str) -> Result<(), Error> {
        if self.take(words) { Ok(()) } else { Err(self.expected(words)) }
    }

    /// It shows only a word of what comes next, as more might hold a secret.
    pub fn expected(&self, what: &str) -> Error {
        let (line, column) = self.place;
        let found = match self.next_word() {
            "" => self.rest().chars().next().map_or("EOF".to_owned(), String::from),
            word => excerpt(word),
        };
        let message = format!("Syntax error at line {line}, column {column}: Expected: {what}, found: {found}");
        Error::request("PARSE_SYNTAX_ERROR", message)
    }

    /// `name:`, if that comes next.
    pub fn label(&mut self) -> Option<String> {
        let is_parameter = |after: &Self| after.at > after.consumed && after.rest()[1..].starts_with(is_in_word);
        self.word_before(|after| after.rest().starts_with(':') && !is_parameter(after) && after.take_symbol(':'))
    }

    /// `name AS`, if that comes next.
    pub fn name_before_as(&mut self) -> Option<String> {
        self.word_before(|after| after.take("AS"))
    }

    fn word_before(&mut self, takes_rest: impl FnOnce(&mut Self) -> bool) -> Option<String> {
        let mut after = self.clone();
        let word = after.word().filter(|_| takes_rest(&mut after))?;
        *self = after;
        Some(word)
    }

    /// The text up to one of these words, outside brackets and `CASE`. Nothing, if the statement ends before that.
    pub fn until(&mut self, ends: &[&str]) -> Option<SqlText> {
        let mut next = self.clone();
        let mut depth = 0;
        while depth > 0 || !ends.iter().any(|word| next.sees(word)) {
            if next.take_symbol('(') || next.take("CASE") {
                depth += 1;
            } else if next.take_symbol(')') || next.take("END") {
                depth -= 1;
            } else if next.take_symbol(';') {
                return None;
            } else if next.take_symbol('.') {
                next.word();
            } else {
                next.advance(region(next.text, next.at)?.1.max(next.next_word().len()));
            }
        }
        Some(self.text(next.consumed.saturating_sub(self.at)))
    }
}
