//! Intervals from text, and as text.

use std::fmt::Write;

use arrow::datatypes::IntervalMonthDayNano;
use inlet_plan::IntervalField::{Day, Hour, Minute, Month, Second, Year};
use inlet_plan::{IntervalField, IntervalFields};

use super::{calendar, length_of};

/// The sum of a list such as `1 year -2 weeks 1.5 seconds`.
#[derive(Default)]
pub(crate) struct Amounts {
    months: i128,
    days: i128,
    micros: i128,
    /// The longest and the shortest field that it names.
    fields: Option<(IntervalField, IntervalField)>,
}

impl Amounts {
    /// The list may follow the word `interval`.
    pub fn read(text: &str) -> Option<Self> {
        let mut words = text.split(is_blank).filter(|word| !word.is_empty()).peekable();
        words.next_if(|word| word.eq_ignore_ascii_case("interval"));
        let mut amounts = Self::default();
        while let Some(word) = words.next() {
            let (sign, unsigned) = signed(word);
            let number = if unsigned.is_empty() { words.next()? } else { unsigned };
            amounts.add(sign, number, words.next()?)?;
        }
        amounts.fields.is_some().then_some(amounts)
    }

    fn add(&mut self, sign: i128, number: &str, unit: &str) -> Option<()> {
        let is = |name: &str| unit.strip_suffix(['s', 'S']).unwrap_or(unit).eq_ignore_ascii_case(name);
        let (field, total, amount) = match IntervalField::named(unit) {
            Some(field @ (Year | Month)) => (field, &mut self.months, amount_of(number, field)?),
            Some(Day) => (Day, &mut self.days, whole(number)?),
            Some(field) => (field, &mut self.micros, amount_of(number, field)?),
            None if is("week") => (Day, &mut self.days, whole(number)? * 7),
            None if is("millisecond") => (Second, &mut self.micros, whole(number)? * 1000),
            None if is("microsecond") => (Second, &mut self.micros, whole(number)?),
            None => return None,
        };
        *total = total.checked_add(sign * amount)?;
        let (first, last) = self.fields.unwrap_or((field, field));
        self.fields = Some((first.min(field), last.max(field)));
        Some(())
    }

    /// Its length and its fields, unless it has both months and shorter units.
    pub fn of_one_kind(self) -> Option<(i128, IntervalFields)> {
        let (first, last) = self.fields?;
        let micros = self.days.checked_mul(length_of(Day).into())?.checked_add(self.micros)?;
        Some((if last < Day { self.months } else { micros }, IntervalFields::new(first, last)?))
    }

    pub fn calendar(self) -> Option<IntervalMonthDayNano> {
        calendar(self.months, self.days, self.micros)
    }
}

fn is_blank(character: char) -> bool {
    character <= ' '
}

fn signed(text: &str) -> (i128, &str) {
    text.strip_prefix('-').map_or((1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest))
}

fn whole(digits: &str) -> Option<i128> {
    digits.parse::<u64>().ok().filter(|_| !digits.starts_with('+')).map(i128::from)
}

/// So many of a field, in months or microseconds. Seconds may have nine decimals, of which six count.
fn amount_of(number: &str, field: IntervalField) -> Option<i128> {
    let Some((seconds, fraction)) = number.split_once('.').filter(|_| field == Second) else {
        return Some(whole(number)? * i128::from(length_of(field)));
    };
    let is_valid = number.len() > 1 && fraction.len() <= 9 && fraction.bytes().all(|digit| digit.is_ascii_digit());
    let digits = is_valid.then(|| fraction.bytes().chain([b'0'; 6]).take(6))?;
    let seconds = if seconds.is_empty() { 0 } else { whole(seconds)? };
    Some(digits.fold(seconds, |micros, digit| micros * 10 + i128::from(digit - b'0')))
}

/// What stands before a field that is not the first.
fn separator(field: IntervalField) -> char {
    match field {
        Month => '-',
        Hour => ' ',
        _ => ':',
    }
}

/// The length that a text such as `-1 12:30` gives to some fields. Only the first may run over into a longer unit.
pub(crate) fn read_fields(text: &str, fields: IntervalFields) -> Option<i128> {
    let (sign, mut rest) = signed(text.trim_matches(is_blank));
    let mut length = 0;
    for pair in fields.each().windows(2).rev() {
        let (before, number) = rest.rsplit_once(separator(pair[1]))?;
        length += amount_of(number, pair[1]).filter(|amount| *amount < length_of(pair[0]).into())?;
        rest = before;
    }
    Some(sign * (length + amount_of(rest, fields.first)?))
}

/// Likewise, or a whole literal of just these fields.
pub(super) fn read_fields_or_literal(text: &str, fields: IntervalFields) -> Option<i128> {
    let Some((opening, rest)) = text.split_once('\'') else { return read_fields(text, fields) };
    let (value, closing) = rest.split_once('\'')?;
    let (keyword, sign) = opening.trim_matches(is_blank).split_at_checked("interval".len())?;
    let (sign, stray) = signed(sign.trim_matches(is_blank));
    let is_literal = keyword.eq_ignore_ascii_case("interval") && stray.is_empty();
    (is_literal && IntervalFields::parse(closing)? == fields).then(|| Some(sign * read_fields(value, fields)?))?
}

/// Appends the literal of a length in months or microseconds.
pub(super) fn push_literal(length: i64, fields: IntervalFields, out: &mut String) -> std::fmt::Result {
    out.push_str(if length < 0 { "INTERVAL '-" } else { "INTERVAL '" });
    let mut rest = length.unsigned_abs();
    for &field in fields.each() {
        let unit = length_of(field).unsigned_abs();
        let width = if matches!(field, Hour | Minute | Second) { 2 } else { 1 };
        out.extend((field != fields.first).then(|| separator(field)));
        write!(out, "{:0width$}", rest / unit)?;
        rest %= unit;
    }
    if fields.last == Second && rest > 0 {
        write!(out, ".{rest:06}")?;
        out.truncate(out.trim_end_matches('0').len());
    }
    write!(out, "' {fields}")
}
