//! The checksum of all of a file's bytes, for a load that reads it a row group at a time.

use std::ops::Range;

use bytes::Bytes;
use crc_fast::{CrcAlgorithm, Digest};
use inlet_error::Result;

use super::footer::Footer;
use crate::input::Input;

pub(super) struct Checksum(Digest);

impl Checksum {
    pub fn new() -> Self {
        Self(Digest::new(CrcAlgorithm::Crc64Nvme))
    }

    /// The first byte that it lacks.
    pub fn position(&self) -> u64 {
        self.0.get_amount()
    }

    /// Takes in part of the file, and first fetches any bytes before it that nothing has read.
    pub async fn add(&mut self, input: &Input, footer: &Footer, range: &Range<u64>, bytes: &Bytes) -> Result<()> {
        self.fetch_until(input, footer, range.start).await?;
        self.0.update(bytes.get((self.position() - range.start) as usize..).unwrap_or_default());
        Ok(())
    }

    pub async fn finish(mut self, input: &Input, footer: &Footer) -> Result<()> {
        self.fetch_until(input, footer, footer.start_of_tail(input)).await?;
        self.fetch_until(input, footer, input.object.size).await?;
        let _unless_read_whole = input.checksum.set(self.0.finalize());
        Ok(())
    }

    async fn fetch_until(&mut self, input: &Input, footer: &Footer, end: u64) -> Result<()> {
        let block_size = input.environment.block_size;
        for start in (self.position()..end).step_by(block_size) {
            self.0.update(&footer.bytes(input, start..end.min(start + block_size as u64)).await?);
        }
        Ok(())
    }
}
