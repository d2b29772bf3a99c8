//! The rows of a local DataFrame that is too large for one request.

use inlet_error::{Error, Result};

use crate::proto::add_artifacts_request::Payload;
use crate::proto::add_artifacts_response::ArtifactSummary;
use crate::proto::{invalid_plan, required};
use crate::session::Kept;

/// What the name of such an artifact starts with.
pub(crate) const ROWS: &str = "cache/";
const MOST_BYTES: usize = 1 << 30;

/// The artifact whose chunks are arriving.
#[derive(Default)]
pub(crate) struct Upload {
    name: String,
    size: usize,
    bytes: Vec<u8>,
}

impl Upload {
    /// Takes one message, and tells of the artifacts that it completes.
    pub fn add(&mut self, kept: &Kept, payload: Option<Payload>) -> Result<Vec<ArtifactSummary>> {
        let chunk = match required(payload, "an artifact")? {
            Payload::Batch(batch) => {
                let artifacts = batch.artifacts.into_iter();
                return artifacts
                    .map(|artifact| keep(kept, artifact.name, &artifact.data.unwrap_or_default().data))
                    .collect();
            }
            Payload::BeginChunk(first) => {
                let size = usize::try_from(first.total_bytes).ok().filter(|size| *size <= MOST_BYTES);
                let size = size.ok_or_else(|| invalid_plan("has an artifact of more than 1 GiB"))?;
                *self = Self { name: first.name, size, bytes: Vec::new() };
                first.initial_chunk.unwrap_or_default()
            }
            Payload::Chunk(chunk) => chunk,
        };
        self.bytes.extend_from_slice(&chunk.data);
        if self.bytes.len() < self.size {
            return Ok(Vec::new());
        }
        let whole = std::mem::take(self);
        Ok(vec![keep(kept, whole.name, &whole.bytes)?])
    }
}

fn keep(kept: &Kept, name: String, bytes: &[u8]) -> Result<ArtifactSummary> {
    if !name.starts_with(ROWS) {
        return Err(Error::unsupported("Adding a jar, class, archive or file to a session"));
    }
    kept.add_upload(name.clone(), bytes)?;
    Ok(ArtifactSummary { name, is_crc_successful: true })
}
