//! A store as data, so that another process can open it.

use std::sync::Arc;

use inlet_error::{Error, Kind, Result};
use object_store::ObjectStore;
use serde::{Deserialize, Serialize};

use crate::mount::Mounted;
use crate::settings::BucketSettings;
use crate::stores::open_cloud;
use crate::vended::Lease;
use crate::{Keys, Location, Mount, Store, Stores, Vendor};

/// What a store was opened from.
pub(crate) enum Source {
    Disk,
    /// The host engine's own store for this location.
    Host(Location),
    Cloud(Location, BucketSettings, Option<Arc<Lease>>),
}

/// How to open a store: the credentials for its bucket, and no others. A catalog's keys are never among them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Address {
    place: Place,
    /// The innermost first.
    mounts: Vec<Mount>,
    withholds_metadata: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Place {
    Disk,
    Host(Location),
    Cloud { location: Location, settings: BucketSettings, is_vended: bool },
}

impl Address {
    /// Whether opening it takes credentials or settings of the session's.
    pub fn needs_secrets(&self) -> bool {
        matches!(&self.place, Place::Cloud { settings, is_vended, .. } if *is_vended || *settings != BucketSettings::default())
    }
}

impl Store {
    /// Nothing, if it depends on code that only this process has.
    pub fn address(&self) -> Option<Address> {
        if let Some(Mounted(mount, store)) = self.mount.as_deref() {
            let mut address = store.address()?;
            address.mounts.push(mount.as_ref().clone());
            return Some(Address { withholds_metadata: self.withholds_metadata, ..address });
        }
        let place = match self.source.as_deref()? {
            Source::Disk => Place::Disk,
            Source::Host(location) => Place::Host(location.clone()),
            Source::Cloud(location, settings, lease) => {
                Place::Cloud { location: location.clone(), settings: settings.clone(), is_vended: lease.is_some() }
            }
        };
        Some(Address { place, mounts: Vec::new(), withholds_metadata: self.withholds_metadata })
    }

    /// The keys that a catalog has vended for it, renewed if that is due.
    pub async fn vended_keys(&self) -> Result<Option<Keys>> {
        match (self.mount.as_deref(), self.source.as_deref()) {
            (Some(Mounted(_, store)), _) => Box::pin(store.vended_keys()).await,
            (_, Some(Source::Cloud(.., Some(lease)))) => lease.keys().await,
            _ => Ok(None),
        }
    }
}

impl Stores {
    /// Opens a store of another process's. `registered` finds the host's own stores, and `vendor` stands for the
    /// catalog.
    pub async fn reopen(
        &self,
        address: &Address,
        registered: &(dyn Fn(&Location) -> Option<Arc<dyn ObjectStore>> + Sync),
        vendor: &Arc<dyn Vendor>,
    ) -> Result<Store> {
        let store = match &address.place {
            Place::Disk => Store::local(),
            Place::Host(location) => Store::new(registered(location).ok_or_else(|| {
                let message = format!("No object store is registered for {} where the plan runs.", location.root());
                Error::new(Kind::Environment, "STORAGE_ERROR", message)
            })?),
            Place::Cloud { location, settings, is_vended: false } => {
                self.open_shared(location, settings.clone()).await?
            }
            Place::Cloud { location, settings, is_vended: true } => {
                open_cloud(location, settings.clone(), Some(Arc::new(Lease::new(Arc::clone(vendor), true)))).await?
            }
        };
        let store = address.mounts.iter().cloned().fold(store, Store::mounted);
        Ok(if address.withholds_metadata { store.withholding_metadata() } else { store })
    }
}
