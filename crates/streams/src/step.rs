//! One attempt at a step.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use futures::future::BoxFuture;
use inlet_binder::BindExt;
use inlet_commands::{Destination, OnConflict, TableWrite, reads_table};
use inlet_error::{Condition, Error, Result};
use inlet_files::ScanFindings;
use inlet_ingest::{Chain, Ledger};
use inlet_session::{DatasetInfo, Permission, Session, Source};
use inlet_table::{Change, Column, Commit, Definition, Removal, Removes, Table};

use crate::expectations::expecting;
use crate::flow::{BoundFlow, Progress, StepContext};
use crate::store::store_by_name;
use crate::{Outcome, RefreshMode, Target, cdc, definition};

/// The pointer that holds a fingerprint of what a materialized view was last computed from.
const INPUTS: &str = "inlet.inputs";

type OpenTarget = (Destination, Option<Arc<dyn Table>>);

impl Target {
    /// The table, if it exists and may be written.
    pub(super) fn open<'f>(&'f self, session: &'f Session) -> BoxFuture<'f, Result<OpenTarget>> {
        Box::pin(async move {
            let destination =
                Destination::find(session, &self.name, self.format.as_deref(), self.location.as_deref()).await?;
            let table = destination.existing(session).await?;
            if let Some((info, table)) = self.info.as_ref().zip(table.as_ref()) {
                info.check_owns(&destination, table.definition())?;
            } else if table.as_ref().is_some_and(|table| DatasetInfo::of(table.definition()).is_some()) {
                return Err(Error::request(
                    "INVALID_FLOW_TARGET",
                    format!("{destination} is a streaming table or materialized view, which only its own flows feed."),
                ));
            }
            Ok((destination, table))
        })
    }

    pub(super) async fn bind(
        &mut self,
        table: Option<&Arc<dyn Table>>,
        mode: RefreshMode,
        is_frozen: bool,
    ) -> Result<Vec<BoundFlow>> {
        let is_view = self.is_view();
        let mut parts = Vec::new();
        for flow in &mut self.flows {
            parts.push(flow.bind(&StepContext { table, chain: flow.chain.clone(), mode, is_frozen, is_view }).await?);
        }
        Ok(parts)
    }

    /// Nothing, if it only prepared the table, and the rows are still to come.
    pub(super) async fn attempt(&mut self, mode: RefreshMode) -> Result<Option<Outcome>> {
        let session = self.session.renewed();
        let (destination, table) = self.open(&session).await?;
        let Some(table) = table else { return self.create(&session, &destination, mode).await };
        if !destination.is_taken() {
            return destination.register_existing(&session, table.as_ref()).await.map(|()| None);
        } else if mode == RefreshMode::Full && !self.allows_reset(table.definition()) {
            return Err(Error::request(
                "FULL_REFRESH_REFUSED",
                format!("{destination} has the property pipelines.reset.allowed = false."),
            ));
        }
        let mut parts = self.bind(Some(&table), mode, false).await?;
        self.check_former_flows(table.as_ref(), &parts, mode).await?;
        let mut begun = self.begin(&session, table.as_ref(), &parts, mode).await;
        let cannot_grow = |error: &Error| error.is(Condition::ExtraColumns) || error.is(Condition::ManagedTable);
        if begun.as_ref().is_err_and(cannot_grow) && parts.iter().any(|part| part.batch.has_grown) {
            parts = self.bind(Some(&table), mode, true).await?;
            begun = self.begin(&session, table.as_ref(), &parts, mode).await;
        }
        let Some((mut write, definition)) = begun? else { return Ok(None) };
        let mut outcome = Outcome::default();
        if self.is_due(table.as_ref(), &write.commit, &parts, mode).await? {
            for part in &parts {
                write.commit.reads_table |= reads_table(&part.rows.plan, table.as_ref())?;
            }
            outcome = self.write(Some(table.as_ref()), write, &definition, &parts).await?;
        }
        outcome.has_more = self.move_on(table.as_ref(), parts).await?;
        Ok(Some(outcome))
    }

    /// Whether there is anything to commit.
    async fn is_due(&self, table: &dyn Table, commit: &Commit, parts: &[BoundFlow], mode: RefreshMode) -> Result<bool> {
        if !self.is_view() {
            return Ok(parts.iter().any(|part| part.batch.is_due));
        }
        Ok(mode == RefreshMode::Full
            || commit.pointers.first().map(|(_, inputs)| *inputs) != table.pointer(INPUTS).await?)
    }

    /// Cleans up each source after its batch, and says whether any has files left for the next.
    async fn move_on(&mut self, table: &dyn Table, parts: Vec<BoundFlow>) -> Result<bool> {
        for (flow, part) in self.flows.iter_mut().zip(parts) {
            flow.files.backlog = part.batch.rest;
            if let Some(cleaner) = part.batch.cleaner {
                cleaner.clean(&Ledger::open(table.at(None).await?.as_ref(), flow.chain.clone()).await?).await;
            }
        }
        Ok(self.flows.iter().any(|flow| flow.files.backlog.is_some()))
    }

