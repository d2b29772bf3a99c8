//! A request, and its reply.

use std::time::Duration;

use inlet_error::{Condition, Error, Kind, Result};
use inlet_secret::Secret;
use reqwest::Method;
use serde_json::Value;
use url::Url;

const MAX_MESSAGE_CHARS: usize = 600;

/// A request. Each segment of its path is percent-encoded.
#[derive(Clone)]
#[must_use]
pub struct Call {
    pub(crate) method: Method,
    path: Vec<String>,
    query: Vec<(&'static str, String)>,
    pub(crate) headers: Vec<(&'static str, &'static str)>,
    pub(crate) body: Option<Value>,
}

impl Call {
    /// A GET of a fixed path, such as `v1/config`.
    pub fn to(path: &str) -> Self {
        let path = path.split('/').filter(|segment| !segment.is_empty()).map(str::to_owned).collect();
        Self { method: Method::GET, path, query: Vec::new(), headers: Vec::new(), body: None }
    }

    /// Adds segments to the path.
    pub fn and<'a>(mut self, segments: impl IntoIterator<Item = &'a str>) -> Self {
        self.path.extend(segments.into_iter().map(str::to_owned));
        self
    }

    /// Adds a query parameter.
    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.query.push((name, value.to_owned()));
        self
    }

    /// Adds a header.
    pub fn header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.push((name, value));
        self
    }

    /// Makes it a POST.
    pub fn post(self, body: Value) -> Self {
        Self { method: Method::POST, body: Some(body), ..self }
    }

    /// Makes it a PATCH.
    pub fn patch(self, body: Value) -> Self {
        Self { method: Method::PATCH, body: Some(body), ..self }
    }

    /// Makes it a DELETE.
    pub fn delete(self) -> Self {
        Self { method: Method::DELETE, ..self }
    }

    pub(crate) fn url_below(&self, base: &Url) -> Result<Url> {
        if let Some(dots) = self.path.iter().find(|segment| ["", ".", ".."].contains(&segment.as_str())) {
            return Err(Error::request("INVALID_SCHEMA_OR_RELATION_NAME", format!("`{dots}` cannot be a name.")));
        }
        let mut url = base.clone();
        url.path_segments_mut()
            .map_err(|()| Error::internal("a URL without a path"))?
            .pop_if_empty()
            .extend(&self.path);
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        Ok(url)
    }
}

/// A server's answer. It has no `Debug`, since it may hold credentials.
pub struct Reply {
    /// The HTTP status.
    pub status: u16,
    /// The JSON of a success, or null.
    pub body: Value,
    /// What the server said of a failure: its code, message and reasons.
    pub message: String,
    /// Whether an earlier attempt at the same call may have taken effect.
    pub follows_lost_reply: bool,
    pub(crate) retry_after: Option<Duration>,
}

impl Reply {
    pub(crate) fn new(
        host: &str,
        status: u16,
        bytes: &[u8],
        retry_after: Option<Duration>,
        secrets: &[Secret],
    ) -> Result<Self> {
        let parsed = serde_json::from_slice::<Value>(bytes);
        let reply = Self { status, body: Value::Null, message: String::new(), follows_lost_reply: false, retry_after };
        match parsed {
            Err(_) if reply.is_success() && !bytes.trim_ascii().is_empty() && bytes != b"200 OK" => Err(Error::new(
                Kind::Environment,
                Condition::ServerError,
                format!("A reply of {host} is not JSON. Check its address."),
            )),
            parsed if reply.is_success() => Ok(Self { body: parsed.unwrap_or_default(), ..reply }),
            parsed => {
                let message = parsed
                    .ok()
                    .and_then(|body| explanation(&body))
                    .unwrap_or_else(|| String::from_utf8_lossy(bytes).trim().to_owned());
                let message = secrets.iter().fold(message, |message, secret| secret.removed_from(&message));
                Ok(Self { message: message.chars().take(MAX_MESSAGE_CHARS).collect(), ..reply })
            }
        }
    }

    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Whether the same call may well succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self.status, 408 | 429 | 500 | 502..=504)
    }

    /// The failure, worded as "Cannot `action`: what the server said. `advice`".
    pub fn error(&self, action: &str, advice: &str) -> Error {
        let (kind, class, advice) = match self.status {
            300..=399 => {
                (Kind::Environment, "SERVER_ERROR", "Redirects are not followed. Set the address that it leads to.")
            }
            401 | 419 => (Kind::Environment, "UNAUTHENTICATED", "Check the token, or the client's id and secret."),
            403 => (Kind::Environment, "PERMISSION_DENIED", advice),
            _ if self.is_transient() => (Kind::Transient, "SERVER_ERROR", ""),
            _ => (Kind::Request, "REQUEST_REFUSED", advice),
        };
        let message =
            format!("Cannot {action} (HTTP {}): {}. {advice}", self.status, self.message.trim_end_matches('.'));
        Error::new(kind, class, message.trim_end())
    }

    /// The body of a success.
    pub fn success(self, action: &str) -> Result<Value> {
        if self.is_success() { Ok(self.body) } else { Err(self.error(action, "")) }
    }
}

/// The words of an error, in the shapes that Unity Catalog, Iceberg, OAuth and OpenAI give them.
fn explanation(body: &Value) -> Option<String> {
    let places =
        ["/error_code", "/errorCode", "/error", "/error/type", "/message", "/error/message", "/error_description"];
    let reasons = body["details"].as_array().into_iter().flatten().map(|detail| &detail["reason"]);
    let words: Vec<_> =
        places.iter().filter_map(|place| body.pointer(place)).chain(reasons).filter_map(Value::as_str).collect();
    (!words.is_empty()).then(|| words.join(": "))
}
