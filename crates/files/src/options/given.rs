//! Reader options as data, for another process.

use inlet_error::Result;
use inlet_storage::{Location, Store};
use inlet_values::parse_zone;
use serde::{Deserialize, Serialize};

use super::{EntryPoint, ReadOptions};
use crate::{FileFormat, LogObserver};

/// The options as the user gave them, and all that can have been settled since.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct GivenOptions {
    given: Option<(EntryPoint, Vec<(String, String)>)>,
    zone: Option<String>,
    ignore_corrupt_files: bool,
    ignores_unknown_fields: bool,
    /// A relative path would lead elsewhere in another process.
    bad_records_path: Option<Location>,
}

impl GivenOptions {
    pub fn of(options: &ReadOptions) -> Self {
        Self {
            given: options.given.clone(),
            zone: options.rules.zone.map(|zone| zone.to_string()),
            ignore_corrupt_files: options.ignore_corrupt_files,
            ignores_unknown_fields: options.ignores_unknown_fields,
            bad_records_path: options.bad_records_path.clone(),
        }
    }

    pub fn parse(self, format: FileFormat, bad_records_store: Option<Store>) -> Result<ReadOptions> {
        let Self { given, zone, ignore_corrupt_files, ignores_unknown_fields, bad_records_path } = self;
        let zone = zone.as_deref().map(parse_zone).transpose()?;
        let parsed = given.map(|(entry, pairs)| ReadOptions::new(Some(format), entry, &pairs, zone, &LogObserver));
        let parsed = parsed.transpose()?.unwrap_or_default();
        Ok(ReadOptions { ignore_corrupt_files, ignores_unknown_fields, bad_records_path, bad_records_store, ..parsed })
    }
}
