//! Durable local writes: a file is synced under a hidden name, then given its real one, then its folder is synced.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, IoSlice};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use async_trait::async_trait;
use object_store::path::Path;
use object_store::{MultipartUpload, PutPayload, PutResult, Result, UploadPart};
use tempfile::TempPath;

use super::blocking;

pub(super) fn put(path: &std::path::Path, payload: &PutPayload, overwrite: bool) -> io::Result<()> {
    let (file, staged) = stage(path)?;
    write_at(&file, payload, 0)?;
    publish(&file, staged, path, overwrite)
}

/// A file being written in parts. Dropping it deletes what was written.
#[derive(Debug)]
pub(super) struct Upload {
    key: Path,
    file: Arc<File>,
    staged: Option<TempPath>,
    length: u64,
}

impl Upload {
    pub async fn start(key: &Path) -> Result<Self> {
        let (file, staged) = blocking(key, |path| stage(&path)).await?;
        Ok(Self { key: key.clone(), file: Arc::new(file), staged: Some(staged), length: 0 })
    }
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, payload: PutPayload) -> UploadPart {
        let key = self.key.clone();
        let file = Arc::clone(&self.file);
        let offset = self.length;
        self.length += payload.content_length() as u64;
        Box::pin(async move { blocking(&key, move |_| write_part(&file, &payload, offset)).await })
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let file = Arc::clone(&self.file);
        let staged = self.staged.take();
        let staged = staged.ok_or_else(|| io::Error::other("the upload is already closed"));
        blocking(&self.key, move |path| publish(&file, staged?, &path, true)).await?;
        Ok(PutResult { e_tag: None, version: None })
    }

    async fn abort(&mut self) -> Result<()> {
        self.staged = None;
        Ok(())
    }
}

fn parent(path: &std::path::Path) -> io::Result<&std::path::Path> {
    path.parent().ok_or_else(|| ErrorKind::IsADirectory.into())
}

fn stage(path: &std::path::Path) -> io::Result<(File, TempPath)> {
    create_folders(parent(path)?)?;
    let mut builder = tempfile::Builder::new();
    builder.prefix(super::UNFINISHED).suffix(".tmp").rand_bytes(12).permissions(Permissions::from_mode(0o666));
    Ok(builder.tempfile_in(parent(path)?)?.into_parts())
}

fn write_at(file: &File, payload: &PutPayload, mut offset: u64) -> io::Result<()> {
    let mut all: Vec<_> = payload.iter().filter(|bytes| !bytes.is_empty()).map(|bytes| IoSlice::new(bytes)).collect();
    let mut rest = &mut all[..];
    while !rest.is_empty() {
        let count = rustix::io::retry_on_intr(|| rustix::io::pwritev(file, rest, offset))?;
        if count == 0 {
            return Err(ErrorKind::WriteZero.into());
        }
        IoSlice::advance_slices(&mut rest, count);
        offset += count as u64;
    }
    Ok(())
}

/// Syncing each part lets the disk work while later ones are encoded, instead of all at the end.
fn write_part(file: &File, payload: &PutPayload, offset: u64) -> io::Result<()> {
    write_at(file, payload, offset)?;
    file.sync_data()?;
    // The next part then reuses these pages, and a large load does not push other files out of the cache.
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
    Ok(())
}

fn publish(file: &File, staged: TempPath, path: &std::path::Path, overwrite: bool) -> io::Result<()> {
    file.sync_all()?;
    if overwrite { staged.persist(path) } else { staged.persist_noclobber(path) }.map_err(|failure| failure.error)?;
    File::open(parent(path)?)?.sync_all()
}

pub(super) fn rename(from: &std::path::Path, to: &std::path::Path) -> io::Result<()> {
    create_folders(parent(to)?)?;
    fs::rename(from, to)?;
    File::open(parent(to)?)?.sync_all()
}

fn create_folders(folder: &std::path::Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    create_folders(parent(folder)?)?;
    match fs::create_dir(folder) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        Err(_) if !folder.is_dir() => Err(ErrorKind::NotADirectory.into()),
        _ => File::open(parent(folder)?)?.sync_all(),
    }
}
