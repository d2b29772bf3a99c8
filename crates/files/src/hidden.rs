//! The hidden columns `_metadata` and `_object_metadata`: their names, types and values.

mod usage;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray, StructArray, TimestampMicrosecondArray, new_null_array};
use arrow::datatypes::{DataType, Field, Fields};
use inlet_error::Result;
use inlet_storage::{Headers, Object, Tags};
use inlet_values::{same_name, timestamp_type};
use inlet_variant::{Encoded, VariantColumn, variant_type};

pub(crate) use self::usage::FieldSet;
pub use self::usage::PruneHiddenFields;

pub(crate) const METADATA: &str = "_metadata";
pub(crate) const OBJECT_METADATA: &str = "_object_metadata";
/// The fields of `_metadata` in a table that tracks its rows.
pub(crate) const LINEAGE: [&str; 2] = ["row_id", "row_commit_version"];

/// Whether a hidden column could have this name.
pub fn is_hidden_name(name: &str) -> bool {
    FieldSet::of_column(name) != FieldSet::NONE
}

/// `name`, with as many more leading underscores as it takes to differ from all the `taken` names.
pub(crate) fn free_name(name: &str, taken: &[&str]) -> String {
    let mut name = name.to_owned();
    while taken.iter().any(|taken| same_name(taken, &name)) {
        name.insert(0, '_');
    }
    name
}

pub(crate) fn metadata_fields(has_row_index: bool, has_lineage: bool) -> Fields {
    let fields = [
        ("file_path", DataType::Utf8),
        ("file_name", DataType::Utf8),
        ("file_size", DataType::Int64),
        ("file_block_start", DataType::Int64),
        ("file_block_length", DataType::Int64),
        ("file_modification_time", timestamp_type()),
    ];
    let row_index = has_row_index.then_some(("row_index", DataType::Int64));
    let lineage = LINEAGE.into_iter().filter(|_| has_lineage).map(|name| (name, DataType::Int64));
    fields
        .into_iter()
        .chain(row_index)
        .chain(lineage)
        .map(|(name, data_type)| Field::new(name, data_type, true))
        .collect()
}

pub(crate) fn object_metadata_fields() -> Fields {
    let strings = ["mime_type", "etag"].map(|name| Field::new(name, DataType::Utf8, true));
    let variants = ["user_metadata", "system_metadata", "tags"].map(|name| Field::new(name, variant_type(), true));
    strings.into_iter().chain(variants).collect()
}

/// What is known of a file.
#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub object: &'a Object,
    pub headers: Option<&'a Headers>,
    pub tags: Option<&'a Tags>,
}

/// A hidden column with a row for each file. Fields that are not `wanted` are NULL, and so are those that vary by row.
pub(crate) fn column(fields: &Fields, wanted: FieldSet, files: &[Facts<'_>]) -> Result<ArrayRef> {
    let strings =
        |get: fn(&Facts<'_>) -> Option<String>| Arc::new(files.iter().map(get).collect::<StringArray>()) as ArrayRef;
    let variants = |get: for<'a> fn(&Facts<'a>) -> Option<&'a BTreeMap<String, String>>| {
        let encode =
            |map: &BTreeMap<String, String>| Encoded::from_strings(map.iter().map(|(key, value)| (&**key, &**value)));
        files.iter().map(|file| get(file).map(encode)).collect::<VariantColumn>().finish()
    };
    let child = |field: &Arc<Field>| {
        Ok(match Some(field.name().as_str()).filter(|name| wanted.intersects(FieldSet::of_field(name))) {
            Some("file_path") => strings(|file| Some(file.object.location.uri())),
            Some("file_name") => strings(|file| Some(file.object.location.real_name().into_owned())),
            Some("file_size" | "file_block_length") => {
                Arc::new(Int64Array::from_iter_values(files.iter().map(|file| file.object.size as i64)))
            }
            Some("file_block_start") => Arc::new(Int64Array::from_value(0, files.len())),
            Some("file_modification_time") => {
                let micros = files.iter().map(|file| file.object.modified.timestamp_micros());
                Arc::new(TimestampMicrosecondArray::from_iter_values(micros).with_data_type(timestamp_type()))
            }
            Some("mime_type") => strings(|file| file.headers?.mime_type.clone()),
            Some("etag") => strings(|file| Some(file.object.etag.as_ref()?.trim_matches('"').to_owned())),
            Some("user_metadata") => {
                variants(|file| file.headers.filter(|headers| !headers.are_withheld).map(|headers| &headers.user))?
            }
            Some("system_metadata") => {
                variants(|file| file.headers.filter(|headers| !headers.are_withheld).map(|headers| &headers.system))?
            }
            Some("tags") => variants(|file| file.tags)?,
            _ => new_null_array(field.data_type(), files.len()),
        })
    };
    Ok(Arc::new(StructArray::try_new(fields.clone(), fields.iter().map(child).collect::<Result<_>>()?, None)?))
}
