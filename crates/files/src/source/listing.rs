//! Lists a source's files as its options say.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{Field, TimestampMicrosecondType};
use async_trait::async_trait;
use futures::TryStreamExt;
use inlet_error::{Condition, Error, Notice, Result, few};
use inlet_storage::{Glob, Listing, Location, Selection, Store};
use inlet_values::{same_name, timestamp_type};

use crate::input::Input;
use crate::{Environment, FileFilters, FileFormat, FileIndex, FileSource, ReadOptions, SourceFile, partitions};

/// The listing, and whether it is complete. It is only a sample if `declared` has every partition column.
pub(super) async fn list(
    store: &Store,
    selection: &Selection,
    options: &ReadOptions,
    environment: &Environment,
    declared: &[String],
) -> Result<(Listing, bool)> {
    if !declared.is_empty() && !options.no_partitions && options.base_path.is_none() && !selection.is_glob() {
        let mut entered_depths = HashSet::new();
        let mut is_complete = true;
        let first_of_its_depth = |folder: &Location| {
            let is_first = entered_depths.insert(folder.key().parts_count());
            is_complete &= is_first;
            is_first
        };
        let sample = filtered(selection.list_where(store, first_of_its_depth).await?, options)?;
        let names = partitions::names(&sample.files, options)?;
        let are_declared =
            !names.is_empty() && names.iter().all(|name| declared.iter().any(|column| same_name(column, name)));
        if is_complete {
            return Ok((reported(sample, environment), true));
        } else if are_declared && !sample.files.is_empty() {
            return Ok((sample, false));
        }
    }
    Ok((reported(filtered(selection.list_where(store, |_| true).await?, options)?, environment), true))
}

fn filtered(mut listing: Listing, options: &ReadOptions) -> Result<Listing> {
    let micros = |name: &str, time: &Option<String>| {
        let parse = |time: &str| {
            partitions::typed([Some(time)].into_iter(), &Field::new(name, timestamp_type(), true), options)
        };
        let parsed = time.as_deref().map(parse).transpose();
        let invalid = |_| {
            Error::request(
                "INVALID_OPTION_VALUE",
                format!("The option `{name}` must be a time such as 2026-01-31T00:00:00."),
            )
        };
        Ok::<_, Error>(parsed.map_err(invalid)?.map(|time| time.as_primitive::<TimestampMicrosecondType>().value(0)))
    };
    let after = micros("modifiedAfter", &options.modified_after)?;
    let before = micros("modifiedBefore", &options.modified_before)?;
    let name_filter =
        options.name_filter.as_ref().map(|glob| Glob::new(glob, options.max_glob_alternatives())).transpose()?;
    listing.files.retain(|file| {
        let modified = file.object.modified.timestamp_micros();
        after.is_none_or(|after| modified > after)
            && before.is_none_or(|before| modified < before)
            && name_filter.as_ref().is_none_or(|glob| glob.matches(file.object.location.name()))
    });
    Ok(listing)
}

fn reported(listing: Listing, environment: &Environment) -> Listing {
    if !listing.skipped_folders.is_empty() {
        let message =
            format!("Did not enter {}. `recursiveFileLookup` reads subfolders.", few(&listing.skipped_folders));
        environment.observer.notice(Notice::new("SUBFOLDERS_NOT_READ", message));
    }
    listing
}

pub(super) fn not_found(selection: &Selection) -> Error {
    let what = if selection.is_glob() { "No file matches in" } else { "There is no file at" };
    Error::request(Condition::PathNotFound, format!("{what} {}.", selection.base()))
        .with_file(selection.base().to_string())
}

/// The format that the files' extensions agree on. An archive goes by its first entry.
pub(super) async fn detect_format(
    store: &Store,
    selection: &Selection,
    listing: &Listing,
    environment: &Environment,
) -> Result<FileFormat> {
    let Some(first) = listing.files.first() else { return Err(not_found(selection)) };
    let mut formats = listing
        .files
        .iter()
        .filter_map(|file| Some((FileFormat::of_file(file.object.location.name())?, &file.object.location)));
    let failed = |cause: String| {
        Error::request("CANNOT_DETECT_FORMAT", format!("{cause}. Give `format`, and perhaps `pathGlobFilter`."))
    };
    match formats.next() {
        Some((format, one)) => match formats.find(|(other, _)| *other != format) {
            Some((other, another)) => Err(failed(format!("{one} is {format}, but {another} is {other}"))),
            None => Ok(format),
        },
        None => {
            let member = Arc::new(Input::new(store, &first.object, environment)).members(false).try_next().await?;
            let format = member.and_then(|member| FileFormat::of_file(&member.entry?));
            format.ok_or_else(|| failed(format!("The name of {} does not tell its format", first.object.location)))
        }
    }
}

/// Lists only the `k=v` folders that a scan's filters can match.
#[derive(Debug)]
pub(super) struct LazyListing {
    pub source: FileSource,
    pub names: Vec<String>,
}

#[async_trait]
impl FileIndex for LazyListing {
    async fn files(&self, filters: &FileFilters) -> Result<Vec<SourceFile>> {
        let FileSource { store, selection, options, environment, .. } = &self.source;
        let may_match = |folder: &Location| {
            filters.may_match_folders(&partitions::pairs(
                folder.relative_to(selection.base()).unwrap_or_default().split('/'),
            ))
        };
        let listing = reported(filtered(selection.list_where(store, may_match).await?, options)?, environment);
        partitions::assign(&listing.files, &self.names, options)
    }
}
