//! Each metadata file repeats all the snapshots, so the files of a folder would grow with the square of its commits.

use inlet_error::Result;
use inlet_storage::{Location, Store, storage_error};
use object_store::ObjectStoreExt;
use serde_json::{Value, json};

use crate::operations::numbered_file;

const DELETES: &str = "write.metadata.delete-after-commit.enabled";
const MOST_KEPT: &str = "write.metadata.previous-versions-max";
const USUALLY_KEPT: u64 = 100;

/// Does with the files before the last few what the table says. `metadata` has just been committed as `number`.
///
/// Unless it says to delete or to keep them, one is cut down to the table's id. Its number then stays taken, so a slow
/// writer still loses its race.
pub(crate) async fn clean_up(store: &Store, folder: &Location, metadata: &Value, number: u64) -> Result<()> {
    let property = |name: &str| metadata["properties"][name].as_str().map(str::trim);
    let kept = property(MOST_KEPT).and_then(|count| count.parse().ok()).unwrap_or(USUALLY_KEPT).max(1);
    let Some(last) = number.checked_sub(kept.saturating_add(1)).filter(|last| *last > 0) else { return Ok(()) };
    match property(DELETES) {
        Some(deletes) if deletes.eq_ignore_ascii_case("true") => delete_up_to(store, folder, last).await,
        Some(_) => Ok(()),
        None => {
            let file = numbered_file(folder, last)?;
            if store.head(&file).await?.is_some() {
                let stub = json!({ "table-uuid": metadata["table-uuid"] }).to_string();
                let stored = store.objects().put(file.key(), stub.into()).await;
                stored.map_err(|error| storage_error("write", &file, &error))?;
            }
            Ok(())
        }
    }
}

/// The oldest go first, since a reader that counts up from a stale hint would stop at a gap.
async fn delete_up_to(store: &Store, folder: &Location, last: u64) -> Result<()> {
    let mut first = last;
    while first > 1 && store.head(&numbered_file(folder, first - 1)?).await?.is_some() {
        first -= 1;
    }
    for number in first..=last {
        store.delete(&numbered_file(folder, number)?).await?;
    }
    Ok(())
}
