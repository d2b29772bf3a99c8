//! A task on its worker.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::JoinSet;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use futures::TryStreamExt;
use inlet_error::{Error, Notice, Result};
use inlet_files::Observer;
use inlet_storage::Stores;
use inlet_table::{TableFormat, write_rows};
use tokio::sync::mpsc;

use super::{Done, Message, Task};
use crate::keys::{KeyRing, Renewals};
use crate::scan::Opener;

const HEARTBEAT: Duration = Duration::from_millis(200);

/// What a worker does all its tasks with.
pub(crate) struct Workshop {
    pub state: SessionState,
    pub formats: Vec<Arc<dyn TableFormat>>,
    pub stores: Stores,
}

#[derive(Clone)]
struct Outbox {
    sender: mpsc::Sender<datafusion::common::Result<RecordBatch>>,
    schema: SchemaRef,
}

impl Outbox {
    async fn send(&self, message: Message) -> Result<()> {
        self.sender.send(Ok(message.pack(&self.schema)?)).await.map_err(|_| Error::internal("the task has stopped"))
    }
}

/// The files and bytes that the scan has read, and its notices.
#[derive(Debug, Default)]
struct Heard(Mutex<((u64, u64), Vec<Notice>)>);

impl Heard {
    fn state(&self) -> MutexGuard<'_, ((u64, u64), Vec<Notice>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Heard {
    fn notice(&self, notice: Notice) {
        self.state().1.push(notice);
    }

    fn advanced(&self, files: u64, bytes: u64) {
        let (progress, _) = &mut *self.state();
        *progress = (progress.0 + files, progress.1 + bytes);
    }
}

impl Workshop {
    /// Dropping the stream stops the task, and deletes what it has written so far.
    pub fn start(
        self: Arc<Self>,
        task: Result<Task>,
        renewals: Renewals,
        schema: SchemaRef,
    ) -> SendableRecordBatchStream {
        let mut replies = RecordBatchReceiverStreamBuilder::new(Arc::clone(&schema), 2);
        let outbox = Outbox { sender: replies.tx(), schema };
        let heard = Arc::new(Heard::default());
        replies.spawn(async move {
            let (keys, listening) = KeyRing::fed_by(renewals);
            let heartbeat = async {
                loop {
                    tokio::time::sleep(HEARTBEAT).await;
                    let (files, bytes) = heard.state().0;
                    outbox.send(Message::Progress(files, bytes)).await?;
                }
            };
            let done = tokio::select! {
                done = async { self.perform(task?, keys, &heard, &outbox).await } => done,
                Err::<(), _>(error) = heartbeat => Err(error),
                Err(error) = listening => Err(error),
            };
            Ok(outbox.send(Message::Done(done)).await?)
        });
        replies.build()
    }

    async fn perform(&self, task: Task, keys: KeyRing, heard: &Arc<Heard>, outbox: &Outbox) -> Result<Box<Done>> {
        let context = self.state.task_ctx();
        let opener = Opener { stores: &self.stores, context: &context, keys };
        let scan_stores = task.scan.stores.len();
        let scan = Arc::new(task.scan.open(task.files, &opener, Some(heard.clone()), &self.state).await?);
        let plan = task.steps.over(&(scan.clone() as _), &context)?;
        let files = match task.write {
            Some((write, address)) => {
                let (layout, rules) = write.restore(opener.open(&address, scan_stores).await?, &self.formats)?;
                write_rows(&layout, Arc::new(rules), plan, Arc::clone(&context)).await?.files
            }
            None => send_rows(plan, Arc::clone(&context), outbox).await.map(|()| Vec::new())?,
        };
        let (progress, notices) = std::mem::take(&mut *heard.state());
        let files = files.into_iter().map(Into::into).collect();
        Ok(Box::new(Done { progress, outcome: scan.take_outcome(), notices, files }))
    }
}

async fn send_rows(plan: Arc<dyn ExecutionPlan>, context: Arc<TaskContext>, outbox: &Outbox) -> Result<()> {
    let mut partitions = JoinSet::new();
    for mut batches in execute_stream_partitioned(plan, context)? {
        let outbox = outbox.clone();
        partitions.spawn(async move {
            while let Some(batch) = batches.try_next().await? {
                if batch.num_rows() > 0 {
                    outbox.send(Message::Rows(batch)).await?;
                }
                tokio::task::yield_now().await;
            }
            Ok::<_, Error>(())
        });
    }
    while let Some(done) = partitions.join_next().await {
        done.map_err(Error::internal)??;
    }
    Ok(())
}
