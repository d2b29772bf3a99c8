//! A piece of JSON that is parsed only as far as it is looked into, so that numbers keep their digits.

use std::borrow::Cow;

use arrow::array::timezone::Tz;
use arrow::datatypes::DataType;
use base64::prelude::{BASE64_STANDARD, Engine};
use inlet_variant::{Encoded, members};
use serde_json::value::RawValue;

use crate::cast::convert;
use crate::cast::tree::{Builder, Node};
use crate::value::Value;

#[derive(Clone, Copy)]
pub(super) struct Json<'a>(&'a str);

/// Standard JSON for text that has strings in single quotes, which Spark reads.
pub(super) fn standard(text: &str) -> Cow<'_, str> {
    if !text.contains('\'') {
        return text.into();
    }
    let mut json = String::with_capacity(text.len());
    let mut open = None;
    let mut chars = text.chars();
    while let Some(ch) = chars.next() {
        match (ch, open) {
            ('\\', Some(_)) => json.extend(
                chars.next().into_iter().flat_map(|next| (next != '\'').then_some(ch).into_iter().chain([next])),
            ),
            ('"', Some('\'')) => json.push_str("\\\""),
            ('"' | '\'', _) if open.is_none_or(|quote| quote == ch) => {
                open = open.xor(Some(ch));
                json.push('"');
            }
            _ => json.push(ch),
        }
    }
    json.into()
}

impl<'a> Json<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        serde_json::from_str::<&RawValue>(text).ok().map(|raw| Self(raw.get()))
    }

    /// A string without its quotes, or anything else as JSON.
    pub fn text(&self) -> String {
        serde_json::from_str(self.0).unwrap_or_else(|_| self.json(None))
    }
}

impl Node for Json<'_> {
    const MISMATCH: &'static str = "MALFORMED_RECORD_IN_PARSING";

    fn is_null(&self) -> bool {
        self.0 == "null"
    }

    fn elements(&self) -> Option<Vec<Self>> {
        Some(serde_json::from_str::<Vec<&RawValue>>(self.0).ok()?.into_iter().map(|raw| Self(raw.get())).collect())
    }

    fn members(&self) -> Option<Vec<(String, Self)>> {
        Some(members(self.0).ok()?.into_iter().map(|(key, raw)| (key.into_owned(), Self(raw.get()))).collect())
    }

    fn encoded(&self) -> Option<Encoded> {
        Encoded::from_json(self.0).ok()
    }

    /// Without the blanks between tokens.
    fn json(&self, _: Option<Tz>) -> String {
        let mut in_string = false;
        let mut is_escaped = false;
        let keep = |ch: &char| {
            in_string ^= *ch == '"' && !is_escaped;
            is_escaped = in_string && *ch == '\\' && !is_escaped;
            in_string || !ch.is_ascii_whitespace()
        };
        self.0.chars().filter(keep).collect()
    }

    fn leaf(&self, to: &DataType, builder: &Builder) -> Option<Value<'static>> {
        let text = self.text();
        let is_string = self.0.starts_with('"');
        let format = match to {
            DataType::Date32 => builder.formats.date_format.as_ref(),
            _ => builder.formats.timestamp_format.as_ref(),
        };
        let is_accepted = match to {
            DataType::Utf8 => true,
            DataType::Binary => return BASE64_STANDARD.decode(text).ok().filter(|_| is_string).map(Into::into),
            DataType::Boolean => matches!(self.0, "true" | "false"),
            DataType::Timestamp(_, Some(_)) if !is_string => {
                return text.parse::<i64>().ok()?.checked_mul(1_000_000).map(Into::into);
            }
            DataType::Date32 | DataType::Timestamp(..) if let Some(format) = format => {
                let (wall, instant) = format.read(&text, builder.zone)?;
                return match to {
                    DataType::Timestamp(_, Some(_)) => Some(instant.into()),
                    _ => convert(wall.into(), &inlet_values::timestamp_ntz_type(), to, None).ok(),
                };
            }
            DataType::Date32 | DataType::Timestamp(..) => is_string,
            DataType::Decimal128(..) => true,
            _ if to.is_floating() => !is_string || text.ends_with(['N', 'y', 'F']),
            _ => !is_string,
        };
        is_accepted.then(|| convert(text.into(), &DataType::Utf8, to, builder.zone).ok()).flatten()
    }
}
