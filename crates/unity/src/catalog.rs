//! The catalog's names.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use inlet_catalog::{Catalog, Namespace, NamespaceEntry, Relation, Securable, TableEntry, TableName, VolumeEntry};
use inlet_error::{Error, Result};
use inlet_rest::{Call, Reply};
use inlet_storage::{Location, Vendor};
use serde_json::{Value, json};

use crate::UnityCatalog;
use crate::api::{Purpose, classic, text};
use crate::credentials::{Credentials, Scope};
use crate::tables::url;

const TO_USE: &str = "USE CATALOG and USE SCHEMA";
const TO_OWN: &str = "ownership or MANAGE";

impl UnityCatalog {
    fn call_for(&self, object: &Securable) -> Call {
        classic(&format!("{}s", object.kind())).and([&*self.api.full_name(&object.parts())])
    }

    pub async fn find(&self, object: Securable) -> Result<Option<Value>> {
        self.api.find(&self.call_for(&object), &Purpose(format!("read the {object}"), TO_USE)).await
    }

    async fn drop(&self, object: Securable, force: bool) -> Result<bool> {
        let call = self.call_for(&object).delete();
        let call = if force { call.with("force", "true") } else { call };
        match self.api.client.send(&call).await? {
            reply if reply.is_success() => Ok(true),
            Reply { status: 404, follows_lost_reply, .. } => Ok(follows_lost_reply),
            reply => Err(Purpose(format!("drop the {object}"), TO_OWN).failure(&reply)),
        }
    }

    async fn names(&self, kind: &str, within: &Namespace) -> Result<Vec<String>> {
        self.names_where(kind, within, |_| true).await
    }

    async fn names_where(&self, kind: &str, within: &Namespace, is_wanted: fn(&&Value) -> bool) -> Result<Vec<String>> {
        let mut call = classic(kind).with("catalog_name", &self.api.catalog);
        if let Namespace::Schema(_, schema) = within {
            call = call.with("schema_name", schema);
        }
        let items = self.api.pages(&call, kind, &Purpose(format!("list the {within}"), TO_USE)).await?;
        let mut names: Vec<_> = items
            .ok_or_else(|| within.not_found())?
            .iter()
            .filter(is_wanted)
            .filter_map(|item| text(&item["name"]))
            .collect();
        names.sort();
        Ok(names)
    }

    async fn create(
        &self,
        object: Securable,
        mut request: Value,
        comment: Option<String>,
        grants: &'static str,
    ) -> Result<bool> {
        // One who may use an object need not be allowed to create it.
        if self.find(object.clone()).await?.is_some() {
            return Ok(false);
        }
        comment.into_iter().for_each(|comment| request["comment"] = json!(comment));
        let call = classic(&format!("{}s", object.kind())).post(request);
        let claim = self.api.create(&call, &Purpose(format!("create the {object}"), grants)).await?;
        claim.settled(async { Ok(self.find(object).await?.map(|_| true)) }).await
    }
}

#[async_trait]
impl Catalog for UnityCatalog {
    async fn list(&self, within: Option<&Namespace>) -> Result<Vec<String>> {
        match within {
            None => Ok(Vec::new()),
            Some(catalog @ Namespace::Catalog(_)) => self.names("schemas", catalog).await,
            Some(schema) => self.names("tables", schema).await,
        }
    }

    async fn list_views(&self, catalog: &str, schema: &str) -> Result<Vec<String>> {
        let schema = Namespace::Schema(catalog.to_owned(), schema.to_owned());
        self.names_where("tables", &schema, |table| {
            table["table_type"].as_str().is_some_and(|kind| kind.ends_with("VIEW"))
        })
        .await
    }

    async fn namespace(&self, namespace: &Namespace) -> Result<Option<NamespaceEntry>> {
        Ok(self
            .find(Securable::Namespace(namespace.clone()))
            .await?
            .map(|found| NamespaceEntry { comment: text(&found["comment"]) }))
    }

    async fn create_namespace(&self, namespace: &Namespace, entry: NamespaceEntry) -> Result<bool> {
        let (request, grants) = match namespace {
            Namespace::Catalog(_) => (json!({ "name": self.api.catalog }), "CREATE CATALOG"),
            Namespace::Schema(_, schema) => {
                (json!({ "name": schema, "catalog_name": self.api.catalog }), "CREATE SCHEMA")
            }
        };
        self.create(Securable::Namespace(namespace.clone()), request, entry.comment, grants).await
    }

