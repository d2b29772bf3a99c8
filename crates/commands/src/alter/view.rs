//! `ALTER VIEW`, and the comments of views.

use datafusion::logical_expr::LogicalPlan;
use inlet_binder::assign::listed;
use inlet_catalog::{Relation, TableName, ViewEntry};
use inlet_error::{Error, Result};
use inlet_plan::{Alteration, ColumnChange, Name};
use inlet_session::{Session, TemporaryView};

use super::registered;
use crate::create_table::{check_no_credential, check_properties};
use crate::subject::Subject;
use crate::view::alter_query;
use crate::{Command, CommandNode, Execution, Input};

/// The view that a name stands for, if it is one with a query.
pub(super) async fn find(session: &Session, name: &Name) -> Result<Option<ViewEntry>> {
    if let Some(TemporaryView::Query(view)) = session.settings.temporary_view(name) {
        return Ok(Some(view.clone()));
    } else if session.table_path(name)?.is_some() {
        return Ok(None);
    }
    Ok(match session.relation(&session.table_name(name)?).await? {
        Some(Relation::View(view)) => Some(view),
        _ => None,
    })
}

pub(super) async fn alter(
    session: &Session,
    name: &Name,
    mut view: ViewEntry,
    change: &Alteration,
) -> Result<LogicalPlan> {
    let needs_table = || Error::request("EXPECT_TABLE_NOT_VIEW", format!("{name} is a view, and this needs a table."));
    match change {
        Alteration::Query(sql) => return alter_query(session, name, view, sql).await,
        Alteration::Comment(comment) => view.comment.clone_from(comment),
        Alteration::SetProperties(pairs) => {
            check_properties(pairs.iter().map(|(key, _)| key))?;
            check_no_credential(pairs)?;
            view.properties.extend(pairs.iter().cloned());
            view.comment = view.properties.remove("comment").or(view.comment);
        }
        Alteration::UnsetProperties(keys) => view.properties.retain(|key, _| !keys.contains(key)),
        Alteration::Columns(changes)
            if let [(Name(path), ColumnChange::Comment(comment))] = &changes[..]
                && let [column] = &path[..] =>
        {
            listed(std::slice::from_ref(column), &Subject::named(session, name).await?.definition)?;
            view.column_comments.remove(&column.to_lowercase());
            view.column_comments.extend(comment.clone().map(|comment| (column.to_lowercase(), comment)));
        }
        _ => return Err(needs_table()),
    }
    CommandNode::plan(session, AlterView { name: registered(session, name).await?.0, view }, None)
}

struct AlterView {
    name: TableName,
    view: ViewEntry,
}

impl Command for AlterView {
    fn details(&self) -> String {
        self.name.to_string()
    }

    fn execute<'f>(&'f self, session: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            session.catalog(&self.name.catalog)?.register_view(&self.name, self.view.clone(), true).await.map(|_| None)
        })
    }
}
