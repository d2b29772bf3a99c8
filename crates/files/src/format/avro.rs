//! Avro container files, through `arrow-avro`.

use std::io::{BufReader, SeekFrom};
use std::sync::Arc;

use arrow_avro::reader::ReaderBuilder;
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
        let (spool, shared) = (Spool::of(&input).await?, Arc::clone(&input));
        read_blocking((&input, &plan), "Avro", sink, move || open(spool, shared)).await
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
