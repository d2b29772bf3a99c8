//! `CREATE CATALOG`, `SCHEMA` and `VOLUME`.

use datafusion::logical_expr::LogicalPlan;
use inlet_catalog::{Namespace, NamespaceEntry};
use inlet_error::{Error, Result};
use inlet_sql::{CreateNamespace, Name};
use inlet_storage::Location;

use crate::effect::Effect;
use crate::session::Session;

pub(super) fn create(session: &Session, create: &CreateNamespace) -> Result<LogicalPlan> {
    let namespace = session.namespace(create.kind, &create.name)?;
    let session = session.clone();
    let create = create.clone();
    Effect::command(format!("CREATE {namespace}"), async move {
        let is_new = session
            .catalog(namespace.catalog())?
            .create_namespace(&namespace, NamespaceEntry { comment: create.comment })
            .await?;
        let class =
            if matches!(namespace, Namespace::Catalog(_)) { "CATALOG_ALREADY_EXISTS" } else { "SCHEMA_ALREADY_EXISTS" };
        if is_new || create.if_not_exists {
            Ok(())
        } else {
            Err(Error::request(class, format!("The {namespace} already exists.")))
        }
    })
}

pub(super) fn create_volume(
    session: &Session,
    name: &Name,
    if_not_exists: bool,
    location: Option<&str>,
    comment: Option<String>,
) -> Result<LogicalPlan> {
    let location = location.map(Location::parse).transpose()?;
    let name = session.table_name(name)?;
    let session = session.clone();
    Effect::command(format!("CREATE VOLUME {name}"), async move {
        let is_new = session
            .catalog(&name.catalog)?
            .create_volume(&name, location.map(|location| location.to_string()), comment)
            .await?;
        if is_new || if_not_exists {
            Ok(())
        } else {
            Err(Error::request("VOLUME_ALREADY_EXISTS", format!("The volume {name} already exists.")))
        }
    })
}
