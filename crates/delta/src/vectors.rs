//! Writes deletion vectors.

use std::collections::BTreeMap;

use delta_kernel::actions::deletion_vector_writer::{KernelDeletionVector, StreamingDeletionVectorWriter};
use inlet_error::{Error, Result};
use inlet_table::{ChangedFile, DeletionVector, TableLocation};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::actions;
use crate::state::State;

pub(crate) const IS_ENABLED: &str = "delta.enableDeletionVectors";
const PREFIX: &str = "deletion_vector_";
const ENDING: &str = ".bin";

/// One file holds them all.
pub(crate) async fn store(table: &TableLocation, files: &[ChangedFile]) -> Result<Vec<DeletionVector>> {
    let mut bytes = Vec::new();
    let mut writer = StreamingDeletionVectorWriter::new(&mut bytes);
    let mut places = Vec::new();
    for file in files {
        let mut vector = KernelDeletionVector::new();
        vector.add_deleted_row_indexes(&file.gone);
        places.push(writer.write_deletion_vector(vector).map_err(Error::internal)?);
    }
    writer.finalize().map_err(Error::internal)?;
    let path = format!("{PREFIX}{}{ENDING}", Uuid::new_v4());
    let file_size = bytes.len() as u64;
    table.store.create(&table.folder.join(&path)?, bytes.into()).await?;
    let vectors = files.iter().zip(places).map(|(file, place)| DeletionVector {
        data_file: file.file.object.location.uri(),
        rows: file.gone.len(),
        path: path.clone(),
        file_size,
        offset: place.offset as u64,
        size: place.size_in_bytes as u64,
    });
    Ok(vectors.collect())
}

/// Adds a live file again, with another vector. Its bounds may then be wider than its rows.
pub(crate) fn add_with(live: &Value, vector: &DeletionVector) -> Result<Value> {
    let id =
        Uuid::parse_str(vector.path.trim_start_matches(PREFIX).trim_end_matches(ENDING)).map_err(Error::internal)?;
    let mut stats: BTreeMap<String, Box<RawValue>> =
        serde_json::from_str(live["stats"].as_str().unwrap_or_default()).map_err(Error::internal)?;
    stats.insert("tightBounds".to_owned(), serde_json::value::to_raw_value(&false).map_err(Error::internal)?);
    let mut add = actions::add_again(live, true);
    add["stats"] = serde_json::to_string(&stats).map_err(Error::internal)?.into();
    add["deletionVector"] = json!({
        "storageType": "u",
        "pathOrInlineDv": z85::encode(id.as_bytes()),
        "offset": vector.offset,
        "sizeInBytes": vector.size,
        "cardinality": vector.rows,
    });
    Ok(add)
}

impl State {
    pub fn takes_vectors(&self) -> bool {
        self.is_on(IS_ENABLED) && self.protocol.has("deletionVectors")
    }
}
