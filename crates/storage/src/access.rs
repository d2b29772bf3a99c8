//! What a statement and its session say about reaching stores.

use std::collections::BTreeMap;

use inlet_error::{Error, Result, suggestion};
use inlet_secret::Secret;

use crate::settings::hadoop_key;

pub(crate) const CREDENTIAL_SYNTAX: &str = "COPY_INTO_SYNTAX_ERROR.CREDENTIAL_SYNTAX";
const ENCRYPTION_SYNTAX: &str = "COPY_INTO_SYNTAX_ERROR.ENCRYPTION_SYNTAX";

/// Credentials and connection settings, for any store.
#[derive(Debug, Clone, Default)]
pub struct Access {
    /// The keys of `CREDENTIAL` and of `ENCRYPTION`.
    inline: BTreeMap<String, Secret>,
    /// By lower-case key.
    hadoop: BTreeMap<String, Secret>,
}

impl Access {
    /// From the keys and values of `WITH (CREDENTIAL (...) ENCRYPTION (...))`.
    pub fn inline(credential: &[(String, Secret)], encryption: &[(String, Secret)]) -> Result<Self> {
        const CREDENTIAL: [&str; 4] = ["AWS_ACCESS_KEY", "AWS_SECRET_KEY", "AWS_SESSION_TOKEN", "AZURE_SAS_TOKEN"];
        let mut inline = known(credential, &CREDENTIAL, CREDENTIAL_SYNTAX)?;
        inline.extend(known(encryption, &["TYPE", "MASTER_KEY"], ENCRYPTION_SYNTAX)?);
        Ok(Self { inline, hadoop: BTreeMap::new() })
    }

    /// Adds the Hadoop-style `fs.*` keys among a session's settings.
    #[must_use]
    pub fn with_settings<'a>(mut self, settings: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        self.hadoop
            .extend(settings.into_iter().filter_map(|(key, value)| Some((hadoop_key(key)?, Secret::new(value)))));
        self
    }

    /// Whether the statement brings credentials or a key of its own.
    pub fn is_inline(&self) -> bool {
        !self.inline.is_empty()
    }

    pub(crate) fn credential(&self, key: &str) -> Option<&Secret> {
        self.inline.get(key)
    }

    /// The settings whose keys start with `prefix`, by the rest of their keys.
    pub(crate) fn settings(&self, prefix: &str) -> impl Iterator<Item = (&str, &Secret)> {
        self.hadoop.iter().filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value)))
    }

    /// The customer's key, if the objects are encrypted with one.
    pub(crate) fn customer_key(&self) -> Result<Option<&Secret>> {
        match (self.inline.get("TYPE"), self.inline.get("MASTER_KEY")) {
            (None, None) => Ok(None),
            (Some(kind), Some(key)) if kind.expose().eq_ignore_ascii_case("AWS_SSE_C") => Ok(Some(key)),
            _ => Err(Error::request(ENCRYPTION_SYNTAX, "ENCRYPTION needs TYPE = 'AWS_SSE_C' and a MASTER_KEY.")),
        }
    }

    /// Refuses the inline keys that `store` has no use for.
    pub(crate) fn allow_only(&self, keys: &[&str], store: &str) -> Result<()> {
        match self.inline.keys().find(|key| !keys.contains(&key.as_str())) {
            Some(key) => Err(Error::unsupported(format!("{key} in CREDENTIAL or ENCRYPTION on {store}"))),
            None => Ok(()),
        }
    }
}

fn known(pairs: &[(String, Secret)], keys: &[&str], class: &'static str) -> Result<BTreeMap<String, Secret>> {
    let entry = |(key, value): &(String, Secret)| match key.to_ascii_uppercase() {
        key if keys.contains(&key.as_str()) => Ok((key, value.clone())),
        // The key is not echoed: a secret may have been put in its place.
        key => {
            Err(Error::request(class, format!("Only {} can be given here.{}", keys.join(", "), suggestion(&key, keys))))
        }
    };
    pairs.iter().map(entry).collect()
}
