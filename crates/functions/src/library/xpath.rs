//! XPath 1.0 over XML held in strings. As in Spark, namespaces play no part.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListBuilder, StringArray, StringBuilder};
use arrow::datatypes::DataType;
use inlet_error::{Error, Result, excerpt};
use inlet_values::list_of;
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use sxd_document::Package;
use sxd_document::dom::{Document, Element};
use sxd_xpath::nodeset::Node;
use sxd_xpath::{Context, Factory, Value, XPath};

use crate::call::Want::Text;
use crate::call::{Call, Shared};
use crate::output::{Answer, Native, Output};
use crate::{Function, Typed};

/// The library recurses over both documents and paths.
const MAX_DEPTH: usize = 200;
const MAX_PATH_LENGTH: usize = 1000;
const MAX_PATH_BRACKETS: usize = 32;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("xpath", 2..=2, nodes),
    Function::scalar("xpath_string", 2..=2, |call| {
        with_path(call, DataType::Utf8, |query, texts| {
            Output::new(texts.len(), texts.nulls().cloned())
                .written(|row, out: &mut String| query.run(texts.value(row), |found| out.push_str(&found.string())))
        })
    }),
    Function::scalar("xpath_boolean", 2..=2, |call| scalar(call, DataType::Boolean, |found| found.boolean())),
    Function::scalar("xpath_short", 2..=2, |call| scalar(call, DataType::Int16, |found| found.number() as i64)),
    Function::scalar("xpath_int", 2..=2, |call| scalar(call, DataType::Int32, |found| found.number() as i64)),
    Function::scalar("xpath_long", 2..=2, |call| scalar(call, DataType::Int64, |found| found.number() as i64)),
    Function::scalar("xpath_float", 2..=2, |call| scalar(call, DataType::Float32, |found| found.number())),
    Function::scalar("xpath_double xpath_number", 2..=2, |call| {
        scalar(call, DataType::Float64, |found| found.number())
    }),
];

fn scalar<A: Answer<Native: Native> + 'static>(
    call: Call<'_>,
    result: DataType,
    convert: fn(Value<'_>) -> A,
) -> Result<Typed> {
    with_path(call, result.clone(), move |query, texts| {
        Output::new(texts.len(), texts.nulls().cloned()).values(&result, |row| query.run(texts.value(row), convert))
    })
}

/// An element has no value of its own, so it gives NULL. Its `text()` has one.
fn nodes(call: Call<'_>) -> Result<Typed> {
    let own_value = |node: Node<'_>| (!matches!(node, Node::Root(_) | Node::Element(_))).then(|| node.string_value());
    with_path(call, list_of(DataType::Utf8), move |query, texts| {
        let mut lists = ListBuilder::new(StringBuilder::new());
        for text in texts {
            let values = query.run(text.unwrap_or_default(), |found| match found {
                Value::Nodeset(nodes) => Ok(nodes.document_order().into_iter().map(own_value).collect::<Vec<_>>()),
                _ => Err(invalid_path("it gives one value, not nodes. Use xpath_string or its kin")),
            });
            lists.append_option(values?.transpose()?);
        }
        Ok(Arc::new(lists.finish()))
    })
}

/// A compiled path cannot go to another thread, so each batch compiles its own.
fn with_path(
    mut call: Call<'_>,
    result: DataType,
    run: impl Fn(&Query, &StringArray) -> Result<ArrayRef> + Shared,
) -> Result<Typed> {
    let Some(path) = call.take_text(1, "path")?.filter(|path| !path.is_empty()) else { return Typed::null(&result) };
    Query::new(&path)?;
    call.wanting(&[Text])?.arrays(result, true, move |arguments, _| run(&Query::new(&path)?, arguments[0].as_string()))
}

fn invalid_path(cause: impl std::fmt::Display) -> Error {
    Error::request("INVALID_PARAMETER_VALUE.XPATH", format!("Cannot use the XPath: {cause}."))
}

