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

use std::sync::Arc;

use inlet_binder::{BindExt, BoundRelation};
use inlet_commands::TableWrite;
use inlet_error::{Notice, Result};

use self::columns::Columns;
use self::marks::Marks;
use self::merge::Merge;
pub(super) use self::rules::{can_share, check_rules, output, rules};
use crate::state::{Attachments, State};
use crate::store::Step;

/// The slot of the marks, which a table's flows share.
const SLOT: &str = "marks";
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

/// Applies the `rows` of each flow to the table, and to its marks.
pub(super) async fn apply(
    step: &Step<'_>,
    rows: Vec<BoundRelation>,
    state: &mut State,
    write: &mut TableWrite<'_>,
) -> Result<()> {
    let flows = || step.target.flows.iter().filter_map(|flow| flow.changes.as_ref()).zip(step.parts);
    let Some((rules, _)) = flows().next() else { return Ok(()) };
    let bound = flows().zip(rows).zip(0..);
    let bound =
        bound.map(|(((cdc, part), rows), position)| events::bind(&mut part.session.binder(), rows, cdc, position));
    let bound = bound.collect::<Result<Vec<_>>>()?;
    let columns = Arc::new(Columns::new(rules, step.definition, &bound)?);
    // Several plans read the changes, and their query must run once.
    let mut events = state.attachments(columns.event_fields());
    let applied = async {
        for (part, rows) in step.parts.iter().zip(bound).filter(|(part, _)| part.is_due()) {
            events.extend(events::store(&part.session, rows, &columns, &events.layout).await?);
        }
        apply_events(step, &columns, &events, state, write).await
    };
    let applied = applied.await;
    events.discard().await;
    applied
}

async fn apply_events(
    step: &Step<'_>,
    columns: &Arc<Columns>,
    events: &Attachments,
    state: &mut State,
    write: &mut TableWrite<'_>,
) -> Result<()> {
    let session = &step.parts[0].session;
    let mut marks = Marks { session, columns, stored: state.files(SLOT, columns.mark_fields()) };
    // Format 1 kept every change, in files that each flow listed.
    let files = step.parts.iter().flat_map(|part| Attachments::listed_in(part.batches[0].known())).collect();
    marks.add(&Attachments { files, ..events.clone() }).await?;
    if !events.files.is_empty() {
        let table = Some(step.table).filter(|_| !step.starts_over);
        let ties = Merge { session, columns, table, events, marks: &marks }.run(write).await?;
        report_ties(step, ties, write);
        marks.add(events).await?;
    }
    state.set_files(SLOT, marks.stored);
    Ok(())
}

fn report_ties(step: &Step<'_>, ties: u64, write: &mut TableWrite<'_>) {
    if ties == 0 {
        return;
    }
    write.commit.metrics.insert("numTiedChanges", ties);
    let message = format!(
        "Changes to {} that have the key and sequence of an earlier one, but other values: {ties}. The later ones count.",
        step.target.name
    );
    step.target.session.observer.notice(Notice::new("CDC_SEQUENCE_TIE", message));
}
