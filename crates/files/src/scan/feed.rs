//! The I/O half of a scan: looks up each file's labels, then fetches it and cuts it into pieces.

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::array::ArrayRef;
use bytes::Bytes;
use datafusion::common::runtime::{JoinSet, SpawnedTask};
use futures::FutureExt;
use futures::stream::{self, StreamExt};
use inlet_error::{Condition, Error, Result};
use inlet_storage::{Headers, Tags};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::report::Progress;
use super::{Job, ScanReport, Stripe};
use crate::FileFilters;
use crate::format::Piece;
use crate::hidden::{Facts, FieldSet};
use crate::input::{Input, plain_name};
use crate::malformed::is_corruption;

/// A file that is being read.
pub(super) struct OpenFile {
    /// Its position among the job's files.
    pub position: usize,
    pub input: Arc<Input>,
    pub tags: Option<Tags>,
    pub rows: Arc<AtomicU64>,
    /// One row of each output column that is the same throughout the file.
    pub constants: OnceLock<Result<Vec<Option<ArrayRef>>>>,
}

pub(super) type Work = (Arc<OpenFile>, Piece);

/// Takes the pieces of one file.
pub(crate) struct Sink {
    job: Arc<Job>,
    file: Arc<OpenFile>,
    /// Absent when the file is only being checked.
    outlet: Option<Outlet>,
    has_sent: bool,
    /// How many pieces it has sent or passed over.
    pieces: usize,
}

/// The way from one task to the decoders.
struct Outlet {
    work: mpsc::Sender<Vec<Work>>,
    /// Closes when the task before this one is done, if order is kept.
    turn: Option<oneshot::Receiver<()>>,
    /// The first pieces of small files, which go together.
    held: Vec<Work>,
    large_pieces: Arc<Semaphore>,
}

impl Outlet {
    async fn flush(&mut self) -> Result<()> {
        if let Some(turn) = self.turn.take() {
            let _ = turn.await;
        }
        if self.held.is_empty() {
            return Ok(());
        }
        self.work.send(std::mem::take(&mut self.held)).await.map_err(|_| Error::internal("the scan has stopped"))
    }
}

impl Sink {
    /// What the scan's rows must pass.
    pub fn filters(&self) -> &FileFilters {
        &self.job.filters
    }

    /// Waits until a large piece of a local file may be fetched, which it then can be in less time than another is
    /// decoded. So one for each partition is in memory, and one more. A partition's writer may hold on to one while it
    /// waits for the next, so without that spare the scan could stop for good.
    pub async fn room_for(&mut self, bytes: u64) -> Option<OwnedSemaphorePermit> {
        const LARGE: u64 = 8 << 20;
        let is_limited = bytes >= LARGE && self.job.partitions > 1 && self.job.table.store.is_local();
        let room = self.outlet.as_ref().filter(|_| is_limited).map(|outlet| Arc::clone(&outlet.large_pieces));
        room?.acquire_owned().await.ok()
    }

    /// The part of the file that this process reads.
    fn stripe(&self) -> &Stripe {
        &self.job.files[self.file.position].stripe
    }

    /// Passes over the next piece if it is another process's, so that it need not be fetched.
    pub fn skips_next(&mut self) -> bool {
        let is_skipped = !self.stripe().has(self.pieces);
        self.pieces += usize::from(is_skipped);
        is_skipped
    }

    /// Passes a piece on to be decoded, once there is room.
    pub async fn send(&mut self, piece: Piece) -> Result<()> {
        // Where unpacked text is cut depends on timing, so all of it counts as the first piece.
        if matches!(piece, Piece::Text(_)) && self.file.input.unpacked.load(Ordering::Relaxed) > 0 {
            self.pieces = 0;
        }
        if self.skips_next() {
            return Ok(());
        }
        self.pieces += 1;
        let Some(outlet) = &mut self.outlet else {
            for decoded in piece {
                self.job.check_shadows(&self.file, &decoded?)?;
                tokio::task::yield_now().await;
            }
            return Ok(());
        };
        let input = &self.file.input;
        if input.headers.as_ref().is_some_and(|headers| headers.get().is_none()) {
            self.job.counts.metadata_requests.add(1);
            input.fetch(0..0).await?;
        }
        outlet.held.push((Arc::clone(&self.file), piece));
        let is_first = !std::mem::replace(&mut self.has_sent, true);
        if is_first && input.prefetched.is_some() { Ok(()) } else { outlet.flush().await }
    }
}

#[derive(Default)]
struct Labels {
    headers: Option<Headers>,
    tags: Option<Tags>,
}

