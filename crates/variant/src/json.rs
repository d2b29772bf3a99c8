//! JSON text to VARIANT. `parquet-variant-json` would turn every decimal into a double, and so lose digits.

use std::borrow::Cow;

use inlet_error::{Error, Result, excerpt};
use parquet_variant::{
    ObjectFieldBuilder, Variant, VariantBuilder, VariantBuilderExt, VariantDecimal4, VariantDecimal8, VariantDecimal16,
};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::Encoded;

const MAX_DEPTH: usize = 128;

impl Encoded {
    /// Parses JSON. Numbers keep their digits, and a key that appears twice is an error.
    pub fn from_json(json: &str) -> Result<Self> {
        let mut builder = VariantBuilder::new();
        let parsed = serde_json::from_str(json).map_err(Into::into).and_then(|raw| append(raw, &mut builder, 0));
        parsed.map_err(|cause| {
            Error::data(
                "MALFORMED_RECORD_IN_PARSING",
                format!("Cannot read `{}` as a VARIANT: {cause}.", excerpt(json)),
            )
        })?;
        Ok(Self::finish(builder))
    }
}

/// The keys and unparsed values of a JSON object, in order, repeated keys included.
pub fn members(object: &str) -> serde_json::Result<Vec<(Cow<'_, str>, &RawValue)>> {
    struct Members;

    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(Cow<'de, str>, &'de RawValue)>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }

    serde_json::Deserializer::from_str(object).deserialize_map(Members)
}

fn append(
    raw: &RawValue,
    builder: &mut impl VariantBuilderExt,
    depth: usize,
) -> Result<(), Box<dyn std::error::Error>> {
    if depth > MAX_DEPTH {
        return Err(format!("it is nested past the limit of {MAX_DEPTH} levels").into());
    }
    let text = raw.get();
    match text.as_bytes().first() {
        Some(b'{') => {
            let members = members(text)?;
            let mut keys: Vec<&str> = members.iter().map(|(key, _)| key.as_ref()).collect();
            keys.sort_unstable();
            if let Some(pair) = keys.windows(2).find(|pair| pair[0] == pair[1]) {
                return Err(format!("the key `{}` appears twice", pair[0]).into());
            }
            let mut object = builder.try_new_object()?;
            for (key, value) in &members {
                append(value, &mut ObjectFieldBuilder::new(key, &mut object), depth + 1)?;
            }
            object.finish();
        }
        Some(b'[') => {
            let mut list = builder.try_new_list()?;
            for element in serde_json::from_str::<Vec<&RawValue>>(text)? {
                append(element, &mut list, depth + 1)?;
            }
            list.finish();
        }
        Some(b'"') => builder.append_value(serde_json::from_str::<String>(text)?.as_str()),
        Some(b't') => builder.append_value(true),
        Some(b'f') => builder.append_value(false),
        Some(b'n') => builder.append_value(Variant::Null),
        _ => builder
            .append_value(number(text).ok_or_else(|| format!("no type can hold all the digits of {}", excerpt(text)))?),
    }
    Ok(())
}

fn number(text: &str) -> Option<Variant<'static, 'static>> {
    if let Ok(integer) = text.parse::<i64>() {
        let narrow = i8::try_from(integer).map(Variant::from).or_else(|_| i16::try_from(integer).map(Variant::from));
        return Some(narrow.or_else(|_| i32::try_from(integer).map(Variant::from)).unwrap_or(integer.into()));
    }
    let (mantissa, exponent) =
        text.split_once(['e', 'E']).map_or((text, None), |(mantissa, exponent)| (mantissa, Some(exponent)));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    let as_decimal = || {
        let scale = u8::try_from(
            i32::try_from(fraction.len()).ok()?.checked_sub(exponent.map_or(Some(0), |e| e.parse().ok())?)?,
        )
        .ok()?;
        let unscaled = digits.parse::<i128>().ok()?;
        let small = || Some(VariantDecimal4::try_new(unscaled.try_into().ok()?, scale).ok()?.into());
        let medium = || Some(VariantDecimal8::try_new(unscaled.try_into().ok()?, scale).ok()?.into());
        small().or_else(medium).or_else(|| Some(VariantDecimal16::try_new(unscaled, scale).ok()?.into()))
    };
    let as_double = || {
        let significant = digits.trim_matches(['-', '0']).len();
        let value =
            text.parse::<f64>().ok().filter(|value| value.is_finite() && (*value != 0.0 || significant == 0))?;
        (significant <= 17).then_some(Variant::Double(value))
    };
    if exponent.is_some() { as_double().or_else(as_decimal) } else { as_decimal().or_else(as_double) }
}
