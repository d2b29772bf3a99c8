//! The columns that a subquery names of the queries around it.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Expr, LogicalPlan};
use inlet_error::Result;

/// Whether a plan, or a subquery at any depth within it, names a column from outside it.
pub(crate) fn is_correlated(plan: &LogicalPlan) -> bool {
    let mut named = Vec::new();
    let mut schemas = Vec::new();
    let _ = plan.apply_with_subqueries(|node| {
        schemas.push(node.schema().clone());
        node.apply_expressions(|expr| {
            add_references(expr, &mut named);
            Ok(TreeNodeRecursion::Continue)
        })
    });
    named.iter().any(|column| !schemas.iter().any(|schema| schema.has_column(column)))
}

fn add_references(expr: &Expr, found: &mut Vec<Column>) {
    let _ = expr.apply(|part| {
        if let Expr::OuterReferenceColumn(_, column) = part
            && !found.contains(column)
        {
            found.push(column.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    });
}

/// The columns of `outer` that the expressions name, each once.
pub(super) fn references<'a>(exprs: impl IntoIterator<Item = &'a Expr>, outer: &DFSchema) -> Vec<Column> {
    let mut found = Vec::new();
    exprs.into_iter().for_each(|expr| add_references(expr, &mut found));
    found.retain(|column| outer.has_column(column));
    found
}

/// Replaces each reference for which `value_of` has a value.
pub(super) fn replace_references(expr: Expr, value_of: impl Fn(&Column) -> Option<Expr>) -> Result<Expr> {
    let replace = |part: Expr| match &part {
        Expr::OuterReferenceColumn(_, column) if let Some(value) = value_of(column) => Ok(Transformed::yes(value)),
        _ => Ok(Transformed::no(part)),
    };
    Ok(expr.transform_up(replace)?.data)
}