/// Sends every piece of every file to `work`.
pub(super) async fn feed(
    job: Arc<Job>,
    work: mpsc::Sender<Vec<Work>>,
    report: Arc<ScanReport>,
    memory: usize,
) -> Result<()> {
    let environment = &job.table.environment;
    environment.observer.planned(job.files.len() as u64, job.files.iter().map(|file| file.object.size).sum());
    // A file seldom has no rows, so no more files than the limit are opened at once.
    let at_once = job.limit.unwrap_or(usize::MAX).clamp(1, environment.concurrent_files.max(1));
    let look_ahead =
        if job.filters.label_fields() == FieldSet::NONE { at_once } else { environment.concurrent_files.max(1) };
    let shared_job = Arc::clone(&job);
    let shared_report = Arc::clone(&report);
    let lookups = stream::iter(job.groups(at_once)).map(move |group| {
        let job = Arc::clone(&shared_job);
        let report = Arc::clone(&shared_report);
        let position = group.start;
        let needs_requests = job.label_fields() != FieldSet::NONE;
        // A task of its own keeps the request going while the files before it are read.
        let lookup = needs_requests.then(|| SpawnedTask::spawn(async move { job.labels(position, &report).await }));
        async move {
            match lookup {
                Some(lookup) => (group, lookup.await.map_err(Error::internal).flatten()),
                None => (group, Ok(Some(Labels::default()))),
            }
        }
    });
    let mut lookups = lookups.buffered(look_ahead).boxed();

    // Each open file holds a few blocks, or a row group, so fewer large files than small ones are open at once.
    const MOST_KIB: u64 = 16 << 10;
    let is_local = job.files.first().is_some_and(|file| file.object.location.is_local());
    let large_files = job.partitions.max(if is_local { 2 } else { 8 });
    let memory = Arc::new(Semaphore::new((memory >> 10).clamp(2 * MOST_KIB as usize, large_files * MOST_KIB as usize)));
    let large_pieces = Arc::new(Semaphore::new(job.partitions + 1));
    let mut reading = JoinSet::<Result<()>>::new();
    let mut previous_done = None;
    while let Some((group, labels)) = lookups.next().await {
        let position = group.start;
        let object = &job.files[group.start].object;
        let labels = match labels {
            Ok(Some(labels)) => labels,
            pruned_or_failed => {
                match pruned_or_failed {
                    Err(error) => job.skip(position, error, &report)?,
                    Ok(_) => job.counts.files_pruned.add(1),
                }
                environment.observer.advanced(1, object.size);
                continue;
            }
        };
        while let Some(done) =
            if reading.len() >= at_once { reading.join_next().await } else { reading.try_join_next() }
        {
            done.map_err(Error::internal)??;
        }
        let kib = if group.len() > 1 { MOST_KIB / 2 } else { (object.size >> 10).min(MOST_KIB) };
        let permit = Arc::clone(&memory).acquire_many_owned(kib as u32).await.map_err(Error::internal)?;
        let (done, next_turn) = oneshot::channel::<()>();
        let turn = previous_done.replace(next_turn).filter(|_| job.partitions == 1);
        let job = Arc::clone(&job);
        let work = work.clone();
        let large_pieces = Arc::clone(&large_pieces);
        let report = Arc::clone(&report);
        reading.spawn(async move {
            let _held_until_done = (permit, done);
            job.read_group(group, labels, Outlet { work, turn, held: Vec::new(), large_pieces }, &report).await
        });
    }
    while let Some(done) = reading.join_next().await {
        done.map_err(Error::internal)??;
    }
    Ok(())
}

impl Job {
    /// The files, with neighbours that are small and local in groups of at most `most`.
    fn groups(&self, most: usize) -> Vec<Range<usize>> {
        const SMALL_FILE: u64 = 64 << 10;
        const GROUP_FILES: usize = 128;
        let may_group = self.table.store.is_local() && self.label_fields() == FieldSet::NONE;
        let is_small = |at: usize| {
            let size = self.files[at].object.size;
            let name = self.files[at].object.location.name();
            may_group && size <= SMALL_FILE && plain_name(name) == name
        };
        let mut groups: Vec<Range<usize>> = Vec::new();
        for at in 0..self.files.len() {
            match groups.last_mut() {
                Some(last) if last.len() < most.min(GROUP_FILES) && is_small(last.start) && is_small(at) => {
                    last.end += 1
                }
                _ => groups.push(at..at + 1),
            }
        }
        groups
    }

    /// The hidden fields that are fetched ahead of a file's data.
    fn label_fields(&self) -> FieldSet {
        self.filters.label_fields() | self.hidden_fields.within(FieldSet::TAGS)
    }

    /// Nothing, if the labels rule the file out. Tags cannot be asked for by version, so they are fetched first: the
    /// conditional read that follows then shows that the object was still the listed one.
    async fn labels(&self, position: usize, report: &ScanReport) -> Result<Option<Labels>> {
        let file = &self.files[position];
        let store = &self.table.store;
        let mut labels = Labels::default();
        if self.label_fields().intersects(FieldSet::HEADERS) && store.has_headers() {
            self.counts.metadata_requests.add(1);
            labels.headers = store.fetch_with_headers(&file.object, 0..0).await?.1;
        }
        let facts = Facts { object: &file.object, headers: labels.headers.as_ref(), tags: None };
        if !self.filters.passes_labels(file, facts, FieldSet::TAGS)? {
            return Ok(None);
        }
        if self.label_fields().intersects(FieldSet::TAGS) {
            self.counts.tag_requests.add(usize::from(store.asks_for_tags()));
            match store.tags(&file.object).await.map_err(|error| report.lacks_tags(error)) {
                Ok(tags) => labels.tags = tags,
                // A load would record the file as done, with the rows that NULL tags happen to let through.
                Err(()) if self.table.is_load && self.filters.reads_tags() => return Ok(None),
                Err(()) => {}
            }
        }
        let passes = self.filters.passes_labels(file, Facts { tags: labels.tags.as_ref(), ..facts }, FieldSet::NONE)?;
        Ok(passes.then_some(labels))
    }

