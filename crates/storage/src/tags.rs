//! Object tags.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use http::Method;
use inlet_error::{Error, Kind, Result};
use object_store::ObjectStore;
use serde::Deserialize;

use crate::transport::Substitute;
use crate::{Object, storage_error};

/// An object's tags.
pub type Tags = BTreeMap<String, String>;

/// Where `_object_metadata.tags` comes from. A host engine implements it for stores of its own.
#[async_trait]
pub trait TagSource: Debug + Send + Sync {
    /// The tags of one object. An error makes them NULL, and the statement reports it.
    async fn tags(&self, object: &Object) -> Result<Tags>;
}

/// The tags of a store that serves them.
pub(crate) struct Served {
    pub objects: Arc<dyn ObjectStore>,
    /// What turns an object's URL into that of its tags.
    pub query: &'static str,
}

impl Debug for Served {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Served")
    }
}

#[async_trait]
impl TagSource for Served {
    async fn tags(&self, object: &Object) -> Result<Tags> {
        let request = Substitute { method: Method::GET, query: Some(self.query) };
        let reply = request.send(self.objects.as_ref(), object.location.key()).await;
        let reply = reply.map_err(|error| storage_error("read the tags of", &object.location, &error))?;
        let document: Document = quick_xml::de::from_reader(&reply[..]).map_err(|error| {
            Error::new(
                Kind::Environment,
                "STORAGE_ERROR",
                format!("Cannot read the tags of {}: {error}.", object.location),
            )
        })?;
        Ok(document.tag_set.tag.into_iter().map(|tag| (tag.key, tag.value)).collect())
    }
}

/// S3's `Tagging` and Azure's `Tags` differ only in the name of the root.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Document {
    #[serde(default)]
    tag_set: TagSet,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "PascalCase")]
struct TagSet {
    #[serde(default)]
    tag: Vec<Tag>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Tag {
    key: String,
    #[serde(default)]
    value: String,
}
