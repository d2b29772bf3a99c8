//! Variables and widgets.

use arrow::array::ArrayRef;
use arrow::compute::concat_batches;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use inlet_binder::{Attribute, BindExt, Binder, Scope};
use inlet_error::{Error, Result};
use inlet_functions::{CastMode, Typed, data_type};
use inlet_plan::{Declare, Expr, Name, Relation};
use inlet_session::Session;

use crate::{Command, CommandNode, Execution, Input};

pub(super) async fn declare(session: &Session, declare: &Declare) -> Result<LogicalPlan> {
    let default = session.bind(|binder| {
        let mut value = match &declare.default {
            Some(default) => binder.expr(default, Scope::default())?,
            None => ScalarValue::Null.into(),
        };
        if let Some(declared) = &declare.data_type {
            value = session.rules.cast(value, &data_type(declared), CastMode::Store)?;
        }
        binder.exactly(LogicalPlanBuilder::empty(true).build()?, &mut [Attribute::new("default", value)])
    });
    let command = DeclareVariables { names: declare.names.clone(), may_replace: declare.replace };
    CommandNode::plan(session, command, Some(default.await?))
}

/// Its node's input is their default.
struct DeclareVariables {
    names: Vec<String>,
    may_replace: bool,
}

impl Command for DeclareVariables {
    fn details(&self) -> String {
        self.names.join(", ")
    }

    fn execute<'f>(&'f self, session: &'f Session, input: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            for default in only_row(input).await? {
                self.names
                    .iter()
                    .try_for_each(|name| session.declare_variable(name, default.clone(), self.may_replace))?;
            }
            Ok(None)
        })
    }
}

pub(super) async fn assign(session: &Session, assignments: &[(Name, Expr)]) -> Result<LogicalPlan> {
    let names: Vec<_> = assignments.iter().map(|(name, _)| name.clone()).collect();
    let values = session.bind(|binder| {
        let value = |(name, expr): &(Name, Expr)| match expr.is_keyword("default") {
            true => Ok(session.named_variable(name)?.default.into()),
            false => binder.expr(expr, Scope::default()),
        };
        let values = assignments.iter().map(value).collect::<Result<_>>()?;
        as_stored(session, binder, &names, LogicalPlanBuilder::empty(true).build()?, values)
    });
    let values = values.await?;
    CommandNode::plan(session, SetVariables { names }, Some(values))
}

pub(super) async fn select_into(session: &Session, names: &[Name], query: &Relation) -> Result<LogicalPlan> {
    let values = session.bind(|binder| {
        let rows = binder.relation(query)?;
        let values = rows.shown().map(|column| column.value.clone()).collect();
        as_stored(session, binder, names, rows.plan, values)
    });
    let first_two = LogicalPlanBuilder::new(values.await?).limit(0, Some(2))?.build()?;
    CommandNode::plan(session, SetVariables { names: names.to_vec() }, Some(first_two))
}

/// A plan of the values, each with the type of its variable.
fn as_stored(
    session: &Session,
    binder: &mut Binder<'_>,
    names: &[Name],
    input: LogicalPlan,
    values: Vec<Typed>,
) -> Result<LogicalPlan> {
    if names.len() != values.len() {
        let message = format!("There are {} variables, but {} values.", names.len(), values.len());
        return Err(Error::request("ASSIGNMENT_ARITY_MISMATCH", message));
    }
    let stored = |(name, value): (&Name, Typed)| {
        let wanted = session.named_variable(name)?.default.data_type();
        Ok(Attribute::new(name.0.join("."), session.rules.cast(value, &wanted, CastMode::Store)?))
    };
    binder.exactly(input, &mut names.iter().zip(values).map(stored).collect::<Result<Vec<_>>>()?)
}

/// Its node's input has the new values.
struct SetVariables {
    names: Vec<Name>,
}

impl Command for SetVariables {
    fn details(&self) -> String {
        self.names.iter().map(|name| name.0.join(".")).collect::<Vec<_>>().join(", ")
    }

    fn execute<'f>(&'f self, session: &'f Session, input: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            let values = only_row(input).await?;
            self.names.iter().zip(values).try_for_each(|(name, value)| session.set_variable(name, value))?;
            Ok(None)
        })
    }
}

/// Of no rows, each value is NULL.
async fn only_row(input: Option<Input>) -> Result<Vec<ScalarValue>> {
    let input = input.ok_or_else(|| Error::internal("no values to assign"))?;
    let schema = input.plan.schema();
    let rows = concat_batches(&schema, &input.collect().await?)?;
    let value = |column: &ArrayRef| match rows.num_rows() {
        0 => Ok(ScalarValue::try_new_null(column.data_type())?),
        1 => Ok(ScalarValue::try_from_array(column, 0)?),
        _ => {
            Err(Error::request("ROW_SUBQUERY_TOO_MANY_ROWS", "The query for these variables gives more than one row."))
        }
    };
    rows.columns().iter().map(value).collect()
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
            if was_there || self.if_exists { Ok(None) } else { Err(session.no_variable(&self.name)) }
        })
    }
}

pub(super) fn widget(session: &Session, name: &str, default: Option<String>) -> Result<LogicalPlan> {
    CommandNode::plan(session, Widget { name: name.to_owned(), default }, None)
}

/// Without a default, it is removed.
struct Widget {
    name: String,
    default: Option<String>,
}

impl Command for Widget {
    fn details(&self) -> String {
        self.name.clone()
    }

    fn execute<'f>(&'f self, session: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            session.update(|settings| {
                match &self.default {
                    Some(default) => settings.widgets.insert(self.name.clone(), default.clone()),
                    None => settings.widgets.remove(&self.name),
                };
                Ok(None)
            })
        })
    }
}
