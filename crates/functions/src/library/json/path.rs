//! Paths into JSON that is held in strings.
//!
//! Each function reads `parsed_json(text)`, which is the text with its index. Calls on the same text share that
//! expression, so the optimizer has a document parsed once for all the paths that a query takes.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, ListBuilder, StringArray, StringBuilder, StructArray, UInt32Array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Fields, UInt32Type};
use inlet_error::{Error, Result};
use inlet_json::{Dialect, Entry, Node, NodeKind, index_document};
use inlet_values::{list_of, same_name, type_name};
use inlet_variant::{Path, Step};

use crate::call::Call;
use crate::call::Want::Text;
use crate::coerce::mismatch;
use crate::memo::Memo;
use crate::output::{Output, offset};
use crate::row::any_null;
use crate::{Function, Typed};

/// Spark reads strings in single quotes too.
pub(super) const DIALECT: Dialect = Dialect { no_single_quotes: false, half_surrogates: true, ..Dialect::STANDARD };

pub(in crate::library) const HELPERS: &[Function] = &[Function::scalar("parsed_json", 1..=1, |call| {
    call.arrays(DataType::Struct(document_fields()), false, |arguments, _| parse(&arguments[0]))
})];

pub(in crate::library) const FUNCTIONS: &[Function] = &[
    Function::scalar("get_json_object", 2..=2, |call| {
        let paths = Memo::new(call.args.get(1), |path| Ok(Path::parse(path).ok()));
        parsed(call)?.arrays(DataType::Utf8, false, move |arguments, rows| {
            let mut paths = paths.clone();
            let documents = Documents::new(&arguments[0]);
            let spellings = arguments[1].as_string::<i32>();
            Output::new(rows, any_null(arguments, rows)).written(|row, out: &mut String| {
                let path = paths.get(spellings.value(row)).ok()?.as_ref()?;
                let (text, is_array_of_one) = select(documents.get(row)?, &path.0, false).ok()??;
                out.push_str(if is_array_of_one { &text[1..text.len() - 1] } else { &text });
                Some(())
            })
        })
    }),
    Function::scalar("(json_member)", 2..=2, |call| {
        parsed(call)?.arrays(DataType::Utf8, false, |arguments, rows| {
            let documents = Documents::new(&arguments[0]);
            let keys = arguments[1].as_string::<i32>();
            Output::new(rows, any_null(arguments, rows)).written(|row, out: &mut String| {
                let is_wanted = |(key, value): &(Cow<'_, str>, Node<'_>)| key == keys.value(row) && !is_null(*value);
                documents.get(row)?.members()?.filter(is_wanted).last().map(|(_, value)| out.push_str(&value.text()))
            })
        })
    }),
    Function::scalar("json_array_length", 1..=1, |call| {
        parsed(call)?.arrays(DataType::Int32, false, |arguments, rows| {
            let documents = Documents::new(&arguments[0]);
            Output::new(rows, None).values(&DataType::Int32, |row| Some(documents.get(row)?.elements()?.count()))
        })
    }),
    Function::scalar("json_object_keys", 1..=1, |call| {
        parsed(call)?.arrays(list_of(DataType::Utf8), false, |arguments, rows| {
            let documents = Documents::new(&arguments[0]);
            let mut lists = ListBuilder::new(StringBuilder::new());
            lists.extend((0..rows).map(|row| Some(documents.get(row)?.members()?.map(|(key, _)| Some(key)))));
            Ok(Arc::new(lists.finish()))
        })
    }),
];

/// `text:path`.
pub(in crate::library) fn colon_path(mut call: Call<'_>) -> Result<Typed> {
    if !matches!(call.type_of(0), DataType::Utf8 | DataType::Null) {
        let given = type_name(call.type_of(0));
        return Err(mismatch(format!("A `:` path applies to a VARIANT or a STRING of JSON, not {given}.")));
    }
    let path = Path::parse(&call.take_text(1, "path")?.unwrap_or_default())?;
    parsed(call)?.arrays(DataType::Utf8, true, move |arguments, rows| {
        let documents = Documents::new(&arguments[0]);
        Output::new(rows, None).written(|row, out: &mut String| {
            let found = documents.get(row).map(|document| select(document, &path.0, true));
            found.map(|found| found.map(|found| found.map(|(text, _)| out.push_str(&text))))
        })
    })
}

