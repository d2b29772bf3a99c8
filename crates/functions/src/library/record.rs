//! What the functions of JSON, CSV, XML and Avro held in values have in common.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use inlet_error::{Error, Result, excerpt};
use inlet_values::{Pattern, Printer, TextRules, parse_zone, timestamp_ntz_type, type_name};
use inlet_variant::is_variant;

use super::lists::{as_lists, to_maps, with_values};
use crate::Typed;
use crate::call::Call;
use crate::cast::tree::Builder;
use crate::coerce::mismatch;
use crate::output::Output;

/// The options that say how dates and timestamps are spelt.
pub(super) const TIME_OPTIONS: &[&str] = &["timeZone", "dateFormat", "timestampFormat"];

/// The options of a call, each under the spelling that the function knows.
#[derive(Clone, Default)]
pub(super) struct Options(pub Vec<(String, String)>);

impl Options {
    /// Removes the map of options, if the call has one at `position`. Only the `known` ones are allowed.
    pub fn take(call: &mut Call<'_>, position: usize, known: &[&[&str]]) -> Result<Self> {
        if call.args.len() <= position {
            return Ok(Self::default());
        }
        let map = call.args.remove(position).constant(&format!("The options of `{}`", call.name))?.to_array()?;
        let pairs = map
            .as_map_opt()
            .filter(|map| map.is_valid(0))
            .ok_or_else(|| mismatch("Options are given as map('key', 'value')."))?
            .value(0);
        let option = |at| {
            let [key, value] =
                [0, 1].map(|part| Printer::default().text(pairs.column(part), at).ok().flatten().unwrap_or_default());
            let name = known.iter().copied().flatten().find(|name| name.eq_ignore_ascii_case(&key));
            name.map(|name| ((*name).to_owned(), value))
                .ok_or_else(|| Error::unsupported(format!("The option `{key}` of `{}`", call.name)))
        };
        let options = (0..pairs.len()).map(option).collect::<Result<Vec<_>>>()?;
        call.capture(datafusion::logical_expr::lit(format!("{options:?}")));
        Ok(Self(options))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        let invalid = |_| Error::request("INVALID_OPTION_VALUE", format!("The option `{name}` must be true or false."));
        self.get(name).map(|value| value.to_ascii_lowercase().parse().map_err(invalid)).transpose()
    }

    /// Whether a record that does not fit is an error.
    pub fn fails_fast(&self, call: &Call<'_>) -> Result<Option<bool>> {
        let fails_fast = |mode: &str| match mode.to_ascii_uppercase().as_str() {
            "FAILFAST" => Ok(true),
            "PERMISSIVE" => Ok(false),
            _ => Err(Error::unsupported(format!("The mode {mode} of `{}`", call.name))),
        };
        self.get("mode").map(fails_fast).transpose()
    }

    pub fn text_rules(&self, call: &Call<'_>) -> Result<TextRules> {
        let pattern = |name| self.get(name).map(|pattern| Pattern::new(pattern).map(Arc::new)).transpose();
        Ok(TextRules {
            zone: self.get("timeZone").map(parse_zone).transpose()?.or(call.rules.zone),
            date_format: pattern("dateFormat")?,
            timestamp_format: pattern("timestampFormat")?,
            ..TextRules::default()
        })
    }

    pub fn builder(&self, call: &Call<'_>) -> Result<Builder> {
        let formats = self.text_rules(call)?;
        Ok(Builder { is_strict: self.fails_fast(call)?.unwrap_or(false), zone: formats.zone, formats })
    }
}

/// Removes the second argument, which spells the type of the result.
pub(super) fn take_schema(call: &mut Call<'_>) -> Result<DataType> {
    let target = crate::types::schema_type(&call.take_text(1, "schema")?.unwrap_or_default())?;
    let whole = Field::new("", target.clone(), true);
    let is_interval = |field: &&Field| matches!(field.data_type(), DataType::Interval(_) | DataType::Duration(_));
    if Schema::new(vec![whole]).flattened_fields().iter().any(is_interval) {
        return Err(Error::unsupported(format!(
            "An interval in the schema of `{}`, rather than a STRING to cast,",
            call.name
        )));
    }
    Ok(target)
}

pub(super) fn malformed(text: &str, as_what: &str) -> Error {
    Error::data("MALFORMED_RECORD_IN_PARSING", format!("Cannot read `{}` as {as_what}.", excerpt(text)))
}

/// Turns the dates and timestamps for which `rules` have a pattern into text, at any depth.
pub(super) fn with_times_spelt(array: &ArrayRef, rules: &TextRules) -> Result<ArrayRef> {
    let spelt = |pattern: &Pattern, times: &ArrayRef, zone| {
        let micros = cast(times, &DataType::Int64)?;
        let micros = micros.as_primitive::<Int64Type>();
        let unprintable = || Error::data("DATETIME_OVERFLOW", "A date or timestamp cannot be printed in that pattern.");
        Output::new(array.len(), array.nulls().cloned())
            .written(|row, out: &mut String| pattern.print(micros.value(row), zone, out).ok_or_else(unprintable))
    };
    match (array.data_type(), &rules.date_format, &rules.timestamp_format) {
        (_, None, None) => Ok(Arc::clone(array)),
        (DataType::Date32, Some(pattern), _) => spelt(pattern, &cast(array, &timestamp_ntz_type())?, None),
        (DataType::Timestamp(_, Some(_)), _, Some(pattern)) => spelt(pattern, array, rules.zone),
        (DataType::List(_), ..) => {
            with_values(array.as_list(), with_times_spelt(array.as_list::<i32>().values(), rules)?)
        }
        (DataType::Map(..), ..) => {
            let maps = array.as_map();
            let values = with_times_spelt(maps.values(), rules)?;
            to_maps(&as_lists(array), Arc::clone(maps.keys()), values)
        }
        (record @ DataType::Struct(fields), ..) if !is_variant(record) => {
            let columns = array.as_struct().columns().iter().map(|column| with_times_spelt(column, rules));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let fields = fields.iter().zip(&columns);
            let fields = fields.map(|(field, column)| Field::new(field.name(), column.data_type().clone(), true));
            Ok(Arc::new(StructArray::try_new_with_length(
                fields.collect(),
                columns,
                array.nulls().cloned(),
                array.len(),
            )?))
        }
        _ => Ok(Arc::clone(array)),
    }
}

/// The constant that `schema_of_json` and its kin give for their sample.
pub(super) fn schema_of(mut call: Call<'_>, infer: impl FnOnce(&str) -> Result<DataType>) -> Result<Typed> {
    let sample = call.take_text(0, "sample")?;
    let sample = sample.ok_or_else(|| mismatch(format!("The sample of `{}` cannot be NULL.", call.name)))?;
    Ok(schema_text(&infer(&sample)?).as_str().into())
}

fn schema_text(data_type: &DataType) -> String {
    match data_type {
        DataType::List(element) => format!("ARRAY<{}>", schema_text(element.data_type())),
        DataType::Struct(fields) => {
            let field =
                |field: &Arc<Field>| format!("{}: {}", field_name(field.name()), schema_text(field.data_type()));
            format!("STRUCT<{}>", fields.iter().map(field).collect::<Vec<_>>().join(", "))
        }
        _ => type_name(data_type).to_uppercase(),
    }
}

/// Unlike a column's, a field's name needs no backticks for being a keyword.
fn field_name(name: &str) -> String {
    let is_word = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphabetic());
    if is_word { name.to_owned() } else { inlet_sql::quote_name(name) }
}
