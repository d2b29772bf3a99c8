//! `CREATE TABLE`.

mod definition;

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use inlet_catalog::{Relation, TableEntry, TableName};
use inlet_error::{Error, Result};
use inlet_functions::CastMode;
use inlet_ingest::cleared_pointer;
use inlet_sql::{CreateTable, IfExists, Name};
use inlet_storage::{Access, Location, Store};
use inlet_table::{Change, Definition, Removal, Table, TableFormat, conflict};
use serde_json::json;

use self::definition::{check_same, declared, settle};
use super::assign::{Assignment, Prepared, check_unique, widened};
use super::write::{self, Rows, WriteOptions, reads_table};
use crate::bind::{Attribute, Binder};
use crate::effect::{Effect, Input};
use crate::rows;
use crate::session::Session;

/// Where a new table goes, and what is there.
#[derive(Clone)]
pub(crate) struct Place {
    format: Arc<dyn TableFormat>,
    store: Store,
    folder: Location,
    /// The name that the table has, or is to be given.
    name: Option<TableName>,
    is_managed: bool,
    is_registered: bool,
    existing: Option<Arc<dyn Table>>,
}

/// A table to create or replace.
pub(crate) struct Creation<'a> {
    pub place: Place,
    pub if_exists: IfExists,
    /// It has no columns if they are to be those of the rows.
    pub definition: Definition,
    pub rows: Option<Rows<'a>>,
    pub options: WriteOptions,
}

