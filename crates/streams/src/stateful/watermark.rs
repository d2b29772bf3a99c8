//! Event time: how far it has come, and which rows are too late.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::Column;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, cast};
use inlet_binder::BindExt;
use inlet_error::Result;
use inlet_functions::inspect;
use inlet_session::Session;
use serde::{Deserialize, Serialize};

use super::Context;
use crate::rows::Rows;
use crate::state::State;

/// A column that a watermark applies to. Times are in microseconds.
#[derive(Clone)]
pub(super) struct EventTime {
    pub column: Column,
    /// Whether it holds periods, of which the ends count.
    pub is_window: bool,
    pub delay: i64,
}

impl EventTime {
    pub fn micros(&self) -> Expr {
        let column = Expr::Column(self.column.clone());
        cast(if self.is_window { get_field(column, "end") } else { column }, DataType::Int64)
    }
}

/// One `WATERMARK` of a query. Its copies share what it has seen.
#[derive(Clone)]
pub(super) struct Watermark {
    time: EventTime,
    latest: Arc<AtomicI64>,
}

impl Watermark {
    pub fn new(time: EventTime) -> Self {
        Self { time, latest: Arc::new(i64::MIN.into()) }
    }

    /// The same one, at a later step where its time is another column.
    pub fn on(&self, time: EventTime) -> Self {
        Self { time, ..self.clone() }
    }

    /// The same rows, whose latest time it notes as they pass.
    pub fn observe(&self, session: &Session, input: LogicalPlan) -> Result<LogicalPlan> {
        let latest = Arc::clone(&self.latest);
        inspected(session, input, self.time.micros(), move |times| {
            latest.fetch_max(arrow::compute::max(times).unwrap_or(i64::MIN), Ordering::Relaxed);
            BooleanBuffer::new_set(times.len()).into()
        })
    }

    /// What the batch's rows make it, if any had a time.
    fn of_batch(&self) -> Option<i64> {
        let latest = Some(self.latest.load(Ordering::Relaxed)).filter(|latest| *latest > i64::MIN)?;
        Some(latest.saturating_sub(self.time.delay))
    }
}

/// An operator's watermark: the least of those below it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Clock {
    /// Rows up to this time are late, and state up to it is gone.
    pub watermark: Option<i64>,
    /// How far each of those has come.
    reached: Vec<Option<i64>>,
    #[serde(skip)]
    late_rows: Arc<AtomicU64>,
}

impl Clock {
    pub fn read(context: &Context<'_>, state: &State) -> Self {
        state.note(&context.slot).unwrap_or_default()
    }

    /// The rows that are not late. It counts the others.
    pub fn on_time(&self, session: &Session, input: LogicalPlan, time: Option<&EventTime>) -> Result<LogicalPlan> {
        let Some((time, watermark)) = time.zip(self.watermark) else { return Ok(input) };
        let late_rows = Arc::clone(&self.late_rows);
        inspected(session, input, time.micros(), move |times| {
            let keeps: BooleanArray = times.iter().map(|time| Some(time.is_none_or(|time| time > watermark))).collect();
            late_rows.fetch_add(keeps.false_count() as u64, Ordering::Relaxed);
            keeps
        })
    }

    pub fn late_rows(&self) -> u64 {
        self.late_rows.load(Ordering::Relaxed)
    }

    /// Moves on, now that the batch has passed the `watermarks`. As in Spark, it is a batch behind while there is a backlog.
    pub fn advance(&mut self, context: &Context<'_>, state: &mut State, watermarks: &[Watermark]) {
        self.reached.resize(watermarks.len(), None);
        let before = self.reached.iter().copied().min();
        for (reached, watermark) in self.reached.iter_mut().zip(watermarks) {
            *reached = watermark.of_batch().max(*reached);
        }
        let least = if context.has_backlog { before } else { self.reached.iter().copied().min() };
        self.watermark = self.watermark.max(least.flatten());
        state.set_note(&context.slot, &*self);
    }
}

/// The rows that `judge` keeps by their times, with the same columns.
fn inspected(
    session: &Session,
    input: LogicalPlan,
    micros: Expr,
    judge: impl Fn(&Int64Array) -> BooleanArray + Send + Sync + 'static,
) -> Result<LogicalPlan> {
    let columns = Rows::of(session, input.clone()).values;
    let judge = move |values: &[ArrayRef]| Ok(judge(values[0].as_primitive::<Int64Type>()));
    let plan = session.binder().kept_by(input, inspect(vec![micros], judge))?;
    Ok(LogicalPlan::Projection(Projection::try_new(columns, plan.into())?))
}
