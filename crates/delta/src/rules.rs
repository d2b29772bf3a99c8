//! What the protocol forbids a table to be.

use delta_kernel::schema::StructField;
use inlet_error::{Error, Result};
use inlet_values::same_name;
use serde_json::json;

use crate::schema::{self, Names};
use crate::state::State;
use crate::{change_feed, row_tracking, uniform, vectors};

const COLLATIONS: &str = "__COLLATIONS";

impl State {
    /// Refuses to break a rule. A table that broke one in its `old` state can still be written.
    pub fn check_rules(&self, old: Option<&Self>) -> Result<()> {
        let known = old.map(Self::broken_rules).unwrap_or_default();
        match self.broken_rules().into_iter().find(|rule| !known.contains(rule)) {
            Some((class, message)) => Err(Error::request(class, message)),
            None => Ok(()),
        }
    }

    fn broken_rules(&self) -> Vec<(&'static str, &'static str)> {
        let is_reserved = |field: &StructField| change_feed::COLUMNS.iter().any(|name| same_name(name, &field.name));
        let rules = [
            (
                self.protocol.has("clustering") && !self.partition_columns.is_empty(),
                "DELTA_CLUSTERING_TO_PARTITIONED_TABLE_WITH_NON_EMPTY_CLUSTERING_COLUMNS",
                "A table that has been clustered cannot be partitioned. Make a new table.",
            ),
            (
                self.is_on(uniform::VERSION_2) && self.is_on(vectors::IS_ENABLED),
                "DELTA_ICEBERG_COMPAT_VIOLATION",
                "A UniForm table cannot have deletion vectors, which its Iceberg readers would not see.",
            ),
            (
                self.is_iceberg_compatible() && self.names() == Names::Logical,
                "DELTA_ICEBERG_COMPAT_VIOLATION",
                "A UniForm table needs column mapping.",
            ),
            (
                self.is_on(uniform::VERSION_3) && !self.is_on(row_tracking::IS_ENABLED),
                "DELTA_ICEBERG_COMPAT_VIOLATION",
                "A table with delta.enableIcebergCompatV3 needs row tracking.",
            ),
            (
                self.is_on(row_tracking::IS_ENABLED) && self.is_on(row_tracking::IS_SUSPENDED),
                "DELTA_ROW_TRACKING_ILLEGAL_PROPERTY_COMBINATION",
                "Row tracking is suspended. Unset delta.rowTrackingSuspended first.",
            ),
            (
                self.has_change_feed() && self.fields.iter().any(is_reserved),
                "RESERVED_CDC_COLUMNS_ON_WRITE",
                "A table with a change data feed cannot have a column `_change_type`, `_commit_version` or \
                 `_commit_timestamp`. Rename the column.",
            ),
        ];
        rules.into_iter().filter(|(is_broken, ..)| *is_broken).map(|(_, class, message)| (class, message)).collect()
    }

    /// Strings are compared as bytes here, which would give other rows than a collation asks for.
    pub fn check_no_collation(&self) -> Result<()> {
        if !self.protocol.has("collations") && !self.protocol.has("collations-preview") {
            return Ok(());
        }
        let mut collated = None;
        let mut note = |field: &mut StructField| {
            let collations = json!(field.metadata.get(COLLATIONS));
            let mut names = collations.as_object().into_iter().flatten().filter_map(|(_, name)| name.as_str());
            if let Some(name) = names.find(|name| !name.ends_with(".UTF8_BINARY")) {
                collated = Some(format!("Reading `{}`, which has the collation {name},", field.name));
            }
        };
        self.fields.clone().iter_mut().try_for_each(|field| schema::walk(field, &mut note, &mut |_| {}))?;
        collated.map_or(Ok(()), |what| Err(Error::unsupported(what)))
    }
}
