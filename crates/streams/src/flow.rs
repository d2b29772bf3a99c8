//! Binds a flow's query to what is new in its source.

use std::sync::Arc;

use futures::future::BoxFuture;
use inlet_binder::{BindExt, BoundRelation, Resolved, Resolver};
use inlet_error::{Error, Result};
use inlet_files::{FileSource, FileTable, ScanReport};
use inlet_ingest::{Chain, Ledger, Load};
use inlet_plan::{Cdc, Relation};
use inlet_session::{Request, Session, Source, StreamSource};
use inlet_table::Table;
use serde_json::{Value, json};

use crate::clean::Cleaner;
use crate::files::FileStream;
use crate::options::with_auto_loader_defaults;
use crate::{RefreshMode, cdc, incremental, tables};

pub(super) struct Flow {
    session: Session,
    pub chain: Chain,
    is_once: bool,
    query: Relation,
    /// The query's text, if it has any.
    pub sql: String,
    pub changes: Option<Cdc>,
    pub files: FileStream,
}

/// What a flow is bound for.
pub(super) struct StepContext<'a> {
    /// Absent until it has been created.
    pub table: Option<&'a Arc<dyn Table>>,
    pub chain: Chain,
    pub mode: RefreshMode,
    /// Whether the table can take no more columns.
    pub is_frozen: bool,
    /// Whether it is a materialized view, whose query reads no stream.
    pub is_view: bool,
}

/// Where a flow's progress is recorded.
pub(super) enum Progress {
    Files(Box<Load>),
    State(Box<Ledger>),
}

impl Progress {
    pub fn ledger(&self) -> &Ledger {
        match self {
            Self::Files(load) => load.ledger(),
            Self::State(ledger) => ledger,
        }
    }
}

/// What is new in a flow's source.
pub(super) struct MicroBatch {
    pub table: FileTable,
    pub qualifier: Vec<String>,
    /// Whether there is anything to commit.
    pub is_due: bool,
    /// Whether files have brought new columns.
    pub has_grown: bool,
    /// Absent until the table has been created.
    pub progress: Option<Progress>,
    /// What the flow is to remember.
    pub state: Value,
    /// The files that the caps leave for later.
    pub rest: Option<FileSource>,
    pub cleaner: Option<Cleaner>,
}

impl MicroBatch {
    pub fn of(table: FileTable, qualifier: Vec<String>) -> Self {
        Self {
            table,
            qualifier,
            is_due: true,
            has_grown: false,
            progress: None,
            state: Value::Null,
            rest: None,
            cleaner: None,
        }
    }
}

/// A flow's part of a step.
pub(super) struct BoundFlow {
    /// It has looked up all that the query names.
    pub session: Session,
    pub rows: BoundRelation,
    pub batch: MicroBatch,
    pub report: Arc<ScanReport>,
}

impl Flow {
    pub fn new(session: Session, name: &str, flow: inlet_plan::Flow) -> Self {
        let inlet_plan::Flow { is_once, query, sql, changes } = flow;
        Self {
            session,
            chain: Chain::stream(&name.to_lowercase()),
            is_once,
            query,
            sql,
            changes,
            files: FileStream::default(),
        }
    }

    pub fn forget_backlog(&mut self) {
        self.files.backlog = None;
    }

