//! Loads and commits a table's metadata, as Iceberg's `TableOperations` do. It is with a catalog, or in the highest `metadata/v<N>.metadata.json`.

use bytes::Bytes;
use inlet_catalog::{IcebergCommit, IcebergCommitter};
use inlet_error::{Error, Kind, Notice, Result};
use inlet_storage::{Location, Store, storage_error};
use inlet_table::{Attempt, Holder, TableLocation, conflict, outcome_unknown, ratify};
use object_store::ObjectStoreExt;
use serde_json::Value;

use crate::{old_metadata, unreadable, updates};

const SUFFIX: &str = ".metadata.json";
const HINT: &str = "metadata/version-hint.text";

/// Metadata as it was found.
#[derive(Debug, Clone)]
pub(crate) struct Loaded {
    pub json: Value,
    pub origin: Origin,
    pub folder: Location,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Origin {
    Catalog,
    Numbered(u64),
    /// A file of a catalog that we do not talk to.
    Foreign(Location),
}

/// All that is read of a metadata file to tell whose it is.
#[derive(serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Identity {
    table_uuid: Option<String>,
}

impl Loaded {
    /// Whether its file is still this table's. The table may have been dropped. A catalog sees to that itself.
    pub async fn is_on_record(&self, table_location: &TableLocation) -> Result<bool> {
        let Origin::Numbered(number) = self.origin else { return Ok(true) };
        let Some(found) = table_location.store.read(&numbered_file(&self.folder, number)?).await? else {
            return Ok(false);
        };
        let identity = serde_json::from_slice::<Identity>(&found).ok();
        Ok(identity.is_some_and(|identity| identity.table_uuid.as_deref() == self.json["table-uuid"].as_str()))
    }

    /// Writes the hint that its writer died before writing. Some engines read no further than the hint.
    pub async fn mend_hint(&self, store: &Store) -> Result<()> {
        let Origin::Numbered(number) = self.origin else { return Ok(()) };
        let is_stale = version_hint(store, &self.folder).await?.is_some_and(|hint| hint < number);
        if is_stale { write_hint(store, &self.folder, number).await } else { Ok(()) }
    }

    /// Whether the folder holds this table, more than so many `commits` later.
    pub async fn is_behind(&self, table_location: &TableLocation, commits: u64) -> Result<bool> {
        let is_later = |latest: Self| match (&self.origin, latest.origin) {
            (Origin::Numbered(own), Origin::Numbered(number)) => {
                number > own + commits && latest.json["table-uuid"] == self.json["table-uuid"]
            }
            _ => false,
        };
        match load(table_location).await {
            Ok(latest) => Ok(latest.is_some_and(is_later)),
            Err(error) if error.kind() == Kind::Data => Ok(false),
            Err(error) => Err(error),
        }
    }
}

pub(crate) fn numbered_file(folder: &Location, number: u64) -> Result<Location> {
    folder.join(&format!("metadata/v{number}{SUFFIX}"))
}

/// The number in `v7.metadata.json` or `00007-<uuid>.metadata.json`.
pub(crate) fn file_number(file: &Location) -> Option<u64> {
    file.name().strip_suffix(SUFFIX)?.trim_start_matches('v').split(['-', '.']).next()?.parse().ok()
}

/// Some stores allow nothing outside `metadata` and `data`, and in `data` only files of rows.
pub(crate) fn ledger_folder(folder: &Location) -> Result<Location> {
    folder.join("data/_inlet")
}

