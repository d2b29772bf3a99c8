//! `DISTINCT` and `dropDuplicates`. The slot has the keys that were seen, and with a watermark when each may be forgotten.

use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use inlet_error::Result;

use super::Context;
use super::watermark::{Clock, EventTime, Watermark};
use crate::StateOperator;
use crate::keys::KeySet;
use crate::rows::Rows;
use crate::state::{Slot, State};

pub(super) struct Deduplication {
    pub keys: Vec<Column>,
    /// The other columns that later steps read.
    pub carried: Vec<Column>,
    /// By which rows are late.
    pub time: Option<EventTime>,
    /// The watermark at which a row's key is forgotten, if it ever is.
    pub expiry: Option<Expr>,
    pub watermarks: Vec<Watermark>,
}

impl Deduplication {
    /// The rows whose keys are new.
    pub async fn run(
        &self,
        context: &Context<'_>,
        state: &mut State,
        input: LogicalPlan,
    ) -> Result<(LogicalPlan, StateOperator)> {
        let mut clock = Clock::read(context, state);
        let on_time = Rows::of(context.session, clock.on_time(context.session, input.clone(), self.time.as_ref())?);
        let remembered =
            on_time.select(on_time.keys(self.keys.iter().cloned().map(Expr::Column))?).and(self.expiry.clone());
        let width = remembered.values.len();
        let expiry = self.expiry.is_some().then_some(self.keys.len());
        let mut slot = Slot::open(state, context.slot.clone(), &remembered, self.keys.len(), expiry)?
            .with_watermark(clock.watermark);
        let batch = remembered.and(self.carried.iter().cloned().map(Expr::Column));
        let (count, new) = self.unseen(batch, &slot).await?.buffer().await?;
        if count > 0 {
            slot.add(new.clone().truncated(width), Ok).await?;
        }
        clock.advance(context, state, &self.watermarks);
        slot.close(state, clock.watermark);
        let report = StateOperator {
            name: "dedupe",
            stored_rows: slot.stored_rows(),
            updated_rows: count as u64,
            late_rows: clock.late_rows(),
            watermark: clock.watermark,
        };
        Ok((self.as_input(&new, width, &input)?, report))
    }

    /// One row for each key that the slot lacks.
    async fn unseen<'a>(&self, batch: Rows<'a>, slot: &Slot<'a>) -> Result<Rows<'a>> {
        let keys = self.keys.len();
        if slot.is_empty() {
            return batch.one_of_each(keys, None);
        }
        let (_, batch) = batch.buffer().await?;
        let width = batch.values.len();
        let touched = KeySet::of(batch.clone().truncated(keys)).await?;
        let nulls =
            batch.types()?.split_off(keys).into_iter().map(|data_type| Ok(lit(ScalarValue::try_from(data_type)?)));
        let seen = touched.narrow_leading(slot.rows()?.truncated(keys))?.and(nulls.collect::<Result<Vec<_>>>()?);
        let firsts = batch.and([lit(false)]).union(seen.and([lit(true)]))?.one_of_each(keys, Some(width))?;
        let was_seen = firsts.values[width].clone();
        firsts.truncated(width).filter(!was_seen)
    }

    /// The rows under the names of the `input`. A column that nothing reads is NULL. Those that are carried start at a
    /// position.
    fn as_input(&self, rows: &Rows<'_>, carried: usize, input: &LogicalPlan) -> Result<LogicalPlan> {
        let columns = input.schema().columns();
        let known: Vec<_> =
            self.keys.iter().zip(&rows.values).chain(self.carried.iter().zip(&rows.values[carried..])).collect();
        let mut values = Vec::new();
        for (column, field) in columns.iter().zip(input.schema().fields()) {
            values.push(match known.iter().find(|(own, _)| *own == column) {
                Some((_, value)) => (*value).clone(),
                None => lit(ScalarValue::try_from(field.data_type())?),
            });
        }
        rows.select(values).named(&columns)
    }
}
