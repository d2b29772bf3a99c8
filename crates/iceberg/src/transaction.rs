//! Starts a change, and words its commit.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use inlet_error::{Error, Result};
use inlet_table::{
    Attempt, Change, ChangedFile, Codec, Commit, Definition, DeletionVector, Encodings, Layout, NextVersion,
    PartitionField, Removal, Table, TableLocation, Transaction, Written, conflict, dropped,
};
use serde_json::{Value, json};

use crate::history::{self, OPERATION};
use crate::metadata::{FOLLOWS, MAIN, Metadata, Snapshot, SpecField};
use crate::old_metadata::CUTS_DOWN;
use crate::operations::{Origin, Request, ledger_folder};
use crate::schema::{self, Use};
use crate::snapshot::SnapshotWriter;
use crate::structure::{CODEC, POINTER, Structure};
use crate::table::IcebergTable;
use crate::vectors;

/// The id of the sort order that has no fields.
const UNSORTED: i64 = 0;
/// Only by their paths can the files that we have clustered be told.
pub(crate) const CLUSTERED_PREFIX: &str = "data/clustered-";

pub(crate) struct IcebergTransaction {
    pub table_location: TableLocation,
    /// The version that the commit follows. A new table has none.
    pub base: Option<IcebergTable>,
    /// The table's folder, as its metadata spells it.
    pub location: String,
    /// The snapshot whose files the table goes back to.
    pub restores: Option<Snapshot>,
    table_id: String,
    structure: Structure,
    layout: Layout,
    rearranges: bool,
    expires: HashSet<i64>,
}

impl IcebergTransaction {
    fn new(
        table_location: &TableLocation,
        base: Option<IcebergTable>,
        location: &str,
        structure: Structure,
    ) -> Result<Self> {
        let structure = structure.with_free_partition_names();
        let partition = |field: &SpecField| {
            let source = structure.schema.fields.iter().position(|member| member.id == field.source_id);
            let result =
                source.and_then(|at| field.transform.result_type(&structure.schema.fields[at].data_type().ok()?));
            let refused =
                || Error::unsupported(format!("Writing an Iceberg table with the partition field `{}`", field.name));
            let (source, result) = source.zip(result).ok_or_else(refused)?;
            let transform = field.transform.clone();
            Ok(PartitionField {
                name: field.name.clone(),
                source,
                rule: json!({ crate::RULE: [transform, result] }),
                derive: transform.derivation(result),
            })
        };
        let size =
            structure.properties.get("write.target-file-size-bytes").and_then(|size| inlet_values::parse_size(size));
        // Spark clusters of any age may read a table that a catalog serves or that another engine has had a hand in.
        let is_ours_alone = table_location.committer.is_none()
            && base.as_ref().is_none_or(|base| {
                !base.metadata.snapshots.is_empty() && base.metadata.snapshots.iter().all(crate::history::is_ours)
            });
        let columns = structure.schema.fields.iter().map(|member| member.field(Use::Writing).map(Arc::new));
        let lineage = structure.lineage_fields().into_iter().flatten().map(Ok);
        let columns = columns.chain(lineage).map(|field| field.map(Some)).collect::<Result<_>>()?;
        let layout = Layout {
            prefix: "data/".to_owned(),
            partitions: structure.spec.fields.iter().map(partition).collect::<Result<_>>()?,
            target_file_size: size.unwrap_or(Layout::USUAL_FILE_SIZE),
            encodings: if is_ours_alone { Encodings::All } else { Encodings::Basic }
                .unless_set_in(&structure.properties)?,
            codec: structure.properties.get(CODEC).and_then(|name| Codec::named(name)),
            ..Layout::new(table_location.store.clone(), table_location.folder.clone(), columns)
        };
        let staged =
            table_location.iceberg_committer().and_then(|committer| committer.staged()?["table-uuid"].as_str());
        let table_id = base.as_ref().map(IcebergTable::id).or(staged);
        let table_id = table_id.map_or_else(|| uuid::Uuid::new_v4().to_string(), str::to_owned);
        let location = location.trim_end_matches('/').to_owned();
        Ok(Self {
            table_location: table_location.clone(),
            base,
            location,
            restores: None,
            table_id,
            structure,
            layout,
            rearranges: false,
            expires: HashSet::new(),
        })
    }

