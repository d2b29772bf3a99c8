//! The headers that every call to a worker has.

pub(crate) const TOKEN_HEADER: &str = "authorization";
pub(crate) const VERSION_HEADER: &str = "inlet-version";
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// An error's text, with that of its deepest cause.
pub(crate) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let deepest = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    deepest.downcast_ref::<tonic::Status>().map_or_else(|| deepest.to_string(), |status| status.message().to_owned())
}
