//! JSON and CSV held in strings.

mod node;
pub(super) mod path;

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, AsArray, StructArray};
use arrow::datatypes::DataType;
use inlet_error::{Error, Result, excerpt};
use inlet_json::{Dialect, Entry, Node, NodeKind, index_document};
use inlet_values::{Column, Pattern, Printer, TextRules, parse_zone};
use inlet_variant::is_variant;

use crate::call::Call;
use crate::call::Want::Text;
use crate::cast::tree::Builder;
use crate::coerce::{map_parts, mismatch};
use crate::output::Output;
use crate::{Function, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("to_json", 1..=2, to_json),
    Function::scalar("from_json", 2..=3, from_json),
    Function::scalar("from_csv", 2..=3, from_csv),
];

/// Removes the map of options, if the call has one at `position`. Only the `known` ones are allowed.
fn take_options(call: &mut Call<'_>, position: usize, known: &[&str]) -> Result<Vec<(String, String)>> {
    if call.args.len() <= position {
        return Ok(Vec::new());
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
        let name = known.iter().find(|name| name.eq_ignore_ascii_case(&key));
        name.map(|name| ((*name).to_owned(), value))
            .ok_or_else(|| Error::unsupported(format!("The option `{key}` of `{}`", call.name)))
    };
    let options = (0..pairs.len()).map(option).collect::<Result<Vec<_>>>()?;
    call.capture(datafusion::logical_expr::lit(format!("{options:?}")));
    Ok(options)
}

fn builder(call: &Call<'_>, options: &[(String, String)]) -> Result<Builder> {
    let mut builder = Builder { is_strict: false, zone: call.rules.zone, formats: TextRules::default() };
    for (name, value) in options {
        match name.as_str() {
            "mode" if value.eq_ignore_ascii_case("FAILFAST") => builder.is_strict = true,
            "mode" if !value.eq_ignore_ascii_case("PERMISSIVE") => {
                return Err(Error::unsupported(format!("The mode {value} of `{}`", call.name)));
            }
            "timeZone" => builder.zone = Some(parse_zone(value)?),
            "dateFormat" => builder.formats.date_format = Some(Arc::new(Pattern::new(value)?)),
            "timestampFormat" => builder.formats.timestamp_format = Some(Arc::new(Pattern::new(value)?)),
            _ => {}
        }
    }
    builder.formats.zone = builder.zone;
    Ok(builder)
}

fn to_json(mut call: Call<'_>) -> Result<Typed> {
    let options = take_options(&mut call, 1, &["ignoreNullFields"])?;
    if !call.type_of(0).is_nested() {
        return Err(mismatch("`to_json` needs a struct, map, array or VARIANT."));
    }
    let printer = Printer {
        zone: call.rules.zone,
        omit_nulls: !options.iter().any(|(_, value)| value.eq_ignore_ascii_case("false")),
    };
    call.arrays(DataType::Utf8, false, move |arguments, rows| {
        let printer = printer.column(arguments[0].as_ref());
        Output::new(rows, arguments[0].logical_nulls())
            .expecting(32 * rows)
            .written(|row, out| printer.push_json(row, out))
    })
}

fn malformed(text: &str, as_what: &str) -> Error {
    Error::data("MALFORMED_RECORD_IN_PARSING", format!("Cannot read `{}` as {as_what}.", excerpt(text)))
}

fn from_json(mut call: Call<'_>) -> Result<Typed> {
    let options = take_options(&mut call, 2, &["mode", "timeZone", "dateFormat", "timestampFormat"])?;
    let target = crate::types::schema_type(&call.take_text(1, "schema")?.unwrap_or_default())?;
    if !target.is_nested() || map_parts(&target).is_some_and(|(key, _)| *key != DataType::Utf8) {
        return Err(mismatch(
            "The schema of `from_json` must be a struct, an array, a VARIANT or a map with STRING keys.",
        ));
    }
    let builder = builder(&call, &options)?;
    call.wanting(&[Text])?.arrays(target.clone(), builder.is_strict, move |arguments, _| {
        let mut entries = Vec::new();
        let mut documents = Vec::new();
        for text in arguments[0].as_string::<i32>() {
            let start = entries.len();
            let text = text.unwrap_or_default();
            let document = index_as(text, &target, builder.is_strict, &mut entries)?;
            documents.push((document, start..entries.len()));
        }
        let nodes: Vec<_> = documents.iter().map(|(text, range)| Node::new(text, &entries[range.clone()])).collect();
        builder.build(&nodes, &target)
    })
}

