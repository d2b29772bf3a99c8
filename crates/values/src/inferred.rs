//! Type inference that loses nothing.

use std::ops::Range;

use arrow::datatypes::{DataType, Field, FieldRef};
use inlet_error::{Error, Result};

use crate::number::{Parts, has_decimal_comma, has_doubtful_dot, plain};
use crate::quick::{self, Calendar};
use crate::time::Moment;
use crate::{NumberStyle, TextRules, list_of, map_of, map_parts, timestamp_type, type_name, widen};

/// What is known of a column from the values seen so far.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum InferredType {
    /// Only NULLs.
    #[default]
    Unknown,
    /// `true` and `false`.
    Boolean,
    /// Numbers.
    Number(Digits),
    /// Dates.
    Date,
    /// Timestamps, perhaps among dates.
    Timestamp,
    /// Anything else, or a mix.
    Text,
    /// Lists.
    List(Box<InferredType>),
    /// Records.
    Struct(InferredFields),
    /// The type that a file declares.
    Declared(DataType),
}

/// What a set of numbers needs of its type.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Digits {
    whole: u32,
    scale: u32,
    beyond_int: bool,
    beyond_long: bool,
    /// Some number would not come back the same from a double.
    beyond_double: bool,
    fractional: bool,
    /// Some number is NaN or infinite.
    special: bool,
    /// Some number is spelt as `1.500` is, and some has a decimal comma. Together they leave the first in doubt.
    doubtful_dot: bool,
    decimal_comma: bool,
}

/// Named types in order of first appearance. Names that differ only in letter case are one field.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct InferredFields {
    fields: Vec<(String, InferredType)>,
    positions: std::collections::HashMap<String, usize>,
    /// Records mostly list their fields in one order, so this is where the next one probably is.
    next: usize,
}

impl InferredFields {
    /// The type of the field `name`, which is added if it is new.
    pub fn entry(&mut self, name: &str) -> &mut InferredType {
        if self.fields.get(self.next).is_none_or(|(known, _)| known != name) {
            self.next = *self.positions.entry(name.to_lowercase()).or_insert(self.fields.len());
            if self.next == self.fields.len() {
                self.fields.push((name.to_owned(), InferredType::Unknown));
            }
        }
        self.next += 1;
        &mut self.fields[self.next - 1].1
    }

    /// The type of a field that is known under exactly this name. `next` is where to look first, and moves past it.
    #[inline]
    pub fn known(&self, name: &[u8], next: &mut usize) -> Option<&InferredType> {
        let is_at = |at: &usize| self.fields.get(*at).is_some_and(|(known, _)| known.as_bytes() == name);
        let by_name = || self.positions.get(&str::from_utf8(name).ok()?.to_lowercase()).copied().filter(is_at);
        *next = (*next..*next + 4).find(is_at).or_else(by_name)? + 1;
        Some(&self.fields[*next - 1].1)
    }

    /// How many fields there are.
    pub fn count(&self) -> usize {
        self.fields.len()
    }

    /// How many there are together with those within them.
    pub fn count_with_nested(&self) -> usize {
        fn within(inferred: &InferredType) -> usize {
            match inferred {
                InferredType::List(element) => within(element),
                InferredType::Struct(fields) => fields.count_with_nested(),
                _ => 0,
            }
        }
        self.fields.iter().map(|(_, inferred)| 1 + within(inferred)).sum()
    }

    /// Adds what `other` knows. `value_tag` is as for [`InferredType::merge`].
    pub fn merge(&mut self, other: Self, value_tag: Option<&str>) -> Result<()> {
        for (name, inferred) in other.fields {
            self.entry(&name).merge(inferred, value_tag).map_err(|error| {
                let advice = "Declare a schema, or read the files apart.";
                Error::data(
                    error.class(),
                    format!("The files disagree on the type of `{name}`: {}. {advice}", error.message()),
                )
            })?;
        }
        Ok(())
    }

    /// The Arrow fields. JSON and XML, being `unordered`, have theirs sorted by name and use BIGINT for every integer.
    pub fn to_fields(&self, unordered: bool) -> Vec<Field> {
        let mut fields: Vec<_> =
            self.fields.iter().map(|(name, inferred)| Field::new(name, inferred.to_type(unordered), true)).collect();
        if unordered {
            fields.sort_by(|a, b| a.name().cmp(b.name()));
        }
        fields
    }
}

impl Digits {
    /// Whether they have room for a short number in the plain spelling. If so, how many digits follow its dot.
    #[inline]
    fn hold(&self, text: &[u8]) -> Option<usize> {
        let count = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        let (whole, rest) = unsigned.split_at(count(unsigned));
        let scale = match rest {
            [] => 0,
            [b'.', fraction @ ..] if self.fractional && count(fraction) == fraction.len() => fraction.len(),
            _ => return None,
        };
        let is_plain = matches!(whole, [b'0'] | [b'1'..=b'9', ..]) && whole.len() + scale <= 15;
        let has_room = (whole.len() <= self.whole as usize || whole == b"0") && scale <= self.scale as usize;
        (is_plain && has_room && !self.special && (whole.len() <= 9 || self.beyond_int)).then_some(scale)
    }
}

