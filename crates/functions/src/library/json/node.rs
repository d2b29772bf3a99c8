//! JSON as a source of typed values.

use std::borrow::Cow;

use arrow::array::timezone::Tz;
use arrow::datatypes::DataType;
use base64::prelude::{BASE64_STANDARD, Engine};
use inlet_error::Result;
use inlet_json::{Node as Json, NodeKind};
use inlet_variant::VariantColumn;

use crate::cast::convert;
use crate::cast::tree::{Builder, Node};
use crate::value::Value;

impl<'a> Node<'a> for Json<'a> {
    const MISMATCH: &'static str = "MALFORMED_RECORD_IN_PARSING";

    fn is_null(&self) -> bool {
        self.kind() == NodeKind::Null
    }

    fn elements(&self) -> Option<impl Iterator<Item = Self>> {
        Json::elements(*self)
    }

    fn members(&self) -> Option<impl Iterator<Item = (Cow<'a, str>, Self)>> {
        Json::members(*self)
    }

    fn add_to(&self, variants: &mut VariantColumn) -> Result<()> {
        variants.push_node(*self)
    }

    fn json(&self, _: Option<Tz>) -> String {
        Json::json(*self).into_owned()
    }

    fn leaf(&self, to: &DataType, builder: &Builder) -> Option<Value<'a>> {
        let text = self.text();
        let is_string = self.kind() == NodeKind::String;
        let format = match to {
            DataType::Date32 => builder.formats.date_format.as_ref(),
            _ => builder.formats.timestamp_format.as_ref(),
        };
        let is_accepted = match to {
            DataType::Utf8 => true,
            DataType::Binary => return BASE64_STANDARD.decode(&*text).ok().filter(|_| is_string).map(Into::into),
            DataType::Boolean => matches!(self.source(), "true" | "false"),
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
        is_accepted.then(|| convert(Value::Text(text), &DataType::Utf8, to, builder.zone).ok()).flatten()
    }
}
