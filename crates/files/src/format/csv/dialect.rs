//! Finds the records and fields of CSV text.

use std::borrow::Cow;
use std::ops::Range;

use inlet_json::any_of;
use memchr::{memchr, memrchr2};

use super::structure::Marks;
use crate::ReadOptions;

#[derive(Debug, Clone)]
pub(super) struct Dialect {
    pub separator: Vec<u8>,
    /// The file puts a space after each separator, which is no part of the value.
    pub spaced: bool,
    quote: Option<u8>,
    escape: Option<u8>,
    comment: Option<u8>,
    line_ends: [u8; 2],
    trim_leading: bool,
    trim_trailing: bool,
    null_value: Option<Vec<u8>>,
    empty_value: Option<Vec<u8>>,
}

/// A field's text, without its quotes.
#[derive(Debug, Clone)]
pub(super) struct Field {
    pub text: Range<usize>,
    pub quoted: bool,
    pub escaped: bool,
}

pub(super) enum Scanned {
    Record {
        text: Range<usize>,
        next: usize,
        /// Why its fields cannot be trusted.
        fault: Option<&'static str>,
    },
    /// The text ends within quotes, in the record that starts here.
    Unclosed(usize),
    End,
}

impl Dialect {
    pub fn new(options: &ReadOptions, separator: &[u8]) -> Self {
        let csv = &options.csv;
        let bytes = |text: &String| text.as_bytes().to_vec();
        let quote = csv.quote.unwrap_or(Some(b'"'));
        Self {
            separator: separator.to_vec(),
            spaced: false,
            quote,
            escape: csv.escape.filter(|escape| Some(*escape) != quote),
            comment: csv.comment,
            line_ends: options
                .line_separator
                .as_ref()
                .and_then(|end| end.bytes().next())
                .map_or([b'\n', b'\r'], |end| [end; 2]),
            trim_leading: csv.trim_leading.unwrap_or(false),
            trim_trailing: csv.trim_trailing,
            null_value: options.null_value.as_ref().map(bytes),
            empty_value: csv.empty_value.as_ref().map(bytes),
        }
    }

    /// Its special bytes, if it has no other rules.
    pub fn marks(&self) -> Option<Marks> {
        let &[separator] = &self.separator[..] else { return None };
        let quote = self.quote?;
        let line_ends = self.line_ends;
        let has_rules =
            self.spaced || self.trim_leading || self.trim_trailing || self.escape.or(self.comment).is_some();
        let are_distinct = separator != quote && !line_ends.contains(&separator) && !line_ends.contains(&quote);
        (are_distinct && !has_rules).then_some(Marks { separator, quote, line_ends })
    }

    /// Whether a field that is not escaped is its own value, and NULL just when it is empty.
    pub fn has_plain_values(&self) -> bool {
        self.null_value.is_none() && self.empty_value.is_none()
    }

    /// Where the last whole record of `text` ends. Only lines with a quote need a closer look.
    pub fn cut(&self, text: &[u8]) -> Option<usize> {
        let [a, b] = self.line_ends;
        let text = &text[..memrchr2(a, b, text.strip_suffix(b"\r").unwrap_or(text))? + 1];
        if let Some(marks) = self.marks().filter(|marks| memchr(marks.quote, text).is_some())
            && let Some(length) = marks.whole_records(text)
        {
            return Some(length).filter(|length| *length > 0);
        }
        let mut at = 0;
        let mut fields = Vec::new();
        while let Some(quote) = self.quote.and_then(|quote| memchr(quote, &text[at..])) {
            let line = at + memrchr2(a, b, &text[at..at + quote]).map_or(0, |end| end + 1);
            match self.record(text, line, &mut fields) {
                Scanned::Record { next, .. } => at = next,
                Scanned::Unclosed(start) => return Some(start).filter(|start| *start > 0),
                Scanned::End => break,
            }
        }
        Some(text.len())
    }

