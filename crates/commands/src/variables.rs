//! Session variables.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use inlet_binder::{Attribute, BindExt, Scope};
use inlet_error::{Error, Result, suggestion};
use inlet_functions::{CastMode, Typed, data_type};
use inlet_plan::{Declare, Expr};
use inlet_session::Session;

use crate::{Command, CommandNode, Execution, Input};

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
        value = session.rules.cast(value, &data_type(declared), CastMode::Store)?;
    }
    CommandNode::plan(session, DeclareVariable { name, default: value.constant("A variable's default")? }, None)
}

struct DeclareVariable {
    name: String,
    default: ScalarValue,
}

impl Command for DeclareVariable {
    fn details(&self) -> String {
        self.name.clone()
    }

    fn execute<'f>(&'f self, session: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            session.update(|settings| {
                settings.variables.insert(self.name.clone(), (self.default.clone(), self.default.clone()));
                Ok(None)
            })
        })
    }
}

pub(super) async fn assign(session: &Session, assignments: &[(String, Expr)]) -> Result<LogicalPlan> {
    let values = session.bind(|binder| {
        let value = |(name, expr): &(String, Expr)| {
            let (_, default) =
                session.settings.variables.get(&name.to_lowercase()).ok_or_else(|| not_found(session, name))?;
            let value = if expr.is_keyword("default") {
                Typed::from(default.clone())
            } else {
                binder.expr(expr, Scope::default())?
            };
            Ok(Attribute::new(name, session.rules.cast(value, &default.data_type(), CastMode::Store)?))
        };
        let mut values = assignments.iter().map(value).collect::<Result<Vec<_>>>()?;
        binder.exactly(LogicalPlanBuilder::empty(true).build()?, &mut values)
    });
    let names = assignments.iter().map(|(name, _)| name.to_lowercase()).collect();
    CommandNode::plan(session, SetVariables { names }, Some(values.await?))
}

/// Its node's input is one row of the new values.
struct SetVariables {
    names: Vec<String>,
}

impl Command for SetVariables {
    fn details(&self) -> String {
        self.names.join(", ")
    }

    fn execute<'f>(&'f self, session: &'f Session, input: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            let batches = input.ok_or_else(|| Error::internal("no values to assign"))?.collect().await?;
            let row =
                batches.iter().find(|batch| batch.num_rows() > 0).ok_or_else(|| Error::internal("no row to assign"))?;
            session.update(|settings| {
                for (name, values) in self.names.iter().zip(row.columns()) {
                    let (value, _) = settings.variables.get_mut(name).ok_or_else(|| not_found(session, name))?;
                    *value = ScalarValue::try_from_array(values, 0)?;
                }
                Ok(None)
            })
        })
    }
}

pub(super) fn drop(session: &Session, name: &str, if_exists: bool) -> Result<LogicalPlan> {
    CommandNode::plan(session, DropVariable { name: name.to_lowercase(), if_exists }, None)
}

struct DropVariable {
    name: String,
    if_exists: bool,
}

impl Command for DropVariable {
    fn details(&self) -> String {
        self.name.clone()
    }

    fn execute<'f>(&'f self, session: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            let was_there = session.update(|settings| Ok(settings.variables.remove(&self.name).is_some()))?;
            if was_there || self.if_exists { Ok(None) } else { Err(not_found(session, &self.name)) }
        })
    }
}
