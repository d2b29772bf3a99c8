//! Regression, and the aggregates that look at all of a group's values at once.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::ScalarValue;
use inlet_error::{Error, Result};
use inlet_values::list_of;

use super::aggregate::pairs;
use super::lists::{keys, pick, range};
use crate::call::Call;
use crate::call::Want::{Double, Same};
use crate::coerce::mismatch;
use crate::output::Output;
use crate::{CastMode, Function, Typed};

/// The places of the arguments of a regression.
const Y: usize = 0;
const X: usize = 1;

pub(super) const AGGREGATES: &[Function] = &[
    Function::aggregate("regr_count", 2..=2, |call| of_pairs(&pairs(call)?, "count", &[X])),
    Function::aggregate("regr_avgx", 2..=2, |call| mean(call, X)),
    Function::aggregate("regr_avgy", 2..=2, |call| mean(call, Y)),
    Function::aggregate("regr_sxx", 2..=2, |call| sum_of_products(&pairs(call)?, [X, X])),
    Function::aggregate("regr_syy", 2..=2, |call| sum_of_products(&pairs(call)?, [Y, Y])),
    Function::aggregate("regr_sxy", 2..=2, |call| sum_of_products(&pairs(call)?, [Y, X])),
    Function::aggregate("regr_slope", 2..=2, |call| slope(&pairs(call)?)),
    Function::aggregate("regr_intercept", 2..=2, |call| {
        let call = pairs(call)?;
        let rise = call.rules.call("*", vec![slope(&call)?, of_pairs(&call, "avg", &[X])?])?;
        call.rules.call("-", vec![of_pairs(&call, "avg", &[Y])?, rise])
    }),
    Function::aggregate("regr_r2", 2..=2, |call| {
        let call = pairs(call)?;
        let rules = call.rules;
        let is_flat = |side| rules.call("=", vec![of_pairs(&call, "var_pop", &[side])?, 0.0.into()]);
        let squared = rules.call("pow", vec![of_pairs(&call, "corr", &[Y, X])?, 2.0.into()])?;
        rules.searched_case(vec![is_flat(X)?, is_flat(Y)?], vec![Typed::null(&DataType::Float64)?, 1.0.into(), squared])
    }),
    Function::aggregate("skewness", 1..=1, |call| standardized_moment(call, 3, 0.0)),
    Function::aggregate("kurtosis", 1..=1, |call| standardized_moment(call, 4, 3.0)),
    Function::aggregate("percentile_approx approx_percentile", 2..=3, nearest_ranks),
    Function::aggregate("mode", 1..=2, mode),
];

/// Another aggregate with the clauses of this call, over some of its arguments.
fn of_pairs(call: &Call<'_>, function: &str, sides: &[usize]) -> Result<Typed> {
    call.rules.aggregate(
        function,
        sides.iter().map(|side| call.args[*side].clone()).collect(),
        call.aggregation.clone(),
    )
}

/// That of a decimal is a decimal.
fn mean(call: Call<'_>, side: usize) -> Result<Typed> {
    let args = call.args.clone();
    of_pairs(&Call { args, ..pairs(call)? }, "avg", &[side])
}

fn sum_of_products(call: &Call<'_>, sides: [usize; 2]) -> Result<Typed> {
    call.rules.call("*", vec![of_pairs(call, "covar_pop", &sides)?, of_pairs(call, "count", &[X])?])
}

fn slope(call: &Call<'_>) -> Result<Typed> {
    call.rules.call("try_divide", vec![of_pairs(call, "covar_pop", &[Y, X])?, of_pairs(call, "var_pop", &[X])?])
}

/// The same call, with one argument: an array of the group's values.
fn over_all_values(mut call: Call<'_>) -> Result<Call<'_>> {
    call.args = vec![of_pairs(&call, "collect_list", &[0])?];
    Ok(call)
}

fn standardized_moment(call: Call<'_>, power: i32, of_normal: f64) -> Result<Typed> {
    over_all_values(call.wanting(&[Double])?)?.arrays(DataType::Float64, false, move |arguments, rows| {
        let groups = arguments[0].as_list::<i32>();
        let all = groups.values().as_primitive::<Float64Type>().values();
        Output::new(rows, groups.nulls().cloned()).values(&DataType::Float64, |row| {
            let values = &all[range(groups, row)];
            let count = values.len() as f64;
            let mean = values.iter().sum::<f64>() / count;
            let moment = |power| values.iter().map(|value| (value - mean).powi(power)).sum::<f64>() / count;
            let varies = values.iter().any(|value| *value != values[0]);
            varies.then(|| moment(power) / moment(2).powf(f64::from(power) / 2.0) - of_normal)
        })
    })
}

/// The least value that a share of all values does not exceed. That is exact, and so within any accuracy.
fn nearest_ranks(mut call: Call<'_>) -> Result<Typed> {
    let rules = call.rules;
    let is_list = call.type_of(1).is_nested();
    let shares = if is_list { call.args[1].clone() } else { rules.call("array", vec![call.args[1].clone()])? };
    let shares =
        rules.cast(shares, &list_of(DataType::Float64), CastMode::Implicit)?.constant("A percentile's fraction")?;
    let shares: Option<Vec<f64>> = match shares {
        ScalarValue::List(shares) if shares.is_valid(0) => {
            shares.value(0).as_primitive::<Float64Type>().iter().collect()
        }
        _ => None,
    };
    let shares = shares.filter(|shares| !shares.is_empty() && shares.iter().all(|share| (0.0..=1.0).contains(share)));
    let shares = shares.ok_or_else(|| mismatch(format!("Each fraction of `{}` must be from 0 to 1.", call.name)))?;
    if !(call.type_of(0).is_numeric() || call.type_of(0).is_temporal()) {
        call = call.wanting(&[Double, Same])?;
    }
    let sorted = rules.call("array_sort", over_all_values(call)?.args)?;
    let count = rules.call("size", vec![sorted.clone()])?;
    let at_share = |share: f64| {
        let rank = rules.call("ceil", vec![rules.call("*", vec![count.clone(), share.into()])?])?;
        rules.call(
            "try_element_at",
            vec![sorted.clone(), rules.call("greatest", vec![rules.call("int", vec![rank])?, 1.into()])?],
        )
    };
    let mut found = shares.into_iter().map(at_share).collect::<Result<Vec<_>>>()?;
    if !is_list {
        return Ok(found.remove(0));
    }
    rules.searched_case(vec![rules.call(">", vec![count, 0.into()])?], vec![rules.call("array", found)?])
}

/// Of the values that are most frequent, the least.
fn mode(mut call: Call<'_>) -> Result<Typed> {
    if !call.aggregation.order.is_empty() {
        return Err(Error::unsupported("`mode` with an order"));
    }
    call.args[0] = call.rules.comparable(call.args[0].clone(), "`mode`")?;
    let result = call.type_of(0).clone();
    over_all_values(call)?.arrays(result, false, |arguments, rows| {
        let groups = arguments[0].as_list::<i32>();
        let keys = keys(groups.values())?;
        pick(groups.values(), rows, |row| {
            let mut values: Vec<_> = range(groups, row).collect();
            values.sort_unstable_by_key(|at| keys.row(*at));
            let runs = values.chunk_by(|a, b| keys.row(*a) == keys.row(*b));
            Ok(runs.rev().max_by_key(|run| run.len()).map(|run| run[0]))
        })
    })
}
