//! ORC, through `orc-rust`.

use std::io::{self, SeekFrom};
use std::sync::Arc;

use arrow::array::RecordBatchReader;
use async_trait::async_trait;
use bytes::Bytes;
use inlet_error::Result;
use inlet_values::ShapeFields;
use orc_rust::ArrowReaderBuilder;
use orc_rust::reader::ChunkReader;
use orc_rust::schema::TimestampPrecision;

use super::Format;
use super::columnar::{Batches, blocking, declared, read_blocking};
use crate::ReadOptions;
use crate::input::{Input, Spool, seems_to_be};
use crate::plan::{BATCH_ROWS, ReadPlan};
use crate::scan::Sink;

pub(super) struct Orc;

#[async_trait]
impl Format for Orc {
    fn name(&self) -> &'static str {
        "orc"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["orc"]
    }

    async fn inspect(&self, input: Arc<Input>, _: Arc<ReadOptions>) -> Result<ShapeFields> {
        let (spool, shared) = (Spool::of(&input).await?, Arc::clone(&input));
        declared(&input, &blocking(&input, "ORC", move || Ok(open(spool, shared)?.0)).await?)
    }

    async fn read(&self, input: Arc<Input>, plan: Arc<ReadPlan>, sink: &mut Sink) -> Result<()> {
        let (spool, shared) = (Spool::of(&input).await?, Arc::clone(&input));
        read_blocking((&input, &plan), "ORC", sink, move || open(spool, shared)).await
    }
}

fn open(mut spool: Spool, input: Arc<Input>) -> Result<Batches> {
    let start = spool.peek(SeekFrom::Start(0), 512).map_err(|error| input.unreadable("ORC", error))?;
    if !start.starts_with(b"ORC") {
        return Err(
            input.unreadable("ORC", format!("it seems to be {}", seems_to_be(&start).unwrap_or("something else")))
        );
    }
    match spool {
        Spool::Memory(bytes) => batches(bytes.into_inner(), input),
        Spool::Disk(file) => batches(file, input),
    }
}

fn batches(file: impl ChunkReader + 'static, input: Arc<Input>) -> Result<Batches> {
    let file = Counted(file, Arc::clone(&input));
    let failed = move |cause: String| input.count_unpacked(0).err().unwrap_or_else(|| input.unreadable("ORC", cause));
    let builder =
        ArrowReaderBuilder::try_new(file).map_err(|error| failed(format!("it is cut short or damaged ({error})")))?;
    // In microseconds the library refuses a finer value rather than cut it, and dates far from 1970 stay in range.
    let reader = builder.with_batch_size(BATCH_ROWS).with_timestamp_precision(TimestampPrecision::Microsecond).build();
    Ok((
        reader.schema().fields().clone(),
        Box::new(reader.map(move |batch| batch.map_err(|error| failed(error.to_string())))),
    ))
}

/// Holds the zstd frames in what the library fetches to the limit on unpacking. ORC's other codecs cannot go much past
/// the usual one.
struct Counted<R>(R, Arc<Input>);

impl<R: ChunkReader> ChunkReader for Counted<R> {
    type T = R::T;

    fn len(&self) -> u64 {
        self.0.len()
    }

    fn get_read(&self, offset: u64) -> io::Result<R::T> {
        self.0.get_read(offset)
    }

    fn get_bytes(&self, offset: u64, length: u64) -> io::Result<Bytes> {
        const FRAME_START: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
        let bytes = self.0.get_bytes(offset, length)?;
        let mut rest = &bytes[..];
        while let Some(start) = memchr::memmem::find(rest, &FRAME_START) {
            let mut frame = &rest[start..];
            self.1.count_block(zstd::Decoder::with_buffer(&mut frame)?.single_frame()).map_err(io::Error::other)?;
            rest = &rest[(rest.len() - frame.len()).max(start + 1)..];
        }
        Ok(bytes)
    }
}
