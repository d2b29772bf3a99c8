//! The order of a sorted subquery's rows, which Spark keeps for whatever reads them and DataFusion does not.

use std::sync::Arc;

use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, LogicalPlan, Projection, Sort, SortExpr, Unnest, Window, WindowFrame, ident,
};
use inlet_error::Result;

/// Rows that have an order.
pub(crate) struct OrderedRows {
    /// The rows, with the columns that they are ordered by after their own.
    pub plan: LogicalPlan,
    /// Each is a column.
    pub keys: Vec<SortExpr>,
}

/// The order of the rows, if a sort gave them one and no step since has undone it.
#[recursive::recursive]
pub(crate) fn ordered_rows(plan: &LogicalPlan) -> Result<Option<OrderedRows>> {
    let input = match plan {
        LogicalPlan::Sort(sort) if sort.expr.iter().all(|key| key.expr.try_as_col().is_some()) => {
            let is_new =
                |(at, key): &(usize, &SortExpr)| sort.expr[..*at].iter().all(|earlier| earlier.expr != key.expr);
            let keys = sort.expr.iter().enumerate().filter(is_new).map(|(_, key)| key.clone()).collect();
            return Ok(Some(OrderedRows { plan: plan.clone(), keys }));
        }
        LogicalPlan::Projection(step) => &step.input,
        LogicalPlan::Filter(step) => &step.input,
        LogicalPlan::Limit(step) => &step.input,
        LogicalPlan::Unnest(step) => return ordered_rows(&step.input)?.map(|rows| exploded(rows, step)).transpose(),
        _ => return Ok(None),
    };
    let Some(OrderedRows { plan: input, keys }) = ordered_rows(input)? else { return Ok(None) };
    let plan = match plan {
        LogicalPlan::Projection(step) => passing_on(step.expr.clone(), keys.iter().map(|key| &key.expr), input)?,
        other => other.with_new_exprs(other.expressions(), vec![input])?,
    };
    Ok(Some(OrderedRows { plan, keys }))
}

/// The rows that one row explodes into stay together, and in the order in which they are made.
fn exploded(OrderedRows { plan, mut keys }: OrderedRows, step: &Unnest) -> Result<OrderedRows> {
    let rows = Unnest::try_new(Arc::new(plan), step.exec_columns.clone(), step.options.clone())?;
    let name: String = step.exec_columns.iter().map(|column| format!("{}#position", column.name)).collect();
    keys.push(ident(&name).sort(true, true));
    Ok(OrderedRows { plan: numbered(LogicalPlan::Unnest(rows), &name)?, keys })
}

/// The same rows, with a column of this name that counts them as they come.
pub(crate) fn numbered(plan: LogicalPlan, name: &str) -> Result<LogicalPlan> {
    let number = row_number().window_frame(WindowFrame::new(Some(true))).build()?;
    Ok(LogicalPlan::Window(Window::try_new(vec![number.alias(name)], Arc::new(plan))?))
}

/// The same rows, with their order stated once more as the last step, where DataFusion heeds it.
pub(crate) fn in_order(plan: LogicalPlan) -> Result<LogicalPlan> {
    if matches!(plan, LogicalPlan::Sort(_) | LogicalPlan::Limit(_)) {
        return Ok(plan);
    }
    Ok(ordered_rows(&plan)?.map_or(plan, OrderedRows::sorted))
}

impl OrderedRows {
    pub fn sorted(self) -> LogicalPlan {
        LogicalPlan::Sort(Sort { expr: self.keys, input: Arc::new(self.plan), fetch: None })
    }
}

/// A projection of `exprs`, and then of those `columns` that are not among them.
pub(crate) fn passing_on<'a>(
    mut exprs: Vec<Expr>,
    columns: impl IntoIterator<Item = &'a Expr>,
    input: LogicalPlan,
) -> Result<LogicalPlan> {
    for column in columns {
        if !exprs.contains(column) {
            exprs.push(column.clone());
        }
    }
    Ok(LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(input))?))
}

/// Every column of a plan.
pub(crate) fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}
