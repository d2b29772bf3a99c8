//! Where a table's current metadata is: with a catalog, or in the highest `metadata/v<N>.metadata.json`.

use bytes::Bytes;
use inlet_catalog::{Committer, Verdict};
use inlet_error::{Error, Kind, Notice, Result};
use inlet_rest::Backoff;
use inlet_storage::Location;
use inlet_table::{Attempt, Site, conflict, outcome_unknown};
use object_store::ObjectStoreExt;
use serde_json::Value;

use crate::{unreadable, updates};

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
    pub async fn is_on_record(&self, site: &Site) -> Result<bool> {
        let Origin::Numbered(number) = self.origin else { return Ok(true) };
        let Some(found) = site.store.read(&numbered_file(&self.folder, number)?).await? else { return Ok(false) };
        let identity = serde_json::from_slice::<Identity>(&found).ok();
        Ok(identity.is_some_and(|identity| identity.table_uuid.as_deref() == self.json["table-uuid"].as_str()))
    }

    /// Whether the folder holds this table, more than so many `commits` later.
    pub async fn is_behind(&self, site: &Site, commits: u64) -> Result<bool> {
        let is_later = |latest: Self| match (&self.origin, latest.origin) {
            (Origin::Numbered(own), Origin::Numbered(number)) => {
                number > own + commits && latest.json["table-uuid"] == self.json["table-uuid"]
            }
            _ => false,
        };
        match load(site).await {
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

/// The site's folder may also be a metadata file.
pub(crate) async fn load(site: &Site) -> Result<Option<Loaded>> {
    let Site { store, folder, committer } = site;
    if let Some(committer) = committer {
        return Ok(committer.load().await?.map(|mut reply| Loaded {
            json: reply["metadata"].take(),
            origin: Origin::Catalog,
            folder: folder.clone(),
        }));
    }
    let (found, folder) = if folder.name().ends_with(SUFFIX) {
        let table_folder = folder.key().parent().and_then(|parent| parent.parent()).unwrap_or_default();
        (store.read(folder).await?.map(|bytes| (folder.clone(), bytes)), folder.with_key(table_folder))
    } else {
        (read_latest_file(site).await?, folder.clone())
    };
    let Some((file, bytes)) = found else { return Ok(None) };
    if bytes.starts_with(&[0x1f, 0x8b]) {
        return Err(Error::unsupported(format!("The compressed metadata file {file}")));
    }
    let is_ours = |number: &u64| file != site.folder && numbered_file(&folder, *number).is_ok_and(|ours| ours == file);
    let origin = file_number(&file).filter(is_ours).map_or(Origin::Foreign(file.clone()), Origin::Numbered);
    Ok(Some(Loaded { json: serde_json::from_slice(&bytes).map_err(|error| unreadable(&file, error))?, origin, folder }))
}

/// A file may be superseded and deleted between being found and being read. The table is then still there.
async fn read_latest_file(site: &Site) -> Result<Option<(Location, Bytes)>> {
    let mut vanished = None;
    while let Some(file) = latest_file(site).await? {
        match site.store.read(&file).await? {
            Some(bytes) => return Ok(Some((file, bytes))),
            None if vanished.as_ref() == Some(&file) => return Err(unreadable(&file, "it is missing")),
            None => vanished = Some(file),
        }
    }
    Ok(None)
}

async fn latest_file(Site { store, folder, .. }: &Site) -> Result<Option<Location>> {
    let hint =
        store.read(&folder.join(HINT)?).await?.and_then(|hint| str::from_utf8(&hint).ok()?.trim().parse::<u64>().ok());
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
    pub site: &'a Site,
    pub base: Option<&'a Loaded>,
    pub requirements: Vec<Value>,
    pub updates: Vec<Value>,
    pub snapshot_id: i64,
}

impl Request<'_> {
    pub async fn send(self) -> Result<Attempt> {
        match (self.site.committer.as_deref(), self.base.map(|base| &base.origin)) {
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
        let Site { store, folder, .. } = self.site;
        let mut metadata = self.base.map_or_else(updates::blank, |base| base.json.clone());
        updates::apply(&mut metadata, &self.updates);
        store.check_exclusive(&ledger_folder(folder)?).await?;
        let file = numbered_file(folder, number)?;
        if !self.site.create_commit(&file, metadata.to_string().into()).await? {
            return Ok(Attempt::Overtaken);
        }
        let hinted = store.objects().put(folder.join(HINT)?.key(), number.to_string().into()).await;
        // No store can make a write depend on another file, so the table may have been dropped since that was checked.
        if let Some(base) = self.base
            && !base.is_on_record(self.site).await.unwrap_or(true)
        {
            let withdrawn = self.withdraw(base, &file).await;
            return withdrawn.map(|()| Attempt::Dropped).map_err(|error| outcome_unknown(folder, &error));
        }
        let stale =
            format!("The commit stands, but {HINT} was not updated, so other engines may not see it until the next.");
        Ok(Attempt::Committed(hinted.err().map(|_| Notice::new("UPKEEP_FAILED", stale))))
    }

    /// Takes a commit out of a folder that its table has left. Readers list the folder if there is no hint.
    async fn withdraw(&self, base: &Loaded, file: &Location) -> Result<()> {
        let Site { store, folder, .. } = self.site;
        if base.is_behind(self.site, 1).await? {
            return Err(conflict(folder, "deleted old metadata of"));
        }
        let found = store.read(file).await?.and_then(|found| serde_json::from_slice(&found).ok());
        if found.is_some_and(|found| self.has_landed(&found)) {
            store.delete(file).await?;
        }
        store.delete(&folder.join(HINT)?).await
    }

    /// Repeating the request is safe, since it can meet its requirements only once.
    async fn to_catalog(&self, committer: &dyn Committer) -> Result<Attempt> {
        let request = serde_json::json!({ "requirements": self.requirements, "updates": self.updates });
        let state = |metadata: &Value| {
            ["table-uuid", "current-snapshot-id", "current-schema-id", "default-spec-id"]
                .map(|key| metadata[key].clone())
        };
        let mut backoff = Backoff::new(Backoff::USUAL_PATIENCE);
        let mut may_have_landed = false;
        loop {
            let verdict =
                if self.base.is_some() { committer.update(&request).await } else { committer.create(&request).await };
            let is_busy = matches!(verdict, Ok(Verdict::Busy(_)));
            let failure = match verdict {
                Ok(Verdict::Accepted) => return Ok(Attempt::Committed(None)),
                Ok(Verdict::Conflict) if !may_have_landed => return Ok(Attempt::Overtaken),
                Err(error) if !may_have_landed => return Err(error),
                Ok(Verdict::Unknown(error)) | Err(error) => {
                    may_have_landed = true;
                    error
                }
                Ok(Verdict::Busy(error)) => error,
                Ok(Verdict::Conflict) => conflict(&self.site.folder, "changed"),
            };
            match committer.load().await.map(|reply| reply.map(|mut reply| reply["metadata"].take())) {
                Ok(Some(now)) if self.has_landed(&now) => return Ok(Attempt::Committed(None)),
                Ok(now) if may_have_landed && self.may_be_hidden_from(now.as_ref()) => {
                    return Err(outcome_unknown(&self.site.folder, &failure));
                }
                Ok(now) if now.as_ref().map(state) != self.base.map(|base| state(&base.json)) => {
                    return Ok(Attempt::Overtaken);
                }
                Ok(_) if backoff.pause(is_busy).await => {}
                _ if may_have_landed => return Err(outcome_unknown(&self.site.folder, &failure)),
                _ => return Err(failure),
            }
        }
    }
}
