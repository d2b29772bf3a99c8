//! Auto Loader's options.

use arrow::datatypes::Field;
use chrono::TimeDelta;
use inlet_binder::{declared_columns, take_option};
use inlet_error::{Error, Notice, Result};
use inlet_files::{FileFormat, Hint, Observer};
use inlet_ingest::CopyOptions;
use inlet_plan::Pairs;
use inlet_values::{parse_period, parse_size};

const PREFIX: &str = "cloudFiles.";
/// They tune how Databricks finds or remembers files.
const WITHOUT_EFFECT: [&str; 5] =
    ["backfillInterval", "maxFileAge", "useIncrementalListing", "useManagedFileEvents", "validateOptions"];

/// What becomes of a column that the stream has not seen before.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Evolution {
    Add,
    AddAndWiden,
    Rescue,
    Fail,
    Drop,
}

/// What becomes of a file once it is loaded.
#[derive(Debug, Clone)]
pub(super) struct Cleaning {
    pub after: TimeDelta,
    /// The folder that it is moved to, unless it is deleted.
    pub destination: Option<String>,
}

pub(super) struct StreamOptions {
    pub format: Option<FileFormat>,
    pub columns: Vec<Field>,
    pub hints: Vec<Hint>,
    /// Absent if a declared schema is to be read as `read_files` reads it.
    pub evolution: Option<Evolution>,
    pub max_files: usize,
    pub max_bytes: u64,
    pub includes_existing: bool,
    /// `onChange` and `sourceColumn`.
    pub on_change: CopyOptions,
    pub cleaning: Option<Cleaning>,
    /// The rest.
    pub reader: Pairs,
}

/// Unlike `read_files`, Auto Loader infers strings unless it is asked for types.
pub(super) fn with_auto_loader_defaults(options: &Pairs) -> Result<Pairs> {
    let given = |name: &str| options.iter().find(|(key, _)| without_prefix(key).eq_ignore_ascii_case(name));
    let no_format = || Error::request("INVALID_OPTION_VALUE", "The option `cloudFiles.format` is needed.");
    let format = FileFormat::named(&given("format").ok_or_else(no_format)?.1)?.name();
    let is_text = ["csv", "json", "xml"].contains(&format);
    let has_strings = is_text && given("inferSchema").is_none() && given("inferColumnTypes").is_none();
    let default = has_strings.then(|| ("inferColumnTypes".to_owned(), "false".to_owned()));
    Ok(options.iter().cloned().chain(default).collect())
}

fn without_prefix(key: &str) -> &str {
    key.split_at_checked(PREFIX.len())
        .filter(|(start, _)| start.eq_ignore_ascii_case(PREFIX))
        .map_or(key, |(_, rest)| rest)
}

/// Removes an option, and reads it with `parse`. `wanted` says what it must be.
fn take<T>(options: &mut Pairs, name: &str, wanted: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
    let invalid = || Error::request("INVALID_OPTION_VALUE", format!("The option `{name}` must be {wanted}."));
    take_option(options, name).map(|value| parse(&value.trim().to_ascii_lowercase()).ok_or_else(invalid)).transpose()
}