    pub fn bind<'f>(&'f mut self, step: &'f StepContext<'_>) -> BoxFuture<'f, Result<BoundFlow>> {
        Box::pin(async move {
            let session = self.session.renewed();
            let report = Arc::<ScanReport>::default();
            let mut ledger = ledger(step).await?;
            let rules = cdc::rules(self.changes.as_ref());
            let known = ledger.as_ref().and_then(Ledger::state);
            known.iter().try_for_each(|known| cdc::check_rules(&known["cdc"], self.changes.as_ref()))?;
            let has_older_rules = known.is_some_and(|known| known["cdc"] != rules);
            let (rows, streamed) = self.bind_query(&session, step, &mut ledger, &report).await?;
            let mut batch = match streamed {
                Some(batch) if !self.is_once => incremental::check(&rows.plan, &report).map(|()| batch)?,
                None if self.is_once || step.is_view => only_batch(&session, ledger),
                _ => {
                    let message = "The query of a streaming table or flow must read a STREAM, unless the flow is ONCE, and then \
                               it must not.";
                    return Err(Error::request("INVALID_FLOW_QUERY_TYPE", message));
                }
            };
            batch.is_due |= has_older_rules;
            if !rules.is_null() {
                batch.state["cdc"] = rules;
            }
            Ok(BoundFlow { session, rows, batch, report })
        })
    }

    pub async fn bind_unstarted(mut self) -> Result<BoundRelation> {
        let step = StepContext {
            table: None,
            chain: self.chain.clone(),
            mode: RefreshMode::Batch,
            is_frozen: false,
            is_view: false,
        };
        let session = self.session.clone();
        Ok(self.bind_query(&session, &step, &mut None, &Arc::default()).await?.0)
    }

    /// Whenever the binder stops at a stream, answers it with its next batch. That takes the `ledger`.
    async fn bind_query(
        &mut self,
        session: &Session,
        step: &StepContext<'_>,
        ledger: &mut Option<Ledger>,
        report: &Arc<ScanReport>,
    ) -> Result<(BoundRelation, Option<MicroBatch>)> {
        let mut streamed = None;
        loop {
            let query = &self.query;
            let bound = session.bind(|binder| binder.relation(query)).await;
            let Some(stream) = session.lookups.take_unanswered_stream().filter(|_| !step.is_view) else {
                return Ok((bound?, streamed));
            };
            let source = match self.open_stream(session, step, ledger, &stream).await? {
                Opened::View(view) => view,
                Opened::Batch(_) if streamed.is_some() => return Err(incremental::refused("A second stream")),
                Opened::Batch(batch) => {
                    let MicroBatch { table, qualifier, .. } = streamed.insert(*batch);
                    Source::Files {
                        table: Box::new(table.clone().with_report(Arc::clone(report))),
                        qualifier: qualifier.clone(),
                    }
                }
            };
            session.lookups.insert(Request::Stream(stream), Ok(source));
        }
    }

    async fn open_stream(
        &mut self,
        session: &Session,
        step: &StepContext<'_>,
        ledger: &mut Option<Ledger>,
        stream: &StreamSource,
    ) -> Result<Opened> {
        let batch = match stream {
            StreamSource::Files { path, options, is_auto_loader } => {
                let options = if *is_auto_loader { with_auto_loader_defaults(options)? } else { options.clone() };
                let mut batch = self.files.next_batch(session, step, ledger.take(), path, &options).await?;
                if self.changes.is_some() {
                    // Of two changes with one key and sequence, that of the later file counts.
                    let mut files = batch.table.files().await?;
                    files.sort_by_key(|file| file.object.modified);
                    batch.table = batch.table.with_files(files);
                }
                batch
            }
            StreamSource::Table { name, current, options } => {
                match Resolver(session).resolve(name, current, true).await? {
                    Resolved::Table(table, qualifier) => {
                        tables::next_batch(session, ledger.take(), table.as_ref(), qualifier, options).await?
                    }
                    // A dry run has empty tables stand for those that it would have written.
                    Resolved::Other(Source::Files { table, qualifier }) if session.overlay.is_some() => {
                        MicroBatch::of(*table, qualifier)
                    }
                    Resolved::Other(view @ (Source::View { .. } | Source::Frame { .. })) => {
                        return Ok(Opened::View(view));
                    }
                    _ => {
                        return Err(Error::unsupported(format!(
                            "STREAM on {name}, which is neither a table nor read_files,"
                        )));
                    }
                }
            }
        };
        Ok(Opened::Batch(Box::new(batch)))
    }
}

/// What follows `STREAM`.
enum Opened {
    Batch(Box<MicroBatch>),
    /// Its own query must read the stream.
    View(Source),
}

/// The batch of a flow that reads no stream. It is due until the ledger has a state.
fn only_batch(session: &Session, ledger: Option<Ledger>) -> MicroBatch {
    let nothing =
        FileTable::of_parquet(inlet_storage::Store::local(), Vec::new(), Arc::new(Vec::new()), session.environment());
    MicroBatch {
        is_due: ledger.as_ref().and_then(Ledger::state).is_none(),
        progress: ledger.map(Box::new).map(Progress::State),
        state: json!({ "once": true }),
        ..MicroBatch::of(nothing, Vec::new())
    }
}

async fn ledger(step: &StepContext<'_>) -> Result<Option<Ledger>> {
    let Some(table) = step.table.filter(|_| !step.is_view) else { return Ok(None) };
    if step.mode == RefreshMode::Full {
        return Ledger::empty(table.as_ref(), step.chain.clone()).map(Some);
    }
    let ledger = Ledger::open(table.as_ref(), step.chain.clone()).await?;
    match ledger.gap() {
        Some(gap) => {
            let message = format!(
                "The record of what has been streamed into {} cannot be trusted: {gap}. A full refresh, or a new checkpoint, starts over.",
                table.folder()
            );
            Err(Error::data("STREAM_RECORD_UNTRUSTED", message))
        }
        None => Ok(Some(ledger)),
    }
}
