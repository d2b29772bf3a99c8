//! Replies that are no success.

use http::response::Parts;
use http::{HeaderValue, Method, StatusCode};
use inlet_secret::{Secret, has_credential};
use object_store::client::{HttpError, HttpResponse};

use crate::Keys;
use crate::failure::element;

/// The codes with which stores refuse keys that were good a while ago.
const LAPSED_KEYS: [&str; 7] = [
    "ExpiredToken",
    "TokenRefreshRequired",
    "InvalidToken",
    "InvalidTokenId",
    "InvalidAccessKeyId",
    "AuthenticationFailed",
    "InvalidAuthenticationInfo",
];

pub(crate) struct Refusal {
    head: Parts,
    body: String,
    /// Those that the request was signed with.
    pub keys: Option<Keys>,
}

impl Refusal {
    pub(super) async fn read(reply: HttpResponse, keys: Option<Keys>) -> Result<Self, HttpError> {
        let (head, body) = reply.into_parts();
        Ok(Self { head, body: String::from_utf8_lossy(&body.bytes().await?).into_owned(), keys })
    }

    pub fn status(&self) -> u16 {
        self.head.status.as_u16()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name).map(HeaderValue::to_str)?.ok()
    }

    pub fn element(&self, name: &str) -> Option<&str> {
        element(&self.body, name)
    }

    /// The reply to a HEAD has no body to tell by.
    pub(super) fn may_be_for_lapsed_keys(&self, method: &Method) -> bool {
        let has_such_code = self.element("Code").map_or(method == Method::HEAD, |code| LAPSED_KEYS.contains(&code));
        self.keys.is_some() && (self.status() == 401 || (matches!(self.status(), 400 | 403) && has_such_code))
    }

    /// The reply with only its code and its message. The rest may echo the signed request, and so may a proxy's page.
    pub(super) fn into_reply(mut self) -> HttpResponse {
        // S3 says this with a 400, which `object_store` would not retry.
        if self.element("Code") == Some("RequestTimeout") {
            self.head.status = StatusCode::REQUEST_TIMEOUT;
        }
        let message = self.element("Message").and_then(|message| message.lines().next());
        let message = message.filter(|message| !has_credential(message)).unwrap_or_default();
        let body = self.element("Code").map(|code| format!("<Code>{code}</Code><Message>{message}</Message>"));
        let secrets = self.keys.iter().flat_map(Keys::sent);
        let body = secrets.fold(body.unwrap_or_default(), |body, secret: &Secret| secret.removed_from(&body));
        HttpResponse::from_parts(self.head, body.into())
    }
}
