//! Gives a folder of plain files its name in a catalog.

use inlet_catalog::{TableEntry, TableName};
use inlet_session::Session;

use crate::dropped::delete_folder;
use crate::{Command, Execution, Input};

pub(crate) struct RegisterFiles {
    pub name: TableName,
    pub entry: TableEntry,
}

impl Command for RegisterFiles {
    fn details(&self) -> String {
        format!("target={}, format={}, location={}", self.name, self.entry.format, self.entry.location)
    }

    fn execute<'f>(&'f self, session: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            let Self { name, entry } = self;
            if session.catalog(&name.catalog)?.register_table(name, entry, &serde_json::Value::Null).await? {
                return Ok(None);
            } else if entry.managed {
                delete_folder(session, &entry.location).await?;
            }
            Err(name.taken_meanwhile())
        })
    }
}
