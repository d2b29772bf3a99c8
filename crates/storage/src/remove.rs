//! Deletes or moves exactly one version of a file. Only the local file system can be asked to.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use inlet_error::{Error, Kind, Result};

use crate::{Location, Object, Store, local};

impl Store {
    /// Deletes a file, or moves it `to` a local path, unless it has changed. It says whether it did. A file that is
    /// already at `to` is an error, and stays.
    pub async fn remove_version(&self, object: &Object, to: Option<&Location>) -> Result<bool> {
        let local = self
            .on_disk(&object.location)
            .ok_or_else(|| Error::unsupported(format!("A conditional delete of {}", object.location)))?;
        let path = PathBuf::from(local.to_string());
        let etag = object.etag.clone();
        let to = to.map(|to| PathBuf::from(to.to_string()));
        let removed = tokio::task::spawn_blocking(move || remove(&path, etag.as_deref(), to.as_deref()))
            .await
            .map_err(Error::internal)?;
        match removed {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            removed => removed.map_err(|error| {
                Error::new(
                    Kind::Environment,
                    "STORAGE_ERROR",
                    format!("Cannot move or delete {}: {error}.", object.location),
                )
            }),
        }
    }
}

/// What tells a version, and survives a change of name.
fn version(metadata: &Metadata) -> (u64, u64, i64, i64) {
    (metadata.ino(), metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

/// The file is first put out of writers' reach under a hidden name, and only then known to be the one that was meant.
fn remove(path: &Path, etag: Option<&str>, to: Option<&Path>) -> io::Result<bool> {
    let before = fs::metadata(path)?;
    if Some(local::etag(&before).as_str()) != etag {
        return Ok(false);
    } else if let Some(to) = to {
        to.parent().map(fs::create_dir_all).transpose()?;
        if to.exists() {
            return Err(io::Error::new(ErrorKind::AlreadyExists, format!("{} already exists", to.display())));
        }
    }
    let aside =
        tempfile::Builder::new().prefix(".removing-").tempfile_in(path.parent().unwrap_or(path))?.into_temp_path();
    fs::rename(path, &aside)?;
    let aside = aside.keep()?;
    let is_same = version(&fs::metadata(&aside)?) == version(&before);
    let moved = to.filter(|_| is_same).map_or(Ok(()), |to| place(&aside, to));
    if !is_same || moved.is_err() {
        fs::hard_link(&aside, path)?;
    }
    fs::remove_file(&aside).and(moved).map(|()| is_same)
}

/// Gives a file another name, which may be on another disk, and never overwrites.
fn place(from: &Path, to: &Path) -> io::Result<()> {
    let folder = to.parent().unwrap_or(to);
    match fs::hard_link(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            let copy = tempfile::Builder::new().prefix(local::UNFINISHED).tempfile_in(folder)?;
            fs::copy(from, &copy).and_then(|_| copy.as_file().sync_all())?;
            copy.persist_noclobber(to)?;
        }
        linked => linked?,
    }
    fs::File::open(folder)?.sync_all()
}
