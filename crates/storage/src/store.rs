use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt};
use inlet_error::{Error, Result};
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::sync::OnceCell;

use crate::address::Source;
use crate::create::PROBE;
use crate::local::{self, LocalDisk};
use crate::mount::Mounted;
use crate::transport::Capture;
use crate::{Headers, Location, Mount, TagSource, Tags, storage_error};

/// One version of a file.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Object {
    /// Where it was found.
    pub location: Location,
    /// What that resolves to, if it is a symbolic link or one of several names for a bucket.
    pub link_target: Option<Location>,
    /// Its size in bytes.
    pub size: u64,
    /// When it last changed.
    pub modified: DateTime<Utc>,
    /// The store's tag for this version. Reads fail if the file no longer has it.
    pub etag: Option<String>,
}

impl Object {
    /// The location that is the same however the file was reached.
    pub fn identity(&self) -> &Location {
        self.link_target.as_ref().unwrap_or(&self.location)
    }

    /// Whether it is a local file that inlet began to write, and has not given its name.
    pub fn is_unfinished(&self) -> bool {
        self.location.name().starts_with(local::UNFINISHED)
    }

    pub(crate) fn new(bucket: &Location, meta: ObjectMeta) -> Self {
        let location = bucket.with_key(meta.location);
        Self { location, link_target: None, size: meta.size, modified: meta.last_modified, etag: meta.e_tag }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Subfolder {
    pub location: Location,
    /// What the location resolves to, if a symbolic link leads there.
    pub target: Option<Location>,
}

#[derive(Default)]
pub(crate) struct Contents {
    pub objects: Vec<Object>,
    pub folders: Vec<Subfolder>,
}

/// A bucket, or the local file system. Its errors name the file.
#[derive(Clone)]
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    headers: HeaderSource,
    tagging: Tagging,
    /// The one name that stands for all the names of this bucket.
    identity: Option<Location>,
    pub(crate) mount: Option<Arc<Mounted>>,
    pub(crate) withholds_metadata: bool,
    /// How it was opened, if another process could do the same.
    pub(crate) source: Option<Arc<Source>>,
    /// Set once the store is known to refuse a second write of one name.
    pub(crate) is_exclusive: Arc<OnceCell<()>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum HeaderSource {
    None,
    Attributes,
    Reply,
    Sidecar,
}

#[derive(Clone)]
pub(crate) enum Tagging {
    Unknown,
    AlwaysEmpty,
    From(Arc<dyn TagSource>),
}

/// Says nothing of the store's configuration, which holds credentials.
impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Store")
    }
}

impl Store {
    /// Wraps any object store.
    pub fn new(objects: Arc<dyn ObjectStore>) -> Self {
        Self {
            objects,
            headers: HeaderSource::Attributes,
            tagging: Tagging::Unknown,
            identity: None,
            mount: None,
            withholds_metadata: false,
            source: None,
            is_exclusive: Arc::default(),
        }
    }

    /// One of this store's folders under another name.
    #[must_use]
    pub fn mounted(self, mount: Mount) -> Self {
        let headers = if mount.folder.is_local() { HeaderSource::Sidecar } else { self.headers };
        let mounted = Arc::new(Mounted(Arc::new(mount), self));
        Self { headers, tagging: Tagging::From(mounted.clone()), mount: Some(mounted.clone()), ..Self::new(mounted) }
    }

    /// Tells only the content type and ETag of its files.
    #[must_use]
    pub fn withholding_metadata(self) -> Self {
        Self { tagging: Tagging::Unknown, withholds_metadata: true, ..self }
    }

    /// Where `location` is on the local file system, if it is served from there.
    pub fn on_disk(&self, location: &Location) -> Option<Location> {
        self.mount
            .as_ref()
            .map_or(Some(location.clone()), |mounted| mounted.0.resolve(location))
            .filter(Location::is_local)
    }