    async fn drop_namespace(&self, namespace: &Namespace, cascade: bool) -> Result<bool> {
        self.drop(Securable::Namespace(namespace.clone()), cascade).await
    }

    async fn relation(&self, name: &TableName) -> Result<Option<Relation>> {
        self.find_table(name).await
    }

    fn external_table(&self, format: &str, location: &str) -> Option<TableEntry> {
        (format == "delta").then(|| self.entry(&url(location), false, Scope::NewTable))
    }

    fn path_vendor(&self, location: &Location) -> Option<Arc<dyn Vendor>> {
        Some(Arc::new(Credentials { api: self.api.clone(), scope: Scope::Path, location: location.to_string() }))
    }

    async fn stage_table(
        &self,
        name: &TableName,
        format: &str,
        location: Option<&str>,
        outline: &Value,
    ) -> Result<TableEntry> {
        match format {
            "delta" => self.stage_delta(name, location, outline).await,
            _ => self.iceberg.stage_table(name, format, location, outline).await,
        }
    }

    async fn register_table(&self, name: &TableName, entry: &TableEntry, outline: &Value) -> Result<bool> {
        self.register_external(name, entry, outline).await
    }

    async fn drop_relation(&self, name: &TableName) -> Result<bool> {
        self.drop(Securable::Table(name.clone()), false).await
    }

    async fn rename(&self, from: &TableName, to: &TableName) -> Result<bool> {
        if from.schema != to.schema {
            return Err(Error::unsupported("Moving a table of Unity Catalog to another schema"));
        }
        let call = self.api.delta_table(from).and(["rename"]).post(json!({ "new-name": to.table }));
        let holder = async {
            let has_moved = self.find(Securable::Table(from.clone())).await?.is_none();
            Ok(self.find(Securable::Table(to.clone())).await?.map(|_| has_moved))
        };
        self.api.create(&call, &Purpose(format!("rename {from}"), TO_OWN)).await?.settled(holder).await
    }

    async fn set_comment(&self, object: &Securable, comment: Option<&str>) -> Result<()> {
        let call = self.call_for(object).patch(json!({ "comment": comment.unwrap_or_default() }));
        self.api.send(&call, &Purpose(format!("change the {object}"), TO_OWN)).await.map(drop)
    }

    async fn list_volumes(&self, catalog: &str, schema: &str) -> Result<Vec<String>> {
        self.names("volumes", &Namespace::Schema(catalog.to_owned(), schema.to_owned())).await
    }

    async fn volume(&self, name: &TableName) -> Result<Option<VolumeEntry>> {
        Ok(self.find(Securable::Volume(name.clone())).await?.map(|volume| {
            let [id, location] = ["volume_id", "storage_location"].map(|key| text(&volume[key]).unwrap_or_default());
            let vendor = Credentials { api: self.api.clone(), scope: Scope::Volume(id), location: location.clone() };
            VolumeEntry {
                location,
                managed: volume["volume_type"] == "MANAGED",
                comment: text(&volume["comment"]),
                vendor: Some(Arc::new(vendor)),
            }
        }))
    }

    async fn create_volume(&self, name: &TableName, location: Option<String>, comment: Option<String>) -> Result<bool> {
        let mut request = json!({ "name": name.table, "catalog_name": self.api.catalog, "schema_name": name.schema, "volume_type": "MANAGED" });
        if let Some(location) = location {
            (request["volume_type"], request["storage_location"]) = (json!("EXTERNAL"), json!(url(&location)));
        }
        self.create(Securable::Volume(name.clone()), request, comment, "CREATE VOLUME").await
    }

    async fn drop_volume(&self, name: &TableName) -> Result<bool> {
        self.drop(Securable::Volume(name.clone()), false).await
    }

    async fn tags(&self, object: &Securable) -> Result<BTreeMap<String, String>> {
        Ok(self.api.tags(object).await?.unwrap_or_default())
    }

    async fn set_tags(&self, object: &Securable, tags: &[(String, Option<String>)]) -> Result<()> {
        self.api.set_tags(object, tags).await
    }
}
