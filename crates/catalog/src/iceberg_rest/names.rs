//! A server may keep `Orders` and `orders` apart, while names in SQL ignore letter case. So a name means what has exactly its
//! spelling, or else the one thing that differs from it only in case. What is dropped or renamed must be spelt exactly.

use inlet_error::{Error, Result, few};
use serde_json::Value;

use super::{Flavour, IcebergRestCatalog};
use crate::TableName;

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
        if let Some(found) = self.load_namespace(schema).await? {
            return Ok(Some((schema.to_owned(), found)));
        }
        let Some(spelt) = self.other_spelling(&["namespaces"], schema).await? else { return Ok(None) };
        Ok(self.load_namespace(&spelt).await?.map(|found| (spelt, found)))
    }

    /// The server's spelling of a schema's name, or the given one if it has no such schema.
    pub(super) async fn schema_spelling(&self, schema: &str) -> Result<String> {
        if self.0.flavour != Flavour::Standard {
            return Ok(schema.to_owned());
        }
        let found = unless_denied(self.find_namespace(schema).await)?;
        Ok(found.map_or_else(|| schema.to_owned(), |(spelt, _)| spelt))
    }

    /// The table that a name means, with the server's spelling of it.
    pub(super) async fn find_table(&self, name: &TableName) -> Result<Option<(TableName, Value)>> {
        if let Some(found) = self.load(name).await? {
            return Ok(Some((name.clone(), found)));
        }
        let schema = self.schema_spelling(&name.schema).await?;
        let table = self.other_spelling(&["namespaces", &schema, "tables"], &name.table).await?;
        let spelt = TableName { catalog: name.catalog.clone(), schema, table: table.unwrap_or(name.table.clone()) };
        if spelt == *name {
            return Ok(None);
        }
        Ok(self.load(&spelt).await?.map(|found| (spelt, found)))
    }

    /// The one name at `path` that differs from `name` at most in case.
    async fn other_spelling(&self, path: &[&str], name: &str) -> Result<Option<String>> {
        if self.0.flavour != Flavour::Standard {
            return Ok(None);
        }
        let mut alike = unless_denied(self.names(path).await)?.unwrap_or_default();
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
}

/// One who may use a table need not be allowed to look around it.
fn unless_denied<T>(outcome: Result<Option<T>>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.class() == "PERMISSION_DENIED" => Ok(None),
        outcome => outcome,
    }
}

pub(super) fn check_is_exact(given: &str, spelt: &str) -> Result<()> {
    if given == spelt {
        return Ok(());
    }
    let message =
        format!("The catalog has `{spelt}`, not `{given}`. To drop or rename it, spell it as the catalog does.");
    Err(Error::request("AMBIGUOUS_NAME", message))
}