pub(super) async fn plan(session: &Session, create: &CreateTable) -> Result<LogicalPlan> {
    let place = Place::find(
        session,
        &create.name,
        session.chosen_format(create.format.as_deref())?,
        create.location.as_deref(),
    )
    .await?;
    let query = create.query.as_ref().map(|query| |binder: &mut Binder<'_>| binder.query(query));
    let rows = query.as_ref().map(|query| query as Rows<'_>);
    Creation {
        place,
        if_exists: create.if_exists,
        definition: declared(create)?,
        rows,
        options: WriteOptions::default(),
    }
    .plan(session)
    .await
}

impl Session {
    pub fn chosen_format(&self, name: Option<&str>) -> Result<&Arc<dyn TableFormat>> {
        let format = name.map_or(self.services.formats.first(), |name| self.table_format(name));
        format.ok_or_else(|| Error::unsupported(format!("A table USING {}", name.unwrap_or("any format"))))
    }
}

impl Place {
    pub async fn find(
        session: &Session,
        name: &Name,
        format: &Arc<dyn TableFormat>,
        location: Option<&str>,
    ) -> Result<Self> {
        let given = location.map(Location::parse).transpose()?;
        let (name, own_folder, is_registered, is_managed) = match session.table_path(name)? {
            Some((_, folder)) => (None, Some(folder), false, false),
            None => {
                let name = session.table_name(name)?;
                session.require(&name.namespace()).await?;
                match session.catalog().relation(&name).await? {
                    Some(Relation::View(_)) => {
                        return Err(Error::request(
                            "TABLE_OR_VIEW_ALREADY_EXISTS",
                            format!("{name} is the name of a view."),
                        ));
                    }
                    Some(Relation::Table(entry)) => {
                        (Some(name), Some(Location::parse(&entry.location)?), true, entry.managed)
                    }
                    None if given.is_some() => (Some(name), None, false, false),
                    None => (
                        Some(name.clone()),
                        Some(Location::parse(&session.catalog().managed_location(&name)?)?),
                        false,
                        true,
                    ),
                }
            }
        };
        let folder = match (own_folder, given) {
            (Some(own), Some(given)) if own != given => {
                return Err(Error::request(
                    "DELTA_TABLE_LOCATION_MISMATCH",
                    format!("The table is at {own}, not at {given}."),
                ));
            }
            (own, given) => own.or(given).ok_or_else(|| Error::internal("a table without a place"))?,
        };
        let store = session.store(&folder, Access::default()).await?;
        let existing = if is_managed && !is_registered { None } else { format.open(&store, &folder, None).await? };
        Ok(Self { format: Arc::clone(format), store, folder, name, is_managed, is_registered, existing })
    }

    /// Whether the name, or else the path, already stands for a table.
    pub fn is_taken(&self) -> bool {
        self.is_registered || (self.name.is_none() && self.existing.is_some())
    }

    /// Gives the table its name, unless it needs none.
    async fn register(&self, session: &Session) -> Result<()> {
        let Some(name) = self.name.as_ref().filter(|_| !self.is_registered) else { return Ok(()) };
        let entry = TableEntry {
            format: self.format.name().to_owned(),
            location: self.folder.to_string(),
            managed: self.is_managed,
        };
        if session.catalog().register_table(name, entry).await? {
            Ok(())
        } else {
            Err(conflict(&self.folder, "took the name of"))
        }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.name.as_ref().map_or_else(|| self.folder.to_string(), ToString::to_string).fmt(f)
    }
}

impl Creation<'_> {
    pub async fn plan(self, session: &Session) -> Result<LogicalPlan> {
        let (description, place, session) =
            (format!("CREATE TABLE {}", self.place), self.place.clone(), session.clone());
        match (self.if_exists, &place.existing) {
            (IfExists::Keep, _) if place.is_taken() => return Effect::command(description, async { Ok(()) }),
            (IfExists::Fail, _) if place.is_taken() => {
                return Err(Error::request(
                    "TABLE_OR_VIEW_ALREADY_EXISTS",
                    format!("The table {place} already exists."),
                ));
            }
            (IfExists::Replace, Some(existing)) if self.options.is_repeat(existing.as_ref()).await? => {
                return Effect::command(description, async { Ok(()) });
            }
            (IfExists::Replace, Some(_)) => {}
            (_, Some(existing)) if self.rows.is_none() => {
                check_same(&self.definition, existing.as_ref())?;
                return Effect::command(description, async move { place.register(&session).await });
            }
            _ if place.store.is_empty(&place.folder).await? => {}
            (_, None) if place.format.open(&place.store, &place.folder, None).await?.is_some() => {
                return Err(conflict(&place.folder, "created"));
            }
            _ => {
                return Err(Error::request(
                    "DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION",
                    format!("{} is not empty, so no new table can go there.", place.folder),
                ));
            }
        }

        let (definition, prepared) = session.bind(|binder| self.bind(binder, &session)).await?;
        let operation = match (self.if_exists == IfExists::Replace, prepared.is_some()) {
            (false, false) => "CREATE TABLE",
            (false, true) => "CREATE TABLE AS SELECT",
            (true, false) => "CREATE OR REPLACE TABLE",
            (true, true) => "CREATE OR REPLACE TABLE AS SELECT",
        };
        let mut commit = self.options.commit(&session, place.format.name(), operation);
        commit.parameters.extend([
            ("isManaged", place.is_managed.to_string()),
            ("partitionBy", json!(definition.partitioned_by).to_string()),
        ]);
        commit.parameters.extend(definition.comment.clone().map(|comment| ("description", comment)));
        let transaction = match &place.existing {
            Some(existing) => {
                prepared.as_ref().map(|prepared| reads_table(&prepared.plan, existing.as_ref())).transpose()?;
                commit.removal = Removal::Everything;
                commit.pointers.push(cleared_pointer());
                existing.begin(&Change::Replace(definition))?
            }
            None => place.format.create(&place.store, &place.folder, &definition)?,
        };
        let (plan, rules) = prepared.map(|prepared| (prepared.plan, prepared.rules)).unzip();
        Effect::plan(description, rows::schema([]), plan, async move |input: Option<Input>| {
            let stored = async {
                let written = write::store(transaction.layout(), rules, input).await?;
                write::commit(&session, transaction, &written, &commit).await
            };
            let is_ours_alone = place.is_managed && !place.is_registered;
            if let Err(error) = stored.await {
                return Err(abandon(&place, is_ours_alone, error).await);
            }
            match place.register(&session).await {
                // After any other failure the name may have been given after all.
                Err(error) => {
                    Err(abandon(&place, is_ours_alone && error.kind() != inlet_error::Kind::Environment, error).await)
                }
                Ok(()) => Ok(None),
            }
        })
    }

    fn bind(&self, binder: &mut Binder<'_>, session: &Session) -> Result<(Definition, Option<Prepared>)> {
        let Some(relation) = self.rows.map(|rows| rows(binder)).transpose()? else {
            return Ok((settle(binder, session, self.definition.clone())?, None));
        };
        let mut definition = self.definition.clone();
        if definition.columns.is_empty() {
            check_unique(relation.shown().map(|column| column.name.as_str()))?;
            definition = widened(&definition, relation.shown().map(Attribute::field));
        } else if definition.columns.len() != relation.shown().count() {
            return Err(Error::request(
                "INSERT_COLUMN_ARITY_MISMATCH",
                "The query must give a value for each declared column.",
            ));
        }
        let (definition, values) =
            (settle(binder, session, definition)?, relation.shown().map(|column| Some(column.value.clone())).collect());
        let prepared = binder.prepare(Assignment {
            definition: &definition,
            input: relation.plan,
            values,
            mode: CastMode::Store,
            source_file: None,
        })?;
        Ok((definition, Some(prepared)))
    }
}

/// Deletes the folder of a managed table that never got its name. One that stays is only garbage.
async fn abandon(place: &Place, is_ours_alone: bool, error: Error) -> Error {
    if is_ours_alone {
        let _ = place.store.delete_folder(&place.folder).await;
    }
    error
}
