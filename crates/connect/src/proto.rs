//! The protocol's messages. A relation or an expression within another message is left as bytes.

use bytes::Bytes;
use inlet_error::{Error, Result};
use prost::Message;

pub(crate) use self::generated::delta::connect as delta;
pub(crate) use self::generated::spark::connect::*;

#[allow(clippy::all, dead_code, deprecated, rustdoc::all)]
mod generated {
    pub mod spark {
        pub mod connect {
            tonic::include_proto!("spark.connect");
        }
    }

    pub mod delta {
        pub mod connect {
            tonic::include_proto!("delta.connect");
        }
    }
}

/// Decodes one level of a relation or an expression.
pub(crate) fn decode<M: Message + Default>(bytes: &Bytes) -> Result<M> {
    M::decode(bytes.clone()).map_err(|error| invalid_plan(format_args!("cannot be decoded: {error}")))
}

/// The message in an extension, if it is of the type that has this name.
pub(crate) fn extension<M: Message + Default>(any: &prost_types::Any, name: &str) -> Result<Option<M>> {
    any.type_url.ends_with(name).then(|| decode(&any.value.clone().into())).transpose()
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
