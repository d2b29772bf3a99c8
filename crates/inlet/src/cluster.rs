//! Spreads statements over several machines. Give [`Inlet::with_cluster`](crate::Inlet::with_cluster) a [`Cluster`] of
//! [workers](worker), or run inlet's plans on a cluster of your own with [`Codec`].

use datafusion::execution::SessionState;
pub use inlet_cluster::{Cluster, Codec, Listener, Worker};

/// A worker that has the memory pool, object stores and number of partitions of `state`.
pub fn worker(state: SessionState) -> Worker {
    Worker::new(state, crate::install::formats())
}
