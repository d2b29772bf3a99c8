//! Where a Delta table's rows go.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use delta_kernel::schema::{DataType, PrimitiveType};
use inlet_error::{Error, Result};
use inlet_table::{Codec, Derive, Encodings, Layout, PartitionField, TableLocation};
use inlet_values::{parse_size, same_name};

use crate::schema::{self, Names};
use crate::state::State;

pub(crate) const CODEC: &str = "delta.parquet.compression.codec";
pub(crate) const PARQUET_VERSION: &str = "delta.parquet.format.version";
pub(crate) const STORES_PARTITIONS: &str = "delta.writePartitionColumnsToParquet";

const RULE: &str = "deltaColumn";

impl State {
    pub fn layout(&self, table_location: &TableLocation) -> Result<Layout> {
        let names = if self.names() == Names::Logical { Names::Logical } else { Names::PhysicalWithIds };
        let is_partition = |name: &str| self.partition_columns.iter().any(|partition| same_name(partition, name));
        // Iceberg's readers look for partition columns in the files too.
        let stores_partitions = self.is_iceberg_compatible()
            || self.protocol.has("materializePartitionColumns")
            || self.is_on(STORES_PARTITIONS);
        let is_stored = |name: &str| stores_partitions || !is_partition(name);
        let columns = self.fields.iter().map(|field| {
            // The protocol keeps a VOID column out of the files.
            let has_values = field.data_type != DataType::Primitive(PrimitiveType::Void);
            (has_values && is_stored(&field.name))
                .then(|| schema::arrow_field(field, names, true).map(Arc::new))
                .transpose()
        });
        let partition = |name: &String| {
            let source = self.fields.iter().position(|field| same_name(&field.name, name));
            let missing = || {
                Error::data(
                    "DELTA_LOG_UNREADABLE",
                    format!("{} is partitioned by `{name}`, which it lacks.", table_location.folder),
                )
            };

            Ok(PartitionField {
                name: self.stored_name(name),
                source: source.ok_or_else(missing)?,
                derive: value_of(name.clone()),
                rule: serde_json::json!({ RULE: name }),
            })
        };
        let size = self.configuration.get("delta.targetFileSize").and_then(|size| parse_size(size));
        let has_old_readers = self.is_iceberg_compatible()
            || self.configuration.get(PARQUET_VERSION).is_some_and(|version| version.starts_with("1."));
        let encodings = if has_old_readers { Encodings::Basic } else { Encodings::All };
        let lineage = self.lineage_fields().into_iter().flatten().map(|field| Ok(Some(field)));
        let columns = columns.chain(lineage).collect::<Result<_>>()?;
        Ok(Layout {
            partitions: self.partition_columns.iter().map(partition).collect::<Result<_>>()?,
            target_file_size: size.unwrap_or(Layout::USUAL_FILE_SIZE),
            encodings: encodings.unless_set_in(&self.configuration)?,
            codec: self.configuration.get(CODEC).and_then(|name| Codec::named(name)),
            ..Layout::new(table_location.store.clone(), table_location.folder.clone(), columns)
        })
    }
}

pub(crate) fn derivation(rule: &serde_json::Value) -> Option<Derive> {
    Some(value_of(rule.get(RULE)?.as_str()?.to_owned()))
}

fn value_of(column: String) -> Derive {
    Arc::new(move |values| not_empty(&column, values))
}

fn not_empty(column: &str, values: &ArrayRef) -> Result<ArrayRef> {
    let has_empty_string =
        values.as_string_opt::<i32>().is_some_and(|strings| strings.iter().flatten().any(str::is_empty));
    if has_empty_string
        || values.as_binary_opt::<i32>().is_some_and(|values| values.iter().flatten().any(<[u8]>::is_empty))
    {
        let message = format!(
            "The partition column `{column}` cannot hold an empty string, which would read back as NULL. Use nullif(value, '')."
        );
        return Err(Error::data("INVALID_PARTITION_VALUE", message));
    }
    Ok(Arc::clone(values))
}
