//! Calls to the server, and what its failures mean.

use std::sync::Arc;

use inlet_catalog::TableName;
use inlet_error::{Error, Kind, Result};
use inlet_rest::{Call, Client, Reply};
use serde_json::Value;

#[derive(Debug, Clone)]
pub(crate) struct Api {
    pub client: Arc<Client>,
    /// The catalog's name on the server.
    pub catalog: String,
}

/// What a call is for, and the grants that it needs.
pub(crate) struct Purpose(pub String, pub &'static str);

impl Purpose {
    pub fn failure(&self, reply: &Reply) -> Error {
        let advice = match reply.status {
            400 if reply.message.to_lowercase().contains("user-agent") => {
                "Databricks lets only clients that it has approved write through this API. Ask your account team to approve inlet, \
                 or set the catalog's `userAgent` to the name that they approved for you."
                    .to_owned()
            }
            403 => format!("It likely needs {}.", self.1),
            404 => "It may also be that you have no permission to see it.".to_owned(),
            _ => String::new(),
        };
        reply.error(&self.0, &advice)
    }
}

/// What became of a request for a name.
pub(crate) enum Claim {
    Granted,
    Taken,
    /// It failed in this way, though one of its attempts may have been granted.
    Unknown(Error),
}

impl Claim {
    /// Whether the name is now ours. `holder` looks whether anyone has it, and if so whether that is us.
    pub async fn settled(self, holder: impl Future<Output = Result<Option<bool>>>) -> Result<bool> {
        let failure = match self {
            Self::Granted => return Ok(true),
            Self::Taken => return Ok(false),
            Self::Unknown(failure) => failure,
        };
        match holder.await {
            Ok(Some(is_ours)) => Ok(is_ours),
            Ok(None) if !failure.is_retryable() => Err(failure),
            _ => {
                let message = format!("It is not known whether the catalog made the change. {}", failure.message());
                Err(Error::new(Kind::Environment, "COMMIT_STATE_UNKNOWN", message))
            }
        }
    }
}

pub(crate) fn classic(path: &str) -> Call {
    Call::to("api/2.1/unity-catalog").and(path.split('/'))
}

impl Api {
    pub fn delta_schema(&self, name: &TableName) -> Call {
        classic("delta/v1/catalogs").and([&self.catalog, "schemas", &name.schema])
    }

    pub fn delta_table(&self, name: &TableName) -> Call {
        self.delta_schema(name).and(["tables", &name.table])
    }

    /// The name with dots, in which the server's name for the catalog replaces the first part.
    pub fn full_name(&self, parts: &[&str]) -> String {
        [&[self.catalog.as_str()], parts.get(1..).unwrap_or_default()].concat().join(".")
    }

    pub async fn send(&self, call: &Call, purpose: &Purpose) -> Result<Value> {
        let reply = self.client.send(call).await?;
        if reply.is_success() { Ok(reply.body) } else { Err(purpose.failure(&reply)) }
    }

    /// Nothing, if the object does not exist.
    pub async fn find(&self, call: &Call, purpose: &Purpose) -> Result<Option<Value>> {
        match self.client.send(call).await? {
            reply if reply.is_success() => Ok(Some(reply.body)),
            Reply { status: 404, .. } => Ok(None),
            reply => Err(purpose.failure(&reply)),
        }
    }

    /// Asks for a name. The open-source server says that it is taken with a 400.
    pub async fn create(&self, call: &Call, purpose: &Purpose) -> Result<Claim> {
        match self.client.send(call).await {
            Ok(reply) if reply.is_success() => Ok(Claim::Granted),
            Ok(reply) if reply.status == 409 || reply.message.contains("ALREADY_EXISTS") => {
                Ok(if reply.follows_lost_reply { Claim::Unknown(purpose.failure(&reply)) } else { Claim::Taken })
            }
            Ok(reply) if reply.follows_lost_reply => Ok(Claim::Unknown(purpose.failure(&reply))),
            Ok(reply) => Err(purpose.failure(&reply)),
            Err(error) if error.is_retryable() => Ok(Claim::Unknown(error)),
            Err(error) => Err(error),
        }
    }

    /// The items under `key` on every page. A page may be empty and yet not the last.
    pub async fn pages(&self, call: &Call, key: &str, purpose: &Purpose) -> Result<Option<Vec<Value>>> {
        let mut items = Vec::new();
        let mut token = None::<String>;
        loop {
            let call =
                token.iter().fold(call.clone().with("max_results", "0"), |call, token| call.with("page_token", token));
            let Some(page) = self.find(&call, purpose).await? else { return Ok(None) };
            items.extend(page[key].as_array().cloned().unwrap_or_default());
            match page["next_page_token"].as_str().filter(|next| !next.is_empty() && Some(*next) != token.as_deref()) {
                Some(next) => token = Some(next.to_owned()),
                None => return Ok(Some(items)),
            }
        }
    }
}

pub(crate) fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

/// Some servers write long numbers as strings.
pub(crate) fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}
