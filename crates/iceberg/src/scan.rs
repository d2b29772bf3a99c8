//! A snapshot's files.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use inlet_error::{Error, Result};
use inlet_files::{FileFilters, FileIndex, SourceFile, TableVersion};
use inlet_storage::Object;
use inlet_table::Table;
use inlet_values::{Conversion, FieldMatch, Fit, TextRules};
use serde::de::DeserializeOwned;

use crate::deletes::Deletes;
use crate::manifest::{ADDED, ContentFile, DATA, DELETED, Entry, Manifest};
use crate::metadata::Snapshot;
use crate::schema::Member;
use crate::table::IcebergTable;
use crate::transform::Transform;
use crate::{prune, unreadable};

const AT_ONCE: usize = 16;

impl IcebergTable {
    async fn avro<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let file = self.locate(path)?;
        let bytes = self.table_location.store.read(&file).await?.ok_or_else(|| unreadable(&file, "it is missing"))?;
        crate::avro::decode(&bytes).map_err(|cause| unreadable(&file, cause))
    }

    pub async fn manifests(&self, snapshot: Option<&Snapshot>) -> Result<Vec<Manifest>> {
        match snapshot {
            Some(snapshot) if snapshot.manifest_list.is_empty() => {
                Err(Error::unsupported("An Iceberg snapshot without a manifest list"))
            }
            Some(snapshot) => self.avro(&snapshot.manifest_list).await,
            None => Ok(Vec::new()),
        }
    }

    /// A manifest's entries, with what they inherit from it filled in.
    pub async fn entries(&self, manifest: &Manifest) -> Result<Vec<Entry>> {
        let mut entries = self.avro::<Entry>(&manifest.manifest_path).await?;
        let mut next_row_id = manifest.first_row_id;
        for entry in &mut entries {
            let inherited = Some(if entry.status == ADDED { manifest.sequence_number } else { 0 });
            (entry.sequence_number, entry.file_sequence_number) =
                (entry.sequence_number.or(inherited), entry.file_sequence_number.or(inherited));
            (entry.snapshot_id, entry.spec_id) =
                (entry.snapshot_id.or(manifest.added_snapshot_id), manifest.partition_spec_id);
            if entry.status != DELETED && entry.data_file.first_row_id.is_none() {
                entry.data_file.first_row_id = next_row_id;
                next_row_id = next_row_id.map(|id| id.saturating_add(entry.data_file.record_count));
            }
        }
        Ok(entries)
    }

    pub async fn entries_of(&self, manifests: &[Manifest]) -> Result<Vec<Entry>> {
        let reads: Vec<_> = manifests.iter().map(|manifest| self.entries(manifest)).collect();
        stream::iter(reads).buffered(AT_ONCE).try_concat().await
    }

    pub async fn live_entries(&self, snapshot: Option<&Snapshot>) -> Result<Vec<Entry>> {
        let mut entries = self.entries_of(&self.manifests(snapshot).await?).await?;
        entries.retain(|entry| entry.status != DELETED);
        Ok(entries)
    }

    pub fn object(&self, file: &ContentFile, modified_ms: i64) -> Result<Object> {
        let modified = chrono::DateTime::from_timestamp_millis(modified_ms).unwrap_or_default();
        Ok(Object {
            location: self.locate(&file.file_path)?,
            link_target: None,
            size: file.file_size_in_bytes as u64,
            modified,
            etag: None,
        })
    }

    /// The file without its deletes.
    pub fn source_file(&self, entry: &Entry) -> Result<SourceFile> {
        let file = &entry.data_file;
        if !file.file_format.eq_ignore_ascii_case("parquet") {
            return Err(Error::unsupported(format!(
                "The {} file {} of an Iceberg table",
                file.file_format, file.file_path
            )));
        }
        let added = entry.snapshot_id.and_then(|id| self.metadata.snapshot(id)).or(self.metadata.snapshots.first());
        let fallback =
            |member: &Member| self.fallback(entry, member).transpose().map(|value| Ok((member.name.clone(), value?)));
        let fallbacks = self.structure.schema.fields.iter().filter_map(fallback).collect::<Result<_>>()?;
        let rows = u64::try_from(file.record_count).ok();
        Ok(SourceFile {
            rows,
            fallbacks,
            lineage: entry.lineage(),
            ..self.object(file, added.map_or(0, |snapshot| snapshot.timestamp_ms))?.into()
        })
    }

    /// The value that the file's partition gives a column, if it does.
    pub fn identity_value(&self, entry: &Entry, member: &Member) -> Option<datafusion::common::ScalarValue> {
        let fields = &self.metadata.spec(entry.spec_id)?.fields;
        let position =
            fields.iter().position(|field| field.source_id == member.id && field.transform == Transform::Identity)?;
        entry.data_file.partition.at(position)?.value(&member.data_type().ok()?)
    }

    /// A column's value in a file that lacks it, unless that is NULL.
    fn fallback(&self, entry: &Entry, member: &Member) -> Result<Option<ArrayRef>> {
        if let Some(value) = self.identity_value(entry, member) {
            return Ok(Some(value.to_array()?));
        }
        let Some(default) = &member.initial_default else { return Ok(None) };
        let data_type = member.data_type()?;
        if data_type.is_nested() || data_type.is_binary() {
            return Err(Error::unsupported(format!("The default value of the Iceberg column `{}`", member.name)));
        }
        let text: ArrayRef =
            Arc::new(StringArray::from(vec![default.as_str().map_or_else(|| default.to_string(), str::to_owned)]));
        Conversion { fit: Fit::Exact, fields: FieldMatch::Name, rules: &TextRules::default() }
            .apply(&text, &data_type)
            .map(Some)
    }
}

#[async_trait]
impl FileIndex for IcebergTable {
    fn table_version(&self) -> Option<TableVersion<'_>> {
        Some(TableVersion { folder: self.folder(), version: self.version(), is_latest: self.is_latest })
    }

    async fn files(&self, filters: &FileFilters) -> Result<Vec<SourceFile>> {
        let (mut data, deletes): (Vec<_>, Vec<_>) = self
            .live_entries(self.snapshot.as_ref())
            .await?
            .into_iter()
            .partition(|entry| entry.data_file.content == DATA);
        data.sort_by(|a, b| {
            (a.sequence_number, &a.data_file.file_path).cmp(&(b.sequence_number, &b.data_file.file_path))
        });
        let deletes = Deletes::new(self, deletes);
        let with_deletes = |entry: &Entry| {
            let file = self.source_file(entry)?;
            let is_bounded = data.len() <= SourceFile::MOST_WITH_BOUNDS;
            let bounds = if is_bounded { prune::ranges(self, &entry.data_file) } else { Vec::new() };
            Ok(SourceFile { deleted_rows: deletes.of(entry, &file), bounds, ..file })
        };
        prune::kept(self, filters, &data).map(with_deletes).collect()
    }
}
