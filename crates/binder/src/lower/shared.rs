//! Rows that a statement reads in several places, and that could differ if each place computed them for itself.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::execution::context::SessionState;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, LogicalPlanBuilder, UserDefinedLogicalNodeCore};
use inlet_error::Result;
use inlet_functions::depends_on_row_order;

use super::shared_table::SharedTable;
use crate::row_order::{columns_of, passing_on};

/// What all uses of the same rows have in common. It equals only its own copies.
#[derive(Debug, Clone)]
pub(crate) struct SharedId(Arc<str>);

impl SharedId {
    /// The name is for `EXPLAIN`.
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }
}

impl PartialEq for SharedId {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for SharedId {}

impl Hash for SharedId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl PartialOrd for SharedId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

/// One use of the rows. All uses have the same columns in the same order, perhaps under other names.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Hash)]
struct Shared {
    id: SharedId,
    input: LogicalPlan,
}

impl Shared {
    fn of(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
            _ => None,
        }
    }
}

/// Marks a use of the rows that `id` stands for.
pub(crate) fn shared(id: SharedId, input: LogicalPlan) -> LogicalPlan {
    LogicalPlan::Extension(Extension { node: Arc::new(Shared { id, input }) })
}

/// Whether two runs of a plan may give different rows: it draws random values, or picks among rows that tie.
pub(crate) fn may_vary(plan: &LogicalPlan) -> bool {
    let varies = |expr: &Expr| expr.is_volatile() || expr.exists(|part| Ok(depends_on_row_order(part))).unwrap_or(true);
    let visit = |node: &LogicalPlan| {
        Ok(match node {
            _ if Shared::of(node).is_some() => TreeNodeRecursion::Jump,
            LogicalPlan::Limit(_) => TreeNodeRecursion::Stop,
            _ if node.expressions().iter().any(varies) => TreeNodeRecursion::Stop,
            _ => TreeNodeRecursion::Continue,
        })
    };
    !matches!(plan.apply_with_subqueries(visit), Ok(TreeNodeRecursion::Continue))
}

/// Makes a table of the rows that have several uses, and takes the mark off the rest.
pub(super) fn resolve(plan: LogicalPlan, state: &Arc<SessionState>) -> Result<LogicalPlan> {
    let mut uses: HashMap<SharedId, usize> = HashMap::new();
    plan.apply_with_subqueries(|node| {
        if let Some(shared) = Shared::of(node) {
            *uses.entry(shared.id.clone()).or_default() += 1;
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    if uses.is_empty() {
        return Ok(plan);
    }
    let mut tables = HashMap::new();
    let resolve = |node: LogicalPlan| {
        let Some(Shared { id, input }) = Shared::of(&node) else { return Ok(Transformed::no(node)) };
        if uses.get(id) == Some(&1) {
            return Ok(Transformed::yes(input.clone()));
        }
        let table = tables.entry(id.clone()).or_insert_with(|| SharedTable::new(input.clone(), Arc::clone(state)));
        Ok(Transformed::yes(scan(table, id, input)?))
    };
    Ok(plan.transform_up_with_subqueries(resolve)?.data)
}

/// Reads the table, under the names that the columns of `replaced` have.
fn scan(table: &SharedTable, id: &SharedId, replaced: &LogicalPlan) -> Result<LogicalPlan> {
    let scan = LogicalPlanBuilder::scan(
        TableReference::bare(Arc::clone(&id.0)),
        provider_as_source(Arc::new(table.clone())),
        None,
    )?
    .build()?;
    let renamed = columns_of(&scan).into_iter().zip(replaced.schema().columns());
    passing_on(renamed.map(|(value, column)| value.alias_qualified(column.relation, column.name)).collect(), [], scan)
}

impl UserDefinedLogicalNodeCore for Shared {
    fn name(&self) -> &str {
        "Shared"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Shared: {}", self.id.0)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> datafusion::common::Result<Self> {
        Ok(Self { id: self.id.clone(), input: inputs.pop().unwrap_or_else(|| self.input.clone()) })
    }
}
