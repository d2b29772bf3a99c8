//! Gives a stage's shares to workers, and those of a lost worker to the others.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::TaskContext;
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use inlet_error::{Error, Kind, Notice, Result};
use inlet_files::{FileScanExec, Gathering};
use inlet_storage::Address;
use inlet_table::{DataFile, Layout, WriteDefinition};
use tokio::sync::mpsc;

use crate::peer::Peer;
use crate::scan::{File, Scan};
use crate::steps::Steps;
use crate::task::{Done, Message, Task, TaskExec};
use crate::{Cluster, shares};

/// A share that brings down every worker must not bring down all of them.
const MOST_LOSSES: usize = 3;

pub(crate) struct Stage {
    pub cluster: Cluster,
    pub exec: Arc<FileScanExec>,
    pub scan: Scan,
    pub steps: Steps,
    pub schema: SchemaRef,
}

/// Where workers store the rows.
pub(crate) struct Target {
    pub layout: Layout,
    pub write: (WriteDefinition, Address),
}

pub(crate) enum Output {
    Rows(RecordBatch),
    /// All the files of one share.
    Files(Vec<DataFile>),
}

#[derive(Default)]
struct Share {
    files: Range<usize>,
    /// The most files and bytes that any attempt has read.
    progress: (u64, u64),
    has_given_rows: bool,
    losses: usize,
}

