//! Counts, drops or refuses the rows that fail a dataset's expectations.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf, lit};
use inlet_binder::{Attribute, Binder, BoundRelation, filtered};
use inlet_error::{Error, Result, excerpt};
use inlet_functions::{CastMode, Typed, lazy_case};
use inlet_plan::{Expectation, OnViolation};

use crate::Outcome;

/// The rows that are kept. As they pass, they are counted in `outcome`. A condition that is NULL is not met.
pub(super) fn expecting(
    binder: &mut Binder<'_>,
    rows: BoundRelation,
    expectations: &[Expectation],
    outcome: &Arc<Mutex<Outcome>>,
) -> Result<BoundRelation> {
    if expectations.is_empty() {
        return Ok(rows);
    }
    let columns: Vec<_> = rows.shown().cloned().collect();
    let violations =
        expectations.iter().map(|expectation| violation(binder, expectation, &columns)).collect::<Result<Vec<_>>>()?;
    let types = vec![DataType::Utf8; expectations.len()];
    let expectations = expectations.to_vec();
    let outcome = Arc::clone(outcome);
    let judge = move |violations: &[ColumnarValue]| {
        let (keeps, counts) = judge(&expectations, &ColumnarValue::values_to_arrays(violations)?)?;
        outcome.lock().unwrap_or_else(PoisonError::into_inner).add(counts);
        Ok(ColumnarValue::Array(Arc::new(keeps)))
    };
    // As a volatile column, it is computed exactly once for each row that the query gives.
    let mut keeps = Typed::condition(
        create_udf("expect", types, DataType::Boolean, Volatility::Volatile, Arc::new(judge)).call(violations),
    );
    let plan = binder.project(rows.plan, true, [("expect", &mut keeps)])?;
    Ok(BoundRelation { plan: filtered(plan, Some(keeps))?, attributes: rows.attributes })
}

/// NULL for a row that meets the expectation, and else what is to be said of the row.
fn violation(
    binder: &mut Binder<'_>,
    expectation: &Expectation,
    columns: &[Attribute],
) -> Result<datafusion::logical_expr::Expr> {
    let condition =
        binder.stored_expr(&expectation.condition, columns, &format!("The expectation {}", expectation.name))?;
    let condition = binder.rules.condition(condition, "An expectation")?.expr;
    let is_read =
        |column: &&Attribute| column.value.expr.column_refs().iter().any(|own| condition.column_refs().contains(own));
    let mut shown = vec![Typed::from(ScalarValue::from(""))];
    for column in columns.iter().filter(is_read).filter(|_| expectation.on_violation == OnViolation::Fail) {
        let text = binder.rules.cast(column.value.clone(), &DataType::Utf8, CastMode::Try)?;
        shown.extend([
            ScalarValue::from(format!(" `{}` = ", column.name)).into(),
            binder.rules.call("coalesce", vec![text, ScalarValue::from("NULL").into()])?,
        ]);
    }
    // The random value keeps the argument from being a constant, which would stand for one row.
    let fails = condition.is_not_true().and(datafusion::functions::math::random().call(Vec::new()).lt(lit(2.0)));
    Ok(lazy_case([(fails, binder.rules.call("concat", shown)?.expr)].into_iter(), None))
}

fn judge(expectations: &[Expectation], violations: &[ArrayRef]) -> Result<(BooleanArray, Outcome)> {
    let rows = violations[0].len();
    let mut counts = Outcome::default();
    let mut keeps = BooleanArray::from(vec![true; rows]);
    for (Expectation { name, condition, on_violation }, violations) in expectations.iter().zip(violations) {
        let passed = violations.null_count();
        counts.expectations.push((name.clone(), passed as u64, (rows - passed) as u64));
        match (on_violation, violations.as_string::<i32>().iter().flatten().next()) {
            (OnViolation::Fail, Some(row)) => {
                return Err(Error::data(
                    "EXPECTATION_VIOLATION",
                    format!("A row fails the expectation {name} ({condition}):{}.", excerpt(row)),
                ));
            }
            (OnViolation::Drop, Some(_)) => keeps = arrow::compute::and(&keeps, &arrow::compute::is_null(violations)?)?,
            _ => {}
        }
    }
    counts.dropped = keeps.false_count() as u64;
    Ok((keeps, counts))
}