/// Appends the index of a document, or none for NULL, and gives the text that it is of.
///
/// Spark reads a lone object as an array of one, and whatever is not a record as a record of NULLs.
fn index_as<'a>(text: &'a str, target: &DataType, is_strict: bool, entries: &mut Vec<Entry>) -> Result<Cow<'a, str>> {
    const DIALECT: Dialect = Dialect { no_special_numbers: false, ..path::DIALECT };
    let is_record = |data_type: &DataType| matches!(data_type, DataType::Struct(_)) && !is_variant(data_type);
    let start = entries.len();
    let _unless_malformed = index_document(text, &DIALECT, entries);
    let respelt = match (Node::new(text, &entries[start..]).map(Node::kind), target) {
        (Some(NodeKind::Object), DataType::List(element)) if is_record(element.data_type()) => format!("[{text}]"),
        (Some(kind), _) if kind == NodeKind::Object || !is_record(target) => return Ok(text.into()),
        _ if text.trim().is_empty() => String::new(),
        _ if is_strict => return Err(malformed(text, "JSON of that schema")),
        _ if is_record(target) => "{}".to_owned(),
        _ => String::new(),
    };
    entries.truncate(start);
    let _unless_empty = index_document(&respelt, &DIALECT, entries);
    Ok(respelt.into())
}

fn from_csv(mut call: Call<'_>) -> Result<Typed> {
    let options = take_options(
        &mut call,
        2,
        &["mode", "timeZone", "dateFormat", "timestampFormat", "sep", "delimiter", "nullValue"],
    )?;
    let fields =
        arrow::datatypes::Fields::from(crate::declared_fields(&call.take_text(1, "schema")?.unwrap_or_default())?);
    let option = |names: &[&str]| {
        options.iter().find(|(name, _)| names.contains(&name.as_str())).map(|(_, value)| value.clone())
    };
    let separator = option(&["sep", "delimiter"]).filter(|sep| !sep.is_empty()).unwrap_or(",".to_owned());
    let null = option(&["nullValue"]).unwrap_or_default();
    let builder = builder(&call, &options)?;
    call.wanting(&[Text])?.arrays(DataType::Struct(fields.clone()), builder.is_strict, move |arguments, rows| {
        let mut columns =
            fields.iter().map(|field| Column::new(field.data_type(), rows)).collect::<Result<Vec<_>>>()?;
        for line in arguments[0].as_string::<i32>() {
            let values = line.map(|line| csv_fields(line, &separator)).unwrap_or_default();
            let mut fits = line.is_none() || values.len() == columns.len();
            for (position, column) in columns.iter_mut().enumerate() {
                let pushed = values
                    .get(position)
                    .filter(|value| !value.is_empty() && **value != null)
                    .map(|value| column.push_text(value.as_bytes(), &builder.formats));
                fits &= !matches!(pushed, Some(Err(_)));
                if !matches!(pushed, Some(Ok(()))) {
                    column.push_null();
                }
            }
            if builder.is_strict && !fits {
                return Err(malformed(line.unwrap_or_default(), "CSV of that schema"));
            }
        }
        Ok(Arc::new(StructArray::try_new(
            fields.clone(),
            columns.into_iter().map(Column::finish).collect::<Result<_>>()?,
            arguments[0].nulls().cloned(),
        )?))
    })
}

/// The fields of one record, quoted as files are read: a quote within quotes is doubled.
fn csv_fields(line: &str, separator: &str) -> Vec<String> {
    let mut fields: Vec<String> = Vec::new();
    for part in line.split(separator) {
        match fields.last_mut().filter(|last| last.starts_with('"') && last.matches('"').count() % 2 == 1) {
            Some(open) => open.extend([separator, part]),
            None => fields.push(part.to_owned()),
        }
    }
    let unquoted = |field: String| {
        field
            .strip_prefix('"')
            .and_then(|field| field.strip_suffix('"'))
            .map_or(field.clone(), |inner| inner.replace("\"\"", "\""))
    };
    fields.into_iter().map(unquoted).collect()
}
