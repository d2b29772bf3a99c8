//! Stops an operation's work, but never during a commit, and never so that what has landed is called cancelled.

use std::sync::Arc;

use futures::future::BoxFuture;
use inlet::Observer;
use inlet_error::{Error, Notice, Result};
use tokio::sync::watch;

#[derive(Debug)]
pub(crate) struct Cancellation {
    /// Who hears the notices.
    listener: Arc<dyn Observer>,
    progress: watch::Sender<Progress>,
}

#[derive(Debug, Default)]
struct Progress {
    is_cancelled: bool,
    /// Those that are on their way, or may have landed.
    commits: u32,
}

impl Cancellation {
    pub fn new(listener: Arc<dyn Observer>) -> Self {
        Self { listener, progress: watch::Sender::default() }
    }

    pub fn cancel(&self) {
        self.progress.send_modify(|progress| progress.is_cancelled = true);
    }

    /// Work that has committed is left to end by itself. Any further commit of it fails.
    pub async fn run(&self, work: BoxFuture<'static, Result<()>>) -> Result<()> {
        let mut running = tokio::spawn(work);
        let mut progress = self.progress.subscribe();
        let may_stop =
            async { progress.wait_for(|progress| progress.is_cancelled && progress.commits == 0).await.is_ok() };
        tokio::select! {
            done = &mut running => return done.map_err(Error::internal).flatten(),
            _ = may_stop => running.abort(),
        }
        running.await.unwrap_or_else(|_| Err(Error::cancelled()))
    }
}

impl Observer for Cancellation {
    fn notice(&self, notice: Notice) {
        self.listener.notice(notice);
    }

    fn commit_begins(&self) {
        self.progress.send_modify(|progress| progress.commits += 1);
    }

    fn commit_ends(&self, may_have_landed: bool) {
        self.progress
            .send_modify(|progress| progress.commits = progress.commits.saturating_sub((!may_have_landed).into()));
    }

    fn is_cancelled(&self) -> bool {
        self.progress.borrow().is_cancelled
    }
}
