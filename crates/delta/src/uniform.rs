//! Tables whose files Iceberg's readers can read too.

use std::collections::BTreeMap;

use delta_kernel::schema::{DataType, MetadataValue, StructField};
use serde_json::{Value, json};

use crate::row_tracking;
use crate::schema::{self, PHYSICAL_NAME};
use crate::state::{MAPPING_MODE, State};

pub(crate) const VERSION_2: &str = "delta.enableIcebergCompatV2";
pub(crate) const VERSION_3: &str = "delta.enableIcebergCompatV3";
pub(crate) const FORMATS: &str = "delta.universalFormat.enabledFormats";
/// Where a field has the ids of its arrays' elements and its maps' keys and values: as Delta's own engine spells it,
/// and as the protocol does.
const NESTED_IDS: [&str; 2] = ["delta.columnMapping.nested.ids", "parquet.field.nested.ids"];

impl State {
    pub fn is_iceberg_compatible(&self) -> bool {
        self.is_on(VERSION_2) || self.is_on(VERSION_3)
    }
}

/// Adds the properties that a new table needs in order to be compatible, if it asks to be.
pub(crate) fn add_requirements(properties: &mut BTreeMap<String, String>) {
    let is_on = |key: &str| properties.get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let needs = [
        (is_on(VERSION_2) || is_on(VERSION_3), MAPPING_MODE, "name"),
        (is_on(VERSION_3), row_tracking::IS_ENABLED, "true"),
    ];
    for (_, key, value) in needs.into_iter().filter(|(is_needed, ..)| *is_needed) {
        properties.entry(key.to_owned()).or_insert_with(|| value.to_owned());
    }
}

/// By their paths, such as `<physical name>.element`.
pub(crate) fn nested_ids(field: &StructField) -> Value {
    json!(NESTED_IDS.iter().find_map(|key| field.metadata.get(*key)))
}

/// Gives ids to the parts of a field's arrays and maps, unless they have some.
pub(crate) fn assign_nested_ids(field: &mut StructField, last_id: &mut i64) {
    if !nested_ids(field).is_null() {
        return;
    }
    let mut ids = serde_json::Map::new();
    let mut pending = vec![(schema::text(field, PHYSICAL_NAME).unwrap_or_default(), &field.data_type)];
    while let Some((path, data_type)) = pending.pop() {
        let parts = match data_type {
            DataType::Array(array) => vec![("element", &array.element_type)],
            DataType::Map(map) => vec![("key", &map.key_type), ("value", &map.value_type)],
            _ => Vec::new(),
        };
        for (name, part) in parts {
            *last_id += 1;
            ids.insert(format!("{path}.{name}"), json!(last_id));
            pending.push((format!("{path}.{name}"), part));
        }
    }
    if !ids.is_empty() {
        field.metadata.insert(NESTED_IDS[0].to_owned(), MetadataValue::Other(ids.into()));
    }
}
