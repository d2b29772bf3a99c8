//! Reads one row of XML into a tree.

use std::ops::Range;

use inlet_error::Result;
use inlet_values::same_name;
use quick_xml::Reader;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::name::QName;

use crate::ReadOptions;
use crate::input::Chunk;
use crate::misfit::json_string;

type Parsed<T> = Result<T, Box<dyn std::error::Error>>;

/// An element. Its attributes count as children, with a prefix to their names.
#[derive(Debug, Clone, Default)]
pub(super) struct Element {
    name: String,
    text: String,
    is_nil: bool,
    pub children: Vec<Element>,
}

impl Element {
    /// Its text, or nothing for NULL.
    pub fn text(&self, options: &ReadOptions) -> Option<&str> {
        let text = if options.xml.keep_spaces { &self.text } else { self.text.trim() };
        (!self.is_nil && options.null_value.as_deref() != Some(text)).then_some(text)
    }

    /// Its children grouped by name, and its own text, if it has any, under `value_tag`.
    pub fn fields<'a>(&'a self, value_tag: &'a str) -> Vec<(&'a str, Vec<Element>)> {
        let mut groups: Vec<(&str, Vec<Element>)> = Vec::new();
        for child in &self.children {
            match groups.iter_mut().rfind(|(name, _)| same_name(name, &child.name)) {
                Some((_, group)) => group.push(child.clone()),
                None => groups.push((&child.name, vec![child.clone()])),
            }
        }
        if !self.text.trim().is_empty() {
            groups.push((value_tag, vec![Self { text: self.text.clone(), ..Self::default() }]));
        }
        groups
    }

    /// Elements of one name as JSON.
    pub fn json(group: &[Self], value_tag: &str) -> String {
        match group {
            [leaf] if leaf.children.is_empty() => json_string(leaf.text.trim()),
            [record] => {
                let member = |(name, group): (&str, Vec<Self>)| {
                    format!("{}:{}", json_string(name), Self::json(&group, value_tag))
                };
                format!("{{{}}}", record.fields(value_tag).into_iter().map(member).collect::<Vec<_>>().join(","))
            }
            _ => format!("[{}]", group.chunks(1).map(|one| Self::json(one, value_tag)).collect::<Vec<_>>().join(",")),
        }
    }
}

/// A reader for text that starts within a document. The framer checks how elements nest.
pub(super) fn reader(text: &[u8]) -> Reader<&[u8]> {
    let mut reader = Reader::from_reader(text);
    let config = reader.config_mut();
    (config.expand_empty_elements, config.allow_unmatched_ends, config.check_end_names) = (true, true, false);
    reader
}

fn name<'a>(name: QName<'a>, options: &ReadOptions) -> std::borrow::Cow<'a, str> {
    String::from_utf8_lossy(if options.xml.ignore_namespaces {
        name.local_name().into_inner()
    } else {
        name.into_inner()
    })
}

pub(super) fn is_row(tag: QName<'_>, options: &ReadOptions) -> bool {
    options
        .xml
        .row_tag
        .as_deref()
        .is_some_and(|row_tag| row_tag.as_bytes() == tag.as_ref() || row_tag == name(tag, options))
}

/// The next row of a chunk at or after `at`, and where its text is.
pub(super) fn next_row(
    chunk: &Chunk,
    at: &mut usize,
    options: &ReadOptions,
) -> Result<Option<(Range<usize>, Element)>> {
    let (offset, mut events) = (*at, reader(&chunk.text[*at..]));
    let mut start = offset;
    let mut find = || -> Parsed<Option<Element>> {
        loop {
            start = offset + events.buffer_position() as usize;
            match events.read_event()? {
                Event::Start(tag) if is_row(tag.name(), options) => {
                    return element(&tag, &mut events, 0, options).map(Some);
                }
                Event::Eof => return Ok(None),
                _ => {}
            }
        }
    };
    let row = find();
    *at = offset + events.buffer_position() as usize;
    let row = row.map_err(|cause| chunk.input.malformed(format!("{}: {cause}", chunk.place(*at).position)))?;
    Ok(row.map(|row| (start..*at, row)))
}

fn element(tag: &BytesStart<'_>, events: &mut Reader<&[u8]>, depth: usize, options: &ReadOptions) -> Parsed<Element> {
    let limit = options.json.max_depth();
    if depth >= limit {
        return Err(format!("a row is nested past the limit of {limit} levels, which `maxNestingDepth` raises").into());
    }
    let mut parent = Element { name: name(tag.name(), options).into_owned(), ..Element::default() };
    for attribute in tag.attributes() {
        let attribute = attribute?;
        if attribute.key.as_ref() == b"xsi:nil" {
            parent.is_nil = matches!(attribute.value.as_ref(), b"true" | b"1");
        } else if attribute.key.as_namespace_binding().is_none() && !options.xml.exclude_attributes {
            let name =
                format!("{}{}", options.xml.attribute_prefix.as_deref().unwrap_or("_"), name(attribute.key, options));
            parent.children.push(Element {
                name,
                text: attribute.unescape_value()?.into_owned(),
                ..Element::default()
            });
        }
    }
    loop {
        match events.read_event()? {
            Event::Start(child) => parent.children.push(element(&child, events, depth + 1, options)?),
            Event::Text(text) => parent.text.push_str(&text.xml10_content()?),
            Event::CData(text) => parent.text.push_str(&text.xml10_content()?),
            Event::GeneralRef(reference) => match reference.resolve_char_ref()? {
                Some(character) => parent.text.push(character),
                None => {
                    let entity = reference.decode()?;
                    parent.text.push_str(
                        resolve_predefined_entity(&entity)
                            .ok_or_else(|| format!("the entity &{entity}; is not one of XML's own"))?,
                    );
                }
            },
            Event::End(_) => return Ok(parent),
            Event::Eof => return Err(format!("<{}> is never closed. The file may be cut short", parent.name).into()),
            _ => {}
        }
    }
}
