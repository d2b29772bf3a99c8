//! The shallow clones that need a table's files.
//!
//! Each leaves a marker in its source's ledger folder, named after its id, that holds the URI of its own folder.

use std::collections::HashSet;
use std::sync::Arc;

use inlet_catalog::TableEntry;
use inlet_error::{Error, Notice, Result};
use inlet_session::{Intent, Session};
use inlet_storage::{Access, Location};
use inlet_table::Table;

use crate::TableWrite;

const MARKER_PREFIX: &str = "clone-";

/// Checks that a write can reach the files of its `source`, and tells that of it.
pub(super) async fn register(session: &Session, source: &dyn Table, write: &mut TableWrite<'_>) -> Result<()> {
    let id = write.transaction().next_version()?.table_id;
    let layout = write.layout();
    let is_reachable = match source.needed_files().await?.iter().next() {
        _ if source.folder().root() != layout.folder.root() => false,
        Some(file) => layout.store.head(file).await.is_ok_and(|found| found.is_some()),
        None => true,
    };
    if !is_reachable {
        let message = format!(
            "A shallow clone must be in the same store as {}, and reach it with the same credentials. Use DEEP CLONE.",
            source.folder()
        );
        return Err(Error::request("DELTA_CLONE_UNSUPPORTED_SOURCE", message));
    }
    let marker = source.ledger_folder()?.join(&format!("{MARKER_PREFIX}{id}"))?;
    if let Err(error) = layout.store.create(&marker, layout.folder.uri().into()).await {
        let message =
            format!("VACUUM of the source will not know of this clone, and may break it. {}", error.message());
        session.observer.notice(Notice::new("MARKER_NOT_WRITTEN", message));
    }
    Ok(())
}

/// A table's shallow clones that still exist, and theirs in turn.
pub(crate) async fn of(session: &Session, table: &Arc<dyn Table>) -> Result<Vec<Arc<dyn Table>>> {
    let mut seen = HashSet::from([table.id().to_owned()]);
    let mut family = vec![Arc::clone(table)];
    let mut next = 0;
    while let Some(source) = family.get(next).cloned() {
        for (id, folder) in markers(source.as_ref()).await? {
            let entry = TableEntry::new(source.format(), &folder.to_string(), false);
            let place = session.table_location(&entry, Access::default(), Intent::Read).await?;
            let clone = session.known_format(source.format())?.open(&place).await?;
            family.extend(clone.filter(|clone| clone.id() == id && seen.insert(id.clone())));
        }
        next += 1;
    }
    Ok(family.split_off(1))
}

/// Each clone's id and folder.
async fn markers(source: &dyn Table) -> Result<Vec<(String, Location)>> {
    let store = &source.table_location().store;
    let mut clones = Vec::new();
    for file in store.files_in(&source.ledger_folder()?).await? {
        if let Some(id) = file.location.name().strip_prefix(MARKER_PREFIX)
            && let Some(uri) = store.read(&file.location).await?
        {
            clones.push((id.to_owned(), Location::from_uri(&String::from_utf8_lossy(&uri))?));
        }
    }
    Ok(clones)
}
