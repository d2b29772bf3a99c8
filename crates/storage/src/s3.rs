//! S3 and its compatibles.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::Region;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::meta::region::ProvideRegion;
use aws_config::profile::ProfileFileRegionProvider;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use inlet_error::{Error, Kind, Result};
use object_store::aws::{
    AmazonS3Builder, AmazonS3ConfigKey as Key, AwsAuthorizer, AwsCredential, AwsCredentialProvider,
    resolve_bucket_region,
};
use object_store::client::HttpRequest;
use object_store::{ClientOptions, CredentialProvider, StaticCredentialProvider};
use tokio::sync::Mutex;

use crate::store::Tagging;
use crate::tags::{Served, TagProtocol, TagRequest};
use crate::transport::Connector;
use crate::vended::Lease;
use crate::{Access, Keys, Store, storage_error};

/// Temporary credentials are renewed this long before they expire.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);

pub(crate) async fn open(bucket: &str, access: &Access, lease: Option<Arc<Lease>>) -> Result<Store> {
    let failed = |error| storage_error("open", format!("s3://{bucket}"), &error);
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket);

    let endpoint = access
        .setting("fs.s3a.endpoint")
        .map(|endpoint| if endpoint.contains("://") { endpoint.to_owned() } else { format!("https://{endpoint}") })
        .or_else(|| builder.get_config_value(&Key::S3Endpoint))
        .or_else(|| builder.get_config_value(&Key::Endpoint));
    if let Some(endpoint) = &endpoint {
        builder = builder.with_config(Key::S3Endpoint, endpoint).with_allow_http(endpoint.starts_with("http://"));
    }

    let configured =
        access.setting("fs.s3a.endpoint.region").map(str::to_owned).or_else(|| builder.get_config_value(&Key::Region));
    let region = match configured {
        Some(region) => region,
        None => match ProvideRegion::region(&ProfileFileRegionProvider::new()).await {
            Some(region) => region.to_string(),
            None if endpoint.is_some() => "us-east-1".to_owned(),
            None => resolve_bucket_region(bucket, &ClientOptions::new()).await.map_err(failed)?,
        },
    };

    if let Some(lease) = lease {
        let credential = |keys| match keys {
            Keys::Aws(key_id, secret_key, token) => Some(AwsCredential { key_id, secret_key, token }),
            _ => None,
        };
        builder = builder.with_credentials(lease.provider(credential)).with_skip_signature(false);
    } else if let Some(credential) = given_credential(access)? {
        builder =
            builder.with_credentials(Arc::new(StaticCredentialProvider::new(credential))).with_skip_signature(false);
    } else if builder.get_config_value(&Key::AccessKeyId).is_none() {
        let chain = DefaultCredentialsChain::builder().region(Region::new(region.clone())).build().await;
        builder = builder.with_credentials(Arc::new(UsualPlaces { chain, current: Mutex::default() }));
    }
    if let Some(key) = access.customer_key()? {
        builder = builder.with_ssec_encryption(key);
    }
    let is_set = |key| builder.get_config_value(&key).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let (is_signed, requester_pays) = (!is_set(Key::SkipSignature), is_set(Key::RequestPayer));
    let store = Arc::new(builder.with_region(&region).with_http_connector(Connector).build().map_err(failed)?);
    let protocol =
        ObjectTagging { credentials: is_signed.then(|| Arc::clone(store.credentials())), region, requester_pays };
    let tags = Served { objects: store.clone(), request: TagRequest(Arc::new(protocol)) };
    Ok(Store::cloud(store, Tagging::From(Arc::new(tags))))
}

struct ObjectTagging {
    credentials: Option<AwsCredentialProvider>,
    region: String,
    requester_pays: bool,
}

#[async_trait]
impl TagProtocol for ObjectTagging {
    fn query(&self) -> &'static str {
        "tagging"
    }

    async fn sign(&self, request: &mut HttpRequest) -> object_store::Result<()> {
        if let Some(credentials) = &self.credentials {
            let credential = credentials.get_credential().await?;
            AwsAuthorizer::new(&credential, "s3", &self.region)
                .with_request_payer(self.requester_pays)
                .authorize(request, None);
        }
        Ok(())
    }
}

/// The keys of the statement, or else of the session's settings.
fn given_credential(access: &Access) -> Result<Option<AwsCredential>> {
    let inline =
        ["AWS_ACCESS_KEY", "AWS_SECRET_KEY", "AWS_SESSION_TOKEN", "AZURE_SAS_TOKEN"].map(|key| access.credential(key));
    let set = ["fs.s3a.access.key", "fs.s3a.secret.key", "fs.s3a.session.token"].map(|key| access.setting(key));
    match (inline, set) {
        ([None, None, None, None], [None, None, None]) => Ok(None),
        // `object_store` panics on what a header cannot hold.
        _ if inline.iter().chain(&set).flatten().any(|key| key.contains(char::is_control)) => Err(Error::request(
            "COPY_INTO_SYNTAX_ERROR.CREDENTIAL_SYNTAX",
            "An S3 credential holds a line break or another control character.",
        )),
        ([Some(id), Some(secret), token, None], _) | ([None, None, None, None], [Some(id), Some(secret), token]) => {
            Ok(Some(AwsCredential {
                key_id: id.to_owned(),
                secret_key: secret.to_owned(),
                token: token.map(str::to_owned),
            }))
        }
        _ => Err(Error::new(
            Kind::Request,
            "COPY_INTO_SYNTAX_ERROR.CREDENTIAL_SYNTAX",
            "S3 credentials are an access key, a secret key and optionally a session token.",
        )),
    }
}

const SEARCH_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60);

/// The AWS tools' own search: profiles, SSO, web identity, and the container's or instance's role.
struct UsualPlaces {
    chain: DefaultCredentialsChain,
    current: Mutex<Option<Credentials>>,
}

impl std::fmt::Debug for UsualPlaces {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("UsualPlaces")
    }
}

#[async_trait]
impl CredentialProvider for UsualPlaces {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut current = self.current.lock().await;
        let is_fresh =
            |credentials: &Credentials| credentials.expiry().is_none_or(|end| end > SystemTime::now() + RENEWAL_MARGIN);
        let credentials = match current.take().filter(is_fresh) {
            Some(credentials) => credentials,
            None => match tokio::time::timeout(SEARCH_TIMEOUT, self.chain.provide_credentials()).await {
                Ok(found) => found.map_err(|error| error.to_string()),
                Err(_) => Err("the search timed out".to_owned()),
            }
            .map_err(|cause| object_store::Error::Unauthenticated {
                path: String::new(),
                source: format!("found no usable AWS credentials ({cause})").into(),
            })?,
        };
        let credentials = current.insert(credentials);
        Ok(Arc::new(AwsCredential {
            key_id: credentials.access_key_id().to_owned(),
            secret_key: credentials.secret_access_key().to_owned(),
            token: credentials.session_token().map(str::to_owned),
        }))
    }
}
