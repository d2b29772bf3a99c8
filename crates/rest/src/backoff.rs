//! When to try again.

use std::time::Duration;

use tokio::time::Instant;

const MOST_FAILURES: u32 = 7;

/// The pauses between the attempts at one request.
#[derive(Debug)]
pub struct Backoff {
    failures: u32,
    throttlings: u32,
    deadline: Instant,
}

impl Backoff {
    /// For how long a catalog that is busy is waited for, as Databricks' own clients do.
    pub const USUAL_PATIENCE: Duration = Duration::from_secs(300);

    /// One that waits for a busy server for this long.
    pub fn new(patience: Duration) -> Self {
        Self { failures: 0, throttlings: 0, deadline: Instant::now() + patience }
    }

    /// Pauses after an attempt that did not succeed, and says whether to make another. Those that the server `was_busy`
    /// for are limited by time, and the others by their number.
    pub async fn pause(&mut self, was_busy: bool) -> bool {
        let (doublings, goes_on) = if was_busy {
            self.throttlings += 1;
            (self.throttlings.min(5), Instant::now() < self.deadline)
        } else {
            self.failures += 1;
            (self.failures, self.failures < MOST_FAILURES)
        };
        if goes_on {
            tokio::time::sleep(Duration::from_millis(fastrand::u64(50..100) << doublings)).await;
        }
        goes_on
    }
}
