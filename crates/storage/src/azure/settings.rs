//! The settings of Hadoop's ABFS and WASB.

use inlet_error::{Error, Result};
use inlet_secret::Secret;
use object_store::azure::AzureConfigKey as Key;

use super::Container;
use super::environment::Config;
use crate::Access;
use crate::settings::{BucketSettings, Vocabulary, endpoint_url};

const AUTH_TYPE: &str = "account.auth.type";
const ACCOUNT_KEY: &str = "account.key";
const SAS: &str = "sas.fixed.token";
const SAS_PROVIDER: &str = "sas.token.provider.type";
const KEY_PROVIDER: &str = "account.keyprovider";
const OAUTH_PROVIDER: &str = "account.oauth.provider.type";
const TOKEN_ENDPOINT: &str = "account.oauth2.client.endpoint";
const OAUTH: &str = "account.oauth";
/// The settings that `object_store` takes as they are.
const KEYS: [(&str, Key); 8] = [
    ("endpoint", Key::Endpoint),
    (ACCOUNT_KEY, Key::AccessKey),
    (SAS, Key::SasKey),
    ("account.oauth2.client.id", Key::ClientId),
    ("account.oauth2.client.secret", Key::ClientSecret),
    ("account.oauth2.msi.tenant", Key::AuthorityId),
    ("account.oauth2.msi.endpoint", Key::MsiEndpoint),
    ("account.oauth2.token.file", Key::FederatedTokenFile),
];

const VOCABULARY: Vocabulary = Vocabulary {
    prefix: "fs.azure.",
    sign_in: &[
        AUTH_TYPE,
        ACCOUNT_KEY,
        SAS,
        KEY_PROVIDER,
        SAS_PROVIDER,
        OAUTH_PROVIDER,
        TOKEN_ENDPOINT,
        "account.oauth2.client.id",
        "account.oauth2.client.secret",
        "account.oauth2.msi.tenant",
        "account.oauth2.msi.endpoint",
        "account.oauth2.token.file",
    ],
    // HTTPS is used whatever that flag says.
    others: &["endpoint", "always.use.https"],
    aliases: &[],
};

/// What a setting is given for. The nearer beats the wider.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    All,
    Account,
    Container,
}

/// The settings for a container, with those of only one way to sign in. The statement's token beats them.
pub(crate) fn settings(container: &Container, access: &Access) -> Result<BucketSettings> {
    access.allow_only(&["AZURE_SAS_TOKEN"], "Azure")?;
    let mut settings = BucketSettings::default();
    for wanted in [Scope::All, Scope::Account, Scope::Container] {
        let given = access.settings(VOCABULARY.prefix).filter_map(|(key, value)| {
            let (name, _) = scoped(key, container).filter(|(_, scope)| *scope == wanted)?;
            Some((name, value))
        });
        settings = settings.overridden_by(VOCABULARY.admit(given)?);
    }
    if let Some(token) = access.credential("AZURE_SAS_TOKEN") {
        settings.sign_in = [(SAS.to_owned(), token.clone())].into();
    }
    let chosen = chosen_sign_in(&settings)?;
    settings.sign_in.retain(|name, _| name.starts_with(chosen));
    Ok(settings)
}

/// A setting's own name and its scope, unless it is for another account or container.
fn scoped<'a>(key: &'a str, container: &Container) -> Option<(&'a str, Scope)> {
    let account = container.account.to_ascii_lowercase();
    if let Some(named) = key.strip_prefix("endpoint.") {
        return (named == account).then_some(("endpoint", Scope::Account));
    }
    let for_account =
        |service| key.strip_suffix(&format!(".{account}.{service}.{}", container.cloud.to_ascii_lowercase()));
    let (name, scope) = match for_account("blob").or_else(|| for_account("dfs")) {
        Some(name) => (name, Scope::Account),
        None if key.contains(".blob.") || key.contains(".dfs.") => return None,
        None => (key, Scope::All),
    };
    let token_of =
        name.strip_prefix("sas.fixed.token.").or(name.strip_prefix("sas.")).filter(|rest| !rest.contains('.'));
    match token_of {
        Some(named) => named.eq_ignore_ascii_case(&container.name).then_some((SAS, Scope::Container)),
        None => Some((name, scope)),
    }
}

/// What the names of the settings that sign in start with.
fn chosen_sign_in(settings: &BucketSettings) -> Result<&'static str> {
    let providers: [(&str, &[&str]); 3] = [
        (KEY_PROVIDER, &["SimpleKeyProvider"]),
        (SAS_PROVIDER, &["FixedSASTokenProvider"]),
        (OAUTH_PROVIDER, &["ClientCredsTokenProvider", "MsiTokenProvider", "WorkloadIdentityTokenProvider"]),
    ];
    for (name, served) in providers {
        if let Some(class) = settings.get(name).filter(|class| !served.iter().any(|known| class.ends_with(known))) {
            return Err(Error::unsupported(format!("{class} in the setting fs.azure.{name}")));
        }
    }
    let named =
        VOCABULARY.choice(settings, AUTH_TYPE, &[("SharedKey", ACCOUNT_KEY), ("SAS", SAS), ("OAuth", OAUTH)])?;
    let given = || [SAS, ACCOUNT_KEY].into_iter().find(|name| settings.get(name).is_some());
    Ok(named.or_else(given).unwrap_or(OAUTH))
}

pub(super) fn config(settings: &BucketSettings) -> Result<Config> {
    let mut config: Config =
        KEYS.into_iter().filter_map(|(name, key)| Some((key, settings.secret(name)?.clone()))).collect();
    if let Some(endpoint) = settings.get(TOKEN_ENDPOINT) {
        let endpoint = endpoint_url(endpoint, "https")?;
        let tenant = endpoint.path().split('/').nth(1).unwrap_or_default();
        config.insert(Key::AuthorityId, Secret::new(tenant));
        config.insert(Key::AuthorityHost, Secret::new(endpoint.origin().ascii_serialization()));
    }
    Ok(config)
}
