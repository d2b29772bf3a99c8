//! Google Cloud Storage, through its XML API.

use std::sync::Arc;

use inlet_error::Result;
use object_store::gcp::GoogleConfigKey as Key;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use object_store::{ClientConfigKey, StaticCredentialProvider};

use crate::store::Tagging;
use crate::transport::Connector;
use crate::vended::Lease;
use crate::{Access, Keys, Store, storage_error};

pub(crate) fn open(bucket: &str, access: &Access, lease: Option<Arc<Lease>>) -> Result<Store> {
    access.allow_only(&[], "Google Cloud Storage")?;
    let mut builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket).with_http_connector(Connector);
    if let Some(file) = access.setting("fs.gs.auth.service.account.json.keyfile") {
        builder = builder.with_service_account_path(file);
    }
    let token = access.setting("fs.gs.auth.access.token").map(str::to_owned);
    if let Some(lease) = lease {
        builder = builder.with_credentials(lease.provider(|keys| match keys {
            Keys::Google(bearer) => Some(GcpCredential { bearer }),
            _ => None,
        }));
    } else if let Some(bearer) = token.or_else(|| std::env::var("GOOGLE_OAUTH_ACCESS_TOKEN").ok()) {
        builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(GcpCredential { bearer })));
    }
    let endpoint = access.setting("fs.gs.storage.root.url").map(str::to_owned);
    if let Some(endpoint) = endpoint.or_else(|| builder.get_config_value(&Key::BaseUrl)) {
        builder = builder
            .with_config(Key::Client(ClientConfigKey::AllowHttp), endpoint.starts_with("http://").to_string())
            .with_config(Key::BaseUrl, endpoint.trim_end_matches('/'));
    }
    let store = builder.build().map_err(|error| storage_error("open", format!("gs://{bucket}"), &error))?;
    Ok(Store::cloud(Arc::new(store), Tagging::AlwaysEmpty))
}
