//! Builds an array of variants.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, StructArray};
use arrow::buffer::OffsetBuffer;
use inlet_error::{Error, Result, excerpt};
use inlet_json::{Dialect, Entry, Lexer, Node, Syntax, index, index_document};

use crate::array::fields;
use crate::binary::NO_KEYS;
use crate::json::Encoder;
use crate::{Encoded, Path, Variants};

/// Collects variants into an array. A value that fails adds nothing.
#[derive(Debug, Default)]
pub struct VariantColumn {
    metadata: Vec<u8>,
    values: Vec<u8>,
    /// Where each row ends in those two.
    ends: Vec<[usize; 2]>,
    valid: Vec<bool>,
    encoder: Encoder,
    entries: Vec<Entry>,
}

impl VariantColumn {
    #[inline]
    fn end_row(&mut self, is_valid: bool) {
        self.ends.push([self.metadata.len(), self.values.len()]);
        self.valid.push(is_valid);
    }

    #[inline]
    fn push_bytes(&mut self, metadata: &[u8], value: &[u8]) {
        self.metadata.extend_from_slice(metadata);
        self.values.extend_from_slice(value);
        self.end_row(true);
    }

    /// Adds a value, or NULL.
    pub fn push(&mut self, value: Option<Encoded>) {
        match value {
            Some(encoded) => self.push_bytes(&encoded.metadata, &encoded.value),
            None => self.end_row(false),
        }
    }

    /// Adds the part of another variant that a path leads to, or NULL.
    #[inline]
    pub fn push_part(&mut self, variants: &Variants<'_>, row: usize, path: &Path) -> Result<()> {
        match variants.scalar_at(row, path) {
            Some(Some(scalar)) => self.push_bytes(NO_KEYS, scalar),
            _ => self.push(variants.find(row, path)?.map(Encoded::new)),
        }
        Ok(())
    }

    /// Adds a JSON value. Numbers keep their digits, and a key that appears twice is an error.
    pub fn push_node(&mut self, json: Node<'_>) -> Result<()> {
        match self.encoder.encode(json, &mut self.metadata, &mut self.values) {
            Ok(()) => {
                self.end_row(true);
                Ok(())
            }
            Err(cause) => {
                self.truncate(self.valid.len());
                Err(unreadable(&json.json(), &cause))
            }
        }
    }

    /// Likewise for a text of standard JSON.
    pub fn push_json(&mut self, json: &str) -> Result<()> {
        self.entries.clear();
        index_document(json, &Dialect::STANDARD, &mut self.entries).map_err(|cause| unreadable(json, &cause))?;
        self.push_indexed(json)
    }

    /// Likewise for a lexer's next value. The outer error is for text that is not JSON at all.
    pub fn push_next(&mut self, lexer: &mut Lexer<'_>) -> Syntax<Result<()>> {
        let start = lexer.at;
        self.entries.clear();
        index(lexer, &mut self.entries)?;
        Ok(self.push_indexed(str::from_utf8(&lexer.text[start..lexer.at]).map_err(|_| "the text is not UTF-8")?))
    }

    fn push_indexed(&mut self, json: &str) -> Result<()> {
        let entries = std::mem::take(&mut self.entries);
        let outcome = Node::new(json, &entries).map(|node| self.push_node(node));
        self.entries = entries;
        outcome.unwrap_or_else(|| Err(Error::internal("JSON without a value")))
    }

    /// Keeps only the first `rows` values.
    pub fn truncate(&mut self, rows: usize) {
        self.ends.truncate(rows);
        self.valid.truncate(rows);
        let [metadata, values] = self.ends.last().copied().unwrap_or_default();
        self.metadata.truncate(metadata);
        self.values.truncate(values);
    }

    /// The array of all that was collected.
    pub fn finish(self) -> Result<ArrayRef> {
        let part = |which: usize, bytes: Vec<u8>| -> Result<ArrayRef> {
            i32::try_from(bytes.len())
                .map_err(|_| Error::data("EXCEED_LIMIT_LENGTH", "The variants of one batch of rows are past 2 GiB."))?;
            let offsets = [0].into_iter().chain(self.ends.iter().map(|ends| ends[which] as i32));
            Ok(Arc::new(BinaryArray::try_new(OffsetBuffer::new(offsets.collect()), bytes.into(), None)?))
        };
        let parts = vec![part(0, self.metadata)?, part(1, self.values)?];
        Ok(Arc::new(StructArray::try_new(fields(), parts, Some(self.valid.into()))?))
    }
}

impl FromIterator<Option<Encoded>> for VariantColumn {
    fn from_iter<I: IntoIterator<Item = Option<Encoded>>>(values: I) -> Self {
        let mut column = Self::default();
        values.into_iter().for_each(|value| column.push(value));
        column
    }
}

fn unreadable(json: &str, cause: &str) -> Error {
    // The options that the lexer names are those of a file reader.
    let cause = cause.split(" (see ").next().unwrap_or(cause);
    Error::data("MALFORMED_RECORD_IN_PARSING", format!("Cannot read `{}` as a VARIANT: {cause}.", excerpt(json)))
}
