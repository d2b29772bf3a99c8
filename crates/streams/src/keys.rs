//! The keys that a step touches. By them, whole files and row groups of a table or its state stay closed.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::{JoinType, NullEquality};
use datafusion::functions_aggregate::count::count;
use datafusion::functions_aggregate::min_max::{max, min};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use inlet_error::Result;
use inlet_functions::junction;

use crate::rows::Rows;

/// The keys of some rows. Only those parts count that every join and every file's bounds can compare.
pub(crate) struct KeySet {
    ranges: Vec<KeyRange>,
    /// A column for each range.
    keys: LogicalPlan,
}

struct KeyRange {
    position: usize,
    least: ScalarValue,
    greatest: ScalarValue,
    has_null: bool,
}

impl KeySet {
    /// The plan of the `keys` is run more than once.
    pub async fn of(keys: Rows<'_>) -> Result<Self> {
        let is_comparable =
            |data_type: &DataType| !(data_type.is_nested() || data_type.is_floating() || data_type.is_null());
        let types = keys.types()?;
        let positions: Vec<_> = (0..types.len()).filter(|at| is_comparable(&types[*at])).collect();
        let keys = keys.select(positions.iter().map(|at| keys.values[*at].clone())).computed()?;
        if positions.is_empty() {
            return Ok(Self { ranges: Vec::new(), keys: keys.plan });
        }
        let of_keys = keys.values.iter().flat_map(|key| [min(key.clone()), max(key.clone()), count(key.clone())]);
        let found = keys.totals([count(lit(1))].into_iter().chain(of_keys).collect()).await?;
        let range = |(position, of_key): (usize, &[ScalarValue])| KeyRange {
            position,
            least: of_key[0].clone(),
            greatest: of_key[1].clone(),
            has_null: of_key[2] != found[0],
        };
        let ranges = positions.into_iter().zip(found[1..].chunks(3)).map(range).collect();
        Ok(Self { ranges, keys: LogicalPlanBuilder::new(keys.plan).distinct()?.build()? })
    }

    /// The rows whose `keys` may be among these. Of those with one key, it is all or none.
    pub fn narrow<'a>(&self, rows: Rows<'a>, keys: &[Expr]) -> Result<Rows<'a>> {
        if self.ranges.is_empty() {
            return Ok(rows);
        }
        let is_in_range = |range: &KeyRange| {
            let key = || keys[range.position].clone();
            let is_between = key().gt_eq(lit(range.least.clone())).and(key().lt_eq(lit(range.greatest.clone())));
            if range.has_null { is_between.or(key().is_null()) } else { is_between }
        };
        let width = rows.values.len();
        let rows = rows.filter(junction(self.ranges.iter().map(is_in_range).collect(), true, false))?;
        let rows = rows.and(self.ranges.iter().map(|range| keys[range.position].clone())).computed()?;
        let on = (self.keys.schema().columns(), rows.plan.schema().columns().split_off(width));
        let nulls = match self.ranges.iter().any(|range| range.has_null) {
            true => NullEquality::NullEqualsNull,
            false => NullEquality::NullEqualsNothing,
        };
        let joined = LogicalPlanBuilder::new(self.keys.clone()).join_detailed(
            rows.plan,
            JoinType::RightSemi,
            on,
            None,
            nulls,
        )?;
        Ok(Rows { plan: joined.build()?, ..rows }.truncated(width))
    }

    /// Likewise, for rows that start with their keys.
    pub fn narrow_leading<'a>(&self, rows: Rows<'a>) -> Result<Rows<'a>> {
        let keys = rows.values.clone();
        self.narrow(rows, &keys)
    }
}