/// The call with strings for arguments, of which the first is parsed.
fn parsed(call: Call<'_>) -> Result<Call<'_>> {
    let mut call = call.wanting(&[Text])?;
    let document = call.rules.call("parsed_json", vec![call.args.remove(0)])?;
    call.args.insert(0, document);
    Ok(call)
}

fn document_fields() -> Fields {
    vec![Field::new("text", DataType::Utf8, true), Field::new("index", list_of(DataType::UInt32), true)].into()
}

/// Text that is not JSON has an empty index.
fn parse(texts: &ArrayRef) -> Result<ArrayRef> {
    let mut entries = Vec::new();
    let mut offsets = vec![0];
    for text in texts.as_string::<i32>() {
        let _unless_malformed = text.map(|text| index_document(text, &DIALECT, &mut entries));
        offsets.push(offset(entries.as_flattened().len())?);
    }
    let numbers = Arc::new(UInt32Array::from(entries.into_flattened()));
    let number = Arc::new(Field::new_list_field(DataType::UInt32, true));
    let indexes = ListArray::try_new(number, OffsetBuffer::new(offsets.into()), numbers, None)?;
    Ok(Arc::new(StructArray::try_new(document_fields(), vec![Arc::clone(texts), Arc::new(indexes)], None)?))
}

/// Reads what `parsed_json` gives.
struct Documents<'a> {
    nulls: Option<&'a NullBuffer>,
    texts: &'a StringArray,
    offsets: &'a [i32],
    numbers: &'a [u32],
}

impl<'a> Documents<'a> {
    fn new(array: &'a ArrayRef) -> Self {
        let parts = array.as_struct();
        let indexes = parts.column(1).as_list::<i32>();
        let numbers = indexes.values().as_primitive::<UInt32Type>().values();
        Self { nulls: parts.nulls(), texts: parts.column(0).as_string(), offsets: indexes.offsets(), numbers }
    }

    #[inline]
    fn get(&self, row: usize) -> Option<Node<'a>> {
        let entries: &[Entry] = self.numbers[self.offsets[row] as usize..self.offsets[row + 1] as usize].as_chunks().0;
        Node::new(self.texts.value(row), entries).filter(|_| self.nulls.is_none_or(|nulls| nulls.is_valid(row)))
    }
}

fn is_null(json: Node<'_>) -> bool {
    json.kind() == NodeKind::Null
}

/// What a path leads to, as text, and whether that is the array which `[*]` made of a single match.
fn select<'a>(mut json: Node<'a>, path: &[Step], ignores_case: bool) -> Result<Option<(Cow<'a, str>, bool)>> {
    for (position, step) in path.iter().enumerate() {
        let next = match step {
            Step::Index(index) => json.elements().and_then(|mut elements| elements.nth(*index)),
            Step::Name(name) if ignores_case => member_in_any_case(json, name)?,
            Step::Name(name) | Step::Key(name) => member(json, |key, _| key == name),
            Step::Every => return select_in_each(json, &path[position + 1..], ignores_case),
        };
        let Some(next) = next else { return Ok(None) };
        json = next;
    }
    Ok((!is_null(json)).then(|| (json.text(), false)))
}

#[inline]
fn member<'a>(json: Node<'a>, is_wanted: impl Fn(&str, Node<'a>) -> bool) -> Option<Node<'a>> {
    json.members()?.find(|(key, value)| is_wanted(key, *value)).map(|(_, value)| value)
}

#[inline]
fn member_in_any_case<'a>(json: Node<'a>, name: &str) -> Result<Option<Node<'a>>> {
    let Some(members) = json.members() else { return Ok(None) };
    let mut found: Option<(Cow<'_, str>, Node<'a>)> = None;
    for (key, value) in members {
        match &found {
            _ if !same_name(&key, name) => {}
            None => found = Some((key, value)),
            Some((first, _)) if *first == key => break,
            Some((first, _)) => {
                let message =
                    format!("The JSON has both `{first}` and `{key}`. Write ['{name}'] to choose by letter case.");
                return Err(Error::data("AMBIGUOUS_REFERENCE_TO_FIELDS", message));
            }
        }
    }
    Ok(found.map(|(_, value)| value))
}

fn select_in_each<'a>(array: Node<'a>, path: &[Step], ignores_case: bool) -> Result<Option<(Cow<'a, str>, bool)>> {
    let within = |element| match path.contains(&Step::Every) {
        true => Ok(select(element, path, ignores_case)?.map(|(text, _)| text)),
        false => Ok(part_at(element, path, ignores_case).map(Node::json)),
    };
    let parts = array.elements().into_iter().flatten().map(within).filter_map(Result::transpose);
    let parts = parts.collect::<Result<Vec<_>>>()?;
    Ok((!parts.is_empty()).then(|| (format!("[{}]", parts.join(",")).into(), parts.len() == 1)))
}

/// The end of a path without `[*]`.
fn part_at<'a>(json: Node<'a>, path: &[Step], ignores_case: bool) -> Option<Node<'a>> {
    path.iter().try_fold(json, |json, step| match step {
        Step::Index(index) => json.elements()?.nth(*index),
        Step::Name(name) if ignores_case => member(json, |key, _| same_name(key, name)),
        Step::Name(name) | Step::Key(name) => member(json, |key, value| key == name && !is_null(value)),
        Step::Every => None,
    })
}
