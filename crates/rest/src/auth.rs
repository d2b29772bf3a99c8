//! The ways to sign in, and the bearer tokens that some of them fetch.

use std::fmt::Debug;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use http::HeaderMap;
use inlet_error::{Error, Kind, Result, excerpt};
use inlet_secret::Secret;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::Client;

/// A token is renewed this long before it expires, or halfway if that is later.
const RENEWAL_MARGIN: Duration = Duration::from_secs(30);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

/// How to sign in.
#[derive(Debug, Clone)]
pub enum Auth {
    /// Not at all.
    None,
    /// With a fixed token.
    Token(Secret),
    /// With a user's name and password.
    Basic(String, Secret),
    /// With tokens that are fetched as needed.
    OAuth(OAuth),
    /// With tokens that a program prints as OAuth's JSON. The program comes first, and then its arguments.
    Command(String, Vec<String>),
    /// By signing each request.
    Signed(Arc<dyn Signer>),
}

/// OAuth's client credentials.
#[derive(Debug, Clone)]
pub struct OAuth {
    /// The token endpoint.
    pub url: String,
    /// The client's id.
    pub id: String,
    /// The client's secret.
    pub secret: Secret,
    /// What to ask for, such as a `scope`.
    pub parameters: Vec<(&'static str, String)>,
    /// Whether the id and secret go in the form, as Iceberg has it, rather than in a header.
    pub is_in_form: bool,
}

/// Signs requests.
#[async_trait]
pub trait Signer: Debug + Send + Sync {
    /// The headers to add to a request.
    async fn signature(&self, method: &str, url: &str, body: &[u8]) -> Result<HeaderMap>;
}

impl Auth {
    pub(crate) fn renews_tokens(&self) -> bool {
        matches!(self, Self::OAuth(_) | Self::Command(..))
    }
}

/// The last token that was fetched.
#[derive(Default)]
pub(crate) struct TokenCache(Mutex<Option<Fetched>>);

struct Fetched {
    token: Secret,
    renew_at: Option<Instant>,
}

impl Fetched {
    fn from_json(grant: &Value) -> Option<Self> {
        let life = grant["expires_in"].as_u64().or_else(|| grant["expires_in"].as_str()?.parse().ok());
        let until_renewal = life.map(Duration::from_secs).map(|life| life - RENEWAL_MARGIN.min(life / 2));
        Some(Self {
            token: Secret::new(grant["access_token"].as_str()?),
            renew_at: until_renewal.and_then(|period| Instant::now().checked_add(period)),
        })
    }
}

impl Client {
    /// A bearer token other than the one that the server has just `refused`, if it signs in with any.
    pub(crate) async fn token(&self, refused: Option<&Secret>) -> Result<Option<Secret>> {
        let mut cached = self.tokens.0.lock().await;
        let is_good = |fetched: &&Fetched| {
            refused != Some(&fetched.token) && fetched.renew_at.is_none_or(|due| Instant::now() < due)
        };
        if let Some(fetched) = cached.as_ref().filter(is_good) {
            return Ok(Some(fetched.token.clone()));
        }
        let fetched = match &self.server.auth {
            Auth::None | Auth::Basic(..) | Auth::Signed(_) => return Ok(None),
            Auth::Token(token) => return Ok(Some(token.clone())),
            Auth::OAuth(oauth) => self.exchange(oauth).await?,
            Auth::Command(program, arguments) => run(program, arguments).await?,
        };
        Ok(Some(cached.insert(fetched).token.clone()))
    }

    async fn exchange(&self, oauth: &OAuth) -> Result<Fetched> {
        let endpoint = self.server.checked_url(&oauth.url)?;
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend(oauth.parameters.iter().map(|(name, value)| (*name, value.as_str())));
        if oauth.is_in_form {
            form.extend([("client_id", oauth.id.as_str()), ("client_secret", oauth.secret.expose())]);
        }
        let attempt = || async {
            let mut request = self.http.post(endpoint.clone()).form(&form);
            if endpoint.origin() == self.base.origin() {
                request = request.headers(self.headers.clone());
            }
            if !oauth.is_in_form {
                request = request.basic_auth(&oauth.id, Some(oauth.secret.expose()));
            }
            self.wait_if_asked().await;
            self.execute(self.built(request)?).await
        };
        let reply = self.with_retries(attempt).await?;
        Fetched::from_json(&reply.body).ok_or_else(|| {
            let said = oauth.secret.removed_from(&reply.message);
            let message = format!("{endpoint} gave no token for the client's id and secret ({}): {said}", reply.status);
            Error::new(
                if reply.is_transient() { Kind::Transient } else { Kind::Environment },
                "UNAUTHENTICATED",
                message,
            )
        })
    }
}

async fn run(program: &str, arguments: &[String]) -> Result<Fetched> {
    let failed = |cause: &str| {
        let message = format!("`{program} {}` gave no token: {}", arguments.join(" "), excerpt(cause.trim()));
        Error::new(Kind::Environment, "UNAUTHENTICATED", message)
    };
    let mut command = tokio::process::Command::new(program);
    let running = command.args(arguments).stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(COMMAND_TIMEOUT, running).await.map_err(|_| failed("it did not end"))?;
    let output = output.map_err(|error| failed(&error.to_string()))?;
    let grant = serde_json::from_slice(&output.stdout).unwrap_or_default();
    Fetched::from_json(&grant).ok_or_else(|| failed(&String::from_utf8_lossy(&output.stderr)))
}