impl InferredType {
    /// Whether a number is known to leave this type as it is. Most do, and that is quicker to tell than their own type.
    #[inline]
    pub fn holds_number(&self, text: &[u8]) -> bool {
        matches!(self, Self::Number(digits) if digits.hold(text).is_some())
    }

    /// Likewise for a field of untyped text, given with what surrounds it.
    #[inline]
    pub fn holds_text(&self, text: &[u8], field: Range<usize>, rules: &TextRules, calendar: &mut Calendar) -> bool {
        let has_formats = rules.date_format.is_some() || rules.timestamp_format.is_some();
        match self {
            Self::Text => true,
            _ if has_formats || !rules.special_floats.is_empty() || !rules.numbers.dot_is_decimal() => false,
            Self::Boolean => quick::boolean(text, field).is_some(),
            Self::Date => calendar.date(text, field).is_some(),
            Self::Timestamp => calendar.timestamp(text, field).is_some(),
            Self::Number(digits) => digits
                .hold(&text[field.clone()])
                .is_some_and(|scale| scale != 3 || digits.doubtful_dot || !has_doubtful_dot(&text[field])),
            _ => false,
        }
    }

    /// The type of one piece of untyped text.
    pub fn of_text(text: &[u8], rules: &TextRules) -> Self {
        let text = text.trim_ascii();
        if text.eq_ignore_ascii_case(b"true") || text.eq_ignore_ascii_case(b"false") {
            return Self::Boolean;
        }
        let is_special = matches!(text, b"NaN" | b"Inf" | b"-Inf" | b"Infinity" | b"-Infinity");
        if is_special || rules.special_floats.iter().any(|(spelling, _)| spelling.as_bytes() == text) {
            return Self::Number(Digits { fractional: true, special: true, ..Digits::default() });
        }
        let parse = |format| Moment::parse(text, format).ok();
        if rules.date_format.is_some()
            && parse(rules.date_format.as_deref()).is_some_and(|moment| moment.date().is_ok())
        {
            return Self::Date;
        }
        if rules.timestamp_format.is_some()
            && parse(rules.timestamp_format.as_deref()).is_some_and(|moment| !moment.has_nanos())
        {
            return Self::Timestamp;
        }
        // A leading plus or inner spaces mark a phone number, and two dots an address, more often than a quantity.
        let is_code = text.starts_with(b"+")
            || text.contains(&b' ')
            || (text.iter().filter(|byte| **byte == b'.').count() > 1 && !text.contains(&b','));
        if !is_code
            && let Ok(plain) = plain(text, rules.numbers)
            && Parts::of(&plain).is_some()
        {
            let mut inferred = Self::of_number(&plain);
            if let Self::Number(digits) = &mut inferred
                && matches!(rules.numbers, NumberStyle::Plain | NumberStyle::EitherMark)
            {
                digits.doubtful_dot = has_doubtful_dot(text);
                digits.decimal_comma = text.contains(&b',') && has_decimal_comma(text);
            }
            return inferred;
        }
        match parse(None).filter(|moment| !moment.has_nanos()).map(|moment| moment.nanos_of_day) {
            Some(None) if rules.date_format.is_none() => Self::Date,
            Some(Some(_)) if rules.timestamp_format.is_none() => Self::Timestamp,
            _ => Self::Text,
        }
    }

    /// The type of a number in the plain spelling. One with a leading zero is text, as it would lose the zero.
    pub fn of_number(text: &[u8]) -> Self {
        let Some(parts) = Parts::of(text).filter(|parts| !matches!(parts.whole, [b'0', _, ..])) else {
            return Self::Text;
        };
        let exponent = i64::from(parts.exponent.unwrap_or(0));
        let count = |digits: i64| digits.clamp(0, 1000) as u32;
        let whole = count(parts.whole.strip_prefix(b"0").unwrap_or(parts.whole).len() as i64 + exponent);
        let fractional = parts.has_point || parts.exponent.is_some();
        let text = std::str::from_utf8(text).unwrap_or_default();
        let survives_double = |value: f64| match fractional {
            // Seventeen digits are what a program prints when it writes a double exactly.
            true => {
                value.is_finite() && value != 0.0 && {
                    let digits = parts.significant_digits().max(1);
                    let same = |printed: String| {
                        printed
                            .bytes()
                            .take_while(|byte| *byte != b'e')
                            .filter(u8::is_ascii_digit)
                            .eq(parts.digits().skip_while(|digit| *digit == b'0').take(digits))
                    };
                    digits <= 17 && (same(format!("{value:e}")) || same(format!("{value:.*e}", digits - 1)))
                }
            }
            false => value.abs() < 9_007_199_254_740_992.0,
        };
        let is_short = parts.exponent.is_none() && parts.whole.len() + parts.fraction.len() <= 15;
        Self::Number(Digits {
            whole,
            scale: count(parts.fraction.len() as i64 - exponent),
            beyond_int: whole > 9 && text.parse::<i32>().is_err(),
            beyond_long: whole > 18 && text.parse::<i64>().is_err(),
            beyond_double: !(is_short || parts.significant_digits() == 0 || text.parse().is_ok_and(survives_double)),
            fractional,
            ..Digits::default()
        })
    }

