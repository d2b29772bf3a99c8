//! Object tags.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use http::HeaderValue;
use http::header::{CONTENT_LENGTH, ETAG, LAST_MODIFIED};
use inlet_error::{Error, Kind, Result};
use object_store::client::{HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody, HttpResponse};
use object_store::{GetOptions, ObjectStore};
use serde::Deserialize;

use crate::{Object, storage_error};

/// An object's tags.
pub type Tags = BTreeMap<String, String>;

/// Where `_object_metadata.tags` comes from. A host engine implements it for stores of its own.
#[async_trait]
pub trait TagSource: Debug + Send + Sync {
    /// The tags of one object. An error makes them NULL, and the statement reports it.
    async fn tags(&self, object: &Object) -> Result<Tags>;
}

/// A cloud's way to ask for tags.
#[async_trait]
pub(crate) trait TagProtocol: Send + Sync {
    /// The query that turns an object's URL into that of its tags.
    fn query(&self) -> &'static str;

    /// Adds the credentials.
    async fn sign(&self, request: &mut HttpRequest) -> object_store::Result<()>;
}

/// Turns the GET that carries it into a request for the object's tags.
#[derive(Clone)]
pub(crate) struct TagRequest(pub Arc<dyn TagProtocol>);

impl TagRequest {
    pub async fn send(&self, client: &HttpClient, get: HttpRequest) -> Result<HttpResponse, HttpError> {
        let url = get.uri().to_string();
        let url = format!("{}?{}", url.split_once('?').map_or(url.as_str(), |(object, _)| object), self.0.query());
        let request = http::Request::get(url).body(HttpRequestBody::empty());
        let mut request = request.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        self.0.sign(&mut request).await.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        let (mut reply, body) = client.execute(request).await?.into_parts();
        let body = body.bytes().await?;
        // `object_store` takes the reply for an object, and requires these of one.
        reply.headers.insert(CONTENT_LENGTH, body.len().into());
        reply.headers.insert(ETAG, HeaderValue::from_static("\"tags\""));
        reply.headers.insert(LAST_MODIFIED, HeaderValue::from_static("Thu, 01 Jan 1970 00:00:00 GMT"));
        Ok(HttpResponse::from_parts(reply, body.into()))
    }
}

/// The tags of a store that serves them.
pub(crate) struct Served {
    pub objects: Arc<dyn ObjectStore>,
    pub request: TagRequest,
}

impl Debug for Served {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Served")
    }
}

#[async_trait]
impl TagSource for Served {
    async fn tags(&self, object: &Object) -> Result<Tags> {
        let mut options = GetOptions::default();
        options.extensions.insert(self.request.clone());
        let reply = async { self.objects.get_opts(object.location.key(), options).await?.bytes().await }.await;
        let reply = reply.map_err(|error| storage_error("read the tags of", &object.location, &error))?;
        let document: Document = quick_xml::de::from_reader(&reply[..]).map_err(|error| {
            Error::new(
                Kind::Environment,
                "STORAGE_ERROR",
                format!("Cannot read the tags of {}: {error}.", object.location),
            )
        })?;
        Ok(document.tag_set.tag.into_iter().map(|tag| (tag.key, tag.value)).collect())
    }
}

/// S3's `Tagging` and Azure's `Tags` differ only in the name of the root.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Document {
    #[serde(default)]
    tag_set: TagSet,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "PascalCase")]
struct TagSet {
    #[serde(default)]
    tag: Vec<Tag>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Tag {
    key: String,
    #[serde(default)]
    value: String,
}
