//! A bound plan with gaps, which each step fills with other rows.

use std::collections::HashSet;

use datafusion::common::Column;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, Unnest};
use inlet_binder::{BoundRelation, StreamStep};
use inlet_error::{Error, Result};

#[derive(Clone)]
pub(crate) enum Template {
    /// A part without a gap.
    Fixed(LogicalPlan),
    /// The gap of this number.
    Gap(usize),
    /// A step, and what stands for each of its inputs.
    Step(LogicalPlan, Vec<Template>),
}

impl Template {
    /// The plan, with rows in each gap that have the columns which belong there.
    #[recursive::recursive]
    pub fn fill(&self, gaps: &[LogicalPlan]) -> Result<LogicalPlan> {
        match self {
            Self::Fixed(plan) => Ok(plan.clone()),
            Self::Gap(number) => gaps.get(*number).cloned().ok_or_else(|| Error::internal("a gap without rows")),
            Self::Step(step, inputs) => {
                with_inputs(step, inputs.iter().map(|input| input.fill(gaps)).collect::<Result<_>>()?)
            }
        }
    }
}

/// The same step over other rows.
pub(crate) fn with_inputs(step: &LogicalPlan, mut inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    if let LogicalPlan::Unnest(unnest) = step
        && let Some(input) = inputs.pop()
    {
        let unnest = Unnest::try_new(input.into(), unnest.exec_columns.clone(), unnest.options.clone())?;
        return Ok(LogicalPlan::Unnest(unnest));
    }
    Ok(step.with_new_exprs(step.expressions(), inputs)?)
}

/// The columns that a query has a use for. It merely passes the others along, as it does hidden ones.
pub(crate) fn used_columns(query: &BoundRelation, outputs: impl Iterator<Item = Expr>) -> Result<HashSet<Column>> {
    let mut used = HashSet::new();
    let mut values: Vec<_> = outputs.collect();
    query.plan.apply_with_subqueries(|step| {
        match step {
            LogicalPlan::Projection(step) => {
                values.extend(step.expr.iter().filter(|value| value.try_as_col().is_none()).cloned());
            }
            LogicalPlan::Distinct(_) | LogicalPlan::Union(_) | LogicalPlan::SubqueryAlias(_) => {
                used.extend(step.inputs().iter().flat_map(|input| input.schema().columns()));
            }
            _ => values.extend(step.expressions()),
        }
        if let Some(StreamStep::Deduplicate { keys, .. }) = StreamStep::of(step) {
            used.extend(keys.iter().cloned());
        } else if let Some(StreamStep::Watermark { time, .. }) = StreamStep::of(step) {
            used.insert(time.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    for value in &values {
        value.apply(|part| {
            if let Expr::Column(column) | Expr::OuterReferenceColumn(_, column) = part {
                used.insert(column.clone());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    Ok(used)
}
