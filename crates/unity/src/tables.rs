//! Finds, stages and registers tables.

use std::sync::Arc;

use inlet_catalog::{Catalog, Committer, Relation, Securable, StagedDeltaTable, TableEntry, TableName};
use inlet_error::{Error, Result};
use inlet_storage::Location;
use serde_json::{Value, json};

use crate::api::{Purpose, classic, text};
use crate::credentials::{Credentials, Scope};
use crate::managed::{Managed, staged_table};
use crate::{UnityCatalog, columns};

pub(crate) const TO_CREATE: &str = "CREATE TABLE, EXTERNAL USE SCHEMA, and external data access on the metastore";

pub(crate) fn to_see(name: &TableName) -> Purpose {
    Purpose(format!("read the table {name}"), "USE CATALOG, USE SCHEMA and SELECT")
}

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
        let Some(table) =
            self.api.find(&classic("tables").and([&*self.api.full_name(&name.parts())]), &to_see(name)).await?
        else {
            return Ok(None);
        };
        let [kind, format, securable] =
            ["table_type", "data_source_format", "securable_kind"].map(|key| text(&table[key]).unwrap_or_default());
        let has_mask =
            table["columns"].as_array().is_some_and(|all| all.iter().any(|column| column["mask"].is_object()));
        let entry = match (kind.as_str(), format.as_str(), text(&table["storage_location"])) {
            _ if has_mask || table["row_filter"].is_object() => {
                return Err(Error::unsupported(format!(
                    "{name}, whose row filter or column mask only Databricks can apply,"
                )));
            }
            ("VIEW", ..) => return self.view(name, &table).map(Relation::View).map(Some),
            _ if format == "ICEBERG" || securable.contains("ICEBERG_MANAGED") => {
                return self.iceberg.relation(name).await;
            }
            ("MANAGED" | "EXTERNAL", "DELTA", Some(location)) => self.delta_table(name, &table, &location).await?,
            ("STREAMING_TABLE" | "MATERIALIZED_VIEW", "DELTA" | "", _) => self.pipeline_dataset(name, &table).await?,
            _ => {
                return Err(Error::unsupported(format!("{name}, which is a {kind} {format} object of Unity Catalog,")));
            }
        };
        Ok(Some(Relation::Table(entry)))
    }

    async fn delta_table(&self, name: &TableName, table: &Value, location: &str) -> Result<TableEntry> {
        let is_managed = table["table_type"] != "EXTERNAL";
        let has_catalog_commits = table["properties"]["delta.feature.catalogManaged"] == "supported";
        if is_managed || has_catalog_commits {
            let loaded = self.by_delta_api(name).await?;
            if !loaded["latest-table-version"].is_null() {
                return Ok(self.with_catalog_commits(name, &loaded, location, is_managed));
            } else if has_catalog_commits {
                return Err(Error::unsupported(format!(
                    "The catalog-managed table {name} on a server without the Delta API"
                )));
            }
        }
        Ok(TableEntry {
            read_only: is_managed.then_some("outside clients may write a managed table only if it has catalog commits"),
            declared: columns::declared(table),
            ..self.entry(location, is_managed, Scope::Table(text(&table["table_id"]).unwrap_or_default()))
        })
    }

    /// A streaming table or materialized view. One that is open to outside clients has a Delta log, perhaps in a folder
    /// of its own.
    async fn pipeline_dataset(&self, name: &TableName, table: &Value) -> Result<TableEntry> {
        let loaded = self.by_delta_api(name).await?;
        let entry = match (text(&loaded["metadata"]["location"]), text(&table["storage_location"])) {
            (Some(location), _) if loaded["latest-table-version"].is_null() => {
                self.entry(&location, true, Scope::Managed(name.clone()))
            }
            (Some(location), _) => self.with_catalog_commits(name, &loaded, &location, true),
            (None, Some(location)) => self.delta_table(name, table, &location).await?,
            (None, None) => {
                let message =
                    format!("The catalog gives no files for {name}. Enable external access for its pipeline.");
                return Err(Error::request("UNSUPPORTED_FEATURE", message));
            }
        };
        Ok(TableEntry { read_only: Some("only its pipeline on Databricks writes it"), ..entry })
    }

    /// What the Delta API says of a table, or null if it does not serve it.
    async fn by_delta_api(&self, name: &TableName) -> Result<Value> {
        match self.api.client.send(&self.api.delta_table(name)).await? {
            reply if reply.is_success() || matches!(reply.status, 400 | 404 | 501) => Ok(reply.body),
            reply => Err(to_see(name).failure(&reply)),
        }
    }

    fn with_catalog_commits(&self, name: &TableName, loaded: &Value, location: &str, is_managed: bool) -> TableEntry {
        let is_uniform = loaded["uniform"].is_object();
        TableEntry {
            committer: Some(self.committer(name, None)),
            read_only: is_uniform
                .then_some("it is a UniForm table, and the catalog demands Iceberg metadata with each commit"),
            ..self.entry(location, is_managed, Scope::Managed(name.clone()))
        }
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
        let no_place = || Error::request("REQUEST_REFUSED", format!("The catalog gave no place for {name}."));
        let staged = staged_table(&staged).ok_or_else(no_place)?;
        let entry = self.entry(&staged.location, true, Scope::Staged(staged.table_id.clone()));
        Ok(TableEntry { committer: Some(self.committer(name, Some(staged))), ..entry })
    }

    fn committer(&self, name: &TableName, staged: Option<StagedDeltaTable>) -> Committer {
        Committer::Delta(Arc::new(Managed { api: self.api.clone(), name: name.clone(), staged }))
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
        let purpose = Purpose(format!("register the table {name}"), grants);
        let holder = async {
            let folder = |table: Value| Location::parse(table["storage_location"].as_str().unwrap_or_default()).ok();
            let found = self.find(Securable::Table(name.clone())).await?;
            Ok(found.map(|table| folder(table) == Location::parse(&entry.location).ok()))
        };
        self.api.create(&classic("tables").post(request), &purpose).await?.settled(holder).await
    }
}
