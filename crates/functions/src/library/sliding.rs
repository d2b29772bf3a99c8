//! Aggregates over a window whose start moves.
//!
//! DataFusion subtracts the rows that leave the frame. With floats, a NaN or a large value then spoils every later
//! result. So each frame is aggregated anew, as Spark does.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::concat;
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};

/// `function` for arguments of these types, without its own way to take rows out. An empty frame gives NULL.
pub(super) fn recomputed(function: Arc<AggregateUDF>, inputs: Vec<DataType>) -> Result<Arc<AggregateUDF>> {
    let (name, result) = (function.name().to_owned(), function.return_type(&inputs)?);
    let start = move |call: AccumulatorArgs<'_>| -> Result<Box<dyn Accumulator>> {
        let aggregate = AggregateExprBuilder::new(Arc::clone(&function), call.exprs.to_vec())
            .schema(Arc::new(call.schema.clone()))
            .alias(call.name)
            .with_distinct(call.is_distinct);
        Ok(Box::new(Frame { aggregate: aggregate.build()?, columns: Vec::new() }))
    };
    Ok(create_udaf(&name, inputs, result.into(), Volatility::Immutable, Arc::new(start), Arc::default()).into())
}

#[derive(Debug)]
struct Frame {
    aggregate: AggregateFunctionExpr,
    /// Each argument's values in the frame, or nothing before the first row.
    columns: Vec<ArrayRef>,
}

impl Accumulator for Frame {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        if self.columns.is_empty() {
            self.columns = arguments.to_vec();
            return Ok(());
        }
        for (column, more) in self.columns.iter_mut().zip(arguments) {
            *column = concat(&[column, more])?;
        }
        Ok(())
    }

    fn retract_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        for (column, oldest) in self.columns.iter_mut().zip(arguments) {
            *column = column.slice(oldest.len(), column.len() - oldest.len());
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut accumulator = self.aggregate.create_accumulator()?;
        accumulator.update_batch(&self.columns)?;
        accumulator.evaluate()
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.columns.iter().map(|column| column.get_array_memory_size()).sum::<usize>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        datafusion::common::internal_err!("a window has no partial state")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }
}
