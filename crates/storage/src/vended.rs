//! Short-lived credentials that a catalog hands out for one table or volume.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use inlet_error::{Error, Result};
use object_store::CredentialProvider;
use tokio::sync::Mutex;

/// Keys are renewed this long before they expire, or halfway if that is later.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);

/// The keys to a store. They have no `Debug`.
#[derive(Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Keys {
    /// For S3: the key's id, its secret and any session token.
    Aws(String, String, Option<String>),
    /// An Azure shared access signature.
    AzureSas(String),
    /// An Azure bearer token.
    AzureBearer(String),
    /// A Google bearer token.
    Google(String),
}

/// What a catalog hands out.
#[derive(Clone, Default)]
pub struct Vended {
    /// Absent where the user's own credentials must do.
    pub keys: Option<Keys>,
    /// When they expire, in milliseconds since 1970.
    pub expires: Option<u64>,
    /// Hadoop-style `fs.*` settings, such as an endpoint.
    pub settings: Vec<(&'static str, String)>,
}

/// A catalog's source of credentials for one folder.
#[async_trait]
pub trait Vendor: Debug + Send + Sync {
    /// Fresh credentials, which allow writing only if it `writes`.
    async fn vend(&self, writes: bool) -> Result<Vended>;
}

/// Keys that renew themselves.
pub(crate) struct Lease {
    vendor: Arc<dyn Vendor>,
    writes: bool,
    current: Mutex<(Keys, Option<SystemTime>)>,
}

impl Lease {
    /// Nothing, if no keys were vended.
    pub fn new(vendor: Arc<dyn Vendor>, writes: bool, first: &Vended) -> Option<Arc<Self>> {
        Some(Arc::new(Self { vendor, writes, current: Mutex::new((first.keys.clone()?, renewal(first))) }))
    }

    pub async fn keys(&self) -> Result<Keys> {
        let mut current = self.current.lock().await;
        if current.1.is_some_and(|due| due <= SystemTime::now()) {
            let vended = self.vendor.vend(self.writes).await?;
            *current = (vended.keys.clone().ok_or_else(unfit)?, renewal(&vended));
        }
        let is_text = |key: &String| !key.contains(char::is_control);
        // `object_store` panics on what a header cannot hold.
        let are_text = match &current.0 {
            Keys::Aws(id, _, token) => is_text(id) && token.iter().all(is_text),
            Keys::AzureSas(key) | Keys::AzureBearer(key) | Keys::Google(key) => is_text(key),
        };
        are_text.then(|| current.0.clone()).ok_or_else(unfit)
    }

    /// The keys as one cloud's credentials. `convert` gives nothing for another cloud's.
    pub fn provider<T: Debug + Send + Sync + 'static>(
        self: Arc<Self>,
        convert: fn(Keys) -> Option<T>,
    ) -> Arc<dyn CredentialProvider<Credential = T>> {
        Arc::new(Provider(self, convert))
    }
}

fn renewal(vended: &Vended) -> Option<SystemTime> {
    let end = SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(vended.expires?))?;
    Some(end - RENEWAL_MARGIN.min(end.duration_since(SystemTime::now()).unwrap_or_default() / 2))
}

fn unfit() -> Error {
    Error::new(
        inlet_error::Kind::Environment,
        "PERMISSION_DENIED",
        "the catalog gave no credentials that this store can use",
    )
}

struct Provider<T>(Arc<Lease>, fn(Keys) -> Option<T>);

impl<T> Debug for Provider<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Vended")
    }
}

#[async_trait]
impl<T: Debug + Send + Sync> CredentialProvider for Provider<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let credential = self.0.keys().await.and_then(|keys| self.1(keys).ok_or_else(unfit));
        credential.map(Arc::new).map_err(|error| object_store::Error::Unauthenticated {
            path: String::new(),
            source: error.message().into(),
        })
    }
}
