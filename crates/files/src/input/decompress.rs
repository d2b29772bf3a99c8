//! Unpacks a file that is compressed, or is an archive.

use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_compression::tokio::bufread::{BzDecoder, GzipDecoder, XzDecoder, ZstdDecoder};
use bytes::Bytes;
use datafusion::common::runtime::SpawnedTask;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use inlet_error::{Error, Result};
use tokio::sync::mpsc;
use tokio_util::io::{ReaderStream, StreamReader};

use super::codec::Codec;
use super::{Blocks, Input, Spool};

const OUTPUT_BLOCK: usize = 256 << 10;

/// A file's content, or one entry of an archive.
pub(crate) struct Member {
    pub entry: Option<String>,
    pub blocks: Blocks,
}

impl Input {
    /// What the file holds. Each member must be read or dropped before the next is asked for.
    pub(crate) fn members(self: &Arc<Self>, to_the_end: bool) -> BoxStream<'static, Result<Member>> {
        let input = Arc::clone(self);
        let members = async move {
            let codec = Codec::of_name(input.object.location.name()).filter(|_| input.object.size > 0);
            if codec == Some(Codec::Zip) {
                return Ok::<_, Error>(entries(Spool::of(&input).await?, input));
            }
            let mut packed = input.blocks(to_the_end);
            let first = packed.try_next().await?.unwrap_or_default();
            let codec = Codec::of_start(&first, codec);
            let packed = stream::iter([Ok(first)]).chain(packed).boxed();
            let blocks = if let Some(codec) = codec { input.unpacked(packed, codec).await? } else { packed };
            Ok(stream::iter([Ok(Member { entry: None, blocks })]).boxed())
        };
        stream::once(members).try_flatten().boxed()
    }

    async fn unpacked(self: Arc<Self>, packed: Blocks, codec: Codec) -> Result<Blocks> {
        macro_rules! decoded {
            ($decoder:ident) => {{
                let mut decoder = $decoder::new(StreamReader::new(packed.map_err(io::Error::other)));
                decoder.multiple_members(true);
                ReaderStream::with_capacity(decoder, OUTPUT_BLOCK)
                    .map(move |block| self.counted(block.map_err(|error| self.failure(codec.name(), error))?))
                    .boxed()
            }};
        }
        Ok(match codec {
            Codec::Gzip => decoded!(GzipDecoder),
            Codec::Bzip2 => decoded!(BzDecoder),
            Codec::Zstd => decoded!(ZstdDecoder),
            Codec::Xz => decoded!(XzDecoder),
            _ => {
                let packed = BufReader::new(Spool::of_blocks(&self, packed).await?);
                let (sender, blocks) = mpsc::channel(2);
                let unpacking =
                    SpawnedTask::spawn_blocking(move || self.send(codec.reader(packed), codec.name(), &sender));
                let outcome = stream::once(async { unpacking.await.map(|()| Bytes::new()).map_err(Error::internal) });
                received(blocks).chain(outcome).boxed()
            }
        })
    }

    /// Sends what a decoder that blocks gives, up to its end or its first failure.
    fn send(&self, mut unpacked: impl Read, codec: &str, sender: &mpsc::Sender<Result<Bytes>>) {
        loop {
            let mut block = Vec::new();
            let read = unpacked.by_ref().take(OUTPUT_BLOCK as u64).read_to_end(&mut block);
            let read = read.map_err(|error| self.failure(codec, error)).and_then(|_| self.counted(block.into()));
            let is_end = read.as_ref().is_ok_and(Bytes::is_empty);
            let is_failure = read.is_err();
            if is_end || sender.blocking_send(read).is_err() || is_failure {
                return;
            }
        }
    }

    fn counted(&self, block: Bytes) -> Result<Bytes> {
        self.count_unpacked(block.len() as u64).map(|()| block)
    }

    /// Notes that it unpacks to so many more bytes, and fails past the limit.
    pub(crate) fn count_unpacked(&self, bytes: u64) -> Result<()> {
        const ALWAYS_ALLOWED: u64 = 1 << 30;
        let total = self.unpacked.fetch_add(bytes, Ordering::Relaxed).saturating_add(bytes);
        let limit = self.environment.max_expansion;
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
            let entry = archive.by_index(index).map_err(|error| failed(error.into()))?;
            let name = entry.name().map_err(|error| failed(error.into()))?.into_owned();
            if !entry.is_file() || name.split('/').any(|part| part.starts_with(['.', '_']) && part != ".") {
                continue;
            }
            let (sender, blocks) = mpsc::channel(2);
            if members.blocking_send(Member { entry: Some(name), blocks: received(blocks).boxed() }).is_err() {
                break;
            }
            input.send(entry, "ZIP", &sender);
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
