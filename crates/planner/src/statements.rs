//! A module for each kind of statement.

mod alter;
pub(crate) mod assign;
mod change;
mod copy_into;
mod create_table;
mod describe;
mod drop;
mod insert;
mod loads;
mod namespace;
mod overwrite;
mod read_set;
mod refresh;
pub(crate) mod rewrite;
mod session;
mod show;
mod upkeep;
mod variables;
mod view;
pub(crate) mod write;

use datafusion::logical_expr::{ExplainFormat, ExplainOption, LogicalPlan, LogicalPlanBuilder};
use futures::future::BoxFuture;
use inlet_error::Result;
use inlet_sql::Statement;

pub(crate) use self::alter::holds_all_of;
pub(crate) use self::create_table::{Creation, Fill, Place, declared, or_initialize, settle};
pub(crate) use self::describe::{detail, history};
pub(crate) use self::insert::Insertion;
pub(crate) use self::loads::{load_history, streamed_files};
pub(crate) use self::session::set;
pub(crate) use self::view::over_query;
pub(crate) use self::write::WriteOptions;
use crate::session::Session;

/// Boxed, since each crate that awaits a bare future compiles all of it again.
#[inline(never)]
pub(crate) fn plan<'a>(session: &'a Session, statement: &'a Statement) -> BoxFuture<'a, Result<LogicalPlan>> {
    Box::pin(plan_any(session, statement))
}

async fn plan_any(session: &Session, statement: &Statement) -> Result<LogicalPlan> {
    match statement {
        Statement::Query(query) => session.bind(|binder| binder.query(query)?.into_plan()).await,
        Statement::Explain { analyze, verbose, statement } => {
            let options = ExplainOption::default()
                .with_analyze(*analyze)
                .with_verbose(*verbose)
                .with_format(ExplainFormat::Indent);
            Ok(LogicalPlanBuilder::new(plan(session, statement).await?).explain_option_format(options)?.build()?)
        }
        Statement::Set { key, value } => session::plan_set(session, key, value),
        Statement::ShowSettings(key) => session::show(session, key.as_deref()),
        Statement::Reset(key) => session::reset(session, key.clone()),
        Statement::UseCatalog(name) => session::use_catalog(session, name).await,
        Statement::UseSchema(name) => session::use_schema(session, name).await,
        Statement::Declare(declare) => variables::declare(session, declare),
        Statement::SetVariables(assignments) => variables::assign(session, assignments).await,
        Statement::DropVariable { name, if_exists } => variables::drop(session, name, *if_exists),
        Statement::CreateNamespace(create) => namespace::create(session, create),
        Statement::CreateVolume { name, if_not_exists, location, comment } => {
            namespace::create_volume(session, name, *if_not_exists, location.as_deref(), comment.clone())
        }
        Statement::CreateTable(create) => create_table::plan(session, create).await,
        Statement::CreateView(create) => view::create(session, create).await,
        Statement::Drop(object) => drop::plan(session, object).await,
        Statement::Show(show) => show::objects(session, show).await,
        Statement::ShowTable(name, facts) => show::table(session, name, facts).await,
        Statement::ShowFunctions(like) => show::functions(like.as_deref()),
        Statement::Describe(describe) => describe::object(session, describe).await,
        Statement::DescribeQuery(query) => describe::columns(&session.bind(|binder| binder.query(query)).await?),
        Statement::Insert(insert) => or_initialize(session, &insert.table, insert::plan(session, insert).await).await,
        Statement::CopyInto(copy) => or_initialize(session, &copy.table, copy_into::plan(session, copy).await).await,
        Statement::Merge(merge) => {
            or_initialize(session, &merge.target.table, change::merge(session, merge).await).await
        }
        Statement::CreateDataset(create) => refresh::create(session, create).await,
        Statement::Refresh { name, is_full } => refresh::again(session, name, *is_full).await,
        Statement::CreateFlow { .. } | Statement::CreateSink { .. } => {
            Err(inlet_error::Error::unsupported("A flow or sink outside a pipeline"))
        }
        Statement::Modify(modify) => change::modify(session, modify).await,
        Statement::Alter(alter) => alter::plan(session, alter).await,
        Statement::Upkeep(table, upkeep) => upkeep::plan(session, table, upkeep).await,
    }
}
