//! Azure Storage. Every scheme is served by the account's Blob endpoint.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use inlet_error::{Error, Result};
use object_store::azure::authority_hosts::{AZURE_CHINA, AZURE_GOVERNMENT};
use object_store::azure::{
    AzureAuthorizer, AzureConfigKey as Key, AzureCredential, AzureCredentialProvider, MicrosoftAzureBuilder,
};
use object_store::client::HttpRequest;

use crate::store::Tagging;
use crate::tags::{Served, TagProtocol, TagRequest};
use crate::transport::Connector;
use crate::vended::Lease;
use crate::{Access, Keys, Store, storage_error};

const PUBLIC_CLOUD: &str = "core.windows.net";
/// What belongs to one account, and so must not be sent to another.
const OF_ONE_ACCOUNT: [Key; 3] = [Key::AccessKey, Key::SasKey, Key::Endpoint];
const OF_THE_CALLER: [Key; 12] = [
    Key::AuthorityHost,
    Key::AuthorityId,
    Key::ClientId,
    Key::ClientSecret,
    Key::FederatedTokenFile,
    Key::MsiEndpoint,
    Key::MsiResourceId,
    Key::ObjectId,
    Key::SkipSignature,
    Key::Token,
    Key::UseAzureCli,
    Key::UseEmulator,
];
/// The keys that each choose a way to sign in.
const SIGN_INS: [Key; 8] = [
    Key::AccessKey,
    Key::SasKey,
    Key::Token,
    Key::ClientId,
    Key::MsiEndpoint,
    Key::MsiResourceId,
    Key::ObjectId,
    Key::SkipSignature,
];

type Config = HashMap<Key, String>;

/// Opens `container` or `container@account.service.cloud`.
pub(crate) fn open(scheme: &str, authority: &str, access: &Access, lease: Option<Arc<Lease>>) -> Result<Store> {
    access.allow_only(&["AZURE_SAS_TOKEN"], "Azure")?;
    let (mut config, default_cloud) = from_environment();
    let default_account = config.remove(&Key::AccountName);
    let (container, host) =
        authority.split_once('@').map_or((authority, None), |(container, host)| (container, Some(host)));
    let (account, cloud) = match (host.map(|host| host.splitn(3, '.').collect::<Vec<_>>()).as_deref(), &default_account)
    {
        (Some([account, "blob" | "dfs", cloud]), _) => (account.to_string(), cloud.to_string()),
        (None, Some(account)) => (account.clone(), default_cloud),
        _ => {
            let message = format!(
                "{scheme}://{authority} names no account. Write {scheme}://container@account.blob.{PUBLIC_CLOUD}, or set AZURE_STORAGE_ACCOUNT_NAME."
            );
            return Err(Error::request("INVALID_PATH", message));
        }
    };
    if default_account.is_some_and(|named| named != account) {
        config.retain(|key, _| !OF_ONE_ACCOUNT.contains(key));
    }
    let given = given_credentials(access, container, &account, &cloud);
    if !given.is_empty() || lease.is_some() {
        config.retain(|key, _| !SIGN_INS.contains(key));
        config.extend(given);
    }
    if let Some(endpoint) = access.setting(&format!("fs.azure.endpoint.{account}")) {
        config.insert(Key::Endpoint, endpoint.to_owned());
    }
    add_defaults(&mut config, &account, &cloud);

    let is_signed = !config.contains_key(&Key::SkipSignature);
    let builder = MicrosoftAzureBuilder::new()
        .with_account(&account)
        .with_container_name(container)
        .with_allow_http(config.get(&Key::Endpoint).is_some_and(|endpoint| endpoint.starts_with("http://")))
        .with_http_connector(Connector);
    let builder =
        lease.into_iter().fold(builder, |builder, lease| builder.with_credentials(lease.provider(credential)));
    let store = config.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value)).build();
    let store = Arc::new(store.map_err(|error| storage_error("open", format!("{scheme}://{authority}"), &error))?);
    let identity = format!("az://{container}@{account}.blob.{cloud}");
    let tagging = match scheme {
        "az" => {
            let protocol = BlobTags { credentials: is_signed.then(|| Arc::clone(store.credentials())), account };
            Tagging::From(Arc::new(Served { objects: store.clone(), request: TagRequest(Arc::new(protocol)) }))
        }
        _ => Tagging::AlwaysEmpty,
    };
    Ok(Store::cloud(store, tagging).also_known_as(&identity))
}

