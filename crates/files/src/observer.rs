use std::sync::Arc;

use inlet_error::Notice;

/// Hears what a running statement has to say. Calls come from any thread and should return quickly.
pub trait Observer: std::fmt::Debug + Send + Sync {
    /// Something that the user should know.
    fn notice(&self, notice: Notice);

    /// A scan is about to read so many more files and bytes.
    fn planned(&self, _files: u64, _bytes: u64) {}

    /// A scan has read so many more.
    fn advanced(&self, _files: u64, _bytes: u64) {}

    /// A commit is about to be tried. If the statement is dropped before it ends, its outcome is unknown.
    fn commit_begins(&self) {}

    /// That attempt is over.
    fn commit_ends(&self, _may_have_landed: bool) {}

    /// Whether the user has asked to stop. A commit that begins then fails, and so does a join that is too busy to
    /// notice that it has been dropped.
    fn is_cancelled(&self) -> bool {
        false
    }
}

/// Sends notices to the `log` crate as warnings.
#[derive(Debug)]
pub struct LogObserver;

impl Observer for LogObserver {
    fn notice(&self, notice: Notice) {
        log::warn!("{notice}");
    }
}

/// What reading needs from the session.
#[derive(Debug, Clone)]
pub struct Environment {
    /// Who is told about notices and progress.
    pub observer: Arc<dyn Observer>,
    /// How many files are fetched at once, at most.
    pub concurrent_files: usize,
    /// How many bytes one request asks for. A quarter of this is decoded at a time.
    pub block_size: usize,
    /// The longest record, in bytes.
    pub max_record_size: usize,
    /// How many times its own size a compressed file may unpack to, once that is more than a gibibyte.
    pub max_expansion: usize,
}

impl Environment {
    /// The default sizes, with this observer.
    pub fn new(observer: Arc<dyn Observer>) -> Self {
        Self { observer, concurrent_files: 256, block_size: 4 << 20, max_record_size: 128 << 20, max_expansion: 1000 }
    }
}
