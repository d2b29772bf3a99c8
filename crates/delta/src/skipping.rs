//! Turns a scan's filters into a predicate by which the kernel skips files. The rows are filtered again, so whatever
//! cannot be translated is left out.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use delta_kernel::expressions::{Expression, Predicate, Scalar};
use inlet_table::{Column, Definition};

pub(crate) fn predicate(filters: &[Expr], table: &Definition) -> Option<Predicate> {
    filters.iter().filter_map(|filter| translate(filter, table)).reduce(Predicate::and)
}

fn translate(filter: &Expr, table: &Definition) -> Option<Predicate> {
    match filter {
        Expr::IsNull(value) => Some(Predicate::is_null(reference(column(value, table)?))),
        Expr::IsNotNull(value) => Some(Predicate::is_not_null(reference(column(value, table)?))),
        Expr::InList(list) if !list.negated => {
            let equalities = list.list.iter().map(|item| comparison(&list.expr, Operator::Eq, item, table));
            equalities.collect::<Option<Vec<_>>>().filter(|any| !any.is_empty()).map(Predicate::or_from)
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::And => [left, right].into_iter().filter_map(|side| translate(side, table)).reduce(Predicate::and),
            Operator::Or => Some(Predicate::or(translate(left, table)?, translate(right, table)?)),
            _ => comparison(left, *op, right, table).or_else(|| comparison(right, op.swap()?, left, table)),
        },
        _ => None,
    }
}

/// Partition columns are left to the scan, which reads more spellings of their values than the kernel does.
fn column<'a>(expr: &Expr, table: &'a Definition) -> Option<&'a Column> {
    let column =
        table.columns.iter().find(|column| Some(&column.name) == expr.try_as_col().map(|named| &named.name))?;
    (!column.data_type.is_nested()
        && table.partitioned_by.iter().all(|partitioning| partitioning.column != column.name))
    .then_some(column)
}

fn reference(column: &Column) -> Expression {
    Expression::column([column.name.as_str()])
}

fn comparison(left: &Expr, operator: Operator, right: &Expr, table: &Definition) -> Option<Predicate> {
    let column = column(left, table)?;
    // Writers disagree on NaN in the bounds of floats, and some round the bounds of decimals.
    let value = match right.as_literal().filter(|value| value.data_type() == column.data_type)? {
        ScalarValue::Int8(value) => Scalar::Byte((*value)?),
        ScalarValue::Int16(value) => Scalar::Short((*value)?),
        ScalarValue::Int32(value) => Scalar::Integer((*value)?),
        ScalarValue::Int64(value) => Scalar::Long((*value)?),
        ScalarValue::Utf8(value) => Scalar::String(value.clone()?),
        ScalarValue::Date32(value) => Scalar::Date((*value)?),
        ScalarValue::TimestampMicrosecond(value, Some(_)) => Scalar::Timestamp((*value)?),
        ScalarValue::TimestampMicrosecond(value, None) => Scalar::TimestampNtz((*value)?),
        _ => return None,
    };
    let compare = match operator {
        Operator::Eq => Predicate::eq,
        Operator::Lt => Predicate::lt,
        Operator::LtEq => Predicate::le,
        Operator::Gt => Predicate::gt,
        Operator::GtEq => Predicate::ge,
        _ => return None,
    };
    Some(compare(reference(column), Expression::Literal(value)))
}
