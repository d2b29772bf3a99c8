//! A folder that stands in for part of another store.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use inlet_error::{Error, Result};
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions,
    PutOptions, PutPayload, PutResult,
};
use serde::{Deserialize, Serialize};

use crate::{Headers, Location, Object, Store, TagSource, Tags};

/// Serves what is at or below `prefix` from `folder`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    /// The path that scripts name.
    pub prefix: Location,
    /// Where the files are.
    pub folder: Location,
}

/// `.name.meta.json`, beside the file that it describes.
#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Sidecar {
    mime_type: Option<String>,
    user_metadata: BTreeMap<String, String>,
    system_metadata: BTreeMap<String, String>,
    tags: Tags,
}

impl Mount {
    /// Where `location` really is, if this mount covers it.
    pub fn resolve(&self, location: &Location) -> Option<Location> {
        self.folder.join(location.relative_to(&self.prefix)?).ok()
    }

    /// The name that scripts know a file of the folder by.
    pub(crate) fn disguise(&self, local: &Location) -> Location {
        let named = local.relative_to(&self.folder).and_then(|relative| self.prefix.join(relative).ok());
        named.unwrap_or_else(|| local.clone())
    }

    pub(crate) async fn headers(&self, object: &Object) -> Result<Headers> {
        let Sidecar { mime_type, user_metadata: user, system_metadata: mut system, .. } = self.sidecar(object).await?;
        system.extend(mime_type.map(|mime_type| ("Content-Type".to_owned(), mime_type)));
        Ok(Headers { user, system, ..Headers::default() }.completed(object))
    }

    async fn sidecar(&self, object: &Object) -> Result<Sidecar> {
        let Some(file) = self.resolve(&object.location) else { return Ok(Sidecar::default()) };
        let folder = file.with_key(file.key().parent().unwrap_or_default());
        let sidecar = folder.join(&format!(".{}.meta.json", file.name()))?;
        let Some(bytes) = Store::local().read(&sidecar).await? else { return Ok(Sidecar::default()) };
        serde_json::from_slice(&bytes)
            .map_err(|error| Error::request("INVALID_SIDECAR", format!("Cannot read {sidecar}: {error}.")))
    }

    fn real_key(&self, key: &Path) -> object_store::Result<Path> {
        let outside =
            || object_store::Error::NotFound { path: key.to_string(), source: "it is outside the mount".into() };
        Ok(self.resolve(&self.prefix.with_key(key.clone())).ok_or_else(outside)?.key().clone())
    }

    fn disguise_meta(&self, meta: ObjectMeta) -> ObjectMeta {
        ObjectMeta { location: self.disguise(&self.folder.with_key(meta.location)).key().clone(), ..meta }
    }
}

/// A mount, and the store that holds its folder, as an object store.
#[derive(Debug)]
pub(crate) struct Mounted(pub Arc<Mount>, pub Store);

#[async_trait]
impl TagSource for Mounted {
    async fn tags(&self, object: &Object) -> Result<Tags> {
        match self.0.resolve(&object.location).filter(|real| !real.is_local()) {
            Some(location) => Ok(self.1.tags(&Object { location, ..object.clone() }).await?.unwrap_or_default()),
            None => Ok(self.0.sidecar(object).await?.tags),
        }
    }
}

impl std::fmt::Display for Mounted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} at {}", self.0.prefix, self.0.folder)
    }
}

#[async_trait]
impl ObjectStore for Mounted {
    async fn put_opts(&self, key: &Path, payload: PutPayload, options: PutOptions) -> object_store::Result<PutResult> {
        self.1.objects().put_opts(&self.0.real_key(key)?, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        key: &Path,
        options: PutMultipartOptions,
    ) -> object_store::Result<Box<dyn MultipartUpload>> {
        self.1.objects().put_multipart_opts(&self.0.real_key(key)?, options).await
    }

    async fn get_opts(&self, key: &Path, options: GetOptions) -> object_store::Result<GetResult> {
        let reply = self.1.objects().get_opts(&self.0.real_key(key)?, options).await?;
        Ok(GetResult { meta: self.0.disguise_meta(reply.meta), ..reply })
    }

    fn delete_stream(
        &self,
        keys: BoxStream<'static, object_store::Result<Path>>,
    ) -> BoxStream<'static, object_store::Result<Path>> {
        let mount = Arc::clone(&self.0);
        let store = self.1.clone();
        let delete = move |key: Path| {
            store.objects().delete_stream(stream::iter([mount.real_key(&key)]).boxed()).map_ok(move |_| key.clone())
        };
        keys.map_ok(delete).try_flatten().boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, object_store::Result<ObjectMeta>> {
        let mount = Arc::clone(&self.0);
        let listed =
            mount.real_key(prefix.unwrap_or(mount.prefix.key())).map(|prefix| self.1.objects().list(Some(&prefix)));
        stream::iter([listed]).try_flatten().map_ok(move |meta| mount.disguise_meta(meta)).boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> object_store::Result<ListResult> {
        self.1.objects().list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> object_store::Result<()> {
        self.1.objects().copy_opts(from, to, options).await
    }
}
