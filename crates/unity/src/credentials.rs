//! Temporary credentials.

use async_trait::async_trait;
use inlet_catalog::TableName;
use inlet_error::Result;
use inlet_iceberg::vended_by_properties;
use inlet_rest::Call;
use inlet_secret::Secret;
use inlet_storage::{Keys, Vended, Vendor};
use serde_json::{Map, Value, json};

use crate::api::{Api, Purpose, classic, number, text};

const TO_READ: &str = "SELECT, EXTERNAL USE SCHEMA, and external data access on the metastore";
pub(crate) const TO_WRITE: &str = "MODIFY, EXTERNAL USE SCHEMA, and external data access on the metastore";
const FOR_PATH: &str = "EXTERNAL USE LOCATION, READ FILES or WRITE FILES, and external data access on the metastore";
const FOR_NEW_TABLE: &str = "EXTERNAL USE LOCATION, CREATE EXTERNAL TABLE, and external data access on the metastore";
const FOR_VOLUME: &str = "READ VOLUME or WRITE VOLUME, EXTERNAL USE SCHEMA, and external data access on the metastore";

#[derive(Debug)]
pub(crate) enum Scope {
    /// By id.
    Table(String),
    Managed(TableName),
    /// By id.
    Staged(String),
    /// By id.
    Volume(String),
    NewTable,
    Path,
}

#[derive(Debug)]
pub(crate) struct Credentials {
    pub api: Api,
    pub scope: Scope,
    pub location: String,
}

#[async_trait]
impl Vendor for Credentials {
    async fn vend(&self, writes: bool) -> Result<Vended> {
        let (operation, grants) = if writes { ("READ_WRITE", TO_WRITE) } else { ("READ", TO_READ) };
        let purpose = |grants| Purpose(format!("get credentials for {}", self.location), grants);
        let delta_call = match &self.scope {
            Scope::Managed(name) => self.api.delta_table(name).and(["credentials"]).with("operation", operation),
            Scope::Staged(id) => classic("delta/v1/staging-tables").and([id, "credentials"]),
            Scope::Table(id) => {
                return self.classic("table", json!({ "table_id": id, "operation": operation }), purpose(grants)).await;
            }
            Scope::Volume(id) => {
                let request =
                    json!({ "volume_id": id, "operation": if writes { "WRITE_VOLUME" } else { "READ_VOLUME" } });
                return self.classic("volume", request, purpose(FOR_VOLUME)).await;
            }
            Scope::NewTable => {
                let request = json!({ "url": self.location, "operation": "PATH_CREATE_TABLE" });
                return self.classic("path", request, purpose(FOR_NEW_TABLE)).await;
            }
            Scope::Path => {
                let request = json!({ "url": self.location, "operation": format!("PATH_{operation}") });
                return self.classic("path", request, purpose(FOR_PATH)).await;
            }
        };
        Ok(vended_by_properties(Map::new(), &self.api.send(&delta_call, &purpose(grants)).await?, &self.location))
    }
}

impl Credentials {
    /// Databricks may have a route only under its older prefix.
    async fn classic(&self, kind: &str, request: Value, purpose: Purpose) -> Result<Vended> {
        let route = format!("temporary-{kind}-credentials");
        let reply = match self.api.find(&classic(&route).post(request.clone()), &purpose).await? {
            Some(reply) => reply,
            None => {
                self.api.send(&Call::to("api/2.0/unity-catalog").and([route.as_str()]).post(request), &purpose).await?
            }
        };
        let secret = |value: &Value| text(value).map(Secret::new);
        let aws = |keys: &Value| {
            Some(Keys::Aws(
                secret(&keys["access_key_id"])?,
                secret(&keys["secret_access_key"])?,
                secret(&keys["session_token"]),
            ))
        };
        let keys = aws(&reply["aws_temp_credentials"])
            .or(secret(&reply["azure_user_delegation_sas"]["sas_token"]).map(Keys::AzureSas))
            .or(secret(&reply["azure_aad"]["aad_token"]).map(Keys::AzureBearer))
            .or(secret(&reply["gcp_oauth_token"]["oauth_token"]).map(Keys::Google));
        Ok(Vended { keys, expires: number(&reply["expiration_time"]), settings: Vec::new() })
    }
}
