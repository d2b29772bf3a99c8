//! Bearer tokens.

use std::time::{Duration, Instant};

use inlet_error::{Error, Kind, Result};
use tokio::sync::Mutex;
use url::Url;

use crate::{Client, Server};

/// A token is renewed this long before it expires, or halfway if that is later.
const RENEWAL_MARGIN: Duration = Duration::from_secs(30);

/// How to sign in.
#[derive(Clone)]
pub enum Auth {
    /// Not at all.
    None,
    /// With a fixed token.
    Token(String),
    /// With tokens that are fetched as needed.
    OAuth(OAuth),
}

/// OAuth's client credentials.
#[derive(Clone)]
pub struct OAuth {
    /// The token endpoint.
    pub url: String,
    /// The client's id.
    pub id: String,
    /// The client's secret.
    pub secret: String,
    /// The scope to ask for.
    pub scope: String,
    /// Whether the id and secret go in the form, as Iceberg has it, rather than in a header.
    pub is_in_form: bool,
}

pub(crate) enum Tokens {
    Fixed(Option<String>),
    Renewed { endpoint: Url, oauth: Box<OAuth>, current: Mutex<Option<(String, Option<Instant>)>> },
}

impl Tokens {
    pub fn new(server: &Server) -> Result<Self> {
        Ok(match &server.auth {
            Auth::None => Self::Fixed(None),
            Auth::Token(token) => Self::Fixed(Some(token.clone())),
            Auth::OAuth(oauth) => Self::Renewed {
                endpoint: server.checked_url(&oauth.url)?,
                oauth: Box::new(oauth.clone()),
                current: Mutex::default(),
            },
        })
    }

    pub fn can_renew(&self) -> bool {
        matches!(self, Self::Renewed { .. })
    }

    /// A token other than the one that the server has just `refused`.
    pub async fn current(&self, client: &Client, refused: Option<&str>) -> Result<Option<String>> {
        let (endpoint, oauth, mut current) = match self {
            Self::Fixed(token) => return Ok(token.clone()),
            Self::Renewed { endpoint, oauth, current } => (endpoint, oauth, current.lock().await),
        };
        let is_good = |(token, renewal): &(String, Option<Instant>)| {
            refused != Some(token) && renewal.is_none_or(|due| Instant::now() < due)
        };
        if !current.as_ref().is_some_and(is_good) {
            *current = Some(fetch(client, endpoint, oauth).await?);
        }
        Ok(current.as_ref().map(|(token, _)| token.clone()))
    }
}

/// A token, and when to renew it.
async fn fetch(client: &Client, endpoint: &Url, oauth: &OAuth) -> Result<(String, Option<Instant>)> {
    let request = || {
        let (request, grant) =
            (client.http.post(endpoint.clone()), [("grant_type", "client_credentials"), ("scope", &oauth.scope)]);
        match oauth.is_in_form {
            true => request.form(&[grant, [("client_id", &oauth.id), ("client_secret", &oauth.secret)]].concat()),
            false => request.basic_auth(&oauth.id, Some(&oauth.secret)).form(&grant),
        }
    };
    let reply = client.with_retries(|| client.execute(request(), Some(&oauth.secret))).await?;
    let Some(token) = reply.body["access_token"].as_str().filter(|_| reply.is_success()) else {
        let message =
            format!("{endpoint} gave no token for the client's id and secret ({}): {}", reply.status, reply.message);
        return Err(Error::new(
            if reply.is_transient() { Kind::Transient } else { Kind::Environment },
            "UNAUTHENTICATED",
            message,
        ));
    };
    let life = reply.body["expires_in"].as_u64().map(Duration::from_secs);
    Ok((token.to_owned(), life.and_then(|life| Instant::now().checked_add(life - RENEWAL_MARGIN.min(life / 2)))))
}
