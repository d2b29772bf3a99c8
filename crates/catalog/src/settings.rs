//! The settings of an outside catalog.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use inlet_error::{Error, Result, suggestion};
use inlet_rest::{Auth, Backoff, Server};
use inlet_secret::Secret;

use crate::Catalog;

const USER_AGENT: &str = concat!("inlet/", env!("CARGO_PKG_VERSION"), " DataFusion/55 Delta-Kernel-Rust/0.28");

const MAX_REPLY: &str = "maxReplyBytes";

/// Gives the catalog that some settings describe, if they are of its kind. It sends nothing.
pub type Connector = fn(&CatalogSettings) -> Result<Option<Arc<dyn Catalog>>>;

/// What is set under `spark.sql.catalog.<name>`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct CatalogSettings {
    /// The catalog's name in SQL.
    pub name: String,
    /// By what follows the name, in lower case. The class of Spark's catalog has the empty key.
    pub values: BTreeMap<String, Secret>,
}

impl CatalogSettings {
    /// A value, by its key in any letter case.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.secret(key).map(Secret::expose)
    }

    /// Likewise, for a value that is a credential.
    pub fn secret(&self, key: &str) -> Option<&Secret> {
        self.values.get(&key.to_ascii_lowercase())
    }

    /// Whether a value is `true`.
    pub fn is_on(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The values whose keys start with `prefix`, by the rest of their keys.
    pub fn below(&self, prefix: &str) -> impl Iterator<Item = (&str, &Secret)> {
        self.values.iter().filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value)))
    }

    /// The error for a key that must be set.
    pub fn missing(&self, key: &str) -> Error {
        Error::request(
            "INVALID_CONF_VALUE",
            format!("The catalog `{0}` needs the setting spark.sql.catalog.{0}.{key}.", self.name),
        )
    }

    /// Refuses keys other than these and those that every catalog has. One that ends in `*` stands for all that start
    /// so.
    pub fn allow_only(&self, keys: &[&str]) -> Result<()> {
        let known = || ["", "uri", "token", "warehouse", "userAgent", "allowHttp", MAX_REPLY].iter().chain(keys);
        let covers = |known: &str, key: &str| match known.strip_suffix('*') {
            Some(start) => key.starts_with(start),
            None => known.eq_ignore_ascii_case(key),
        };
        match self.values.keys().find(|key| !known().any(|known| covers(known, key))) {
            Some(key) => {
                let message =
                    format!("The catalog `{}` has no setting `{key}`.{}", self.name, suggestion(key, known()));
                Err(Error::request("INVALID_CONF_VALUE", message))
            }
            None if self.get(MAX_REPLY).is_some_and(|bytes| bytes.parse::<usize>().is_err()) => Err(Error::request(
                "INVALID_CONF_VALUE",
                format!("The catalog setting `{MAX_REPLY}` must be a whole number."),
            )),
            None => Ok(()),
        }
    }

    /// The catalog's server.
    pub fn server(&self, url: &str, auth: Auth) -> Server {
        Server {
            url: url.to_owned(),
            auth,
            user_agent: self.get("userAgent").unwrap_or(USER_AGENT).to_owned(),
            headers: self.below("header.").map(|(name, value)| (name.to_owned(), value.clone())).collect(),
            allows_http: self.is_on("allowHttp"),
            allow_http_setting: format!("spark.sql.catalog.{}.allowHttp = true", self.name),
            timeout: Duration::from_secs(60),
            patience: Backoff::USUAL_PATIENCE,
            max_reply: (
                self.get(MAX_REPLY).and_then(|bytes| bytes.parse().ok()).unwrap_or(256 << 20),
                Some(format!("spark.sql.catalog.{}.{MAX_REPLY}", self.name)),
            ),
        }
    }
}
