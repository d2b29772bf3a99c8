//! Makes one file of the small ones that several processes have written for a partition.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use inlet_error::{Error, Result};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::file::metadata::ParquetMetaDataReader;

use super::file::FileWriter;
use super::upload::PART_SIZE;
use super::{DataFile, Layout};

const SMALL_FILE: u64 = 8 << 20;

/// The files that are worth merging. A table without partitions has only a few for each process.
pub(super) fn groups(layout: &Layout, files: &[DataFile]) -> Vec<Vec<DataFile>> {
    let mut by_partition: HashMap<_, Vec<_>> = HashMap::new();
    for file in files.iter().filter(|file| file.size < SMALL_FILE && !layout.partitions.is_empty()) {
        by_partition.entry(&file.partition_values).or_default().push(file.clone());
    }
    let most_files = (layout.target_file_size as u64 / SMALL_FILE).max(1) as usize;
    let groups = by_partition.values().flat_map(|files| files.chunks(most_files));
    groups.filter(|group| group.len() > 1).map(<[DataFile]>::to_vec).collect()
}

/// Stores the rows of some files of one partition as a new file, and leaves those as they are.
pub async fn merge_files(layout: &Layout, files: &[DataFile]) -> Result<DataFile> {
    let mut merged = None;
    for file in files {
        let (schema, batches) = read(layout, file).await?;
        let writer = match &mut merged {
            Some(writer) => writer,
            None => merged.insert(FileWriter::new(layout, &file.partition_values, Arc::clone(&schema), PART_SIZE)?),
        };
        for batch in batches {
            writer.write(&RecordBatch::try_new(Arc::clone(&schema), batch?.columns().to_vec())?, None).await?;
        }
    }
    merged.ok_or_else(|| Error::internal("no files to merge"))?.finish().await
}

/// The files of one write have the same columns, which may end before those of the rows' lineage.
async fn read(layout: &Layout, file: &DataFile) -> Result<(SchemaRef, ParquetRecordBatchReader)> {
    let location = layout.folder.join(&file.path)?;
    let bytes = layout.store.read(&location).await?.ok_or_else(|| Error::internal(format!("{location} is gone")))?;
    let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes).map_err(Error::internal)?;
    let count = footer.file_metadata().schema().get_fields().len();
    let schema = Arc::new(Schema::new(layout.columns.iter().flatten().take(count).cloned().collect::<Vec<_>>()));
    let options = ArrowReaderOptions::new().with_schema(Arc::clone(&schema));
    let metadata = ArrowReaderMetadata::try_new(Arc::new(footer), options).map_err(Error::internal)?;
    let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, metadata).with_batch_size(8192).build();
    Ok((schema, reader.map_err(Error::internal)?))
}
