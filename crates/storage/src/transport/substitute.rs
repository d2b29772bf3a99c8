//! Requests that `object_store` has no call for. Each travels as a GET of its object, so that it is retried like any
//! other.

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, ETAG, LAST_MODIFIED};
use http::{HeaderValue, Method};
use inlet_error::{Error, Result};
use object_store::client::{HttpError, HttpRequest, HttpRequestBody, HttpResponse};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore};

/// The request to make of an object in place of a GET.
#[derive(Debug, Clone)]
pub(crate) struct Substitute {
    pub method: Method,
    pub query: Option<&'static str>,
}

impl Substitute {
    /// Makes the request through a store that has our transport, and gives the reply's body.
    pub async fn send(self, objects: &dyn ObjectStore, key: &Path) -> object_store::Result<Bytes> {
        let mut options = GetOptions::default();
        options.extensions.insert(self);
        objects.get_opts(key, options).await?.bytes().await
    }

    pub(super) fn request(self, get: &HttpRequest) -> Result<HttpRequest> {
        let url = self.query.map_or_else(|| get.uri().to_string(), |query| format!("{}?{query}", get.uri()));
        http::Request::builder().method(self.method).uri(url).body(HttpRequestBody::empty()).map_err(Error::internal)
    }

    /// `object_store` takes the reply for an object, and requires some headers of one.
    pub(super) async fn as_object(reply: HttpResponse) -> Result<HttpResponse, HttpError> {
        let (mut head, body) = reply.into_parts();
        let body = body.bytes().await?;
        head.headers.insert(CONTENT_LENGTH, body.len().into());
        head.headers.insert(ETAG, HeaderValue::from_static("\"substitute\""));
        head.headers.insert(LAST_MODIFIED, HeaderValue::from_static("Thu, 01 Jan 1970 00:00:00 GMT"));
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}
