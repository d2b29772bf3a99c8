//! One process that calls a program's functions. Its `worker.py` describes what is sent.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Stdio;

use bytes::Bytes;
use inlet_error::{Error, Kind, Result};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdin, ChildStdout};

use super::Python;
use crate::proto::PythonUdf;

/// A function, as its program has sent it.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Pickled {
    pub id: u64,
    command: Bytes,
    python_version: String,
}

impl Pickled {
    pub fn new(sent: &PythonUdf) -> Self {
        let mut hasher = DefaultHasher::new();
        sent.command.hash(&mut hasher);
        Self { id: hasher.finish(), command: sent.command.clone(), python_version: sent.python_ver.clone() }
    }
}

pub(crate) struct Worker {
    process: Child,
    requests: ChildStdin,
    replies: ChildStdout,
    /// The functions that it has.
    known: HashSet<u64>,
}

impl Worker {
    pub fn start(python: &Python) -> Result<Self> {
        let mut process = python.start("work", |command| {
            command.stdin(Stdio::piped()).stdout(Stdio::piped());
        })?;
        let pipes = process.stdin.take().zip(process.stdout.take());
        let (requests, replies) = pipes.ok_or_else(|| Error::internal("a worker without pipes"))?;
        Ok(Self { process, requests, replies, known: HashSet::new() })
    }

    /// Has it call a function. After an error, it must not be used again.
    pub async fn call(&mut self, function: &Pickled, mut request: Value, rows: &[u8]) -> Result<Vec<u8>> {
        request["id"] = function.id.into();
        request["python"] = function.python_version.clone().into();
        let command = if self.known.insert(function.id) { &function.command[..] } else { &[] };
        match self.exchange([request.to_string().as_bytes(), command, rows]).await {
            Ok((traceback, result)) if traceback.is_empty() => Ok(result),
            Ok((traceback, _)) => Err(Error::data("PYTHON_EXCEPTION", String::from_utf8_lossy(&traceback).trim_end())),
            Err(_) => {
                let _ = self.process.start_kill();
                let status =
                    self.process.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
                let message = format!(
                    "The Python process that ran a function has died ({status}). The server's standard error has what it printed."
                );
                Err(Error::new(Kind::Environment, "PYTHON_WORKER_DIED", message))
            }
        }
    }

    async fn exchange(&mut self, frames: [&[u8]; 3]) -> std::io::Result<(Vec<u8>, Vec<u8>)> {
        for frame in frames {
            self.requests.write_u64_le(frame.len() as u64).await?;
            self.requests.write_all(frame).await?;
        }
        Ok((self.receive().await?, self.receive().await?))
    }

    async fn receive(&mut self) -> std::io::Result<Vec<u8>> {
        let mut frame = vec![0; self.replies.read_u64_le().await? as usize];
        self.replies.read_exact(&mut frame).await?;
        Ok(frame)
    }
}