    /// Wraps a store that was built on our own transport.
    pub(crate) fn cloud(objects: Arc<dyn ObjectStore>, tagging: Tagging) -> Self {
        Self { headers: HeaderSource::Reply, tagging, ..Self::new(objects) }
    }

    pub(crate) fn also_known_as(self, root: &str) -> Self {
        Self { identity: Location::parse(root).ok(), ..self }
    }

    pub(crate) fn opened_from(self, source: Source) -> Self {
        Self { source: Some(Arc::new(source)), ..self }
    }

    pub(crate) fn with_tags(self, tags: Option<Arc<dyn TagSource>>) -> Self {
        let Some(tags) = tags else { return self };
        Self { tagging: Tagging::From(tags), source: None, ..self }
    }

    /// The local file system. Writes are on disk before they return.
    pub fn local() -> Self {
        Self { headers: HeaderSource::None, ..Self::new(Arc::new(LocalDisk)) }.opened_from(Source::Disk)
    }

    /// The spelling of `location` that is the same under every name of its bucket.
    pub fn identify(&self, location: &Location) -> Location {
        self.identity.as_ref().map_or_else(|| location.clone(), |root| root.with_key(location.key().clone()))
    }

    fn object(&self, bucket: &Location, meta: ObjectMeta) -> Object {
        let link_target = self.identity.as_ref().map(|root| root.with_key(meta.location.clone()));
        Object { link_target, ..Object::new(bucket, meta) }
    }

    /// The store beneath, for libraries that need one.
    pub fn objects(&self) -> &Arc<dyn ObjectStore> {
        &self.objects
    }

    /// The file at `location`, if there is one.
    pub async fn head(&self, location: &Location) -> Result<Option<Object>> {
        if location.key().as_ref().is_empty() {
            return Ok(None);
        }
        let Some(meta) = found(self.objects.head(location.key()).await, "read", location)? else { return Ok(None) };
        let mut object = self.object(location, meta);
        if location.is_local() {
            object.link_target =
                Some(Location::local(location.to_string().as_ref())?).filter(|target| target != location);
        }
        Ok(Some(object))
    }

    /// Reads part of exactly this version of a file.
    pub async fn fetch(&self, object: &Object, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        Ok(self.get(object, range, HeaderSource::None).await?.0)
    }

    /// Whether this is the local file system, where [`Self::prefetch`] pays.
    pub fn is_local(&self) -> bool {
        self.headers == HeaderSource::None && self.mount.is_none()
    }

    /// Reads exactly these versions of small local files in one go, since handing each to a thread costs more than
    /// reading it. For one that it gives nothing, [`Self::fetch`] tells why.
    pub async fn prefetch(&self, objects: impl Iterator<Item = &Object>) -> Vec<Option<Bytes>> {
        if self.is_local() { local::read_whole(objects).await } else { Vec::new() }
    }

    /// Like [`Self::fetch`], with the headers of the reply if the store has any. An empty range asks for them alone.
    pub async fn fetch_with_headers(&self, object: &Object, range: Range<u64>) -> Result<(Bytes, Option<Headers>)> {
        match self.headers {
            HeaderSource::None => Ok((self.fetch(object, range).await?, None)),
            source => self.get(object, range, source).await,
        }
    }

    /// Whether files here have a content type and metadata.
    pub fn has_headers(&self) -> bool {
        self.headers != HeaderSource::None
    }

    /// Whether [`Self::tags`] costs a request.
    pub fn asks_for_tags(&self) -> bool {
        matches!(self.tagging, Tagging::From(_))
    }

    /// A file's tags, or nothing if the store knows of no such thing.
    pub async fn tags(&self, object: &Object) -> Result<Option<Tags>> {
        match &self.tagging {
            Tagging::Unknown => Ok(None),
            Tagging::AlwaysEmpty => Ok(Some(Tags::new())),
            Tagging::From(source) => source.tags(object).await.map(Some),
        }
    }

