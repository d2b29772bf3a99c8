//! Chooses the module that plans a statement.

use datafusion::logical_expr::LogicalPlan;
use futures::future::BoxFuture;
use inlet_binder::BindExt;
use inlet_error::{Error, Result};
use inlet_plan::{ObjectKind, Statement};
use inlet_session::{Permission, Session};

use crate::create_table::or_initialize;
use crate::{
    alter, change, convert, copy_into, create_table, describe, drop, dropped, file_operation, function, informational,
    insert, list, namespace, optimize, restore, save, set, show, truncate, vacuum, variables, view,
};

/// Plans a query or a command, and changes nothing. `EXPLAIN` and the statements about flows are its caller's.
#[inline(never)]
pub fn plan<'a>(session: &'a Session, statement: &'a Statement) -> BoxFuture<'a, Result<LogicalPlan>> {
    // Each crate that awaits a bare future compiles all of it again.
    Box::pin(plan_any(session, statement))
}

async fn plan_any(session: &Session, statement: &Statement) -> Result<LogicalPlan> {
    use Statement::*;
    match statement {
        Query(query) => session.bind(|binder| binder.relation(query)?.into_plan()).await,
        Set { key, value } => set::plan_set(session, key, value),
        ShowSettings(key) => set::show(session, key.as_deref()),
        Reset(key) => set::reset(session, key.clone()),
        UseCatalog(name) => set::plan_use(session, ObjectKind::Catalog, name).await,
        UseSchema(name) => set::plan_use(session, ObjectKind::Schema, name).await,
        Declare(declare) => variables::declare(session, declare).await,
        SelectInto(names, query) => variables::select_into(session, names, query).await,
        Widget(name, default) => variables::widget(session, name, default.clone()),
        Script(_) => Err(Error::unsupported("Planning a block, EXECUTE IMMEDIATE or a cell, rather than running it,")),
        SetVariables(assignments) => variables::assign(session, assignments).await,
        DropVariable { name, if_exists } => variables::drop(session, name, *if_exists),
        CreateNamespace(create) => namespace::create(session, create),
        CreateVolume { name, if_not_exists, location, comment } => {
            namespace::create_volume(session, name, *if_not_exists, location.as_deref(), comment.clone())
        }
        CreateTable(create) => create_table::plan(session, create).await,
        CreateView(create) => view::create(session, create).await,
        Drop(object) => drop::plan(session, object).await,
        Undrop(table) => dropped::undrop(session, table).await,
        ShowDropped { within, limit } => dropped::show(session, within.as_ref(), *limit).await,
        Convert(table) => convert::plan(session, table).await,
        Alter(alter) => alter::plan(session, alter).await,
        Show(show) => show::objects(session, show).await,
        ShowExtended(show) => show::extended(session, show).await,
        List(path, limit) => list::plan(session, path, *limit).await,
        Files(operation) => file_operation::plan(session, operation),
        Needless(needless) => informational::needless(session, needless).await,
        DescribeAsJson(name) => describe::as_json(session, name).await,
        DescribeColumn(name, column) => describe::column(session, name, column).await,
        ShowTable(name, facts) => show::table(session, name, facts).await,
        Function(statement) => function::plan(session, statement).await,
        Describe(describe) => describe::object(session, describe).await,
        DescribeQuery(query) => describe::columns(&session.bind(|binder| binder.relation(query)).await?),
        Insert(insert) => or_initialize(session, &insert.table, insert::plan(session, insert).await).await,
        Save(save) => save::plan(session, save).await,
        CopyInto(copy) => or_initialize(session, &copy.table, copy_into::plan(session, copy).await).await,
        Modify(modify) => change::modify(session, modify).await,
        Merge(merge) => or_initialize(session, &merge.target.table, change::merge(session, merge).await).await,
        Truncate(table) => truncate::plan(session, table).await,
        Restore(table, state) => restore::plan(session, table, state).await,
        Optimize(optimize) => optimize::plan(session, optimize).await,
        Vacuum(vacuum) => vacuum::plan(session, vacuum).await,
        CreateFlow { .. } | CreateSink { .. } => Err(Error::unsupported("A flow or sink outside a pipeline")),
        Explain { .. } | CreateDataset(_) | Refresh { .. } => Err(Error::internal("a statement that is no command")),
    }
}

/// What a statement needs of `SQLOptions`. What a save needs depends on its table, so planning checks that.
pub fn permission_for(statement: &Statement) -> Option<Permission> {
    use Statement::*;
    match statement {
        Explain { statement, .. } => permission_for(statement),
        Query(_) | Save(_) | List(..) | Needless(_) => None,
        Describe(_) | DescribeAsJson(_) | DescribeColumn(..) | DescribeQuery(_) => None,
        ShowSettings(_) | Show(_) | ShowExtended(_) | ShowTable(..) | ShowDropped { .. } => None,
        Files(inlet_plan::FileOperation::Head { .. }) => None,
        Files(_) => Some(Permission::Dml),
        Function(statement) => function::permission_for(statement),
        Insert(_) | CopyInto(_) | Modify(_) | Merge(_) | Refresh { .. } => Some(Permission::Dml),
        Truncate(_) | Restore(..) | Optimize(_) | Vacuum(_) => Some(Permission::Dml),
        CreateNamespace(_) | CreateTable(_) | CreateView(_) | CreateVolume { .. } | Drop(_) | Alter(_) => {
            Some(Permission::Ddl)
        }
        CreateDataset(_) | CreateFlow { .. } | CreateSink { .. } | Undrop(_) | Convert(_) => Some(Permission::Ddl),
        Set { .. } | Reset(_) | UseCatalog(_) | UseSchema(_) => Some(Permission::Statements),
        Declare(_) | SetVariables(_) | SelectInto(..) | DropVariable { .. } => Some(Permission::Statements),
        Widget(..) | Script(_) => Some(Permission::Statements),
    }
}
