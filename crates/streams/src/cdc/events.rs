//! A flow's new changes, in the order of their arrival.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_window::row_number::row_number;
use datafusion::logical_expr::{ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, cast, ident, lit};
use inlet_binder::assign::{Assignment, by_name};
use inlet_binder::{Attribute, BindExt, Binder, BoundRelation};
use inlet_error::{Error, Result};
use inlet_functions::{CastMode, Typed};
use inlet_plan::Cdc;
use inlet_session::Session;
use inlet_table::{ChangeType, Layout, Written, write_rows};

use super::columns::Columns;
use super::rules::values;
use super::{ARRIVAL, DELETE, TRUNCATE};

/// No flow has more changes in one step.
const ARRIVALS_PER_FLOW: i64 = 1 << 48;

/// Each row's values for the table, its sequence, and whether it deletes or truncates, and its arrival. `position` is
/// the flow's among its table's.
pub(super) fn bind(binder: &mut Binder<'_>, rows: BoundRelation, cdc: &Cdc, position: i64) -> Result<BoundRelation> {
    let mut attributes = values(binder, &rows, cdc)?;
    if let Some(Attribute { value: sequence, .. }) = attributes.last_mut() {
        let failure = binder.rules.call(
            "raise_error",
            vec![
                ScalarValue::from(format!(
                    "SEQUENCE BY {} is NULL for a change, so its order is not known.",
                    cdc.sequence
                ))
                .into(),
            ],
        )?;
        *sequence = binder.rules.call(
            "coalesce",
            vec![sequence.clone(), binder.rules.cast(failure, &sequence.data_type, CastMode::Store)?],
        )?;
    }
    for (name, condition) in [(DELETE, &cdc.delete_when), (TRUNCATE, &cdc.truncate_when)] {
        let condition = condition.as_ref().map(|sql| {
            binder
                .stored_expr(sql, &rows.attributes, "APPLY AS")
                .and_then(|value| binder.rules.condition(value, "APPLY AS"))
        });
        attributes.push(Attribute::new(
            name,
            Typed::condition(condition.transpose()?.map_or(lit(false), |condition| condition.expr.is_true())),
        ));
    }
    let arrival = cast(ident(ARRIVAL), DataType::Int64) + lit(position * ARRIVALS_PER_FLOW);
    attributes.push(Attribute::new(ARRIVAL, Typed::new(arrival, DataType::Int64)));
    Ok(BoundRelation { plan: numbered(rows)?, attributes })
}

/// With the column [`ARRIVAL`]. A change data feed arrives commit by commit, the deletes of each first, and its images of
/// rows before an update are no changes.
fn numbered(rows: BoundRelation) -> Result<LogicalPlan> {
    let column = |name: &str, data_type: DataType| {
        rows.shown()
            .find(|column| column.name == name && column.value.data_type == data_type)
            .map(|column| column.value.expr.clone())
    };
    let mut plan = LogicalPlanBuilder::new(rows.plan.clone());
    let mut number = row_number();
    if let Some((kind, version)) =
        column("_change_type", DataType::Utf8).zip(column("_commit_version", DataType::Int64))
    {
        let is_not = |change: ChangeType| kind.clone().eq(lit(change.name())).is_not_true();
        plan = plan.filter(is_not(ChangeType::UpdatePreimage))?;
        number =
            number.order_by(vec![version.sort(true, true), is_not(ChangeType::Delete).sort(true, true)]).build()?;
    }
    Ok(plan.window([number.alias(ARRIVAL)])?.build()?)
}

pub(super) async fn store(
    session: &Session,
    events: BoundRelation,
    columns: &Columns,
    layout: &Layout,
) -> Result<Written> {
    let definition = columns.of_events();
    let values = by_name(&events, &definition, |name| Error::internal(format!("no place for {name}")))?;
    let prepared =
        session.binder().prepare(Assignment::new(&definition, events.plan, values, CastMode::StoreByName))?;
    // Only one partition reads files in their order.
    let (mut state, plan) = session.frame(prepared.plan)?.into_parts();
    state.config_mut().options_mut().execution.target_partitions = 1;
    write_rows(layout, prepared.rules, state.create_physical_plan(&plan).await?, session.state.task_ctx()).await
}
