//! `AUTO CDC`.
//!
//! Every event is kept, in files beside the flow's ledger. A step computes anew, from all their events, the rows of the
//! keys that it has new events for. So the order of arrival cannot matter, and a late event cannot revive a deleted
//! row.

mod events;
mod replay;

use std::sync::{Arc, Mutex};

use arrow::datatypes::Field;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use inlet_binder::assign::{listed, widened};
use inlet_binder::{Attribute, BindExt, Binder, BoundRelation};
use inlet_commands::{Located, Rewrite, TableWrite};
use inlet_error::{Error, Result};
use inlet_functions::{CastMode, Typed};
use inlet_plan::{Cdc, ColumnChoice};
use inlet_sql::{parse_expression, parse_query};
use inlet_table::{Column, Definition, Removal, Table};
use inlet_values::same_name;
use serde_json::Value;

use self::events::Events;
use self::replay::{DELETE, END, Replay, SEQUENCE, START, TRUNCATE};
use crate::expectations::expecting;
use crate::flow::BoundFlow;
use crate::store::store_by_name;
use crate::{Outcome, Target};

/// What decides which rows the events make, as JSON. Flows that feed one table must agree on it, and keep to it.
pub(super) fn rules(cdc: Option<&Cdc>) -> Value {
    let names = |names: &[String]| names.iter().map(|name| name.to_lowercase()).collect::<Vec<_>>();
    let Some(cdc) = cdc else { return Value::Null };
    let history = cdc.history.as_ref().map(|tracked| (tracked.is_except, names(&tracked.names)));
    serde_json::json!({ "keys": names(&cdc.keys), "ignoresNulls": cdc.ignores_nulls, "history": history })
}

/// Whether two flows can feed one table.
pub(super) fn can_share(a: Option<&Cdc>, b: Option<&Cdc>) -> bool {
    rules(a) == rules(b)
}

fn is_chosen(choice: &ColumnChoice, name: &str) -> bool {
    choice.names.iter().any(|listed| same_name(listed, name)) != choice.is_except
}

/// The columns of the source that the table gets, and last the sequence.
fn values(binder: &mut Binder<'_>, rows: &BoundRelation, cdc: &Cdc) -> Result<Vec<Attribute>> {
    let mut values: Vec<_> = rows.shown().filter(|column| is_chosen(&cdc.columns, &column.name)).cloned().collect();
    listed(&cdc.columns.names, &widened(&Definition::default(), rows.shown().map(Attribute::field)))?;
    let kept = widened(&Definition::default(), values.iter().map(Attribute::field));
    listed(&cdc.keys, &kept)?;
    cdc.history.iter().try_for_each(|tracked| listed(&tracked.names, &kept).map(drop))?;
    if let Some(taken) = values.iter().find(|column| {
        column.name.starts_with(replay::OWN_PREFIX) || [START, END].iter().any(|own| same_name(own, &column.name))
    }) {
        return Err(Error::request(
            "COLUMN_ALREADY_EXISTS",
            format!("AUTO CDC needs the name `{}` for itself. Leave it out with COLUMNS * EXCEPT.", taken.name),
        ));
    }
    let sequence = binder.stored_expr(&cdc.sequence, &rows.attributes, "SEQUENCE BY")?;
    values.push(Attribute::new(SEQUENCE, binder.rules.comparable(sequence, "SEQUENCE BY")?));
    Ok(values)
}

/// The columns that a flow gives its table.
pub(super) fn output(binder: &mut Binder<'_>, rows: &BoundRelation, cdc: &Cdc) -> Result<Vec<Field>> {
    let mut fields: Vec<_> = values(binder, rows, cdc)?.iter().map(Attribute::field).collect();
    let sequence = fields.pop().filter(|_| cdc.history.is_some());
    fields.extend(sequence.iter().flat_map(|sequence| [START, END].map(|name| sequence.clone().with_name(name))));
    Ok(fields)
}

fn events(binder: &mut Binder<'_>, rows: BoundRelation, cdc: &Cdc) -> Result<BoundRelation> {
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
    Ok(BoundRelation { plan: rows.plan, attributes })
}

pub(super) struct Applier<'a> {
    pub target: &'a Target,
    pub table: &'a dyn Table,
    pub definition: &'a Definition,
    pub counts: &'a Arc<Mutex<Outcome>>,
}

impl Applier<'_> {
    /// Keeps the new events, lists them in their flows' `states`, and replaces the rows of their keys.
    pub async fn apply(&self, parts: &[BoundFlow], states: &mut [Value], write: &mut TableWrite<'_>) -> Result<()> {
        let flows = || self.target.flows.iter().filter_map(|flow| flow.changes.as_ref()).zip(parts);
        let Some((rules, first)) = flows().next() else { return Ok(()) };
        let bound = flows().map(|(cdc, part)| {
            let mut binder = part.session.binder();
            let rows = expecting(&mut binder, part.rows.clone(), &self.target.expectations, self.counts)?;
            events(&mut binder, rows, cdc)
        });
        let bound = bound.collect::<Result<Vec<_>>>()?;
        let mut store = Events::new(self.table, self.event_columns(bound.iter())?)?;
        for ((part, events), state) in parts.iter().zip(bound).zip(states) {
            store.extend(part, events, state).await?;
        }
        let Some((session, truncates)) = store.with_names(&first.session).await? else { return Ok(()) };
        let replay = Replay::new(rules, &store.definition, truncates);
        let query = parse_query(&replay.rows())?;
        let rows = session.bind(|binder| binder.relation(&query)).await?;
        let stored = store_by_name(&session, rows, self.definition, write.layout()).await?;
        write.written.extend(stored);
        if truncates || write.commit.removal == Removal::Everything {
            write.commit.removal = Removal::Everything;
            return Ok(());
        }
        let rewrite = Rewrite::new(&session, self.table, &self.definition.columns)?;
        let has_new_events = parse_expression(&replay.has_new_events("earlier"))?;
        let deletion = |binder: &mut Binder<'_>| {
            let mut located = Located::new(binder, rewrite.table.clone(), vec!["earlier".to_owned()])?;
            located.rows = binder.filter(located.rows, &has_new_events)?;
            located.deletion(binder, Vec::new())
        };
        rewrite.delete(&session, session.bind(deletion).await?).await?;
        rewrite.finish_deletion(&session, write).await
    }

    /// Events are kept with the table's types, and with every column that the table has ever had from them.
    fn event_columns<'e>(&self, events: impl Iterator<Item = &'e BoundRelation>) -> Result<Definition> {
        let is_own = |column: &&Column| {
            column.generated.is_none() && column.identity.is_none() && ![START, END].contains(&column.name.as_str())
        };
        let columns = self.definition.columns.iter().filter(is_own).map(|column| Column {
            default: column.default.clone(),
            ..Column::new(&column.name, column.field().data_type().clone())
        });
        let mut definition = Definition { columns: columns.collect(), ..Definition::default() };
        for field in events
            .flat_map(|events| events.shown())
            .map(Attribute::field)
            .filter(|field| field.name().starts_with(replay::OWN_PREFIX))
        {
            // A whole number is kept at its widest, as a later batch may bring a larger one.
            let data_type = if field.data_type().is_integer() {
                arrow::datatypes::DataType::Int64
            } else {
                field.data_type().clone()
            };
            match definition.position(field.name()) {
                Some(at) if definition.columns[at].data_type != data_type => {
                    return Err(Error::unsupported("SEQUENCE BY values of different types in the flows of one table"));
                }
                _ => definition = widened(&definition, [field.with_data_type(data_type)]),
            }
        }
        Ok(definition)
    }
}
