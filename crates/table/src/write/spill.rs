//! Batches that wait in a temporary file, which has no name and so goes with the process.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;

use arrow::array::RecordBatch;
use arrow::ipc::MetadataVersion;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use inlet_error::{Error, Kind, Result};

#[derive(Default)]
pub(super) struct Spill {
    file: Option<File>,
    length: u64,
}

/// Where one batch is.
pub(super) struct Spilled {
    start: u64,
    length: usize,
}

impl Spilled {
    pub fn len(&self) -> usize {
        self.length
    }
}

impl Spill {
    pub fn write(&mut self, batch: &RecordBatch) -> Result<Spilled> {
        let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
        let mut writer = StreamWriter::try_new_with_options(Vec::new(), batch.schema_ref(), options)?;
        writer.write(batch)?;
        let bytes = writer.into_inner()?;
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile().map_err(failed)?),
        };
        file.write_all(&bytes).map_err(failed)?;
        let start = self.length;
        self.length += bytes.len() as u64;
        Ok(Spilled { start, length: bytes.len() })
    }

    pub fn read(&self, spilled: &Spilled) -> Result<RecordBatch> {
        let mut bytes = vec![0; spilled.length];
        let lost = || Error::internal("a spilled batch is lost");
        self.file.as_ref().ok_or_else(lost)?.read_exact_at(&mut bytes, spilled.start).map_err(failed)?;
        Ok(StreamReader::try_new(bytes.as_slice(), None)?.next().ok_or_else(lost)??)
    }
}

fn failed(error: io::Error) -> Error {
    let class = if error.kind() == ErrorKind::StorageFull { "STORAGE_FULL" } else { "STORAGE_ERROR" };
    let message =
        format!("Cannot keep rows in {}: {error}. TMPDIR names another folder.", std::env::temp_dir().display());
    Error::new(Kind::Environment, class, message)
}
