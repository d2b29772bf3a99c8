//! Functions of one or two numbers. They run over a whole batch without a branch, and only a batch in which some value
//! gave nothing is gone through again to find out why.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use inlet_error::{Error, Result};

use crate::Typed;
use crate::call::{Call, Shared, Want};
use crate::output::{Answer, Native, Output};
use crate::row::Argument;

/// The widest form of some kind of number.
pub(crate) trait Number: Copy + 'static {
    fn all_of<'a>(argument: &'a Argument<'_>) -> &'a [Self];
}

impl Number for i64 {
    fn all_of<'a>(argument: &'a Argument<'_>) -> &'a [Self] {
        argument.wholes()
    }
}

impl Number for f64 {
    fn all_of<'a>(argument: &'a Argument<'_>) -> &'a [Self] {
        argument.reals()
    }
}

impl Number for i128 {
    fn all_of<'a>(argument: &'a Argument<'_>) -> &'a [Self] {
        argument.decimals()
    }
}

/// What a number that gives nothing means, from the last argument. Without one, it is NULL.
pub(crate) type Failure<I> = Option<Box<dyn Fn(I) -> Error + Send + Sync>>;

pub(crate) fn failing<I>(error: impl Fn(I) -> Error + Send + Sync + 'static) -> Failure<I> {
    Some(Box::new(error))
}

impl Call<'_> {
    /// `compute` is also given whatever lies under a NULL, so it must not panic on any number.
    pub fn unary<I: Number, O: Native + Answer<Native = O>>(
        self,
        wants: &[Want],
        result: Want,
        compute: impl Fn(I) -> Option<O> + Shared,
        failure: Failure<I>,
    ) -> Result<Typed> {
        self.binary(wants, result, move |value, _| compute(value), failure)
    }

    /// Likewise for two numbers of one kind.
    pub fn binary<I: Number, O: Native + Answer<Native = O>>(
        self,
        wants: &[Want],
        result: Want,
        compute: impl Fn(I, I) -> Option<O> + Shared,
        failure: Failure<I>,
    ) -> Result<Typed> {
        let call = self.wanting(wants)?;
        let data_type = call.result_type(&result);
        let is_fallible = failure.is_some();
        let fill = move |arguments: &[Argument<'_>], output: Output, data_type: &DataType| {
            let sides = [&arguments[0], &arguments[arguments.len() - 1]].map(I::all_of);
            let otherwise = |_, right| failure.as_ref().map_or(Ok(None), |error| Err(error(right)));
            each_pair(output, sides, data_type, compute.clone(), otherwise)
        };
        call.rows(data_type, is_fallible, Box::new(fill))
    }
}

/// A side of one value is a constant. `otherwise` is given each row, and its right side, for which `compute` fails.
#[inline]
pub(crate) fn each_pair<I: Copy, O: Native + Answer<Native = O>>(
    output: Output,
    [left, right]: [&[I]; 2],
    data_type: &DataType,
    compute: impl Fn(I, I) -> Option<O>,
    otherwise: impl Fn(usize, I) -> Result<Option<O>>,
) -> Result<ArrayRef> {
    let mut all_fit = true;
    let mut attempt = |left: I, right: I| {
        let result = compute(left, right);
        all_fit &= result.is_some();
        result.unwrap_or_default()
    };
    let values: Vec<O> = match (left, right) {
        ([left], _) => right.iter().map(|right| attempt(*left, *right)).collect(),
        (_, [right]) => left.iter().map(|left| attempt(*left, *right)).collect(),
        _ => left.iter().zip(right).map(|(left, right)| attempt(*left, *right)).collect(),
    };
    if all_fit && let Some(array) = output.whole(values, data_type) {
        return Ok(array);
    }
    let value = |side: &[I], row: usize| side[row.min(side.len() - 1)];
    output.values(data_type, |row| match compute(value(left, row), value(right, row)) {
        None => otherwise(row, value(right, row)),
        computed => Ok(computed),
    })
}
