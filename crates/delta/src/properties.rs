//! The table properties that a statement may set.

use std::collections::{BTreeMap, BTreeSet};

use delta_kernel::expressions::ColumnName;
use inlet_error::{Error, Result, suggestion};
use inlet_table::Codec;
use inlet_values::{parse_period, parse_size};

use self::Values::*;
use crate::commit::{COMMIT_TIMES_SINCE, HAS_COMMIT_TIMES};
use crate::state::MAX_COLUMN_ID;
use crate::{change_feed, cleanup, indexed, layout, row_tracking, uniform, vectors};

/// What a property's value must be. Delta's own engine fails on any other when it next reads the table.
enum Values {
    Flag,
    /// A flag that turns this feature on.
    Switch(&'static str),
    OneOf(&'static [&'static str]),
    AtLeast(i32),
    Period,
    Size,
    Columns,
    Text,
    /// The features decide the protocol, as they do in Delta's own engine when more are needed.
    ProtocolVersion,
    /// `SHOW CREATE TABLE` prints it, but each table works out its own.
    Derived,
}

/// Those that we honour, or that only direct other engines' upkeep.
const KNOWN: &[(&str, Values)] = &[
    ("clusteringColumns", Derived),
    ("delta.appendOnly", Switch("appendOnly")),
    ("delta.autoOptimize.autoCompact", OneOf(&["true", "false", "auto", "legacy"])),
    ("delta.autoOptimize.optimizeWrite", Flag),
    ("delta.checkpoint.writeStatsAsJson", Flag),
    ("delta.checkpoint.writeStatsAsStruct", Flag),
    ("delta.checkpointInterval", AtLeast(1)),
    ("delta.checkpointPolicy", OneOf(&["classic", "v2"])),
    ("delta.checkpointRetentionDuration", Period),
    (MAX_COLUMN_ID, Derived),
    ("delta.columnMapping.mode", OneOf(&["none", "name", "id"])),
    ("delta.compatibility.symlinkFormatManifest.enabled", OneOf(&["false"])),
    (indexed::COUNT, AtLeast(-1)),
    (indexed::CHOSEN, Columns),
    ("delta.dataSkippingStringPrefixLength", AtLeast(1)),
    ("delta.deletedFileRetentionDuration", Period),
    (change_feed::IS_ENABLED, Switch("changeDataFeed")),
    (vectors::IS_ENABLED, Switch("deletionVectors")),
    (cleanup::IS_ENABLED, Flag),
    (uniform::VERSION_2, Switch("icebergCompatV2")),
    (uniform::VERSION_3, Switch("icebergCompatV3")),
    (HAS_COMMIT_TIMES, Switch("inCommitTimestamp")),
    (row_tracking::IS_ENABLED, Switch(row_tracking::FEATURE)),
    ("delta.enableTypeWidening", Switch("typeWidening")),
    ("delta.enableVariantShredding", Switch("variantShredding")),
    (COMMIT_TIMES_SINCE[0], Derived),
    (COMMIT_TIMES_SINCE[1], Derived),
    ("delta.isolationLevel", OneOf(&["Serializable", "WriteSerializable"])),
    ("delta.lastCommitTimestamp", Derived),
    ("delta.lastUpdateVersion", Derived),
    (cleanup::RETENTION, Period),
    ("delta.minReaderVersion", ProtocolVersion),
    ("delta.minWriterVersion", ProtocolVersion),
    (layout::CODEC, OneOf(&Codec::NAMES)),
    (layout::PARQUET_VERSION, OneOf(&["1.0.0", "2.12.0"])),
    ("delta.randomizeFilePrefixes", Flag),
    ("delta.randomPrefixLength", AtLeast(1)),
    (cleanup::PROTECTED_BEFORE, Derived),
    (row_tracking::COLUMN_NAMES[0], Derived),
    (row_tracking::COLUMN_NAMES[1], Derived),
    ("delta.setTransactionRetentionDuration", Period),
    ("delta.targetFileSize", Size),
    ("delta.tuneFileSizesForRewrites", Flag),
    (uniform::FORMATS, OneOf(&["iceberg", ""])),
    ("delta.workloadBasedColumns.deltaFileStatistics", Text),
    ("delta.workloadBasedColumns.optimizerStatistics", Text),
    (layout::STORES_PARTITIONS, Flag),
];

impl Values {
    /// The value as it is stored, or else what it must be.
    fn read(&self, value: &str) -> Result<String, String> {
        let as_it_is =
            |is_valid: bool, wanted: &str| if is_valid { Ok(value.to_owned()) } else { Err(wanted.to_owned()) };
        match self {
            Flag | Switch(_) => OneOf(&["true", "false"]).read(value),
            OneOf(choices) => {
                let chosen = choices.iter().find(|choice| choice.eq_ignore_ascii_case(value));
                chosen.map(|choice| (*choice).to_owned()).ok_or_else(|| choices.join(" or "))
            }
            AtLeast(least) => as_it_is(
                value.parse::<i32>().is_ok_and(|number| number >= *least),
                &format!("a whole number of at least {least}"),
            ),
            Period => as_it_is(parse_period(value).is_some(), "a period of weeks or less, such as 'interval 30 days'"),
            Size => as_it_is(parse_size(value).is_some(), "a size such as '128mb'"),
            Columns => as_it_is(ColumnName::parse_column_name_list(value).is_ok(), "a list of columns"),
            ProtocolVersion => AtLeast(1).read(value),
            Text | Derived => Ok(value.to_owned()),
        }
    }
}

/// The properties as a table stores them, and the features that they ask for.
pub(crate) fn read_properties(
    given: &BTreeMap<String, String>,
) -> Result<(BTreeMap<String, String>, BTreeSet<String>)> {
    let mut stored = BTreeMap::new();
    let mut features = BTreeSet::new();
    for (key, value) in given {
        let invalid = |wanted: String| {
            Error::request("DELTA_INVALID_PROPERTY", format!("The table property `{key}` must be {wanted}."))
        };
        if let Some(feature) = key.strip_prefix("delta.feature.") {
            OneOf(&["supported", "enabled"]).read(value).map_err(invalid)?;
            features.insert(feature.to_owned());
            continue;
        }
        let Some((name, values)) = KNOWN.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)) else {
            check_is_users_own(key)?;
            stored.insert(key.clone(), value.clone());
            continue;
        };
        let value = values.read(value).map_err(invalid)?;
        match (values, value.as_str()) {
            (ProtocolVersion | Derived, _) => continue,
            (Switch(feature), "true") => features.extend([(*feature).to_owned()]),
            (_, "v2") if *name == "delta.checkpointPolicy" => features.extend(["v2Checkpoint".to_owned()]),
            _ => {}
        }
        stored.insert((*name).to_owned(), value);
    }
    Ok((stored, features))
}

fn check_is_users_own(key: &str) -> Result<()> {
    let lower = key.to_ascii_lowercase();
    if !lower.starts_with("delta.") || lower.starts_with("delta.constraints.") {
        return Ok(());
    }
    let nearest = suggestion(key, KNOWN.iter().map(|(name, _)| *name));
    Err(Error::request("DELTA_UNKNOWN_CONFIGURATION", format!("The table property `{key}` is not supported.{nearest}")))
}
