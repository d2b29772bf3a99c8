//! What must be remembered of an aggregate, so that its value follows from that and from the rows that change.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::sum::{sum, sum_udaf};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{AggregateUDF, Cast, Expr, ExprSchemable, cast, lit, when};
use inlet_error::Result;

/// Those that give the same over their own results as over the rows.
const ASSOCIATIVE: [&str; 7] = ["min", "max", "bool_and", "bool_or", "bit_and", "bit_or", "bit_xor"];

/// A remembered value.
#[derive(Clone)]
pub(super) struct Partial {
    /// The aggregate that computes it from rows.
    pub call: Expr,
    pub kind: Kind,
}

#[derive(Clone)]
pub(super) enum Kind {
    Count,
    /// Of decimals, so that taking a value away leaves no trace of it.
    ExactSum,
    /// Two are combined by this function, and nothing can be taken away.
    Combined(Arc<AggregateUDF>),
    /// Only all of a group's rows give it.
    Whole,
}

impl Partial {
    pub fn can_gain_rows(&self) -> bool {
        !matches!(self.kind, Kind::Whole)
    }

    pub fn can_lose_rows(&self) -> bool {
        matches!(self.kind, Kind::Count | Kind::ExactSum)
    }

    /// The aggregate that combines several of its values.
    pub fn combine(&self, values: Expr) -> Expr {
        match &self.kind {
            Kind::Combined(function) => function.call(vec![values]),
            _ => sum(values),
        }
    }

    /// The value of a group, given what [`Self::combine`] gives.
    pub fn combined(&self, value: Expr) -> Expr {
        if matches!(self.kind, Kind::Count) { coalesce(vec![value, lit(0_i64)]) } else { value }
    }
}

/// How an aggregate follows from its partials.
#[derive(Clone, Copy)]
pub(super) enum Formula {
    /// It is the only one.
    Itself,
    /// From a sum and a count.
    Sum,
    /// Likewise.
    Mean,
}

impl Formula {
    /// That of a call over rows of some columns, and the partials that it takes.
    pub fn of(call: Expr, columns: &DFSchema) -> Result<(Self, Vec<Partial>)> {
        let itself = |kind| Ok((Self::Itself, vec![Partial { call: call.clone(), kind }]));
        let Expr::AggregateFunction(function) = &call else { return itself(Kind::Whole) };
        let ([argument], false) = (&function.params.args[..], function.params.distinct) else {
            return itself(Kind::Whole);
        };
        let sum_and_count = |value: Expr| {
            let is_exact = value.get_type(columns)?.is_decimal();
            let kind = if is_exact { Kind::ExactSum } else { Kind::Combined(sum_udaf()) };
            let count = Partial { call: like(function, count_udaf(), value.clone()), kind: Kind::Count };
            Ok::<_, inlet_error::Error>(vec![Partial { call: like(function, sum_udaf(), value), kind }, count])
        };
        match function.func.name() {
            "count" => itself(Kind::Count),
            "sum" => Ok((Self::Sum, sum_and_count(argument.clone())?)),
            "avg" if argument.get_type(columns)?.is_floating() => {
                Ok((Self::Mean, sum_and_count(exact(argument, columns)?)?))
            }
            name if ASSOCIATIVE.contains(&name) => itself(Kind::Combined(Arc::clone(&function.func))),
            _ => itself(Kind::Whole),
        }
    }

    /// Takes its partials from the front of these.
    pub fn value(self, partials: &mut impl Iterator<Item = Expr>) -> Result<Expr> {
        let mut next = || partials.next().unwrap_or_else(|| lit(ScalarValue::Null));
        let first = next();
        if matches!(self, Self::Itself) {
            return Ok(first);
        }
        let count = next();
        let value = match self {
            Self::Mean => cast(first, DataType::Float64) / cast(count.clone(), DataType::Float64),
            _ => first,
        };
        Ok(when(count.gt(lit(0_i64)), value).end()?)
    }
}

/// Another aggregate over the same rows as a call.
fn like(call: &AggregateFunction, function: Arc<AggregateUDF>, argument: Expr) -> Expr {
    let filter = call.params.filter.clone();
    Expr::AggregateFunction(AggregateFunction::new_udf(function, vec![argument], false, filter, Vec::new(), None))
}

/// A whole number that was made a double, as a decimal. Any other value stays.
fn exact(value: &Expr, columns: &DFSchema) -> Result<Expr> {
    match value {
        Expr::Cast(Cast { expr, .. }) if expr.get_type(columns)?.is_integer() => {
            Ok(cast(expr.as_ref().clone(), DataType::Decimal128(38, 0)))
        }
        _ => Ok(value.clone()),
    }
}
