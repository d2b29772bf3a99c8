//! Mends what some writers have done, which other readers allow for and the library does not.

use std::sync::Arc;

use parquet::basic::ConvertedType;
use parquet::errors::Result;
use parquet::file::metadata::{FileMetaData, ParquetMetaData};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::thrift::{self, FALSE, I32, TRUE};

/// Arrow's C++ writer once compressed its version 2 pages and marked them as not compressed.
pub(super) fn may_have_mismarked_pages(file: &FileMetaData) -> bool {
    file.created_by().is_some_and(|writer| writer.starts_with("parquet-cpp version 1."))
}

/// Marks each page of a compressed column chunk as compressed, up to the first that cannot be read.
pub(super) fn mark_compressed(mut chunk: &mut [u8]) -> Option<()> {
    const COMPRESSED_SIZE: &[u8] = &[3];
    const IS_COMPRESSED: &[u8] = &[8, 7];
    while !chunk.is_empty() {
        let mut size = None;
        let header_length = thrift::walk(chunk, &mut |field, header, value| match field {
            COMPRESSED_SIZE => size = thrift::varint(value).map(|(zigzag, _)| zigzag / 2),
            IS_COMPRESSED if *header & 0xf == FALSE => *header = *header & 0xf0 | TRUE,
            _ => {}
        })?;
        chunk = chunk.get_mut(header_length.checked_add(size?)?..)?;
    }
    Some(())
}

/// Dremio gave a field of its own the id that Parquet later gave a column's `bloom_filter_length`. With the longest
/// step before it, that field has an id that readers pass over.
pub(super) fn without_private_fields(footer: &[u8]) -> Option<Vec<u8>> {
    const BLOOM_FILTER_LENGTH: &[u8] = &[4, 1, 3, 15];
    let mut mended = footer.to_vec();
    thrift::walk(&mut mended, &mut |field, header, _| {
        if field == BLOOM_FILTER_LENGTH && *header & 0xf != I32 {
            *header |= 0xf0;
        }
    })?;
    Some(mended)
}

/// Some writers say that a column has no dictionary by placing it at 0, where the file's magic bytes are.
pub(super) fn without_absent_dictionaries(file: ParquetMetaData) -> Result<ParquetMetaData> {
    let mut file = file.into_builder();
    let mut groups = file.take_row_groups();
    let chunks = groups.iter_mut().flat_map(|group| group.columns_mut());
    for chunk in chunks.filter(|chunk| chunk.dictionary_page_offset() == Some(0)) {
        *chunk = chunk.clone().into_builder().set_dictionary_page_offset(None).build()?;
    }
    Ok(file.set_row_groups(groups).build())
}

/// The library would read no more rows than the footer's total, which some writers leave at zero, and would drop the
/// months of an INTERVAL.
pub(super) fn mended_file_metadata(parquet: &ParquetMetaData) -> Result<Option<FileMetaData>> {
    let own = parquet.file_metadata();
    let rows = parquet.row_groups().iter().fold(0, |rows: i64, group| rows.saturating_add(group.num_rows()));
    let has_intervals =
        own.schema_descr().columns().iter().any(|leaf| leaf.converted_type() == ConvertedType::INTERVAL);
    if rows == own.num_rows() && !has_intervals {
        return Ok(None);
    }
    let schema = SchemaDescriptor::new(with_intervals_as_bytes(&own.schema_descr().root_schema_ptr())?);
    let writer = own.created_by().map(str::to_owned);
    let notes = own.key_value_metadata().cloned();
    Ok(Some(FileMetaData::new(own.version(), rows, writer, notes, Arc::new(schema), own.column_orders().cloned())))
}

fn with_intervals_as_bytes(node: &TypePtr) -> Result<TypePtr> {
    let about = node.get_basic_info();
    Ok(Arc::new(match node.as_ref() {
        Type::GroupType { fields, .. } => Type::GroupType {
            basic_info: about.clone(),
            fields: fields.iter().map(with_intervals_as_bytes).collect::<Result<_>>()?,
        },
        _ if about.converted_type() == ConvertedType::INTERVAL => {
            let bytes = Type::primitive_type_builder(about.name(), node.get_physical_type()).with_length(12);
            bytes.with_repetition(about.repetition()).with_id(about.has_id().then(|| about.id())).build()?
        }
        other => other.clone(),
    }))
}
