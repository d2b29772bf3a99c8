//! Compression, chosen by a file's extension.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_compression::tokio::bufread::{BzDecoder, GzipDecoder, XzDecoder, ZstdDecoder};
use bytes::Bytes;
use datafusion::common::runtime::SpawnedTask;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use inlet_error::{Error, Result};
use tokio::sync::mpsc;
use tokio_util::io::{ReaderStream, StreamReader};

use super::{Blocks, Input, Spool};

const OUTPUT_BLOCK: usize = 256 << 10;

#[derive(Clone, Copy)]
enum Codec {
    Gzip,
    Bzip2,
    Zstd,
    Xz,
    Zip,
}

fn split_codec(name: &str) -> Option<(&str, Codec)> {
    let (plain, extension) = name.rsplit_once('.')?;
    let codec = match extension.to_ascii_lowercase().as_str() {
        "gz" | "gzip" => Codec::Gzip,
        "bz2" => Codec::Bzip2,
        "zst" | "zstd" => Codec::Zstd,
        "xz" => Codec::Xz,
        "zip" => Codec::Zip,
        _ => return None,
    };
    Some((plain, codec))
}

/// A file's name without the extension of its compression.
pub(crate) fn plain_name(name: &str) -> &str {
    split_codec(name).map_or(name, |(plain, _)| plain)
}

/// A file's content, or one entry of an archive.
pub(crate) struct Member {
    pub entry: Option<String>,
    pub blocks: Blocks,
}

impl Input {
    /// What the file holds. Each member must be read or dropped before the next is asked for.
    pub(crate) fn members(self: &Arc<Self>, to_the_end: bool) -> BoxStream<'static, Result<Member>> {
        let input = Arc::clone(self);
        macro_rules! decoded {
            ($decoder:ident, $name:literal) => {{
                let mut decoder = $decoder::new(StreamReader::new(self.blocks(to_the_end).map_err(io::Error::other)));
                decoder.multiple_members(true);
                ReaderStream::with_capacity(decoder, OUTPUT_BLOCK)
                    .map(move |block| input.counted(block.map_err(|error| input.failure($name, error))?))
                    .boxed()
            }};
        }
        let blocks = match split_codec(self.object.location.name()).filter(|_| self.object.size > 0) {
            None => self.blocks(to_the_end),
            Some((_, Codec::Gzip)) => decoded!(GzipDecoder, "gzip"),
            Some((_, Codec::Bzip2)) => decoded!(BzDecoder, "bzip2"),
            Some((_, Codec::Zstd)) => decoded!(ZstdDecoder, "zstd"),
            Some((_, Codec::Xz)) => decoded!(XzDecoder, "xz"),
            Some((_, Codec::Zip)) => {
                return stream::once(async move { Ok::<_, Error>(entries(Spool::of(&input).await?, input)) })
                    .try_flatten()
                    .boxed();
            }
        };
        stream::iter([Ok(Member { entry: None, blocks })]).boxed()
    }

    fn counted(&self, block: Bytes) -> Result<Bytes> {
        self.count_unpacked(block.len() as u64).map(|()| block)
    }

    /// Notes that it unpacks to so many more bytes, and fails past the limit.
    pub(crate) fn count_unpacked(&self, bytes: u64) -> Result<()> {
        const ALWAYS_ALLOWED: u64 = 1 << 30;
        let (total, limit) =
            (self.unpacked.fetch_add(bytes, Ordering::Relaxed).saturating_add(bytes), self.environment.max_expansion);
        if total <= self.object.size.saturating_mul(limit as u64).max(ALWAYS_ALLOWED) {
            return Ok(());
        }
        let message = format!(
            "{} unpacks past the limit of {limit} times its size, which the setting inlet.read.maxExpansion raises.",
            self.name()
        );
        Err(Error::request("EXCEED_LIMIT_LENGTH", message).with_file(self.name()))
    }

    /// Counts what a block unpacks to, for a library that would unpack it whole whatever its size. Damage is for that
    /// library to report.
    pub(crate) fn count_block(&self, mut unpacked: impl Read) -> Result<()> {
        while let Ok(bytes @ 1..) = io::copy(&mut unpacked.by_ref().take(OUTPUT_BLOCK as u64), &mut io::sink()) {
            self.count_unpacked(bytes)?;
        }
        Ok(())
    }

    /// Tells a failed request, which passed through the decoder, from damaged data.
    fn failure(&self, codec: &str, error: io::Error) -> Error {
        error.downcast::<Error>().unwrap_or_else(|error| {
            self.unreadable(codec, format!("it is cut short, damaged or not {codec} ({error})"))
        })
    }
}

fn entries(spool: Spool, input: Arc<Input>) -> BoxStream<'static, Result<Member>> {
    let (members, receiver) = mpsc::channel(1);
    let unpacking = SpawnedTask::spawn_blocking(move || {
        let failed = |error: io::Error| input.failure("ZIP", error);
        let mut archive = zip::ZipArchive::new(spool).map_err(|error| failed(error.into()))?;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index).map_err(|error| failed(error.into()))?;
            let name = entry.name().map_err(|error| failed(error.into()))?.into_owned();
            if !entry.is_file() || name.split('/').any(|part| part.starts_with(['.', '_']) && part != ".") {
                continue;
            }
            let (sender, blocks) = mpsc::channel(2);
            if members.blocking_send(Member { entry: Some(name), blocks: received(blocks).boxed() }).is_err() {
                break;
            }
            loop {
                let mut block = Vec::new();
                let read = entry.by_ref().take(OUTPUT_BLOCK as u64).read_to_end(&mut block).map_err(failed);
                let read = read.and_then(|_| input.counted(block.into()));
                let (is_end, is_failure) = (read.as_ref().is_ok_and(Bytes::is_empty), read.is_err());
                if is_end || sender.blocking_send(read).is_err() || is_failure {
                    break;
                }
            }
        }
        Ok(())
    });
    let outcome = stream::once(async { unpacking.await.map_err(Error::internal)?.map(|()| None) });
    received(receiver)
        .map(|member| Ok(Some(member)))
        .chain(outcome)
        .try_filter_map(|member| std::future::ready(Ok(member)))
        .boxed()
}

fn received<T>(mut receiver: mpsc::Receiver<T>) -> impl futures::Stream<Item = T> {
    stream::poll_fn(move |context| receiver.poll_recv(context))
}
