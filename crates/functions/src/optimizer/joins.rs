//! The guards around the rules about joins.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::optimizer::OptimizerConfig;

use super::logical::{Rewritten, Rule};
use crate::{Rules, Typed};

/// A join that sorts cannot compare nested values or intervals, so such keys become bytes.
pub(super) fn extract_join_keys(rule: &Rule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    rule.rewrite(plan, config)?.transform_data(|mut plan| {
        let mut is_changed = false;
        if let LogicalPlan::Join(join) = &mut plan {
            for (left, right) in &mut join.on {
                if let (Some(own), Some(other)) =
                    (as_bytes(left, join.left.schema())?, as_bytes(right, join.right.schema())?)
                {
                    (*left, *right) = (own, other);
                    is_changed = true;
                }
            }
        }
        Ok(Transformed::new_transformed(plan, is_changed))
    })
}

fn as_bytes(key: &Expr, schema: &DFSchema) -> Result<Option<Expr>> {
    let data_type = key.get_type(schema)?;
    if !matches!(data_type, DataType::List(_) | DataType::Struct(_) | DataType::Interval(_) | DataType::Duration(_)) {
        return Ok(None);
    }
    Ok(Some(Rules::default().call("sort_key", vec![Typed::new(key.clone(), data_type)])?.expr))
}
