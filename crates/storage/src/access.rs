//! Opens the store for a location.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use inlet_error::{Error, Result, suggestion};
use object_store::ObjectStore;
use tokio::sync::Mutex;

use crate::address::Source;
use crate::vended::Lease;
use crate::{Location, Store, TagSource, Vendor, azure, gcs, s3};

/// Credentials and connection settings. It has no `Debug`, since it holds secrets.
#[derive(Clone, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Access {
    credential: BTreeMap<String, String>,
    encryption: BTreeMap<String, String>,
    hadoop: BTreeMap<String, String>,
}

impl Access {
    /// From the keys and values of `WITH (CREDENTIAL (...) ENCRYPTION (...))`.
    pub fn inline(credential: &[(String, String)], encryption: &[(String, String)]) -> Result<Self> {
        const CREDENTIAL: [&str; 4] = ["AWS_ACCESS_KEY", "AWS_SECRET_KEY", "AWS_SESSION_TOKEN", "AZURE_SAS_TOKEN"];
        Ok(Self {
            credential: known(credential, &CREDENTIAL, "COPY_INTO_SYNTAX_ERROR.CREDENTIAL_SYNTAX")?,
            encryption: known(encryption, &["TYPE", "MASTER_KEY"], "COPY_INTO_SYNTAX_ERROR.ENCRYPTION_SYNTAX")?,
            hadoop: BTreeMap::new(),
        })
    }

    /// Adds the Hadoop-style `fs.*` keys among a session's settings.
    #[must_use]
    pub fn with_settings<'a>(mut self, settings: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        for (key, value) in settings {
            let key = key.to_ascii_lowercase();
            let key = key.strip_prefix("spark.hadoop.").unwrap_or(&key);
            if key.starts_with("fs.") {
                self.hadoop.insert(key.to_owned(), value.to_owned());
            }
        }
        self
    }

    pub(crate) fn credential(&self, key: &str) -> Option<&str> {
        self.credential.get(key).map(String::as_str)
    }

    pub(crate) fn setting(&self, key: &str) -> Option<&str> {
        self.hadoop.get(key).map(String::as_str)
    }

    /// The customer's key, if the objects are encrypted with one.
    pub(crate) fn customer_key(&self) -> Result<Option<&str>> {
        match (self.encryption.get("TYPE"), self.encryption.get("MASTER_KEY")) {
            (None, None) => Ok(None),
            (Some(kind), Some(key)) if kind.eq_ignore_ascii_case("AWS_SSE_C") => Ok(Some(key)),
            _ => Err(Error::request(
                "COPY_INTO_SYNTAX_ERROR.ENCRYPTION_SYNTAX",
                "ENCRYPTION needs TYPE = 'AWS_SSE_C' and a MASTER_KEY.",
            )),
        }
    }

    /// Refuses the inline keys that `store` has no use for.
    pub(crate) fn allow_only(&self, keys: &[&str], store: &str) -> Result<()> {
        match self.credential.keys().chain(self.encryption.keys()).find(|key| !keys.contains(&key.as_str())) {
            Some(key) => Err(Error::unsupported(format!("{key} in CREDENTIAL or ENCRYPTION on {store}"))),
            None => Ok(()),
        }
    }

    fn is_inline(&self) -> bool {
        !(self.credential.is_empty() && self.encryption.is_empty())
    }
}

fn known(pairs: &[(String, String)], keys: &[&str], class: &'static str) -> Result<BTreeMap<String, String>> {
    let entry = |(key, value): &(String, String)| match key.to_ascii_uppercase() {
        key if keys.contains(&key.as_str()) => Ok((key, value.clone())),
        // The key is not echoed: a secret may have been put in its place.
        key => {
            Err(Error::request(class, format!("Only {} can be given here.{}", keys.join(", "), suggestion(&key, keys))))
        }
    };
    pairs.iter().map(entry).collect()
}

/// The stores opened so far, one for each bucket and set of credentials.
pub struct Stores {
    open: Mutex<HashMap<(String, Access), Store>>,
    host_tags: Option<Arc<dyn TagSource>>,
}

impl Stores {
    /// `host_tags` gives the tags of local files and of the host's own stores.
    pub fn new(host_tags: Option<Arc<dyn TagSource>>) -> Self {
        Self { open: Mutex::default(), host_tags }
    }

    /// The store that holds `location`. A store that the host engine has `registered` for its bucket is used unless the
    /// statement brings credentials of its own.
    pub async fn open(
        &self,
        location: &Location,
        access: &Access,
        registered: Option<Arc<dyn ObjectStore>>,
    ) -> Result<Store> {
        if location.is_local() {
            return match access.is_inline() {
                true => Err(Error::unsupported(format!("CREDENTIAL or ENCRYPTION on the local path {location}"))),
                false => Ok(Store::local().with_tags(self.host_tags.clone())),
            };
        }
        if let Some(registered) = registered.filter(|_| !access.is_inline()) {
            return Ok(Store::new(registered)
                .opened_from(Source::Host(location.clone()))
                .with_tags(self.host_tags.clone()));
        }
        let key = (location.root().to_owned(), access.clone());
        let mut open = self.open.lock().await;
        if let Some(store) = open.get(&key) {
            return Ok(store.clone());
        }
        let store = open_cloud(location, access, None).await?;
        open.insert(key, store.clone());
        Ok(store)
    }

    /// The store that holds `location`, with a catalog's credentials if it has any. They serve that location alone, so
    /// the store is not shared.
    pub async fn open_vended(
        &self,
        location: &Location,
        access: Access,
        vendor: &Arc<dyn Vendor>,
        writes: bool,
    ) -> Result<Store> {
        let vended = vendor.vend(writes).await?;
        let access = access.with_settings(vended.settings.iter().map(|(key, value)| (*key, value.as_str())));
        match Lease::new(Arc::clone(vendor), writes, &vended) {
            Some(lease) => open_cloud(location, &access, Some(lease)).await,
            None => self.open(location, &access, None).await,
        }
    }
}

async fn open_cloud(location: &Location, access: &Access, lease: Option<Arc<Lease>>) -> Result<Store> {
    let source = Source::Cloud(location.clone(), access.clone(), lease.clone());
    let store = match location.root().split_once("://") {
        Some(("s3", bucket)) => s3::open(bucket, access, lease).await,
        Some(("gs", bucket)) => gcs::open(bucket, access, lease),
        Some((scheme @ ("az" | "abfs" | "abfss" | "wasb" | "wasbs"), authority)) => {
            azure::open(scheme, authority, access, lease)
        }
        _ => Err(Error::request(
            "UNSUPPORTED_FEATURE",
            format!("The storage of {location} is not supported. A mount can map it to a local folder."),
        )),
    };
    Ok(store?.opened_from(source))
}