fn credential(keys: Keys) -> Option<AzureCredential> {
    match keys {
        Keys::AzureBearer(token) => Some(AzureCredential::BearerToken(token)),
        Keys::AzureSas(token) => {
            // A `+` in a signature is itself, not a space.
            let query = token.trim_start_matches('?').replace('+', "%2B");
            Some(AzureCredential::SASToken(url::form_urlencoded::parse(query.as_bytes()).into_owned().collect()))
        }
        _ => None,
    }
}

/// The variables of `object_store` and of Azure's own tools, and the cloud that they name.
fn from_environment() -> (Config, String) {
    let known = MicrosoftAzureBuilder::from_env();
    let keys = OF_ONE_ACCOUNT.into_iter().chain(OF_THE_CALLER).chain([Key::AccountName]);
    let mut config: Config =
        keys.filter_map(|key| Some((key, known.get_config_value(&key).filter(|value| value != "false")?))).collect();
    let connection = std::env::var("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    let connection: HashMap<_, _> = connection.split(';').filter_map(|pair| pair.trim().split_once('=')).collect();
    let spellings = [
        (Key::AccountName, "AccountName", "AZURE_STORAGE_ACCOUNT"),
        (Key::AccessKey, "AccountKey", "AZURE_STORAGE_KEY"),
        (Key::SasKey, "SharedAccessSignature", "AZURE_STORAGE_SAS_TOKEN"),
        (Key::Endpoint, "BlobEndpoint", "AZURE_STORAGE_SERVICE_ENDPOINT"),
    ];
    for (key, part, variable) in spellings {
        if let Some(value) = connection.get(part).map(ToString::to_string).or_else(|| std::env::var(variable).ok()) {
            config.entry(key).or_insert(value);
        }
    }
    (config, connection.get("EndpointSuffix").unwrap_or(&PUBLIC_CLOUD).to_string())
}

/// The statement's token, or else Hadoop's settings for this account.
fn given_credentials(access: &Access, container: &str, account: &str, cloud: &str) -> Config {
    let setting = |name: &str| {
        let for_account = |service| access.setting(&format!("fs.azure.{name}.{account}.{service}.{cloud}"));
        for_account("blob").or_else(|| for_account("dfs")).or_else(|| access.setting(&format!("fs.azure.{name}")))
    };
    let token = access
        .credential("AZURE_SAS_TOKEN")
        .or_else(|| setting(&format!("sas.{container}")))
        .or_else(|| setting("sas.fixed.token"));
    let tenant = setting("account.oauth2.client.endpoint").and_then(|url| url.split('/').nth(3));
    let keys = match token {
        Some(_) => vec![(Key::SasKey, token)],
        None => vec![
            (Key::AccessKey, setting("account.key")),
            (Key::ClientId, setting("account.oauth2.client.id")),
            (Key::ClientSecret, setting("account.oauth2.client.secret")),
            (Key::AuthorityId, tenant),
        ],
    };
    keys.into_iter().filter_map(|(key, value)| Some((key, value?.to_owned()))).collect()
}

fn add_defaults(config: &mut Config, account: &str, cloud: &str) {
    config.entry(Key::Endpoint).or_insert(format!("https://{account}.blob.{cloud}"));
    let authority = [("core.chinacloudapi.cn", AZURE_CHINA), ("core.usgovcloudapi.net", AZURE_GOVERNMENT)];
    if let Some((_, authority)) = authority.into_iter().find(|(suffix, _)| *suffix == cloud) {
        config.entry(Key::AuthorityHost).or_insert(authority.to_owned());
    }
    let has_signed_in = std::env::home_dir().is_some_and(|home| home.join(".azure/azureProfile.json").exists());
    if has_signed_in && !SIGN_INS.iter().any(|key| config.contains_key(key)) {
        config.insert(Key::UseAzureCli, "true".to_owned());
    }
}

struct BlobTags {
    credentials: Option<AzureCredentialProvider>,
    account: String,
}

#[async_trait]
impl TagProtocol for BlobTags {
    fn query(&self) -> &'static str {
        "comp=tags"
    }

    async fn sign(&self, request: &mut HttpRequest) -> object_store::Result<()> {
        if let Some(credentials) = &self.credentials {
            AzureAuthorizer::new(&*credentials.get_credential().await?, &self.account).authorize(request);
        }
        Ok(())
    }
}
