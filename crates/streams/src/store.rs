//! Stores what one step makes of its flows: their rows, their state, and their segments.

use futures::future::BoxFuture;
use inlet_binder::assign::{Assignment, by_name};
use inlet_binder::{BindExt, BoundRelation};
use inlet_commands::{Replacement, Rewrite, TableWrite, source_column};
use inlet_error::{Error, Result};
use inlet_files::ScanFindings;
use inlet_functions::CastMode;
use inlet_session::Session;
use inlet_table::{Column, Definition, Layout, Table, Written, write_rows};

use crate::batch::{MicroBatch, Progress};
use crate::flow::{BoundFlow, Flow};
use crate::replace::{NetChanges, is_comparable};
use crate::state::State;
use crate::{Outcome, Target, cdc};

pub(crate) struct Step<'a> {
    pub target: &'a Target,
    pub table: &'a dyn Table,
    /// What the table has once the step is committed.
    pub definition: &'a Definition,
    pub parts: &'a [BoundFlow],
    /// Whether the table loses all its rows and state.
    pub starts_over: bool,
}

/// What a step has changed so far, besides the rows that it has stored.
struct Changes {
    /// Absent if no flow has any.
    state: Option<State>,
    /// Absent until a row goes.
    rewrite: Option<Rewrite>,
    outcome: Outcome,
}

