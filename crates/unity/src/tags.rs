//! Tags, which only Databricks' server has.

use std::collections::BTreeMap;

use inlet_catalog::Securable;
use inlet_error::{Error, Result};
use inlet_rest::Call;
use serde_json::json;

use crate::api::{Api, Purpose, classic, text};

const ROUTE: &str = "entity-tag-assignments";

impl Api {
    fn tags_of(&self, object: &Securable) -> Call {
        classic(ROUTE).and([&*format!("{}s", object.kind()), &self.full_name(&object.parts()), "tags"])
    }

    /// Nothing, on a server without tags.
    pub async fn tags(&self, object: &Securable) -> Result<Option<BTreeMap<String, String>>> {
        let purpose = Purpose(format!("read the tags of the {object}"), "USE CATALOG and USE SCHEMA");
        let tags = self.pages(&self.tags_of(object), "tag_assignments", &purpose).await?;
        Ok(tags.map(|tags| {
            tags.iter()
                .filter_map(|tag| Some((text(&tag["tag_key"])?, text(&tag["tag_value"]).unwrap_or_default())))
                .collect()
        }))
    }

    pub async fn set_tags(&self, object: &Securable, changes: &[(String, Option<String>)]) -> Result<()> {
        let known = self
            .tags(object)
            .await?
            .ok_or_else(|| Error::unsupported("A tag on a Unity Catalog server without Databricks' tag API"))?;
        for (key, value) in changes {
            let kind = format!("{}s", object.kind());
            let name = self.full_name(&object.parts());
            let tag = json!({ "entity_type": kind, "entity_name": name, "tag_key": key, "tag_value": value });
            let own = self.tags_of(object).and([key.as_str()]);
            let call = match (known.contains_key(key), value) {
                (false, None) => continue,
                (false, Some(_)) => classic(ROUTE).post(tag),
                (true, Some(_)) => own.with("update_mask", "tag_value").patch(tag),
                (true, None) => own.delete(),
            };
            self.send(&call, &Purpose(format!("tag the {object}"), "APPLY TAG")).await?;
        }
        Ok(())
    }
}
