//! Infers columns from all of a source's files, and applies `schemaHints`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::runtime::SpawnedTask;
use futures::stream::{self, StreamExt};
use inlet_error::{Condition, Error, Result};
use inlet_values::{InferredFields, canonical, list_of, map_of, same_name};

use crate::input::Input;
use crate::malformed::is_corruption;
use crate::{FileSource, ReadOptions};

/// A type for one column, or for something within it.
#[derive(Debug, Clone)]
pub struct Hint {
    /// The column, then struct fields, `element`, `key` or `value`.
    pub path: Vec<String>,
    /// The type to read it as.
    pub data_type: DataType,
}

impl Hint {
    /// Gives its field its type, and adds the field if there is none.
    pub fn apply(&self, fields: &mut Vec<Field>) {
        apply_hint(fields, &self.path, &canonical(&self.data_type));
    }
}

/// A file that cannot be read is left to the scan, which knows whether it is wanted and whether it may be skipped.
pub(crate) async fn columns(source: &FileSource) -> Result<Vec<Field>> {
    const LARGE_FILES_AT_ONCE: usize = 4;
    const BYTES_AT_ONCE: u64 = 32 << 20;
    let format = source.format.0;
    let environment = &source.environment;
    if let Some(fixed) = format.fixed_columns(&source.options) {
        return Ok(fixed);
    }
    let largest = source.objects().map(|object| object.size).max().filter(|_| format.name() != "parquet").unwrap_or(0);
    let at_once =
        ((BYTES_AT_ONCE / largest.max(1)) as usize).max(LARGE_FILES_AT_ONCE).min(environment.concurrent_files);
    let inputs: Vec<_> =
        source.objects().map(|object| Arc::new(Input::new(&source.store, object, environment))).collect();
    let options = Arc::clone(&source.options);
    let mut inspections = stream::iter(inputs)
        .map(move |input| SpawnedTask::spawn(format.inspect(input, Arc::clone(&options))))
        .buffered(at_once)
        .boxed();

    let mut fields = InferredFields::default();
    let mut first_failure = None;
    while let Some(inspected) = inspections.next().await {
        match inspected
            .map_err(|_| Error::data("FAILED_READ_FILE", format!("A file in {} is damaged.", source.selection.base())))
            .flatten()
        {
            Ok(found) => {
                fields.merge(found, format.value_tag(&source.options))?;
                check_width(&fields, &source.options)?;
            }
            Err(error) if is_corruption(&error) => first_failure = first_failure.or(Some(error)),
            Err(error) if error.is(Condition::PathNotFound) && source.options.ignore_missing_files => {}
            Err(error) => return Err(error),
        }
    }
    match first_failure {
        Some(error) if fields.count() == 0 && !source.options.ignore_corrupt_files => Err(error),
        _ => Ok(fields.to_fields(format.is_unordered())),
    }
}

/// Keys that are really data, such as ids, would give a column each.
pub(crate) fn check_width(fields: &InferredFields, options: &ReadOptions) -> Result<()> {
    let limit = options.max_columns();
    if fields.count_with_nested() <= limit {
        return Ok(());
    }
    let message = format!(
        "The files' columns and fields are past the limit of {limit}, which `maxColumns` raises. \
         Where keys are data, declare a schema with a MAP or VARIANT."
    );
    Err(Error::request("EXCEED_LIMIT_LENGTH", message))
}

/// Gives the field at `path` this type, and adds it if there is none.
pub(crate) fn apply_hint(fields: &mut Vec<Field>, path: &[String], data_type: &DataType) {
    let Some((name, rest)) = path.split_first() else { return };
    match fields.iter_mut().find(|field| same_name(field.name(), name)) {
        Some(field) => field.set_data_type(hinted(field.data_type(), rest, data_type)),
        None => fields.push(Field::new(name, hinted(&DataType::Null, rest, data_type), true)),
    }
}

fn hinted(current: &DataType, path: &[String], data_type: &DataType) -> DataType {
    let Some((step, rest)) = path.split_first() else { return data_type.clone() };
    match (current, step.to_ascii_lowercase().as_str()) {
        (DataType::List(element), "element") => list_of(hinted(element.data_type(), rest, data_type)),
        (DataType::Map(entries, _), part @ ("key" | "value")) if let DataType::Struct(parts) = entries.data_type() => {
            let [key, value] = [0, 1].map(|at| parts[at].data_type().clone());
            if part == "key" {
                map_of(hinted(&key, rest, data_type), value)
            } else {
                map_of(key, hinted(&value, rest, data_type))
            }
        }
        _ => {
            let mut fields = match current {
                DataType::Struct(fields) => fields.iter().map(|field| field.as_ref().clone()).collect(),
                _ => Vec::new(),
            };
            apply_hint(&mut fields, path, data_type);
            DataType::Struct(fields.into())
        }
    }
}
