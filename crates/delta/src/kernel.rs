//! Runs the Delta kernel, whose calls block.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use delta_kernel::{DeltaResult, Engine};
use delta_kernel_engine::DefaultEngineBuilder;
use delta_kernel_engine::executor::tokio::TokioMultiThreadExecutor;
use inlet_error::{Error, Result};
use inlet_storage::{Location, Store, storage_error};
use inlet_table::conflict;

use crate::LOG_FOLDER;

/// The kernel's requests need a multi-threaded runtime, which a host's need not be.
static EXECUTOR: LazyLock<Result<Arc<TokioMultiThreadExecutor>>> =
    LazyLock::new(|| TokioMultiThreadExecutor::new_owned_runtime(Some(2), None).map(Arc::new).map_err(Error::internal));

/// The kernel's way to one table.
#[derive(Clone)]
pub(crate) struct Kernel {
    engine: Arc<dyn Engine>,
    folder: Location,
}

impl Kernel {
    pub fn new(store: &Store, folder: &Location) -> Result<Self> {
        // Each local read in flight takes a thread, and each thread keeps memory of its own.
        let at_once =
            NonZero::new(if store.on_disk(folder).is_some() { 4 } else { 128 }).unwrap_or(NonZero::<usize>::MIN);
        let engine = DefaultEngineBuilder::new(Arc::clone(store.objects())).with_buffer_size(at_once);
        let engine = engine.with_task_executor(EXECUTOR.clone()?).build();
        Ok(Self { engine: Arc::new(engine), folder: folder.clone() })
    }

    /// Makes a call on a thread that may block.
    pub async fn run<T: Send + 'static>(
        &self,
        call: impl FnOnce(&dyn Engine) -> DeltaResult<T> + Send + 'static,
    ) -> Result<T> {
        let kernel = self.clone();
        tokio::task::spawn_blocking(move || kernel.run_here(call))
            .await
            .map_err(|_| self.damaged("its log is damaged"))?
    }

    /// Makes a call on this thread.
    pub fn run_here<T>(&self, call: impl FnOnce(&dyn Engine) -> DeltaResult<T>) -> Result<T> {
        call(self.engine.as_ref()).map_err(|error| self.failure(error))
    }

    fn failure(&self, error: delta_kernel::Error) -> Error {
        use delta_kernel::Error::{
            Arrow, Backtraced, FileNotFound, Generic, MaxCatalogVersion, ObjectStore, Parquet, Unsupported,
        };
        let failed_request = |wrapper: &(dyn std::error::Error + 'static)| {
            let mut causes = std::iter::successors(Some(wrapper), |cause| cause.source());
            causes.find_map(|cause| cause.downcast_ref()).map(|error| storage_error("read", &self.folder, error))
        };
        match error {
            Backtraced { source, .. } => self.failure(*source),
            FileNotFound(path) if is_listed_in_log(&path) => conflict(&self.folder, "cleaned the log of"),
            ObjectStore(error) => storage_error("read", &self.folder, &error),
            Arrow(cause) if let Some(failure) = failed_request(&cause) => failure,
            Parquet(cause) if let Some(failure) = failed_request(&cause) => failure,
            // Here the kernel keeps only the text of a request's failure.
            Generic(text) if text.contains("interacting with object store") || text.contains("External: Generic") => {
                storage_error(
                    "read",
                    &self.folder,
                    &object_store::Error::Generic { store: "Delta log", source: text.into() },
                )
            }
            MaxCatalogVersion(cause) if cause.contains("with_max_catalog_version") => Error::request(
                "DELTA_UNSUPPORTED_FEATURES_FOR_READ",
                format!(
                    "Only its catalog knows the commits of the catalog-managed table {}. Use its name.",
                    self.folder
                ),
            ),
            Unsupported(cause) | MaxCatalogVersion(cause) => Error::request(
                "DELTA_UNSUPPORTED_FEATURES_FOR_READ",
                format!("Cannot read the Delta table {}: {cause}.", self.folder),
            ),
            other => self.damaged(other),
        }
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        let message = format!(
            "Cannot read the Delta table {}: {}. Restore its _delta_log from a backup.",
            self.folder,
            cause.to_string().trim_end_matches('.')
        );
        Error::data("DELTA_LOG_UNREADABLE", message).with_file(self.folder.to_string())
    }
}

/// The kernel finds commits and checkpoints by listing, so one that it misses was there a moment ago.
fn is_listed_in_log(path: &str) -> bool {
    path.rsplit('/').nth(1) == Some(LOG_FOLDER)
}