impl StreamOptions {
    pub fn new(given: &Pairs, observer: &dyn Observer) -> Result<Self> {
        let mut reader: Pairs =
            given.iter().map(|(key, value)| (without_prefix(key).to_owned(), value.clone())).collect();
        let options = &mut reader;
        for name in WITHOUT_EFFECT.iter().filter(|name| take_option(options, name).is_some()) {
            observer.notice(Notice::new(
                "OPTION_IGNORED",
                format!("The option `{name}` has no effect: files are found by listing, and remembered for good."),
            ));
        }
        // The schema is kept in the ledger, so that it commits with the rows.
        take_option(options, "schemaLocation");
        let mut flag = |name| take(options, name, "true or false", |value| value.parse::<bool>().ok());
        let includes_existing = flag("includeExistingFiles")?;
        let allows_overwrites = flag("allowOverwrites")?;
        if flag("useNotifications")? == Some(true) {
            return Err(Error::unsupported("The option `useNotifications`"));
        }
        let (columns, hints) = declared_columns(options)?;
        let evolution = evolution(options, columns.is_empty())?;
        let has_rescued_column = options.iter().any(|(key, _)| key.eq_ignore_ascii_case("rescuedDataColumn"));
        match evolution {
            Some(Evolution::Rescue) => options.push(("schemaEvolutionMode".to_owned(), "rescue".to_owned())),
            Some(Evolution::Drop) if !has_rescued_column => {
                options.push(("schemaEvolutionMode".to_owned(), "none".to_owned()))
            }
            _ => {}
        }
        Ok(Self {
            format: take_option(options, "format").map(|format| FileFormat::named(&format)).transpose()?,
            columns,
            hints,
            evolution: evolution.map(|evolution| {
                if evolution == Evolution::Drop && has_rescued_column { Evolution::Rescue } else { evolution }
            }),
            max_files: take(options, "maxFilesPerTrigger", "a positive number", |value| {
                value.parse().ok().filter(|files| *files > 0)
            })?
            .unwrap_or(1000),
            max_bytes: take(options, "maxBytesPerTrigger", "a size such as 10g", parse_size)?
                .map_or(u64::MAX, |bytes| bytes as u64),
            includes_existing: includes_existing.unwrap_or(true),
            on_change: on_change(options, allows_overwrites)?,
            cleaning: cleaning(options)?,
            reader,
        })
    }
}

/// `allowOverwrites` is Databricks' way to say two of the things that `onChange` can.
fn on_change(options: &mut Pairs, allows_overwrites: Option<bool>) -> Result<CopyOptions> {
    let given = |name: &str| Some((name.to_owned(), take_option(options, name)?));
    let mut given: Pairs = ["onChange", "sourceColumn"].into_iter().filter_map(given).collect();
    if let Some(allows) = allows_overwrites {
        if !given.is_empty() {
            return Err(Error::request("INVALID_OPTION_VALUE", "Give `onChange` or `allowOverwrites`, not both."));
        }
        given.push(("onChange".to_owned(), if allows { "append" } else { "skip" }.to_owned()));
    }
    CopyOptions::new(&given)
}

fn evolution(options: &mut Pairs, infers: bool) -> Result<Option<Evolution>> {
    let modes = [("rescue", Evolution::Rescue), ("failonnewcolumns", Evolution::Fail), ("none", Evolution::Drop)];
    let adding = [("addnewcolumns", Evolution::Add), ("addnewcolumnswithtypewidening", Evolution::AddAndWiden)];
    let wanted =
        "rescue, failOnNewColumns, none or, where no `schema` is given, addNewColumns or addNewColumnsWithTypeWidening";
    let parse = |value: &str| {
        modes.iter().chain(adding.iter().filter(|_| infers)).find(|(name, _)| *name == value).map(|(_, mode)| *mode)
    };
    Ok(take(options, "schemaEvolutionMode", wanted, parse)?.or(infers.then_some(Evolution::Add)))
}

fn cleaning(options: &mut Pairs) -> Result<Option<Cleaning>> {
    let after = take(options, "cleanSource.retentionDuration", "a period such as 30 days", parse_period)?
        .unwrap_or(TimeDelta::days(30));
    let destination = take_option(options, "cleanSource.moveDestination");
    let parse = |value: &str| match (value, destination) {
        ("off", _) => Some(None),
        ("delete", destination @ None) | ("move", destination @ Some(_)) => Some(Some(Cleaning { after, destination })),
        _ => None,
    };
    Ok(take(options, "cleanSource", "OFF, DELETE, or MOVE together with `cleanSource.moveDestination`", parse)?
        .flatten())
}
