//! The commits of a catalog-managed Delta table.

use async_trait::async_trait;
use inlet_catalog::{Committer, TableName, Verdict};
use inlet_error::Result;
use serde_json::{Value, json};

use crate::api::{Api, Purpose};
use crate::credentials::TO_WRITE;
use crate::tables::{TO_CREATE, to_see};

pub(crate) struct Managed {
    pub api: Api,
    pub name: TableName,
    pub staged: Option<Value>,
}

/// A staging reply holds credentials.
impl std::fmt::Debug for Managed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.name)
    }
}

#[async_trait]
impl Committer for Managed {
    async fn load(&self) -> Result<Option<Value>> {
        self.api.find(&self.api.delta_table(&self.name), &to_see(&self.name)).await
    }

    fn staged(&self) -> Option<&Value> {
        self.staged.as_ref()
    }

    async fn create(&self, request: &Value) -> Result<Verdict> {
        let mut request = request.clone();
        request["name"] = json!(self.name.table);
        let reply = self.api.client.send_once(&self.api.delta_schema(&self.name).and(["tables"]).post(request)).await;
        Verdict::of(reply, |reply| Purpose(format!("create the table {}", self.name), TO_CREATE).failure(reply))
    }

    async fn update(&self, request: &Value) -> Result<Verdict> {
        let reply = self.api.client.send_once(&self.api.delta_table(&self.name).post(request.clone())).await;
        Verdict::of(reply, |reply| Purpose(format!("commit to {}", self.name), TO_WRITE).failure(reply))
    }
}
