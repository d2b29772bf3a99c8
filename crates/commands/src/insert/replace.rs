//! `INSERT ... REPLACE ON` and `REPLACE USING`.

use datafusion::common::JoinType;
use datafusion::logical_expr::LogicalPlanBuilder;
use inlet_binder::assign::listed;
use inlet_binder::{Binder, BoundRelation, Scope, may_differ};
use inlet_error::{Error, Result};
use inlet_functions::{CastMode, Typed, junction};
use inlet_plan::ReplaceMatched;
use inlet_session::{NamedTable, Session};
use inlet_sql::parse_expression;

use super::Matched;
use crate::overwrite::Overwrite;
use crate::{Located, Rewrite};

/// The rows of the table that match a row of the `source`, which is computed again to find them.
pub(super) fn matched_rows(
    binder: &mut Binder<'_>,
    session: &Session,
    target: &NamedTable,
    how: &ReplaceMatched,
    source: Matched,
) -> Result<Overwrite> {
    let qualifier = match (how, &target.entry) {
        (ReplaceMatched::On { alias: Some(alias), .. }, _) => vec![alias.clone()],
        (_, Some((name, _))) => name.parts().map(str::to_owned).into(),
        (_, None) => Vec::new(),
    };
    let rewrite = Rewrite::new(session, target.table.as_ref(), &source.definition.columns)?;
    let mut located = Located::new(binder, rewrite.table.clone(), qualifier)?;
    let condition = match how {
        ReplaceMatched::Using(columns) => {
            equalities(binder, &located.rows, &source, &listed(columns, target.table.definition())?)?
        }
        ReplaceMatched::On { condition, .. } => {
            let both = [&located.rows.attributes[..], &source.relation.attributes].concat();
            let condition = binder.expr(&parse_expression(condition)?, Scope::of(&both))?;
            binder.rules.condition(condition, "REPLACE ON")?
        }
    };
    if may_differ(&source.relation.plan)? || condition.expr.is_volatile() {
        let message = "REPLACE reads its query twice, and this one may give other rows each time. Use MERGE, or put the rows in a table first.";
        return Err(Error::request("UNSUPPORTED_FEATURE", message));
    }
    let joined = LogicalPlanBuilder::new(source.relation.plan).join_on(
        located.rows.plan,
        JoinType::RightSemi,
        [condition.expr],
    )?;
    located.rows.plan = joined.build()?;
    Ok(Overwrite::Matching(rewrite, located.deletion(binder, Vec::new())?))
}

fn equalities(binder: &Binder<'_>, table: &BoundRelation, source: &Matched, positions: &[usize]) -> Result<Typed> {
    let equality = |at: &usize| {
        let column = &source.definition.columns[*at];
        let missing = || {
            Error::request("UNRESOLVED_INSERT_REPLACE_USING_COLUMN", format!("The query gives no `{}`.", column.name))
        };
        let new = binder.stored_as(source.values[*at].clone().ok_or_else(missing)?, column, CastMode::Store)?;
        Ok(binder.rules.call("=", vec![table.attributes[*at].value.clone(), new])?.expr)
    };
    Ok(Typed::condition(junction(positions.iter().map(equality).collect::<Result<_>>()?, true, false)))
}
