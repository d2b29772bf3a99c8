//! The settings of Iceberg's REST client that say who the caller is.

use std::sync::Arc;

use async_trait::async_trait;
use http::HeaderMap;
use inlet_catalog::CatalogSettings;
use inlet_error::{Error, Result};
use inlet_rest::{Auth, OAuth, Signer, http_url};
use inlet_secret::Secret;
use inlet_storage::{AwsSigner, Keys};

pub(super) const KEYS: [&str; 17] = [
    "credential",
    "oauth2-server-uri",
    "scope",
    "audience",
    "resource",
    "header.*",
    "rest.auth.type",
    "rest.auth.basic.username",
    "rest.auth.basic.password",
    "rest.sigv4-enabled",
    "rest.signing-name",
    "rest.signing-region",
    "rest.access-key-id",
    "rest.secret-access-key",
    "rest.session-token",
    // A token is always renewed, and always with the client's credentials.
    "token-refresh-enabled",
    "token-exchange-enabled",
];

pub(super) fn auth(settings: &CatalogSettings, url: &str) -> Result<Auth> {
    let required = |key| settings.secret(key).cloned().ok_or_else(|| settings.missing(key));
    match settings.get("rest.auth.type").map(str::to_lowercase).as_deref() {
        _ if let Some(service) = aws_service(settings) => sigv4(settings, service, url),
        None | Some("oauth2") => Ok(oauth2(settings, url)),
        Some("none") => Ok(Auth::None),
        Some("basic") => {
            let user = required("rest.auth.basic.username")?.expose().to_owned();
            Ok(Auth::Basic(user, required("rest.auth.basic.password")?))
        }
        Some(other) => Err(Error::unsupported(format!("The rest.auth.type `{other}`"))),
    }
}

/// The service that requests are signed for, if they are.
pub(super) fn aws_service(settings: &CatalogSettings) -> Option<&str> {
    let is_signed = settings.is_on("rest.sigv4-enabled")
        || settings.get("rest.auth.type").is_some_and(|kind| kind.eq_ignore_ascii_case("sigv4"));
    is_signed.then(|| settings.get("rest.signing-name").unwrap_or("execute-api"))
}

fn oauth2(settings: &CatalogSettings, url: &str) -> Auth {
    let Some(credential) = settings.get("credential") else {
        return settings.secret("token").cloned().map_or(Auth::None, Auth::Token);
    };
    let (id, secret) = credential.split_once(':').unwrap_or(("", credential));
    let own_endpoint = format!("{}/v1/oauth/tokens", url.trim_end_matches('/'));
    let mut parameters = vec![("scope", settings.get("scope").unwrap_or("catalog").to_owned())];
    parameters
        .extend(["audience", "resource"].into_iter().filter_map(|key| Some((key, settings.get(key)?.to_owned()))));
    Auth::OAuth(OAuth {
        url: settings.get("oauth2-server-uri").map_or(own_endpoint, str::to_owned),
        id: id.to_owned(),
        secret: Secret::new(secret),
        parameters,
        is_in_form: true,
    })
}

fn sigv4(settings: &CatalogSettings, service: &str, url: &str) -> Result<Auth> {
    if settings.get("credential").or(settings.get("token")).is_some() {
        return Err(Error::unsupported("SigV4 together with a `token` or `credential`"));
    }
    let given = ["rest.access-key-id", "rest.secret-access-key", "rest.session-token"];
    let keys = match given.map(|key| settings.secret(key).cloned()) {
        [None, None, None] => None,
        [Some(id), Some(secret), token] => Some(Keys::Aws(id, secret, token)),
        [None, ..] => return Err(settings.missing(given[0])),
        [Some(_), None, _] => return Err(settings.missing(given[1])),
    };
    let url = http_url(url);
    let in_host = url.as_ref().and_then(|url| url.domain()?.split_once(".amazonaws.")?.0.rsplit('.').next());
    let region = settings.get("rest.signing-region").or(in_host).or(settings.get("client.region"));
    Ok(Auth::Signed(Arc::new(SigV4(AwsSigner::new(service, region, keys)?))))
}

#[derive(Debug)]
struct SigV4(AwsSigner);

#[async_trait]
impl Signer for SigV4 {
    async fn signature(&self, method: &str, url: &str, body: &[u8]) -> Result<HeaderMap> {
        self.0.signature(method, url, body).await
    }
}
