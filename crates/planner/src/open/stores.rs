//! Finds the store that holds a location.

use std::sync::Arc;

use datafusion::execution::object_store::ObjectStoreUrl;
use inlet_catalog::TableEntry;
use inlet_error::Result;
use inlet_sql::Name;
use inlet_storage::{Access, Location, Mount, Store, Vendor};
use inlet_table::Site;

use crate::session::Session;

/// What a catalog's credentials are asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intent {
    Read,
    Write,
}

impl Session {
    /// A mount comes first, then a volume, then the host's own store, then the cloud.
    pub async fn store(&self, location: &Location, access: Access, intent: Intent) -> Result<Store> {
        let Some(parts) = location.volume().filter(|_| self.mount_of(location).is_none()) else {
            return self.store_of(location, access, None, intent).await;
        };
        let name = self.table_name(&Name(parts.map(str::to_owned).into()))?;
        let volume = self.volume(&name).await?;
        let folder = Location::parse(&volume.location)?;
        let folder = self.mount_of(&folder).and_then(|mount| mount.resolve(&folder)).unwrap_or(folder);
        let store = self.store_of(&folder, access, volume.vendor.as_ref(), intent).await?;
        let store =
            store.mounted(Mount { prefix: Location::parse(&format!("dbfs:/Volumes/{}", parts.join("/")))?, folder });
        Ok(if volume.managed && volume.vendor.is_some() { store.withholding_metadata() } else { store })
    }

    pub async fn site(&self, entry: &TableEntry, access: Access, intent: Intent) -> Result<Site> {
        let folder = Location::parse_from(&self.settings.folder, &entry.location)?;
        let store = match &entry.vendor {
            Some(vendor) => self.store_of(&folder, access, Some(vendor), intent).await?,
            None => self.store(&folder, access, intent).await?,
        };
        Ok(Site { store, folder, committer: entry.committer.clone() })
    }

    async fn store_of(
        &self,
        location: &Location,
        access: Access,
        vendor: Option<&Arc<dyn Vendor>>,
        intent: Intent,
    ) -> Result<Store> {
        let (access, stores) = (access.with_settings(self.settings.entries()), &self.services.stores);
        match (self.mount_of(location), vendor) {
            (Some(mount), _) => Ok(Store::local().mounted(mount.clone())),
            (None, Some(vendor)) if !location.is_local() => {
                stores.open_vended(location, access, vendor, intent == Intent::Write).await
            }
            (None, _) => {
                let registered =
                    ObjectStoreUrl::parse(location.root()).and_then(|url| self.state.runtime_env().object_store(url));
                stores.open(location, &access, registered.ok()).await
            }
        }
    }

    pub(super) fn mount_of(&self, location: &Location) -> Option<&Mount> {
        self.services
            .mounts
            .iter()
            .filter(|mount| mount.resolve(location).is_some())
            .max_by_key(|mount| mount.prefix.key().as_ref().len())
    }
}
