//! The headers that every call to a worker has.

use http::HeaderValue;
use inlet_error::{Error, Result};

pub(crate) const TOKEN_HEADER: &str = "authorization";
pub(crate) const VERSION_HEADER: &str = "inlet-version";
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

const SHORTEST_TOKEN: usize = 16;

pub(crate) fn token_header(token: &str) -> Result<HeaderValue> {
    let is_fit = token.len() >= SHORTEST_TOKEN && token.bytes().all(|byte| byte.is_ascii_graphic());
    let mut value = HeaderValue::from_str(&format!("Bearer {token}")).ok().filter(|_| is_fit).ok_or_else(|| {
        let message = format!("A cluster's token must be at least {SHORTEST_TOKEN} ASCII characters, with no spaces.");
        Error::request("INVALID_ARGUMENT", message)
    })?;
    value.set_sensitive(true);
    Ok(value)
}

/// An error's text, with that of its deepest cause.
pub(crate) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let deepest = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    deepest.downcast_ref::<tonic::Status>().map_or_else(|| deepest.to_string(), |status| status.message().to_owned())
}
