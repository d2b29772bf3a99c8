//! One table of an Iceberg REST catalog: its commits and its credentials.

use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;
use inlet_error::Result;
use inlet_rest::Call;
use inlet_storage::{Keys, Vended, Vendor};
use serde_json::{Map, Value};

use super::IcebergRestCatalog;
use crate::{Committer, TableName, Verdict};

pub(super) struct RestTable {
    catalog: IcebergRestCatalog,
    name: TableName,
    staged: Option<Value>,
    /// The reply that found the table, whose credentials serve first.
    unused: Mutex<Option<Value>>,
}

impl std::fmt::Debug for RestTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.name)
    }
}

pub(super) fn with_credentials(call: Call) -> Call {
    call.header("X-Iceberg-Access-Delegation", "vended-credentials")
}

pub(super) async fn load(catalog: &IcebergRestCatalog, name: &TableName) -> Result<Option<Value>> {
    let call = catalog.call(&["namespaces", &name.schema, "tables", &name.table]).await?;
    catalog.unless(404, with_credentials(call), &format!("read the table {name}")).await
}

impl RestTable {
    pub fn new(catalog: IcebergRestCatalog, name: TableName, reply: Value, is_new: bool) -> Self {
        Self { catalog, name, staged: is_new.then(|| reply.clone()), unused: Mutex::new(Some(reply)) }
    }
}

#[async_trait]
impl Committer for RestTable {
    async fn load(&self) -> Result<Option<Value>> {
        load(&self.catalog, &self.name).await
    }

    fn staged(&self) -> Option<&Value> {
        self.staged.as_ref()
    }

    async fn create(&self, request: &Value) -> Result<Verdict> {
        self.update(request).await
    }

    async fn update(&self, request: &Value) -> Result<Verdict> {
        let call = self.catalog.call(&["namespaces", &self.name.schema, "tables", &self.name.table]).await?;
        let reply = self.catalog.0.client.send_once(&call.post(request.clone())).await;
        Verdict::of(reply, |reply| reply.error(&format!("commit to {}", self.name), ""))
    }
}

#[async_trait]
impl Vendor for RestTable {
    /// The protocol has no way to ask for less than the caller may have.
    async fn vend(&self, _: bool) -> Result<Vended> {
        let unused = self.unused.lock().unwrap_or_else(PoisonError::into_inner).take();
        let reply = match unused {
            Some(reply) => reply,
            None => self.load().await?.or(self.staged.clone()).unwrap_or_default(),
        };
        Ok(vended_by_properties(
            self.catalog.config().await?.clone(),
            &reply,
            reply["metadata"]["location"].as_str().unwrap_or_default(),
        ))
    }
}

/// The credentials for `location` in a reply's `config` and `storage-credentials`, which beat `properties`. Unity
/// Catalog's Delta API has the same shape.
pub fn vended_by_properties(mut properties: Map<String, Value>, reply: &Value, location: &str) -> Vended {
    let prefix =
        |credential: &Value| credential["prefix"].as_str().unwrap_or_default().trim_end_matches('/').to_owned();
    let offered = reply["storage-credentials"].as_array().into_iter().flatten();
    let best =
        offered.max_by_key(|credential| location.starts_with(&prefix(credential)).then(|| prefix(credential).len()));
    for config in [Some(reply), best].into_iter().flatten().filter_map(|holder| holder["config"].as_object()) {
        properties.extend(config.clone().into_iter().filter(|(_, value)| !value.is_null()));
    }
    let text = |key: &str| properties.get(key)?.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    let of_account = |start: &str| text(properties.keys().find(|key| key.starts_with(start))?);
    let aws = || Some(Keys::Aws(text("s3.access-key-id")?, text("s3.secret-access-key")?, text("s3.session-token")));
    let keys = match location.split(':').next() {
        Some("gs") => text("gcs.oauth-token").or(text("gcs.oauth2.token")).map(Keys::Google),
        Some("s3" | "s3a" | "s3n") => aws(),
        _ => text("azure.sas-token").or(of_account("adls.sas-token.")).map(Keys::AzureSas),
    };
    let expiries = ["s3.session-token-expires-at-ms", "gcs.oauth2.token-expires-at", "adls.sas-token-expires-at-ms."];
    let expires = expiries.into_iter().find_map(|key| of_account(key)?.parse().ok());
    let settings = [
        ("fs.s3a.endpoint", text("s3.endpoint")),
        ("fs.s3a.endpoint.region", text("s3.region").or(text("client.region"))),
    ];
    Vended {
        keys,
        expires: best.and_then(|credential| credential["expiration-time-ms"].as_u64()).or(expires),
        settings: settings.into_iter().filter_map(|(key, value)| Some((key, value?))).collect(),
    }
}
