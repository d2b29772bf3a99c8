//! `SQLOptions`.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{DFSchema, TableReference};
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DdlStatement, DropTable, LogicalPlan, LogicalPlanBuilder, SetVariable, Statement};
use inlet_error::{Error, Result};

use crate::Session;

/// A kind of change that `SQLOptions` may forbid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Permission {
    /// To a table's rows or files.
    Dml,
    /// To what a catalog holds, or to a definition.
    Ddl,
    /// To the session.
    Statements,
}

impl Session {
    /// Fails unless the operation may make such a change.
    pub fn require_permission(&self, permission: Permission) -> Result<()> {
        let what = match permission {
            Permission::Dml => "DML",
            Permission::Ddl => "DDL",
            Permission::Statements => "session statements",
        };
        let refuse =
            |_| Error::request("STATEMENT_NOT_ALLOWED", format!("This session's SQLOptions do not allow {what}."));
        self.options.sql.verify_plan(&example_of(permission)?).map_err(refuse)
    }
}

/// `SQLOptions` judges only DataFusion's own plans, so it is shown one of the same kind.
fn example_of(permission: Permission) -> Result<LogicalPlan> {
    let name = TableReference::bare("t");
    Ok(match permission {
        Permission::Dml => {
            let table = provider_as_source(Arc::new(EmptyTable::new(Arc::new(Schema::empty()))));
            let rows = LogicalPlanBuilder::empty(false).build()?;
            LogicalPlanBuilder::insert_into(rows, name, table, InsertOp::Append)?.build()?
        }
        Permission::Ddl => {
            let schema = Arc::new(DFSchema::empty());
            LogicalPlan::Ddl(DdlStatement::DropTable(DropTable { name, if_exists: true, schema }))
        }
        Permission::Statements => LogicalPlan::Statement(Statement::SetVariable(SetVariable {
            variable: String::new(),
            value: String::new(),
        })),
    })
}
