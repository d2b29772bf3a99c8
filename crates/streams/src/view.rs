//! Refreshes a materialized view from what has changed in its tables.
//!
//! The view's state says which version of each table its rows come from, and has the groups of each aggregate. A refresh
//! compares those versions with the latest, and derives the rows that each step of the query gains and loses. It makes no
//! change to the view until it has found every row that must go, so it can always give up and compute it whole.

mod analysis;
mod changes;
mod fingerprint;
mod tables;

use std::sync::Arc;

use datafusion::logical_expr::{LogicalPlan, TableScan};
use inlet_binder::BoundRelation;
use inlet_commands::Rewrite;
use inlet_error::Result;
use inlet_session::Session;
use inlet_table::{Growth, Table};
use serde::{Deserialize, Serialize};

use self::changes::{Changes, Evolution, Versions};
pub(crate) use self::fingerprint::Fingerprint;
use crate::groups::{Grouping, Groups};
use crate::keys::KeySet;
use crate::replace::{NetChanges, is_comparable};
use crate::rows::Rows;
use crate::state::State;
use crate::template::Template;

/// The slot whose note is the [`Provenance`].
const SLOT: &str = "view";

/// Why a view is computed whole.
pub(crate) type Reason = String;

/// A query whose rows can follow its tables.
pub(crate) struct ViewQuery<'a> {
    session: &'a Session,
    rows: &'a BoundRelation,
    fingerprint: i64,
    /// What fills each gap. A `GROUP BY` reads only earlier ones.
    inputs: Vec<Input>,
    root: Template,
}

enum Input {
    Table {
        table: Arc<dyn Table>,
        scan: TableScan,
        /// Whether the query asks in which file a row is.
        reads_metadata: bool,
    },
    Groups(Template, Grouping),
}

/// What a view's rows were computed from.
#[derive(Serialize, Deserialize)]
struct Provenance {
    /// See [`Fingerprint::query`].
    query: i64,
    /// The version of the view that has them.
    version: u64,
    /// That of each scan's table.
    tables: Vec<u64>,
}

/// What brings a view up to date.
pub(crate) struct Increment {
    pub added: Option<BoundRelation>,
    /// The rows that go, if any may.
    pub rewrite: Option<Rewrite>,
    pub state: State,
}

impl ViewQuery<'_> {
    /// All its rows. It leaves in an empty `state` what the next refresh needs.
    pub async fn compute(&self, state: &mut State) -> Result<LogicalPlan> {
        let mut gaps = Vec::new();
        for (number, input) in self.inputs.iter().enumerate() {
            gaps.push(match input {
                Input::Table { scan, .. } => LogicalPlan::TableScan(scan.clone()),
                Input::Groups(input, grouping) => {
                    let input = input.fill(&gaps)?;
                    let mut groups = self.groups(state, number, grouping, &input)?;
                    let touched = groups.update(Some(input.clone()), None, |_| Ok(input)).await?;
                    groups.slot.close(state, None);
                    touched.map_or_else(|| groups.results(), |touched| grouping.results(touched.after))?
                }
            });
        }
        self.note(state);
        self.root.fill(&gaps)
    }

    /// What has changed since the `view` was last refreshed, or the reason why that cannot be told.
    pub async fn increment(&self, view: &dyn Table) -> Result<Result<Increment, Reason>> {
        let mut state = State::open(view).await?;
        let provenance = match self.provenance(view, &state).await? {
            Ok(provenance) => provenance,
            Err(reason) => return Ok(Err(reason)),
        };
        let mut read = provenance.tables.into_iter();
        let mut evolution = Evolution::new(self.session);
        for (number, input) in self.inputs.iter().enumerate() {
            let versions = match input {
                Input::Table { table, scan, reads_metadata } => {
                    let read = read.next().unwrap_or_default();
                    match tables::since(self.session, table.as_ref(), scan, read, *reads_metadata).await? {
                        Ok(versions) => versions,
                        Err(reason) => return Ok(Err(reason)),
                    }
                }
                Input::Groups(input, grouping) => self.update(&mut state, number, grouping, input, &evolution).await?,
            };
            evolution.push(versions);
        }
        self.note(&mut state);
        self.locate(view, evolution.changes(&self.root)?, state).await
    }

    async fn provenance(&self, view: &dyn Table, state: &State) -> Result<Result<Provenance, Reason>> {
        let Some(provenance) = state.note::<Provenance>(SLOT) else {
            return Ok(Err("it had no state yet".to_owned()));
        };
        if provenance.query != self.fingerprint {
            let reason = "its query has changed, or a value in that such as current_date, or a table's columns or \
                          identity, or files that it reads";
            return Ok(Err(reason.to_owned()));
        }
        let keeps_rows = |growth: &Growth| matches!(growth, Growth::Appended(files) if files.is_empty());
        let is_untouched = view.growth_after(provenance.version).await?.is_some_and(|all| all.iter().all(keeps_rows));
        Ok(if is_untouched {
            Ok(provenance)
        } else {
            Err("its rows may have changed since its last refresh".to_owned())
        })
    }

    fn groups<'g>(
        &'g self,
        state: &State,
        number: usize,
        grouping: &'g Grouping,
        input: &LogicalPlan,
    ) -> Result<Groups<'g>> {
        Groups::open(state, format!("{SLOT} {number}"), grouping, Rows::of(self.session, input.clone()), None)
    }

    async fn update(
        &self,
        state: &mut State,
        number: usize,
        grouping: &Grouping,
        input: &Template,
        evolution: &Evolution<'_>,
    ) -> Result<Versions> {
        let Changes { added, removed } = evolution.changes(input)?;
        let input = evolution.after(input)?;
        let mut groups = self.groups(state, number, grouping, &input)?;
        let before = groups.results()?;
        let all_rows = |keys: &KeySet| {
            let columns = input.schema().columns();
            keys.narrow(Rows::of(self.session, input.clone()), &grouping.keys)?.named(&columns)
        };
        let mut changes = Changes::default();
        if let Some(touched) = groups.update(added, removed, all_rows).await? {
            changes.added = Some(grouping.results(touched.after)?);
            changes.removed = touched.before.map(|before| grouping.results(before)).transpose()?;
        }
        groups.slot.close(state, None);
        Ok(Versions { before, after: groups.results()?, changes })
    }

    /// Finds the rows of the `view` that go.
    async fn locate(&self, view: &dyn Table, changes: Changes, state: State) -> Result<Result<Increment, Reason>> {
        let Some(removed) = changes.removed else {
            let added = changes.added.map(|plan| BoundRelation { plan, attributes: self.rows.attributes.clone() });
            return Ok(Ok(Increment { added, rewrite: None, state }));
        };
        if !is_comparable(self.session, self.rows) {
            return Ok(Err("it loses rows, which cannot be found by a MAP or VARIANT".to_owned()));
        }
        let net = NetChanges::of(self.session, self.rows, changes.added, removed, view.definition()).await?;
        let rewrite = Rewrite::new(self.session, view, &view.definition().columns)?;
        if !net.remove(&rewrite).await? {
            return Ok(Err("some rows that it loses are not as they were stored".to_owned()));
        }
        Ok(Ok(Increment { added: Some(net.added()?), rewrite: Some(rewrite), state }))
    }

    fn note(&self, state: &mut State) {
        let version_of =
            |input: &Input| if let Input::Table { table, .. } = input { Some(table.version()) } else { None };
        let tables = self.inputs.iter().filter_map(version_of).collect();
        state.set_note(SLOT, Provenance { query: self.fingerprint, version: state.version().cast_unsigned(), tables });
    }
}
