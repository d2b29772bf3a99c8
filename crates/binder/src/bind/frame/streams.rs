//! The steps by which a stream keeps state.

use arrow::datatypes::DataType;
use inlet_error::{Error, Result};
use inlet_functions::Typed;
use inlet_plan::Expr;
use inlet_values::{same_name, type_name};

use crate::StreamStep;
use crate::bind::{Attribute, Binder, BoundRelation};
use crate::lower::reads_stream;

impl Binder<'_> {
    pub(super) fn watermark(
        &mut self,
        mut rows: BoundRelation,
        time: &Expr,
        alias: Option<&str>,
        delay: &Expr,
    ) -> Result<BoundRelation> {
        let mut time = self.expr(time, rows.scope())?;
        if !matches!(time.data_type, DataType::Timestamp(..)) {
            let message = format!("A watermark needs a TIMESTAMP, not {}.", type_name(&time.data_type));
            return Err(Error::request("EVENT_TIME_IS_NOT_ON_TIMESTAMP_TYPE", message));
        }
        if let Some(alias) = alias {
            rows.plan = self.project(rows.plan, true, [(alias, &mut time)])?;
            match rows.attributes.iter_mut().find(|column| column.is_shown() && same_name(&column.name, alias)) {
                Some(column) => column.value = time.clone(),
                None => rows.attributes.push(Attribute::new(alias, time.clone())),
            }
        }
        let delay = self.expr(delay, rows.scope())?;
        let delay = self.microseconds(&delay, "A watermark's delay")?;
        if delay < 0 {
            return Err(Error::request("INVALID_WATERMARK_DELAY", "A watermark's delay cannot be negative."));
        } else if !reads_stream(&rows.plan)? {
            return Ok(rows);
        }
        let unnamed = || {
            let message = "The time of a watermark must be a column, or be given a name with AS.";
            Error::request("REQUIRES_EXPLICIT_NAME_IN_WATERMARK_CLAUSE", message)
        };
        let time = time.expr.try_as_col().cloned().ok_or_else(unnamed)?;
        Ok(BoundRelation { plan: StreamStep::Watermark { time, delay }.over(rows.plan), ..rows })
    }

    pub(super) fn drop_duplicates_within_watermark(
        &mut self,
        rows: BoundRelation,
        names: &[String],
    ) -> Result<BoundRelation> {
        if !reads_stream(&rows.plan)? {
            return Err(Error::unsupported("dropDuplicatesWithinWatermark on rows that are no stream"));
        }
        let all: Vec<_> = rows.shown().map(|column| column.name.clone()).collect();
        let keys = self.keys_named(&rows, if names.is_empty() { &all } else { names })?;
        self.deduplicated_stream(rows, keys, true)
    }

    pub(super) fn deduplicated_stream(
        &mut self,
        rows: BoundRelation,
        mut keys: Vec<Typed>,
        is_within_watermark: bool,
    ) -> Result<BoundRelation> {
        let plan = self.project(rows.plan, true, keys.iter_mut().map(|key| ("key", key)))?;
        let keys = keys.iter().filter_map(|key| key.expr.try_as_col().cloned()).collect();
        Ok(BoundRelation { plan: StreamStep::Deduplicate { keys, is_within_watermark }.over(plan), ..rows })
    }
}
