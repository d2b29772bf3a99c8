//! Uploads in parts. A cloud keeps and bills the parts until their upload is completed or aborted, so one that is
//! dropped is aborted in the background.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use inlet_error::{Error, Result};
use object_store::{MultipartUpload, ObjectStoreExt, PutPayload, PutResult, UploadPart};
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

use crate::{Location, Store, storage_error};

/// How long an abort is held back for parts that are on their way.
const PART_PATIENCE: Duration = Duration::from_secs(5);
const ABORT_PATIENCE: Duration = Duration::from_secs(15);

/// Each task that begins or aborts an upload holds a receiver.
static BACKGROUND: LazyLock<watch::Sender<()>> = LazyLock::new(watch::Sender::default);
/// Each upload holds a receiver until it is dropped.
static OPEN: LazyLock<watch::Sender<()>> = LazyLock::new(watch::Sender::default);

/// Waits a while for the aborts of uploads that have been dropped.
pub async fn abandoned_uploads_aborted() {
    let _ = timeout(ABORT_PATIENCE, BACKGROUND.closed()).await;
}

/// Waits a while for every upload to be dropped and, if need be, aborted. A process should, before it ends: a
/// cancelled statement returns before its tasks have stopped.
pub async fn all_uploads_ended() {
    let _ = timeout(ABORT_PATIENCE, OPEN.closed()).await;
    abandoned_uploads_aborted().await;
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
            drop(sender.send(objects.put_multipart(&key).await.map(AbortedOnDrop::new)));
        });
        Ok(Box::new(begun.await.map_err(Error::internal)?.map_err(failed)?))
    }
}

#[derive(Debug)]
struct AbortedOnDrop {
    /// `None` once it has ended.
    upload: Option<Box<dyn MultipartUpload>>,
    /// Each part holds a receiver until it is answered.
    parts_in_flight: watch::Sender<()>,
    _open: watch::Receiver<()>,
}

impl AbortedOnDrop {
    fn new(upload: Box<dyn MultipartUpload>) -> Self {
        Self { upload: Some(upload), parts_in_flight: watch::Sender::default(), _open: OPEN.subscribe() }
    }

    /// A part that is on its way during an abort may be stored all the same, so the abort comes after the parts.
    fn abort_in_background(&mut self) {
        let Some(mut upload) = self.upload.take() else { return };
        let Ok(runtime) = Handle::try_current() else { return };
        let parts_in_flight = self.parts_in_flight.clone();
        in_background(&runtime, async move {
            let _ = timeout(PART_PATIENCE, parts_in_flight.closed()).await;
            let _ = upload.abort().await;
        });
    }
}

fn ended() -> object_store::Error {
    object_store::Error::Generic { store: "upload", source: "it has ended".into() }
}

#[async_trait]
impl MultipartUpload for AbortedOnDrop {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let Some(upload) = &mut self.upload else { return Box::pin(async { Err(ended()) }) };
        let part = upload.put_part(data);
        let in_flight = self.parts_in_flight.subscribe();
        // Only the reply tells that the store is done with the part, so the request outlives a caller that is dropped.
        let sent = tokio::spawn(async move {
            let _in_flight = in_flight;
            part.await
        });
        Box::pin(async move { sent.await? })
    }

    async fn complete(&mut self) -> object_store::Result<PutResult> {
        let completed = self.upload.as_mut().ok_or_else(ended)?.complete().await?;
        self.upload = None;
        Ok(completed)
    }

    async fn abort(&mut self) -> object_store::Result<()> {
        self.abort_in_background();
        Ok(())
    }
}

impl Drop for AbortedOnDrop {
    fn drop(&mut self) {
        self.abort_in_background();
    }
}
