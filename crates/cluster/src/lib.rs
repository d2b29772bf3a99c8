//! Spreads statements over workers, on `datafusion-distributed`.
//!
//! Each scan, with the steps above it that need no other rows, becomes a stage. A stage's files are divided into
//! shares, and each share is one task for one worker. A task sends its rows back, or stores them and sends the names of
//! the files. As nothing counts until the coordinator commits, a share whose worker is lost is simply given to another.

mod cluster;
mod codec;
mod dispatch;
mod keys;
mod peer;
mod protocol;
mod scan;
mod shares;
mod stage;
mod steps;
mod task;
mod token;
mod wire;
mod worker;

pub use cluster::Cluster;
pub use codec::Codec;
pub use worker::{Listener, Worker};
