//! `-0.0` equals `0.0`. DataFusion knows that of a float, but not of one within an array or struct.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use inlet_error::Result;

use crate::{EvalContext, Function, Typed};

pub(super) const HELPERS: &[Function] = &[Function::scalar("one_zero", 1..=1, |call| {
    let result = call.type_of(0).clone();
    call.arrays(result, false, |arguments, _| with_one_zero(&arguments[0]))
})];

pub(super) fn has_floats(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(element) => has_floats(element.data_type()),
        DataType::Struct(fields) => fields.iter().any(|field| has_floats(field.data_type())),
        other => other.is_floating(),
    }
}

/// The same values, with `0.0` for every `-0.0`.
pub(super) fn with_one_zero(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        DataType::Float32 => Arc::new(values.as_primitive::<Float32Type>().unary::<_, Float32Type>(|it| it + 0.0)),
        DataType::Float64 => Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(|it| it + 0.0)),
        nested if has_floats(nested) => {
            let data = values.to_data();
            let children =
                data.child_data().iter().map(|child| Ok(with_one_zero(&make_array(child.clone()))?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => Arc::clone(values),
    })
}

impl EvalContext {
    /// A [comparable](Self::comparable) value that DataFusion groups, joins and compares as Spark does.
    pub fn equatable(self, value: Typed, what: &str) -> Result<Typed> {
        let value = self.comparable(value, what)?;
        if value.data_type.is_nested() && has_floats(&value.data_type) {
            self.call("one_zero", vec![value])
        } else {
            Ok(value)
        }
    }
}
