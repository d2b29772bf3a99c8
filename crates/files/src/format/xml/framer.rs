//! Cuts an XML document after whole rows, and checks that its elements nest and close.

use std::collections::BTreeSet;

use inlet_error::Result;
use quick_xml::events::Event;

use super::element::{attribute_name, is_row, name, reader};
use crate::ReadOptions;
use crate::input::{Chunk, TextReader};

const MOST_NAMES: usize = 1000;

pub(super) struct Framer<'a> {
    reader: TextReader,
    options: &'a ReadOptions,
    outline: Outline,
}

/// What has been seen up to the last cut.
#[derive(Clone, Default)]
struct Outline {
    open: Vec<Vec<u8>>,
    has_rows: bool,
    /// The first element within the root, to suggest as `rowTag`.
    first_child: Option<String>,
    names: BTreeSet<String>,
}

impl<'a> Framer<'a> {
    pub fn new(reader: TextReader, options: &'a ReadOptions) -> Self {
        Self { reader, options, outline: Outline::default() }
    }

    pub async fn next(&mut self) -> Result<Option<Chunk>> {
        let options = self.options;
        let before = self.outline.clone();
        let cut = |text: &[u8]| before.clone().follow(text, options).ok().flatten();
        let Some(chunk) = self.reader.next(cut).await? else { return self.check_end().map(|()| None) };
        match self.outline.follow(&chunk.text, options) {
            Err((at, reason)) => Err(chunk.input.malformed(format!("{}: {reason}", chunk.place(at).position))),
            Ok(_) => Ok(Some(chunk)),
        }
    }

    fn check_end(&self) -> Result<()> {
        let Some(open) = self.outline.open.last() else { return Ok(()) };
        let open = String::from_utf8_lossy(open);
        Err(self.reader.input.malformed(format!("at its end: <{open}> is never closed. The file may be cut short")))
    }

    /// Fails for a document that has other elements within its root, and no row.
    pub fn check_has_rows(&self) -> Result<()> {
        let Some(child) = self.outline.first_child.as_ref().filter(|_| !self.outline.has_rows) else { return Ok(()) };
        let tag = self.options.xml.row_tag.as_deref().unwrap_or_default();
        Err(self.reader.input.malformed(format!("as a whole: it has no <{tag}>, but it has <{child}>. Check `rowTag`")))
    }

    /// The names, as columns have them, of the first elements and attributes before any row.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.outline.names.iter().map(String::as_str)
    }
}

impl Outline {
    /// Follows `text` as far as it can be read, and says where the last element outside or at a row's level ends.
    fn follow(&mut self, text: &[u8], options: &ReadOptions) -> Result<Option<usize>, (usize, String)> {
        let mut events = reader(text);
        let mut cut = None;
        let mut row_depth = None;
        loop {
            let at = events.buffer_position() as usize;
            match events.read_event() {
                Ok(Event::Start(start)) => {
                    if row_depth.is_none() && is_row(start.name(), options) {
                        (row_depth, self.has_rows) = (Some(self.open.len()), true);
                    }
                    if self.open.len() == 1 && self.first_child.is_none() {
                        self.first_child = Some(String::from_utf8_lossy(start.name().as_ref()).into_owned());
                    }
                    if !self.has_rows && self.names.len() < MOST_NAMES {
                        self.names.insert(name(start.name(), options).into_owned());
                        self.names.extend(
                            start.attributes().flatten().map(|attribute| attribute_name(attribute.key, options)),
                        );
                    }
                    self.open.push(start.name().as_ref().to_vec());
                }
                Ok(Event::End(end)) => {
                    if self.open.pop().as_deref() != Some(end.name().as_ref()) {
                        return Err((
                            at,
                            format!(
                                "</{}> closes no element of that name",
                                String::from_utf8_lossy(end.name().as_ref())
                            ),
                        ));
                    }
                    row_depth = row_depth.filter(|depth| *depth < self.open.len());
                    cut = if row_depth.is_none() { Some(events.buffer_position() as usize) } else { cut };
                }
                Ok(Event::Text(text)) if self.open.is_empty() && !text.trim_ascii().is_empty() => {
                    return Err((at, "there is text outside any element. It may not be XML".to_owned()));
                }
                // Text that ends within a tag is only an error at the end of the file, where decoding finds it.
                Ok(Event::Eof) | Err(_) => return Ok(cut),
                Ok(_) => {}
            }
        }
    }
}
