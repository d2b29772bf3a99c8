//! `DROP`.

use datafusion::logical_expr::LogicalPlan;
use inlet_catalog::{Namespace, Relation, TableName};
use inlet_error::{Error, Result};
use inlet_plan::ObjectKind;
use inlet_session::{Intent, Session, temporary_name};
use inlet_storage::{Access, Location};

use crate::{Command, CommandNode, Execution, Input, NoOp};

struct DropObject {
    object: Object,
    if_exists: bool,
}

enum Object {
    Namespace {
        namespace: Namespace,
        cascade: bool,
    },
    Volume(TableName),
    TemporaryView(String),
    /// With its folder, if that is left for us to delete.
    Relation(TableName, Option<String>),
}

pub(crate) async fn plan(session: &Session, drop: &inlet_plan::DropObject) -> Result<LogicalPlan> {
    let inlet_plan::DropObject { kind, ref name, if_exists, cascade } = *drop;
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
                (Some(Relation::Table(entry)), _) if entry.is_deleted_by_caller => {
                    Object::Relation(name, Some(entry.location))
                }
                (Some(_), _) => Object::Relation(name, None),
                (None, _) if if_exists => {
                    return CommandNode::plan(session, NoOp { reason: format!("there is no {name}") }, None);
                }
                (None, _) => return Err(session.not_found(&name).await),
            }
        }
    };
    CommandNode::plan(session, DropObject { object, if_exists }, None)
}

impl Command for DropObject {
    fn details(&self) -> String {
        match &self.object {
            Object::Namespace { namespace, cascade } => format!("{namespace}, cascade={cascade}"),
            Object::Volume(name) => format!("volume {name}"),
            Object::TemporaryView(name) => format!("temporary view {name}"),
            Object::Relation(name, _) => name.to_string(),
        }
    }

    fn execute<'f>(&'f self, session: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            if self.object.remove(session).await? || self.if_exists {
                return Ok(None);
            }
            Err(match &self.object {
                Object::Namespace { namespace, .. } => namespace.not_found(),
                Object::Volume(name) => Error::request("VOLUME_NOT_FOUND", format!("There is no volume {name}.")),
                Object::TemporaryView(name) => session.not_found(&session.table_name(&name.as_str().into())?).await,
                Object::Relation(name, _) => session.not_found(name).await,
            })
        })
    }
}

impl Object {
    /// False if it was not there.
    async fn remove(&self, session: &Session) -> Result<bool> {
        match self {
            Self::Namespace { namespace, cascade } => {
                let catalog = session.catalog(namespace.catalog())?;
                let folders = catalog.folders_left_by(namespace).await?;
                let was_there = catalog.drop_namespace(namespace, *cascade).await?;
                delete_folders(session, &folders).await.map(|()| was_there)
            }
            Self::Volume(name) => session.catalog(&name.catalog)?.drop_volume(name).await,
            Self::TemporaryView(name) => session.update(|settings| Ok(settings.views.remove(name).is_some())),
            Self::Relation(name, folder) => {
                let was_there = session.catalog(&name.catalog)?.drop_relation(name).await?;
                delete_folders(session, folder.as_slice()).await.map(|()| was_there)
            }
        }
    }
}

pub(crate) async fn delete_folders(session: &Session, folders: &[String]) -> Result<()> {
    for folder in folders {
        let folder = Location::parse(folder)?;
        session.store(&folder, Access::default(), Intent::Write).await?.delete_folder(&folder).await?;
    }
    Ok(())
}
