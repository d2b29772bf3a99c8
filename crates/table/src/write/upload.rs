//! A file's bytes on their way to the store.

use std::collections::VecDeque;

use bytes::Bytes;
use futures::FutureExt;
use inlet_error::Result;
use inlet_storage::{Location, Store, storage_error};
use object_store::{ObjectStoreExt, WriteMultipart};

/// Every store takes parts of this size, and a smaller file needs only one request.
pub(super) const PART_SIZE: usize = 8 << 20;

pub(super) struct Upload {
    store: Store,
    location: Location,
    /// What is short of a whole part or has had no room, or the file's start until it is known to need parts.
    unsent: VecDeque<Bytes>,
    unsent_bytes: usize,
    /// Dropping it aborts it.
    parts: Option<WriteMultipart>,
    part_size: usize,
    parts_in_flight: usize,
}

impl Upload {
    /// Its parts take at most half of `memory`.
    pub fn new(store: Store, location: Location, memory: usize) -> Self {
        // A disk takes parts of any size, and small ones leave less to sync at the end.
        let (part_size, most_parts) = if store.is_local() { (PART_SIZE / 2, 2) } else { (PART_SIZE, 4) };
        let parts_in_flight = (memory / PART_SIZE / 2).clamp(1, most_parts);
        Self { store, location, unsent: VecDeque::new(), unsent_bytes: 0, parts: None, part_size, parts_in_flight }
    }

    pub fn push(&mut self, pieces: Vec<Bytes>) {
        self.unsent_bytes += pieces.iter().map(Bytes::len).sum::<usize>();
        self.unsent.extend(pieces);
    }

    /// Starts the whole parts that there is room for.
    pub async fn send_some(&mut self) -> Result<()> {
        self.begin().await?;
        self.send_begun().now_or_never().unwrap_or(Ok(()))
    }

    /// Starts all whole parts. After [`Self::send_some`], it may be dropped halfway.
    pub async fn send_all(&mut self) -> Result<()> {
        self.begin().await?;
        self.send_begun().await
    }

    /// Keeps a copy of what is unsent, so that the memory of which that was a part can be freed.
    pub fn own_the_rest(&mut self) {
        self.unsent = VecDeque::from([self.unsent.make_contiguous().concat().into()]);
    }

    pub async fn finish(mut self) -> Result<()> {
        self.send_all().await?;
        let stored = match self.parts {
            Some(mut parts) => {
                self.unsent.into_iter().for_each(|piece| parts.put(piece));
                parts.finish().await
            }
            None => self.store.objects().put(self.location.key(), self.unsent.into_iter().collect()).await,
        };
        stored.map(drop).map_err(|error| storage_error("write", &self.location, &error))
    }

    async fn begin(&mut self) -> Result<()> {
        if self.parts.is_none() && self.unsent_bytes >= PART_SIZE {
            let upload = self.store.begin_upload(&self.location).await?;
            self.parts = Some(WriteMultipart::new_with_chunk_size(upload, self.part_size));
        }
        Ok(())
    }

    async fn send_begun(&mut self) -> Result<()> {
        let Some(parts) = &mut self.parts else { return Ok(()) };
        while self.unsent_bytes >= self.part_size {
            let room = parts.wait_for_capacity(self.parts_in_flight).await;
            room.map_err(|error| storage_error("write", &self.location, &error))?;
            take_front(&mut self.unsent, self.part_size, |piece| parts.put(piece));
            self.unsent_bytes -= self.part_size;
        }
        Ok(())
    }
}

fn take_front(pieces: &mut VecDeque<Bytes>, mut bytes: usize, mut take: impl FnMut(Bytes)) {
    while bytes > 0
        && let Some(mut piece) = pieces.pop_front()
    {
        if piece.len() > bytes {
            pieces.push_front(piece.split_off(bytes));
        }
        bytes -= piece.len();
        take(piece);
    }
}
