//! `DROP`.

use datafusion::logical_expr::LogicalPlan;
use inlet_catalog::{DroppedTable, Namespace, Relation, TableName};
use inlet_error::{Error, Result};
use inlet_plan::ObjectKind;
use inlet_session::{Session, temporary_name};

use crate::dropped::{purge, purge_expired, was_in};
use crate::{Command, CommandNode, Execution, Input, NoOp};

struct DropObject {
    object: Object,
    if_exists: bool,
    /// Whether the tables go for good, with any that were dropped under the same names before.
    purges: bool,
}

enum Object {
    Namespace { namespace: Namespace, cascade: bool },
    Volume(TableName),
    TemporaryView(String),
    Relation(TableName),
}

pub(crate) async fn plan(session: &Session, drop: &inlet_plan::DropObject) -> Result<LogicalPlan> {
    let inlet_plan::DropObject { kind, ref name, if_exists, cascade, purges } = *drop;
    let object = match kind {
        ObjectKind::Catalog | ObjectKind::Schema => {
            Object::Namespace { namespace: session.namespace(kind, name)?, cascade }
        }
        _ if session.table_path(name)?.is_some() => {
            return Err(Error::unsupported("DROP of a table given by path, which has no name to lose,"));
        }
        ObjectKind::Volume => Object::Volume(session.table_name(name)?),
        _ if let Some(own) = temporary_name(name).filter(|own| session.settings.views.contains_key(own)) => {
            Object::TemporaryView(own)
        }
        ObjectKind::Table | ObjectKind::View => {
            let name = session.table_name(name)?;
            let wrong_kind =
                |advice| Err(Error::request("WRONG_COMMAND_FOR_OBJECT_TYPE", format!("{name} is {advice}.")));
            match (session.relation(&name).await?, kind) {
                (Some(Relation::Table(_)), ObjectKind::View) => return wrong_kind("a table. Use DROP TABLE"),
                (Some(Relation::View(_)), ObjectKind::Table) => return wrong_kind("a view. Use DROP VIEW"),
                (Some(_), _) => Object::Relation(name),
                (None, _) if purges => Object::Relation(name),
                (None, _) if if_exists => {
                    return CommandNode::plan(session, NoOp { reason: format!("there is no {name}") }, None);
                }
                (None, _) => return Err(session.not_found(&name).await),
            }
        }
    };
    CommandNode::plan(session, DropObject { object, if_exists, purges }, None)
}

impl Command for DropObject {
    fn details(&self) -> String {
        match &self.object {
            Object::Namespace { namespace, cascade } => format!("{namespace}, cascade={cascade}"),
            Object::Volume(name) => format!("volume {name}"),
            Object::TemporaryView(name) => format!("temporary view {name}"),
            Object::Relation(name) => name.to_string(),
        }
    }

    fn execute<'f>(&'f self, session: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            let was_there = self.object.remove(session).await?;
            if self.purge(session).await? || was_there || self.if_exists {
                return Ok(None);
            }
            Err(match &self.object {
                Object::Namespace { namespace, .. } => namespace.not_found(),
                Object::Volume(name) => Error::request("VOLUME_NOT_FOUND", format!("There is no volume {name}.")),
                Object::TemporaryView(name) => session.not_found(&session.table_name(&name.as_str().into())?).await,
                Object::Relation(name) => session.not_found(name).await,
            })
        })
    }
}

impl DropObject {
    /// Purges the tables that are due, and says whether the statement asked for any.
    async fn purge(&self, session: &Session) -> Result<bool> {
        let catalog = match &self.object {
            Object::Namespace { namespace, .. } => namespace.catalog(),
            Object::Relation(name) => &name.catalog,
            Object::Volume(_) | Object::TemporaryView(_) => return Ok(false),
        };
        let is_named = |table: &DroppedTable| match &self.object {
            Object::Namespace { namespace, .. } => was_in(table, namespace),
            other => matches!(other, Object::Relation(name) if *name == table.name),
        };
        let has_purged = self.purges && purge(session, catalog, is_named).await?;
        purge_expired(session, catalog).await;
        Ok(has_purged)
    }
}

impl Object {
    /// False if it was not there.
    async fn remove(&self, session: &Session) -> Result<bool> {
        match self {
            Self::Namespace { namespace, cascade } => {
                session.catalog(namespace.catalog())?.drop_namespace(namespace, *cascade).await
            }
            Self::Volume(name) => session.catalog(&name.catalog)?.drop_volume(name).await,
            Self::TemporaryView(name) => session.update(|settings| Ok(settings.views.remove(name).is_some())),
            Self::Relation(name) => session.catalog(&name.catalog)?.drop_relation(name).await,
        }
    }
}
