//! JSON held in strings.

mod node;
pub(super) mod path;

use std::borrow::Cow;

use arrow::array::{Array, ArrayRef, StringArray};
use arrow::compute::concat;
use arrow::datatypes::DataType;
use inlet_error::Result;
use inlet_files::RecordReader;
use inlet_json::{Dialect, Entry, Node, NodeKind, index_document};
use inlet_values::Printer;
use inlet_variant::is_variant;

use super::corrupt_record::{CORRUPT_RECORD_OPTION, parsing};
use super::record::{Options, TIME_OPTIONS, malformed, schema_of, take_schema, with_times_spelt};
use crate::call::Call;
use crate::cast::tree::Builder;
use crate::coerce::{map_parts, mismatch};
use crate::output::Output;
use crate::{Function, Typed};

const DIALECT_OPTIONS: &[&str] = &["allowComments", "allowUnquotedFieldNames", "allowSingleQuotes"];

/// Documents are gone through once for each level of their schema, and so many stay in a core's cache meanwhile.
const DOCUMENTS_AT_ONCE: usize = 512;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("to_json", 1..=2, to_json),
    Function::scalar("from_json", 2..=3, from_json),
    Function::scalar("schema_of_json", 1..=2, |mut call| {
        let known = ["primitivesAsString", "prefersDecimal", "inferTimestamp", "dropFieldIfAllNull"];
        let options = Options::take(&mut call, 1, &[TIME_OPTIONS, DIALECT_OPTIONS, &known])?;
        let reader = RecordReader::new("json", &options.0, call.rules.zone)?;
        schema_of(call, |sample| reader.type_of_json(sample))
    }),
];

fn to_json(mut call: Call<'_>) -> Result<Typed> {
    let options = Options::take(&mut call, 1, &[TIME_OPTIONS, &["ignoreNullFields"]])?;
    if !call.type_of(0).is_nested() {
        return Err(mismatch("`to_json` needs a struct, map, array or VARIANT."));
    }
    let rules = options.text_rules(&call)?;
    let printer = Printer { zone: rules.zone, omit_nulls: options.flag("ignoreNullFields")?.unwrap_or(true) };
    call.arrays(DataType::Utf8, false, move |arguments, rows| {
        let values = with_times_spelt(&arguments[0], &rules)?;
        let printer = printer.column(values.as_ref());
        Output::new(rows, values.logical_nulls()).expecting(32 * rows).written(|row, out| printer.push_json(row, out))
    })
}

fn from_json(mut call: Call<'_>) -> Result<Typed> {
    let options = Options::take(&mut call, 2, &[TIME_OPTIONS, DIALECT_OPTIONS, &["mode", CORRUPT_RECORD_OPTION]])?;
    let dialect = dialect_of(&options)?;
    let target = take_schema(&mut call)?;
    if !target.is_nested() || map_parts(&target).is_some_and(|(key, _)| *key != DataType::Utf8) {
        return Err(mismatch(
            "The schema of `from_json` must be a struct, an array, a VARIANT or a map with STRING keys.",
        ));
    }
    let builder = options.builder(&call)?;
    parsing(call, &options, target, move |texts: &StringArray, target: &DataType, is_strict| {
        let builder = Builder { is_strict, ..builder.clone() };
        let slice = |start: usize| texts.slice(start, DOCUMENTS_AT_ONCE.min(texts.len() - start));
        let starts = (0..texts.len().max(1)).step_by(DOCUMENTS_AT_ONCE);
        let parts = starts.map(|start| read_documents(&slice(start), target, &dialect, &builder));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        Ok(concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    })
}

fn read_documents(texts: &StringArray, target: &DataType, dialect: &Dialect, builder: &Builder) -> Result<ArrayRef> {
    let mut entries = Vec::new();
    let mut documents = Vec::with_capacity(texts.len());
    for text in texts {
        let start = entries.len();
        let text = text.unwrap_or_default();
        let document = index_as(text, target, dialect, builder.is_strict, &mut entries)?;
        documents.push((document, start..entries.len()));
    }
    let nodes: Vec<_> = documents.iter().map(|(text, range)| Node::new(text, &entries[range.clone()])).collect();
    builder.build(&nodes, target)
}

fn dialect_of(options: &Options) -> Result<Dialect> {
    Ok(Dialect {
        no_special_numbers: false,
        comments: options.flag("allowComments")?.unwrap_or(false),
        unquoted_names: options.flag("allowUnquotedFieldNames")?.unwrap_or(false),
        no_single_quotes: !options.flag("allowSingleQuotes")?.unwrap_or(true),
        ..path::DIALECT
    })
}

/// Appends the index of a document, or none for NULL, and gives the text that it is of.
///
/// Spark reads a lone object as an array of one, and whatever is not a record as a record of NULLs.
fn index_as<'a>(
    text: &'a str,
    target: &DataType,
    dialect: &Dialect,
    is_strict: bool,
    entries: &mut Vec<Entry>,
) -> Result<Cow<'a, str>> {
    let is_record = |data_type: &DataType| matches!(data_type, DataType::Struct(_)) && !is_variant(data_type);
    let start = entries.len();
    let _unless_malformed = index_document(text, dialect, entries);
    let respelt = match (Node::new(text, &entries[start..]).map(Node::kind), target) {
        (Some(NodeKind::Object), DataType::List(element)) if is_record(element.data_type()) => format!("[{text}]"),
        (Some(kind), _) if kind == NodeKind::Object || !is_record(target) => return Ok(text.into()),
        _ if text.trim().is_empty() => String::new(),
        _ if is_strict => return Err(malformed(text, "JSON of that schema")),
        _ if is_record(target) => "{}".to_owned(),
        _ => String::new(),
    };
    entries.truncate(start);
    let _unless_empty = index_document(&respelt, dialect, entries);
    Ok(respelt.into())
}
