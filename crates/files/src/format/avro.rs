//! Avro container files, through `arrow-avro`.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use arrow_avro::compression::CompressionCodec;
use arrow_avro::reader::{ReaderBuilder, read_header_info};
use async_trait::async_trait;
use inlet_error::Result;
use inlet_values::ShapeFields;

use super::Format;
use super::columnar::{Batches, blocking, declared, read_blocking};
use crate::ReadOptions;
use crate::input::{Input, Spool, seems_to_be};
use crate::plan::{BATCH_ROWS, ReadPlan};
use crate::scan::Sink;

pub(super) struct Avro;

#[async_trait]
impl Format for Avro {
    fn name(&self) -> &'static str {
        "avro"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["avro"]
    }

    async fn inspect(&self, input: Arc<Input>, _: Arc<ReadOptions>) -> Result<ShapeFields> {
        let (spool, shared) = (Spool::of(&input).await?, Arc::clone(&input));
        declared(&input, &blocking(&input, "Avro", move || Ok(open(spool, shared)?.0)).await?)
    }

    async fn read(&self, input: Arc<Input>, plan: Arc<ReadPlan>, sink: &mut Sink) -> Result<()> {
        let (mut spool, shared) = (Spool::of(&input).await?, Arc::clone(&input));
        let opened = move || count_blocks(&mut spool, &shared).and_then(|()| open(spool, shared));
        read_blocking((&input, &plan), "Avro", sink, opened).await
    }
}

fn open(mut spool: Spool, input: Arc<Input>) -> Result<Batches> {
    let start = spool.peek(SeekFrom::Start(0), 512).map_err(|error| input.unreadable("Avro", error))?;
    if !start.starts_with(b"Obj\x01") {
        return Err(
            input.unreadable("Avro", format!("it seems to be {}", seems_to_be(&start).unwrap_or("something else")))
        );
    }
    let end = spool.peek(SeekFrom::End(-16), 16).map_err(|_| input.unreadable("Avro", "it is cut short"))?;
    let reader = ReaderBuilder::new().with_batch_size(BATCH_ROWS).build(BufReader::new(spool));
    let reader = reader.map_err(|error| input.unreadable("Avro", error))?;
    // The reader takes a file that stops within a block for one that has ended.
    if end != reader.avro_header().sync() {
        return Err(input.unreadable("Avro", "it is cut short"));
    }
    Ok((
        reader.schema().fields().clone(),
        Box::new(reader.map(move |batch| batch.map_err(|error| input.unreadable("Avro", error)))),
    ))
}

/// Holds the file to the limit on unpacking. Deflate and Snappy cannot go much past the usual one.
fn count_blocks(spool: &mut Spool, input: &Input) -> Result<()> {
    const SYNC_MARKER: u64 = 16;
    let mut file = BufReader::new(spool);
    let Ok(header) = read_header_info(&mut file) else { return Ok(()) };
    let mut next = header.header_len();
    while let Ok(Some(codec @ (CompressionCodec::ZStandard | CompressionCodec::Bzip2 | CompressionCodec::Xz))) =
        header.compression()
        && let Some((start, size)) = block_at(&mut file, next)
    {
        let block = file.by_ref().take(size);
        match codec {
            CompressionCodec::Bzip2 => input.count_block(bzip2::bufread::BzDecoder::new(block))?,
            CompressionCodec::Xz => input.count_block(liblzma::bufread::XzDecoder::new(block))?,
            _ => zstd::Decoder::with_buffer(block).map_or(Ok(()), |block| input.count_block(block))?,
        }
        next = start.saturating_add(size).saturating_add(SYNC_MARKER);
    }
    Ok(())
}

/// Where the bytes of a block start, and how many there are. Two zigzag varints come first: its rows, and its bytes.
fn block_at(file: &mut (impl BufRead + Seek), position: u64) -> Option<(u64, u64)> {
    file.seek(SeekFrom::Start(position)).ok()?;
    let mut bytes = file.by_ref().bytes().map_while(io::Result::ok);
    let mut varint = || {
        let mut value = 0;
        for (shift, byte) in (0..64).step_by(7).zip(bytes.by_ref()) {
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value >> 1);
            }
        }
        None
    };
    let (_, size) = (varint()?, varint()?);
    Some((file.stream_position().ok()?, size))
}
