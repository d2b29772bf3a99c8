//! `SYNC IDENTITY`.

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use datafusion::functions_aggregate::min_max::{max, min};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use inlet_binder::BindExt;
use inlet_binder::assign::listed;
use inlet_error::{Error, Result};
use inlet_plan::Name;
use inlet_session::{NamedTable, Session};
use inlet_storage::Access;
use inlet_table::{Change, Identity, Removes};
use serde_json::json;

use crate::{Command, CommandNode, Execution, Input, Located, OnConflict, TableWrite};

/// Its node's input is the column's furthest value.
struct SyncIdentity {
    target: NamedTable,
    column: String,
    identity: Identity,
}

pub(super) async fn plan(session: &Session, table: &Name, column: &str) -> Result<LogicalPlan> {
    let target = session.target(table, Access::default()).await?;
    let definition = target.table.definition();
    let at = listed(&[column.to_owned()], definition)?[0];
    let column = definition.columns[at].name.clone();
    let identity = definition.columns[at].identity.ok_or_else(|| {
        Error::request(
            "DELTA_IDENTITY_COLUMNS_ALTER_NON_IDENTITY_COLUMN",
            format!("`{column}` is not an identity column."),
        )
    })?;
    let rows = Located::new(&mut session.binder(), target.table.provider(session.environment())?, Vec::new())?.rows;
    let value = rows.attributes[at].value.expr.clone();
    let furthest = if identity.step > 0 { max(value) } else { min(value) };
    let plan = LogicalPlanBuilder::new(rows.plan).aggregate(Vec::<Expr>::new(), [furthest])?.build()?;
    CommandNode::plan(session, SyncIdentity { target, column, identity }, Some(plan))
}

impl Command for SyncIdentity {
    fn details(&self) -> String {
        format!("target={}, column={}", self.target, self.column)
    }

    fn execute<'f>(&'f self, session: &'f Session, input: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            let batches = input.ok_or_else(|| Error::internal("no values to follow"))?.collect().await?;
            let furthest =
                batches.iter().flat_map(|batch| batch.column(0).as_primitive::<Int64Type>()).flatten().next();
            let table = self.target.table.as_ref();
            let mut commit = session.new_commit(table, "CHANGE COLUMN");
            commit.parameters.insert("columns", json!([self.column]).to_string());
            commit.reads_table = true;
            let change = Change::Write { widen: Vec::new(), removes: Removes::Nothing };
            let mut write = TableWrite::begin(session, table, &change, commit).await?;
            if let Some(last) = furthest.and_then(|value| last_after(self.identity, value)) {
                write.written.last_identities.insert(self.column.clone(), last);
            }
            write.commit(OnConflict::PassIfBlind).await.map(|()| None)
        })
    }
}

/// The last value of the sequence that is not beyond `value`. Nothing, unless the count has yet to reach that.
fn last_after(Identity { start, step, last, .. }: Identity, value: i64) -> Option<i64> {
    let steps_to = |value: i64| {
        ((i128::from(value) - i128::from(start)) * i128::from(step.signum())).div_euclid(i128::from(step).abs())
    };
    let steps = Some(steps_to(value)).filter(|steps| *steps > last.map_or(-1, steps_to))?;
    i64::try_from(i128::from(start) + steps * i128::from(step)).ok()
}
