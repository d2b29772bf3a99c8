//! The steps of a materialized view.

use inlet_binder::{BindExt, BoundRelation};
use inlet_commands::{Destination, TableWrite, reads_table};
use inlet_error::{Condition, Kind, Result};
use inlet_session::Session;
use inlet_table::{Change, Commit, Definition, Removes, Table};

use crate::flow::BoundFlow;
use crate::state::State;
use crate::step::commit;
use crate::store::store_by_name;
use crate::view::{Fingerprint, Increment, Reason, ViewQuery};
use crate::{Outcome, RefreshMode, Target, ViewRefresh};

/// The pointer that holds a fingerprint of what a view was last computed from.
const INPUTS: &str = "inlet.inputs";

impl Target {
    pub(super) async fn create_view(
        &self,
        session: &Session,
        destination: &Destination,
        definition: &Definition,
        part: &BoundFlow,
    ) -> Result<Outcome> {
        let fingerprint = Fingerprint::of(self, &self.flows[0].sql, part).await?;
        let query = self.view_query(part, &fingerprint)?.ok();
        let mut commit = self.commit(session, destination.format.name(), "CREATE TABLE AS SELECT");
        commit.pointers.push((INPUTS.to_owned(), fingerprint.inputs));
        let staged = destination.stage(session, definition).await?;
        let committed = async { self.compute_whole(part, query, definition, staged.begin(commit).await?).await };
        staged.finish(committed.await).await
    }

    pub(super) async fn refresh_view(
        &self,
        session: &Session,
        table: &dyn Table,
        part: &BoundFlow,
        mode: RefreshMode,
    ) -> Result<Outcome> {
        let parts = std::slice::from_ref(part);
        let fingerprint = Fingerprint::of(self, &self.flows[0].sql, part).await?;
        if mode != RefreshMode::Full && table.pointer(INPUTS).await? == Some(fingerprint.inputs) {
            return Ok(Outcome::default());
        }
        let mut commit = self.commit(session, table.format(), "REFRESH MATERIALIZED VIEW");
        commit.pointers.push((INPUTS.to_owned(), fingerprint.inputs));
        commit.reads_table = reads_table(&part.rows.plan, table)?;
        let query = self.view_query(part, &fingerprint)?;
        let reason = match &query {
            Err(reason) => reason.clone(),
            Ok(_) if mode == RefreshMode::Full => "the refresh is a full one".to_owned(),
            Ok(_) if self.new_definition(session, table, parts)?.is_some() => "its definition has changed".to_owned(),
            Ok(query) => match follow(&part.session, table, query, commit.clone()).await {
                Ok(Ok(outcome)) => return Ok(outcome),
                Ok(Err(reason)) => reason,
                // Files may have been vacuumed, and two rows that were never there together may divide by zero.
                Err(error)
                    if matches!(error.kind(), Kind::Data | Kind::Request) && !error.is(Condition::TableDropped) =>
                {
                    format!("its changes could not be computed: {}", error.message().trim_end_matches('.'))
                }
                Err(error) => return Err(error),
            },
        };
        commit.parameters.extend([("outputMode", "Complete".to_owned()), ("reason", reason.clone())]);
        let state = State::chain().pointer_name();
        if table.pointer(&state).await?.is_some() {
            commit.pointers.push((state, 0));
        }
        let (write, definition) = self.begin_anew(session, table, parts, commit).await?;
        let outcome = self.compute_whole(part, query.ok(), &definition, write).await?;
        Ok(Outcome { view_refresh: Some(ViewRefresh::Whole(reason)), ..outcome })
    }

    fn view_query<'a>(&self, part: &'a BoundFlow, fingerprint: &Fingerprint) -> Result<Result<ViewQuery<'a>, Reason>> {
        match fingerprint.query {
            _ if !self.expectations.is_empty() => Ok(Err("it has expectations".to_owned())),
            Some(fingerprint) => ViewQuery::of(&part.session, &part.rows, fingerprint),
            None => Ok(Err("it reads rows that have no version".to_owned())),
        }
    }

    /// With a `query` that can follow its tables, it also stores the state for that.
    async fn compute_whole(
        &self,
        part: &BoundFlow,
        query: Option<ViewQuery<'_>>,
        definition: &Definition,
        mut write: TableWrite<'_>,
    ) -> Result<Outcome> {
        let stored = async {
            let mut rows = part.rows.clone();
            if let Some(query) = query {
                let mut state = State::new(&write)?;
                rows.plan = query.compute(&mut state).await?;
                state.record(&mut write).await?;
            }
            store(&part.session, part.session.binder().expecting(rows, &self.expectations)?, definition, &mut write)
                .await
        };
        let stored = stored.await;
        write.or_abort(stored).await?;
        let mut outcome = Outcome::default();
        outcome.take_expectations(&part.session);
        commit(write, outcome).await
    }
}

/// Commits what has changed in a view's rows, unless there is a reason why that cannot be told.
async fn follow(
    session: &Session,
    table: &dyn Table,
    query: &ViewQuery<'_>,
    mut described: Commit,
) -> Result<Result<Outcome, Reason>> {
    let Increment { added, rewrite, state } = match query.increment(table).await? {
        Ok(increment) => increment,
        Err(reason) => return Ok(Err(reason)),
    };
    let definition = table.definition();
    let change = Change::write(definition, Removes::rows_if(rewrite.is_some()));
    described.parameters.insert("outputMode", "Incremental".to_owned());
    let mut write = TableWrite::begin(session, table, &change, described).await?;
    let stored = async {
        if let Some(rows) = added {
            store(session, rows, definition, &mut write).await?;
        }
        if let Some(rewrite) = rewrite {
            rewrite.finish_deletion(session, &mut write).await?;
        }
        state.record(&mut write).await
    };
    let stored = stored.await;
    write.or_abort(stored).await?;
    commit(write, Outcome { view_refresh: Some(ViewRefresh::Incremental), ..Outcome::default() }).await.map(Ok)
}

async fn store(
    session: &Session,
    rows: BoundRelation,
    definition: &Definition,
    write: &mut TableWrite<'_>,
) -> Result<()> {
    let written = store_by_name(session, rows, definition, write.layout()).await?;
    write.written.extend(written);
    Ok(())
}
