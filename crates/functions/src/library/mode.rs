//! The most frequent value.

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use datafusion::logical_expr::lit;
use inlet_error::{Error, Result};

use super::hash::murmur3;
use super::lists::{keys, pick, range};
use super::statistics::{frequencies, over_all_values};
use crate::call::Call;
use crate::row::Argument;
use crate::value::Value;
use crate::{Function, Typed};

pub(super) const AGGREGATES: &[Function] = &[
    Function::aggregate("mode", 1..=2, |call| {
        let mut call = call.or(1, false);
        let tie = if take_flag(&mut call)? { Tie::Least } else { Tie::Any };
        mode(call, tie)
    }),
    // The key of `WITHIN GROUP`, and whether it ascends.
    Function::aggregate("(mode)", 2..=2, |mut call| {
        let tie = if take_flag(&mut call)? { Tie::Least } else { Tie::Greatest };
        mode(call, tie)
    }),
];

/// Which of the most frequent values it gives.
#[derive(Clone, Copy)]
enum Tie {
    Least,
    Greatest,
    /// The first in Spark's hash table, as far as that is known.
    Any,
}

fn take_flag(call: &mut Call<'_>) -> Result<bool> {
    let flag = call.rules.condition(call.args.remove(1), "The second argument of `mode`")?;
    Ok(flag.constant("The second argument of `mode`")? == true.into())
}

fn mode(mut call: Call<'_>, tie: Tie) -> Result<Typed> {
    if !call.aggregation.order.is_empty() {
        return Err(Error::unsupported("`mode` with both an argument and an order"));
    }
    call.args[0] = call.rules.comparable(call.args[0].clone(), "`mode`")?;
    call.capture(lit(tie as i32));
    let result = call.type_of(0).clone();
    over_all_values(call)?.arrays(result.clone(), false, move |arguments, rows| {
        let groups = arguments[0].as_list::<i32>();
        let keys = keys(groups.values())?;
        let values = Argument::new(groups.values()).ok();
        pick(groups.values(), rows, |row| {
            let counts = frequencies(&keys, range(groups, row));
            let most = counts.iter().map(|(_, count)| *count).max();
            let mut tied = counts.iter().filter(|(_, count)| Some(*count) == most).map(|(at, _)| *at);
            let slot = |at: &usize| Some(slot(hash_code(values.as_ref()?.value(*at), &result)?, counts.len()));
            Ok(match tie {
                Tie::Least => tied.next(),
                Tie::Greatest => tied.next_back(),
                Tie::Any => tied.min_by_key(slot),
            })
        })
    })
}

/// Where Spark's table of so many values has one with this hash code, unless another is there already.
fn slot(hash_code: u32, values: usize) -> usize {
    let capacity = (values * 10).div_ceil(7).next_power_of_two().max(64);
    murmur3(&hash_code.to_le_bytes(), 0) as usize % capacity
}

/// Java's, for the types where it is simple.
fn hash_code(value: Value<'_>, data_type: &DataType) -> Option<u32> {
    let of_long = |bits: u64| (bits ^ bits >> 32) as u32;
    Some(match (value, data_type.primitive_width()) {
        (Value::Boolean(value), _) => {
            if value {
                1231
            } else {
                1237
            }
        }
        (Value::Whole(value), Some(8)) => of_long(value.cast_unsigned()),
        (Value::Whole(value), _) => value as u32,
        (Value::Real(value), Some(8)) => of_long(value.to_bits()),
        (Value::Real(value), _) => (value as f32).to_bits(),
        (Value::Text(text), _) => murmur3(text.as_bytes(), 42),
        _ => return None,
    })
}
