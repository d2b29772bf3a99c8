//! What Ctrl-C does to a script: it never interrupts a commit, and never says "cancelled" of what has landed.

use std::time::Duration;

use inlet::{Condition, Error, Kind, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinHandle;

/// How long a statement that has committed may take to end, and one that is stopped to notice.
const GRACE: Duration = Duration::from_secs(2);
/// A write deletes its files in the background, and the process may be about to end.
const TIDYING: Duration = Duration::from_millis(200);

/// How far a script has come.
#[derive(Debug, Default, Clone, Copy)]
struct Progress {
    is_cancelled: bool,
    commits_under_way: u32,
    /// The line at which its current statement starts.
    line: u64,
    /// That of the last statement of which a commit may have landed.
    last_committed: Option<u64>,
}

#[derive(Debug, Default)]
pub struct Cancellation(watch::Sender<Progress>);

impl Cancellation {
    pub fn is_cancelled(&self) -> bool {
        self.0.borrow().is_cancelled
    }

    /// Fails if the script is not to go on.
    pub fn statement_begins(&self, line: u64) -> Result<()> {
        self.0.send_modify(|progress| progress.line = line);
        if self.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
    }

    pub fn commit_begins(&self) {
        self.0.send_modify(|progress| progress.commits_under_way += 1);
    }

    pub fn commit_ends(&self, may_have_landed: bool) {
        self.0.send_modify(|progress| {
            progress.commits_under_way = progress.commits_under_way.saturating_sub(1);
            progress.last_committed = may_have_landed.then_some(progress.line).or(progress.last_committed);
        });
    }

    /// Runs a script to its end, or until Ctrl-C.
    pub async fn run(&self, script: impl Future<Output = Result<()>> + Send + 'static) -> Result<()> {
        self.0.send_replace(Progress::default());
        let clock = Clock::start()?;
        let mut interrupts = clock.within(|| signal(SignalKind::interrupt())).map_err(Error::internal)?;
        let mut running = tokio::spawn(script);
        tokio::select! {
            done = &mut running => return done.map_err(Error::internal).flatten(),
            _ = interrupts.recv() => self.0.send_modify(|progress| progress.is_cancelled = true),
        }
        let mut progress = self.0.subscribe();
        tokio::select! {
            biased;
            _ = progress.wait_for(|progress| progress.commits_under_way == 0) => {}
            _ = interrupts.recv() => {
                running.abort();
                let message = "The statement was stopped during its commit, which may have landed. See DESCRIBE HISTORY.";
                return Err(Error::new(Kind::Environment, "COMMIT_STATE_UNKNOWN", message));
            }
        }
        match self.stop(running, &clock).await {
            Err(error) if error.is(Condition::Cancelled) => {
                clock.sleep(TIDYING).await;
                Err(self.what_stands())
            }
            outcome => outcome,
        }
    }

    /// A statement that has committed is about to end, and may.
    async fn stop(&self, mut running: JoinHandle<Result<()>>, clock: &Clock) -> Result<()> {
        let Progress { line, last_committed, .. } = *self.0.borrow();
        if last_committed != Some(line) {
            running.abort();
        }
        let outcome = tokio::select! {
            done = &mut running => done.ok(),
            () = clock.sleep(GRACE) => None,
        };
        running.abort();
        outcome.unwrap_or_else(|| Err(Error::cancelled()))
    }

    /// Only a script that has written nothing can simply be run again.
    fn what_stands(&self) -> Error {
        let Progress { line, last_committed, .. } = *self.0.borrow();
        let what = match last_committed {
            None => return Error::cancelled(),
            Some(committed) if committed == line => "What it had committed stands",
            Some(_) => "What those before it committed stands",
        };
        Error::request(Condition::Cancelled, format!("The statement at line {line} was cancelled. {what}."))
    }
}

/// Signals and timers on a thread of their own, since a statement can keep all the others busy.
struct Clock(Option<Runtime>);

impl Clock {
    fn start() -> Result<Self> {
        Builder::new_multi_thread().worker_threads(1).enable_all().build().map(Some).map(Self).map_err(Error::internal)
    }

    fn within<T>(&self, make: impl FnOnce() -> T) -> T {
        let _entered = self.0.as_ref().map(Runtime::enter);
        make()
    }

    fn sleep(&self, duration: Duration) -> tokio::time::Sleep {
        self.within(|| tokio::time::sleep(duration))
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
