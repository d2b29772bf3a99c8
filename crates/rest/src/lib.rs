//! JSON over HTTP, with tokens, OAuth and retries.
//!
//! A [`Client`] talks to one server. It follows no redirect, so its token reaches no other host.

mod auth;
mod call;

use std::time::Duration;

use inlet_error::{Error, Kind, Result};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use url::{Host, Url};

use self::auth::Tokens;
pub use self::auth::{Auth, OAuth};
pub use self::call::{Call, Reply};

const MAX_ATTEMPTS: u32 = 7;
const MAX_PAUSE: Duration = Duration::from_secs(30);

/// How to reach a server. It has no `Debug`, since it holds secrets.
#[derive(Clone)]
pub struct Server {
    /// Its address. Without a scheme it is HTTPS.
    pub url: String,
    /// How to sign in.
    pub auth: Auth,
    /// The `User-Agent`.
    pub user_agent: String,
    /// Whether secrets may go over plain HTTP beyond this machine.
    pub allows_http: bool,
    /// What the user must set to allow that.
    pub allow_http_setting: String,
    /// How long one request may take.
    pub timeout: Duration,
    /// The limit on a reply's bytes, and the setting that raises it, if there is one.
    pub max_reply: (usize, Option<String>),
}

/// A connection to a [`Server`].
pub struct Client {
    http: reqwest::Client,
    base: Url,
    tokens: Tokens,
    max_reply: (usize, Option<String>),
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.base.as_str())
    }
}

impl Server {
    fn checked_url(&self, text: &str) -> Result<Url> {
        // The text is not echoed, as it may hold a password.
        let invalid = |why: &str| Error::request("INVALID_CONF_VALUE", format!("A server's address {why}."));
        let url = Url::parse(&if text.contains("://") { text.to_owned() } else { format!("https://{text}") });
        let mut url = url
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()))
            .ok_or_else(|| invalid("must be an HTTP URL"))?;
        url.set_query(None);
        let is_loopback = match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        };
        if !url.username().is_empty() || url.password().is_some() {
            Err(invalid("must not hold a user or password"))
        } else if url.scheme() == "http" && !(is_loopback || self.allows_http || matches!(self.auth, Auth::None)) {
            Err(invalid(&format!(
                "must be HTTPS to be sent a secret, and {url} is not. {} allows plain HTTP",
                self.allow_http_setting
            )))
        } else {
            Ok(url)
        }
    }
}

impl Client {
    /// Checks the addresses. It sends nothing.
    pub fn new(server: &Server) -> Result<Self> {
        let http = reqwest::Client::builder()
            .user_agent(&server.user_agent)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .timeout(server.timeout);
        let http = http
            .build()
            .map_err(|error| Error::request("INVALID_CONF_VALUE", format!("Cannot set up HTTP: {}.", cause(error))))?;
        Ok(Self {
            base: server.checked_url(&server.url)?,
            tokens: Tokens::new(server)?,
            http,
            max_reply: server.max_reply.clone(),
        })
    }

    /// Makes a call, and repeats it while the server is busy or out of reach. Any status is a reply.
    pub async fn send(&self, call: &Call) -> Result<Reply> {
        self.with_retries(|| self.send_once(call)).await
    }

    /// Makes a call that must not be repeated blindly. Only an expired token has it sent again.
    pub async fn send_once(&self, call: &Call) -> Result<Reply> {
        let mut url = self.base.clone();
        if let Some(dots) = call.path.iter().find(|segment| ["", ".", ".."].contains(&segment.as_str())) {
            return Err(Error::request("INVALID_SCHEMA_OR_RELATION_NAME", format!("`{dots}` cannot be a name.")));
        }
        url.path_segments_mut()
            .map_err(|()| Error::internal("a URL without a path"))?
            .pop_if_empty()
            .extend(&call.path);
        let mut refused = None;
        loop {
            let token = self.tokens.current(self, refused.as_deref()).await?;
            let request = self.http.request(call.method.clone(), url.clone()).query(&call.query);
            let request = call.headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
            let request = token.iter().fold(request, reqwest::RequestBuilder::bearer_auth);
            let request = call
                .body
                .iter()
                .fold(request, |request, body| request.header(CONTENT_TYPE, "application/json").body(body.to_string()));
            let reply = self.execute(request, token.as_deref()).await?;
            if reply.status != 401 || refused.is_some() || !self.tokens.can_renew() {
                return Ok(reply);
            }
            refused = token;
        }
    }

    async fn with_retries<F: Future<Output = Result<Reply>>>(&self, attempt: impl Fn() -> F) -> Result<Reply> {
        for attempts in 1..MAX_ATTEMPTS {
            let asked = match attempt().await {
                Ok(reply) if reply.is_transient() => reply.retry_after,
                Err(error) if error.class() == "SERVER_UNREACHABLE" => None,
                settled => return settled,
            };
            tokio::time::sleep(asked.unwrap_or_else(|| backoff(attempts)).min(MAX_PAUSE)).await;
        }
        attempt().await
    }

    /// `secret` is kept out of the reply's message, in case the server echoes it.
    async fn execute(&self, request: reqwest::RequestBuilder, secret: Option<&str>) -> Result<Reply> {
        let host = self.base.authority();
        let failed = |error: reqwest::Error| match error.is_builder() {
            true => {
                Error::request("INVALID_CONF_VALUE", format!("The token for {host} holds a character that none can."))
            }
            false => {
                Error::new(Kind::Transient, "SERVER_UNREACHABLE", format!("No answer from {host}: {}.", cause(error)))
            }
        };
        let (mut response, mut body) = (request.send().await.map_err(failed)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            body.extend_from_slice(&chunk);
            let (limit, setting) = &self.max_reply;
            if body.len() > *limit {
                let remedy =
                    setting.as_ref().map(|setting| format!(", which the setting {setting} raises")).unwrap_or_default();
                let message = format!("A reply of {host} is past the limit of {limit} bytes{remedy}.");
                return Err(Error::new(Kind::Environment, "SERVER_ERROR", message));
            }
        }
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        Reply::new(host, response.status().as_u16(), &body, retry_after.map(Duration::from_secs), secret)
    }
}

/// How long to wait after this many failed attempts.
pub fn backoff(attempts: u32) -> Duration {
    Duration::from_millis(fastrand::u64(50..100) << attempts.min(7))
}

fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
