//! One attempt at a step.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use inlet_error::{Error, Result};
use inlet_functions::CastMode;
use inlet_ingest::{Chain, Ledger};
use inlet_table::{
    Change, Column, Commit, Definition, Layout, Removal, Table, Transaction, Written, conflict, write_rows,
};

use super::flow::{Binding, Part, Progress};
use super::shape::{self, EXTRA_COLUMNS};
use super::{Mode, Outcome, Target, cdc};
use crate::bind::{Binder, Relation, Source};
use crate::session::Session;
use crate::statements::assign::{Assignment, by_name};
use crate::statements::{Fill, Place, write};

/// The pointer that holds a fingerprint of what a materialized view was last computed from.
const INPUTS: &str = "inlet.inputs";

/// Stores rows whose columns are matched with a table's by name.
pub(super) fn store_by_name<'a>(
    session: &'a Session,
    mut binder: Binder<'_>,
    rows: Relation,
    definition: &Definition,
    layout: &'a Layout,
) -> impl Future<Output = Result<Written>> + use<'a> {
    let values = by_name(&rows, definition, |name| Error::internal(format!("no place for {name}")));
    let prepared =
        values.and_then(|values| binder.prepare(Assignment::new(definition, rows.plan, values, CastMode::StoreByName)));
    async move {
        let prepared = prepared?;
        write_rows(
            layout,
            prepared.rules,
            session.frame(prepared.plan)?.create_physical_plan().await?,
            session.state.task_ctx(),
        )
        .await
    }
}

impl Target {
    /// The table, if it exists and may be written.
    pub(super) async fn open(&self, session: &Session) -> Result<(Place, Option<Arc<dyn Table>>)> {
        let place = Place::find(session, &self.name, self.format.as_deref(), self.location.as_deref()).await?;
        let table = place.existing(session).await?;
        if let Some((mark, table)) = self.mark.as_ref().zip(table.as_ref()) {
            mark.check_owns(&place, table.definition())?;
        } else if table.as_ref().is_some_and(|table| super::Mark::of(table.definition()).is_some()) {
            return Err(Error::request(
                "INVALID_FLOW_TARGET",
                format!("{place} is a streaming table or materialized view, which only its own flows feed."),
            ));
        }
        Ok((place, table))
    }

    pub(super) async fn bind(
        &mut self,
        table: Option<&Arc<dyn Table>>,
        mode: Mode,
        is_frozen: bool,
    ) -> Result<Vec<Part>> {
        let is_view = self.is_view();
        let mut parts = Vec::new();
        for flow in &mut self.flows {
            parts.push(flow.bind(&Binding { table, chain: flow.chain.clone(), mode, is_frozen, is_view }).await?);
        }
        Ok(parts)
    }

