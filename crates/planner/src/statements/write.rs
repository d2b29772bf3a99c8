//! What `INSERT`, `CREATE TABLE` and the writer builder share: their options, and the commit.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use inlet_error::{Error, Notice, Result, suggestion};
use inlet_files::{FileTable, SourceFile};
use inlet_table::{Commit, Growth, Layout, RowRules, Table, Transaction, Written, attempt, conflict, write_rows};

use super::read_set::ReadSet;
use crate::bind::{Binder, Relation};
use crate::effect::{Effect, Input};
use crate::session::Session;
use crate::settings::{AUTO_MERGE, OVERWRITE_MODE, TXN_APP_ID, TXN_AUTO_RESET, TXN_VERSION};

/// Binds the rows to write. It may be called more than once.
pub(crate) type Rows<'a> = &'a (dyn Fn(&mut Binder<'_>) -> Result<Relation> + Sync);

/// The writer options, with the session's settings filled in.
#[derive(Debug, Clone, Default)]
pub(crate) struct WriteOptions {
    pub user_metadata: Option<String>,
    pub merges_schema: bool,
    pub overwrites_schema: bool,
    pub replace_where: Option<String>,
    pub overwrites_dynamically: bool,
    /// The application's id and version. A write whose version is not new does nothing.
    pub idempotence: Option<(String, i64)>,
}

impl WriteOptions {
    pub fn new(session: &Session, pairs: &[(String, String)]) -> Result<Self> {
        const NAMES: [&str; 7] = [
            "userMetadata",
            "mergeSchema",
            "overwriteSchema",
            "replaceWhere",
            "partitionOverwriteMode",
            "txnAppId",
            "txnVersion",
        ];
        if let Some((key, _)) = pairs.iter().find(|(key, _)| !NAMES.iter().any(|name| name.eq_ignore_ascii_case(key))) {
            return Err(Error::request(
                "UNKNOWN_OPTION",
                format!("There is no writer option `{key}`.{}", suggestion(key, NAMES)),
            ));
        }
        let given =
            |name: &str| pairs.iter().rfind(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str());
        let invalid = |message: String| Error::request("INVALID_OPTION_VALUE", message);
        let is_second = |name: &str, setting: &str, [first, second]: [&str; 2]| match given(name)
            .or(session.settings.get(setting))
        {
            Some(value) if value.eq_ignore_ascii_case(second) => Ok(true),
            Some(value) if !value.eq_ignore_ascii_case(first) => {
                Err(invalid(format!("The option `{name}` must be {first} or {second}.")))
            }
            _ => Ok(false),
        };
        let idempotence = match [("txnAppId", TXN_APP_ID), ("txnVersion", TXN_VERSION)]
            .map(|(name, setting)| given(name).or(session.settings.get(setting)))
        {
            [None, None] => None,
            [Some(app), _] if app.starts_with("inlet.") => {
                return Err(invalid("A `txnAppId` cannot start with `inlet.`.".to_owned()));
            }
            [Some(app), Some(version)] if let Ok(version) = version.parse() => Some((app.to_owned(), version)),
            _ => {
                return Err(invalid(
                    "`txnAppId` and a whole number as `txnVersion` must be given together.".to_owned(),
                ));
            }
        };
        Ok(Self {
            user_metadata: given("userMetadata").map(str::to_owned),
            merges_schema: is_second("mergeSchema", AUTO_MERGE, ["false", "true"])?,
            overwrites_schema: is_second("overwriteSchema", "", ["false", "true"])?,
            replace_where: given("replaceWhere").map(str::to_owned),
            overwrites_dynamically: is_second("partitionOverwriteMode", OVERWRITE_MODE, ["static", "dynamic"])?,
            idempotence,
        })
    }

    /// Whether the table already has this write.
    pub async fn is_repeat(&self, table: &dyn Table) -> Result<bool> {
        let Some((app, version)) = &self.idempotence else { return Ok(false) };
        Ok(table.pointer(app).await?.is_some_and(|committed| committed >= *version))
    }

    pub fn commit(&self, session: &Session, format: &str, operation: &'static str) -> Commit {
        let user_metadata = self.user_metadata.clone().or_else(|| session.settings.user_metadata(format));
        Commit { pointers: self.idempotence.clone().into_iter().collect(), ..Commit::new(operation, user_metadata) }
    }
}

/// The version of `table` that each of a plan's scans of it reads, and whether that was asked for as the latest.
pub(crate) fn versions_read(plan: &LogicalPlan, table: &dyn Table) -> Result<Vec<(u64, bool)>> {
    let scans = scans_of(plan, table)?;
    Ok(scans.iter().filter_map(|(_, files)| files.table_version()).map(|read| (read.version, read.is_latest)).collect())
}

pub(super) fn scans_of(plan: &LogicalPlan, table: &dyn Table) -> Result<Vec<(TableScan, FileTable)>> {
    let mut scans = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(provider) = source_as_provider(&scan.source)
            && let Some(files) = provider.downcast_ref::<FileTable>()
            && files.table_version().is_some_and(|read| read.folder == table.folder())
        {
            scans.push((scan.clone(), files.clone()));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(scans)
}

/// Whether a plan reads the table that it is written to. Rows computed from another version would undo its commits.
pub(crate) fn reads_table(plan: &LogicalPlan, table: &dyn Table) -> Result<bool> {
    let mut versions = versions_read(plan, table)?;
    versions.retain(|(_, is_latest)| *is_latest);
    if versions.iter().any(|(version, _)| *version != table.version()) {
        Err(conflict(table.folder(), "changed"))
    } else {
        Ok(!versions.is_empty())
    }
}

/// Stores the rows of an effect's input, if it has one.
pub(crate) async fn store(layout: &Layout, rules: Option<Arc<RowRules>>, input: Option<Input>) -> Result<Written> {
    match rules.zip(input) {
        Some((rules, input)) => write_rows(layout, rules, input.plan, input.context).await,
        None => Ok(Written::default()),
    }
}

/// Commits. A blind append moves on past other writers' commits; anything else is discarded, to be planned again.
pub(crate) async fn commit(
    session: &Session,
    mut transaction: Box<dyn Transaction>,
    written: &Written,
    commit: &Commit,
) -> Result<()> {
    while !has_landed(session, transaction.as_ref(), written, commit).await? {
        let caught_up = match commit.is_blind_append() && commit.pointers.is_empty() {
            true => transaction.catch_up().await.map(drop),
            false => Err(conflict(&transaction.layout().folder, "changed")),
        };
        written.discard_unless(caught_up, transaction.layout()).await?;
    }
    forget_txn_version(session)
}

/// Commits a change to `base` that stays right if others only add rows meanwhile, and none that it would have `read`.
pub(crate) async fn commit_past_appends(
    session: &Session,
    base: &dyn Table,
    read: Option<&ReadSet>,
    mut transaction: Box<dyn Transaction>,
    written: &Written,
    commit: &Commit,
) -> Result<()> {
    let mut passed = base.version();
    while !has_landed(session, transaction.as_ref(), written, commit).await? {
        let caught_up = async {
            let latest = transaction.catch_up().await?;
            match appended_after(latest.as_ref(), passed).await? {
                Some(files) if !includes_any(read, session, files.clone()).await => Ok(latest.version()),
                _ => Err(conflict(base.folder(), "changed")),
            }
        };
        passed = written.discard_unless(caught_up.await, transaction.layout()).await?;
    }
    Ok(())
}

async fn includes_any(read: Option<&ReadSet>, session: &Session, files: Vec<SourceFile>) -> bool {
    match read {
        Some(read) => read.may_include(session, files).await,
        None => false,
    }
}

/// The files that were added since a version, unless anything else has happened.
async fn appended_after(latest: &dyn Table, version: u64) -> Result<Option<Vec<SourceFile>>> {
    if !latest.history(version + 1).await?.iter().all(|entry| entry.is_blind_append == Some(true)) {
        return Ok(None);
    }
    let files = |growth| if let Growth::Appended(files) = growth { Some(files) } else { None };
    let growths = latest.growth_after(version).await?;
    Ok(growths
        .and_then(|growths| growths.into_iter().map(files).collect::<Option<Vec<_>>>())
        .map(|files| files.concat()))
}

pub(crate) async fn has_landed(
    session: &Session,
    transaction: &dyn Transaction,
    written: &Written,
    commit: &Commit,
) -> Result<bool> {
    attempt(transaction, written, commit, session.observer.as_ref()).await
}

/// The plan of a write that the table already has. Each of its counts is zero.
pub(crate) fn repeated(session: &Session, description: String, schema: SchemaRef) -> Result<LogicalPlan> {
    let session = session.clone();
    Effect::plan(description, Arc::clone(&schema), None, async move |_| {
        let message = "Nothing is written, as the table already has this `txnVersion` or a later one.";
        session.observer.notice(Notice::new("WRITE_ALREADY_COMMITTED", message));
        forget_txn_version(&session)
            .and(crate::rows::batch(&schema, vec![vec![0; schema.fields().len()].into()]).map(Some))
    })
}

fn forget_txn_version(session: &Session) -> Result<()> {
    session.update(|settings| {
        if settings.is(TXN_AUTO_RESET, "true") {
            settings.reset(Some(TXN_VERSION));
        }
        Ok(())
    })
}
