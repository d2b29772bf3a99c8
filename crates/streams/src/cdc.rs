//! `AUTO CDC`.
//!
//! The table holds all the values. Beside it are only marks: each says that a key had a change of some sequence, and
//! whether that was a delete. A step sorts its changes together with the rows and marks of their keys, works out from
//! those what becomes of each row, and commits that as a `MERGE` would.

mod columns;
mod events;
mod history;
mod latest;
mod marks;
mod merge;
mod rules;
mod timeline;

use std::sync::{Arc, Mutex};

use inlet_binder::BindExt;
use inlet_commands::TableWrite;
use inlet_error::{Notice, Result};
use inlet_table::{Definition, Removal, Table};

use self::columns::Columns;
use self::marks::Marks;
use self::merge::Merge;
pub(super) use self::rules::{can_share, check_rules, output, rules};
use crate::expectations::expecting;
use crate::flow::BoundFlow;
use crate::state::{Attachments, State};
use crate::{Outcome, Target};

/// How the names start of the columns below, and of any other that is not the table's.
const OWN_PREFIX: &str = "__cdc_";
const SEQUENCE: &str = "__cdc_sequence";
const DELETE: &str = "__cdc_delete";
const TRUNCATE: &str = "__cdc_truncate";
/// A change's number within its step.
const ARRIVAL: &str = "__cdc_arrival";
/// With `IGNORE NULL UPDATES`, the names of the columns for which a change had values.
const GIVEN: &str = "__cdc_given";
const START: &str = "__START_AT";
const END: &str = "__END_AT";

pub(super) struct Applier<'a> {
    pub target: &'a Target,
    pub table: &'a dyn Table,
    /// What the table has once the step is committed.
    pub definition: &'a Definition,
    pub counts: &'a Arc<Mutex<Outcome>>,
}

impl Applier<'_> {
    /// Applies each flow's new changes to the table, and to its marks.
    pub async fn apply(&self, parts: &[BoundFlow], write: &mut TableWrite<'_>) -> Result<()> {
        let flows = || self.target.flows.iter().filter_map(|flow| flow.changes.as_ref()).zip(parts);
        let Some((rules, _)) = flows().next() else { return Ok(()) };
        let bound = flows().zip(0..).map(|((cdc, part), position)| {
            let mut binder = part.session.binder();
            let rows = expecting(&mut binder, part.rows.clone(), &self.target.expectations, self.counts)?;
            events::bind(&mut binder, rows, cdc, position)
        });
        let bound = bound.collect::<Result<Vec<_>>>()?;
        let columns = Arc::new(Columns::new(rules, self.definition, &bound)?);
        // Several plans read the changes, and their query must run once.
        let mut events = Attachments::new(self.table, columns.event_fields())?;
        let applied = async {
            for (part, rows) in parts.iter().zip(bound).filter(|(part, _)| part.batch.is_due) {
                events.extend(events::store(&part.session, rows, &columns, &events.layout).await?);
            }
            self.apply_events(parts, &columns, &events, write).await
        };
        let applied = applied.await;
        events.discard().await;
        applied
    }

    async fn apply_events(
        &self,
        parts: &[BoundFlow],
        columns: &Arc<Columns>,
        events: &Attachments,
        write: &mut TableWrite<'_>,
    ) -> Result<()> {
        let session = &parts[0].session;
        let starts_over = write.commit.removal == Removal::Everything;
        let mut marks =
            Marks { session, columns, state: State::open(self.table, columns.mark_fields(), starts_over).await? };
        // Format 1 kept every change, in files that each flow listed.
        let earlier = parts.iter().filter_map(|part| part.batch.progress.as_ref());
        let files = earlier.flat_map(|progress| Attachments::listed_in(progress.ledger().state())).collect();
        marks.add(&Attachments { files, ..events.clone() }).await?;
        if !events.files.is_empty() {
            let table = Some(self.table).filter(|_| !starts_over);
            let ties = Merge { session, columns, table, events, marks: &marks }.run(write).await?;
            self.report_ties(ties, write);
            marks.add(events).await?;
        }
        marks.state.record(write).await
    }

    fn report_ties(&self, ties: u64, write: &mut TableWrite<'_>) {
        if ties == 0 {
            return;
        }
        write.commit.metrics.insert("numTiedChanges", ties);
        let message = format!(
            "Changes to {} that have the key and sequence of an earlier one, but other values: {ties}. The later ones count.",
            self.target.name
        );
        self.target.session.observer.notice(Notice::new("CDC_SEQUENCE_TIE", message));
    }
}
