//! The local file system as an object store.
//!
//! `object_store`'s own does not sync what it writes, leaves names that end in `#1` out of listings, and cannot tell
//! that a file changed during a read. Each of those would lose data here.

mod folder;
mod write;

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

pub(crate) use self::folder::list_folder;
use crate::Object;

/// How the name of a file starts until it is written whole.
pub(crate) const UNFINISHED: &str = ".inlet-";

#[derive(Debug)]
pub(crate) struct LocalDisk;

impl std::fmt::Display for LocalDisk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("LocalDisk")
    }
}

#[async_trait]
impl ObjectStore for LocalDisk {
    async fn put_opts(&self, key: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let overwrite = match options.mode {
            PutMode::Overwrite => true,
            PutMode::Create => false,
            PutMode::Update(_) => return Err(not_implemented("a conditional update")),
        };
        blocking(key, move |path| write::put(&path, &payload, overwrite)).await?;
        Ok(PutResult { e_tag: None, version: None })
    }

    async fn put_multipart_opts(&self, key: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(write::Upload::start(key).await?))
    }

    async fn get_opts(&self, key: &Path, options: GetOptions) -> Result<GetResult> {
        let owned_key = key.clone();
        blocking(key, move |path| get(&path, owned_key, &options)).await?
    }

    fn delete_stream(&self, keys: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        keys.and_then(|key| async move { blocking(&key, std::fs::remove_file).await.map(|()| key) }).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.list_with_offset(prefix, &Path::default())
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        let prefix = prefix.cloned().unwrap_or_default();
        let offset = offset.clone();
        stream::once(async move { blocking(&prefix, move |path| folder::list_tree(path, &offset)).await })
            .map_ok(|files| stream::iter(files).map(Ok))
            .try_flatten()
            .boxed()
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        Err(not_implemented("a listing that hides symbolic links"))
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(not_implemented("copying"))
    }
}

pub(crate) async fn delete_folder(key: &Path) -> Result<()> {
    blocking(key, std::fs::remove_dir_all).await
}

pub(crate) async fn rename(from: &Path, to: &Path) -> Result<()> {
    let to = path_of(to);
    blocking(from, move |from| write::rename(&from, &to)).await
}

/// Deletes a folder, and then each that holds it below `root`, as long as they are empty.
pub(crate) async fn delete_empty_folders(folder: &Path, root: &Path) {
    let root = path_of(root);
    let delete =
        move |folder: PathBuf| folder.ancestors().take_while(|next| *next != root).try_for_each(std::fs::remove_dir);
    drop(blocking(folder, delete).await);
}

pub(crate) async fn read_whole(objects: impl Iterator<Item = &Object>) -> Vec<Option<Bytes>> {
    let files: Vec<_> = objects.map(|file| (path_of(file.location.key()), file.size, file.etag.clone())).collect();
    let read = |(path, size, listed): (PathBuf, u64, Option<String>)| {
        let mut file = File::open(path).ok()?;
        let mut bytes = vec![0; size as usize];
        file.read_exact(&mut bytes).ok()?;
        (etag(&file.metadata().ok()?) == listed?).then(|| bytes.into())
    };
    tokio::task::spawn_blocking(move || files.into_iter().map(read).collect()).await.unwrap_or_default()
}

/// The outer error is the disk's, and the inner one a condition of `options` that failed.
fn get(path: &std::path::Path, key: Path, options: &GetOptions) -> io::Result<Result<GetResult>> {
    let mut file = File::open(path)?;
    let before = file.metadata()?;
    if before.is_dir() {
        return Err(ErrorKind::NotFound.into());
    }
    let meta = object_meta(key, &before);
    if let Err(error) = options.check_preconditions(&meta) {
        return Ok(Err(error));
    }
    let range = match &options.range {
        _ if options.head => 0..0,
        Some(range) => range.as_range(meta.size).map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?,
        None => 0..meta.size,
    };
    if range.start > 0 {
        file.seek(SeekFrom::Start(range.start))?;
    }
    let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
    (&file).take(range.end - range.start).read_to_end(&mut bytes)?;
    if options.if_match.is_some() && Some(etag(&file.metadata()?)) != meta.e_tag {
        return Ok(Err(Error::Precondition {
            path: meta.location.to_string(),
            source: "changed during the read".into(),
        }));
    }
    let payload = GetResultPayload::Stream(stream::iter([Ok(Bytes::from(bytes))]).boxed());
    Ok(Ok(GetResult { payload, meta, range, attributes: Default::default() }))
}

fn object_meta(key: Path, metadata: &Metadata) -> ObjectMeta {
    let last_modified = modified(metadata);
    let e_tag = Some(etag(metadata));
    ObjectMeta { location: key, last_modified, size: metadata.len(), e_tag, version: None }
}

fn modified(metadata: &Metadata) -> DateTime<Utc> {
    DateTime::from_timestamp(metadata.mtime(), metadata.mtime_nsec() as u32).unwrap_or_default()
}

/// Built on the inode's change time, which no program can set back as it can the modification time.
pub(crate) fn etag(metadata: &Metadata) -> String {
    format!("{:x}-{:x}.{:x}-{:x}", metadata.ino(), metadata.ctime(), metadata.ctime_nsec(), metadata.len())
}

async fn blocking<T: Send + 'static>(
    key: &Path,
    work: impl FnOnce(PathBuf) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let path = path_of(key);
    tokio::task::spawn_blocking(move || work(path)).await?.map_err(|error| disk_error(key, error))
}

fn path_of(key: &Path) -> PathBuf {
    ["/", key.as_ref()].concat().into()
}

fn disk_error(key: &Path, error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => Error::NotFound { path: key.to_string(), source: error.into() },
        ErrorKind::AlreadyExists => Error::AlreadyExists { path: key.to_string(), source: error.into() },
        _ => Error::Generic { store: "LocalDisk", source: error.into() },
    }
}

fn not_implemented(operation: &str) -> Error {
    Error::NotImplemented { operation: operation.to_owned(), implementer: LocalDisk.to_string() }
}
