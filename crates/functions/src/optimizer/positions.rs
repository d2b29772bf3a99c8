//! The position of a row among those that an expression is given, by which a seeded random value is drawn.
//!
//! A function cannot know it, and `WHERE` cannot hold a window function. So a call stands in for it, which the first rule
//! replaces with a row number that is computed just below.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::functions_window::row_number::row_number;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Expr, LogicalPlan, Projection, ScalarUDF, Volatility, Window, cast, create_udf, ident, lit,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use inlet_error::Error;

use crate::Typed;

const COLUMN: &str = "row position";

static STAND_IN: LazyLock<ScalarUDF> = LazyLock::new(|| {
    let refuse = |_: &[_]| Err(Error::unsupported("A random value with a seed in this place").into());
    create_udf("row_position", Vec::new(), DataType::Int64, Volatility::Volatile, Arc::new(refuse))
});

/// It counts from 0.
pub(crate) fn row_position() -> Typed {
    Typed::new(STAND_IN.call(Vec::new()), DataType::Int64)
}

fn is_stand_in(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.args.is_empty() && *call.func == *STAND_IN)
}

#[derive(Debug)]
pub(super) struct NumberRows;

impl OptimizerRule for NumberRows {
    fn name(&self) -> &str {
        "number_rows"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        use LogicalPlan::{Aggregate, Filter, Sort};
        let passes_columns_on = matches!(plan, Filter(_) | Sort(_));
        if !(passes_columns_on || matches!(plan, LogicalPlan::Projection(_) | Aggregate(_))) || !has_stand_in(&plan)? {
            return Ok(Transformed::no(plan));
        }
        let columns = plan.schema().columns().into_iter().map(Expr::Column).collect();
        let numbered = numbered(plan, &config.alias_generator().next(COLUMN))?;
        Ok(Transformed::yes(match passes_columns_on {
            true => LogicalPlan::Projection(Projection::try_new(columns, Arc::new(numbered))?),
            false => numbered,
        }))
    }
}

fn has_stand_in(plan: &LogicalPlan) -> Result<bool> {
    let search = |expr: &Expr| {
        let is_found = expr.exists(|part| Ok(is_stand_in(part)))?;
        Ok(if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    Ok(plan.apply_expressions(search)? == TreeNodeRecursion::Stop)
}

/// The node over an input that has the row numbers as the column `name`.
fn numbered(plan: LogicalPlan, name: &str) -> Result<LogicalPlan> {
    let names = NamePreserver::new(&plan);
    let position = |part: Expr| match is_stand_in(&part) {
        true => Ok(Transformed::yes(cast(ident(name), DataType::Int64) - lit(1_i64))),
        false => Ok(Transformed::no(part)),
    };
    let replace = |expr: Expr| {
        let original = names.save(&expr);
        Ok(expr.transform_up(position)?.update_data(|expr| original.restore(expr)))
    };
    let with_numbers = |input: LogicalPlan| {
        let window = Window::try_new(vec![row_number().alias(name)], Arc::new(input))?;
        Ok(Transformed::yes(LogicalPlan::Window(window)))
    };
    plan.map_expressions(replace)?.data.map_children(with_numbers)?.data.recompute_schema()
}