    async fn get(&self, object: &Object, range: Range<u64>, source: HeaderSource) -> Result<(Bytes, Option<Headers>)> {
        let failed = |error| storage_error("read", &object.location, &error);
        let is_part = !range.is_empty() && range != (0..object.size);
        let mut options = GetOptions {
            if_match: object.etag.clone(),
            range: is_part.then(|| range.clone().into()),
            head: range.is_empty(),
            ..GetOptions::default()
        };
        let capture = Capture::default();
        if source == HeaderSource::Reply {
            options.extensions.insert(capture.clone());
        }
        let reply = self.objects.get_opts(object.location.key(), options).await.map_err(failed)?;
        let headers = match source {
            HeaderSource::Sidecar if let Some(mount) = &self.mount => Some(mount.0.headers(object).await?),
            HeaderSource::None | HeaderSource::Sidecar => None,
            HeaderSource::Attributes => Some(Headers::of_attributes(&reply, object)),
            HeaderSource::Reply => Some(Headers::of_reply(&capture.take(), object)),
        };
        let bytes = if range.is_empty() { Bytes::new() } else { reply.bytes().await.map_err(failed)? };
        if bytes.len() as u64 != range.end - range.start {
            let message = format!("{} is not the {} bytes long that it should be.", object.location, object.size);
            return Err(Error::data("FAILED_READ_FILE", message).with_file(object.location.to_string()));
        }
        Ok((bytes, headers.map(|headers| Headers { are_withheld: self.withholds_metadata, ..headers })))
    }

    /// Reads a whole file, if there is one.
    pub async fn read(&self, location: &Location) -> Result<Option<Bytes>> {
        found(async { self.objects.get(location.key()).await?.bytes().await }.await, "read", location)
    }

    /// Every file below a folder, hidden ones too. Symbolic links to folders are not followed.
    pub async fn files_below(&self, folder: &Location) -> Result<Vec<Object>> {
        let files = self.objects.list(Some(folder.key())).map_ok(|meta| self.object(folder, meta));
        files.try_collect().await.map_err(|error| storage_error("list", folder, &error))
    }

    /// Deletes a file. It is no error if there is none.
    pub async fn delete(&self, location: &Location) -> Result<()> {
        found(self.objects.delete(location.key()).await, "delete", location).map(drop)
    }

    /// Deletes a file below `root`. On a disk, the folders between them go too once they are empty.
    pub async fn delete_with_folders(&self, location: &Location, root: &Location) -> Result<()> {
        self.delete(location).await?;
        if let Some((file, root)) = self.on_disk(location).zip(self.on_disk(root)) {
            local::delete_empty_folders(&file.key().parent().unwrap_or_default(), root.key()).await;
        }
        Ok(())
    }

    /// Writes a file, in place of any that is there.
    pub async fn write(&self, location: &Location, bytes: Bytes) -> Result<()> {
        self.objects
            .put(location.key(), bytes.into())
            .await
            .map(drop)
            .map_err(|error| storage_error("write", location, &error))
    }

    /// Copies a file to any store, a part at a time.
    pub async fn copy_to(&self, file: &Object, other: &Self, copy: &Location) -> Result<()> {
        const PART: u64 = 16 << 20;
        if file.size <= PART {
            let bytes = if file.size == 0 { Bytes::new() } else { self.fetch(file, 0..file.size).await? };
            return other.write(copy, bytes).await;
        }
        let failed = |error| storage_error("write", copy, &error);
        let mut upload = other.begin_upload(copy).await?;
        for start in (0..file.size).step_by(PART as usize) {
            upload
                .put_part(self.fetch(file, start..file.size.min(start + PART)).await?.into())
                .await
                .map_err(failed)?;
        }
        upload.complete().await.map(drop).map_err(failed)
    }

