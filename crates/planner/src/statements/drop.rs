//! `DROP`.

use datafusion::logical_expr::LogicalPlan;
use inlet_catalog::Relation;
use inlet_error::{Error, Result};
use inlet_sql::{DropObject, ObjectKind};

use crate::effect::Effect;
use crate::session::Session;

pub(super) async fn plan(session: &Session, object: &DropObject) -> Result<LogicalPlan> {
    let DropObject { kind, name, if_exists, cascade } = object.clone();
    let session = session.clone();
    let description = format!("DROP {kind:?} {name}");
    let absent = move |was_there: bool, error: Error| if was_there || if_exists { Ok(()) } else { Err(error) };
    if matches!(kind, ObjectKind::Catalog | ObjectKind::Schema) {
        let namespace = session.namespace(kind, &name)?;
        return Effect::command(description, async move {
            absent(
                session.catalog(namespace.catalog())?.drop_namespace(&namespace, cascade).await?,
                namespace.not_found(),
            )
        });
    } else if session.table_path(&name)?.is_some() {
        return Err(Error::unsupported("DROP of a table given by path, which has no name to lose,"));
    }
    let full_name = session.table_name(&name)?;
    if kind == ObjectKind::Volume {
        let missing = Error::request("VOLUME_NOT_FOUND", format!("There is no volume {full_name}."));
        return Effect::command(description, async move {
            absent(session.catalog(&full_name.catalog)?.drop_volume(&full_name).await?, missing)
        });
    } else if session.settings.temporary_view(&name).is_some() {
        return Effect::command(description, async move {
            session.update(|settings| {
                settings.views.remove(&full_name.folded().table);
                Ok(())
            })
        });
    }
    match (session.relation(&full_name).await?, kind) {
        (Some(Relation::Table(_)), ObjectKind::View) => {
            Err(Error::request("WRONG_COMMAND_FOR_OBJECT_TYPE", format!("{full_name} is a table. Use DROP TABLE.")))
        }
        (Some(Relation::View(_)), ObjectKind::Table) => {
            Err(Error::request("WRONG_COMMAND_FOR_OBJECT_TYPE", format!("{full_name} is a view. Use DROP VIEW.")))
        }
        (None, _) => {
            absent(false, session.not_found(&full_name).await)?;
            Effect::command(description, async { Ok(()) })
        }
        (Some(_), _) => Effect::command(description, async move {
            if session.catalog(&full_name.catalog)?.drop_relation(&full_name).await? {
                Ok(())
            } else {
                absent(false, session.not_found(&full_name).await)
            }
        }),
    }
}
