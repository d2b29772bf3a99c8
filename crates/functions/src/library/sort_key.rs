//! Keys for ordering by arrays and structs, which DataFusion compares in several ways that disagree about NULLs within.

use std::sync::Arc;

use arrow::array::{Array, BinaryArray};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use inlet_error::Result;

use crate::{EvalContext, Function, Typed};

pub(super) const HELPERS: &[Function] = &[Function::scalar("sort_key", 1..=1, |call| {
    call.arrays(DataType::Binary, false, |arguments, _| {
        let values = &arguments[0];
        let rows = RowConverter::new(vec![SortField::new(values.data_type().clone())])?.convert_columns(arguments)?;
        let keys = rows.iter().enumerate().map(|(at, row)| values.is_valid(at).then(|| row.data()));
        Ok(Arc::new(keys.collect::<BinaryArray>()))
    })
})];

impl EvalContext {
    /// A value that is in the same order as the given one, and is not nested. `what` names the use.
    pub fn sort_key(self, value: Typed, what: &str) -> Result<Typed> {
        let key = self.key(value, what)?;
        if key.data_type.is_nested() { self.call("sort_key", vec![key]) } else { Ok(key) }
    }
}
