//! A stream's checkpoint folder. It holds only the id that names the stream's ledger in its table.

use inlet_error::{Condition, Error, Result};
use inlet_storage::{Access, Location, Store};
use serde::{Deserialize, Serialize};

use crate::{Intent, Session};

/// The folder of a pipeline's event log, within its storage.
pub const EVENTS_FOLDER: &str = "events";
const FILE: &str = "inlet-stream.json";
const FORMAT_VERSION: u64 = 1;

/// What a checkpoint folder holds.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    format: u64,
    /// The name of the stream's ledger.
    pub id: String,
    /// The parts of the table's name.
    pub table: Vec<String>,
}

impl Checkpoint {
    /// The checkpoint in a folder, which must have one.
    pub async fn read(session: &Session, path: &str) -> Result<Self> {
        let folder = Location::parse(path)?;
        let found = Self::find(&session.store(&folder, Access::default(), Intent::Read).await?, &folder).await?;
        found.ok_or_else(|| {
            Error::request(Condition::PathNotFound, format!("There is no checkpoint of inlet's in {folder}."))
        })
    }

    async fn find(store: &Store, folder: &Location) -> Result<Option<Self>> {
        let file = folder.join(FILE)?;
        let Some(bytes) = store.read(&file).await? else { return Ok(None) };
        let damaged = || {
            Error::data(
                "CHECKPOINT_DAMAGED",
                format!("{file} is damaged. Restore it, as a new checkpoint would load every file again."),
            )
        };
        let json: serde_json::Value = serde_json::from_slice(&bytes).map_err(|_| damaged())?;
        if json["format"].as_u64() > Some(FORMAT_VERSION) {
            return Err(Error::request("UNSUPPORTED_FORMAT_VERSION", format!("{file} needs a newer inlet.")));
        }
        serde_json::from_value(json).map_err(|_| damaged())
    }

    /// The checkpoint of a stream into `table`, which is made if there is none.
    pub async fn open(session: &Session, path: &str, table: Vec<String>) -> Result<Self> {
        let folder = Location::parse(path)?;
        let store = session.store(&folder, Access::default(), Intent::Write).await?;
        if store.head(&folder.join("metadata")?).await?.is_some() || !store.is_empty(&folder.join("offsets")?).await? {
            return Err(Error::unsupported(format!(
                "The checkpoint of Spark's in {folder}, whose record of loaded files we cannot read,"
            )));
        }
        let new = Self { format: FORMAT_VERSION, id: format!("{:032x}", rand::random::<u128>()), table };
        store.create(&folder.join(FILE)?, serde_json::json!(new).to_string().into()).await?;
        match Self::read(session, path).await? {
            found if found.table == new.table => Ok(found),
            found => Err(Error::request(
                "CHECKPOINT_OF_OTHER_TABLE",
                format!(
                    "{folder} is the checkpoint of a stream into {}. Give each stream its own.",
                    found.table.join(".")
                ),
            )),
        }
    }
}