enum Failure {
    /// The worker's connection broke, or it fell silent.
    Lost(String),
    /// The share would fail on any worker.
    Error(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

struct Dispatch {
    stage: Arc<Stage>,
    target: Option<Target>,
    context: Arc<TaskContext>,
    gathering: Gathering,
    outputs: mpsc::Sender<Output>,
}

impl Stage {
    /// Dropping the stream stops the workers' tasks.
    pub fn run(
        self: Arc<Self>,
        target: Option<Target>,
        context: Arc<TaskContext>,
    ) -> impl Stream<Item = Result<Output>> {
        let start = async move {
            let (outputs, mut receiver) = mpsc::channel(2);
            let dispatch = Dispatch { gathering: self.exec.gather(), stage: self, target, context, outputs };
            let ending = SpawnedTask::spawn(async move { dispatch.run().await });
            let failure = ending.map(|ending| stream::iter(ending.map_err(Error::internal).flatten().err().map(Err)));
            stream::poll_fn(move |waker| receiver.poll_recv(waker)).map(Ok).chain(failure.flatten_stream())
        };
        start.flatten_stream()
    }
}

impl Dispatch {
    async fn run(&self) -> Result<()> {
        let Stage { cluster, exec, .. } = self.stage.as_ref();
        let mut idle = cluster.peers(exec.observer()).await?;
        let sizes: Vec<_> = exec.files().iter().map(|file| file.object.size).collect();
        let shares = match exec.keeps_order() {
            true => shares::divide(&sizes, 1),
            false => shares::plan(&sizes, idle.len(), cluster.share_size),
        };
        let mut waiting: VecDeque<_> = shares.into_iter().map(|files| Share { files, ..Share::default() }).collect();
        let mut running = FuturesUnordered::new();
        loop {
            while !idle.is_empty()
                && let Some(mut share) = waiting.pop_front()
                && let Some(peer) = idle.pop()
            {
                running.push(async move { (self.attempt(&peer, &mut share).await, peer, share) });
            }
            let Some((outcome, peer, share)) = running.next().await else { return Ok(()) };
            let cause = match outcome {
                Ok(()) => {
                    idle.push(peer);
                    continue;
                }
                Err(Failure::Error(error)) => return Err(error),
                Err(Failure::Lost(cause)) => format!("The worker {peer} was lost: {cause}."),
            };
            cluster.forget(&peer).await;
            let fail = |class, what: &str| Err(Error::new(Kind::Transient, class, format!("{cause} {what}")));
            if idle.is_empty() && running.is_empty() {
                return fail("WORKERS_UNAVAILABLE", "No other is left.");
            } else if share.has_given_rows {
                return fail("WORKER_LOST", "Some of its rows had been used, so the statement must be run again.");
            } else if share.losses + 1 == MOST_LOSSES {
                let first = &exec.files()[share.files.start].object.location;
                return fail(
                    "WORKERS_UNAVAILABLE",
                    &format!("So were {} others that read from {first} on.", share.losses),
                );
            }
            exec.observer().notice(Notice::new("WORKER_LOST", format!("{cause} Another does its share.")));
            waiting.push_front(Share { losses: share.losses + 1, ..share });
        }
    }

    async fn attempt(&self, peer: &Peer, share: &mut Share) -> Result<(), Failure> {
        let Stage { cluster, schema, .. } = self.stage.as_ref();
        let mut replies = peer.run(self.task(share).await?, &self.context)?;
        self.gathering.start(share.files.clone());
        loop {
            let reply = match tokio::time::timeout(cluster.timeout, replies.next()).await {
                Ok(Some(Ok(reply))) => reply,
                Ok(Some(Err(error))) => return Err(Failure::Lost(crate::protocol::describe(&error))),
                Ok(None) => return Err(Failure::Lost("it ended its reply halfway".to_owned())),
                Err(_) => return Err(Failure::Lost(format!("it was silent for {:?}", cluster.timeout))),
            };
            let output = match Message::unpack(&reply, schema)? {
                Message::Rows(batch) => Output::Rows(batch),
                Message::Progress(files, bytes) => {
                    self.advance(share, files, bytes);
                    continue;
                }
                Message::Done(done) => return Ok(self.finish(peer, share, done?).await?),
            };
            share.has_given_rows = true;
            self.send(output).await?;
        }
    }

    async fn task(&self, share: &Share) -> Result<Arc<TaskExec>> {
        const AT_ONCE: usize = 16;
        let Stage { exec, scan, steps, schema, .. } = self.stage.as_ref();
        let files = stream::iter(share.files.clone()).map(|at| File::load(&exec.files()[at])).buffered(AT_ONCE);
        let task = Task {
            scan: scan.clone(),
            files: files.try_collect().await?,
            steps: steps.clone(),
            write: self.target.as_ref().map(|target| target.write.clone()),
        };
        let stores = exec.stores().into_iter().chain(self.target.iter().map(|target| target.layout.store.clone()));
        TaskExec::new(&task, if task.write.is_some() { &NO_ROWS } else { schema }, stores.collect())
    }

    fn advance(&self, share: &mut Share, files: u64, bytes: u64) {
        let (known_files, known_bytes) = share.progress;
        share.progress = (files.max(known_files), bytes.max(known_bytes));
        self.stage.exec.observer().advanced(share.progress.0 - known_files, share.progress.1 - known_bytes);
    }

    async fn finish(&self, peer: &Peer, share: &mut Share, done: Box<Done>) -> Result<()> {
        let files: Vec<DataFile> = done.files.into_iter().map(Into::into).collect();
        // A path may lead elsewhere on a worker's machine. It would pass over every file, or write where nobody reads.
        let differs = |what: String| {
            let message = format!("The worker {peer} {what}. All must see the same storage under the same paths.");
            Err(Error::new(Kind::Environment, "WORKER_STORAGE_DIFFERS", message))
        };
        if let (Some(missing), Some(store)) = (done.outcome.missing_files().next(), self.stage.exec.stores().first())
            && store.head(missing).await?.is_some()
        {
            return differs(format!("cannot find {missing}"));
        }
        if let (Some(file), Some(Target { layout, .. })) = (files.first(), &self.target) {
            let location = layout.folder.join(&file.path)?;
            if layout.store.head(&location).await?.is_none() {
                return differs(format!("wrote {location}, which the coordinator cannot find"));
            }
        }
        self.advance(share, done.progress.0, done.progress.1);
        self.gathering.finish(share.files.clone(), done.outcome, done.notices);
        self.send(Output::Files(files)).await
    }

    async fn send(&self, output: Output) -> Result<()> {
        self.outputs.send(output).await.map_err(|_| Error::internal("the stage has stopped"))
    }
}

static NO_ROWS: std::sync::LazyLock<SchemaRef> = std::sync::LazyLock::new(|| Arc::new(Schema::empty()));