    /// Nothing, if it only prepared the table, and the rows are still to come.
    pub(super) async fn attempt(&mut self, mode: Mode) -> Result<Option<Outcome>> {
        let session = self.session.renewed();
        let (place, table) = self.open(&session).await?;
        let Some(table) = table else { return self.create(&session, &place, mode).await };
        if !place.is_taken() {
            return place.take_on(&session, table.as_ref()).await.map(|()| None);
        } else if mode == Mode::Full && !self.allows_reset(table.definition()) {
            return Err(Error::request(
                "FULL_REFRESH_REFUSED",
                format!("{place} has the property pipelines.reset.allowed = false."),
            ));
        }
        let mut parts = self.bind(Some(&table), mode, false).await?;
        self.check_former_flows(table.as_ref(), &parts, mode).await?;
        let mut begun = self.begin(&session, table.as_ref(), &parts, mode).await;
        if begun
            .as_ref()
            .is_err_and(|error| [EXTRA_COLUMNS, "UNSUPPORTED_FEATURE.MANAGED_TABLE"].contains(&error.class()))
            && parts.iter().any(|part| part.news.has_grown)
        {
            parts = self.bind(Some(&table), mode, true).await?;
            begun = self.begin(&session, table.as_ref(), &parts, mode).await;
        }
        let Some((transaction, definition, mut commit)) = begun? else { return Ok(None) };
        let mut outcome = Outcome::default();
        let is_news = match self.is_view() {
            true => {
                mode == Mode::Full
                    || commit.pointers.first().map(|(_, inputs)| *inputs) != table.pointer(INPUTS).await?
            }
            false => parts.iter().any(|part| part.news.is_news),
        };
        if is_news {
            for part in &parts {
                commit.reads_table |= write::reads_table(&part.rows.plan, table.as_ref())?;
            }
            outcome = self.write(Some(table.as_ref()), transaction, &definition, &parts, commit).await?;
        }
        for (flow, part) in self.flows.iter_mut().zip(parts) {
            outcome.has_more |= part.news.rest.is_some();
            flow.files.backlog = part.news.rest;
            if let Some(cleaner) = part.news.cleaner {
                cleaner.clean(&Ledger::open(table.at(None).await?.as_ref(), flow.chain.clone()).await?).await;
            }
        }
        Ok(Some(outcome))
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
    async fn create(&mut self, session: &Session, place: &Place, mode: Mode) -> Result<Option<Outcome>> {
        let parts = self.bind(None, mode, false).await?;
        let definition = self.fresh_definition(session, &parts)?;
        let mut commit = self.commit(session, place.format.name(), "CREATE TABLE");
        if !self.is_view() {
            let nothing = Written::default();
            let fill: Fill<'_, ()> =
                Box::new(|transaction| Box::pin(write::commit(session, transaction, &nothing, &commit)));
            return place.create(session, &definition, fill).await.map(|()| None);
        }
        (commit.operation, commit.pointers) =
            ("CREATE TABLE AS SELECT", vec![(INPUTS.to_owned(), self.fingerprint(&parts).await?)]);
        place
            .create(
                session,
                &definition,
                Box::new(|transaction| Box::pin(self.write(None, transaction, &definition, &parts, commit))),
            )
            .await
            .map(Some)
    }

    /// Nothing, if the table had to be altered first, as it now has been.
    async fn begin(
        &self,
        session: &Session,
        table: &dyn Table,
        parts: &[Part],
        mode: Mode,
    ) -> Result<Option<(Box<dyn Transaction>, Definition, Commit)>> {
        let mut commit = self.commit(
            session,
            table.format(),
            if self.is_view() { "REFRESH MATERIALIZED VIEW" } else { "STREAMING UPDATE" },
        );
        if self.is_view() || (mode == Mode::Full && self.mark.is_some()) {
            let mut definition = self.fresh_definition(session, parts)?;
            keep_comments(table.definition(), &mut definition);
            commit.removal = Removal::Everything;
            commit.parameters.insert("outputMode", "Complete".to_owned());
            commit.pointers = match self.is_view() {
                true => vec![(INPUTS.to_owned(), self.fingerprint(parts).await?)],
                false => Chain::all(table)
                    .await?
                    .iter()
                    .filter(|chain| self.flows.iter().all(|flow| flow.chain != **chain))
                    .map(|chain| (chain.pointer_name(), 0))
                    .collect(),
            };
            return Ok(Some(match shape::is_same(table.definition(), &definition) {
                true => (
                    table.begin(&Change::Write { widen: Vec::new(), removes: true }).await?,
                    table.definition().clone(),
                    commit,
                ),
                false => (table.begin(&Change::Replace(definition.clone())).await?, definition, commit),
            }));
        }
        let definition = self.continued_definition(table, parts)?;
        if let Some(change) = shape::alteration(table.definition(), &definition) {
            commit.operation = "ALTER TABLE";
            return write::commit(session, table.begin(&change).await?, &Written::default(), &commit)
                .await
                .map(|()| None);
        }
        let removes = self.flows.iter().any(|flow| flow.changes.is_some());
        commit.parameters.insert("outputMode", if removes { "Update" } else { "Append" }.to_owned());
        Ok(Some((
            table
                .begin(&Change::Write { widen: definition.columns.iter().map(Column::field).collect(), removes })
                .await?,
            definition,
            commit,
        )))
    }

    /// It differs whenever the view's rows may. An input that has no version makes it random.
    async fn fingerprint(&self, parts: &[Part]) -> Result<i64> {
        let mut hasher = DefaultHasher::new();
        format!("{:?}", (&self.declared, &self.expectations, &self.mark)).hash(&mut hasher);
        for (flow, part) in self.flows.iter().zip(parts) {
            // A printed plan leaves things out. It is there for the values of such functions as `current_date`.
            flow.sql.hash(&mut hasher);
            (part.rows.clone().into_plan()?.display_indent().to_string(), format!("{:?}", part.session.rules.zone))
                .hash(&mut hasher);
            let sources = part.session.sources.lock().unwrap_or_else(PoisonError::into_inner).clone();
            for (request, source) in sources {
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
                    Source::Other { .. } => rand::random::<u64>().hash(&mut hasher),
                }
            }
        }
        Ok((hasher.finish() >> 1).cast_signed())
    }