    /// Makes a folder on a disk. A cloud has no empty ones.
    pub async fn make_folder(&self, folder: &Location) -> Result<()> {
        let Some(on_disk) = self.on_disk(folder) else { return Ok(()) };
        let made = tokio::fs::create_dir_all(format!("/{}", on_disk.real_key())).await;
        made.map_err(|error| {
            Error::new(inlet_error::Kind::Environment, "STORAGE_ERROR", format!("Cannot make {folder}: {error}."))
        })
    }

    /// Moves a file. In a cloud that takes a copy and a deletion.
    pub async fn rename(&self, from: &Location, to: &Location) -> Result<()> {
        let moved = match self.on_disk(from).zip(self.on_disk(to)) {
            Some((from, to)) => local::rename(from.key(), to.key()).await,
            None => self.objects.rename(from.key(), to.key()).await,
        };
        moved.map_err(|error| storage_error("move", from, &error))
    }

    /// Deletes a folder and all that it holds, without following symbolic links.
    pub async fn delete_folder(&self, folder: &Location) -> Result<()> {
        let deleted = if folder.is_local() {
            local::delete_folder(folder.key()).await
        } else {
            let keys = self.objects.list(Some(folder.key())).map_ok(|meta| meta.location).boxed();
            self.objects.delete_stream(keys).try_for_each(|_| async { Ok(()) }).await
        };
        found(deleted, "delete", folder).map(drop)
    }

    /// The files directly in a folder, hidden ones too, in no particular order.
    pub async fn files_in(&self, folder: &Location) -> Result<Vec<Object>> {
        let contents = self.list_folder(&Subfolder { location: folder.clone(), target: None }).await?;
        Ok(contents.unwrap_or_default().objects)
    }

    /// The files and the folders directly in a folder, if it exists.
    pub async fn children(&self, folder: &Location) -> Result<Option<(Vec<Object>, Vec<Location>)>> {
        let contents = self.list_folder(&Subfolder { location: folder.clone(), target: None }).await?;
        Ok(contents.map(|found| (found.objects, found.folders.into_iter().map(|folder| folder.location).collect())))
    }

    /// Whether a folder holds no file, at any depth.
    pub async fn is_empty(&self, folder: &Location) -> Result<bool> {
        let first = self
            .objects
            .list(Some(folder.key()))
            .try_filter(|meta| {
                std::future::ready(meta.location != *folder.key() && meta.location.filename() != Some(PROBE))
            })
            .try_next()
            .await;
        Ok(first.map_err(|error| storage_error("list", folder, &error))?.is_none())
    }

    /// What a folder holds directly, if it exists.
    pub(crate) async fn list_folder(&self, folder: &Subfolder) -> Result<Option<Contents>> {
        let location = &folder.location;
        if let Some(Mounted(mount, store)) = self.mount.as_deref()
            && let Some(location) = mount.resolve(location)
        {
            let Some(mut contents) = Box::pin(store.list_folder(&Subfolder { location, target: None })).await? else {
                return Ok(None);
            };
            for object in &mut contents.objects {
                (object.location, object.link_target) = (mount.disguise(&object.location), None);
            }
            contents.folders.iter_mut().for_each(|folder| folder.location = mount.disguise(&folder.location));
            return Ok(Some(contents));
        } else if location.is_local() {
            return local::list_folder(folder.clone()).await;
        }
        let listed = self.objects.list_with_delimiter(Some(location.key())).await;
        let listed = listed.map_err(|error| storage_error("list", location, &error))?;
        if listed.objects.is_empty() && listed.common_prefixes.is_empty() {
            return Ok(None);
        }
        // Consoles mark a folder with an empty object of the folder's own name.
        let objects = listed.objects.into_iter().filter(|meta| meta.location != *location.key());
        let folders =
            listed.common_prefixes.into_iter().map(|key| Subfolder { location: location.with_key(key), target: None });
        Ok(Some(Contents {
            objects: objects.map(|meta| self.object(location, meta)).collect(),
            folders: folders.collect(),
        }))
    }
}

fn found<T>(result: object_store::Result<T>, action: &str, location: &Location) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(storage_error(action, location, &error)),
    }
}
