//! What the clauses of `AUTO CDC` mean for a table and its flows.

use arrow::datatypes::Field;
use inlet_binder::assign::{listed, widened};
use inlet_binder::{Attribute, Binder, BoundRelation};
use inlet_error::{Error, Result};
use inlet_plan::{Cdc, ColumnChoice};
use inlet_table::Definition;
use inlet_values::same_name;
use serde_json::{Value, json};

use super::{END, OWN_PREFIX, SEQUENCE, START};

/// What decides which rows the changes make. Flows that feed one table must agree on it.
fn shared(cdc: Option<&Cdc>) -> Value {
    let names = |names: &[String]| names.iter().map(|name| name.to_lowercase()).collect::<Vec<_>>();
    let Some(cdc) = cdc else { return Value::Null };
    let history = cdc.history.as_ref().map(|tracked| (tracked.is_except, names(&tracked.names)));
    json!({ "keys": names(&cdc.keys), "ignoresNulls": cdc.ignores_nulls, "history": history })
}

/// What a flow must keep to, as JSON.
pub(crate) fn rules(cdc: Option<&Cdc>) -> Value {
    let mut rules = shared(cdc);
    if let Some(cdc) = cdc {
        rules["sequence"] = json!(cdc.sequence.to_lowercase().replace([' ', '`'], ""));
    }
    rules
}

/// Fails unless a flow keeps to the rules that are `known` of it. Those of format 1 have no sequence.
pub(crate) fn check_rules(known: &Value, cdc: Option<&Cdc>) -> Result<()> {
    if *known == rules(cdc) || *known == shared(cdc) {
        return Ok(());
    }
    let message = "The flow's rows were made under other AUTO CDC rules: KEYS, SEQUENCE BY, IGNORE NULL UPDATES, the SCD type \
                   or TRACK HISTORY. Make a full refresh of its pipeline, or drop the table first.";
    Err(Error::request("FLOW_CHANGED", message))
}

/// Whether two flows can feed one table.
pub(crate) fn can_share(a: Option<&Cdc>, b: Option<&Cdc>) -> bool {
    shared(a) == shared(b)
}

pub(super) fn is_chosen(choice: &ColumnChoice, name: &str) -> bool {
    choice.names.iter().any(|listed| same_name(listed, name)) != choice.is_except
}

/// The columns of the source that the table gets, and last the sequence.
pub(super) fn values(binder: &mut Binder<'_>, rows: &BoundRelation, cdc: &Cdc) -> Result<Vec<Attribute>> {
    let mut values: Vec<_> = rows.shown().filter(|column| is_chosen(&cdc.columns, &column.name)).cloned().collect();
    listed(&cdc.columns.names, &widened(&Definition::default(), rows.shown().map(Attribute::field)))?;
    let kept = widened(&Definition::default(), values.iter().map(Attribute::field));
    listed(&cdc.keys, &kept)?;
    cdc.history.iter().try_for_each(|tracked| listed(&tracked.names, &kept).map(drop))?;
    if let Some(taken) = values.iter().find(|column| {
        column.name.starts_with(OWN_PREFIX) || [START, END].iter().any(|own| same_name(own, &column.name))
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
pub(crate) fn output(binder: &mut Binder<'_>, rows: &BoundRelation, cdc: &Cdc) -> Result<Vec<Field>> {
    let mut fields: Vec<_> = values(binder, rows, cdc)?.iter().map(Attribute::field).collect();
    let sequence = fields.pop().filter(|_| cdc.history.is_some());
    fields.extend(sequence.iter().flat_map(|sequence| [START, END].map(|name| sequence.clone().with_name(name))));
    Ok(fields)
}
