//! How to reach a server.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use inlet_error::{Error, Result};
use inlet_secret::{Secret, is_secret_key};
use url::{Host, Url};

use crate::Auth;

/// How to reach a server.
#[derive(Clone)]
pub struct Server {
    /// Its address. Without a scheme it is HTTPS.
    pub url: String,
    /// How to sign in.
    pub auth: Auth,
    /// What every request has besides.
    pub headers: Vec<(String, Secret)>,
    /// The `User-Agent`.
    pub user_agent: String,
    /// Whether secrets may go over plain HTTP beyond this machine.
    pub allows_http: bool,
    /// What the user must set to allow that.
    pub allow_http_setting: String,
    /// How long one request may take.
    pub timeout: Duration,
    /// For how long a request is repeated while the server is busy.
    pub patience: Duration,
    /// The limit on a reply's bytes, and the setting that raises it, if there is one.
    pub max_reply: (usize, Option<String>),
}

impl Server {
    pub(crate) fn checked_url(&self, text: &str) -> Result<Url> {
        // The text is not echoed, as it may hold a password.
        let invalid = |why: &str| Error::request("INVALID_CONF_VALUE", format!("A server's address {why}."));
        let mut url = http_url(text).ok_or_else(|| invalid("must be an HTTP URL"))?;
        url.set_query(None);
        url.set_fragment(None);
        let is_loopback = match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        };
        let has_secret = !matches!(self.auth, Auth::None) || self.headers.iter().any(|(name, _)| is_secret_key(name));
        if !url.username().is_empty() || url.password().is_some() {
            Err(invalid("must not hold a user or password"))
        } else if url.scheme() == "http" && has_secret && !(is_loopback || self.allows_http) {
            Err(invalid(&format!(
                "must be HTTPS to be sent a secret, and {url} is not. {} allows plain HTTP",
                self.allow_http_setting
            )))
        } else {
            Ok(url)
        }
    }

    pub(crate) fn header_map(&self) -> Result<HeaderMap> {
        let header = |(name, value): &(String, Secret)| {
            let parts = HeaderName::try_from(name).ok().zip(HeaderValue::from_str(value.expose()).ok());
            parts.ok_or_else(|| Error::request("INVALID_CONF_VALUE", "A header holds a character that none can."))
        };
        self.headers.iter().map(header).collect()
    }
}

/// Reads a server's address. Without a scheme it is HTTPS.
pub fn http_url(text: &str) -> Option<Url> {
    let url = Url::parse(&if text.contains("://") { text.to_owned() } else { format!("https://{text}") });
    url.ok().filter(|url| ["http", "https"].contains(&url.scheme()))
}
