//! Writes a new snapshot's manifests, and counts what it changes.

use std::collections::{BTreeMap, HashMap, HashSet};

use arrow::datatypes::DataType;
use bytes::Bytes;
use datafusion::common::ScalarValue;
use inlet_error::{Error, Result};
use inlet_storage::Location;
use inlet_table::{ColumnStats, DataFile, DeletionVector, Removal, Written};
use serde_json::json;

use crate::datum::{Datum, to_bytes};
use crate::manifest::{
    self, ADDED, ContentFile, DATA, DELETED, EQUALITY_DELETES, EXISTING, Entry, Manifest, POSITION_DELETES, Pair,
    PartitionSummary,
};
use crate::metadata::{Snapshot, Spec};
use crate::structure::Structure;
use crate::table::IcebergTable;
use crate::transaction::IcebergTransaction;
use crate::{metrics, schema, vectors};

/// Once there are this many small manifests of data, they become one.
const MANIFESTS_TO_MERGE: usize = 32;
const SMALL_MANIFEST_BYTES: i64 = 1 << 20;
/// The summary's names for what is counted, and its word for taking some away.
const COUNTS: [(&str, &str); 6] = [
    ("data-files", "deleted"),
    ("records", "deleted"),
    ("files-size", "removed"),
    ("delete-files", "removed"),
    ("position-deletes", "removed"),
    ("equality-deletes", "removed"),
];

pub(crate) struct SnapshotWriter<'a> {
    pub transaction: &'a IcebergTransaction,
    /// With the ids of its schema and spec settled.
    pub structure: &'a Structure,
    pub snapshot: Snapshot,
    /// The files that it has written.
    pub files: Vec<Location>,
    /// How many of each of [`COUNTS`] it adds, and how many it removes.
    pub counts: [[i64; 6]; 2],
}

