//! What a streaming table or materialized view says of itself, in one table property.

use inlet_error::{Error, Result};
use inlet_plan::CreateDataset;
use inlet_table::Definition;
use serde::{Deserialize, Serialize};

const PROPERTY: &str = "inlet.dataset";

/// How a table is kept fresh.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum DatasetKind {
    /// Flows add what is new.
    StreamingTable,
    /// Its query is computed again.
    MaterializedView,
}

/// What a streaming table or materialized view says of itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DatasetInfo {
    /// Which of the two it is.
    pub kind: DatasetKind,
    /// The pipeline that made it.
    pub pipeline: Option<String>,
    /// That pipeline's storage.
    pub storage: Option<String>,
    /// Or else the statement that did, and the catalog and schema that it ran in.
    pub statement: Option<(String, String, String)>,
    /// That statement's time zone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    /// The folder from which its relative paths lead, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
}

impl DatasetInfo {
    /// That of a new dataset, which is yet to say what made it.
    pub fn new(create: &CreateDataset) -> Self {
        Self {
            kind: if create.is_streaming { DatasetKind::StreamingTable } else { DatasetKind::MaterializedView },
            pipeline: None,
            storage: None,
            statement: None,
            time_zone: None,
            folder: None,
        }
    }

    /// A table's, unless it is an ordinary one.
    pub fn of(definition: &Definition) -> Option<Self> {
        serde_json::from_str(definition.properties.get(PROPERTY)?).ok()
    }

    /// The table property that holds it.
    pub fn property(&self) -> (String, String) {
        (PROPERTY.to_owned(), serde_json::json!(self).to_string())
    }

    /// Refuses to take over a table that was made in another way.
    pub fn check_owns(&self, name: impl std::fmt::Display, existing: &Definition) -> Result<()> {
        let what = match Self::of(existing) {
            None => "an ordinary table".to_owned(),
            Some(Self { pipeline: Some(other), .. }) if self.pipeline.as_ref() != Some(&other) => {
                format!("a table of the pipeline {other}")
            }
            Some(Self { pipeline: None, .. }) if self.pipeline.is_some() => "a table that no pipeline made".to_owned(),
            Some(Self { kind, .. }) if kind == self.kind => return Ok(()),
            Some(Self { kind: DatasetKind::StreamingTable, .. }) => "a streaming table".to_owned(),
            Some(Self { kind: DatasetKind::MaterializedView, .. }) => "a materialized view".to_owned(),
        };
        Err(Error::request(
            "TABLE_OR_VIEW_ALREADY_EXISTS",
            format!("{name} is {what}, and is left as it is. Drop it, or choose another name."),
        ))
    }
}