    /// Whether a full refresh may empty the table.
    pub fn may_be_reset(&self) -> bool {
        self.allows_reset(&Definition::default())
    }

    fn allows_reset(&self, own: &Definition) -> bool {
        const KEY: &str = "pipelines.reset.allowed";
        !self
            .declared
            .properties
            .get(KEY)
            .or(own.properties.get(KEY))
            .is_some_and(|allowed| allowed.eq_ignore_ascii_case("false"))
    }

    fn commit(&self, session: &Session, format: &str, operation: &'static str) -> Commit {
        Commit::new(operation, self.user_metadata.clone().or(session.settings.user_metadata(format)))
    }

    /// A stream's ledger is part of its table, so that is created without rows.
    async fn create(
        &mut self,
        session: &Session,
        destination: &Destination,
        mode: RefreshMode,
    ) -> Result<Option<Outcome>> {
        session.require_permission(Permission::Ddl)?;
        let parts = self.bind(None, mode, false).await?;
        let definition = self.fresh_definition(session, &parts)?;
        let format = destination.format.name();
        if !self.is_view() {
            destination.create_empty(session, &definition, self.commit(session, format, "CREATE TABLE")).await?;
            return Ok(None);
        }
        let mut commit = self.commit(session, format, "CREATE TABLE AS SELECT");
        commit.pointers = vec![(INPUTS.to_owned(), self.fingerprint(&parts).await?)];
        let staged = destination.stage(session, &definition).await?;
        let committed = async { self.write(None, staged.begin(commit).await?, &definition, &parts).await };
        staged.finish(committed.await).await.map(Some)
    }

