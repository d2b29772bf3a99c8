use std::collections::HashMap;

use arrow::array::{Array, AsArray, BinaryArray, StructArray};
use arrow::datatypes::{DataType, Field, Fields};
use arrow::error::ArrowError;
use inlet_error::{Error, Result};
use parquet_variant::{Variant, VariantBuilder, VariantMetadata};

use crate::Path;
use crate::binary::{self, NO_KEYS, SHORT_STRING};

/// Marks the inner `metadata` field, as Spark does. A mark on the outer field would be lost by most expressions,
/// whereas this one is part of the data type.
const MARK: &str = "variant";

pub(crate) fn fields() -> Fields {
    let mark = HashMap::from([(MARK.to_owned(), "true".to_owned())]);
    Fields::from(vec![
        Field::new("metadata", DataType::Binary, false).with_metadata(mark),
        Field::new("value", DataType::Binary, false),
    ])
}

/// The Arrow type of VARIANT.
pub fn variant_type() -> DataType {
    DataType::Struct(fields())
}

/// Whether a type is VARIANT.
pub fn is_variant(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Struct(fields) if fields.first().is_some_and(|first| first.metadata().contains_key(MARK)))
}

/// One variant value in its binary form.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Encoded {
    pub(crate) metadata: Vec<u8>,
    pub(crate) value: Vec<u8>,
}

impl Encoded {
    /// Encodes a value, or a part of a variant that [`Variants`] has checked. A second check would refuse an empty key.
    pub fn new(value: Variant<'_, '_>) -> Self {
        let mut builder = VariantBuilder::new();
        builder.append_value(value);
        Self::finish(builder)
    }

    /// Encodes whatever `append` adds to the builder.
    pub fn build(append: impl FnOnce(&mut VariantBuilder) -> Result<()>) -> Result<Self> {
        let mut builder = VariantBuilder::new();
        append(&mut builder).map(|()| Self::finish(builder))
    }

    /// An object of strings. Of two equal keys the later one stays.
    pub fn from_strings<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut builder = VariantBuilder::new();
        let mut object = builder.new_object();
        entries.into_iter().for_each(|(key, value)| object.insert(key, value));
        object.finish();
        Self::finish(builder)
    }

    fn finish(builder: VariantBuilder) -> Self {
        let (metadata, value) = builder.finish();
        Self { metadata, value }
    }
}

/// Reads the values of a VARIANT array.
#[derive(Debug, Clone, Copy)]
pub struct Variants<'a> {
    array: &'a StructArray,
    metadata: &'a BinaryArray,
    value: &'a BinaryArray,
}

impl<'a> Variants<'a> {
    /// Views an array of [`variant_type`].
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        let view = || {
            let array = array.as_struct_opt()?;
            let part = |name| array.column_by_name(name)?.as_binary_opt();
            Some(Self { array, metadata: part("metadata")?, value: part("value")? })
        };
        view().ok_or_else(|| Error::request("DATATYPE_MISMATCH", "A VARIANT is needed here."))
    }

    /// The value in a row. Its bytes are checked, since they may come from a file.
    pub fn get(&self, row: usize) -> Result<Option<Variant<'a, 'a>>> {
        if self.array.is_null(row) {
            return Ok(None);
        }
        let metadata = self.metadata.value(row);
        let value = self.value.value(row);
        Variant::try_new(metadata, value)
            .or_else(|error| with_empty_key(metadata, value, &error).ok_or(error))
            .map(Some)
            .map_err(|error| Error::data("MALFORMED_VARIANT", format!("A stored VARIANT is damaged: {error}.")))
    }

    /// The part of a row that a path leads to. Only the bytes on the way to a value that is not nested are looked at.
    #[inline]
    pub fn find(&self, row: usize, path: &Path) -> Result<Option<Variant<'a, 'a>>> {
        match self.scalar_at(row, path) {
            Some(None) => Ok(None),
            Some(Some([header, text @ ..]))
                if header & 3 == SHORT_STRING
                    && let Ok(text) = str::from_utf8(text) =>
            {
                Ok(Some(text.into()))
            }
            Some(Some(bytes)) if let Ok(scalar) = Variant::try_new(NO_KEYS, bytes) => Ok(Some(scalar)),
            _ => Ok(self.get(row)?.and_then(|value| path.find(value))),
        }
    }

    /// The bytes at the end of a path, or that there are none. Nothing, if they are nested or the way is damaged.
    #[inline]
    pub(crate) fn scalar_at(&self, row: usize, path: &Path) -> Option<Option<&'a [u8]>> {
        if self.array.is_null(row) {
            return Some(None);
        }
        let found = binary::follow(self.metadata.value(row), self.value.value(row), &path.0)?;
        found.map_or(Some(None), |value| binary::scalar(value).map(Some))
    }
}

/// The library takes an empty key in an unsorted dictionary for damage. So the value is checked with another key in its
/// place, which sorts first too.
fn with_empty_key<'a>(metadata: &'a [u8], value: &'a [u8], error: &ArrowError) -> Option<Variant<'a, 'a>> {
    // To get as far as this error, the header must be sound.
    let dictionary =
        error.to_string().ends_with("offsets not monotonically increasing").then(|| VariantMetadata::new(metadata))?;
    let keys = dictionary.iter_try().map(|key| key.map(|key| if key.is_empty() { "\0" } else { key }));
    let mut builder = VariantBuilder::new().with_field_names(keys.collect::<Result<Vec<_>, _>>().ok()?);
    builder.append_value(Variant::Null);
    let (stand_in, _) = builder.finish();
    let is_sound = VariantMetadata::try_new(&stand_in).ok()?.len() == dictionary.len()
        && Variant::try_new(&stand_in, value).is_ok();
    is_sound.then(|| Variant::new(metadata, value))
}
