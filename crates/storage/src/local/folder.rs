//! Local listings.

use std::fs::{self, DirEntry};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::thread;

use inlet_error::{Error, Result};
use object_store::ObjectMeta;
use object_store::path::Path;

use super::{blocking, object_meta};
use crate::store::{Contents, Subfolder};
use crate::{Location, Object, storage_error};

const THREADS: usize = 4;
const ENTRIES_PER_THREAD: usize = 1024;

/// What a folder holds directly, if it exists. Symbolic links are followed, and their targets noted.
pub(crate) async fn list_folder(folder: Subfolder) -> Result<Option<Contents>> {
    let location = folder.location.clone();
    let listed = blocking(location.key(), move |path| {
        let Some(mut entries) = if_present(fs::read_dir(path))? else { return Ok(Ok(None)) };
        let mut contents = Contents::default();
        loop {
            let round = entries.by_ref().take(THREADS * ENTRIES_PER_THREAD).collect::<io::Result<Vec<_>>>()?;
            if round.is_empty() {
                return Ok(Ok(Some(contents)));
            }
            for part in describe_in_parallel(&folder, &round)? {
                let part = match part {
                    Ok(part) => part,
                    Err(error) => return Ok(Err(error)),
                };
                contents.objects.extend(part.objects);
                contents.folders.extend(part.folders);
            }
        }
    });
    listed.await.map_err(|error| storage_error("list", &location, &error))?
}

/// Each entry takes a system call of its own, so a large folder is shared out.
fn describe_in_parallel(folder: &Subfolder, entries: &[DirEntry]) -> io::Result<Vec<Result<Contents>>> {
    let describe = |entries: &[DirEntry]| {
        let mut contents = Contents::default();
        for entry in entries {
            if let Err(error) = add_entry(folder, entry, &mut contents)? {
                return Ok(Err(error));
            }
        }
        Ok(Ok(contents))
    };
    thread::scope(|scope| {
        let mut parts = entries.chunks(ENTRIES_PER_THREAD);
        let own = parts.next().unwrap_or_default();
        let others = parts.map(|part| thread::Builder::new().spawn_scoped(scope, move || describe(part)));
        let others = others.collect::<io::Result<Vec<_>>>()?.into_iter();
        let joined = others.map(|other| other.join().map_err(|_| io::Error::other("a listing thread stopped"))?);
        std::iter::once(describe(own)).chain(joined).collect()
    })
}

/// The outer error is the disk's, and the inner one a name that cannot be a location.
fn add_entry(folder: &Subfolder, entry: &DirEntry, contents: &mut Contents) -> io::Result<Result<()>> {
    let is_link = entry.file_type()?.is_symlink();
    let Some(metadata) = if_present(if is_link { fs::metadata(entry.path()) } else { entry.metadata() })? else {
        return Ok(Ok(()));
    };
    let mut add = || {
        let name = entry.file_name().into_string().map_err(|name| {
            Error::data("INVALID_PATH", format!("The name {name:?} in {} is not UTF-8. Rename it.", folder.location))
        })?;
        let location = folder.location.join(&name)?;
        let target = match &folder.target {
            _ if is_link => Some(Location::local(&entry.path())?),
            Some(target) => Some(target.join(&name)?),
            None => None,
        };
        if metadata.is_file() {
            let object = Object::new(&location, object_meta(location.key().clone(), &metadata));
            contents.objects.push(Object { link_target: target, ..object });
        } else if metadata.is_dir() && !(is_link && leads_back(&entry.path())) {
            contents.folders.push(Subfolder { location, target });
        }
        Ok(())
    };
    Ok(add())
}

/// Whether a link points at a folder that the path to the link has already passed through.
fn leads_back(link: &std::path::Path) -> bool {
    let target = link.canonicalize().ok();
    link.ancestors().skip(1).any(|ancestor| ancestor.canonicalize().ok() == target)
}

/// Every file below `root` whose key sorts after `offset`, in order. Links to folders are not followed.
pub(super) fn list_tree(root: PathBuf, offset: &Path) -> io::Result<Vec<ObjectMeta>> {
    let (mut files, mut folders) = (Vec::new(), vec![root]);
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
