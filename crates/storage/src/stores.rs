//! Opens the store for a location.

use std::collections::HashMap;
use std::sync::Arc;

use inlet_error::{Error, Result};
use object_store::ObjectStore;
use tokio::sync::Mutex;

use crate::address::Source;
use crate::settings::BucketSettings;
use crate::vended::Lease;
use crate::{Access, Location, Store, TagSource, Vended, Vendor, azure, gcs, s3};

/// The stores opened so far, one for each bucket and set of credentials.
pub struct Stores {
    open: Mutex<HashMap<(String, BucketSettings), Store>>,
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
        self.open_shared(location, Bucket::of(location)?.settings(access)?).await
    }

    /// The store that holds `location`, with what a catalog has `vended`. Its keys serve that location alone, so the
    /// store is not shared.
    pub async fn open_vended(
        &self,
        location: &Location,
        access: Access,
        vendor: &Arc<dyn Vendor>,
        writes: bool,
        vended: Vended,
    ) -> Result<Store> {
        let access = access.with_settings(vended.settings.iter().map(|(key, value)| (*key, value.expose())));
        let settings = Bucket::of(location)?.settings(&access)?;
        if vended.keys.is_none() {
            return self.open_shared(location, settings).await;
        }
        let lease = Lease::starting_with(Arc::clone(vendor), writes, vended)?;
        open_cloud(location, settings.without_sign_in(), Some(Arc::new(lease))).await
    }

    pub(crate) async fn open_shared(&self, location: &Location, settings: BucketSettings) -> Result<Store> {
        let key = (location.root().to_owned(), settings.clone());
        let mut open = self.open.lock().await;
        if let Some(store) = open.get(&key) {
            return Ok(store.clone());
        }
        let store = open_cloud(location, settings, None).await?;
        open.insert(key, store.clone());
        Ok(store)
    }
}

/// `vended` holds a catalog's keys, if it gave any.
pub(crate) async fn open_cloud(
    location: &Location,
    settings: BucketSettings,
    vended: Option<Arc<Lease>>,
) -> Result<Store> {
    let store = match Bucket::of(location)? {
        Bucket::S3(name) => s3::open(name, &settings, vended.clone()).await,
        Bucket::Google(name) => gcs::open(name, &settings, vended.clone()),
        Bucket::Azure(container) => azure::open(&container, &settings, vended.clone()),
    };
    Ok(store?.opened_from(Source::Cloud(location.clone(), settings, vended)))
}

enum Bucket<'a> {
    S3(&'a str),
    Google(&'a str),
    Azure(azure::Container),
}

impl<'a> Bucket<'a> {
    fn of(location: &'a Location) -> Result<Self> {
        match location.root().split_once("://") {
            Some(("s3", name)) => Ok(Self::S3(name)),
            Some(("gs", name)) => Ok(Self::Google(name)),
            Some((scheme @ ("az" | "abfs" | "abfss" | "wasb" | "wasbs"), authority)) => {
                azure::Container::named(scheme, authority).map(Self::Azure)
            }
            _ => Err(Error::request(
                "UNSUPPORTED_FEATURE",
                format!("The storage of {location} is not supported. A mount can map it to a local folder."),
            )),
        }
    }

    fn settings(&self, access: &Access) -> Result<BucketSettings> {
        match self {
            Self::S3(name) => s3::settings(name, access),
            Self::Google(_) => gcs::settings(access),
            Self::Azure(container) => azure::settings(container, access),
        }
    }
}
