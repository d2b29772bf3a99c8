use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use inlet_error::{Error, Kind, Result};

use super::{Blocks, Input};

/// A whole file at hand, for libraries that seek and block: in memory if small, else in a temporary file.
pub(crate) enum Spool {
    Memory(Cursor<Bytes>),
    Disk(File),
}

impl Spool {
    pub async fn of(input: &Arc<Input>) -> Result<Self> {
        Self::of_blocks(input, input.blocks(true)).await
    }

    /// `blocks` are those of the whole file.
    pub async fn of_blocks(input: &Input, mut blocks: Blocks) -> Result<Self> {
        if input.object.size <= input.environment.block_size as u64 {
            return Ok(Self::Memory(Cursor::new(blocks.try_collect::<Vec<_>>().await?.concat().into())));
        }
        let failed = |error: io::Error| {
            let class = if error.kind() == io::ErrorKind::StorageFull { "STORAGE_FULL" } else { "STORAGE_ERROR" };
            Error::new(
                Kind::Environment,
                class,
                format!("Cannot copy {} to the temporary folder: {error}.", input.name()),
            )
        };
        let mut file = tempfile::tempfile().map_err(failed)?;
        while let Some(block) = blocks.try_next().await? {
            let written = tokio::task::spawn_blocking(move || file.write_all(&block).map(|()| file));
            file = written.await.map_err(Error::internal)?.map_err(failed)?;
        }
        file.rewind().map_err(failed)?;
        Ok(Self::Disk(file))
    }

    /// Up to `length` bytes from `start`. It leaves the position at the beginning.
    pub fn peek(&mut self, start: SeekFrom, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.seek(start)?;
        self.by_ref().take(length).read_to_end(&mut bytes)?;
        self.rewind().map(|()| bytes)
    }
}

impl Read for Spool {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Memory(bytes) => bytes.read(buffer),
            Self::Disk(file) => file.read(buffer),
        }
    }
}

impl Seek for Spool {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        match self {
            Self::Memory(bytes) => bytes.seek(to),
            Self::Disk(file) => file.seek(to),
        }
    }
}
