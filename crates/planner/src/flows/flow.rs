//! Binds a flow's query to what is new in its source.

use std::sync::{Arc, PoisonError};

use inlet_error::{Error, Result};
use inlet_files::{FileSource, FileTable, ScanReport};
use inlet_ingest::{Chain, Ledger, Load};
use inlet_sql::{Cdc, parse_query};
use inlet_table::Table;
use serde_json::{Value, json};

use super::clean::Cleaner;
use super::files::FileStream;
use super::{Mode, cdc, incremental, tables};
use crate::bind::{Binder, Relation, Request, Resolved, Source, Stream};
use crate::session::Session;

pub(super) type Query = Arc<dyn Fn(&mut Binder<'_>) -> Result<Relation> + Send + Sync>;

pub(super) struct Flow {
    session: Session,
    pub chain: Chain,
    is_once: bool,
    query: Query,
    /// The query's text, if it has any.
    pub sql: String,
    pub changes: Option<Cdc>,
    pub files: FileStream,
}

/// What a flow is bound for.
pub(super) struct Binding<'a> {
    /// Absent until it has been created.
    pub table: Option<&'a Arc<dyn Table>>,
    pub chain: Chain,
    pub mode: Mode,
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
pub(super) struct News {
    pub table: FileTable,
    pub qualifier: Vec<String>,
    /// Whether there is anything to commit.
    pub is_news: bool,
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

impl News {
    pub fn of(table: FileTable, qualifier: Vec<String>) -> Self {
        Self {
            table,
            qualifier,
            is_news: true,
            has_grown: false,
            progress: None,
            state: Value::Null,
            rest: None,
            cleaner: None,
        }
    }
}

/// A flow's part of a step.
pub(super) struct Part {
    /// It has looked up all that the query names.
    pub session: Session,
    pub rows: Relation,
    /// How many names the binder has made up.
    pub names_used: usize,
    pub news: News,
    pub report: Arc<ScanReport>,
}

impl Part {
    pub fn binder(&self) -> Binder<'_> {
        let mut binder = self.session.binder();
        binder.names_used = self.names_used;
        binder
    }
}

impl Flow {
    pub fn new(session: Session, name: &str, query: Query) -> Self {
        Self {
            session,
            chain: Chain::stream(&name.to_lowercase()),
            is_once: false,
            query,
            sql: String::new(),
            changes: None,
            files: FileStream::default(),
        }
    }

    pub fn of_sql(session: Session, name: &str, flow: &inlet_sql::Flow) -> Result<Self> {
        let query = parse_query(&flow.query)?;
        let query: Query = Arc::new(move |binder| binder.new_view(&query, String::new()));
        Ok(Self {
            is_once: flow.is_once,
            sql: flow.query.clone(),
            changes: flow.changes.clone(),
            ..Self::new(session, name, query)
        })
    }

    pub fn forget_backlog(&mut self) {
        self.files.backlog = None;
    }

    pub async fn bind(&mut self, binding: &Binding<'_>) -> Result<Part> {
        let session = self.session.renewed();
        let report = Arc::<ScanReport>::default();
        let query = Arc::clone(&self.query);
        let mut ledger = ledger(binding).await?;
        let mut streamed = None;
        let rules = cdc::rules(self.changes.as_ref());
        if ledger.as_ref().and_then(Ledger::state).is_some_and(|state| state["cdc"] != rules) {
            let message = "The flow's rows were made under other AUTO CDC rules: KEYS, IGNORE NULL UPDATES, the SCD type or \
                           TRACK HISTORY. Make a full refresh of its pipeline, or drop the table first.";
            return Err(Error::request("FLOW_CHANGED", message));
        }
        let (rows, names_used) = loop {
            let bound = session.bind(|binder| Ok((query(binder)?, binder.names_used))).await;
            let Some(stream) = take_unanswered(&session).filter(|_| !binding.is_view) else { break bound? };
            let news = match &stream {
                Stream::Files { path, options } => {
                    self.files.news(&session, binding, ledger.take(), path, options).await?
                }
                Stream::Table { name, home, skips_changes } => match session.resolve(name, home, true).await? {
                    Resolved::Table(table, qualifier) => {
                        tables::news(&session, ledger.take(), table.as_ref(), qualifier, *skips_changes).await?
                    }
                    // A dry run has empty tables stand for those that it would have written.
                    Resolved::Other(Source::Files { table, qualifier }) if session.stand_ins.is_some() => {
                        News::of(*table, qualifier)
                    }
                    // The view's own query must read the stream.
                    Resolved::Other(view @ Source::View { .. }) => {
                        answer(&session, stream, view);
                        continue;
                    }
                    _ => {
                        return Err(Error::unsupported(format!(
                            "STREAM on {name}, which is neither a table nor read_files,"
                        )));
                    }
                },
            };
            answer(
                &session,
                stream,
                Source::Files {
                    table: Box::new(news.table.clone().with_report(Arc::clone(&report))),
                    qualifier: news.qualifier.clone(),
                },
            );
            if streamed.replace(news).is_some() {
                return Err(incremental::refused("A second stream"));
            }
        };
        let mut news = match streamed {
            Some(news) if !self.is_once => incremental::check(&rows.plan, &report).map(|()| news)?,
            None if self.is_once || binding.is_view => {
                let state = json!({ "once": true });
                let nothing = FileTable::of_parquet(
                    inlet_storage::Store::local(),
                    Vec::new(),
                    Arc::new(Vec::new()),
                    session.environment(),
                );
                News {
                    is_news: ledger.as_ref().and_then(Ledger::state).is_none(),
                    progress: ledger.map(Box::new).map(Progress::State),
                    state,
                    ..News::of(nothing, Vec::new())
                }
            }
            _ => {
                return Err(Error::request(
                    "INVALID_FLOW_QUERY_TYPE",
                    "The query of a streaming table or flow must read a STREAM, unless the flow is ONCE, and then it must not.",
                ));
            }
        };
        if !rules.is_null() {
            news.state["cdc"] = rules;
        }
        Ok(Part { session, rows, names_used, news, report })
    }
}

async fn ledger(binding: &Binding<'_>) -> Result<Option<Ledger>> {
    let Some(table) = binding.table.filter(|_| !binding.is_view) else { return Ok(None) };
    if binding.mode == Mode::Full {
        return Ledger::empty(table.as_ref(), binding.chain.clone()).map(Some);
    }
    let ledger = Ledger::open(table.as_ref(), binding.chain.clone()).await?;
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

fn take_unanswered(session: &Session) -> Option<Stream> {
    let mut sources = session.sources.lock().unwrap_or_else(PoisonError::into_inner);
    match sources.pop_if(|(request, source)| matches!(request, Request::Stream(_)) && source.is_err()) {
        Some((Request::Stream(stream), _)) => Some(stream),
        _ => None,
    }
}

fn answer(session: &Session, stream: Stream, source: Source) {
    session.sources.lock().unwrap_or_else(PoisonError::into_inner).push((Request::Stream(stream), Ok(source)));
}
