//! The files that a stream has listed and is yet to take, dealt out to batches once.

use std::collections::HashMap;
use std::sync::Arc;

use inlet_files::FileSource;
use inlet_storage::Object;

/// It has at least one batch, if only one of no files.
#[derive(Clone)]
pub(crate) struct Backlog {
    batches: Arc<[FileSource]>,
    next: usize,
}

impl Backlog {
    /// The oldest files come first. The last of a batch may take it past its cap on bytes.
    pub fn new(files: FileSource, max_files: usize, max_bytes: u64) -> Self {
        let mut oldest_first: Vec<_> = files.objects().collect();
        oldest_first.sort_by_key(|file| file.modified);
        let mut batch_of = HashMap::new();
        let mut batch = 0;
        let mut count = 0;
        let mut bytes = 0;
        for file in oldest_first {
            if count > 0 && (count >= max_files || bytes >= max_bytes) {
                (batch, count, bytes) = (batch + 1, 0, 0);
            }
            count += 1;
            bytes += file.size;
            batch_of.insert(file.location.clone(), batch);
        }
        Self { batches: files.split(batch + 1, |file| batch_of[&file.location]).into(), next: 0 }
    }

    pub fn first(&self) -> &FileSource {
        &self.batches[self.next]
    }

    /// The batches after the first, if there are any.
    pub fn rest(&self) -> Option<Self> {
        (self.next + 1 < self.batches.len()).then(|| Self { batches: Arc::clone(&self.batches), next: self.next + 1 })
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.batches[self.next..].iter().flat_map(FileSource::objects)
    }
}
