//! The HTTP layer under the cloud stores. It lets a request carry, as an extension, a wish that `object_store` has no
//! call for, while that crate still builds the URL, retries and sorts out the errors.

use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use http::HeaderMap;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};

use crate::tags::TagRequest;

/// Asks for the headers of the last successful reply.
#[derive(Debug, Clone, Default)]
pub(crate) struct Capture(Arc<Mutex<HeaderMap>>);

impl Capture {
    pub fn take(&self) -> HeaderMap {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[derive(Debug)]
pub(crate) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Service(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct Service(HttpClient);

#[async_trait]
impl HttpService for Service {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if let Some(tags) = request.extensions_mut().remove::<TagRequest>() {
            return tags.send(&self.0, request).await;
        }
        let capture = request.extensions_mut().remove::<Capture>();
        let mut response = self.0.execute(request).await?;
        if let Some(capture) = capture.filter(|_| response.status().is_success()) {
            response.headers().clone_into(&mut capture.0.lock().unwrap_or_else(PoisonError::into_inner));
        }
        // `object_store` fails a whole read over a metadata value that is not ASCII.
        let headers = response.headers_mut();
        let not_ascii: Vec<_> =
            headers.iter().filter(|(_, value)| value.to_str().is_err()).map(|(name, _)| name.clone()).collect();
        for name in not_ascii {
            headers.remove(name);
        }
        Ok(response)
    }
}
