//! Azure Storage. Every scheme is served by the account's Blob endpoint.

mod deletes;
mod environment;
mod settings;

use std::sync::Arc;

use async_trait::async_trait;
use inlet_error::{Error, Result};
use object_store::azure::{
    AzureAuthorizer, AzureConfigKey as Key, AzureCredential, AzureCredentialProvider, MicrosoftAzureBuilder,
};
use object_store::client::HttpRequest;

use self::deletes::SingleDeletes;
use self::environment::{Config, Environment, PUBLIC_CLOUD};
pub(crate) use self::settings::settings;
use crate::failure::sign_in_error;
use crate::settings::{BucketSettings, endpoint_url};
use crate::store::Tagging;
use crate::tags::Served;
use crate::transport::{PlainConnector, Protocol, Transport, retries, set_url};
use crate::vended::{Lease, check_printable, unfit};
use crate::{Keys, Store, storage_error};

pub(crate) struct Container {
    name: String,
    account: String,
    /// The domain of the cloud, such as `core.windows.net`.
    cloud: String,
    has_tags: bool,
}

impl Container {
    /// From `container` or `container@account.service.cloud`.
    pub fn named(scheme: &str, authority: &str) -> Result<Self> {
        let (name, host) = authority.split_once('@').map_or((authority, None), |(name, host)| (name, Some(host)));
        let environment = Environment::read();
        let (account, cloud) = match (
            host.map(|host| host.splitn(3, '.').collect::<Vec<_>>()).as_deref(),
            environment.account,
        ) {
            (Some([account, "blob" | "dfs", cloud]), _) => (account.to_string(), cloud.to_string()),
            (None, Some(account)) => (account, environment.cloud),
            _ => {
                let message = format!(
                    "{scheme}://{authority} names no account. Write {scheme}://container@account.blob.{PUBLIC_CLOUD}, \
                     or set AZURE_STORAGE_ACCOUNT_NAME."
                );
                return Err(Error::request("INVALID_PATH", message));
            }
        };
        Ok(Self { name: name.to_owned(), account, cloud, has_tags: scheme == "az" })
    }

    /// The one name that stands for all of its names.
    fn identity(&self) -> String {
        format!("az://{}@{}.blob.{}", self.name, self.account, self.cloud)
    }
}

pub(crate) fn open(container: &Container, settings: &BucketSettings, vended: Option<Arc<Lease>>) -> Result<Store> {
    let failed = |error| storage_error("open", container.identity(), &error);
    let config = Environment::read().completing(settings::config(settings)?, container);
    let is_anonymous = config.contains_key(&Key::SkipSignature);
    let builder = builder(container, config)?;
    let own_credentials = match vended.is_some() || is_anonymous {
        true => None,
        false => {
            Some(Arc::clone(builder.clone().with_http_connector(PlainConnector).build().map_err(failed)?.credentials()))
        }
    };
    let protocol = AzureProtocol { account: container.account.clone(), own_credentials };
    let transport = Transport::new(protocol, vended.unwrap_or_else(|| Lease::fixed(None)));
    let store = builder.with_skip_signature(true).with_retry(retries()).with_http_connector(transport).build();
    let store = Arc::new(SingleDeletes(Arc::new(store.map_err(failed)?)));
    let tagging = match container.has_tags {
        true => Tagging::From(Arc::new(Served { objects: store.clone(), query: "comp=tags" })),
        false => Tagging::AlwaysEmpty,
    };
    Ok(Store::cloud(store, tagging).also_known_as(&container.identity()))
}

fn builder(container: &Container, mut config: Config) -> Result<MicrosoftAzureBuilder> {
    let usual = format!("{}.blob.{}", container.account, container.cloud);
    let endpoint = config.remove(&Key::Endpoint);
    let endpoint = endpoint_url(endpoint.as_ref().map_or(&usual, |endpoint| endpoint.expose()), "https")?;
    let mut builder = MicrosoftAzureBuilder::new()
        .with_account(&container.account)
        .with_container_name(&container.name)
        .with_allow_http(endpoint.scheme() == "http")
        .with_endpoint(endpoint.into());
    check_printable(&container.account)?;
    for (key, value) in config {
        builder = builder.with_config(key, value.expose());
    }
    Ok(builder)
}

#[derive(Debug)]
struct AzureProtocol {
    account: String,
    own_credentials: Option<AzureCredentialProvider>,
}

#[async_trait]
impl Protocol for AzureProtocol {
    async fn prepare(&self, request: &mut HttpRequest, keys: Option<&Keys>) -> Result<()> {
        // Only its metadata tells a blob that stands for a folder.
        if request.uri().query().is_some_and(|query| query.split('&').any(|parameter| parameter == "comp=list")) {
            set_url(request, &format!("{}&include=metadata", request.uri()))?;
        }
        let credential = match (keys, &self.own_credentials) {
            (Some(keys), _) => Arc::new(credential(keys)?),
            (None, Some(own)) => own.get_credential().await.map_err(sign_in_error)?,
            (None, None) => return Ok(()),
        };
        if let AzureCredential::BearerToken(token) = credential.as_ref() {
            check_printable(token)?;
        }
        AzureAuthorizer::new(&credential, &self.account).authorize(request);
        Ok(())
    }
}

fn credential(keys: &Keys) -> Result<AzureCredential> {
    match keys {
        Keys::AzureBearer(token) => Ok(AzureCredential::BearerToken(token.expose().to_owned())),
        Keys::AzureSas(token) => {
            // A `+` in a signature is itself, not a space.
            let query = token.expose().trim_start_matches('?').replace('+', "%2B");
            Ok(AzureCredential::SASToken(url::form_urlencoded::parse(query.as_bytes()).into_owned().collect()))
        }
        Keys::Aws(..) | Keys::Google(_) => Err(unfit()),
    }
}
