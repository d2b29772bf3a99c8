//! `CREATE FUNCTION` and `DROP FUNCTION`. A function keeps its text, and is bound anew for each call.

mod definition;
mod describe;

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use inlet_binder::{SESSION_FUNCTIONS, no_such_function};
use inlet_catalog::{FunctionEntry, TableName};
use inlet_error::{Error, Notice, Result};
use inlet_plan::{FunctionStatement, IfExists, Name};
use inlet_session::{Permission, Session};

use crate::{Command, CommandNode, Execution, Input};

pub(super) async fn plan(session: &Session, statement: &FunctionStatement) -> Result<LogicalPlan> {
    match statement {
        FunctionStatement::Create(create) => plan_create(session, create).await,
        FunctionStatement::Drop { name, temporary, if_exists } => {
            let name = FunctionName::new(session, name, *temporary)?;
            CommandNode::plan(session, DropFunction { name, if_exists: *if_exists }, None)
        }
        FunctionStatement::Describe { name, extended } => describe::one(session, name, *extended).await,
        FunctionStatement::Show(show) => describe::all(session, show).await,
    }
}

pub(super) fn permission_for(statement: &FunctionStatement) -> Option<Permission> {
    matches!(statement, FunctionStatement::Create(_) | FunctionStatement::Drop { .. }).then_some(Permission::Ddl)
}

fn is_built_in(name: &str) -> bool {
    inlet_functions::function(name).is_some()
        || SESSION_FUNCTIONS.contains(&name)
        || matches!(name, "range" | "read_files")
}

/// A function's name, in lower case.
struct FunctionName {
    /// The catalog and schema of a temporary function mean nothing.
    full: TableName,
    is_temporary: bool,
}

impl FunctionName {
    fn new(session: &Session, name: &Name, is_temporary: bool) -> Result<Self> {
        Ok(Self { full: session.table_name(name)?.folded(), is_temporary })
    }

    fn parts(&self) -> Vec<String> {
        if self.is_temporary { vec![self.full.table.clone()] } else { self.full.parts().map(str::to_owned).into() }
    }
}

impl std::fmt::Display for FunctionName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.parts().join("."))
    }
}

async fn plan_create(session: &Session, create: &inlet_plan::CreateFunction) -> Result<LogicalPlan> {
    let name = FunctionName::new(session, &create.name, create.temporary)?;
    if name.is_temporary && is_built_in(&name.full.table) {
        let message = format!("`{name}` is the name of a built-in function. Choose another.");
        return Err(Error::request("ROUTINE_ALREADY_EXISTS", message));
    }
    let function = Arc::new(definition::checked(session, create, &name.parts()).await?);
    CommandNode::plan(session, CreateFunction { name, function, if_exists: create.if_exists }, None)
}

struct CreateFunction {
    name: FunctionName,
    function: Arc<FunctionEntry>,
    if_exists: IfExists,
}

impl Command for CreateFunction {
    fn details(&self) -> String {
        self.name.to_string()
    }

    fn execute<'f>(&'f self, session: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            let name = &self.name;
            if !self.register(session).await? && self.if_exists != IfExists::Keep {
                let message = format!("The function {name} already exists. CREATE OR REPLACE replaces it.");
                return Err(Error::request("ROUTINE_ALREADY_EXISTS", message));
            } else if is_built_in(&name.full.table) {
                let message =
                    format!("`{}` alone means the built-in function. Call this one as {name}.", name.full.table);
                session.observer.notice(Notice::new("FUNCTION_NAME_IS_BUILT_IN", message));
            }
            Ok(None)
        })
    }
}

impl CreateFunction {
    /// False if the name is taken.
    async fn register(&self, session: &Session) -> Result<bool> {
        let name = &self.name.full;
        let replaces = self.if_exists == IfExists::Replace;
        if !self.name.is_temporary {
            return session.catalog(&name.catalog)?.register_function(name, &self.function, replaces).await;
        }
        session.update(|settings| {
            let is_free = replaces || !settings.functions.contains_key(&name.table);
            if is_free {
                settings.functions.insert(name.table.clone(), Arc::clone(&self.function));
            }
            Ok(is_free)
        })
    }
}

struct DropFunction {
    name: FunctionName,
    if_exists: bool,
}

impl Command for DropFunction {
    fn details(&self) -> String {
        self.name.to_string()
    }

    fn execute<'f>(&'f self, session: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            let name = &self.name.full;
            let was_there = match self.name.is_temporary {
                true => session.update(|settings| Ok(settings.functions.remove(&name.table).is_some()))?,
                false => session.catalog(&name.catalog)?.drop_function(name).await?,
            };
            if was_there || self.if_exists { Ok(None) } else { Err(self.not_found(session)) }
        })
    }
}

impl DropFunction {
    fn not_found(&self, session: &Session) -> Error {
        let own = &self.name.full.table;
        let message = if is_built_in(own) {
            format!("`{own}` is built in, so it cannot be dropped.")
        } else if self.name.is_temporary {
            format!("There is no temporary function `{own}`.")
        } else if session.settings.functions.contains_key(own) {
            format!("`{own}` is temporary. Use DROP TEMPORARY FUNCTION.")
        } else {
            no_such_function(session, &self.name.full, &[]).message().to_owned()
        };
        Error::request("ROUTINE_NOT_FOUND", message)
    }
}