    pub fn create(table_location: &TableLocation, definition: &Definition) -> Result<Self> {
        let own = format!("{}{}", if table_location.folder.is_local() { "file://" } else { "" }, table_location.folder);
        let staged = table_location.iceberg_committer().and_then(|committer| committer.staged());
        let mut structure = Structure::default().replaced(definition)?;
        for (key, value) in staged.and_then(|staged| staged["properties"].as_object()).into_iter().flatten() {
            structure.properties.entry(key.clone()).or_insert(value.as_str().unwrap_or_default().to_owned());
        }
        structure.properties.remove(crate::structure::FORMAT_VERSION);
        Self::new(
            table_location,
            None,
            staged.and_then(|staged| staged["location"].as_str()).unwrap_or(&own),
            structure,
        )
    }

    pub fn begin(base: &IcebergTable, change: &Change) -> Result<Self> {
        if let Origin::Foreign(file) = &base.loaded.origin {
            return Err(Error::unsupported(format!("Writing the table of {file} past its catalog")));
        }
        let old = base.structure.as_ref();
        let mut restores = None;
        let structure = match change {
            Change::Write { widen, .. } => old.widened(widen)?,
            Change::Replace(definition) => old.replaced(definition)?,
            Change::Alter { definition, origins } => old.altered(definition, origins)?,
            Change::Cluster(definition) => {
                old.altered(definition, &(0..definition.columns.len()).map(Some).collect::<Vec<_>>())?
            }
            Change::Restore(version) => {
                let mut earlier = base.earlier(*version)?;
                earlier.structure =
                    Arc::new(Structure { spec: earlier.spec_in_use(), ..earlier.structure.as_ref().clone() });
                restores = earlier.snapshot;
                let counts = base
                    .definition()
                    .columns
                    .iter()
                    .filter_map(|column| Some((column.name.clone(), column.identity?.last?)));
                earlier.structure.counted(&counts.collect())?
            }
            Change::Compact { .. } | Change::Expire(_) => old.clone(),
        };
        if structure.format_version == 1 {
            return Err(Error::unsupported(
                "Writing Iceberg's format version 1, before SET TBLPROPERTIES ('format-version' = '2'),",
            ));
        }
        let expires =
            if let Change::Expire(before) = change { base.expired(before.div_euclid(1000))? } else { HashSet::new() };
        let rearranges = matches!(change, Change::Compact { .. });
        let mut transaction = Self::new(&base.table_location, Some(base.clone()), &base.metadata.location, structure)?;
        if matches!(change, Change::Compact { clusters: true }) {
            CLUSTERED_PREFIX.clone_into(&mut transaction.layout.prefix);
        }
        Ok(Self { restores, rearranges, expires, ..transaction })
    }

    /// Settles the ids of the structure's schema and spec, and gives the updates that make them the table's.
    fn restructure(&self, old: &Metadata, structure: &mut Structure) -> Vec<Value> {
        let mut updates = Vec::new();
        if self.base.is_none() {
            updates.push(json!({ "action": "assign-uuid", "uuid": self.table_id }));
        }
        updates.extend(
            (structure.format_version > old.format_version)
                .then(|| json!({ "action": "upgrade-format-version", "format-version": structure.format_version })),
        );
        let known = old.schemas.iter().find(|known| {
            (&known.fields, &known.identifier_field_ids)
                == (&structure.schema.fields, &structure.schema.identifier_field_ids)
        });
        structure.schema.schema_id = known.map_or_else(
            || old.schemas.iter().map(|known| known.schema_id + 1).max().unwrap_or(0),
            |known| known.schema_id,
        );
        updates.extend(known.is_none().then(
            || json!({ "action": "add-schema", "schema": structure.schema, "last-column-id": structure.last_column_id }),
        ));
        if known.is_none() || structure.schema.schema_id != old.current_schema_id {
            updates.push(json!({ "action": "set-current-schema", "schema-id": structure.schema.schema_id }));
        }
        let known = old.partition_specs.iter().find(|known| known.fields == structure.spec.fields);
        structure.spec.spec_id = known.map_or_else(
            || old.partition_specs.iter().map(|known| known.spec_id + 1).max().unwrap_or(0),
            |known| known.spec_id,
        );
        updates.extend(known.is_none().then(|| json!({ "action": "add-spec", "spec": structure.spec })));
        if known.is_none() || structure.spec.spec_id != old.default_spec_id {
            updates.push(json!({ "action": "set-default-spec", "spec-id": structure.spec.spec_id }));
        }
        if self.base.is_none() || is_sorted_by_missing_column(old, structure) {
            if !old.sort_orders.iter().any(|order| order["order-id"] == UNSORTED) {
                updates
                    .push(json!({ "action": "add-sort-order", "sort-order": { "order-id": UNSORTED, "fields": [] } }));
            }
            updates.push(json!({ "action": "set-default-sort-order", "sort-order-id": UNSORTED }));
        }
        if self.base.is_none() {
            updates.push(json!({ "action": "set-location", "location": self.location }));
        }
        updates
    }