impl SnapshotWriter<'_> {
    /// Writes the manifests and their list, and completes the snapshot.
    pub async fn write(&mut self, written: &Written, removal: &Removal) -> Result<()> {
        let mut entries: Vec<_> = written.files.iter().map(|file| self.added_entry(file)).collect();
        entries.iter().for_each(|entry| self.count(&entry.data_file, 0));
        let mut manifests = Vec::new();
        if let Some(base) = &self.transaction.base {
            let deletes = self.added_deletes(base, &written.vectors).await?;
            let superseded = deletes.iter().filter_map(|entry| entry.data_file.referenced_data_file.clone()).collect();
            manifests = self.without_removed(base, removal, superseded).await?;
            for of_spec in deletes.chunk_by(|a, b| a.spec_id == b.spec_id) {
                let spec = base
                    .metadata
                    .spec(of_spec[0].spec_id)
                    .ok_or_else(|| lacks_spec(&of_spec[0].data_file.file_path))?;
                manifests.push(self.write_manifest(spec, POSITION_DELETES, of_spec.to_vec()).await?);
            }
            let is_small = |manifest: &Manifest| {
                (manifest.content, manifest.partition_spec_id) == (DATA, self.structure.spec.spec_id)
                    && manifest.manifest_length < SMALL_MANIFEST_BYTES
                    && manifest.added_snapshot_id != Some(self.snapshot.snapshot_id)
            };
            if manifests.iter().filter(|manifest| is_small(manifest)).count() >= MANIFESTS_TO_MERGE {
                let small: Vec<_> = manifests.extract_if(.., |manifest| is_small(manifest)).collect();
                entries.extend(
                    base.entries_of(&small)
                        .await?
                        .into_iter()
                        .filter(|entry| entry.status != DELETED)
                        .map(|entry| Entry { status: EXISTING, ..entry }),
                );
            }
        }
        if !entries.is_empty() {
            manifests.insert(0, self.write_manifest(&self.structure.spec, DATA, entries).await?);
        }
        self.assign_row_ids(&mut manifests);
        self.summarise();
        let Snapshot { snapshot_id, parent_snapshot_id, sequence_number, .. } = self.snapshot;
        let header = [
            ("snapshot-id", snapshot_id.to_string()),
            ("parent-snapshot-id", json!(parent_snapshot_id).to_string()),
            ("sequence-number", sequence_number.to_string()),
            ("format-version", self.structure.format_version.to_string()),
        ];
        self.snapshot.manifest_list = self
            .store(
                &format!("snap-{snapshot_id}-1-{}", uuid::Uuid::new_v4()),
                crate::avro::encode(&manifest::list_schema(), &header, &manifests)?,
            )
            .await?;
        Ok(())
    }

    pub fn removed_files(&self) -> usize {
        self.counts[1][0] as usize
    }

    fn added_entry(&self, file: &DataFile) -> Entry {
        let of_column = |(path, stats): &(Vec<String>, ColumnStats)| {
            let member = schema::at_path(&self.structure.schema.fields, path)?;
            Some((member.id, metrics::allowed(stats, &path.join("."), &self.structure.properties)?))
        };
        let columns: Vec<_> = file.stats.iter().filter_map(of_column).collect();
        let by_column = |value: &dyn Fn(&ColumnStats) -> Option<Datum>| {
            Some(columns.iter().filter_map(|(id, stats)| Some(Pair { key: *id, value: value(stats)? })).collect())
        };
        let data_file = ContentFile {
            content: DATA,
            file_path: format!("{}/{}", self.transaction.location, file.path),
            file_format: "PARQUET".to_owned(),
            partition: Datum::Record(
                file.partition_values.iter().map(|value| (String::new(), Datum::of(value))).collect(),
            ),
            record_count: file.rows as i64,
            file_size_in_bytes: file.size as i64,
            value_counts: by_column(&|_| Some(Datum::Whole(file.rows as i64))),
            null_value_counts: by_column(&|stats| Some(Datum::Whole(stats.nulls as i64))),
            lower_bounds: by_column(&|stats| to_bytes(&stats.bounds.as_ref()?.0).map(Datum::Bytes)),
            upper_bounds: by_column(&|stats| to_bytes(&stats.bounds.as_ref()?.1).map(Datum::Bytes)),
            ..ContentFile::default()
        };
        Entry { status: ADDED, snapshot_id: Some(self.snapshot.snapshot_id), data_file, ..Entry::default() }
    }

    /// An entry for each vector, in the partition of its data file, in order of their specs.
    async fn added_deletes(&mut self, base: &IcebergTable, vectors: &[DeletionVector]) -> Result<Vec<Entry>> {
        let vectors: HashMap<_, _> = vectors.iter().map(|vector| (&vector.data_file, vector)).collect();
        let mut deletes = Vec::new();
        for data in if vectors.is_empty() { Vec::new() } else { base.live_entries(base.snapshot.as_ref()).await? } {
            if let Some(vector) = vectors.get(&base.locate(&data.data_file.file_path)?.uri()) {
                let data_file = vectors::content_file(vector, &data.data_file, &self.transaction.location);
                self.count(&data_file, 0);
                let snapshot_id = Some(self.snapshot.snapshot_id);
                deletes.push(Entry {
                    status: ADDED,
                    snapshot_id,
                    data_file,
                    spec_id: data.spec_id,
                    ..Entry::default()
                });
            }
        }
        deletes.sort_by_key(|entry| entry.spec_id);
        Ok(deletes)
    }

    /// The manifests that stay, and those that are written anew as some of their files go. A delete file goes with the
    /// one data file that it is about, and also if that is among the `superseded`.
    async fn without_removed(
        &mut self,
        base: &IcebergTable,
        removal: &Removal,
        mut superseded: HashSet<String>,
    ) -> Result<Vec<Manifest>> {
        let mut manifests = Vec::new();
        let mut earlier = base.manifests(self.transaction.restores.as_ref().or(base.snapshot.as_ref())).await?;
        earlier.retain(|manifest| (manifest.added_files_count, manifest.existing_files_count) != (Some(0), Some(0)));
        earlier.sort_by_key(|manifest| manifest.content);
        for manifest in earlier {
            // Format version 1 let a manifest list leave out what version 2 requires.
            let is_complete = manifest.added_rows_count.is_some() && manifest.added_snapshot_id.is_some();
            if *removal == Removal::Nothing && is_complete && (manifest.content == DATA || superseded.is_empty()) {
                manifests.push(manifest);
                continue;
            }
            let mut entries = base.entries(&manifest).await?;
            entries.retain(|entry| entry.status != DELETED);
            for Entry { status, snapshot_id, data_file: file, .. } in &mut entries {
                let is_removed = match removal {
                    Removal::Files(uris) if file.content == DATA => uris.contains(&base.locate(&file.file_path)?.uri()),
                    Removal::Everything => true,
                    _ => file.referenced_data_file.as_ref().is_some_and(|data| superseded.contains(data)),
                };
                *status = if is_removed { DELETED } else { EXISTING };
                if is_removed {
                    *snapshot_id = Some(self.snapshot.snapshot_id);
                    superseded.insert(file.file_path.clone());
                    self.count(file, 1);
                }
            }
            manifests.push(match base.metadata.spec(manifest.partition_spec_id) {
                _ if is_complete && entries.iter().all(|entry| entry.status == EXISTING) => manifest,
                Some(spec) => self.write_manifest(spec, manifest.content, entries).await?,
                None => return Err(lacks_spec(&manifest.manifest_path)),
            });
        }
        Ok(manifests)
    }

    /// The id and type of each field. Its column may since have been dropped.
    fn partition_types(&self, spec: &Spec) -> Result<Vec<(i32, DataType)>> {
        let schemas = || {
            [&self.structure.schema]
                .into_iter()
                .chain(self.transaction.base.iter().flat_map(|base| base.metadata.schemas.iter().rev()))
        };
        let types = spec.fields.iter().map(|field| {
            let source = schemas().find_map(|schema| schema::find(&schema.fields, field.source_id));
            let data_type = source
                .and_then(|source| field.transform.result_type(source.field(schema::Use::Writing).ok()?.data_type()));
            Ok((
                field.field_id,
                data_type.ok_or_else(|| {
                    Error::unsupported(format!("Writing the Iceberg partition field `{}`", field.name))
                })?,
            ))
        });
        types.collect()
    }

    async fn write_manifest(&mut self, spec: &Spec, content: i32, mut entries: Vec<Entry>) -> Result<Manifest> {
        let types = self.partition_types(spec)?;
        let mut columns = vec![Vec::new(); spec.fields.len()];
        for file in entries.iter_mut().map(|entry| &mut entry.data_file) {
            let values = types
                .iter()
                .enumerate()
                .map(|(at, (_, data_type))| file.partition.at(at)?.value(data_type))
                .collect::<Option<Vec<_>>>();
            let values =
                values.ok_or_else(|| crate::unreadable(&file.file_path, "its partition does not fit its spec"))?;
            file.partition = Datum::Record(
                values.iter().enumerate().map(|(at, value)| (manifest::partition_key(at), Datum::of(value))).collect(),
            );
            columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
        }
        let header = [
            ("schema", json!(self.structure.schema).to_string()),
            ("schema-id", self.structure.schema.schema_id.to_string()),
            ("partition-spec", json!(spec.fields).to_string()),
            ("partition-spec-id", spec.spec_id.to_string()),
            ("format-version", self.structure.format_version.to_string()),
            ("content", if content == DATA { "data" } else { "deletes" }.to_owned()),
        ];
        let bytes = crate::avro::encode(&manifest::entry_schema(&types), &header, &entries)?;
        let own = self.snapshot.sequence_number;
        let with = |status| entries.iter().filter(move |entry| entry.status == status);
        let [added_files_count, existing_files_count, deleted_files_count] =
            [ADDED, EXISTING, DELETED].map(|status| Some(with(status).count() as i32));
        let [added_rows_count, existing_rows_count, deleted_rows_count] =
            [ADDED, EXISTING, DELETED].map(|status| Some(with(status).map(|entry| entry.data_file.record_count).sum()));
        Ok(Manifest {
            manifest_length: bytes.len() as i64,
            manifest_path: self.store(&format!("{}-m0", uuid::Uuid::new_v4()), bytes).await?,
            partition_spec_id: spec.spec_id,
            content,
            sequence_number: own,
            min_sequence_number: with(EXISTING).filter_map(|entry| entry.sequence_number).min().unwrap_or(own),
            added_snapshot_id: Some(self.snapshot.snapshot_id),
            added_files_count,
            existing_files_count,
            deleted_files_count,
            added_rows_count,
            existing_rows_count,
            deleted_rows_count,
            partitions: Some(columns.into_iter().map(partition_summary).collect()),
            first_row_id: None,
        })
    }

    /// Gives the path as the metadata has it.
    /// Some stores allow only the names that Iceberg's Java library gives.
    async fn store(&mut self, name: &str, bytes: Bytes) -> Result<String> {
        let table_location = &self.transaction.table_location;
        let path = format!("metadata/{name}.avro");
        self.files.push(table_location.folder.join(&path)?);
        table_location.store.create(&table_location.folder.join(&path)?, bytes).await?;
        Ok(format!("{}/{path}", self.transaction.location))
    }

    fn assign_row_ids(&mut self, manifests: &mut [Manifest]) {
        if self.structure.format_version < 3 {
            return;
        }
        let first = self.transaction.base.as_ref().and_then(|base| base.metadata.next_row_id).unwrap_or(0);
        let mut next = first;
        for manifest in
            manifests.iter_mut().filter(|manifest| manifest.content == DATA && manifest.first_row_id.is_none())
        {
            manifest.first_row_id = Some(next);
            next += manifest.added_rows_count.unwrap_or(0) + manifest.existing_rows_count.unwrap_or(0);
        }
        (self.snapshot.first_row_id, self.snapshot.added_rows) = (Some(first), Some(next - first));
    }

    fn count(&mut self, file: &ContentFile, side: usize) {
        let rows_if = |content| if file.content == content { file.record_count } else { 0 };
        let is_data = i64::from(file.content == DATA);
        let counts = [
            is_data,
            rows_if(DATA),
            file.content_size_in_bytes.unwrap_or(file.file_size_in_bytes),
            1 - is_data,
            rows_if(POSITION_DELETES),
            rows_if(EQUALITY_DELETES),
        ];
        self.counts[side].iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
    }

    /// A total that the last snapshot did not give stays unknown.
    fn summarise(&mut self) {
        let previous = self.transaction.restores.as_ref().or(self
            .transaction
            .base
            .as_ref()
            .and_then(|base| base.snapshot.as_ref()));
        let mut summary = BTreeMap::new();
        for (at, (name, taken)) in COUNTS.into_iter().enumerate() {
            let added = self.counts[0][at];
            let removed = self.counts[1][at];
            let total = format!("total-{name}");
            summary.extend(
                [(format!("added-{name}"), added), (format!("{taken}-{name}"), removed)]
                    .into_iter()
                    .filter(|(_, count)| *count > 0),
            );
            let before = previous.map_or(Some(0), |previous| previous.summary.get(&total)?.parse::<i64>().ok());
            summary.extend(before.map(|before| (total, before + added - removed)));
        }
        self.snapshot.summary.extend(summary.into_iter().map(|(key, count)| (key, count.to_string())));
    }
}

fn lacks_spec(file: &str) -> Error {
    crate::unreadable(file, "the table lacks its partition spec")
}

fn partition_summary(mut values: Vec<ScalarValue>) -> PartitionSummary {
    let is_nan = |value: &ScalarValue| {
        matches!(value, ScalarValue::Float32(Some(value)) if value.is_nan())
            || matches!(value, ScalarValue::Float64(Some(value)) if value.is_nan())
    };
    let contains_null = values.iter().any(ScalarValue::is_null);
    let contains_nan = Some(values.iter().any(is_nan));
    values.retain(|value| !value.is_null() && !is_nan(value));
    values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    let [lower_bound, upper_bound] =
        [values.first(), values.last()].map(|bound| bound.and_then(to_bytes).map_or(Datum::Null, Datum::Bytes));
    PartitionSummary { contains_null, contains_nan, lower_bound, upper_bound }
}
