//! The most frequent value.

use arrow::array::AsArray;
use datafusion::logical_expr::lit;
use inlet_error::{Error, Result};

use super::lists::{keys, pick, range};
use super::statistics::{frequencies, over_all_values};
use crate::call::Call;
use crate::{Function, Typed};

pub(super) const AGGREGATES: &[Function] = &[
    Function::aggregate("mode", 1..=2, |call| {
        let mut call = call.or(1, false);
        // The flag asks for the least of several, where any would do otherwise.
        take_flag(&mut call)?;
        mode(call, Tie::Least)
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
    over_all_values(call)?.arrays(result, false, move |arguments, rows| {
        let groups = arguments[0].as_list::<i32>();
        let keys = keys(groups.values())?;

        pick(groups.values(), rows, |row| {
            let counts = frequencies(&keys, range(groups, row));
            let most = counts.iter().map(|(_, count)| *count).max();
            let mut tied = counts.iter().filter(|(_, count)| Some(*count) == most).map(|(at, _)| *at);
            Ok(match tie {
                Tie::Least => tied.next(),
                Tie::Greatest => tied.next_back(),
            })
        })
    })
}
