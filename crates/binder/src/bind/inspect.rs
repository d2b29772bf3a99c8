//! Shows a closure each row of a plan, exactly once, as the plan runs.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::DataType;
use datafusion::logical_expr::ptr_eq::PtrEq;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use inlet_error::Result;
use inlet_functions::Typed;

use super::{Binder, filtered};

type Judge = dyn Fn(&[ArrayRef]) -> Result<BooleanArray> + Send + Sync;

#[derive(PartialEq, Eq, Hash)]
struct Inspect {
    signature: Signature,
    judge: PtrEq<Arc<Judge>>,
}

impl Binder<'_> {
    /// The rows that `judge` keeps, given some of their `values`. They have one more column.
    pub fn inspected(
        &mut self,
        plan: LogicalPlan,
        values: Vec<Expr>,
        judge: impl Fn(&[ArrayRef]) -> Result<BooleanArray> + Send + Sync + 'static,
    ) -> Result<LogicalPlan> {
        let judge: Arc<Judge> = Arc::new(judge);
        let inspect = Inspect { signature: Signature::variadic_any(Volatility::Volatile), judge: judge.into() };
        // As a volatile column, it is neither computed twice nor moved below a filter.
        let mut keeps = Typed::condition(ScalarUDF::from(inspect).call(values));
        let plan = self.project(plan, true, [("inspect", &mut keeps)])?;
        filtered(plan, Some(keeps))
    }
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
