//! `VACUUM`.

use std::sync::Arc;

use arrow::datatypes::DataType;
use chrono::{DateTime, TimeDelta, Utc};
use datafusion::logical_expr::LogicalPlan;
use futures::stream::{self, StreamExt, TryStreamExt};
use inlet_error::{Error, Result};
use inlet_ingest::unreachable_segments;
use inlet_storage::Object;
use inlet_table::{Change, Definition, GARBAGE_AGE, Table, Written};
use inlet_values::parse_period;
use serde_json::json;

use crate::effect::Effect;
use crate::open::NamedTable;
use crate::rows;
use crate::session::Session;
use crate::settings::RETENTION_CHECK;
use crate::statements::write;

pub(super) const STARTED: &str = "VACUUM START";
pub(super) const ENDED: &str = "VACUUM END";
const AT_ONCE: usize = 32;
const HOUR: f64 = 3600.0;
/// The endings of the files that writers of tables leave.
const TABLE_FILES: [&str; 4] = [".parquet", ".bin", ".avro", ".puffin"];

pub(super) async fn plan(
    session: &Session,
    target: NamedTable,
    hours: Option<f64>,
    is_dry_run: bool,
) -> Result<LogicalPlan> {
    let table = Arc::clone(&target.table);
    let own = own_hours(target.table.definition())?;
    let retained = hours.unwrap_or(own);
    if retained < own && !session.settings.is(RETENTION_CHECK, "false") {
        let message = format!(
            "{target} keeps its past for {own} hours, and a reader may need it. To delete more, SET {RETENTION_CHECK} = false."
        );
        return Err(Error::request("DELTA_VACUUM_RETENTION_PERIOD_TOO_SHORT", message));
    }
    let before = TimeDelta::try_milliseconds((retained * HOUR * 1000.0) as i64)
        .and_then(|period| Utc::now().checked_sub_signed(period))
        .unwrap_or_default();
    let transaction = table.begin(&Change::Expire(before.timestamp_micros())).await?;
    let garbage = garbage(session, table.as_ref(), before).await?;
    if is_dry_run {
        return rows::strings(&["path"], garbage.iter().map(|file| json!([file.location.uri()])).collect());
    }
    let session = session.clone();
    let schema = rows::uniform(&["path"], &DataType::Utf8);
    Effect::plan(format!("VACUUM {target}: {} files", garbage.len()), Arc::clone(&schema), None, async move |_| {
        let mut start = session.commit(table.as_ref(), STARTED);
        let mut end = session.commit(table.as_ref(), ENDED);
        start.parameters.insert("specifiedRetentionMillis", ((retained * HOUR * 1000.0) as i64).to_string());
        start.metrics.extend([
            ("numFilesToDelete", garbage.len() as u64),
            ("sizeOfDataToDelete", garbage.iter().map(|file| file.size).sum()),
        ]);
        end.parameters.insert("status", "COMPLETED".to_owned());
        end.metrics.insert("numDeletedFiles", garbage.len() as u64);
        // No file is deleted until a commit has shown that no RESTORE brought it back.
        write::commit_past_appends(&session, table.as_ref(), None, transaction, &Written::default(), &start).await?;
        let store = &table.site().store;
        stream::iter(garbage)
            .map(Ok)
            .try_for_each_concurrent(AT_ONCE, |file| async move { store.delete(&file.location).await })
            .await?;
        let transaction = table.at(None).await?.begin(&Change::Write { widen: Vec::new(), removes: false }).await?;
        write::commit(&session, transaction, &Written::default(), &end).await?;
        rows::batch(&schema, vec![json!([table.folder().uri()])]).map(Some)
    })
}

/// How long the table asks to keep its past.
fn own_hours(definition: &Definition) -> Result<f64> {
    let given = [("delta.deletedFileRetentionDuration", ""), ("history.expire.max-snapshot-age-ms", " milliseconds")];
    let Some((key, text)) =
        given.iter().find_map(|(key, unit)| Some((key, format!("{}{unit}", definition.properties.get(*key)?))))
    else {
        return Ok(GARBAGE_AGE.as_secs_f64() / HOUR);
    };
    let invalid = || {
        Error::request(
            "DELTA_INVALID_PROPERTY",
            format!("The table property '{key}' is no period of weeks, days, hours or less."),
        )
    };
    Ok(parse_period(&text).ok_or_else(invalid)?.as_seconds_f64() / HOUR)
}

/// What only versions that ended `before` need, and what crashed writers left long ago. It takes nothing that a listing
/// of the table's folder does not show, so nothing beyond a symbolic link.
async fn garbage(session: &Session, table: &dyn Table, before: DateTime<Utc>) -> Result<Vec<Object>> {
    let retention = table.retention(before.timestamp_micros()).await?;
    let folder = table.folder();
    let long_ago = before.min(Utc::now() - GARBAGE_AGE);
    let mut files = table.site().store.files_below(folder).await?;
    let within = |file: &Object| file.location.relative_to(folder).unwrap_or_default().to_owned();
    let root_of = |path: String| {
        let (root, _) = path
            .split_once("/_delta_log/")
            .or_else(|| path.rsplit_once("/metadata/").filter(|(_, name)| name.ends_with(".metadata.json")))?;
        Some(format!("{root}/"))
    };
    let other_tables: std::collections::BTreeSet<_> = files.iter().map(within).filter_map(root_of).collect();
    let mut foreign_folders = session.volume_folders().await?;
    // A table may itself be within a volume.
    foreign_folders.retain(|volume| volume.relative_to(folder).is_some());
    foreign_folders.extend(retention.foreign_folders.iter().cloned());
    let is_leftover = |file: &Object| {
        let path = within(file);
        let is_hidden = |part: &str| part.starts_with(['_', '.']) && !part.contains('=') && part != "_change_data";
        file.modified < long_ago
            && (file.is_unfinished()
                || (TABLE_FILES.iter().any(|ending| path.ends_with(ending)) && !path.split('/').any(is_hidden)))
            && !other_tables.iter().any(|root| path.starts_with(root))
            && !foreign_folders.iter().any(|foreign| file.location.relative_to(foreign).is_some())
    };
    files.retain(|file| {
        !retention.kept.contains(&file.location) && (retention.dropped.contains(&file.location) || is_leftover(file))
    });
    files.extend(unreachable_segments(table).await?.into_iter().filter(|segment| segment.modified < long_ago));
    files.sort_by(|a, b| a.location.cmp(&b.location));
    Ok(files)
}
