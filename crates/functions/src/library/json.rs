//! JSON and CSV held in strings.

mod node;

use std::sync::Arc;

use arrow::array::{Array, AsArray, StringArray, StructArray};
use arrow::datatypes::DataType;
use inlet_error::{Error, Result, excerpt};
use inlet_values::{Column, Pattern, Printer, TextRules, parse_zone, same_name};
use inlet_variant::{Path, Step, is_variant};

use self::node::{Json, standard};
use crate::call::Call;
use crate::call::Want::{Int, Text};
use crate::cast::tree::{Builder, Node};
use crate::coerce::{map_parts, mismatch};
use crate::{Function, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("to_json", 1..=2, to_json),
    Function::scalar("from_json", 2..=3, from_json),
    Function::scalar("from_csv", 2..=3, from_csv),
    Function::scalar("get_json_object", 2..=2, |call| {
        call.map(&[Text], Text, |row| {
            let text = standard(row.text(0));
            let found = Path::parse(row.text(1))
                .ok()
                .zip(Json::parse(&text))
                .and_then(|(path, json)| select(json, &path.0, false).ok().flatten());
            found
                .map(|(text, is_array_of_one)| if is_array_of_one { text[1..text.len() - 1].to_owned() } else { text })
                .into()
        })
    }),
    Function::scalar("(json_member)", 2..=2, |call| {
        call.map(&[Text], Text, |row| {
            let text = standard(row.text(0));
            let member = Json::parse(&text).and_then(|json| {
                json.members()?.into_iter().rfind(|(key, value)| key == row.text(1) && !value.is_null())
            });
            member.map(|(_, value)| value.text()).into()
        })
    }),
    Function::scalar("json_array_length", 1..=1, |call| {
        call.map(&[Text], Int, |row| {
            Json::parse(&standard(row.text(0))).and_then(|json| json.elements()).map(|elements| elements.len()).into()
        })
    }),
    Function::scalar("json_object_keys", 1..=1, |call| {
        call.wanting(&[Text])?.arrays(inlet_values::list_of(DataType::Utf8), false, |arguments, _| {
            let mut lists = arrow::array::ListBuilder::new(arrow::array::StringBuilder::new());
            lists.extend(arguments[0].as_string::<i32>().iter().map(|text| {
                Some(
                    Json::parse(&standard(text?))?.members()?.into_iter().map(|(key, _)| Some(key)).collect::<Vec<_>>(),
                )
            }));
            Ok(Arc::new(lists.finish()))
        })
    }),
];

/// `text:path`.
pub(super) fn colon_path(mut call: Call<'_>) -> Result<Typed> {
    if !matches!(call.type_of(0), DataType::Utf8 | DataType::Null) {
        return Err(mismatch(format!(
            "A `:` path applies to a VARIANT or a STRING of JSON, not {}.",
            inlet_values::type_name(call.type_of(0))
        )));
    }
    let path = Path::parse(&call.take_text(1, "path")?.unwrap_or_default())?;
    call.try_map(&[Text], Text, move |row| {
        Ok(Json::parse(&standard(row.text(0)))
            .map(|json| select(json, &path.0, true))
            .transpose()?
            .flatten()
            .map(|(text, _)| text)
            .into())
    })
}

/// What a path leads to, as text, and whether that is the array which `[*]` made of a single match.
fn select(json: Json<'_>, path: &[Step], ignores_case: bool) -> Result<Option<(String, bool)>> {
    let mut found = json;
    for (position, step) in path.iter().enumerate() {
        let next = match step {
            Step::Index(index) => found.elements().and_then(|elements| elements.into_iter().nth(*index)),
            Step::Name(name) | Step::Key(name) => {
                let is_match =
                    |key: &str| key == name || (ignores_case && matches!(step, Step::Name(_)) && same_name(key, name));
                let mut matches = found.members().unwrap_or_default().into_iter().filter(|(key, _)| is_match(key));
                match (matches.next(), matches.next()) {
                    (Some((first, _)), Some((second, _))) if first != second => {
                        return Err(Error::data(
                            "AMBIGUOUS_REFERENCE_TO_FIELDS",
                            format!(
                                "The JSON has both `{first}` and `{second}`. Write ['{name}'] to choose by letter case."
                            ),
                        ));
                    }
                    (first, _) => first.map(|(_, value)| value),
                }
            }
            Step::Every => {
                let rest = &path[position + 1..];
                let within = |element| {
                    if rest.contains(&Step::Every) {
                        Ok(select(element, rest, ignores_case)?.map(|(text, _)| text))
                    } else {
                        raw_at(element, rest, ignores_case)
                    }
                };
                let parts = found
                    .elements()
                    .unwrap_or_default()
                    .into_iter()
                    .map(within)
                    .filter_map(Result::transpose)
                    .collect::<Result<Vec<_>>>()?;
                return Ok((!parts.is_empty()).then(|| (format!("[{}]", parts.join(",")), parts.len() == 1)));
            }
        };
        let Some(next) = next else { return Ok(None) };
        found = next;
    }
    Ok((!found.is_null()).then(|| (found.text(), false)))
}

/// The JSON at the end of a path without `[*]`.
fn raw_at(json: Json<'_>, path: &[Step], ignores_case: bool) -> Result<Option<String>> {
    let step = |json: Json<'_>, step: &Step| -> Option<String> {
        let found = match step {
            Step::Index(index) => json.elements()?.into_iter().nth(*index)?,
            Step::Name(name) if ignores_case => json.members()?.into_iter().find(|(key, _)| same_name(key, name))?.1,
            Step::Name(name) | Step::Key(name) => {
                json.members()?.into_iter().find(|(key, value)| key == name && !value.is_null())?.1
            }
            Step::Every => return None,
        };
        Some(found.json(None))
    };
    Ok(path.iter().try_fold(json.json(None), |text, next| step(Json::parse(&text)?, next)))
}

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
        Ok(Arc::new(
            (0..rows)
                .map(|row| arguments[0].is_valid(row).then(|| printer.json_text(&arguments[0], row)).transpose())
                .collect::<Result<StringArray>>()?,
        ))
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
    let is_record = |data_type: &DataType| matches!(data_type, DataType::Struct(_)) && !is_variant(data_type);
    let lists_records = matches!(&target, DataType::List(element) if is_record(element.data_type()));
    call.wanting(&[Text])?.arrays(target.clone(), builder.is_strict, move |arguments, _| {
        // Spark reads a lone object as an array of one, and whatever is not a record as a record of NULLs.
        let respelt = |text: &str| match Json::parse(text) {
            _ if text.trim().is_empty() => Ok(None),
            Some(json) if lists_records && json.members().is_some() => Ok(Some(format!("[{text}]"))),
            Some(json) if !is_record(&target) || json.members().is_some() => Ok(Some(text.to_owned())),
            _ if builder.is_strict => Err(malformed(text, "JSON of that schema")),
            _ => Ok(is_record(&target).then(|| "{}".to_owned())),
        };
        let texts = arguments[0]
            .as_string::<i32>()
            .iter()
            .map(|text| text.map_or(Ok(None), |text| respelt(&standard(text))))
            .collect::<Result<Vec<_>>>()?;
        builder.build(texts.iter().map(|text| Json::parse(text.as_ref()?)).collect(), &target)
    })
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
