//! `CREATE CATALOG`, `SCHEMA` and `VOLUME`.

use datafusion::logical_expr::LogicalPlan;
use inlet_catalog::{Namespace, NamespaceEntry, TableName, attribute};
use inlet_error::{Error, Result};
use inlet_plan::{Name, Pairs};
use inlet_session::Session;
use inlet_storage::Location;

use crate::create_table::check_no_credential;
use crate::{Command, CommandNode, Execution, Input};

struct CreateNamespace {
    namespace: Namespace,
    comment: Option<String>,
    attributes: Vec<(String, Option<String>)>,
    if_not_exists: bool,
}

pub(crate) fn create(session: &Session, create: &inlet_plan::CreateNamespace) -> Result<LogicalPlan> {
    let namespace = session.namespace(create.kind, &create.name)?;
    let mut attributes = property_attributes(&create.properties)?;
    if let Some(location) = &create.location {
        attributes.push((attribute::LOCATION.to_owned(), Some(Location::parse(location)?.to_string())));
    }
    let command =
        CreateNamespace { namespace, comment: create.comment.clone(), attributes, if_not_exists: create.if_not_exists };
    CommandNode::plan(session, command, None)
}

/// The attributes that hold the properties of a catalog or schema.
pub(crate) fn property_attributes(properties: &Pairs) -> Result<Vec<(String, Option<String>)>> {
    check_no_credential(properties)?;
    Ok(properties.iter().map(|(key, value)| (format!("{}{key}", attribute::PROPERTY), Some(value.clone()))).collect())
}

impl Command for CreateNamespace {
    fn details(&self) -> String {
        self.namespace.to_string()
    }

    fn execute<'f>(&'f self, session: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            let Self { namespace, comment, attributes, if_not_exists } = self;
            let entry = NamespaceEntry { comment: comment.clone() };
            if session.catalog(namespace.catalog())?.create_namespace_with(namespace, entry, attributes).await?
                || *if_not_exists
            {
                return Ok(None);
            }
            let class = match namespace {
                Namespace::Catalog(_) => "CATALOG_ALREADY_EXISTS",
                Namespace::Schema(..) => "SCHEMA_ALREADY_EXISTS",
            };
            Err(Error::request(class, format!("The {namespace} already exists.")))
        })
    }
}

struct CreateVolume {
    name: TableName,
    location: Option<String>,
    comment: Option<String>,
    if_not_exists: bool,
}

pub(crate) fn create_volume(
    session: &Session,
    name: &Name,
    if_not_exists: bool,
    location: Option<&str>,
    comment: Option<String>,
) -> Result<LogicalPlan> {
    let location = location.map(Location::parse).transpose()?.map(|location| location.to_string());
    CommandNode::plan(session, CreateVolume { name: session.table_name(name)?, location, comment, if_not_exists }, None)
}

impl Command for CreateVolume {
    fn details(&self) -> String {
        self.name.to_string()
    }

    fn execute<'f>(&'f self, session: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            let Self { name, location, comment, if_not_exists } = self;
            if session.catalog(&name.catalog)?.create_volume(name, location.clone(), comment.clone()).await?
                || *if_not_exists
            {
                return Ok(None);
            }
            Err(Error::request("VOLUME_ALREADY_EXISTS", format!("The volume {name} already exists.")))
        })
    }
}
