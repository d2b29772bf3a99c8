//! The variables of `object_store` and of Azure's own tools.

use std::collections::HashMap;

use inlet_secret::Secret;
use object_store::azure::authority_hosts::{AZURE_CHINA, AZURE_GOVERNMENT};
use object_store::azure::{AzureConfigKey as Key, MicrosoftAzureBuilder};

use super::Container;

pub(super) const PUBLIC_CLOUD: &str = "core.windows.net";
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

pub(super) type Config = HashMap<Key, Secret>;

pub(super) struct Environment {
    pub account: Option<String>,
    pub cloud: String,
    config: Config,
}

impl Environment {
    pub fn read() -> Self {
        let known = MicrosoftAzureBuilder::from_env();
        let value = |key| known.get_config_value(&key).filter(|value| value != "false").map(Secret::new);
        let keys = OF_ONE_ACCOUNT.into_iter().chain(OF_THE_CALLER).chain([Key::AccountName]);
        let mut config: Config = keys.filter_map(|key| Some((key, value(key)?))).collect();
        let connection = std::env::var("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
        let connection: HashMap<_, _> = connection.split(';').filter_map(|pair| pair.trim().split_once('=')).collect();
        let spellings = [
            (Key::AccountName, "AccountName", "AZURE_STORAGE_ACCOUNT"),
            (Key::AccessKey, "AccountKey", "AZURE_STORAGE_KEY"),
            (Key::SasKey, "SharedAccessSignature", "AZURE_STORAGE_SAS_TOKEN"),
            (Key::Endpoint, "BlobEndpoint", "AZURE_STORAGE_SERVICE_ENDPOINT"),
        ];
        for (key, part, variable) in spellings {
            if let Some(value) = connection.get(part).map(ToString::to_string).or_else(|| std::env::var(variable).ok())
            {
                config.entry(key).or_insert(Secret::new(value));
            }
        }
        Self {
            account: config.remove(&Key::AccountName).map(|account| account.expose().to_owned()),
            cloud: connection.get("EndpointSuffix").unwrap_or(&PUBLIC_CLOUD).to_string(),
            config,
        }
    }

    /// What the settings have `given`, and the rest from here.
    pub fn completing(self, given: Config, container: &Container) -> Config {
        let has_sign_in = |config: &Config| SIGN_INS.iter().any(|key| config.contains_key(key));
        let mut config = self.config;
        if self.account.is_some_and(|named| named != container.account) {
            config.retain(|key, _| !OF_ONE_ACCOUNT.contains(key));
        }
        if has_sign_in(&given) {
            config.retain(|key, _| !SIGN_INS.contains(key));
        }
        if given.contains_key(&Key::ClientSecret) {
            config.remove(&Key::FederatedTokenFile);
        }
        config.extend(given);
        let authorities = [("core.chinacloudapi.cn", AZURE_CHINA), ("core.usgovcloudapi.net", AZURE_GOVERNMENT)];
        if let Some((_, authority)) = authorities.into_iter().find(|(cloud, _)| *cloud == container.cloud) {
            config.entry(Key::AuthorityHost).or_insert(Secret::new(authority));
        }
        let has_signed_in = std::env::home_dir().is_some_and(|home| home.join(".azure/azureProfile.json").exists());
        if has_signed_in && !has_sign_in(&config) {
            config.insert(Key::UseAzureCli, Secret::new("true"));
        }
        config
    }
}
