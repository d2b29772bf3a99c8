//! A stream's `GROUP BY`. If an aggregate needs all the rows of its group, a second slot keeps what it reads of them.

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlan, ident, lit};
use inlet_error::{Error, Result};

use super::watermark::{Clock, EventTime, Watermark};
use super::{Context, Output, OutputMode};
use crate::StateOperator;
use crate::groups::{Grouping, Groups, Touched};
use crate::keys::KeySet;
use crate::rows::Rows;
use crate::state::{Slot, State};

/// The column that puts kept rows in the order of their batches.
const VERSION: &str = "version#of state";

pub(super) struct Aggregation {
    grouping: Grouping,
    mode: OutputMode,
    /// The key by which rows are late, and groups are done.
    time: Option<EventTime>,
    watermarks: Vec<Watermark>,
    /// The columns that are kept of each row, if any are.
    pub kept: Option<Vec<Column>>,
}

impl Aggregation {
    pub fn new(mut grouping: Grouping, mode: OutputMode, time: Option<EventTime>, watermarks: Vec<Watermark>) -> Self {
        let mut read = Vec::new();
        for value in grouping.keys.iter().cloned().chain(grouping.calls()) {
            let mut columns: Vec<_> = value.column_refs().into_iter().cloned().collect();
            columns.sort();
            columns.retain(|column| !read.contains(column));
            read.extend(columns);
        }
        if let Some(time) = &time {
            grouping.expire_at(time.micros());
        }
        grouping.order_by(&ident(VERSION));
        Self { kept: (!grouping.can_gain_rows()).then_some(read), grouping, mode, time, watermarks }
    }

    pub async fn run(&self, context: &Context<'_>, state: &mut State, input: LogicalPlan) -> Result<Output> {
        let session = context.session;
        let mut clock = Clock::read(context, state);
        let earlier = clock.watermark;
        let mut input = clock.on_time(session, input, self.time.as_ref())?;
        let mut kept = None;
        if let Some(columns) = &self.kept {
            let (rows, slot) = self.keep_rows(context, state, Rows::of(session, input), columns, earlier).await?;
            input = rows;
            kept = Some(slot);
        }
        let mut groups =
            Groups::open(state, context.slot.clone(), &self.grouping, Rows::of(session, input.clone()), earlier)?;
        let all_rows = |keys: &KeySet| {
            let slot = kept.as_ref().ok_or_else(|| Error::internal("an aggregate without its rows"))?;
            self.as_input(keys.narrow_leading(slot.rows()?)?)
        };
        let touched = groups.update(Some(input), None, all_rows).await?;
        clock.advance(context, state, &self.watermarks);
        let updated_rows = touched.as_ref().map_or(0, |touched| touched.count as u64);
        let (added, removed) = self.output(&groups, touched, clock.watermark)?;
        let mut stored_rows = 0;
        for slot in kept.iter_mut().chain([&mut groups.slot]) {
            slot.close(state, clock.watermark);
            stored_rows += slot.stored_rows();
        }
        let late_rows = clock.late_rows();
        let report =
            StateOperator { name: "stateStoreSave", stored_rows, updated_rows, late_rows, watermark: clock.watermark };
        Ok(Output { added, removed, operators: vec![report] })
    }

    /// Adds the batch to the second slot, and gives it back.
    async fn keep_rows<'a>(
        &self,
        context: &Context<'_>,
        state: &State,
        input: Rows<'a>,
        columns: &[Column],
        watermark: Option<i64>,
    ) -> Result<(LogicalPlan, Slot<'a>)> {
        let keys = &self.grouping.keys;
        let rows =
            input.select(keys.clone()).and(columns.iter().cloned().map(Expr::Column)).and([lit(state.version())]);
        let name = format!("{} rows", context.slot);
        let mut slot = Slot::open(state, name, &rows, keys.len(), self.grouping.expiry())?.with_watermark(watermark);
        let (count, rows) = rows.buffer().await?;
        if count > 0 {
            slot.add(rows.clone(), Ok).await?;
        }
        Ok((self.as_input(rows)?, slot))
    }

    /// Rows of the second slot, under the names that the aggregates read.
    fn as_input(&self, mut rows: Rows<'_>) -> Result<LogicalPlan> {
        let columns: Vec<_> = self.kept.iter().flatten().cloned().chain([Column::new_unqualified(VERSION)]).collect();
        rows.values.drain(..self.grouping.keys.len());
        rows.named(&columns)
    }

    /// The rows that the table gains, and any that those replace.
    fn output<'a>(
        &self,
        groups: &Groups<'a>,
        touched: Option<Touched<'a>>,
        watermark: Option<i64>,
    ) -> Result<(LogicalPlan, Option<LogicalPlan>)> {
        let results = |rows| self.grouping.results(rows);
        let stored = groups.slot.rows()?;
        let is_given = match (self.mode, touched, watermark) {
            (OutputMode::Complete, ..) => return Ok((groups.results()?, None)),
            (OutputMode::Update, Some(Touched { before, after, .. }), _) => {
                return Ok((results(after)?, before.map(results).transpose()?));
            }
            (OutputMode::Append, _, Some(watermark)) => stored.values[0].clone().lt_eq(lit(watermark)),
            _ => lit(false),
        };
        Ok((results(groups.latest(stored.filter(is_given)?)?)?, None))
    }
}
