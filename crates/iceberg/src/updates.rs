//! Applies the REST protocol's updates to a metadata file, as a catalog would. Keys that it does not know stay.

use serde_json::{Map, Value, json};

use crate::metadata::{BEFORE_PARTITION_IDS, MAIN};
use crate::old_metadata::CUTS_DOWN;

/// What a new table's updates start from.
pub(crate) fn blank() -> Value {
    json!({ "last-sequence-number": 0, "last-partition-id": BEFORE_PARTITION_IDS, "properties": { CUTS_DOWN: "true" } })
}

pub(crate) fn apply(metadata: &mut Value, updates: &[Value]) {
    for update in updates {
        let set = |metadata: &mut Value, key: &str, from: &str| metadata[key] = update[from].clone();
        match update["action"].as_str().unwrap_or_default() {
            "assign-uuid" => set(metadata, "table-uuid", "uuid"),
            "set-location" => set(metadata, "location", "location"),
            "upgrade-format-version" => set(metadata, "format-version", "format-version"),
            "add-schema" => {
                list(metadata, "schemas", |schemas| schemas.push(update["schema"].clone()));
                set(metadata, "last-column-id", "last-column-id");
            }
            "set-current-schema" => set(metadata, "current-schema-id", "schema-id"),
            "add-spec" => {
                let ids =
                    update["spec"]["fields"].as_array().into_iter().flatten().map(|field| field["field-id"].as_i64());
                metadata["last-partition-id"] = json!(ids.fold(metadata["last-partition-id"].as_i64(), Option::max));
                list(metadata, "partition-specs", |specs| specs.push(update["spec"].clone()));
            }
            "set-default-spec" => set(metadata, "default-spec-id", "spec-id"),
            "add-sort-order" => list(metadata, "sort-orders", |orders| orders.push(update["sort-order"].clone())),
            "set-default-sort-order" => set(metadata, "default-sort-order-id", "sort-order-id"),
            "set-properties" => {
                properties(metadata, |all| all.extend(update["updates"].as_object().cloned().unwrap_or_default()))
            }
            "remove-properties" => {
                properties(metadata, |all| all.retain(|key, _| !lists(&update["removals"], &json!(key))))
            }
            "add-snapshot" => add_snapshot(metadata, &update["snapshot"]),
            "set-snapshot-ref" => {
                set(metadata, "current-snapshot-id", "snapshot-id");
                (metadata["refs"][MAIN]["snapshot-id"], metadata["refs"][MAIN]["type"]) =
                    (update["snapshot-id"].clone(), json!("branch"));
                let entry =
                    json!({ "snapshot-id": update["snapshot-id"], "timestamp-ms": metadata["last-updated-ms"] });
                list(metadata, "snapshot-log", |log| log.push(entry));
            }
            "remove-snapshots" => {
                // A time within a gap would find the snapshot before it, so all before an expired one goes too.
                list(metadata, "snapshot-log", |log| {
                    let last = log.iter().rposition(|entry| lists(&update["snapshot-ids"], &entry["snapshot-id"]));
                    log.drain(..last.map_or(0, |last| last + 1));
                });
                for key in ["snapshots", "statistics", "partition-statistics"] {
                    list(metadata, key, |items| {
                        items.retain(|item| !lists(&update["snapshot-ids"], &item["snapshot-id"]))
                    });
                }
            }
            _ => {}
        }
    }
}

fn add_snapshot(metadata: &mut Value, snapshot: &Value) {
    (metadata["last-sequence-number"], metadata["last-updated-ms"]) =
        (snapshot["sequence-number"].clone(), snapshot["timestamp-ms"].clone());
    if let (Some(first), Some(added)) = (snapshot["first-row-id"].as_i64(), snapshot["added-rows"].as_i64()) {
        metadata["next-row-id"] = json!(first + added);
    }
    list(metadata, "snapshots", |snapshots| snapshots.push(snapshot.clone()));
}

fn lists(list: &Value, item: &Value) -> bool {
    list.as_array().is_some_and(|items| items.contains(item))
}

fn list(metadata: &mut Value, key: &str, change: impl FnOnce(&mut Vec<Value>)) {
    let mut items = if let Value::Array(items) = metadata[key].take() { items } else { Vec::new() };
    change(&mut items);
    metadata[key] = items.into();
}

fn properties(metadata: &mut Value, change: impl FnOnce(&mut Map<String, Value>)) {
    let mut all = metadata["properties"].as_object().cloned().unwrap_or_default();
    change(&mut all);
    metadata["properties"] = all.into();
}
