//! What a query's state depends on. It is kept in the flow's ledger, since state that another query made would give
//! wrong rows. It goes by the sources' columns, so renaming a result or editing a filter changes nothing.

use std::collections::{BTreeSet, HashMap};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use inlet_error::{Error, Result};
use inlet_values::type_name;
use serde_json::Value;

/// Each of some values of a plan's rows: the columns of the sources that it is computed from, and its type.
pub(super) fn describe(plan: &LogicalPlan, values: &[Expr]) -> Result<String> {
    let origins = origins(plan)?;
    let mut described = Vec::new();
    for value in values {
        let value = value.clone().unalias();
        let columns = Vec::from_iter(origins_of(&value, &origins)).join(" ");
        let data_type = match value.get_type(plan.schema())? {
            wide @ arrow::datatypes::DataType::Decimal256(..) => wide.to_string(),
            other => type_name(&other),
        };
        described.push(match &value {
            Expr::AggregateFunction(call) => {
                let distinct = if call.params.distinct { "DISTINCT " } else { "" };
                format!("{}({distinct}{columns}) {data_type}", call.func.name())
            }
            _ => format!("{columns} {data_type}"),
        });
    }
    Ok(described.join(", "))
}

type Origins = HashMap<String, BTreeSet<String>>;

/// Those of each computed column, by its identity.
fn origins(plan: &LogicalPlan) -> Result<Origins> {
    let mut computed = Vec::new();
    plan.apply(|step| {
        if let LogicalPlan::Projection(step) = step {
            computed.extend(
                step.expr.iter().filter_map(|value| if let Expr::Alias(alias) = value { Some(alias) } else { None }),
            );
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let mut origins = Origins::new();
    for alias in computed.into_iter().rev() {
        origins.insert(alias.name.clone(), origins_of(&alias.expr, &origins));
    }
    Ok(origins)
}

fn origins_of(value: &Expr, origins: &Origins) -> BTreeSet<String> {
    let own = |name: &str| BTreeSet::from([name.split('#').next().unwrap_or_default().to_lowercase()]);
    let columns = value.column_refs().into_iter();
    columns.flat_map(|column| origins.get(&column.name).cloned().unwrap_or_else(|| own(&column.name))).collect()
}

/// Refuses a query whose `signature` is not the one that is `known`.
pub(crate) fn check_signature(known: &Value, signature: &[String]) -> Result<()> {
    let known: Vec<_> = known.as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    if known == signature {
        return Ok(());
    }
    let listed = |parts: String| if parts.is_empty() { "none".to_owned() } else { parts };
    let message = format!(
        "The query no longer keeps the state that its stream has. That is for: {}. The query needs: {}. A full refresh, \
         or a new checkpoint, starts over.",
        listed(known.join("; ")),
        listed(signature.join("; "))
    );
    Err(Error::request("STREAM_STATE_CHANGED", message))
}
