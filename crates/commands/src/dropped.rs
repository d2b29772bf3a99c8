//! Tables that have been dropped: `UNDROP`, `SHOW TABLES DROPPED`, and their purging.

use std::collections::HashSet;

use chrono::{DateTime, TimeDelta, Utc};
use datafusion::logical_expr::LogicalPlan;
use inlet_binder::rows;
use inlet_catalog::{DroppedTable, Namespace, lacks};
use inlet_error::{Error, Notice, Result};
use inlet_plan::{Name, ObjectKind, Undrop};
use inlet_session::{Intent, Session};
use inlet_storage::{Access, Location};
use serde_json::json;

use crate::clone::dependents;
use crate::vacuum::files_within_retention;
use crate::{Command, CommandNode, Execution, Input};

/// How long a dropped table is kept.
const RETENTION: TimeDelta = TimeDelta::days(7);

struct UndropTable(DroppedTable);

async fn kept_in(session: &Session, catalog: &str, statement: &str) -> Result<Vec<DroppedTable>> {
    session.catalog(catalog)?.dropped_tables().await?.ok_or_else(|| lacks(statement, catalog))
}

pub(crate) async fn undrop(session: &Session, undrop: &Undrop) -> Result<LogicalPlan> {
    let found = match undrop {
        Undrop::Named(name) => {
            let name = session.table_name(name)?;
            kept_in(session, &name.catalog, "UNDROP").await?.into_iter().find(|table| table.name == name)
        }
        Undrop::WithId(id) => kept_in(session, &session.settings.current.catalog, "UNDROP")
            .await?
            .into_iter()
            .find(|table| table.id == *id),
    };
    let missing = || {
        Error::request("TABLE_OR_VIEW_NOT_FOUND", "No such table has been dropped and kept. See SHOW TABLES DROPPED.")
    };
    CommandNode::plan(session, UndropTable(found.ok_or_else(missing)?), None)
}

impl Command for UndropTable {
    fn details(&self) -> String {
        format!("{}, id={}", self.0.name, self.0.id)
    }

    fn execute<'f>(&'f self, session: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            let name = &self.0.name;
            if session.catalog(&name.catalog)?.undrop(&self.0).await? {
                return Ok(None);
            }
            let message = format!("The name {name} is taken. Rename the table that has it first.");
            Err(Error::request("TABLE_OR_VIEW_ALREADY_EXISTS", message))
        })
    }
}

pub(crate) async fn show(session: &Session, within: Option<&Name>, limit: Option<usize>) -> Result<LogicalPlan> {
    const COLUMNS: [&str; 11] = [
        "catalogName",
        "schemaName",
        "tableName",
        "tableId",
        "tableType",
        "deletedAt",
        "createdAt",
        "updatedAt",
        "createdBy",
        "owner",
        "comment",
    ];
    let schema = match within {
        Some(name) => session.namespace(ObjectKind::Schema, name)?,
        None => session.settings.current.namespace(),
    };
    let tables = kept_in(session, schema.catalog(), "SHOW TABLES DROPPED").await?;
    let row = |DroppedTable { id, name, entry, dropped_at }: &DroppedTable| {
        let time =
            DateTime::from_timestamp_micros(*dropped_at).map(|time| time.format("%Y-%m-%d %H:%M:%S UTC").to_string());
        json!({
            "catalogName": name.catalog,
            "schemaName": name.schema,
            "tableName": name.table,
            "tableId": id,
            "tableType": if entry.managed { "MANAGED" } else { "EXTERNAL" },
            "deletedAt": time,
        })
    };
    if !tables.iter().any(|table| was_in(table, &schema)) {
        session.require(&schema).await?;
    }
    let shown = tables.iter().filter(|table| was_in(table, &schema)).take(limit.unwrap_or(usize::MAX));
    rows::strings(&COLUMNS, shown.map(row).collect())
}

pub(crate) fn was_in(table: &DroppedTable, namespace: &Namespace) -> bool {
    match namespace {
        Namespace::Catalog(catalog) => table.name.catalog == *catalog,
        schema => table.name.namespace() == *schema,
    }
}

/// Purges the tables that were dropped long enough ago. It is no part of the statement that it follows.
pub(crate) async fn purge_expired(session: &Session, catalog: &str) {
    let expiry = (Utc::now() - RETENTION).timestamp_micros();
    if let Err(error) = purge(session, catalog, |table| table.dropped_at < expiry).await {
        let message = format!("A table that was dropped over seven days ago could not be purged. {}", error.message());
        session.observer.notice(Notice::new("UPKEEP_FAILED", message));
    }
}

/// Forgets some dropped tables, deletes the files of the managed ones, and says whether there were any. One whose files
/// a shallow clone needs is left as it is, with a notice.
pub(crate) async fn purge(session: &Session, catalog: &str, is_due: impl Fn(&DroppedTable) -> bool) -> Result<bool> {
    let catalog = session.catalog(catalog)?;
    let mut tables = catalog.dropped_tables().await?.unwrap_or_default();
    tables.retain(is_due);
    let managed = tables.iter().filter(|table| table.entry.managed);
    let doomed = managed.map(|table| Location::parse(&table.entry.location)).collect::<Result<_>>()?;
    let mut needed = Vec::new();
    for table in &tables {
        needed.push(needing_clone(session, table, &doomed).await?);
    }
    for (table, clone) in tables.iter().zip(needed) {
        if let Some(clone) = clone {
            let message = format!(
                "The files of the dropped table {} stay, as the shallow clone in {clone} needs them.",
                table.name
            );
            session.observer.notice(Notice::new("KEPT_FOR_CLONE", message));
        } else if catalog.forget_dropped(table).await? && table.entry.managed {
            delete_folder(session, &table.entry.location).await?;
        }
    }
    Ok(!tables.is_empty())
}

/// The folder of a clone that shares files with a managed table, and that is not `doomed` itself.
async fn needing_clone(
    session: &Session,
    table: &DroppedTable,
    doomed: &HashSet<Location>,
) -> Result<Option<Location>> {
    let Some(format) = session.table_format(&table.entry.format).filter(|_| table.entry.managed) else {
        return Ok(None);
    };
    let place = session.table_location(&table.entry, Access::default(), Intent::Read).await?;
    let source = match format.open(&place).await {
        Ok(Some(source)) => source,
        Err(error) if error.kind() != inlet_error::Kind::Data => return Err(error),
        // A table that is damaged must still be able to go.
        _ => return Ok(None),
    };
    for clone in dependents::of(session, &source).await?.into_iter().filter(|clone| !doomed.contains(clone.folder())) {
        if files_within_retention(clone.as_ref()).await?.iter().any(|file| file.relative_to(clone.folder()).is_none()) {
            return Ok(Some(clone.folder().clone()));
        }
    }
    Ok(None)
}

pub(crate) async fn delete_folder(session: &Session, folder: &str) -> Result<()> {
    let folder = Location::parse(folder)?;
    session.store(&folder, Access::default(), Intent::Write).await?.delete_folder(&folder).await
}
