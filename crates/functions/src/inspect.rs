//! Shows a closure each row of a plan, exactly once, as the plan runs.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::ptr_eq::PtrEq;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use inlet_error::Result;

type Judge = dyn Fn(&[ArrayRef]) -> Result<BooleanArray> + Send + Sync;

#[derive(PartialEq, Eq, Hash)]
struct Inspect {
    signature: Signature,
    judge: PtrEq<Arc<Judge>>,
}

/// Whether `judge` keeps a row, given some of its `values`. As a column of a projection it is computed once for each row,
/// and no filter is moved past it.
pub fn inspect(values: Vec<Expr>, judge: impl Fn(&[ArrayRef]) -> Result<BooleanArray> + Send + Sync + 'static) -> Expr {
    let judge: Arc<Judge> = Arc::new(judge);
    let inspect = Inspect { signature: Signature::variadic_any(Volatility::Volatile), judge: judge.into() };
    ScalarUDF::from(inspect).call(values)
}

/// Whether a step has such a column.
pub(crate) fn inspects(step: &LogicalPlan) -> bool {
    let is_inspection = |value: &Expr| match value {
        Expr::ScalarFunction(call) => Ok(call.func.inner().downcast_ref::<Inspect>().is_some()),
        _ => Ok(false),
    };
    matches!(step, LogicalPlan::Projection(step) if step.expr.iter().any(|value| value.exists(is_inspection).unwrap_or(true)))
}

impl fmt::Debug for Inspect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ScalarUDFImpl for Inspect {
    fn name(&self) -> &str {
        "inspect"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::common::Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::common::Result<ColumnarValue> {
        let values = call.args.into_iter().map(|value| value.into_array(call.number_rows));
        let values = values.collect::<datafusion::common::Result<Vec<_>>>()?;
        Ok(ColumnarValue::Array(Arc::new((self.judge)(&values)?)))
    }
}
