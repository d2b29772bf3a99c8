//! A server may keep `Orders` and `orders` apart, while names in SQL ignore letter case. So a name means what has
//! exactly its spelling, or else the one thing that differs from it only in case. What is dropped or renamed must be
//! spelt exactly.
//!
//! Other servers refuse any name with a capital. So such a name is looked up in a listing, and made in lower case on
//! those.

use inlet_catalog::TableName;
use inlet_error::{Condition, Error, Result, few};
use serde_json::Value;

use super::{Flavour, IcebergRestCatalog};

impl IcebergRestCatalog {
    /// The names at a path of the protocol, in order, if there is such a path.
    pub(super) async fn names(&self, path: &[&str]) -> Result<Option<Vec<String>>> {
        let call = self.call(path).await?;
        let action = format!("list the catalog's {}", path.last().unwrap_or(&"names"));
        let mut names = Vec::new();
        let mut token = String::new();
        loop {
            let Some(page) = self.unless(404, call.clone().with("pageToken", &token), &action).await? else {
                return Ok(None);
            };
            let items = ["namespaces", "identifiers"].into_iter().filter_map(|key| page[key].as_array()).flatten();
            names.extend(items.filter_map(|item| item[0].as_str().or(item["name"].as_str())).map(str::to_owned));
            match page["next-page-token"].as_str().filter(|next| !next.is_empty() && *next != token) {
                Some(next) => next.clone_into(&mut token),
                None => break,
            }
        }
        names.sort();
        Ok(Some(names))
    }

    /// The namespace of exactly this name.
    pub(super) async fn load_namespace(&self, schema: &str) -> Result<Option<Value>> {
        self.unless(404, self.call(&["namespaces", schema]).await?, &format!("read the schema `{schema}`")).await
    }

    /// The namespace that a name means, with the server's spelling of it.
    pub(super) async fn find_namespace(&self, schema: &str) -> Result<Option<(String, Value)>> {
        let is_tried = schema.to_lowercase() == schema;
        if is_tried && let Some(found) = self.load_namespace(schema).await? {
            return Ok(Some((schema.to_owned(), found)));
        }
        match self.listed_spelling(&["namespaces"], schema).await? {
            Some(spelt) if !(is_tried && spelt == schema) => {
                Ok(self.load_namespace(&spelt).await?.map(|found| (spelt, found)))
            }
            _ => Ok(None),
        }
    }

    /// The server's spelling of a schema's name, or the given one if it has no such schema.
    pub(super) async fn schema_spelling(&self, schema: &str) -> Result<String> {
        Ok(self.existing_schema(schema).await?.unwrap_or_else(|| schema.to_owned()))
    }

    async fn existing_schema(&self, schema: &str) -> Result<Option<String>> {
        if self.0.flavour != Flavour::Standard {
            return Ok(Some(schema.to_owned()));
        }
        let found = unless_denied(self.find_namespace(schema).await)?;
        Ok(found.map_or(Some(schema.to_owned()), |found| found.map(|(spelt, _)| spelt)))
    }

    /// The table that a name means, with the server's spelling of it.
    pub(super) async fn find_table(&self, name: &TableName) -> Result<Option<(TableName, Value)>> {
        let is_tried = *name == name.folded();
        if is_tried && let Some(found) = self.load(name).await? {
            return Ok(Some((name.clone(), found)));
        }
        let Some(schema) = self.existing_schema(&name.schema).await? else { return Ok(None) };
        let Some(table) = self.listed_spelling(&["namespaces", &schema, "tables"], &name.table).await? else {
            return Ok(None);
        };
        let spelt = TableName { catalog: name.catalog.clone(), schema, table };
        if is_tried && spelt == *name {
            return Ok(None);
        }
        Ok(self.load(&spelt).await?.map(|found| (spelt, found)))
    }

    /// The name at `path` that `name` means, if there is one. Without a listing it is `name` itself.
    async fn listed_spelling(&self, path: &[&str], name: &str) -> Result<Option<String>> {
        let listed = if self.0.flavour == Flavour::Standard { unless_denied(self.names(path).await)? } else { None };
        let Some(listed) = listed else { return Ok(Some(name.to_owned())) };
        let mut alike = listed.unwrap_or_default();
        alike.retain(|known| known.to_lowercase() == name.to_lowercase());
        match alike.len() {
            _ if alike.iter().any(|known| known == name) => Ok(Some(name.to_owned())),
            0 | 1 => Ok(alike.pop()),
            _ => Err(Error::request(
                "AMBIGUOUS_NAME",
                format!("`{name}` could mean {}. Spell it as the catalog does.", few(&alike)),
            )),
        }
    }

    /// The spelling for something new at `path`.
    pub(super) async fn new_spelling(&self, path: &[&str], name: &str) -> Result<String> {
        Ok(if self.keeps_spelling(path, name).await? { name.to_owned() } else { name.to_lowercase() })
    }

    /// Whether the server would keep a name that it does not have as it is spelt. One that would not refuses even to
    /// look for it, or finds another.
    async fn keeps_spelling(&self, path: &[&str], name: &str) -> Result<bool> {
        if name.to_lowercase() == name {
            return Ok(true);
        }
        let reply = self.0.client.send_once(&self.call(path).await?.and([name])).await?;
        Ok(!matches!(reply.status, 200 | 400 | 500))
    }

    /// Refuses to take `given` for what is `spelt` otherwise at `path`, unless the server could have no such name.
    pub(super) async fn check_is_exact(&self, path: &[&str], given: &str, spelt: &str) -> Result<()> {
        if given == spelt || !self.keeps_spelling(path, given).await? {
            return Ok(());
        }
        let message =
            format!("The catalog has `{spelt}`, not `{given}`. To drop or rename it, spell it as the catalog does.");
        Err(Error::request("AMBIGUOUS_NAME", message))
    }
}

/// One who may use a table need not be allowed to look around it.
fn unless_denied<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is(Condition::PermissionDenied) => Ok(None),
        outcome => outcome.map(Some),
    }
}
