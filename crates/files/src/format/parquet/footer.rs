use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use bytes::Bytes;
use datafusion::datasource::physical_plan::parquet::Int96Coercer;
use inlet_error::Result;
use inlet_variant::variant_type;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::LogicalType;
use parquet::file::metadata::ParquetMetaDataReader;

use crate::input::{Input, seems_to_be};

/// A file up to this size is fetched in one request and checksummed whole; of a larger one the footer is checksummed.
/// Ledgers hold these checksums, so the size is part of their format.
const SMALL_FILE: u64 = 4 << 20;
const FIRST_GUESS: u64 = 64 << 10;
/// The footer's length, then the magic bytes.
const TRAILER: usize = 8;

/// A file's metadata, and the bytes that were fetched to get it.
pub(super) struct Footer {
    pub metadata: ArrowReaderMetadata,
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
        if !is_small {
            input.set_checksum_of(footer);
        }
        Ok(Self {
            metadata: parse(&footer[..length - TRAILER]).map_err(|error| input.unreadable("Parquet", error))?,
            tail,
        })
    }

    /// Part of the file, without a request if it came with the footer.
    pub async fn bytes(&self, input: &Input, range: Range<u64>) -> Result<Bytes> {
        match range.start.checked_sub(input.object.size - self.tail.len() as u64) {
            Some(start) => Ok(self.tail.slice(start as usize..(start + range.end - range.start) as usize)),
            None => input.fetch(range).await,
        }
    }

    /// The file's columns, with VARIANT where Parquet's schema says so.
    pub fn fields(&self) -> Fields {
        let mut leaves = self.metadata.parquet_schema().columns().iter().map(|leaf| {
            let mut path = leaf.path().parts().iter();
            let root = Some(self.metadata.parquet_schema().root_schema());
            path.next_back();
            let parent =
                path.fold(root, |group, name| Some(group?.get_fields().iter().find(|field| field.name() == name)?));
            matches!(
                parent.and_then(|parent| parent.get_basic_info().logical_type_ref()),
                Some(LogicalType::Variant(_))
            )
        });
        self.metadata.schema().fields().iter().map(|field| with_variants(field, &mut leaves)).collect()
    }

    pub fn has_old_calendar(&self) -> bool {
        self.metadata.metadata().file_metadata().key_value_metadata().into_iter().flatten().any(|entry| {
            let is_spark_2 = entry.key == "org.apache.spark.version"
                && entry.value.as_deref().is_some_and(|version| version.starts_with("2."));
            is_spark_2
                || matches!(entry.key.as_str(), "org.apache.spark.legacyDateTime" | "org.apache.spark.legacyINT96")
        })
    }
}

/// `leaves` says of each leaf in turn whether its parent is a VARIANT. A shredded one stays the struct that it is.
fn with_variants(field: &Field, leaves: &mut impl Iterator<Item = bool>) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::Struct(parts)
            if parts.len() == 2 && parts.iter().all(|part| *part.data_type() == DataType::Binary) =>
        {
            if leaves.nth(1) == Some(true) { variant_type() } else { field.data_type().clone() }
        }
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| with_variants(field, leaves)).collect()),
        DataType::List(item) => DataType::List(with_variants(item, leaves).into()),
        DataType::Map(entries, sorted) => DataType::Map(with_variants(entries, leaves).into(), *sorted),
        leaf => {
            leaves.next();
            leaf.clone()
        }
    })
}

fn parse(footer: &[u8]) -> parquet::errors::Result<ArrowReaderMetadata> {
    let parquet = Arc::new(ParquetMetaDataReader::decode_metadata(footer)?);
    // The writer's Arrow schema would only bring layouts, such as dictionaries, that are then converted away.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let metadata = ArrowReaderMetadata::try_new(Arc::clone(&parquet), options.clone())?;
    // In nanoseconds, the default, INT96 values outside 1677 to 2262 would wrap around.
    let coercer = Int96Coercer::new(metadata.parquet_schema(), metadata.schema(), &TimeUnit::Microsecond);
    match coercer.with_timezone(Some("UTC".into())).coerce() {
        Some(schema) => ArrowReaderMetadata::try_new(parquet, options.with_schema(Arc::new(schema))),
        None => Ok(metadata),
    }
}
