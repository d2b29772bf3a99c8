use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::TimeUnit;
use bytes::Bytes;
use datafusion::datasource::physical_plan::parquet::Int96Coercer;
use inlet_error::Result;
use parquet::DecodeResult;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::file::metadata::{
    PageIndexPolicy, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataPushDecoder, ParquetMetaDataReader,
};
use parquet::schema::types::SchemaDescPtr;

use super::quirks;
use crate::input::{Input, seems_to_be};

/// A file up to this size is fetched in one request.
const SMALL_FILE: u64 = 4 << 20;
const FIRST_GUESS: u64 = 64 << 10;
/// The footer's length, then the magic bytes.
const TRAILER: usize = 8;

/// A file's metadata, and the bytes that were fetched to get it.
pub(super) struct Footer {
    pub metadata: ArrowReaderMetadata,
    /// The schema before it was mended for the library.
    pub declared: SchemaDescPtr,
    tail: Bytes,
}

impl Footer {
    pub async fn fetch(input: &Input, will_read_data: bool) -> Result<Self> {
        let size = input.object.size;
        let is_small = size <= SMALL_FILE;
        let mut tail = match is_small && will_read_data {
            true => input.whole().await?,
            false => input.fetch(size.saturating_sub(FIRST_GUESS)..size).await?,
        };
        let length = match tail.last_chunk::<TRAILER>() {
            Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) => u32::from_le_bytes([a, b, c, d]) as usize + TRAILER,
            Some([.., b'P', b'A', b'R', b'E']) => return Err(input.unreadable("Parquet", "it is encrypted")),
            _ => usize::MAX,
        };
        if length as u64 > size {
            let start = input.fetch(0..size.min(512)).await?;
            let kind = match start.starts_with(b"PAR1") || start.is_empty() {
                true => "cut short",
                false => seems_to_be(&start).unwrap_or(if start.contains(&0) {
                    "something else"
                } else {
                    "text, such as CSV or JSON"
                }),
            };
            return Err(input.unreadable("Parquet", format!("it seems to be {kind}")));
        }
        if length > tail.len() {
            tail = input.fetch(size - length as u64..size).await?;
        }
        let footer = &tail[tail.len() - length..];
        let footer = &footer[..length - TRAILER];
        let parsed = parse(footer).or_else(|error| parse(&quirks::without_private_fields(footer).ok_or(error)?));
        let (metadata, declared) = parsed.map_err(|error| input.unreadable("Parquet", error))?;
        Ok(Self { metadata, declared, tail })
    }

    /// Fetches where each page is and its bounds. An index that cannot be read is done without.
    pub async fn add_page_index(&mut self, input: &Input) -> Result<()> {
        let bare = self.metadata.metadata().as_ref().clone();
        let Ok(decoder) = ParquetMetaDataPushDecoder::try_new_with_metadata(input.object.size, bare) else {
            return Ok(());
        };
        let mut decoder = decoder.with_page_index_policy(PageIndexPolicy::Optional);
        let Ok(DecodeResult::NeedsData(ranges)) = decoder.try_decode() else { return Ok(()) };
        for range in ranges.into_iter().filter(|range| range.start < range.end && range.end <= input.object.size) {
            let _unless_refused = decoder.push_range(range.clone(), self.bytes(input, range).await?);
        }
        let options =
            ArrowReaderOptions::new().with_skip_arrow_metadata(true).with_schema(self.metadata.schema().clone());
        if let Ok(DecodeResult::Data(indexed)) = decoder.try_decode()
            && let Ok(metadata) = ArrowReaderMetadata::try_new(Arc::new(indexed), options)
        {
            self.metadata = metadata;
        }
        Ok(())
    }

    /// Where the bytes that came with it start.
    pub fn start_of_tail(&self, input: &Input) -> u64 {
        input.object.size - self.tail.len() as u64
    }

    /// Part of the file, without a request if it came with the footer.
    pub async fn bytes(&self, input: &Input, range: Range<u64>) -> Result<Bytes> {
        match range.start.checked_sub(self.start_of_tail(input)) {
            Some(start) => Ok(self.tail.slice(start as usize..(start + range.end - range.start) as usize)),
            None => input.fetch(range).await,
        }
    }

    /// A value among the file's own metadata.
    pub fn note(&self, key: &str) -> Option<&str> {
        let notes = self.metadata.metadata().file_metadata().key_value_metadata()?;
        notes.iter().find(|note| note.key == key).map(|note| note.value.as_deref().unwrap_or_default())
    }
}

/// How to read the file, and its schema as it declares it.
fn parse(footer: &[u8]) -> parquet::errors::Result<(ArrowReaderMetadata, SchemaDescPtr)> {
    let mut parquet = ParquetMetaDataReader::decode_metadata(footer)?;
    let declared = parquet.file_metadata().schema_descr_ptr();
    if let Some(mended) = quirks::mended_file_metadata(&parquet)? {
        let options = ParquetMetaDataOptions::new().with_schema(mended.schema_descr_ptr());
        let groups = ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options))?
            .into_builder()
            .take_row_groups();
        parquet = ParquetMetaData::new(mended, groups);
    }
    let parquet = Arc::new(quirks::without_absent_dictionaries(parquet)?);
    // The writer's Arrow schema would only bring layouts, such as dictionaries, that are then converted away.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let metadata = ArrowReaderMetadata::try_new(Arc::clone(&parquet), options.clone())?;
    // In nanoseconds, the default, INT96 values outside 1677 to 2262 would wrap around.
    let coercer = Int96Coercer::new(metadata.parquet_schema(), metadata.schema(), &TimeUnit::Microsecond);
    match coercer.with_timezone(Some("UTC".into())).coerce() {
        Some(schema) => Ok((ArrowReaderMetadata::try_new(parquet, options.with_schema(Arc::new(schema)))?, declared)),
        None => Ok((metadata, declared)),
    }
}