    /// Only a group of one can have labels.
    async fn read_group(
        self: Arc<Self>,
        group: Range<usize>,
        mut labels: Labels,
        outlet: Outlet,
        report: &ScanReport,
    ) -> Result<()> {
        let objects = self.files[group.clone()].iter().map(|file| &file.object);
        let mut contents =
            if group.len() > 1 { self.table.store.prefetch(objects).await } else { Vec::new() }.into_iter();
        let mut outlet = Some(outlet);
        let mut outcome = Ok(());
        for position in group {
            outcome =
                self.read(position, std::mem::take(&mut labels), contents.next().flatten(), &mut outlet, report).await;
            if outcome.is_err() {
                break;
            }
        }
        outlet.ok_or_else(|| Error::internal("a lost outlet"))?.flush().await.and(outcome)
    }

    async fn read(
        self: &Arc<Self>,
        position: usize,
        labels: Labels,
        prefetched: Option<Bytes>,
        outlet: &mut Option<Outlet>,
        report: &ScanReport,
    ) -> Result<()> {
        let file = &self.files[position];
        let table = &self.table;
        if !self.filters.passes_partition(file) {
            self.counts.files_pruned.add(1);
            table.environment.observer.advanced(1, file.object.size);
            return Ok(());
        }
        let new_input = || Input {
            requests: self.counts.data_requests.clone(),
            rows_read_by_column: self.counts.rows_read_by_column.clone(),
            prefetched: prefetched.clone(),
            needs_checksum: table.is_load && file.stripe.is_first(),
            ..Input::new(&table.store, &file.object, &table.environment)
        };
        let new_sink = |input: Input, tags, outlet| {
            let file =
                OpenFile { position, input: Arc::new(input), tags, rows: Arc::default(), constants: OnceLock::new() };
            Sink { job: Arc::clone(self), file: Arc::new(file), outlet, has_sent: false, pieces: 0 }
        };
        report.record(&file.object, Progress::Started);
        let mut input = new_input();
        input.unreported.store(file.stripe.bytes_of(file.object.size), Ordering::Relaxed);
        if self.hidden_fields.intersects(FieldSet::HEADERS) && table.store.has_headers() {
            input.headers = Some(labels.headers.map(|headers| OnceLock::from(Some(headers))).unwrap_or_default());
        }
        if let Some(load) = file.deleted_rows.clone() {
            input.deleted_rows = Some(load().await?.into());
            input.reads_deleted_rows = file.reads_deleted_rows;
        }
        let mut sink = new_sink(input, labels.tags, outlet.take());

        let mut outcome = Ok(());
        if table.options.ignore_corrupt_files {
            outcome = self.read_into(&mut new_sink(new_input(), None, None)).await;
        }
        if outcome.is_ok() {
            outcome = self.read_into(&mut sink).await;
        }
        *outlet = sink.outlet.take();
        let OpenFile { input, rows, .. } = sink.file.as_ref();
        input.report_progress(file.stripe.is_first().into(), u64::MAX);
        match outcome {
            Ok(()) => {
                self.counts.files_read.add(file.stripe.is_first().into());
                report.record(
                    &file.object,
                    Progress::Read { rows: Arc::clone(rows), checksum: input.checksum.get().copied() },
                );
                Ok(())
            }
            Err(error) if sink.has_sent => Err(error),
            Err(error) => self.skip(position, error, report),
        }
    }

    async fn read_into(&self, sink: &mut Sink) -> Result<()> {
        let format = self.table.format;
        let input = Arc::clone(&sink.file.input);
        let read =
            AssertUnwindSafe(format.0.read(Arc::clone(&input), Arc::clone(&self.plan), sink)).catch_unwind().await;
        read.unwrap_or_else(|_| Err(input.unreadable(format.name(), "it is damaged")))
    }

    /// Passes over a file that failed before any of its rows were sent, if the options allow that.
    fn skip(&self, position: usize, error: Error, report: &ScanReport) -> Result<()> {
        let object = &self.files[position].object;
        let options = &self.table.options;
        if options.ignore_missing_files && error.is(Condition::PathNotFound) {
            report.record(object, Progress::Missing);
        } else if options.ignore_corrupt_files && is_corruption(&error) {
            report.record(object, Progress::Corrupt(error));
        } else {
            return Err(error);
        }
        Ok(())
    }
}
