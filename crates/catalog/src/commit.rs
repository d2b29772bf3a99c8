//! Catalogs that decide which commits count.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use inlet_error::{Condition, Error, Result};
use inlet_rest::Reply;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A catalog's hold on one table. Each request for a change is sent once, and repeating it is up to the caller.
#[derive(Debug, Clone)]
pub enum Committer {
    /// It ratifies the commits of a Delta table.
    Delta(Arc<dyn DeltaCommitter>),
    /// It keeps the metadata of an Iceberg table.
    Iceberg(Arc<dyn IcebergCommitter>),
}

impl Committer {
    /// Whether its table is staged, and is yet to be made.
    pub fn is_staged(&self) -> bool {
        match self {
            Self::Delta(committer) => committer.staged().is_some(),
            Self::Iceberg(committer) => committer.staged().is_some(),
        }
    }
}

/// The catalog of a catalog-managed Delta table.
#[async_trait]
pub trait DeltaCommitter: Debug + Send + Sync {
    /// What it has ratified, if the table exists.
    async fn ratified(&self) -> Result<Option<RatifiedCommits>>;

    /// What it said when the table was staged, if that is new.
    fn staged(&self) -> Option<&StagedDeltaTable>;

    /// Makes a staged table real, once its first version is in its log.
    async fn create(&self, table: &NewDeltaTable) -> Result<Verdict>;

    /// Asks that a staged commit become its version.
    async fn ratify(&self, commit: &DeltaCommit) -> Result<Verdict>;

    /// Reports that the commits up to `version` are in the log under their usual names.
    async fn report_published(&self, table_id: Option<&str>, version: u64) -> Result<Verdict>;
}

/// What a catalog has ratified of a Delta table.
#[derive(Debug, Clone)]
pub struct RatifiedCommits {
    /// The catalog's id for the table.
    pub table_id: Option<String>,
    /// Its latest version.
    pub latest_version: u64,
    /// The commits that may not be published yet, oldest first.
    pub commits: Vec<StagedCommit>,
}

/// A file in `_delta_log/_staged_commits`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct StagedCommit {
    /// The version that it is, or is to be.
    pub version: u64,
    /// Its name.
    pub file_name: String,
    /// Its size in bytes.
    pub file_size: u64,
    /// When it was written, in milliseconds since 1970.
    pub file_modification_timestamp: i64,
}

/// What a catalog requires of a new Delta table.
#[derive(Debug, Clone, Default)]
pub struct StagedDeltaTable {
    /// Its id.
    pub table_id: String,
    /// Its folder.
    pub location: String,
    /// The table features that it must have.
    pub features: BTreeSet<String>,
    /// The properties that it must have. One without a value may have any.
    pub properties: BTreeMap<String, Option<String>>,
}

/// A Delta table's first version, as its log has it.
#[derive(Debug, Clone)]
pub struct NewDeltaTable {
    /// Its schema.
    pub schema: Value,
    /// Its `protocol` action.
    pub protocol: Value,
    /// Its partition columns.
    pub partition_columns: Vec<String>,
    /// Its properties.
    pub properties: BTreeMap<String, String>,
    /// Its comment.
    pub comment: Option<String>,
    /// The configuration of each metadata domain that it sets.
    pub domains: BTreeMap<String, Value>,
    /// Its in-commit timestamp.
    pub timestamp: Option<i64>,
}

/// A later version of a Delta table.
#[derive(Debug, Clone)]
pub struct DeltaCommit {
    /// The table that it must be committed to.
    pub table_id: Option<String>,
    /// The file that holds it.
    pub file: StagedCommit,
    /// Its in-commit timestamp.
    pub timestamp: Option<i64>,
    /// The schema that it sets, if it sets one, as the log has it.
    pub schema: Option<Value>,
    /// The configuration of each metadata domain that it sets.
    pub domains: BTreeMap<String, Value>,
}

/// The catalog of an Iceberg table. Metadata is the specification's JSON, so that what we do not know of it stays.
#[async_trait]
pub trait IcebergCommitter: Debug + Send + Sync {
    /// The table's metadata, if it exists.
    async fn metadata(&self) -> Result<Option<Value>>;

    /// The metadata that it was staged with, if it is new.
    fn staged(&self) -> Option<&Value>;

    /// Changes the table, or makes a staged one real.
    async fn commit(&self, commit: &IcebergCommit) -> Result<Verdict>;
}

/// A change to an Iceberg table, in the terms of its REST protocol.
#[derive(Debug, Clone, Serialize)]
pub struct IcebergCommit {
    /// What must hold of the table.
    pub requirements: Vec<Value>,
    /// What is then applied to its metadata.
    pub updates: Vec<Value>,
}

/// What became of a request. An outright refusal is an error instead.
#[derive(Debug)]
pub enum Verdict {
    /// It took effect.
    Accepted,
    /// The table is not in the state that it assumes, perhaps because the same request took effect before.
    Conflict,
    /// It had no effect, and may have later.
    Busy(Error),
    /// It may have taken effect.
    Unknown(Error),
}

impl Verdict {
    /// Sorts a reply by its status. `failure` words one that is no success.
    pub fn of(reply: Result<Reply>, failure: impl FnOnce(&Reply) -> Error) -> Result<Self> {
        match reply {
            Ok(reply) => match reply.status {
                200..300 => Ok(Self::Accepted),
                409 => Ok(Self::Conflict),
                429 => Ok(Self::Busy(failure(&reply))),
                408 | 500 | 502.. => Ok(Self::Unknown(failure(&reply))),
                _ => Err(failure(&reply)),
            },
            Err(error) if error.is(Condition::ServerError) || error.is(Condition::ServerUnreachable) => {
                Ok(Self::Unknown(error))
            }
            Err(error) => Err(error),
        }
    }
}