    /// The same numbers, to be held as DECIMAL rather than DOUBLE.
    #[must_use]
    pub fn exact(self) -> Self {
        match self {
            Self::Number(digits) => Self::Number(Digits { beyond_double: true, ..digits }),
            other => other,
        }
    }

    /// Widens this type to cover `other` too. XML gives its `value_tag`: there one value counts as a list of one,
    /// and bare text as a record with only that field.
    ///
    /// It fails only for declared types that have nothing in common.
    pub fn merge(&mut self, other: Self, value_tag: Option<&str>) -> Result<()> {
        match (&mut *self, other) {
            (_, Self::Unknown)
            | (Self::Boolean, Self::Boolean)
            | (Self::Date, Self::Date)
            | (Self::Timestamp, Self::Date) => {}
            (Self::Unknown, other) | (Self::Date | Self::Timestamp, other @ Self::Timestamp) => *self = other,
            (Self::Number(a), Self::Number(b)) => {
                (a.whole, a.scale) = (a.whole.max(b.whole), a.scale.max(b.scale));
                a.beyond_int |= b.beyond_int;
                a.beyond_long |= b.beyond_long;
                a.beyond_double |= b.beyond_double;
                a.fractional |= b.fractional;
                a.special |= b.special;
                a.doubtful_dot |= b.doubtful_dot;
                a.decimal_comma |= b.decimal_comma;
            }
            (Self::List(a), Self::List(b)) => a.merge(*b, value_tag)?,
            (Self::List(a), one) if value_tag.is_some() => a.merge(one, value_tag)?,
            (_, list @ Self::List(_)) if value_tag.is_some() => {
                let one = std::mem::replace(self, list);
                self.merge(one, value_tag)?;
            }
            (Self::Struct(a), Self::Struct(b)) => a.merge(b, value_tag)?,
            (Self::Struct(a), text) if value_tag.is_some() => {
                a.entry(value_tag.unwrap_or_default()).merge(text, value_tag)?
            }
            (_, record @ Self::Struct(_)) if value_tag.is_some() => {
                let text = std::mem::replace(self, record);
                self.merge(text, value_tag)?;
            }
            (Self::Declared(a), Self::Declared(b)) => {
                *a = widen(a, &b).ok_or_else(|| {
                    Error::data("CANNOT_MERGE_SCHEMAS", format!("{} and {}", type_name(a), type_name(&b)))
                })?;
            }
            _ => *self = Self::Text,
        }
        Ok(())
    }

    fn to_type(&self, unordered: bool) -> DataType {
        match self {
            Self::Unknown | Self::Text => DataType::Utf8,
            Self::Boolean => DataType::Boolean,
            Self::Date => DataType::Date32,
            Self::Timestamp => timestamp_type(),
            Self::Number(digits) => match *digits {
                Digits { doubtful_dot: true, decimal_comma: true, .. } => DataType::Utf8,
                Digits { fractional: false, beyond_int: false, .. } if !unordered => DataType::Int32,
                Digits { fractional: false, beyond_long: false, .. } => DataType::Int64,
                Digits { fractional: true, beyond_double: false, .. } => DataType::Float64,
                Digits { special: false, whole, scale, .. } if whole + scale <= 38 => {
                    DataType::Decimal128((whole + scale) as u8, scale as i8)
                }
                _ => DataType::Utf8,
            },
            Self::List(element) => list_of(element.to_type(unordered)),
            // Parquet cannot store a struct without fields.
            Self::Struct(fields) if fields.fields.is_empty() => DataType::Utf8,
            Self::Struct(fields) => DataType::Struct(fields.to_fields(unordered).into()),
            Self::Declared(data_type) => without_void(data_type),
        }
    }
}

/// What is always NULL becomes STRING, as it does in text. No table can store a VOID.
fn without_void(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Null => DataType::Utf8,
        DataType::List(element) => list_of(without_void(element.data_type())),
        map if let Some((key, value)) = map_parts(map) => map_of(without_void(key), without_void(value)),
        DataType::Struct(fields) => {
            let storable = |field: &FieldRef| field.as_ref().clone().with_data_type(without_void(field.data_type()));
            DataType::Struct(fields.iter().map(storable).collect())
        }
        other => other.clone(),
    }
}
