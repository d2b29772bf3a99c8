//! `CREATE VIEW`. A view keeps its text or its DataFrame, and is bound anew for each use.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::logical_expr::LogicalPlan;
use inlet_binder::assign::check_unique;
use inlet_binder::{BindExt, Resolver, take_option};
use inlet_catalog::{TableName, ViewEntry};
use inlet_error::{Error, Result};
use inlet_files::{EntryPoint, FileFormat};
use inlet_functions::data_type;
use inlet_plan::{Column, Cte, IfExists, Load, Name, Pairs, Relation, TableAlias, ViewBody, ViewSchema};
use inlet_session::{Files, FrameView, Session, TemporaryView, temporary_name};
use inlet_sql::{parse_query, quote_name, too_deep};
use inlet_storage::{Access, Selection};
use inlet_values::sql_type_name;

use crate::create_table::{check_no_credential, check_properties};
use crate::{Command, CommandNode, Execution, Input};

pub(super) async fn create(session: &Session, create: &inlet_plan::CreateView) -> Result<LogicalPlan> {
    if !create.expectations.is_empty() {
        return Err(Error::unsupported("An expectation on a view outside a pipeline"));
    }
    let if_exists = create.if_exists;
    let name = session.table_name(&create.name)?;
    let own_name = temporary_name(&create.name).filter(|_| create.temporary).unwrap_or_else(|| name.to_string());
    let view = match &create.body {
        ViewBody::Files { columns, format, options } => over_files(session, columns, format, options.clone()).await?,
        ViewBody::Frame(_) if !create.temporary => return Err(Error::unsupported("A stored view of a DataFrame")),
        ViewBody::Frame(rows) => {
            let rows = with_temporary_views(session, rows, 0)?;
            TemporaryView::Frame(FrameView { rows, current: session.settings.current.clone(), sees_temporary: false })
        }
        ViewBody::Query { columns, sql } => {
            TemporaryView::Query(over_query(session, create, columns, sql, &own_name).await?)
        }
    };
    match view {
        TemporaryView::Query(view) if !create.temporary => {
            CommandNode::plan(session, CreateView { name, view, if_exists }, None)
        }
        view => CommandNode::plan(session, CreateTemporaryView { name: own_name, view, if_exists }, None),
    }
}

/// `ALTER VIEW ... AS`, which keeps the view's comment and properties.
pub(crate) async fn alter_query(session: &Session, name: &Name, old: ViewEntry, sql: &str) -> Result<LogicalPlan> {
    let body = ViewBody::Query { columns: Vec::new(), sql: sql.to_owned() };
    let temporary = session.settings.temporary_view(name).is_some();
    let schema = schema_of(&old);
    let replacement = inlet_plan::CreateView {
        comment: old.comment,
        properties: old.properties.into_iter().collect(),
        schema,
        ..inlet_plan::CreateView::new(name.clone(), temporary, IfExists::Replace, body)
    };
    create(session, &replacement).await
}

pub(crate) fn schema_of(view: &ViewEntry) -> ViewSchema {
    match (&view.columns[..], &view.column_types[..]) {
        ([], _) => ViewSchema::Nothing,
        (_, []) => ViewSchema::Names,
        _ => ViewSchema::NamesAndTypes,
    }
}

struct CreateView {
    name: TableName,
    view: ViewEntry,
    if_exists: IfExists,
}

impl Command for CreateView {
    fn details(&self) -> String {
        self.name.to_string()
    }

    fn execute<'f>(&'f self, session: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            let Self { name, view, if_exists } = self;
            let replaces = *if_exists == IfExists::Replace;
            if session.catalog(&name.catalog)?.register_view(name, view.clone(), replaces).await?
                || *if_exists == IfExists::Keep
            {
                return Ok(None);
            }
            Err(Error::request("TABLE_OR_VIEW_ALREADY_EXISTS", format!("The name {name} is taken.")))
        })
    }
}

struct CreateTemporaryView {
    name: String,
    view: TemporaryView,
    if_exists: IfExists,
}

impl Command for CreateTemporaryView {
    fn details(&self) -> String {
        self.name.clone()
    }

    fn execute<'f>(&'f self, session: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            let Self { name, view, if_exists } = self;
            session.update(|settings| match (if_exists, settings.views.contains_key(name)) {
                (IfExists::Keep, true) => Ok(None),
                (IfExists::Fail, true) => {
                    Err(Error::request("TEMP_TABLE_OR_VIEW_ALREADY_EXISTS", format!("The name {name} is taken.")))
                }
                _ => {
                    settings.views.insert(name.clone(), view.clone());
                    Ok(None)
                }
            })
        })
    }
}

