//! The stream builders.

use std::time::Duration;

use inlet_error::{Error, Result};
use inlet_plan::{Relation, SaveTarget, WriterOptions};
use inlet_sql::{parse_expression, parse_name, parse_select_item};
use inlet_streams::{Outcome, RefreshMode, Target, stream_of_path, stream_of_table};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::Session;

/// Reads what arrives in a folder or table, as Spark's `DataStreamReader` does.
#[derive(Clone)]
#[must_use]
pub struct StreamReader {
    session: Session,
    format: String,
    options: Vec<(String, String)>,
}

impl StreamReader {
    pub(crate) fn new(session: Session) -> Self {
        Self { session, format: "delta".to_owned(), options: Vec::new() }
    }

    /// `cloudFiles`, or a table format. The default is `delta`.
    pub fn format(self, format: impl Into<String>) -> Self {
        Self { format: format.into(), ..self }
    }

    /// Sets an option of Auto Loader's or of the reader, in place of any earlier value.
    pub fn option(mut self, key: &str, value: impl ToString) -> Self {
        self.options.retain(|(known, _)| !known.eq_ignore_ascii_case(key));
        self.options.push((key.to_owned(), value.to_string()));
        self
    }

    /// Declares the files' columns, as in `id INT, name STRING`.
    pub fn schema(self, schema: &str) -> Self {
        self.option("schema", schema)
    }

    /// The stream of the files or table at a path. Nothing is read until it is started.
    pub fn load(self, path: &str) -> Result<Stream> {
        let rows = stream_of_path(&self.session.begin()?, &self.format, path, &self.options)?;
        Ok(Stream { session: self.session, rows })
    }

    /// The stream of the rows that a table gains.
    pub fn table(self, name: &str) -> Result<Stream> {
        Ok(Stream { session: self.session, rows: stream_of_table(parse_name(name)?, &self.options) })
    }
}

/// Rows that keep arriving. Their hidden columns can be named.
#[derive(Clone)]
pub struct Stream {
    session: Session,
    rows: Relation,
}

impl Stream {
    /// Computes new columns, each given as SQL: `["*", "_metadata AS md"]`.
    pub fn select_expr(self, items: &[&str]) -> Result<Self> {
        let items = items.iter().map(|item| parse_select_item(item)).collect::<Result<_>>()?;
        Ok(Self { rows: self.rows.select(items), ..self })
    }

    /// Keeps the rows that meet a SQL condition.
    pub fn filter(self, condition: &str) -> Result<Self> {
        Ok(Self { rows: self.rows.filter(parse_expression(condition)?), ..self })
    }

    /// Starts describing where the rows go.
    pub fn write_stream(self) -> StreamWriter {
        StreamWriter {
            stream: self,
            writer: WriterOptions::default(),
            trigger: Trigger::Interval(Duration::from_secs(1)),
        }
    }
}

/// When a stream takes a batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    /// One batch of all that is there, whatever the caps.
    Once,
    /// As many batches as what is there needs.
    AvailableNow,
    /// That again at each interval, until it is stopped.
    Interval(Duration),
}

/// Appends a stream to a table, each file or source row exactly once, as Spark's `DataStreamWriter` does.
#[derive(Clone)]
#[must_use]
pub struct StreamWriter {
    stream: Stream,
    writer: WriterOptions,
    trigger: Trigger,
}

impl StreamWriter {
    /// The format of a new table, if not the session's default.
    pub fn format(mut self, format: impl Into<String>) -> Self {
        self.writer.format = Some(format.into());
        self
    }

    /// Sets `checkpointLocation`, which is required, or `userMetadata`.
    pub fn option(mut self, key: &str, value: impl ToString) -> Self {
        self.writer.options.push((key.to_owned(), value.to_string()));
        self
    }

    /// The partition columns of a new table.
    pub fn partition_by(mut self, columns: &[&str]) -> Self {
        self.writer.partitioned_by = columns.iter().copied().map(str::to_owned).collect();
        self
    }

    /// When batches are taken. The default is each second.
    pub fn trigger(self, trigger: Trigger) -> Self {
        Self { trigger, ..self }
    }

    /// Starts writing to the table at a path, which it creates if there is none.
    pub async fn start(self, path: &str) -> Result<StreamingQuery> {
        self.spawn(SaveTarget::Path(path.to_owned())).await
    }

    /// Likewise, for the table of a name.
    pub async fn to_table(self, name: &str) -> Result<StreamingQuery> {
        self.spawn(SaveTarget::Table(parse_name(name)?)).await
    }

    async fn spawn(self, table: SaveTarget) -> Result<StreamingQuery> {
        let target = Target::of_writer(&self.stream.session.begin()?, self.stream.rows, &table, self.writer).await?;
        let (stop, is_stopped) = watch::channel(false);
        Ok(StreamingQuery { task: tokio::spawn(run(target, self.trigger, is_stopped)), stop })
    }
}

async fn run(mut target: Target, trigger: Trigger, mut is_stopped: watch::Receiver<bool>) -> Result<Outcome> {
    let mut total = Outcome::default();
    loop {
        let started = tokio::time::Instant::now();
        total.add(target.step(if trigger == Trigger::Once { RefreshMode::Backlog } else { RefreshMode::Batch }).await?);
        let pause = match trigger {
            _ if total.has_more => Duration::ZERO,
            Trigger::Interval(interval) => interval,
            _ => return Ok(total),
        };
        if tokio::time::timeout(pause.saturating_sub(started.elapsed()), is_stopped.changed()).await.is_ok() {
            return Ok(total);
        }
    }
}

/// A running stream. Dropping it stops the stream after its current batch.
#[must_use]
pub struct StreamingQuery {
    task: JoinHandle<Result<Outcome>>,
    stop: watch::Sender<bool>,
}

impl StreamingQuery {
    /// Waits until its trigger is done, or a batch fails.
    pub async fn await_termination(self) -> Result<Outcome> {
        self.task.await.map_err(Error::internal)?
    }

    /// Lets its current batch end, and takes no other.
    pub async fn stop(self) -> Result<Outcome> {
        self.stop.send_replace(true);
        self.await_termination().await
    }
}
