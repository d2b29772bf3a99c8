//! Local listings.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirEntry};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::thread;

use inlet_error::{Error, Result};
use object_store::ObjectMeta;
use object_store::path::Path;

use super::{disk_error, etag, modified, object_meta, path_of};
use crate::store::{Contents, Subfolder};
use crate::{Location, Object, storage_error};

const THREADS: usize = 4;
const FEWEST_PER_THREAD: usize = 1024;
/// How many entries are sorted and described at a time.
const ROUND: usize = 1 << 16;

/// What a folder holds directly, if it exists. Symbolic links are followed, and their targets noted.
pub(crate) async fn list_folder(folder: Subfolder) -> Result<Option<Contents>> {
    let listed = tokio::task::spawn_blocking(move || {
        let entries = if_present(fs::read_dir(path_of(folder.location.key())));
        let Some(mut entries) = entries.map_err(|error| failure(&folder, error))? else { return Ok(None) };
        let mut contents = Contents::default();
        loop {
            let named = entries.by_ref().take(ROUND).map(|entry| entry.map(|entry| (entry.file_name(), entry)));
            let mut round = named.collect::<io::Result<Vec<_>>>().map_err(|error| failure(&folder, error))?;
            if round.is_empty() {
                return Ok(Some(contents));
            }
            // Every later step goes by name, and is quicker if the objects lie in memory in that order.
            round.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            for part in describe_in_parallel(&folder, &round)? {
                contents.objects.extend(part.objects);
                contents.folders.extend(part.folders);
            }
        }
    });
    listed.await.map_err(Error::internal)?
}

fn failure(folder: &Subfolder, error: io::Error) -> Error {
    storage_error("list", &folder.location, &disk_error(folder.location.key(), error))
}

/// Each entry takes a system call of its own, so a large folder is shared out.
fn describe_in_parallel(folder: &Subfolder, entries: &[(OsString, DirEntry)]) -> Result<Vec<Contents>> {
    let describe = |entries: &[(OsString, DirEntry)]| {
        let mut contents = Contents { objects: Vec::with_capacity(entries.len()), folders: Vec::new() };
        entries.iter().try_for_each(|(name, entry)| add_entry(folder, name, entry, &mut contents)).map(|()| contents)
    };
    thread::scope(|scope| {
        let mut parts = entries.chunks(entries.len().div_ceil(THREADS).max(FEWEST_PER_THREAD));
        let own = parts.next().unwrap_or_default();
        let others = parts.map(|part| thread::Builder::new().spawn_scoped(scope, move || describe(part)));
        let others = others.collect::<io::Result<Vec<_>>>().map_err(|error| failure(folder, error))?.into_iter();
        let joined = others.map(|other| other.join().map_err(|_| Error::internal("a listing thread stopped"))?);
        std::iter::once(describe(own)).chain(joined).collect()
    })
}

fn add_entry(folder: &Subfolder, name: &OsStr, entry: &DirEntry, contents: &mut Contents) -> Result<()> {
    let is_link = entry.file_type().map_err(|error| failure(folder, error))?.is_symlink();
    let metadata = if_present(if is_link { fs::metadata(entry.path()) } else { entry.metadata() });
    let Some(metadata) = metadata.map_err(|error| failure(folder, error))? else { return Ok(()) };
    let name = name.to_str().ok_or_else(|| {
        Error::data("INVALID_PATH", format!("The name {name:?} in {} is not UTF-8. Rename it.", folder.location))
    })?;
    let location = folder.location.join(name)?;
    let target = match &folder.target {
        _ if is_link => Some(Location::local(&entry.path())?),
        Some(target) => Some(target.join(name)?),
        None => None,
    };
    if metadata.is_file() {
        let size = metadata.len();
        let modified = modified(&metadata);
        let etag = Some(etag(&metadata));
        contents.objects.push(Object { location, link_target: target, size, modified, etag });
    } else if metadata.is_dir() && !(is_link && leads_back(&entry.path())) {
        contents.folders.push(Subfolder { location, target });
    }
    Ok(())
}

/// Whether a link points at a folder that the path to the link has already passed through.
fn leads_back(link: &std::path::Path) -> bool {
    let target = link.canonicalize().ok();
    link.ancestors().skip(1).any(|ancestor| ancestor.canonicalize().ok() == target)
}

/// Every file below `root` whose key sorts after `offset`, in order. Links to folders are not followed.
pub(super) fn list_tree(root: PathBuf, offset: &Path) -> io::Result<Vec<ObjectMeta>> {
    let mut files = Vec::new();
    let mut folders = vec![root];
    while let Some(folder) = folders.pop() {
        for entry in if_present(fs::read_dir(folder))?.into_iter().flatten() {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
                continue;
            }
            let key = Path::parse(entry.path().to_string_lossy())
                .map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
            if key > *offset {
                files.extend(if_present(fs::metadata(entry.path()))?.map(|metadata| object_meta(key, &metadata)));
            }
        }
    }
    files.sort_unstable_by(|a, b| a.location.cmp(&b.location));
    Ok(files)
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}
