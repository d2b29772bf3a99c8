//! A short cut for the usual records: objects of numbers, booleans and strings without escapes.
//!
//! It notes where the values of many records are, then parses them a column at a time. Whatever it does not take on is
//! left as it was, for the general decoder.

use std::ops::Range;

use arrow::datatypes::DataType;
use foldhash::{HashMap, HashMapExt};
use inlet_json::{digits_end, string_end};
use inlet_values::{Column, TextRules};

use super::records::Records;
use crate::format::rows::Rows;
use crate::plan::{BATCH_ROWS, ReadPlan};

const MOST_RECORDS: usize = 128;
const MOST_VALUES: usize = 1 << 14;
const LONGEST_NUMBER: usize = 100;
const UNKNOWN: usize = usize::MAX;

/// The token that a column's values are expected to be.
#[derive(Clone, Copy, PartialEq)]
enum Token {
    String,
    Number,
    Boolean,
}

struct Key<'a> {
    /// All from the brace or comma before it up to its value.
    spelling: &'a [u8],
    /// The first sixteen bytes of that, and a mask of as many as it has.
    start: (u128, u128),
    column: usize,
    token: Option<Token>,
    /// The key that came after it the last time.
    next: usize,
}

pub(super) struct Flat<'a> {
    text: &'a [u8],
    plan: &'a ReadPlan,
    keys: Vec<Key<'a>>,
    by_spelling: HashMap<&'a [u8], usize>,
    first: usize,
    /// For each record and column. That of an absent value ends at zero.
    values: Vec<Range<u32>>,
    one_column: Vec<Range<u32>>,
}

fn token_of(data_type: &DataType) -> Option<Token> {
    match data_type {
        DataType::Utf8 | DataType::Date32 | DataType::Timestamp(..) => Some(Token::String),
        DataType::Boolean => Some(Token::Boolean),
        number => number.is_numeric().then_some(Token::Number),
    }
}

impl<'a> Flat<'a> {
    /// Nothing, if the options call for the general decoder.
    pub fn new(text: &'a [u8], plan: &'a ReadPlan) -> Option<Self> {
        let options = &plan.options;
        let (values, one_column) = Default::default();
        let keys = Vec::with_capacity(plan.columns.len());
        let by_spelling = HashMap::with_capacity(plan.columns.len());
        let has_own_limits = options.json.dialect.max_number_length.or(options.json.dialect.max_depth).is_some();
        (options.variant_column.is_none()
            && !has_own_limits
            && !plan.columns.is_empty()
            && u32::try_from(text.len()).is_ok())
        .then_some(Self { text, plan, keys, by_spelling, first: UNKNOWN, values, one_column })
    }

    /// Adds some records, and says whether it is worth asking again at once.
    pub fn fill(
        &mut self,
        rows: &mut Rows<'_>,
        records: &mut Records,
        strings: &TextRules,
        numbers: &TextRules,
    ) -> bool {
        let width = rows.columns.len();
        let mut after = *records;
        let most = (MOST_VALUES / width).clamp(1, MOST_RECORDS).min(BATCH_ROWS - rows.count);
        let mut count = 0;
        self.values.clear();
        while count < most
            && let Some(end) = after.next_object(self.text).and_then(|start| self.record(start, width))
        {
            after.pass_to(end);
            count += 1;
        }
        let rounded: Vec<_> = rows.columns.iter().map(Column::rounded).collect();
        let all_fit = rows.columns.iter_mut().enumerate().all(|(at, column)| {
            self.one_column.clear();
            self.one_column.extend(
                self.values
                    .chunks_exact(width)
                    .take(count)
                    .map(|record| record[at].start.min(record[at].end)..record[at].end),
            );
            match token_of(column.data_type()) {
                _ if column.holds_bytes() => {
                    column.push_fields(self.text, &self.one_column, strings, |field| field.end == 0, |_| {})
                }
                Some(Token::String) => {
                    column.push_fields(self.text, &self.one_column, strings, Range::is_empty, |_| {})
                }
                _ => column.push_fields(self.text, &self.one_column, numbers, Range::is_empty, |_| {}),
            }
        });
        if all_fit {
            rows.count += count;
            rows.chunk.input.rows_read_by_column.add(count);
            *records = after;
        } else {
            rows.columns.iter_mut().zip(rounded).for_each(|(column, rounded)| column.rewind(rows.count, rounded));
        }
        all_fit && count == most
    }