    async fn write(
        &self,
        table: Option<&dyn Table>,
        mut transaction: Box<dyn Transaction>,
        definition: &Definition,
        parts: &[Part],
        mut commit: Commit,
    ) -> Result<Outcome> {
        let counts = Arc::<Mutex<Outcome>>::default();
        let mut written = Written::default();
        let mut segments = Vec::new();
        let prepared = async {
            let mut states: Vec<_> = parts.iter().map(|part| part.news.state.clone()).collect();
            match table.filter(|_| self.flows.iter().any(|flow| flow.changes.is_some())) {
                Some(table) => {
                    cdc::Applier { target: self, table, transaction: transaction.as_ref(), definition, counts: &counts }
                        .apply(parts, &mut states, &mut written, &mut commit)
                        .await?
                }
                None => self.append(parts, definition, transaction.layout(), &counts, &mut written).await?,
            }
            for (part, state) in parts.iter().zip(states).filter(|(part, _)| part.news.is_news) {
                segments.extend(record(part, state, &mut commit).await?);
            }
            Ok(())
        };
        let prepared = prepared.await;
        written.discard_unless(prepared, transaction.layout()).await?;
        let mut outcome = std::mem::take(&mut *counts.lock().unwrap_or_else(PoisonError::into_inner));
        if segments.is_empty() && !self.is_view() {
            return Ok(outcome);
        }
        commit
            .metrics
            .extend([("numAddedFiles", written.files.len() as u64), ("numRowsDroppedByExpectations", outcome.dropped)]);
        if !write::has_landed(&self.session, transaction.as_mut(), &written, &commit).await? {
            written.discard(transaction.layout()).await;
            futures::future::join_all(segments.iter().map(|(ledger, id)| ledger.abandon(*id))).await;
            return Err(conflict(&transaction.layout().folder, "changed"));
        }
        for (ledger, _) in segments {
            ledger.ensure_marker(true).await.into_iter().for_each(|notice| self.session.observer.notice(notice));
        }
        (outcome.commits, outcome.rows) = (1, written.rows() - commit.metrics.get("numCopiedRows").unwrap_or(&0));
        Ok(outcome)
    }

    async fn append(
        &self,
        parts: &[Part],
        definition: &Definition,
        layout: &Layout,
        counts: &Arc<Mutex<Outcome>>,
        written: &mut Written,
    ) -> Result<()> {
        let mut definition = definition.clone();
        for part in parts.iter().filter(|part| part.news.is_news) {
            let stored = {
                let mut binder = part.binder();
                let rows = binder.expecting(part.rows.clone(), &self.expectations, counts)?;
                store_by_name(&part.session, binder, rows, &definition, layout)
            };
            written.extend(stored.await?);
            // The next flow counts on from here.
            for Column { name, identity, .. } in &mut definition.columns {
                identity
                    .iter_mut()
                    .for_each(|identity| identity.last = written.last_identities.get(name).copied().or(identity.last));
            }
        }
        Ok(())
    }
}

/// Writes a flow's segment, if it has anything to record, and has `commit` point to it.
async fn record<'a>(
    part: &'a Part,
    state: serde_json::Value,
    commit: &mut Commit,
) -> Result<Option<(&'a Ledger, i64)>> {
    let findings = part.report.take();
    let Some(progress) = &part.news.progress else { return Ok(None) };
    findings.metrics().for_each(|(name, count)| *commit.metrics.entry(name).or_default() += count);
    let pointer = match progress {
        Progress::Files(load) => {
            let (summary, pointer) = load.record(&findings, state).await?;
            *commit.metrics.entry("numLoadedFiles").or_default() += summary.loaded_files + summary.changed_files;
            summary.notices.into_iter().for_each(|notice| part.session.observer.notice(notice));
            pointer
        }
        Progress::State(ledger) => Some(ledger.note(state).await?),
    };
    commit.pointers.extend(pointer.clone());
    Ok(pointer.map(|(_, id)| (progress.ledger(), id)))
}

/// Comments that were added later outlive a refresh.
fn keep_comments(old: &Definition, new: &mut Definition) {
    new.comment = new.comment.take().or(old.comment.clone());
    for column in new.columns.iter_mut().filter(|column| column.comment.is_none()) {
        column.comment = old.position(&column.name).and_then(|at| old.columns[at].comment.clone());
    }
}
