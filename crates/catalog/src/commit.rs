//! Catalogs that decide which commits count.

use std::fmt::Debug;

use async_trait::async_trait;
use inlet_error::{Error, Result};
use inlet_rest::Reply;
use serde_json::Value;

/// A catalog's hold on one table. Requests and replies are those of its REST protocol for the table's format.
#[async_trait]
pub trait Committer: Debug + Send + Sync {
    /// The table's state, if it exists.
    async fn load(&self) -> Result<Option<Value>>;

    /// What the catalog said when the table was staged, if it is new.
    fn staged(&self) -> Option<&Value>;

    /// Makes a staged table real. The request is sent once.
    async fn create(&self, request: &Value) -> Result<Verdict>;

    /// Changes the table. The request is sent once.
    async fn update(&self, request: &Value) -> Result<Verdict>;
}

/// What became of a request. An outright refusal is an error instead.
#[derive(Debug)]
pub enum Verdict {
    /// It took effect.
    Accepted,
    /// The table is not in the state that it assumes, perhaps because the same request took effect before.
    Conflict,
    /// It had no effect, and may have later.
    Busy(Error),
    /// It may have taken effect.
    Unknown(Error),
}

impl Verdict {
    /// Sorts a reply by its status. `failure` words one that is no success.
    pub fn of(reply: Result<Reply>, failure: impl FnOnce(&Reply) -> Error) -> Result<Self> {
        match reply {
            Ok(reply) => match reply.status {
                200..300 => Ok(Self::Accepted),
                409 => Ok(Self::Conflict),
                429 => Ok(Self::Busy(failure(&reply))),
                408 | 500 | 502.. => Ok(Self::Unknown(failure(&reply))),
                _ => Err(failure(&reply)),
            },
            Err(error) if error.class().starts_with("SERVER_") => Ok(Self::Unknown(error)),
            Err(error) => Err(error),
        }
    }
}