impl Step<'_> {
    /// Nothing, if no flow has anything to record.
    pub fn store<'f>(&'f self, write: &'f mut TableWrite<'_>) -> BoxFuture<'f, Result<Option<Outcome>>> {
        Box::pin(async move {
            let mut changes = Changes { state: self.state(write).await?, rewrite: None, outcome: Outcome::default() };
            let mut rows = Vec::new();
            for (flow, part) in self.target.flows.iter().zip(self.parts) {
                let own = if part.is_due() { self.rows_of(flow, part, &mut changes).await? } else { part.rows.clone() };
                rows.push(part.session.binder().expecting(own, &self.target.expectations)?);
            }
            match changes.state.as_mut().filter(|_| self.applies_changes()) {
                Some(state) => cdc::apply(self, rows, state, write).await?,
                None => self.append(rows, write).await?,
            }
            self.record(changes, write).await
        })
    }

    fn applies_changes(&self) -> bool {
        self.target.flows.iter().any(|flow| flow.changes.is_some())
    }

    async fn state(&self, write: &TableWrite<'_>) -> Result<Option<State>> {
        if !self.applies_changes() && !self.parts.iter().any(|part| part.is_due() && part.has_state()) {
            return Ok(None);
        }
        Ok(Some(if self.starts_over { State::new(write)? } else { State::open(self.table).await? }))
    }

    /// The rows that a flow's batch gives.
    async fn rows_of(&self, flow: &Flow, part: &BoundFlow, changes: &mut Changes) -> Result<BoundRelation> {
        let with_plan = |plan| BoundRelation { plan, attributes: part.rows.attributes.clone() };
        let Some(query) = &part.query else { return Ok(part.rows.clone()) };
        let Some(state) = changes.state.as_mut().filter(|_| query.has_state()) else {
            return query.plan().map(with_plan);
        };
        let prefix = flow.slot_prefix();
        if part.is_new() {
            state.forget(&prefix);
        }
        let has_backlog = part.batches.iter().any(|batch| batch.rest.is_some());
        let output = query.run(&part.session, state, &prefix, has_backlog).await?;
        changes.outcome.late_rows += output.operators.iter().map(|operator| operator.late_rows).sum::<u64>();
        changes.outcome.operators.extend(output.operators);
        let Some(removed) = output.removed.filter(|_| !self.target.is_staging) else {
            return Ok(with_plan(output.added));
        };
        if !is_comparable(&part.session, &part.rows) {
            return Err(Error::unsupported("The output mode update with a MAP or VARIANT column"));
        }
        let net = NetChanges::of(&part.session, &part.rows, Some(output.added), removed, self.definition).await?;
        if !net.remove(self.rewrite(changes)?).await? {
            let message = format!(
                "{} lacks the earlier rows of some groups, so they cannot be updated. Either they were changed, or the query \
                 gives other values for them now, as current_timestamp does. The output mode complete has no such need.",
                self.target.name
            );
            return Err(Error::data("STREAM_ROWS_CHANGED", message));
        }
        net.added()
    }

    fn rewrite<'c>(&self, changes: &'c mut Changes) -> Result<&'c Rewrite> {
        let rewrite = match changes.rewrite.take() {
            Some(rewrite) => rewrite,
            None => Rewrite::new(&self.target.session, self.table, &self.definition.columns)?,
        };
        Ok(changes.rewrite.insert(rewrite))
    }

    async fn append(&self, rows: Vec<BoundRelation>, write: &mut TableWrite<'_>) -> Result<()> {
        let mut definition = self.definition.clone();
        for (part, rows) in self.parts.iter().zip(rows).filter(|(part, _)| part.is_due()) {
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

    /// Has the commit point to each stream's segment and to the state, and remove the rows that go.
    async fn record(&self, mut changes: Changes, write: &mut TableWrite<'_>) -> Result<Option<Outcome>> {
        let mut has_progress = false;
        for part in self.parts {
            changes.outcome.take_expectations(&part.session);
            for batch in part.batches.iter().filter(|batch| batch.is_due) {
                let findings = batch.report.take();
                changes.outcome.rows_read += findings.rows();
                self.remove_replaced_files(part, batch, &findings, &mut changes).await?;
                has_progress |= batch.record(&part.session, &findings, write).await?;
            }
        }
        if !has_progress {
            return Ok(None);
        }
        if let Some(rewrite) = changes.rewrite {
            rewrite.finish_deletion(&self.parts[0].session, write).await?;
        }
        if let Some(state) = changes.state {
            state.record(write).await?;
        }
        Ok(Some(changes.outcome))
    }

    /// Removes the earlier rows of the files that a batch has read again, if it is to.
    async fn remove_replaced_files(
        &self,
        part: &BoundFlow,
        batch: &MicroBatch,
        findings: &ScanFindings,
        changes: &mut Changes,
    ) -> Result<()> {
        let (Some(Progress::Files(load)), Some(column)) = (&batch.progress, &batch.source_column) else {
            return Ok(());
        };
        source_column(self.definition, column)?;
        let keeping = self.parts.iter().flat_map(|part| &part.batches).filter(|other| other.source_column.is_none());
        for ledger in keeping.filter_map(MicroBatch::ledger).filter(|_| !self.starts_over) {
            if let Some(file) = load.changed_files().find(|file| ledger.entry(&file.identity().uri()).is_some()) {
                let what =
                    format!("Replacing the rows of {}, which another stream has loaded and keeps,", file.location);
                return Err(Error::unsupported(what));
            }
        }
        match Replacement::new(load, self.table.definition(), Some(column))? {
            Some(replacement) => replacement.remove(&part.session, findings, self.rewrite(changes)?).await,
            None => Ok(()),
        }
    }
}

/// Stores rows whose columns are matched with a table's by name.
pub(crate) fn store_by_name<'f>(
    session: &'f Session,
    rows: BoundRelation,
    definition: &'f Definition,
    layout: &'f Layout,
) -> BoxFuture<'f, Result<Written>> {
    Box::pin(async move {
        let values = by_name(&rows, definition, |name| Error::internal(format!("no place for {name}")))?;
        let prepared =
            session.binder().prepare(Assignment::new(definition, rows.plan, values, CastMode::StoreByName))?;
        let plan = session.frame(prepared.plan)?.create_physical_plan().await?;
        write_rows(layout, prepared.rules, plan, session.state.task_ctx()).await
    })
}
