use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryLimit;

/// The size of a query's memory pool, in proportion to which scans and writers size their buffers.
pub fn pool_size(context: &TaskContext) -> usize {
    match context.memory_pool().memory_limit() {
        MemoryLimit::Finite(bytes) => bytes,
        MemoryLimit::Infinite | MemoryLimit::Unknown => usize::MAX,
    }
}
