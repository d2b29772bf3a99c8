//! What the footer of a Parquet file that is already stored says.

use arrow::datatypes::{DataType, Fields, Schema};
use datafusion::common::ScalarValue;
use inlet_error::{Error, Result};
use inlet_storage::{Object, Store};
use inlet_values::find_field;
use inlet_variant::is_variant;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use crate::write::statistics_of;
use crate::{DataFile, Layout};

/// Most footers take one request of this size.
const USUAL_SIZE: u64 = 64 << 10;

/// The footer of one Parquet file.
pub struct Footer {
    metadata: ParquetMetaData,
    size: u64,
    /// Its columns.
    pub fields: Fields,
}

impl Footer {
    /// Fetches it.
    pub async fn read(store: &Store, file: &Object) -> Result<Self> {
        let unreadable = |cause: ParquetError| {
            let message = format!("Cannot read {} as Parquet: {cause}.", file.location);
            Error::data("FAILED_READ_FILE", message).with_file(file.location.to_string())
        };
        let mut tail = store.fetch(file, file.size.saturating_sub(USUAL_SIZE)..file.size).await?;
        let mut reader = ParquetMetaDataReader::new();
        let mut parsed = reader.try_parse_sized(&tail, file.size);
        if let Err(ParquetError::NeedMoreData(length)) = parsed {
            tail = store.fetch(file, file.size.saturating_sub(length as u64)..file.size).await?;
            parsed = reader.try_parse_sized(&tail, file.size);
        }
        let metadata = parsed.and_then(|()| reader.finish()).map_err(unreadable)?;
        let fields = parquet_to_arrow_schema(metadata.file_metadata().schema_descr(), None).map_err(unreadable)?.fields;
        Ok(Self { metadata, size: file.size, fields })
    }

    /// The file, as a commit needs it. Only whole numbers and strings get statistics: for other types, writers differ on
    /// what the bounds mean.
    pub fn data_file(&self, path: String, partition_values: Vec<ScalarValue>) -> DataFile {
        let mut chunks = self.metadata.row_groups().iter().flat_map(|group| group.columns());
        let has_old_order = chunks.any(|chunk| {
            chunk.statistics().is_some_and(|stats| stats.is_min_max_deprecated() && stats.min_bytes_opt().is_some())
        });
        let is_certain =
            |data_type: &DataType| data_type.is_signed_integer() || *data_type == DataType::Utf8 && !has_old_order;
        let certain: Fields = self.fields.iter().filter(|field| is_certain(field.data_type())).cloned().collect();
        DataFile {
            path,
            size: self.size,
            rows: self.metadata.row_groups().iter().map(|group| group.num_rows().max(0) as u64).sum(),
            partition_values,
            stats: statistics_of(&self.metadata, &Schema::new(certain)),
        }
    }

    /// Whether it has a column or field that the layout lacks, as it does after that was dropped.
    pub fn has_dropped_fields(&self, layout: &Layout) -> bool {
        has_more(
            &DataType::Struct(self.fields.clone()),
            &DataType::Struct(layout.columns.iter().flatten().cloned().collect()),
        )
    }
}

fn has_more(stored: &DataType, wanted: &DataType) -> bool {
    match (stored, wanted) {
        (DataType::Struct(stored), DataType::Struct(fields)) if !is_variant(wanted) => stored
            .iter()
            .any(|own| find_field(fields, own).is_none_or(|at| has_more(own.data_type(), fields[at].data_type()))),
        (DataType::List(stored), DataType::List(wanted)) => has_more(stored.data_type(), wanted.data_type()),
        _ => inlet_values::map_parts(stored)
            .zip(inlet_values::map_parts(wanted))
            .is_some_and(|(stored, wanted)| has_more(stored.0, wanted.0) || has_more(stored.1, wanted.1)),
    }
}
