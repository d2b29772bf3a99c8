//! `CREATE VIEW`. A view keeps its text, and is bound anew for each use.

use arrow::datatypes::Field;
use datafusion::logical_expr::LogicalPlan;
use inlet_catalog::ViewEntry;
use inlet_error::{Error, Result};
use inlet_files::{EntryPoint, FileFormat};
use inlet_functions::data_type;
use inlet_sql::{Column, CreateView, IfExists, Pairs, ViewBody, parse_query};
use inlet_storage::{Access, Selection};

use super::assign::check_unique;
use crate::bind::take_option;
use crate::effect::Effect;
use crate::open::Files;
use crate::session::Session;
use crate::settings::TemporaryView;

pub(super) async fn create(session: &Session, create: &CreateView) -> Result<LogicalPlan> {
    let if_exists = create.if_exists;
    let name = session.table_name(&create.name)?;
    let name = if create.temporary { name.folded() } else { name };
    let own_name = if create.temporary { name.table.clone() } else { name.to_string() };
    let description = format!("CREATE VIEW {own_name}");
    let view = match &create.body {
        ViewBody::Files { columns, format, options } => over_files(session, columns, format, options.clone()).await?,
        ViewBody::Query { columns, sql } => {
            TemporaryView::Query(over_query(session, create, columns, sql, &own_name).await?)
        }
    };
    let taken = move |class| {
        if if_exists == IfExists::Keep {
            Ok(())
        } else {
            Err(Error::request(class, format!("The name {own_name} is taken.")))
        }
    };
    let session = session.clone();
    match view {
        TemporaryView::Query(view) if !create.temporary => Effect::command(description, async move {
            let is_stored =
                session.catalog(&name.catalog)?.register_view(&name, view, if_exists == IfExists::Replace).await?;
            if is_stored { Ok(()) } else { taken("TABLE_OR_VIEW_ALREADY_EXISTS") }
        }),
        view => Effect::command(description, async move {
            session.update(|settings| {
                match if_exists != IfExists::Replace && settings.views.contains_key(&name.table) {
                    true => taken("TEMP_TABLE_OR_VIEW_ALREADY_EXISTS"),
                    false => {
                        settings.views.insert(name.table, view);
                        Ok(())
                    }
                }
            })
        }),
    }
}

pub(crate) async fn over_query(
    session: &Session,
    create: &CreateView,
    names: &[String],
    sql: &str,
    own_name: &str,
) -> Result<ViewEntry> {
    let query = parse_query(sql)?;
    let (relation, uses_temporary) =
        session.bind(|binder| Ok((binder.new_view(&query, own_name.to_owned())?, binder.uses_temporary))).await?;
    if uses_temporary && !create.temporary {
        return Err(Error::request(
            "INVALID_TEMP_OBJ_REFERENCE",
            "A stored view cannot use a temporary view or a variable.",
        ));
    }
    let in_query: Vec<_> = relation.shown().map(|column| column.name.clone()).collect();
    if !names.is_empty() && names.len() != in_query.len() {
        return Err(Error::request(
            "CREATE_VIEW_COLUMN_ARITY_MISMATCH",
            format!("The query gives {} columns, but {} names are given.", in_query.len(), names.len()),
        ));
    }
    let names = if names.is_empty() { in_query.clone() } else { names.to_vec() };
    check_unique(names.iter().map(String::as_str))?;
    let home = session.settings.home.clone();
    Ok(ViewEntry {
        sql: sql.to_owned(),
        catalog: home.catalog,
        schema: home.schema,
        columns: names.into_iter().zip(in_query).collect(),
        comment: create.comment.clone(),
        pipeline: None,
        time_zone: Some(session.settings.zone_name().to_owned()),
    })
}

/// The options and the path are checked now. The files are listed again, and their columns settled, for each use.
async fn over_files(session: &Session, columns: &[Column], format: &str, mut options: Pairs) -> Result<TemporaryView> {
    let path = take_option(&mut options, "path")
        .ok_or_else(|| Error::request("INVALID_OPTION_VALUE", "A view over files needs the option `path`."))?;
    let field = |column: &Column| match column.filling {
        Some(_) => Err(Error::unsupported("DEFAULT or GENERATED in a view")),
        None => Ok(Field::new(&column.name, data_type(&column.data_type)?, true)),
    };
    let columns = columns.iter().map(field).collect::<Result<Vec<_>>>()?;
    check_unique(columns.iter().map(|column| column.name().as_str()))?;
    if session.table_format(format).is_some() {
        session.source_at(format, &path, &options, columns.clone()).await?;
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