    /// Notes the values of the object whose first key is at `at`, and gives its end.
    #[inline]
    fn record(&mut self, mut at: usize, width: usize) -> Option<usize> {
        let text = self.text;
        let row = self.values.len();
        self.values.resize(row + width, 0..0);
        let mut before = UNKNOWN;
        let mut likely = self.first;
        loop {
            if !self.keys.get(likely).is_some_and(|key| key.is_at(text, at)) {
                likely = self.learn(at, before)?;
            }
            let key = &self.keys[likely];
            let value;
            (value, at) = scalar(text, at + key.spelling.len(), key.token)?;
            // A start marks the key as seen, even where its value is null.
            if std::mem::replace(&mut self.values[row + key.column], value.start as u32..value.end as u32).start != 0 {
                return None;
            }
            (before, likely) = (likely, key.next);
            loop {
                at += 1;
                match text.get(at - 1)? {
                    b',' => break,
                    b'}' => return Some(at),
                    b' ' | b'\n' | b'\r' | b'\t' => {}
                    _ => return None,
                }
            }
        }
    }

    /// The key at `at`, which is then expected after the one `before`.
    #[cold]
    fn learn(&mut self, at: usize, before: usize) -> Option<usize> {
        let text = self.text;
        let past_blanks =
            |at: usize| Some(at + text.get(at..)?.iter().take_while(|byte| b" \n\r\t".contains(byte)).count());
        let opening = past_blanks(at).filter(|opening| text.get(*opening) == Some(&b'"'))?;
        let closing = string_end(text, opening + 1, b'"');
        let spelling = &text[at..past_blanks(closing + 2).filter(|_| text[closing..].starts_with(b"\":"))?];
        let found = self.by_spelling.get(spelling).copied().unwrap_or(self.keys.len());
        if found == self.keys.len() {
            let &[column] = self.plan.columns_fed_by(str::from_utf8(&text[opening + 1..closing]).ok()?) else {
                return None;
            };
            let word = |byte_of: fn(u8) -> u8| {
                spelling.iter().take(16).rev().fold(0, |word, byte| word << 8 | u128::from(byte_of(*byte)))
            };
            let token = token_of(self.plan.columns[column].source.data_type());
            self.keys.push(Key { spelling, start: (word(|byte| byte), word(|_| 0xff)), column, token, next: UNKNOWN });
            self.by_spelling.insert(spelling, found);
        }
        *self.keys.get_mut(before).map_or(&mut self.first, |before| &mut before.next) = found;
        Some(found)
    }
}

impl Key<'_> {
    #[inline(always)]
    fn is_at(&self, text: &[u8], at: usize) -> bool {
        match text[at..].first_chunk() {
            Some(next) if self.spelling.len() <= 16 => u128::from_le_bytes(*next) & self.start.1 == self.start.0,
            _ => text[at..].starts_with(self.spelling),
        }
    }
}

/// The text of the value at `at`, and where the token ends. That of null runs from there back to zero.
#[inline(always)]
fn scalar(text: &[u8], at: usize, token: Option<Token>) -> Option<(Range<usize>, usize)> {
    let whole = |end: usize| Some((at..end, end));
    match (token, text.get(at..)?) {
        (_, [b'n', b'u', b'l', b'l', ..]) => Some((Range { start: at, end: 0 }, at + 4)),
        (Some(Token::String), [b'"', ..]) => {
            let end = string_end(text, at + 1, b'"');
            (text.get(end) == Some(&b'"')).then_some((at + 1..end, end + 1))
        }
        (Some(Token::Number), [first, ..]) => {
            let start = at + usize::from(*first == b'-');
            let mut end = digits_end(text, start);
            if end == start || (text[start] == b'0' && end > start + 1) {
                return None;
            } else if text.get(end) == Some(&b'.') {
                end = Some(digits_end(text, end + 1)).filter(|last| *last > end + 1)?;
            }
            whole(end).filter(|_| end - at <= LONGEST_NUMBER)
        }
        (Some(Token::Boolean), [b't', b'r', b'u', b'e', ..]) => whole(at + 4),
        (Some(Token::Boolean), [b'f', b'a', b'l', b's', b'e', ..]) => whole(at + 5),
        _ => None,
    }
}
