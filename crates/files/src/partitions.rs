//! `k=v` folders.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{DataType, Field};
use inlet_error::{Error, Result};
use inlet_storage::{Found, Location};
use inlet_values::{Conversion, FieldMatch, Fit, InferredFields, InferredType, TextRules, same_name};
use percent_encoding::percent_decode_str;

use crate::{ReadOptions, SourceFile};

const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

/// The name and value of each `k=v` among some folders.
pub(crate) fn pairs<'a>(folders: impl Iterator<Item = &'a str>) -> Vec<(String, Option<String>)> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), Into::into);
    let pairs = folders.filter_map(|folder| folder.split_once('=')).filter(|(name, _)| !name.is_empty());
    pairs.map(|(name, value)| (decode(name), (!matches!(value, "" | NULL_FOLDER)).then(|| decode(value)))).collect()
}

fn pairs_of(file: &Found, options: &ReadOptions) -> Result<Vec<(String, Option<String>)>> {
    let location = &file.object.location;
    let depth = match &options.base_path {
        _ if options.no_partitions => 0,
        Some(base) => below(location, base)?.matches('/').count(),
        None => file.depth,
    };
    let mut pairs = pairs(location.real_key().rsplit('/').skip(1).take(depth));
    pairs.reverse();
    Ok(pairs)
}

fn below<'a>(file: &'a Location, base: &Location) -> Result<&'a str> {
    file.relative_to(base)
        .ok_or_else(|| Error::request("INVALID_OPTION_VALUE", format!("{file} is not within the `basePath` {base}.")))
}

/// The names of the partition columns: the user's, or those of the first file.
pub(crate) fn names(files: &[Found], options: &ReadOptions) -> Result<Vec<String>> {
    Ok(match (&options.partition_columns, files.first()) {
        (Some(chosen), _) => chosen.clone(),
        (None, Some(first)) => pairs_of(first, options)?.into_iter().map(|(name, _)| name).collect(),
        (None, None) => Vec::new(),
    })
}

/// Gives each file its value for each of `names`. Unless the user chose the names, every file must have just those.
pub(crate) fn assign(files: &[Found], names: &[String], options: &ReadOptions) -> Result<Vec<SourceFile>> {
    let assign = |file: &Found| {
        let pairs = pairs_of(file, options)?;
        let value_of =
            |name: &String| pairs.iter().rfind(|(known, _)| same_name(known, name)).map(|(_, value)| value.clone());
        let is_repeated = |at: usize| pairs[..at].iter().any(|(earlier, _)| same_name(earlier, &pairs[at].0));
        let fits = pairs.len() == names.len()
            && names.iter().all(|name| value_of(name).is_some())
            && !(0..pairs.len()).any(is_repeated);
        if !fits && options.partition_columns.is_none() {
            let message = format!(
                "{} has the `k=v` folders [{}], where [{}] are expected, each once. Choose the columns with `partitionColumns`.",
                file.object.location,
                pairs.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", "),
                names.join(", "),
            );
            return Err(
                Error::data("CONFLICTING_PARTITION_COLUMN_NAMES", message).with_file(file.object.location.to_string())
            );
        }
        Ok(SourceFile {
            partition_values: names.iter().map(|name| value_of(name).flatten()).collect(),
            ..file.object.clone().into()
        })
    };
    files.iter().map(assign).collect()
}

/// The columns, with types that hold every file's value.
pub(crate) fn infer(files: &[SourceFile], names: &[String]) -> Result<Vec<Field>> {
    let mut fields = InferredFields::default();
    for (position, name) in names.iter().enumerate() {
        let inferred = fields.entry(name);
        for value in files.iter().filter_map(|file| file.partition_values[position].as_ref()) {
            let found = InferredType::of_text(value.as_bytes(), &TextRules::default());
            inferred.merge(if found == InferredType::Boolean { InferredType::Text } else { found }, None)?;
        }
    }
    Ok(fields.to_fields(false))
}

/// Values of one partition column, as its type.
pub(crate) fn typed<'a>(
    values: impl Iterator<Item = Option<&'a str>>,
    column: &Field,
    options: &ReadOptions,
) -> Result<ArrayRef> {
    let texts: ArrayRef = Arc::new(values.collect::<StringArray>());
    let convert = |rules: &TextRules| {
        Conversion { fit: Fit::Exact, fields: FieldMatch::Name, rules }.apply(&texts, column.data_type())
    };
    let plain = convert(&TextRules { zone: options.rules.zone, ..TextRules::default() });
    // `dateFormat` is meant for the files' content, but may be how the folders are spelt too.
    let is_time = matches!(column.data_type(), DataType::Date32 | DataType::Timestamp(..));
    plain.or_else(|error| if is_time { convert(&options.rules) } else { Err(error) }).map_err(|error| {
        Error::data(
            "INVALID_PARTITION_VALUE",
            format!("The partition column `{}`: {}.", column.name(), error.message()),
        )
    })
}