struct Query(XPath);

impl Query {
    fn new(path: &str) -> Result<Self> {
        if path.len() > MAX_PATH_LENGTH || path.matches(['(', '[']).count() > MAX_PATH_BRACKETS {
            return Err(invalid_path(format_args!(
                "it is past the limit of {MAX_PATH_LENGTH} bytes or {MAX_PATH_BRACKETS} brackets"
            )));
        } else if has_prefix(path) {
            return Err(invalid_path("leave out the prefixes of its names, which match in any namespace"));
        }
        Factory::new().build(path).map_err(invalid_path)?.map(Self).ok_or_else(|| invalid_path("it is empty"))
    }

    /// Nothing, for an empty text.
    fn run<T>(&self, text: &str, convert: impl FnOnce(Value<'_>) -> T) -> Result<Option<T>> {
        if text.is_empty() {
            return Ok(None);
        }
        let package = Package::new();
        let document = package.as_document();
        parse(text, document).map_err(|cause| {
            Error::data("MALFORMED_RECORD_IN_PARSING", format!("Cannot read `{}` as XML: {cause}.", excerpt(text)))
        })?;
        Ok(Some(convert(self.0.evaluate(&Context::new(), document.root()).map_err(invalid_path)?)))
    }
}

/// Whether a lone colon stands outside quotes. The library panics at a prefix that it does not know.
fn has_prefix(path: &str) -> bool {
    let mut quote = None;
    path.replace("::", "").chars().any(|character| {
        match character {
            '\'' | '"' if quote.is_none() => quote = Some(character),
            _ if quote == Some(character) => quote = None,
            _ => {}
        }
        character == ':' && quote.is_none()
    })
}

type Parsed<T> = Result<T, Box<dyn std::error::Error>>;

/// The library's own parser would keep namespaces, and has no limit on depth.
fn parse(text: &str, document: Document<'_>) -> Parsed<()> {
    let mut events = Reader::from_str(text);
    events.config_mut().expand_empty_elements = true;
    let mut open: Vec<Element<'_>> = Vec::new();
    let mut pending = String::new();
    loop {
        let event = events.read_event()?;
        if !matches!(event, Event::Text(_) | Event::CData(_) | Event::GeneralRef(_)) {
            match open.last() {
                Some(parent) if !pending.is_empty() => parent.append_child(document.create_text(&pending)),
                None if !pending.trim().is_empty() => return Err("text stands outside every element".into()),
                _ => {}
            }
            pending.clear();
        }
        match event {
            Event::Text(text) => pending.push_str(&text.xml10_content()?),
            Event::CData(text) => pending.push_str(&text.xml10_content()?),
            Event::GeneralRef(reference) => pending.push_str(&unescape(&format!("&{};", reference.decode()?))?),
            Event::Start(_) if open.len() == MAX_DEPTH => {
                return Err(format!("it is nested past the limit of {MAX_DEPTH} levels").into());
            }
            Event::Start(tag) => {
                let element = element(&tag, document)?;
                match open.last() {
                    Some(parent) => parent.append_child(element),
                    None if document.root().children().is_empty() => document.root().append_child(element),
                    None => return Err("it has a second root".into()),
                }
                open.push(element);
            }
            Event::End(_) => drop(open.pop()),
            Event::Eof if open.is_empty() => return Ok(()),
            Event::Eof => return Err("an element is never closed".into()),
            _ => {}
        }
    }
}

fn element<'d>(tag: &BytesStart<'_>, document: Document<'d>) -> Parsed<Element<'d>> {
    let element = document.create_element(str::from_utf8(tag.local_name().into_inner())?);
    for attribute in tag.attributes() {
        let attribute = attribute?;
        if attribute.key.as_namespace_binding().is_none() {
            element.set_attribute_value(
                str::from_utf8(attribute.key.local_name().into_inner())?,
                &attribute.unescape_value()?,
            );
        }
    }
    Ok(element)
}
