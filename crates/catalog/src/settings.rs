//! The settings of an outside catalog.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use inlet_error::{Error, Result, suggestion};
use inlet_rest::{Auth, Server};

use crate::Catalog;

const USER_AGENT: &str = concat!("inlet/", env!("CARGO_PKG_VERSION"), " DataFusion/55 Delta-Kernel-Rust/0.28");

const MAX_REPLY: &str = "maxReplyBytes";

/// Gives the catalog that some settings describe, if they are of its kind. It sends nothing.
pub type Connector = fn(&CatalogSettings) -> Result<Option<Arc<dyn Catalog>>>;

/// What is set under `spark.sql.catalog.<name>`. It has no `Debug`, since it holds secrets.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct CatalogSettings {
    /// The catalog's name in SQL.
    pub name: String,
    /// By what follows the name, in lower case. The class of Spark's catalog has the empty key.
    pub values: BTreeMap<String, String>,
}

impl CatalogSettings {
    /// A value, by its key in any letter case.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(&key.to_ascii_lowercase()).map(String::as_str)
    }

    /// The error for a key that must be set.
    pub fn missing(&self, key: &str) -> Error {
        Error::request(
            "INVALID_CONF_VALUE",
            format!("The catalog `{0}` needs the setting spark.sql.catalog.{0}.{key}.", self.name),
        )
    }

    /// Refuses keys other than these and those that every catalog has.
    pub fn allow_only(&self, keys: &[&str]) -> Result<()> {
        let known = || ["", "uri", "token", "warehouse", "userAgent", "allowHttp", MAX_REPLY].iter().chain(keys);
        match self.values.keys().find(|key| !known().any(|known| known.eq_ignore_ascii_case(key))) {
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
            allows_http: self.get("allowHttp").is_some_and(|allows| allows.eq_ignore_ascii_case("true")),
            allow_http_setting: format!("spark.sql.catalog.{}.allowHttp = true", self.name),
            timeout: Duration::from_secs(60),
            max_reply: (
                self.get(MAX_REPLY).and_then(|bytes| bytes.parse().ok()).unwrap_or(256 << 20),
                Some(format!("spark.sql.catalog.{}.{MAX_REPLY}", self.name)),
            ),
        }
    }
}
