//! Writes which rows of a data file are deleted: as a deletion vector or, before format version 3, as position deletes.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Schema};
use crc_fast::CrcAlgorithm;
use futures::{StreamExt, stream};
use inlet_error::{Error, Result};
use inlet_table::{ChangedFile, DeletionVector, HistoryEntry, Layout, Written, write_file};
use roaring::RoaringTreemap;
use serde_json::json;

use crate::datum::Datum;
use crate::manifest::{ContentFile, POSITION_DELETES, Pair};
use crate::schema::reserved_field;
use crate::table::IcebergTable;

pub(crate) const VECTOR_MAGIC: [u8; 4] = [0xD1, 0xD3, 0x39, 0x64];
const PUFFIN_MAGIC: &[u8] = b"PFA1";
const PUFFIN: &str = ".puffin";
/// The ids that the format reserves for the columns of position deletes, and for a row's position.
const FILE_PATH_ID: i32 = i32::MAX - 101;
const POSITION_ID: i32 = i32::MAX - 102;
const ROW_POSITION_ID: i32 = i32::MAX - 2;
const BATCH_ROWS: usize = 8192;
const AT_ONCE: usize = 16;

/// A file that loses rows, with its path as the table's manifests spell it.
type Named<'a> = (&'a ChangedFile, String);

/// `layout` is that of the table's data files.
pub(crate) async fn store(
    table: &IcebergTable,
    layout: &Layout,
    files: &[ChangedFile],
    has_vectors: bool,
) -> Result<Vec<DeletionVector>> {
    let mut paths = HashMap::new();
    for entry in table.live_entries(table.snapshot.as_ref()).await? {
        paths.insert(table.locate(&entry.data_file.file_path)?, entry.data_file.file_path);
    }
    let named = files.iter().map(|file| Some((file, paths.remove(&file.file.object.location)?)));
    let named =
        named.collect::<Option<Vec<_>>>().ok_or_else(|| Error::internal("a change to a file that is not live"))?;
    if has_vectors {
        return store_puffin(layout, &named).await;
    }
    let stores: Vec<_> = named.iter().map(|file| store_positions(layout, file)).collect();
    let outcomes: Vec<_> = stream::iter(stores).buffered(AT_ONCE).collect().await;
    let stored = Written { vectors: outcomes.iter().flatten().cloned().collect(), ..Written::default() };
    stored.discard_unless(outcomes.into_iter().collect(), layout).await
}

/// One file holds them all.
async fn store_puffin(layout: &Layout, files: &[Named<'_>]) -> Result<Vec<DeletionVector>> {
    let path = format!("{}{}-deletes{PUFFIN}", layout.prefix, uuid::Uuid::new_v4());
    let mut bytes = PUFFIN_MAGIC.to_vec();
    let mut vectors = Vec::new();
    let mut blobs = Vec::new();
    for (file, name) in files {
        let offset = bytes.len() as u64;
        bytes.extend(blob(&file.gone)?);
        let size = bytes.len() as u64 - offset;
        let rows = file.gone.len();
        blobs.push(json!({
            "type": "deletion-vector-v1",
            "fields": [ROW_POSITION_ID],
            "snapshot-id": -1,
            "sequence-number": -1,
            "offset": offset,
            "length": size,
            "properties": { "referenced-data-file": name, "cardinality": rows.to_string() },
        }));
        let data_file = file.file.object.location.uri();
        vectors.push(DeletionVector { data_file, rows, path: path.clone(), file_size: 0, offset, size });
    }
    let footer = json!({ "blobs": blobs, "properties": { "created-by": HistoryEntry::ENGINE } }).to_string();
    let no_flags = [0; 4];
    bytes.extend(
        [PUFFIN_MAGIC, footer.as_bytes(), &(footer.len() as u32).to_le_bytes(), &no_flags, PUFFIN_MAGIC].concat(),
    );
    vectors.iter_mut().for_each(|vector| vector.file_size = bytes.len() as u64);
    layout.store.create(&layout.folder.join(&path)?, bytes.into()).await?;
    Ok(vectors)
}

/// Its length, the magic bytes, the bitmap, and a checksum of those two.
fn blob(rows: &RoaringTreemap) -> Result<Vec<u8>> {
    let mut body = VECTOR_MAGIC.to_vec();
    rows.serialize_into(&mut body).map_err(Error::internal)?;
    let checksum = crc_fast::checksum(CrcAlgorithm::Crc32IsoHdlc, &body) as u32;
    Ok([&(body.len() as u32).to_be_bytes(), &body[..], &checksum.to_be_bytes()].concat())
}

async fn store_positions(data: &Layout, (file, name): &Named<'_>) -> Result<DeletionVector> {
    let fields = [
        reserved_field("file_path", FILE_PATH_ID, DataType::Utf8),
        reserved_field("pos", POSITION_ID, DataType::Int64),
    ];
    let schema = Arc::new(Schema::new(fields.to_vec()));
    let positions: Vec<_> = file.gone.iter().map(u64::cast_signed).collect();
    let names: ArrayRef = Arc::new(StringArray::new_repeated(name, positions.len().min(BATCH_ROWS)));
    let batch = |positions: &[i64]| {
        let columns = vec![names.slice(0, positions.len()), Arc::new(Int64Array::from(positions.to_vec())) as _];
        RecordBatch::try_new(Arc::clone(&schema), columns)
    };
    let columns = schema.fields().iter().cloned().map(Some).collect();
    let layout = Layout {
        prefix: format!("{}deletes-", data.prefix),
        codec: data.codec,
        ..Layout::new(data.store.clone(), data.folder.clone(), columns)
    };
    let stored = write_file(&layout, positions.chunks(BATCH_ROWS).map(batch).collect::<Result<_, _>>()?).await?;
    let data_file = file.file.object.location.uri();
    Ok(DeletionVector {
        data_file,
        rows: stored.rows,
        path: stored.path,
        file_size: stored.size,
        offset: 0,
        size: stored.size,
    })
}

/// What a manifest says of the vector of a `data` file, in a table whose folder is spelt `location`.
pub(crate) fn content_file(vector: &DeletionVector, data: &ContentFile, location: &str) -> ContentFile {
    let is_puffin = vector.path.ends_with(PUFFIN);
    // Older readers tell by these that it is about one file only.
    let bounds =
        (!is_puffin).then(|| vec![Pair { key: FILE_PATH_ID, value: Datum::Bytes(data.file_path.clone().into()) }]);
    ContentFile {
        content: POSITION_DELETES,
        file_path: format!("{location}/{}", vector.path),
        file_format: if is_puffin { "PUFFIN" } else { "PARQUET" }.to_owned(),
        partition: data.partition.clone(),
        record_count: vector.rows as i64,
        file_size_in_bytes: vector.file_size as i64,
        lower_bounds: bounds.clone(),
        upper_bounds: bounds,
        referenced_data_file: Some(data.file_path.clone()),
        content_offset: is_puffin.then_some(vector.offset as i64),
        content_size_in_bytes: is_puffin.then_some(vector.size as i64),
        ..ContentFile::default()
    }
}
