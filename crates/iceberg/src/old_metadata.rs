//! Each metadata file repeats all the snapshots, so the files of a folder would grow with the square of its commits.

use inlet_error::{Error, Result};
use inlet_storage::{Location, Store, storage_error};
use object_store::ObjectStoreExt;
use serde_json::{Value, json};

use crate::operations::numbered_file;

/// A property of the tables that we have made. Only their files are cut down unasked.
pub(crate) const CUTS_DOWN: &str = "inlet.cuts-down-old-metadata";
/// The member that marks a file that has been cut down.
const SUPERSEDED: &str = "superseded";
const DELETES: &str = "write.metadata.delete-after-commit.enabled";
const MOST_KEPT: &str = "write.metadata.previous-versions-max";
const USUALLY_KEPT: u64 = 100;

/// Does with the files before the last few what the table says. `metadata` has just been committed as `number`.
///
/// A file that is cut down keeps only the table's id. Its number stays taken, so a slow writer still loses its race.
pub(crate) async fn clean_up(store: &Store, folder: &Location, metadata: &Value, number: u64) -> Result<()> {
    let property = |name: &str| metadata["properties"][name].as_str().map(str::trim);
    let kept = property(MOST_KEPT).and_then(|count| count.parse().ok()).unwrap_or(USUALLY_KEPT).max(1);
    let before = |count: u64| number.saturating_sub(count).saturating_sub(1);
    match property(DELETES) {
        Some(deletes) if deletes.eq_ignore_ascii_case("true") => delete_up_to(store, folder, before(kept)).await,
        None if property(CUTS_DOWN).is_some() => {
            cut_down(store, folder, before(kept.max(USUALLY_KEPT)), metadata).await
        }
        _ => Ok(()),
    }
}

async fn cut_down(store: &Store, folder: &Location, number: u64, metadata: &Value) -> Result<()> {
    let file = numbered_file(folder, number)?;
    if number > 0 && store.head(&file).await?.is_some() {
        let stub = json!({ "table-uuid": metadata["table-uuid"], SUPERSEDED: true }).to_string();
        let stored = store.objects().put(file.key(), stub.into()).await;
        stored.map_err(|error| storage_error("write", &file, &error))?;
    }
    Ok(())
}

/// Fails for a file that has been cut down.
pub(crate) fn check_whole(metadata: &Value, file: &Location) -> Result<()> {
    if metadata[SUPERSEDED] != true {
        return Ok(());
    }
    let message = format!("{file} is too old to have been kept. Read its table with VERSION AS OF instead.");
    Err(Error::request("ICEBERG_METADATA_SUPERSEDED", message))
}

/// The oldest go first, since a reader that counts up from a stale hint would stop at a gap.
async fn delete_up_to(store: &Store, folder: &Location, last: u64) -> Result<()> {
    let mut first = last + 1;
    while first > 1 && store.head(&numbered_file(folder, first - 1)?).await?.is_some() {
        first -= 1;
    }
    for number in first..=last {
        store.delete(&numbered_file(folder, number)?).await?;
    }
    Ok(())
}