/// Binds the query of a new view, and gives what is stored of it. `names` are any that its columns are given.
pub async fn over_query(
    session: &Session,
    create: &inlet_plan::CreateView,
    names: &[String],
    sql: &str,
    own_name: &str,
) -> Result<ViewEntry> {
    check_properties(create.properties.iter().map(|(key, _)| key))?;
    check_no_credential(&create.properties)?;
    let query = parse_query(sql)?;
    let (relation, uses_temporary) =
        session.bind(|binder| Ok((binder.new_view(&query, own_name.to_owned())?, binder.uses_temporary))).await?;
    if uses_temporary && !create.temporary {
        return Err(Error::request(
            "INVALID_TEMP_OBJ_REFERENCE",
            "A stored view cannot use a temporary view, a temporary function or a variable.",
        ));
    }
    let in_query: Vec<_> = relation.shown().map(|column| column.name.clone()).collect();
    if !names.is_empty() && names.len() != in_query.len() {
        return Err(Error::request(
            "CREATE_VIEW_COLUMN_ARITY_MISMATCH",
            format!("The query gives {} columns, but {} names are given.", in_query.len(), names.len()),
        ));
    }
    let follows_query = create.schema == ViewSchema::Nothing && names.is_empty();
    let typed = relation.shown().filter(|_| create.schema == ViewSchema::NamesAndTypes);
    let column_types = typed.map(|column| sql_type_name(&column.value.data_type, quote_name)).collect();
    let names = if names.is_empty() { in_query.clone() } else { names.to_vec() };
    check_unique(names.iter().map(String::as_str))?;
    let current = session.settings.current.clone();
    Ok(ViewEntry {
        sql: sql.to_owned(),
        catalog: current.catalog,
        schema: current.schema,
        columns: if follows_query { Vec::new() } else { names.into_iter().zip(in_query).collect() },
        column_types,
        column_comments: create
            .column_comments
            .iter()
            .map(|(name, text)| (name.to_lowercase(), text.clone()))
            .collect(),
        properties: create.properties.iter().cloned().collect(),
        comment: create.comment.clone(),
        pipeline: None,
        time_zone: Some(session.settings.zone_name().to_owned()),
    })
}

/// The rows, with the temporary views that they read as those are now. So a view can be replaced by one made from it.
fn with_temporary_views(session: &Session, rows: &Arc<Relation>, depth: usize) -> Result<Arc<Relation>> {
    if depth > session.settings.max_depth() {
        return Err(too_deep(session.settings.max_depth()));
    }
    let mut captured: Vec<Cte> = Vec::new();
    for name in rows.tables_read() {
        let [own_name] = &name.0[..] else { continue };
        let own_name = own_name.to_lowercase();
        let is_new = captured.iter().all(|known| known.alias.name != own_name);
        let Some(view) = session.settings.temporary_view(&name).filter(|_| is_new) else { continue };
        let mut alias = TableAlias { name: own_name, columns: Vec::new(), position: None };
        let query = match view {
            TemporaryView::Frame(view) => Arc::clone(&view.rows),
            TemporaryView::Query(view) => {
                alias.columns = view.columns.iter().map(|(own, _)| own.clone()).collect();
                with_temporary_views(session, &Arc::new(parse_query(&view.sql)?), depth + 1)?
            }
            TemporaryView::Files { format, path, options, columns } => {
                let declared = DataType::Struct(columns.clone().into());
                let schema = (!columns.is_empty()).then(|| sql_type_name(&declared, quote_name));
                Arc::new(Relation::Load(Load {
                    format: format.clone(),
                    paths: vec![path.clone()],
                    options: options.clone(),
                    schema,
                }))
            }
        };
        captured.push(Cte { alias, query, max_levels: None });
    }
    Ok(if captured.is_empty() { Arc::clone(rows) } else { Arc::new(Relation::With(captured, Arc::clone(rows))) })
}

/// The options and the path are checked now. The files are listed again, and their columns settled, for each use.
async fn over_files(session: &Session, columns: &[Column], format: &str, mut options: Pairs) -> Result<TemporaryView> {
    let path = take_option(&mut options, "path")
        .ok_or_else(|| Error::request("INVALID_OPTION_VALUE", "A view over files needs the option `path`."))?;
    let field = |column: &Column| match column.filling {
        Some(_) => Err(Error::unsupported("DEFAULT or GENERATED in a view")),
        None => Ok(Field::new(&column.name, data_type(&column.data_type), true)),
    };
    let columns = columns.iter().map(field).collect::<Result<Vec<_>>>()?;
    check_unique(columns.iter().map(|column| column.name().as_str()))?;
    if session.table_format(format).is_some() {
        Resolver(session).source_at(format, &path, &options, columns.clone()).await?;
    } else {
        let declared = columns.iter().map(|column| column.name().clone()).collect();
        let files = Files {
            selection: Selection::parse(&path)?,
            access: Access::default(),
            format: Some(FileFormat::named(format)?),
            entry: EntryPoint::Reader,
            options: &options,
            declared,
        };
        let source = session.files(files).await?;
        if !source.exists() {
            return Err(source.not_found());
        }
    }
    Ok(TemporaryView::Files { format: format.to_owned(), path, options, columns })
}