/// The location's folder may also be a metadata file.
pub(crate) async fn load(table_location: &TableLocation) -> Result<Option<Loaded>> {
    let TableLocation { store, folder, .. } = table_location;
    if let Some(committer) = table_location.iceberg_committer() {
        let found = committer.metadata().await?;
        return Ok(found.map(|json| Loaded { json, origin: Origin::Catalog, folder: folder.clone() }));
    }
    let (found, folder) = if folder.name().ends_with(SUFFIX) {
        let table_folder = folder.key().parent().and_then(|parent| parent.parent()).unwrap_or_default();
        (store.read(folder).await?.map(|bytes| (folder.clone(), bytes)), folder.with_key(table_folder))
    } else {
        (read_latest_file(table_location).await?, folder.clone())
    };
    let Some((file, bytes)) = found else { return Ok(None) };
    if bytes.starts_with(&[0x1f, 0x8b]) {
        return Err(Error::unsupported(format!("The compressed metadata file {file}")));
    }
    let is_ours =
        |number: &u64| file != table_location.folder && numbered_file(&folder, *number).is_ok_and(|ours| ours == file);
    let origin = file_number(&file).filter(is_ours).map_or(Origin::Foreign(file.clone()), Origin::Numbered);
    let json = serde_json::from_slice(&bytes).map_err(|error| unreadable(&file, error))?;
    old_metadata::check_whole(&json, &file)?;
    Ok(Some(Loaded { json, origin, folder }))
}

/// A file may be superseded and deleted between being found and being read. The table is then still there.
async fn read_latest_file(table_location: &TableLocation) -> Result<Option<(Location, Bytes)>> {
    let mut vanished = None;
    while let Some(file) = latest_file(table_location).await? {
        match table_location.store.read(&file).await? {
            Some(bytes) => return Ok(Some((file, bytes))),
            None if vanished.as_ref() == Some(&file) => return Err(unreadable(&file, "it is missing")),
            None => vanished = Some(file),
        }
    }
    Ok(None)
}

/// The number from which readers look for the latest metadata file.
pub(crate) async fn version_hint(store: &Store, folder: &Location) -> Result<Option<u64>> {
    Ok(store.read(&folder.join(HINT)?).await?.and_then(|hint| str::from_utf8(&hint).ok()?.trim().parse().ok()))
}

/// A racing writer may have made a later file, and hinted at it first. So the hint follows such files.
async fn write_hint(store: &Store, folder: &Location, mut number: u64) -> Result<()> {
    let hint = folder.join(HINT)?;
    loop {
        let stored = store.objects().put(hint.key(), number.to_string().into()).await;
        stored.map_err(|error| storage_error("write", &hint, &error))?;
        number += 1;
        if store.head(&numbered_file(folder, number)?).await?.is_none() {
            return Ok(());
        }
    }
}

async fn latest_file(TableLocation { store, folder, .. }: &TableLocation) -> Result<Option<Location>> {
    let hint = version_hint(store, folder).await?;
    let mut latest = None;
    for number in hint.into_iter().flat_map(|hint| hint..u64::MAX) {
        match store.head(&numbered_file(folder, number)?).await? {
            Some(file) => latest = Some(file.location),
            None => break,
        }
    }
    if latest.is_some() {
        return Ok(latest);
    }
    let files = store.files_in(&folder.join("metadata")?).await?;
    let mut numbered: Vec<_> =
        files.into_iter().filter_map(|file| Some((file_number(&file.location)?, file.location))).collect();
    numbered.sort();
    match &numbered[..] {
        [.., (a, one), (b, other)] if a == b => Err(Error::request(
            "ICEBERG_METADATA_UNREADABLE",
            format!("Only the table's catalog knows whether {one} or {other} counts. Name the file."),
        )),
        // The hint is written after its file, so that file was there.
        _ if hint > numbered.last().map(|(number, _)| *number) => {
            Err(unreadable(numbered_file(folder, hint.unwrap_or(0))?, "it is missing"))
        }
        _ => Ok(numbered.pop().map(|(_, file)| file)),
    }
}

fn has_snapshot(metadata: &Value, id: i64) -> bool {
    metadata["snapshots"].as_array().is_some_and(|all| all.iter().any(|snapshot| snapshot["snapshot-id"] == id))
}

/// One commit, which adds the snapshot `snapshot_id`.
pub(crate) struct Request<'a> {
    pub table_location: &'a TableLocation,
    pub base: Option<&'a Loaded>,
    pub requirements: Vec<Value>,
    pub updates: Vec<Value>,
    pub snapshot_id: i64,
}

