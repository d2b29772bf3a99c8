//! The protocol's messages. A relation or an expression within another message is left as bytes.

use bytes::Bytes;
use inlet_error::{Error, Result};
use prost::Message;

pub(crate) use self::generated::*;

#[allow(clippy::all, dead_code, deprecated, rustdoc::all)]
mod generated {
    tonic::include_proto!("spark.connect");
}

/// Decodes one level of a relation or an expression.
pub(crate) fn decode<M: Message + Default>(bytes: &Bytes) -> Result<M> {
    M::decode(bytes.clone()).map_err(|error| invalid_plan(format_args!("cannot be decoded: {error}")))
}

/// The error for a plan that no client should send.
pub(crate) fn invalid_plan(problem: impl std::fmt::Display) -> Error {
    Error::request("INVALID_PLAN_INPUT", format!("The plan {problem}."))
}

/// A part that the protocol lets a client leave out.
pub(crate) fn required<T>(part: Option<T>, what: &str) -> Result<T> {
    part.ok_or_else(|| invalid_plan(format_args!("lacks {what}, or has one of an unknown kind")))
}

/// Refuses a case of a `oneof` by its name.
pub(crate) fn unsupported(what: &str, case: &impl std::fmt::Debug) -> Error {
    /// Stops the formatting at the first character that is not part of the name.
    struct FirstWord(String);

    impl std::fmt::Write for FirstWord {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            let word = text.split(|character: char| !character.is_alphanumeric()).next().unwrap_or_default();
            self.0 += word;
            if word.len() == text.len() { Ok(()) } else { Err(std::fmt::Error) }
        }
    }

    let mut name = FirstWord(String::new());
    let _ = std::fmt::write(&mut name, format_args!("{case:?}"));
    Error::unsupported(format!("The {what} {}", name.0))
}