    /// A property has no compare-and-swap, so the snapshot that it was read with is asserted instead.
    fn requirements(&self) -> Vec<Value> {
        let Some(IcebergTable { metadata, .. }) = &self.base else { return vec![json!({ "type": "assert-create" })] };
        vec![
            json!({ "type": "assert-table-uuid", "uuid": metadata.table_uuid }),
            json!({ "type": "assert-ref-snapshot-id", "ref": MAIN, "snapshot-id": metadata.current_snapshot_id }),
            json!({ "type": "assert-current-schema-id", "current-schema-id": metadata.current_schema_id }),
            json!({ "type": "assert-last-assigned-field-id", "last-assigned-field-id": metadata.last_column_id }),
            json!({ "type": "assert-default-spec-id", "default-spec-id": metadata.default_spec_id }),
        ]
    }

    fn operation(&self, written: &Written, removed_files: usize) -> &'static str {
        match (removed_files + written.vectors.len(), written.files.len()) {
            _ if self.rearranges => "replace",
            _ if self.restores.is_some() => "overwrite",
            (0, _) => "append",
            (_, 0) => "delete",
            _ => "overwrite",
        }
    }
}

/// Iceberg's Java library cannot load such a table.
fn is_sorted_by_missing_column(old: &Metadata, structure: &Structure) -> bool {
    let order = old.sort_orders.iter().find(|order| order["order-id"] == old.default_sort_order_id);
    let fields = order.and_then(|order| order["fields"].as_array()).into_iter().flatten();
    let mut sources = fields.filter_map(|field| i32::try_from(field["source-id"].as_i64()?).ok());
    sources.any(|id| schema::find(&structure.schema.fields, id).is_none())
}

#[async_trait]
impl Transaction for IcebergTransaction {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn next_version(&self) -> Result<NextVersion> {
        Ok(NextVersion {
            table_id: self.table_id.clone(),
            version: self.base.as_ref().map_or(0, Table::next_version),
            ledger_folder: ledger_folder(&self.table_location.folder)?,
        })
    }

    fn takes_vectors(&self, operation: &str) -> bool {
        self.structure.merges_on_read(operation)
    }

    async fn store_vectors(&self, files: &[ChangedFile]) -> Result<Vec<DeletionVector>> {
        let base = self.base.as_ref().ok_or_else(|| Error::internal("deleted rows in a new table"))?;
        vectors::store(base, &self.layout, files, self.structure.format_version >= 3).await
    }

