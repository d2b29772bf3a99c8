//! Uploads in parts. A cloud keeps and bills the parts until their upload is completed or aborted, so one that is
//! dropped is aborted in the background.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use inlet_error::{Error, Result};
use object_store::{MultipartUpload, ObjectStoreExt, PutPayload, PutResult, UploadPart};
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};

use crate::{Location, Store, storage_error};

const ABORT_PATIENCE: Duration = Duration::from_secs(10);

/// Each task that begins or aborts an upload holds a receiver.
static BACKGROUND: LazyLock<watch::Sender<()>> = LazyLock::new(watch::Sender::default);

/// Waits a while for the aborts of uploads that have been dropped. A process should, before it ends.
pub async fn abandoned_uploads_aborted() {
    let _ = tokio::time::timeout(ABORT_PATIENCE, BACKGROUND.closed()).await;
}

fn in_background(runtime: &Handle, work: impl Future<Output = ()> + Send + 'static) {
    let pending = BACKGROUND.subscribe();
    runtime.spawn(async move {
        work.await;
        drop(pending);
    });
}

impl Store {
    /// Begins an upload, which is aborted if it is dropped before it is complete.
    pub async fn begin_upload(&self, location: &Location) -> Result<Box<dyn MultipartUpload>> {
        let failed = |error| storage_error("write", location, &error);
        if self.on_disk(location).is_some() {
            return self.objects().put_multipart(location.key()).await.map_err(failed);
        }
        let objects = Arc::clone(self.objects());
        let key = location.key().clone();
        let (sender, begun) = oneshot::channel();
        // Only the reply tells the upload's id, so the request must outlive a caller that is dropped.
        in_background(&Handle::current(), async move {
            drop(sender.send(objects.put_multipart(&key).await.map(|upload| AbortedOnDrop(Some(upload)))));
        });
        Ok(Box::new(begun.await.map_err(Error::internal)?.map_err(failed)?))
    }
}

/// It holds nothing once the upload has ended.
#[derive(Debug)]
struct AbortedOnDrop(Option<Box<dyn MultipartUpload>>);

fn ended() -> object_store::Error {
    object_store::Error::Generic { store: "upload", source: "it has ended".into() }
}

#[async_trait]
impl MultipartUpload for AbortedOnDrop {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        match &mut self.0 {
            Some(upload) => upload.put_part(data),
            None => Box::pin(async { Err(ended()) }),
        }
    }

    async fn complete(&mut self) -> object_store::Result<PutResult> {
        let completed = self.0.as_mut().ok_or_else(ended)?.complete().await?;
        self.0 = None;
        Ok(completed)
    }

    async fn abort(&mut self) -> object_store::Result<()> {
        drop(Self(self.0.take()));
        Ok(())
    }
}

impl Drop for AbortedOnDrop {
    fn drop(&mut self) {
        if let (Some(mut upload), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            in_background(&runtime, async move { drop(upload.abort().await) });
        }
    }
}