impl Request<'_> {
    pub async fn send(self) -> Result<Attempt> {
        match (self.table_location.iceberg_committer(), self.base.map(|base| &base.origin)) {
            (Some(committer), _) => self.to_catalog(committer).await,
            (None, Some(Origin::Numbered(number))) => self.to_file(number + 1).await,
            (None, None) => self.to_file(1).await,
            (None, Some(_)) => Err(Error::internal("a commit past a table's catalog")),
        }
    }

    fn has_landed(&self, metadata: &Value) -> bool {
        has_snapshot(metadata, self.snapshot_id)
    }

    fn parent(&self) -> Option<i64> {
        self.base?.json["current-snapshot-id"].as_i64().filter(|id| *id >= 0)
    }

    /// Whether the commit could have landed and yet not show in what the table's name stands for `now`. The table may
    /// have been renamed, or our snapshot may have expired together with its parent.
    fn may_be_hidden_from(&self, now: Option<&Value>) -> bool {
        let Some(base) = self.base else { return false };
        let Some(now) = now.filter(|now| now["table-uuid"] == base.json["table-uuid"]) else { return true };
        self.parent().is_some_and(|parent| !has_snapshot(now, parent))
    }

    async fn to_file(&self, number: u64) -> Result<Attempt> {
        let TableLocation { store, folder, .. } = self.table_location;
        let mut metadata = self.base.map_or_else(updates::blank, |base| base.json.clone());
        updates::apply(&mut metadata, &self.updates);
        store.check_exclusive(&ledger_folder(folder)?).await?;
        let file = numbered_file(folder, number)?;
        if !self.table_location.create_commit(&file, metadata.to_string().into()).await? {
            return Ok(Attempt::Conflict);
        }
        let hinted = write_hint(store, folder, number).await;
        // No store can make a write depend on another file, so the table may have been dropped since that was checked.
        if let Some(base) = self.base
            && !base.is_on_record(self.table_location).await.unwrap_or(true)
        {
            let withdrawn = self.withdraw(base, &file).await;
            return withdrawn.map(|()| Attempt::Dropped).map_err(|error| outcome_unknown(folder, &error));
        }
        let failure = match hinted {
            Err(_) => Some(format!("{HINT} was not updated, so other engines may not see it until the next")),
            Ok(_) => {
                let cleaned = old_metadata::clean_up(store, folder, &metadata, number).await;
                cleaned.err().map(|_| "an old metadata file was not cleaned up".to_owned())
            }
        };
        Ok(Attempt::Committed(
            failure.map(|what| Notice::new("UPKEEP_FAILED", format!("The commit stands, but {what}."))),
        ))
    }

    /// Takes a commit out of a folder that its table has left. Readers list the folder if there is no hint.
    async fn withdraw(&self, base: &Loaded, file: &Location) -> Result<()> {
        let TableLocation { store, folder, .. } = self.table_location;
        if base.is_behind(self.table_location, 1).await? {
            return Err(conflict(folder, "deleted old metadata of"));
        }
        let found = store.read(file).await?.and_then(|found| serde_json::from_slice(&found).ok());
        if found.is_some_and(|found| self.has_landed(&found)) {
            store.delete(file).await?;
        }
        store.delete(&folder.join(HINT)?).await
    }

    /// Repeating the request is safe, since it can meet its requirements only once.
    async fn to_catalog(&self, committer: &dyn IcebergCommitter) -> Result<Attempt> {
        let commit = IcebergCommit { requirements: self.requirements.clone(), updates: self.updates.clone() };
        let holder = async || Ok(self.holder(committer.metadata().await?.as_ref()));
        let has_landed = ratify(&self.table_location.folder, || committer.commit(&commit), holder).await?;
        Ok(if has_landed { Attempt::Committed(None) } else { Attempt::Conflict })
    }

    /// Who has made the commit after our base, by the table's metadata as it is `now`.
    fn holder(&self, now: Option<&Value>) -> Holder {
        let state = |metadata: &Value| {
            ["table-uuid", "current-snapshot-id", "current-schema-id", "default-spec-id"]
                .map(|key| metadata[key].clone())
        };
        if now.is_some_and(|now| self.has_landed(now)) {
            Holder::Us
        } else if self.may_be_hidden_from(now) {
            Holder::OutOfSight
        } else if now.map(state) != self.base.map(|base| state(&base.json)) {
            Holder::Another
        } else {
            Holder::Nobody
        }
    }
}
