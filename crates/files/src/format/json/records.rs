//! Finds where records start and end.

use std::ops::Range;

use inlet_error::Result;
use inlet_json::{Dialect, Lexer, Syntax, any_of};
use memchr::{memchr2, memrchr2};

use crate::ReadOptions;
use crate::input::{Chunk, lines};

/// Cuts JSON text between records.
pub(super) struct Framer {
    options: Dialect,
    /// Whether the last cut was between two elements of an outermost array.
    pub in_array: bool,
}

impl Framer {
    pub fn new(options: &ReadOptions) -> Self {
        Self { options: options.json.dialect, in_array: false }
    }

    pub fn cut(&mut self, text: &[u8]) -> Option<usize> {
        let between_lines = (!self.options.comments && !self.in_array).then(|| between_lines(text)).flatten();
        // An array whose commas are missing must fail alike at every split, so text that opens one is followed closely.
        between_lines.filter(|_| !text.trim_ascii_start().starts_with(b"[")).or_else(|| self.by_depth(text))
    }

    fn by_depth(&mut self, text: &[u8]) -> Option<usize> {
        let mut lexer = Lexer::new(text, 0, &self.options);
        let mut in_array = self.in_array;
        let mut depth = 0usize;
        let mut cut = None;
        while let Some(byte) = lexer.peek() {
            lexer.at += 1;
            match byte {
                b'"' | b'\'' => loop {
                    lexer.at = any_of(text, lexer.at, [byte, b'\\', b'\n']);
                    let is_escape = text.get(lexer.at) == Some(&b'\\');
                    lexer.at = text.len().min(lexer.at + 1 + usize::from(is_escape));
                    if !is_escape {
                        break;
                    }
                },
                // A comment that the text ends within.
                b'/' if self.options.comments && matches!(text.get(lexer.at), None | Some(b'*')) => break,
                b'[' if depth == 0 && !in_array => in_array = true,
                b'{' | b'[' => depth += 1,
                b'}' | b']' => {
                    in_array &= depth > 0;
                    depth = depth.saturating_sub(1);
                    // Outside an array, a broken record takes the rest of its line, so the cut must not come before
                    // that.
                    if depth == 0 && (in_array || matches!(text.get(lexer.at), Some(b'\n' | b'\r' | b'{' | b'['))) {
                        cut = Some((lexer.at, in_array));
                    }
                }
                _ => {}
            }
        }
        let (cut, in_array) = cut?;
        self.in_array = in_array;
        Some(cut)
    }
}

/// The start of the last line that opens with `{` and follows a `}`. Within a value a comma would stand between them.
fn between_lines(text: &[u8]) -> Option<usize> {
    let mut end = text.len();
    loop {
        end = memrchr2(b'\n', b'\r', &text[..end])?;
        if text.get(end + 1) == Some(&b'{') && text[..end].trim_ascii_end().ends_with(b"}") {
            return Some(end + 1);
        }
    }
}

/// A position among the records of a chunk.
#[derive(Clone, Copy)]
pub(super) struct Records {
    at: usize,
    in_array: bool,
    needs_comma: bool,
}

pub(super) enum Record<T> {
    Read(Range<usize>, T),
    /// Text that is not JSON, and why.
    Broken(Range<usize>, String),
}

impl Records {
    /// The position at the framer's last cut.
    pub fn new(framer: &Framer) -> Self {
        Self { at: 0, in_array: framer.in_array, needs_comma: framer.in_array }
    }

    /// The position past the next record's opening brace, if nothing but blanks and a comma that is due come before it.
    #[inline]
    pub fn next_object(&self, text: &[u8]) -> Option<usize> {
        let mut needs_comma = self.in_array && self.needs_comma;
        for (at, byte) in (self.at..).zip(text.get(self.at..)?) {
            match byte {
                b'{' if !needs_comma => return Some(at + 1),
                b',' if needs_comma => needs_comma = false,
                b' ' | b'\n' | b'\r' | b'\t' => {}
                _ => break,
            }
        }
        None
    }

    /// Moves to the end of a record.
    #[inline]
    pub fn pass_to(&mut self, end: usize) {
        (self.at, self.needs_comma) = (end, true);
    }

    /// Hands the next record to `read`. In an array nothing after a syntax error can be trusted, so there it is fatal.
    #[inline]
    pub fn next<T>(
        &mut self,
        chunk: &Chunk,
        options: &Dialect,
        read: impl FnOnce(&mut Lexer<'_>) -> Syntax<T>,
    ) -> Result<Option<Record<T>>> {
        let mut lexer = Lexer::new(&chunk.text, self.at, options);
        let fatal = |at, reason| chunk.input.malformed(format!("{}: {reason}", chunk.place(at).position));
        loop {
            match lexer.peek() {
                None if self.in_array && chunk.is_last => {
                    return Err(fatal(lexer.at, lexer.expected("the array's closing bracket")));
                }
                None => return Ok(None),
                Some(b'[') if !self.in_array => (self.in_array, self.needs_comma) = (true, false),
                Some(b']') if self.in_array => self.in_array = false,
                Some(b',') if self.in_array && self.needs_comma => self.needs_comma = false,
                Some(_) if self.in_array && self.needs_comma => return Err(fatal(lexer.at, lexer.expected("a comma"))),
                Some(_) => break,
            }
            lexer.at += 1;
        }
        let start = lexer.at;
        let outcome = read(&mut lexer);
        self.pass_to(lexer.at);
        match outcome {
            Ok(value) => Ok(Some(Record::Read(start..lexer.at, value))),
            Err(reason) if self.in_array => Err(fatal(lexer.at, reason)),
            Err(reason) => {
                self.at = end_of_broken(&chunk.text, start);
                let is_on_first_line = memchr2(b'\n', b'\r', &chunk.text[start..lexer.at]).is_none();
                let reason = match () {
                    () if is_on_first_line => reason.into_owned(),
                    () if lexer.at > self.at => "the record is not closed. It may be cut short".to_owned(),
                    () => format!("on {}, {reason}", chunk.place(lexer.at).position),
                };
                Ok(Some(Record::Broken(start..self.at, reason)))
            }
        }
    }
}

/// A broken record takes its line and the lines that plainly continue it, so that no part is read as a record of its
/// own.
fn end_of_broken(text: &[u8], start: usize) -> usize {
    let mut end = start;
    let mut line_start = start;
    for (line_end, next) in lines(&text[start..]).map(|(end, next)| (start + end, start + next)) {
        if line_start > start
            && line_end > line_start
            && !matches!(text[line_start], b' ' | b'\t' | b'}' | b']' | b'"' | b',')
        {
            break;
        }
        // The first line counts even if it is only a form feed, or it would be read for ever.
        if line_start == start || !text[line_start..line_end].trim_ascii().is_empty() {
            end = line_end;
        }
        line_start = next;
    }
    end
}
