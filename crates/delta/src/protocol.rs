//! Table features: which ones a table needs, and which ones we can write.

use std::collections::BTreeSet;

use inlet_error::{Condition, Error, Result};
use serde::{Deserialize, Serialize};

/// The features that numbered protocols stand for, each with the writer version that brought it.
const LEGACY: [(&str, i32); 7] = [
    ("appendOnly", 2),
    ("invariants", 2),
    ("checkConstraints", 3),
    ("changeDataFeed", 4),
    ("generatedColumns", 4),
    ("columnMapping", 5),
    ("identityColumns", 6),
];
const FOR_WRITERS: [&str; 11] = [
    "allowColumnDefaults",
    "checkpointProtection",
    "clustering",
    "collations",
    "collations-preview",
    "domainMetadata",
    "icebergCompatV2",
    "icebergCompatV3",
    "inCommitTimestamp",
    "materializePartitionColumns",
    "rowTracking",
];
const FOR_READERS: [&str; 12] = [
    "catalogManaged",
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
];

/// The `protocol` action.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Protocol {
    pub min_reader_version: i32,
    pub min_writer_version: i32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reader_features: Option<BTreeSet<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    writer_features: Option<BTreeSet<String>>,
}

impl Default for Protocol {
    fn default() -> Self {
        Self { min_reader_version: 1, min_writer_version: 2, reader_features: None, writer_features: None }
    }
}

impl Protocol {
    /// The features that it lists, or that its number implies.
    pub fn features(&self) -> BTreeSet<String> {
        let implied = LEGACY.iter().filter(|(name, since)| {
            *since <= self.min_writer_version && (*name != "columnMapping" || self.min_reader_version > 1)
        });
        self.writer_features.clone().unwrap_or_else(|| implied.map(|(name, _)| (*name).to_owned()).collect())
    }

    pub fn has(&self, feature: &str) -> bool {
        self.features().contains(feature)
    }

    /// The lowest protocol that has these features too.
    pub fn with(&self, wanted: &BTreeSet<String>) -> Self {
        let mut features = self.features();
        if wanted.is_subset(&features) {
            return self.clone();
        }
        features.extend(wanted.iter().cloned());
        if ["clustering", "collations", "collations-preview", "rowTracking"].iter().any(|name| features.contains(*name))
        {
            features.insert("domainMetadata".to_owned());
        }
        if features.contains("variantShredding") {
            features.insert("variantType".to_owned());
        }
        let for_readers: BTreeSet<_> =
            features.iter().filter(|feature| FOR_READERS.contains(&feature.as_str())).cloned().collect();
        let numbers: Option<Vec<i32>> =
            features.iter().map(|feature| Some(LEGACY.iter().find(|(name, _)| name == feature)?.1)).collect();
        match numbers.and_then(|numbers| numbers.into_iter().max()).filter(|_| self.writer_features.is_none()) {
            Some(writer) => Self {
                min_reader_version: if for_readers.is_empty() { 1 } else { 2 },
                min_writer_version: writer,
                ..Self::default()
            },
            None if for_readers.is_empty() && self.min_reader_version == 1 => {
                Self { min_writer_version: 7, writer_features: Some(features), ..Self::default() }
            }
            None => Self {
                min_reader_version: 3,
                min_writer_version: 7,
                reader_features: Some(for_readers),
                writer_features: Some(features),
            },
        }
    }

    /// Refuses to write past a feature that is not understood.
    pub fn check_writable(&self, table: &impl std::fmt::Display, has_catalog: bool) -> Result<()> {
        if self.has("catalogManaged") && !has_catalog {
            return Err(Error::unsupported("A catalog-managed table anywhere but in Unity Catalog's managed storage"));
        }
        if self.has("catalogManaged") && self.has("icebergCompatV3") {
            return Err(Error::request(
                Condition::ManagedTable,
                "Unity Catalog lets no outside client write a managed table with IcebergCompatV3.",
            ));
        }
        let is_known = |feature: &str| {
            LEGACY.iter().any(|(name, _)| *name == feature)
                || FOR_WRITERS.contains(&feature)
                || FOR_READERS.contains(&feature)
        };
        let mut unknown: Vec<_> = self.features().into_iter().filter(|feature| !is_known(feature)).collect();
        unknown.extend((self.min_writer_version > 7).then(|| format!("writer version {}", self.min_writer_version)));
        match unknown.is_empty() {
            true => Ok(()),
            false => Err(Error::request(
                "DELTA_UNSUPPORTED_FEATURES_FOR_WRITE",
                format!("Cannot write to {table}, which needs {}.", unknown.join(", ")),
            )),
        }
    }
}
