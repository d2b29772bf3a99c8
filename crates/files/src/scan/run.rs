//! One execution of a scan, shared by its partitions: each decodes whichever piece is next.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use futures::Stream;
use inlet_error::{Error, Result};
use tokio::sync::{Mutex, mpsc};

use super::feed::{Work, feed};
use super::{Job, ScanReport};

pub(super) struct Run {
    job: Arc<Job>,
    report: Arc<ScanReport>,
    /// Started by the first partition to be polled, and stopped when the last is dropped.
    feeder: OnceLock<(SpawnedTask<()>, Mutex<mpsc::Receiver<Work>>)>,
    /// How the feeder ended. Without it, a feeder that died would look like the end of the data.
    ending: Arc<OnceLock<Result<()>>>,
}

impl Run {
    pub fn new(job: &Arc<Job>) -> Self {
        Self {
            job: Arc::clone(job),
            report: job.table.report.clone().unwrap_or_default(),
            feeder: OnceLock::new(),
            ending: Arc::default(),
        }
    }

    /// One partition's share of the rows.
    pub fn batches(self: Arc<Self>) -> impl Stream<Item = Result<RecordBatch>> {
        futures::stream::try_unfold((self, None::<Work>), |(run, mut current)| async move {
            loop {
                let (file, mut piece) = match current.take() {
                    Some(work) => work,
                    None => match run.next_work().await? {
                        Some(work) => work,
                        None => return Ok(None),
                    },
                };
                // Some decoders panic on a damaged file.
                let decoded = catch_unwind(AssertUnwindSafe(|| piece.next()));
                let decoded =
                    decoded.map_err(|_| file.input.unreadable(run.job.table.format.name(), "it is damaged"))?;
                let Some(decoded) = decoded.transpose()? else { continue };
                file.rows.fetch_add(decoded.rows as u64, Ordering::Relaxed);
                run.report.count(decoded.set_aside.tally);
                let batch = run.job.assemble(&file, &decoded)?;
                run.store_bad_records(decoded.set_aside.bad_records).await?;
                current = Some((file, piece));
                if batch.num_rows() > 0 {
                    return Ok(Some((batch, (run, current))));
                }
            }
        })
    }

    async fn next_work(&self) -> Result<Option<Work>> {
        let (_, queue) = self.feeder.get_or_init(|| {
            let (sender, receiver) = mpsc::channel(self.job.partitions);
            let (job, report, ending) = (Arc::clone(&self.job), Arc::clone(&self.report), Arc::clone(&self.ending));
            let feeder = SpawnedTask::spawn(async move {
                let _ = ending.set(feed(job, sender.clone(), report).await);
            });
            (feeder, Mutex::new(receiver))
        });
        let work = queue.lock().await.recv().await;
        match work {
            Some(work) => Ok(Some(work)),
            None => self
                .ending
                .get()
                .cloned()
                .unwrap_or_else(|| Err(Error::internal("the scan stopped early")))
                .map(|()| None),
        }
    }

    async fn store_bad_records(&self, lines: String) -> Result<()> {
        let options = &self.job.table.options;
        if let (Some(folder), Some(store), false) =
            (&options.bad_records_path, &options.bad_records_store, lines.is_empty())
        {
            let name = format!(
                "{}/bad_records/part-{}.json",
                self.report.started.format("%Y%m%dT%H%M%S"),
                uuid::Uuid::new_v4()
            );
            store.create(&folder.join(&name)?, lines.into()).await?;
        }
        Ok(())
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let is_whole = matches!(self.ending.get(), Some(Ok(())));
        let mut notices = self.job.plan.take_notices(is_whole && self.report.has_rows());
        if self.job.table.report.is_none() {
            notices.extend(self.report.take().notices());
        }
        notices.into_iter().for_each(|notice| self.job.table.environment.observer.notice(notice));
    }
}
