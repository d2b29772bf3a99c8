//! The steps that choose rows by comparing them with the others.

use std::ops::Range;

use inlet_error::Result;
use inlet_functions::Typed;

use crate::bind::window::number_among_equals;
use crate::bind::{Binder, BoundRelation, filtered};
use crate::lower::reads_stream;

impl Binder<'_> {
    /// Of rows that are sorted, the first with each key stays.
    pub(super) fn drop_duplicates(&mut self, mut rows: BoundRelation, names: &[String]) -> Result<BoundRelation> {
        let keys = self.keys_named(&rows, names)?;
        if reads_stream(&rows.plan)? {
            return self.deduplicated_stream(rows, keys, false);
        }
        let number = self.numbered_among_equals(&mut rows, keys)?;
        let is_first = self.rules.call("=", vec![number, 1_i64.into()])?;
        Ok(BoundRelation { plan: filtered(rows.plan, Some(is_first))?, ..rows })
    }

    pub(super) fn keys_named(&mut self, rows: &BoundRelation, names: &[String]) -> Result<Vec<Typed>> {
        let mut keys = Vec::new();
        for name in names {
            let value = self.resolve(std::slice::from_ref(name), rows.scope())?;
            keys.push(self.rules.key(value, "dropDuplicates")?);
        }
        Ok(keys)
    }

    /// Rows come in no fixed order, so only their values can make the same seed give the same sample. Equal rows are told
    /// apart by counting them.
    pub(super) fn sample(&mut self, mut rows: BoundRelation, range: &Range<f64>, seed: i64) -> Result<BoundRelation> {
        const STEPS: i64 = 1 << 53;
        let fields =
            rows.shown().enumerate().flat_map(|(at, column)| [at.to_string().as_str().into(), column.value.clone()]);
        let text = self.rules.call("to_json", vec![self.rules.call("named_struct", fields.collect())?])?;
        let mut hash = self.rules.call("xxhash64", vec![text])?;
        rows.plan = self.project(rows.plan, true, [("hash", &mut hash)])?;
        let number = self.numbered_among_equals(&mut rows, vec![hash.clone()])?;
        let draw = self.rules.call("xxhash64", vec![hash, number, seed.into()])?;
        let draw = self.rules.call("pmod", vec![draw, STEPS.into()])?;
        let [least, end] = [range.start, range.end].map(|share| (share * STEPS as f64) as i64);
        let is_kept = self.rules.call("(between)", vec![draw, least.into(), end.saturating_sub(1).into()])?;
        Ok(BoundRelation { plan: filtered(rows.plan, Some(is_kept))?, ..rows })
    }

    fn numbered_among_equals(&mut self, rows: &mut BoundRelation, keys: Vec<Typed>) -> Result<Typed> {
        let mut number = number_among_equals(keys);
        rows.plan = self.windows(std::mem::take(&mut rows.plan), &mut [&mut number])?;
        Ok(number)
    }
}
