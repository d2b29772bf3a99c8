//! Session variables.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::collect;
use inlet_error::{Error, Result, suggestion};
use inlet_functions::{CastMode, Typed, data_type};
use inlet_sql::Declare;
use sqlparser::ast::Expr;

use crate::bind::{Attribute, Scope, is_word};
use crate::effect::Effect;
use crate::rows;
use crate::session::Session;

fn not_found(session: &Session, name: &str) -> Error {
    Error::request(
        "VARIABLE_NOT_FOUND",
        format!("There is no variable `{name}`.{}", suggestion(name, session.settings.variables.keys())),
    )
}

pub(super) fn declare(session: &Session, declare: &Declare) -> Result<LogicalPlan> {
    let name = declare.name.to_lowercase();
    if !declare.replace && session.settings.variables.contains_key(&name) {
        return Err(Error::request(
            "VARIABLE_ALREADY_EXISTS",
            format!("The variable `{name}` exists. DECLARE OR REPLACE replaces it."),
        ));
    }
    let mut value = declare
        .default
        .as_ref()
        .map_or(Ok(ScalarValue::Null.into()), |default| session.binder().expr(default, Scope::default()))?;
    if let Some(declared) = &declare.data_type {
        value = session.rules.cast(value, &data_type(declared)?, CastMode::Store)?;
    }
    let session = session.clone();
    let value = value.constant("A variable's default")?;
    Effect::command(format!("DECLARE {name}"), async move {
        session.update(|settings| {
            settings.variables.insert(name, (value.clone(), value));
            Ok(())
        })
    })
}

pub(super) async fn assign(session: &Session, assignments: &[(String, Expr)]) -> Result<LogicalPlan> {
    let values = session.bind(|binder| {
        let value = |(name, expr): &(String, Expr)| {
            let (_, default) =
                session.settings.variables.get(&name.to_lowercase()).ok_or_else(|| not_found(session, name))?;
            let value = if is_word(expr, "default") {
                Typed::from(default.clone())
            } else {
                binder.expr(expr, Scope::default())?
            };
            Ok(Attribute::new(name, session.rules.cast(value, &default.data_type(), CastMode::Store)?))
        };
        let mut values = assignments.iter().map(value).collect::<Result<Vec<_>>>()?;
        binder.exactly(LogicalPlanBuilder::empty(true).build()?, &mut values)
    });
    let values = values.await?;
    let session = session.clone();
    let names: Vec<_> = assignments.iter().map(|(name, _)| name.to_lowercase()).collect();
    Effect::plan(format!("SET VARIABLE {}", names.join(", ")), rows::schema([]), Some(values), async move |input| {
        let input = input.ok_or_else(|| Error::internal("no values to assign"))?;
        let row = collect(input.plan, input.context)
            .await?
            .into_iter()
            .find(|batch| batch.num_rows() > 0)
            .ok_or_else(|| Error::internal("no row to assign"))?;
        session.update(|settings| {
            for (name, values) in names.iter().zip(row.columns()) {
                settings.variables.get_mut(name).ok_or_else(|| not_found(&session, name))?.0 =
                    ScalarValue::try_from_array(values, 0)?;
            }
            Ok(())
        })?;
        Ok(None)
    })
}

pub(super) fn drop(session: &Session, name: &str, if_exists: bool) -> Result<LogicalPlan> {
    let session = session.clone();
    let name = name.to_lowercase();
    Effect::command(format!("DROP VARIABLE {name}"), async move {
        session.update(|settings| {
            if settings.variables.remove(&name).is_some() || if_exists {
                Ok(())
            } else {
                Err(not_found(&session, &name))
            }
        })
    })
}
