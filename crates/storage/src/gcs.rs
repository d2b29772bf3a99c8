//! Google Cloud Storage, through its XML API.

use std::sync::Arc;

use async_trait::async_trait;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION};
use http::{HeaderValue, Method};
use inlet_error::{Error, Result};
use inlet_secret::Secret;
use object_store::client::HttpRequest;
use object_store::gcp::{GcpCredential, GcpCredentialProvider, GoogleCloudStorageBuilder, GoogleConfigKey as Key};
use object_store::{ClientConfigKey, StaticCredentialProvider};

use crate::failure::sign_in_error;
use crate::settings::{BucketSettings, Vocabulary, endpoint_url};
use crate::store::Tagging;
use crate::transport::{PlainConnector, Protocol, Transport, retries};
use crate::vended::{Lease, check_printable, unfit};
use crate::{Access, Keys, Store, storage_error};

const KEY_FILE: &str = "auth.service.account.json.keyfile";
const PRIVATE_KEY: &str = "auth.service.account.private.key";
const PRIVATE_KEY_ID: &str = "auth.service.account.private.key.id";
const EMAIL: &str = "auth.service.account.email";
const BILLED_PROJECT: &str = "requester.pays.project.id";

const VOCABULARY: Vocabulary = Vocabulary {
    prefix: "fs.gs.",
    sign_in: &[
        "auth.type",
        "auth.null.enable",
        "auth.access.token",
        "auth.service.account.enable",
        KEY_FILE,
        PRIVATE_KEY,
        PRIVATE_KEY_ID,
        EMAIL,
    ],
    others: &["storage.root.url", "requester.pays.mode", BILLED_PROJECT, "project.id"],
    aliases: &[],
};

pub(crate) fn settings(access: &Access) -> Result<BucketSettings> {
    access.allow_only(&[], "Google Cloud Storage")?;
    VOCABULARY.admit(access.settings(VOCABULARY.prefix))
}

pub(crate) fn open(bucket: &str, settings: &BucketSettings, vended: Option<Arc<Lease>>) -> Result<Store> {
    let failed = |error| storage_error("open", format!("gs://{bucket}"), &error);
    let builder = with_endpoint(with_service_account(settings)?.with_bucket_name(bucket), settings)?;
    let token = settings.secret("auth.access.token").cloned();
    let token = token.or_else(|| std::env::var("GOOGLE_OAUTH_ACCESS_TOKEN").ok().map(Secret::new));
    let is_anonymous =
        is_anonymous(settings)? || builder.get_config_value(&Key::SkipSignature).as_deref() == Some("true");
    let own_credentials = match vended.is_some() || token.is_some() || is_anonymous {
        true => None,
        false => {
            Some(Arc::clone(builder.clone().with_http_connector(PlainConnector).build().map_err(failed)?.credentials()))
        }
    };
    let lease = vended.unwrap_or_else(|| Lease::fixed(token.filter(|_| !is_anonymous).map(Keys::Google)));
    let protocol = GcsProtocol { own_credentials, billed_project: billed_project(settings)? };
    // The transport signs. The library's writes look for credentials even so, and with none given would ask the
    // metadata server.
    let builder = builder
        .with_credentials(Arc::new(StaticCredentialProvider::new(GcpCredential { bearer: String::new() })))
        .with_skip_signature(true)
        .with_retry(retries())
        .with_http_connector(Transport::new(protocol, lease));
    Ok(Store::cloud(Arc::new(builder.build().map_err(failed)?), Tagging::AlwaysEmpty))
}

/// The environment's, unless the settings name a service account.
fn with_service_account(settings: &BucketSettings) -> Result<GoogleCloudStorageBuilder> {
    match (settings.get(KEY_FILE), [PRIVATE_KEY, PRIVATE_KEY_ID, EMAIL].map(|name| settings.get(name))) {
        (Some(file), _) => Ok(without_credentials().with_service_account_path(file)),
        (None, [Some(key), Some(id), Some(email)]) => {
            // A key that was copied from its JSON file has its line breaks spelt out.
            let key = key.replace("\\n", "\n");
            let account = serde_json::json!({ "private_key": key, "private_key_id": id, "client_email": email });
            Ok(without_credentials().with_service_account_key(account.to_string()))
        }
        (None, [None, None, _]) => Ok(GoogleCloudStorageBuilder::from_env()),
        _ => {
            Err(VOCABULARY
                .invalid(PRIVATE_KEY, &format!("given together with fs.gs.{PRIVATE_KEY_ID} and fs.gs.{EMAIL}")))
        }
    }
}