    /// Reads the first record at or after `at`, passing over empty lines and comments.
    #[inline]
    pub fn record(&self, text: &[u8], mut at: usize, fields: &mut Vec<Field>) -> Scanned {
        let [lf, cr] = self.line_ends;
        loop {
            match text.get(at) {
                None => return Scanned::End,
                Some(&byte) if byte == lf || byte == cr => at += 1,
                Some(&byte) if Some(byte) == self.comment => at = any_of(text, at, [lf, cr, cr]),
                Some(_) => break,
            }
        }
        fields.clear();
        let start = at;
        let separator = self.separator.as_slice();
        let is_separator = |at: usize| {
            text.get(at) == separator.first() && (separator.len() == 1 || text[at..].starts_with(separator))
        };
        let is_padding = |at: usize| matches!(text.get(at), Some(b' ' | b'\t')) && !is_separator(at);
        let record = |end: usize, fault| Scanned::Record { text: start..end, next: text.len().min(end + 1), fault };
        loop {
            while self.trim_leading && is_padding(at) {
                at += 1;
            }
            if let Some(quote) = self.quote.filter(|quote| text.get(at) == Some(quote)) {
                let Some(field) = self.quoted(text, at + 1, quote) else { return Scanned::Unclosed(start) };
                at = field.text.end + 1;
                let follows_backslash = text[at - 2] == b'\\';
                fields.push(field);
                while is_padding(at) {
                    at += 1;
                }
                if !is_separator(at) && text.get(at).is_some_and(|byte| *byte != lf && *byte != cr) {
                    let fault = match follows_backslash {
                        true => {
                            "a quote follows a backslash. If that is how the file escapes quotes, set `escape` to '\\\\'"
                        }
                        false => {
                            "text follows a closing quote. A quote within quotes must be doubled; if the file has no quoting, set `quote` to ''"
                        }
                    };
                    return record(any_of(text, at, [lf, cr, cr]), Some(fault));
                }
            } else {
                let field_start = at;
                at = any_of(text, at, [separator[0], lf, cr]);
                while separator.len() > 1 && text.get(at) == separator.first() && !is_separator(at) {
                    at = any_of(text, at + 1, [separator[0], lf, cr]);
                }
                let end =
                    if self.trim_trailing { field_start + text[field_start..at].trim_ascii_end().len() } else { at };
                fields.push(Field { text: field_start..end, quoted: false, escaped: false });
            }
            if !is_separator(at) {
                return record(at, None);
            }
            at += separator.len();
            at += usize::from(self.spaced && text.get(at) == Some(&b' '));
        }
    }

    #[inline]
    fn quoted(&self, text: &[u8], start: usize, quote: u8) -> Option<Field> {
        let mut at = start;
        let mut escaped = false;
        loop {
            at = any_of(text, at, [quote, quote, self.escape.unwrap_or(quote)]);
            let byte = *text.get(at)?;
            let next = text.get(at + 1).copied();
            if next == Some(quote) || (byte != quote && next == Some(byte)) {
                (at, escaped) = (at + 2, true);
            } else if byte == quote {
                return Some(Field { text: start..at, quoted: true, escaped });
            } else {
                at += 1;
            }
        }
    }

    /// A field's text, with its escapes undone.
    #[inline]
    pub fn text<'a>(&self, text: &'a [u8], field: &Field) -> Cow<'a, [u8]> {
        let raw = &text[field.text.clone()];
        if field.escaped { self.unescape(raw).into() } else { raw.into() }
    }

    /// A field's value, or nothing for NULL.
    #[inline]
    pub fn value<'a>(&'a self, text: &'a [u8], field: &Field) -> Option<Cow<'a, [u8]>> {
        if field.text.is_empty() {
            let empty = self.empty_value.as_deref().or(self.null_value.as_ref().map(|_| &[][..]));
            return empty.filter(|_| field.quoted).map(Cow::from);
        }
        Some(self.text(text, field)).filter(|value| self.null_value.as_deref() != Some(value))
    }

    fn unescape(&self, raw: &[u8]) -> Vec<u8> {
        let mut value = Vec::with_capacity(raw.len());
        let mut at = 0;
        let quote = self.quote.unwrap_or_default();
        loop {
            let special = any_of(raw, at, [quote, quote, self.escape.unwrap_or(quote)]);
            value.extend_from_slice(&raw[at..special]);
            let Some(&byte) = raw.get(special) else { return value };
            let escaped = raw.get(special + 1).filter(|next| **next == quote || **next == byte);
            value.push(*escaped.unwrap_or(&byte));
            at = special + 1 + usize::from(escaped.is_some());
        }
    }
}

/// How many fields there are up to the last that is not blank.
#[inline]
pub(super) fn extent(text: &[u8], fields: &[Field]) -> usize {
    fields.iter().rposition(|field| !text[field.text.clone()].trim_ascii().is_empty()).map_or(0, |last| last + 1)
}