    async fn commit(&self, written: &Written, commit: &Commit) -> Result<Attempt> {
        if let Some(base) = &self.base
            && !base.loaded.is_on_record(&self.table_location).await?
        {
            return Ok(if base.loaded.is_behind(&self.table_location, 0).await? {
                Attempt::Conflict
            } else {
                Attempt::Dropped
            });
        }
        let old = self.base.as_ref().map(|base| Arc::clone(&base.metadata)).unwrap_or_default();
        let mut structure = self.structure.counted(&written.last_identities)?;
        let mut updates = self.restructure(&old, &mut structure);
        let mut pointers: BTreeMap<_, _> =
            old.properties.clone().into_iter().filter(|(key, _)| key.starts_with(POINTER)).collect();
        pointers.extend(commit.pointers.iter().map(|(name, number)| (format!("{POINTER}{name}"), number.to_string())));
        let changed: BTreeMap<_, _> = structure
            .properties
            .iter()
            .chain(&pointers)
            .filter(|(key, value)| old.properties.get(*key) != Some(value))
            .collect();
        let removed: Vec<_> = old
            .properties
            .keys()
            .filter(|key| !structure.properties.contains_key(*key) && !pointers.contains_key(*key) && *key != CUTS_DOWN)
            .collect();
        updates.extend((!changed.is_empty()).then(|| json!({ "action": "set-properties", "updates": changed })));
        updates.extend((!removed.is_empty()).then(|| json!({ "action": "remove-properties", "removals": removed })));

        // As after a rollback, the snapshots that deleted the restored files are no ancestors. When an ancestor
        // expires, Iceberg's Java library deletes the files that it deleted.
        let restored = self.restores.as_ref().map(|earlier| earlier.snapshot_id);
        pointers.extend(restored.and(old.current_snapshot_id).map(|id| (FOLLOWS.to_owned(), id.to_string())));
        let snapshot = Snapshot {
            // Numbers that are small could be taken for versions.
            snapshot_id: rand::random_range(1 << 40..=i64::MAX),
            parent_snapshot_id: restored.or(old.current_snapshot_id),
            sequence_number: old.last_sequence_number + 1,
            timestamp_ms: old
                .snapshots
                .iter()
                .map(|earlier| earlier.timestamp_ms)
                .fold(chrono::Utc::now().timestamp_millis(), i64::max),
            schema_id: Some(structure.schema.schema_id),
            summary: pointers,
            ..Snapshot::default()
        };
        let mut writer = SnapshotWriter {
            transaction: self,
            structure: &structure,
            snapshot,
            files: Vec::new(),
            counts: Default::default(),
        };
        writer.write(written, if self.restores.is_some() { &Removal::Nothing } else { &commit.removal }).await?;
        let removed_files = writer.removed_files();
        let SnapshotWriter { mut snapshot, files, .. } = writer;
        snapshot.summary.extend(history::summary(commit, &commit.all_metrics(written, removed_files), &structure));
        snapshot.summary.insert(OPERATION.to_owned(), self.operation(written, removed_files).to_owned());
        updates.push(json!({ "action": "add-snapshot", "snapshot": snapshot }));
        let mut main = old.refs.get(MAIN).cloned().unwrap_or(json!({ "type": "branch" }));
        (main["action"], main["ref-name"], main["snapshot-id"]) =
            (json!("set-snapshot-ref"), json!(MAIN), json!(snapshot.snapshot_id));
        updates.push(main);
        updates.extend(
            (!self.expires.is_empty()).then(|| json!({ "action": "remove-snapshots", "snapshot-ids": self.expires })),
        );

        let base = self.base.as_ref().map(|base| base.loaded.as_ref());
        let attempt = Request {
            table_location: &self.table_location,
            base,
            requirements: self.requirements(),
            updates,
            snapshot_id: snapshot.snapshot_id,
        }
        .send()
        .await?;
        for file in files.iter().filter(|_| !matches!(attempt, Attempt::Committed(_))) {
            // One that stays is only garbage.
            let _ = self.table_location.store.delete(file).await;
        }
        Ok(attempt)
    }

    async fn catch_up(&mut self) -> Result<Arc<dyn Table>> {
        let Some(base) = &mut self.base else { return Err(conflict(&self.table_location.folder, "created")) };
        let latest = IcebergTable::open(&self.table_location).await?.filter(|latest| latest.id() == base.id());
        let latest = latest.ok_or_else(|| dropped(&self.table_location.folder))?;
        if latest.structure != base.structure || latest.loaded.json == base.loaded.json {
            return Err(conflict(&self.table_location.folder, "changed the definition of"));
        }
        *base = latest.clone();
        Ok(Arc::new(latest))
    }
}
