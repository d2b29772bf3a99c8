//! `CREATE TABLE`.

mod definition;
mod place;

use datafusion::logical_expr::LogicalPlan;
use futures::FutureExt;
use inlet_catalog::Relation;
use inlet_error::{Error, Result};
use inlet_functions::CastMode;
use inlet_ingest::Chain;
use inlet_sql::{CreateTable, IfExists, Name};
use inlet_table::{Change, Commit, Definition, Removal, Table, Written};
use serde_json::json;

use self::definition::check_same;
pub(crate) use self::definition::{check_definition, check_no_credential, check_properties, column, declared, settle};
pub(crate) use self::place::{Fill, Place};
use super::assign::{Assignment, Prepared, check_unique, widened};
use super::write::{self, Rows, WriteOptions, reads_table, versions_read};
use crate::bind::{Attribute, Binder};
use crate::effect::{Effect, Input};
use crate::open::{NOT_INITIALIZED, registered_definition};
use crate::rows;
use crate::session::Session;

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
    let place = Place::find(session, &create.name, create.format.as_deref(), create.location.as_deref()).await?;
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

/// If a write could not be planned because its table has no log yet, the plan that creates one and has the write
/// planned again.
pub(crate) async fn or_initialize(session: &Session, name: &Name, planned: Result<LogicalPlan>) -> Result<LogicalPlan> {
    let error = match planned {
        Err(error) if error.class() == NOT_INITIALIZED => error,
        planned => return planned,
    };
    let place = Place::find(session, name, None, None).await?;
    let name = session.table_name(name)?;
    let session = session.clone();
    let (Some(Relation::Table(entry)), None) = (session.relation(&name).await?, place.existing(&session).await?) else {
        return Err(error);
    };
    let definition = registered_definition(&entry)?;
    let commit = Commit::new("CREATE TABLE", session.settings.user_metadata(&entry.format));
    Effect::command(format!("CREATE TABLE {name}"), async move {
        let nothing = Written::default();
        place
            .create(
                &session,
                &definition,
                Box::new(|transaction| write::commit(&session, transaction, &nothing, &commit).boxed()),
            )
            .await?;
        Err(name.taken_meanwhile())
    })
}

/// The record of loaded files starts over, unless the new rows come from the table itself. It is then that of the
/// newest version that they come from.
async fn pointers_after_replacing(table: &dyn Table, rows: Option<&Prepared>) -> Result<Vec<(String, i64)>> {
    let mut source = None;
    if let Some(Prepared { plan, .. }) = rows {
        if reads_table(plan, table)? {
            return Ok(Vec::new());
        } else if let Some((version, _)) = versions_read(plan, table)?.into_iter().max() {
            source = Some(table.at(Some(version)).await?);
        }
    }
    let mut pointers = Vec::new();
    for chain in Chain::all(table).await? {
        let pointer = match &source {
            Some(earlier) => chain.pointer_at(earlier.as_ref()).await?,
            None => 0,
        };
        pointers.push((chain.pointer_name(), pointer));
    }
    Ok(pointers)
}

impl Creation<'_> {
    pub async fn plan(self, session: &Session) -> Result<LogicalPlan> {
        let description = format!("CREATE TABLE {}", self.place);
        let place = self.place.clone();
        let session = session.clone();
        let existing = match self.if_exists {
            IfExists::Keep if place.is_taken() => return Effect::command(description, async { Ok(()) }),
            IfExists::Fail if place.is_taken() => {
                return Err(Error::request(
                    "TABLE_OR_VIEW_ALREADY_EXISTS",
                    format!("The table {place} already exists."),
                ));
            }
            _ => place.existing(&session).await?,
        };
        match (self.if_exists, existing.clone()) {
            (IfExists::Replace, Some(existing)) if self.options.is_repeat(existing.as_ref()).await? => {
                return Effect::command(description, async { Ok(()) });
            }
            (IfExists::Replace, Some(existing)) if crate::flows::Mark::of(existing.definition()).is_some() => {
                let message = format!(
                    "{place} is a streaming table or materialized view. Drop it first, or choose another name."
                );
                return Err(Error::request("EXPECT_TABLE_NOT_VIEW", message));
            }
            (IfExists::Replace, _) | (_, None) => {}
            (_, Some(existing)) if self.rows.is_none() => {
                check_same(&self.definition, existing.as_ref())?;
                return Effect::command(description, async move { place.take_on(&session, existing.as_ref()).await });
            }
            (_, Some(existing)) => return Err(place::not_empty(existing.folder())),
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
            ("isManaged", place.is_managed().to_string()),
            ("partitionBy", json!(definition.partition_names()).to_string()),
        ]);
        commit.parameters.extend(definition.comment.clone().map(|comment| ("description", comment)));
        let replacement = match existing {
            Some(existing) => {
                commit.removal = Removal::Everything;
                commit.pointers.extend(pointers_after_replacing(existing.as_ref(), prepared.as_ref()).await?);
                Some((existing.begin(&Change::Replace(definition.clone())).await?, existing))
            }
            None => place.format.outline(&definition).map(|_| None)?,
        };
        let (plan, rules) = prepared.map(|prepared| (prepared.plan, prepared.rules)).unzip();
        Effect::plan(description, rows::schema([]), plan, async move |input: Option<Input>| {
            let fill: Fill<'_, ()> = Box::new(|transaction| {
                Box::pin(async {
                    let written = write::store(transaction.layout(), rules, input).await?;
                    write::commit(&session, transaction, &written, &commit).await
                })
            });
            match replacement {
                Some((transaction, existing)) => {
                    fill(transaction).await?;
                    place.take_on(&session, existing.as_ref()).await?;
                }
                None => place.create(&session, &definition, fill).await?,
            }
            Ok(None)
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
        let definition = settle(binder, session, definition)?;
        let values = relation.shown().map(|column| Some(column.value.clone())).collect();
        let prepared = binder.prepare(Assignment::new(&definition, relation.plan, values, CastMode::Store))?;
        Ok((definition, Some(prepared)))
    }
}