/// What the environment says of the connection.
fn without_credentials() -> GoogleCloudStorageBuilder {
    let variables = std::env::vars_os().filter_map(|(name, value)| {
        let name = name.to_str().filter(|name| name.starts_with("GOOGLE_"))?.to_ascii_lowercase();
        Some((name.parse().ok().filter(|key| matches!(key, Key::Client(_) | Key::BaseUrl))?, value.into_string().ok()?))
    });
    variables.fold(GoogleCloudStorageBuilder::new(), |builder, (key, value)| builder.with_config(key, value))
}

fn with_endpoint(builder: GoogleCloudStorageBuilder, settings: &BucketSettings) -> Result<GoogleCloudStorageBuilder> {
    let given = settings.get("storage.root.url").map(str::to_owned).or_else(|| builder.get_config_value(&Key::BaseUrl));
    let Some(url) = given.map(|text| endpoint_url(&text, "https")).transpose()? else { return Ok(builder) };
    Ok(builder
        .with_config(Key::Client(ClientConfigKey::AllowHttp), (url.scheme() == "http").to_string())
        .with_config(Key::BaseUrl, url.as_str().trim_end_matches('/')))
}

fn is_anonymous(settings: &BucketSettings) -> Result<bool> {
    const TYPES: [(&str, bool); 4] = [
        ("UNAUTHENTICATED", true),
        ("APPLICATION_DEFAULT", false),
        ("COMPUTE_ENGINE", false),
        ("SERVICE_ACCOUNT_JSON_KEYFILE", false),
    ];
    let by_type = VOCABULARY.choice(settings, "auth.type", &TYPES)?;
    Ok(by_type.or(VOCABULARY.flag(settings, "auth.null.enable")?).unwrap_or(false))
}

/// The project that pays for the requests, if the bucket's owner does not.
fn billed_project(settings: &BucketSettings) -> Result<Option<HeaderValue>> {
    if VOCABULARY.choice(settings, "requester.pays.mode", &[("ENABLED", true), ("DISABLED", false)])? != Some(true) {
        return Ok(None);
    }
    let project = settings.get(BILLED_PROJECT).or(settings.get("project.id"));
    let project = project.and_then(|project| HeaderValue::from_str(project).ok());
    project.map(Some).ok_or_else(|| VOCABULARY.invalid(BILLED_PROJECT, "the id of a project"))
}

#[derive(Debug)]
struct GcsProtocol {
    own_credentials: Option<GcpCredentialProvider>,
    billed_project: Option<HeaderValue>,
}

#[async_trait]
impl Protocol for GcsProtocol {
    async fn prepare(&self, request: &mut HttpRequest, keys: Option<&Keys>) -> Result<()> {
        // Otherwise an object with `Content-Encoding: gzip` is served unpacked, with neither its length nor the range
        // asked for.
        if [Method::GET, Method::HEAD].contains(request.method()) && request.uri().query().is_none() {
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        if let Some(project) = &self.billed_project {
            request.headers_mut().insert("x-goog-user-project", project.clone());
        }
        request.headers_mut().remove(AUTHORIZATION);
        let token = match (keys, &self.own_credentials) {
            (Some(Keys::Google(token)), _) => token.clone(),
            (Some(_), _) => return Err(unfit()),
            (None, Some(own)) => Secret::new(&own.get_credential().await.map_err(sign_in_error)?.bearer),
            (None, None) => return Ok(()),
        };
        check_printable(token.expose())?;
        let bearer = HeaderValue::from_str(&format!("Bearer {}", token.expose())).map_err(Error::internal)?;
        request.headers_mut().insert(AUTHORIZATION, bearer);
        Ok(())
    }
}
