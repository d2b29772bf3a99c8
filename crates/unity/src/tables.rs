//! Finds, stages and registers tables.

use std::sync::Arc;

use inlet_catalog::{Catalog, Relation, TableEntry, TableName};
use inlet_error::{Error, Result};
use serde_json::{Value, json};

use crate::api::{Purpose, classic, text};
use crate::credentials::{Credentials, Scope};
use crate::managed::Managed;
use crate::{UnityCatalog, columns};

pub(crate) const TO_SEE: &str = "USE CATALOG, USE SCHEMA and SELECT";
pub(crate) const TO_CREATE: &str = "CREATE TABLE, EXTERNAL USE SCHEMA, and external data access on the metastore";

/// A local path as the server spells it.
pub(crate) fn url(location: &str) -> String {
    if location.starts_with('/') { format!("file://{location}") } else { location.to_owned() }
}

impl UnityCatalog {
    pub fn entry(&self, location: &str, is_managed: bool, scope: Scope) -> TableEntry {
        let credentials = Credentials { api: self.api.clone(), scope, location: location.to_owned() };
        TableEntry { vendor: Some(Arc::new(credentials)), ..TableEntry::new("delta", location, is_managed) }
    }

    pub async fn find_table(&self, name: &TableName) -> Result<Option<Relation>> {
        let purpose = Purpose(format!("read the table {name}"), TO_SEE);
        let Some(table) =
            self.api.find(&classic("tables").and([&*self.api.full_name(&name.parts())]), &purpose).await?
        else {
            return Ok(None);
        };
        let [kind, format, securable] =
            ["table_type", "data_source_format", "securable_kind"].map(|key| text(&table[key]).unwrap_or_default());
        if format == "ICEBERG" || securable.contains("ICEBERG_MANAGED") {
            return self.iceberg.relation(name).await;
        }
        let location = text(&table["storage_location"])
            .filter(|_| format == "DELTA" && ["MANAGED", "EXTERNAL"].contains(&kind.as_str()));
        let location = location.ok_or_else(|| {
            Error::unsupported(format!("{name}, which is a {kind} {format} object of Unity Catalog,"))
        })?;
        let has_catalog_commits = table["properties"]["delta.feature.catalogManaged"] == "supported";
        if kind == "MANAGED" || has_catalog_commits {
            let reply = self.api.client.send(&self.api.delta_table(name)).await?;
            if !reply.body["latest-table-version"].is_null() {
                let committer = Managed { api: self.api.clone(), name: name.clone(), staged: None };
                let entry = self.entry(&location, kind == "MANAGED", Scope::Managed(name.clone()));
                let read_only = reply.body["uniform"]
                    .is_object()
                    .then_some("it is a UniForm table, and the catalog demands Iceberg metadata with each commit");
                return Ok(Some(Relation::Table(TableEntry {
                    committer: Some(Arc::new(committer)),
                    read_only,
                    ..entry
                })));
            } else if !(reply.is_success() || matches!(reply.status, 400 | 404 | 501)) {
                return Err(purpose.failure(&reply));
            } else if has_catalog_commits {
                return Err(Error::unsupported(format!(
                    "The catalog-managed table {name} on a server without the Delta API"
                )));
            }
        }
        Ok(Some(Relation::Table(TableEntry {
            read_only: (kind == "MANAGED")
                .then_some("outside clients may write a managed table only if it has catalog commits"),
            declared: columns::declared(&table),
            ..self.entry(&location, kind == "MANAGED", Scope::Table(text(&table["table_id"]).unwrap_or_default()))
        })))
    }

    pub async fn stage_delta(&self, name: &TableName, location: Option<&str>, outline: &Value) -> Result<TableEntry> {
        let has_key = |object: &Value, start: &str| {
            object.as_object().is_some_and(|members| members.keys().any(|key| key.starts_with(start)))
        };
        let is_computed = |field: &Value| {
            ["delta.generationExpression", "delta.identity.", "CURRENT_DEFAULT"]
                .iter()
                .any(|key| has_key(&field["metadata"], key))
        };
        if columns::fields(outline).any(is_computed) || has_key(&outline["configuration"], "delta.constraints.") {
            let message = "Unity Catalog lets no outside client create a table with generated, identity or default columns, or constraints.";
            return Err(Error::request("UNSUPPORTED_FEATURE", message));
        }
        if let Some(location) = location {
            return Ok(self.entry(&url(location), false, Scope::NewTable));
        }
        let call = self.api.delta_schema(name).and(["staging-tables"]).post(json!({ "name": name.table }));
        let staged = match self.api.client.send(&call).await? {
            reply if reply.is_success() => reply.body,
            reply if reply.status == 409 => return Err(name.taken_meanwhile()),
            reply => return Err(Purpose(format!("create the managed table {name}"), TO_CREATE).failure(&reply)),
        };
        let [id, location] = ["table-id", "location"].map(|key| text(&staged[key]));
        let (id, location) = id
            .zip(location)
            .ok_or_else(|| Error::request("REQUEST_REFUSED", format!("The catalog gave no place for {name}.")))?;
        let committer = Managed { api: self.api.clone(), name: name.clone(), staged: Some(staged) };
        Ok(TableEntry { committer: Some(Arc::new(committer)), ..self.entry(&location, true, Scope::Staged(id)) })
    }

    pub async fn register_external(&self, name: &TableName, entry: &TableEntry, outline: &Value) -> Result<bool> {
        let mut request = json!({
            "name": name.table,
            "catalog_name": self.api.catalog,
            "schema_name": name.schema,
            "table_type": "EXTERNAL",
            "data_source_format": "DELTA",
            "storage_location": entry.location,
            "columns": columns::of_outline(outline),
            "properties": outline["configuration"],
        });
        text(&outline["description"]).into_iter().for_each(|comment| request["comment"] = json!(comment));
        let grants = "CREATE TABLE, CREATE EXTERNAL TABLE, EXTERNAL USE SCHEMA and EXTERNAL USE LOCATION";
        self.api.create(&classic("tables").post(request), &Purpose(format!("register the table {name}"), grants)).await
    }
}
