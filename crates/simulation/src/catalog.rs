//! A catalog of one managed table, which ratifies commits as Unity Catalog does.

use std::sync::Arc;

use async_trait::async_trait;
use inlet::{Error, Kind, Result};
use inlet_catalog::{
    Catalog, Committer, Namespace, NamespaceEntry, Relation, Securable, TableEntry, TableName, Verdict,
};
use serde_json::{Value, json};

use crate::gate::{Fault, Gate};
use crate::world::{TABLE_FOLDER, locked};

const TABLE_ID: &str = "6f1c2a34-5b7d-4e89-a012-3456789abcde";
const BACKLOG: usize = 2;

/// What the catalog knows of the table.
#[derive(Debug, Default)]
pub struct Ratified {
    latest: u64,
    unpublished: Vec<Value>,
}

#[derive(Debug, Clone)]
pub struct FaultyCatalog {
    gate: Arc<Gate>,
    staged: Option<Value>,
}

fn unreachable(fault: Fault) -> Error {
    Error::new(Kind::Transient, "SERVER_UNREACHABLE", format!("{fault:?}."))
}

fn lacking<T>() -> Result<T> {
    Err(Error::unsupported("This, in the simulated catalog,"))
}

impl FaultyCatalog {
    pub fn new(gate: &Arc<Gate>) -> Self {
        Self { gate: Arc::clone(gate), staged: None }
    }

    fn entry(&self, staged: Option<Value>) -> TableEntry {
        let committer: Arc<dyn Committer> = Arc::new(Self { staged, ..self.clone() });
        TableEntry { committer: Some(committer), ..TableEntry::new("delta", TABLE_FOLDER, true) }
    }

    fn apply(&self, update: &Value) -> Verdict {
        let mut table = locked(&self.gate.world.ratified);
        let Some(table) = table.as_mut() else { return Verdict::Conflict };
        let commit = &update["commit"];
        // The protocol can be read either way.
        let accepts_repeats = self.gate.world.seed % 4 < 2;
        if let Some(published) = update["latest-published-version"].as_u64() {
            table.unpublished.retain(|commit| commit["version"].as_u64() > Some(published));
        } else if accepts_repeats && table.unpublished.contains(commit) {
        } else if commit["version"] != table.latest + 1 {
            return Verdict::Conflict;
        } else if table.unpublished.len() >= BACKLOG {
            return Verdict::Busy(Error::new(Kind::Transient, "SERVER_BUSY", "The backlog is full."));
        } else {
            table.latest += 1;
            table.unpublished.push(commit.clone());
        }
        Verdict::Accepted
    }
}

#[async_trait]
impl Committer for FaultyCatalog {
    async fn load(&self) -> Result<Option<Value>> {
        if let Some(fault) = self.gate.admit("get", "the catalog's table").await.filter(|fault| *fault != Fault::Stall)
        {
            return Err(unreachable(fault));
        }
        Ok(locked(&self.gate.world.ratified).as_ref().map(|table| {
            json!({ "latest-table-version": table.latest, "commits": table.unpublished, "metadata": { "table-uuid": TABLE_ID } })
        }))
    }

    fn staged(&self) -> Option<&Value> {
        self.staged.as_ref()
    }

    async fn create(&self, _: &Value) -> Result<Verdict> {
        *locked(&self.gate.world.ratified) = Some(Ratified::default());
        Ok(Verdict::Accepted)
    }

    async fn update(&self, request: &Value) -> Result<Verdict> {
        let update = &request["updates"][0];
        Ok(match self.gate.admit("post", update["action"].as_str().unwrap_or_default()).await {
            Some(fault @ Fault::Throttling) => Verdict::Busy(unreachable(fault)),
            Some(fault) if fault.refuses() => Verdict::Unknown(unreachable(fault)),
            Some(fault) if fault.loses_reply() => {
                self.apply(update);
                Verdict::Unknown(unreachable(fault))
            }
            Some(Fault::Cancellation) => {
                self.apply(update);
                self.gate.cancel().await
            }
            Some(Fault::Repeat) => {
                self.apply(update);
                self.apply(update)
            }
            _ => self.apply(update),
        })
    }
}

#[async_trait]
impl Catalog for FaultyCatalog {
    async fn list(&self, _: Option<&Namespace>) -> Result<Vec<String>> {
        lacking()
    }

    async fn namespace(&self, _: &Namespace) -> Result<Option<NamespaceEntry>> {
        Ok(Some(NamespaceEntry::default()))
    }

    async fn create_namespace(&self, _: &Namespace, _: NamespaceEntry) -> Result<bool> {
        lacking()
    }

    async fn drop_namespace(&self, _: &Namespace, _: bool) -> Result<bool> {
        lacking()
    }

    async fn relation(&self, _: &TableName) -> Result<Option<Relation>> {
        let exists = locked(&self.gate.world.ratified).is_some();
        Ok(exists.then(|| Relation::Table(self.entry(None))))
    }

    fn external_table(&self, _: &str, _: &str) -> Option<TableEntry> {
        None
    }

    async fn stage_table(&self, _: &TableName, _: &str, _: Option<&str>, _: &Value) -> Result<TableEntry> {
        let protocol = json!({ "writer-features": ["catalogManaged", "inCommitTimestamp", "vacuumProtocolCheck"] });
        Ok(self.entry(Some(json!({ "table-id": TABLE_ID, "location": TABLE_FOLDER, "required-protocol": protocol }))))
    }

    async fn register_table(&self, _: &TableName, _: &TableEntry, _: &Value) -> Result<bool> {
        lacking()
    }

    async fn drop_relation(&self, _: &TableName) -> Result<bool> {
        lacking()
    }

    async fn rename(&self, _: &TableName, _: &TableName) -> Result<bool> {
        lacking()
    }

    async fn set_comment(&self, _: &Securable, _: Option<&str>) -> Result<()> {
        lacking()
    }
}