    /// The write, and the definition that the table has after it. Nothing, if the table had to be altered first, as it
    /// now has been.
    async fn begin<'s>(
        &self,
        session: &'s Session,
        table: &dyn Table,
        parts: &[BoundFlow],
        mode: RefreshMode,
    ) -> Result<Option<(TableWrite<'s>, Definition)>> {
        if self.is_view() || (mode == RefreshMode::Full && self.info.is_some()) {
            return self.begin_complete(session, table, parts).await.map(Some);
        }
        let definition = self.continued_definition(table, parts)?;
        if let Some(change) = definition::alteration(table.definition(), &definition) {
            let commit = self.commit(session, table.format(), "ALTER TABLE");
            TableWrite::begin(session, table, &change, commit).await?.commit(OnConflict::PassIfBlind).await?;
            return Ok(None);
        }
        let removes = self.flows.iter().any(|flow| flow.changes.is_some());
        let mut commit = self.commit(session, table.format(), "STREAMING UPDATE");
        commit.parameters.insert("outputMode", if removes { "Update" } else { "Append" }.to_owned());
        let write =
            TableWrite::begin(session, table, &Change::write(&definition, Removes::rows_if(removes)), commit).await?;
        Ok(Some((write, definition)))
    }

    /// Likewise, for a write that replaces all the rows.
    async fn begin_complete<'s>(
        &self,
        session: &'s Session,
        table: &dyn Table,
        parts: &[BoundFlow],
    ) -> Result<(TableWrite<'s>, Definition)> {
        let operation = if self.is_view() { "REFRESH MATERIALIZED VIEW" } else { "STREAMING UPDATE" };
        let mut commit = self.commit(session, table.format(), operation);
        commit.removal = Removal::Everything;
        commit.parameters.insert("outputMode", "Complete".to_owned());
        if self.is_view() {
            commit.pointers.push((INPUTS.to_owned(), self.fingerprint(parts).await?));
        } else {
            let mut former = Chain::all(table).await?;
            former.retain(|chain| self.flows.iter().all(|flow| flow.chain != *chain));
            commit.pointers.extend(former.iter().map(|chain| (chain.pointer_name(), 0)));
        }
        let mut wanted = self.fresh_definition(session, parts)?;
        keep_comments(table.definition(), &mut wanted);
        let (change, definition) = match definition::is_same(table.definition(), &wanted) {
            true => (Change::Write { widen: Vec::new(), removes: Removes::Everything }, table.definition().clone()),
            false => (Change::Replace(wanted.clone()), wanted),
        };
        Ok((TableWrite::begin(session, table, &change, commit).await?, definition))
    }

    /// It differs whenever the view's rows may. An input that has no version makes it random.
    async fn fingerprint(&self, parts: &[BoundFlow]) -> Result<i64> {
        let mut hasher = DefaultHasher::new();
        format!("{:?}", (&self.declared, &self.expectations, &self.info)).hash(&mut hasher);
        for (flow, part) in self.flows.iter().zip(parts) {
            // A printed plan leaves things out. It is there for the values of such functions as `current_date`.
            flow.sql.hash(&mut hasher);
            (part.rows.clone().into_plan()?.display_indent().to_string(), format!("{:?}", part.session.rules.zone))
                .hash(&mut hasher);
            for (request, source) in part.session.lookups.all() {
                format!("{request:?}").hash(&mut hasher);
                match source? {
                    Source::Files { table, .. } => {
                        let mut files: Vec<_> = table
                            .files()
                            .await?
                            .into_iter()
                            .map(|file| (file.object.location.uri(), file.object.size, file.object.etag))
                            .collect();
                        files.sort();
                        (files, table.table_version().map(|read| read.version)).hash(&mut hasher);
                    }
                    Source::View { view, .. } => view.sql.hash(&mut hasher),
                    Source::Function { function, .. } => function.hash(&mut hasher),
                    Source::Other { .. } | Source::Frame { .. } => rand::random::<u64>().hash(&mut hasher),
                }
            }
        }
        Ok((hasher.finish() >> 1).cast_signed())
    }

    async fn write(
        &self,
        table: Option<&dyn Table>,
        mut write: TableWrite<'_>,
        definition: &Definition,
        parts: &[BoundFlow],
    ) -> Result<Outcome> {
        let counts = Arc::<Mutex<Outcome>>::default();
        let filled = self.fill(table, &mut write, definition, parts, &counts).await;
        let has_progress = write.or_abort(filled).await?;
        let outcome = std::mem::take(&mut *counts.lock().unwrap_or_else(PoisonError::into_inner));
        if !has_progress && !self.is_view() {
            return Ok(outcome);
        }
        let added_files = write.written.files.len() as u64;
        write
            .commit
            .metrics
            .extend([("numAddedFiles", added_files), ("numRowsDroppedByExpectations", outcome.dropped)]);
        let rows = write.new_rows();
        write.commit(OnConflict::PassIfBlind).await?;
        Ok(Outcome { commits: 1, rows, ..outcome })
    }

    /// Stores each flow's rows and its segment, and says whether any flow has one.
    async fn fill(
        &self,
        table: Option<&dyn Table>,
        write: &mut TableWrite<'_>,
        definition: &Definition,
        parts: &[BoundFlow],
        counts: &Arc<Mutex<Outcome>>,
    ) -> Result<bool> {
        match table.filter(|_| self.flows.iter().any(|flow| flow.changes.is_some())) {
            Some(table) => cdc::Applier { target: self, table, definition, counts }.apply(parts, write).await?,
            None => self.append(parts, definition, counts, write).await?,
        }
        let mut has_progress = false;
        for part in parts.iter().filter(|part| part.batch.is_due) {
            let findings = part.report.take();
            counts.lock().unwrap_or_else(PoisonError::into_inner).rows_read += findings.rows();
            has_progress |= record(part, findings, write).await?;
        }
        Ok(has_progress)
    }

    async fn append(
        &self,
        parts: &[BoundFlow],
        definition: &Definition,
        counts: &Arc<Mutex<Outcome>>,
        write: &mut TableWrite<'_>,
    ) -> Result<()> {
        let mut definition = definition.clone();
        for part in parts.iter().filter(|part| part.batch.is_due) {
            let rows = expecting(&mut part.session.binder(), part.rows.clone(), &self.expectations, counts)?;
            let stored = store_by_name(&part.session, rows, &definition, write.layout()).await?;
            write.written.extend(stored);
            // The next flow counts on from here.
            for Column { name, identity, .. } in &mut definition.columns {
                identity.iter_mut().for_each(|identity| {
                    identity.last = write.written.last_identities.get(name).copied().or(identity.last)
                });
            }
        }
        Ok(())
    }
}

/// Writes a flow's segment for the commit to point to, and says false if it has nothing to record.
async fn record(part: &BoundFlow, findings: ScanFindings, write: &mut TableWrite<'_>) -> Result<bool> {
    let state = part.batch.state.clone();
    let Some(progress) = &part.batch.progress else { return Ok(false) };
    let metrics = &mut write.commit.metrics;
    findings.metrics().for_each(|(name, count)| *metrics.entry(name).or_default() += count);
    let segment = match progress {
        Progress::Files(load) => {
            let load = load.finish(&findings)?;
            let segment = load.write_stream_segment(state).await?;
            *metrics.entry("numLoadedFiles").or_default() += load.summary.loaded_files + load.summary.changed_files;
            load.summary.notices.into_iter().for_each(|notice| part.session.observer.notice(notice));
            segment
        }
        Progress::State(ledger) => Some(ledger.note(state).await?),
    };
    Ok(segment.map(|segment| write.record(segment)).is_some())
}

/// Comments that were added later outlive a refresh.
fn keep_comments(old: &Definition, new: &mut Definition) {
    new.comment = new.comment.take().or(old.comment.clone());
    for column in new.columns.iter_mut().filter(|column| column.comment.is_none()) {
        column.comment = old.position(&column.name).and_then(|at| old.columns[at].comment.clone());
    }
}
