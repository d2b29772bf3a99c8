//! The properties with which a catalog, or its user, says how to reach a table's files.

use inlet_secret::Secret;
use inlet_storage::{Keys, Vended};
use serde_json::{Map, Value};

/// The properties that are a store's settings under other names.
const SETTINGS: [(&str, &str); 11] = [
    ("s3.endpoint", "fs.s3a.endpoint"),
    ("s3.acl", "fs.s3a.acl.default"),
    ("client.assume-role.region", "fs.s3a.endpoint.region"),
    ("client.region", "fs.s3a.endpoint.region"),
    ("s3.region", "fs.s3a.endpoint.region"),
    ("s3.path-style-access", "fs.s3a.path.style.access"),
    ("s3.sse.key", "fs.s3a.encryption.key"),
    ("s3.write.storage-class", "fs.s3a.create.storage.class"),
    ("client.assume-role.arn", "fs.s3a.assumed.role.arn"),
    ("client.assume-role.external-id", "fs.s3a.assumed.role.external.id"),
    ("gcs.service.host", "fs.gs.storage.root.url"),
];
const ENCRYPTION: &str = "s3.sse.type";
const CREDENTIALS: [&str; 5] =
    ["s3.access-key-id", "s3.secret-access-key", "s3.session-token", "gcs.oauth2.token", "adls.sas-token.*"];
/// What the keys that tell when credentials expire start with. The last is Databricks' own.
const EXPIRIES: [&str; 4] =
    ["s3.session-token-expires-at-ms", "gcs.oauth2.token-expires-at", "adls.sas-token-expires-at-ms.", "expires-at-ms"];

/// Those that a user may set.
pub(super) fn keys() -> impl Iterator<Item = &'static str> {
    SETTINGS.into_iter().map(|(key, _)| key).chain(CREDENTIALS).chain([ENCRYPTION])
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
        // A token belongs to the key that it came with.
        if config.get("s3.access-key-id").is_some_and(Value::is_string) {
            properties.remove("s3.session-token");
        }
        properties.extend(config.clone().into_iter().filter(|(_, value)| !value.is_null()));
    }
    let properties = Properties(properties);
    let told_beside = best.and_then(|credential| credential["expiration-time-ms"].as_u64());
    Vended {
        keys: properties.keys(location),
        expires: told_beside.or(properties.expiry()),
        settings: properties.settings(),
    }
}

struct Properties(Map<String, Value>);

impl Properties {
    fn get(&self, key: &str) -> Option<Secret> {
        self.0.get(key)?.as_str().filter(|text| !text.is_empty()).map(Secret::new)
    }

    fn starting_with(&self, start: &str) -> Option<&String> {
        self.0.keys().find(|key| key.starts_with(start))
    }

    fn keys(&self, location: &str) -> Option<Keys> {
        match location.split(':').next() {
            Some("gs") => self.get("gcs.oauth-token").or(self.get("gcs.oauth2.token")).map(Keys::Google),
            Some("s3" | "s3a" | "s3n") => {
                let token = self.get("s3.session-token");
                Some(Keys::Aws(self.get("s3.access-key-id")?, self.get("s3.secret-access-key")?, token))
            }
            _ => {
                let account = location.split_once('@').and_then(|(_, host)| host.split('.').next()).unwrap_or_default();
                let named = format!("adls.sas-token.{account}");
                let with_host = || self.get(self.starting_with(&format!("{named}."))?);
                self.get("azure.sas-token").or(self.get(&named)).or_else(with_host).map(Keys::AzureSas)
            }
        }
    }

    fn expiry(&self) -> Option<u64> {
        let told = EXPIRIES.into_iter().filter_map(|start| self.0.get(self.starting_with(start)?));
        told.filter_map(|millis| millis.as_u64().or_else(|| millis.as_str()?.parse().ok())).min()
    }

    fn settings(&self) -> Vec<(&'static str, Secret)> {
        let algorithm = self.get(ENCRYPTION).and_then(|kind| match kind.expose().to_lowercase().as_str() {
            "none" => None,
            "s3" => Some(Secret::new("AES256")),
            "kms" => Some(Secret::new("SSE-KMS")),
            "custom" => Some(Secret::new("SSE-C")),
            _ => Some(kind),
        });
        let renamed = SETTINGS.into_iter().filter_map(|(key, setting)| Some((setting, self.get(key)?)));
        renamed.chain(algorithm.map(|algorithm| ("fs.s3a.encryption.algorithm", algorithm))).collect()
    }
}
