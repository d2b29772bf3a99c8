//! Where a new table goes, and what is there.

use std::sync::Arc;

use futures::future::BoxFuture;
use inlet_catalog::{Relation, TableEntry, TableName};
use inlet_error::{Error, Kind, Notice, Result};
use inlet_sql::Name;
use inlet_storage::{Access, Location};
use inlet_table::{Change, Definition, Site, Table, TableFormat, Transaction, conflict};

use crate::open::{Intent, NOT_INITIALIZED};
use crate::session::Session;
use crate::settings::DEFAULT_FORMAT;

/// Writes and commits a table's first version.
pub(crate) type Fill<'a, T> = Box<dyn FnOnce(Box<dyn Transaction>) -> BoxFuture<'a, Result<T>> + Send + 'a>;

#[derive(Clone)]
pub(crate) struct Place {
    pub format: Arc<dyn TableFormat>,
    /// The name that the table has, or is to be given.
    name: Option<TableName>,
    /// What the name stands for now.
    registered: Option<TableEntry>,
    /// The folder, unless the catalog is yet to choose it.
    folder: Option<Location>,
    is_taken: bool,
}

impl Place {
    pub async fn find(session: &Session, name: &Name, format: Option<&str>, location: Option<&str>) -> Result<Self> {
        let given = location.map(Location::parse).transpose()?;
        let mut place = match session.table_path(name)? {
            Some((own, folder)) => {
                let site = session
                    .site(&TableEntry::new(own.name(), &folder.to_string(), false), Access::default(), Intent::Write)
                    .await?;
                Self {
                    format: Arc::clone(own),
                    name: None,
                    registered: None,
                    folder: Some(folder),
                    is_taken: own.open(&site).await?.is_some(),
                }
            }
            None => Self::named(session, session.table_name(name)?, format).await?,
        };
        match (place.folder.clone(), given) {
            (Some(own), Some(given)) if own != given => {
                return Err(Error::request(
                    "DELTA_TABLE_LOCATION_MISMATCH",
                    format!("The table is at {own}, not at {given}."),
                ));
            }
            (own, given) => place.folder = own.or(given),
        }
        match format.map(|format| session.known_format(format)).transpose()? {
            Some(wanted) if wanted.name() != place.format.name() => Err(Error::request(
                "TABLE_FORMAT_MISMATCH",
                format!("{place} is in the format {}, not {}.", place.format.name(), wanted.name()),
            )),
            _ => Ok(place),
        }
    }

    async fn named(session: &Session, name: TableName, format: Option<&str>) -> Result<Self> {
        let registered = match session.relation(&name).await? {
            Some(Relation::View(_)) => {
                return Err(Error::request("TABLE_OR_VIEW_ALREADY_EXISTS", format!("{name} is the name of a view.")));
            }
            Some(Relation::Table(entry)) => Some(entry),
            None => session.require(&name.namespace()).await.map(|()| None)?,
        };
        let format = registered
            .as_ref()
            .map(|entry| entry.format.as_str())
            .or(format)
            .or(session.catalog(&name.catalog)?.only_format());
        let format = Arc::clone(
            session.known_format(format.or(session.settings.get_or_default(DEFAULT_FORMAT)).unwrap_or_default())?,
        );
        let folder = registered.as_ref().map(|entry| Location::parse(&entry.location)).transpose()?;
        Ok(Self { format, name: Some(name), is_taken: registered.is_some(), registered, folder })
    }

    /// Whether the name, or else the path, already stands for a table.
    pub fn is_taken(&self) -> bool {
        self.is_taken
    }

    pub fn is_managed(&self) -> bool {
        self.registered.as_ref().map_or(self.folder.is_none(), |entry| entry.managed)
    }

    /// The entry of a table that is already in the folder, if there can be one.
    fn entry(&self, session: &Session) -> Result<Option<TableEntry>> {
        let Some(folder) = self.folder.as_ref().map(ToString::to_string) else { return Ok(None) };
        let format = self.format.name();
        Ok(match (&self.registered, &self.name) {
            (Some(entry), _) => Some(entry.clone()),
            (None, Some(name)) => session.catalog(&name.catalog)?.external_table(format, &folder),
            (None, None) => Some(TableEntry::new(format, &folder, false)),
        })
    }

    /// The table that is there. Any other file is an error.
    pub async fn existing(&self, session: &Session) -> Result<Option<Arc<dyn Table>>> {
        if let (Some(name), Some(entry)) = (&self.name, &self.registered) {
            match session.table_of(name, entry.clone(), Access::default(), Intent::Write).await {
                Err(error) if ["DELTA_TABLE_NOT_FOUND", NOT_INITIALIZED].contains(&error.class()) => {}
                opened => return opened.map(|named| Some(named.table)),
            }
        }
        let Some(entry) = self.entry(session)? else { return Ok(None) };
        let site = session.site(&entry, Access::default(), Intent::Write).await?;
        if site.store.is_empty(&site.folder).await? {
            return Ok(None);
        }
        match self.format.open(&site).await? {
            Some(_) if self.name.is_none() && !self.is_taken => Err(conflict(&site.folder, "created")),
            Some(table) => Ok(Some(table)),
            None => Err(not_empty(&site.folder)),
        }
    }

    /// Gives its name to the table that is there.
    pub async fn take_on(&self, session: &Session, table: &dyn Table) -> Result<()> {
        let Definition { columns, partitioned_by, comment, .. } = table.definition().clone();
        // A table that we could not have made can still be read.
        let outline = self
            .format
            .outline(&Definition { columns, partitioned_by, comment, ..Definition::default() })
            .unwrap_or_default();
        self.register(
            session,
            &self.entry(session)?.ok_or_else(|| Error::internal("a table without a place"))?,
            &outline,
        )
        .await
    }

    /// Makes a new table.
    pub async fn create<T>(&self, session: &Session, definition: &Definition, fill: Fill<'_, T>) -> Result<T> {
        let outline = self.format.outline(definition)?;
        let folder = self.folder.as_ref().map(ToString::to_string);
        let entry = match self.name.as_ref().filter(|_| !self.is_taken) {
            Some(name) => {
                session
                    .catalog(&name.catalog)?
                    .stage_table(name, self.format.name(), folder.as_deref(), &outline)
                    .await?
            }
            None => self.entry(session)?.ok_or_else(|| Error::internal("a table without a place"))?,
        };
        if let Some(name) = self.name.as_ref().filter(|_| !self.is_taken && entry.is_made_empty()) {
            return self.fill_empty(session, name, entry, definition, fill).await;
        }
        let site = session.site(&entry, Access::default(), Intent::Write).await?;
        let created = async {
            let filled = fill(self.format.create(&site, definition)?).await?;
            self.register(session, &entry, &outline).await.map(|()| filled)
        };
        match created.await {
            // After a failure of the surroundings, the name may have been given after all.
            Err(error) if self.folder.is_none() && entry.committer.is_none() && error.kind() != Kind::Environment => {
                Err(abandon(&site, error).await)
            }
            created => created,
        }
    }

    /// Writes the first version of a table that its catalog had to make beforehand. After a failure the table goes
    /// again.
    async fn fill_empty<T>(
        &self,
        session: &Session,
        name: &TableName,
        entry: TableEntry,
        definition: &Definition,
        fill: Fill<'_, T>,
    ) -> Result<T> {
        let filled = async {
            let table = session.table_of(name, entry, Access::default(), Intent::Write).await?.table;
            fill(table.begin(&Change::Replace(definition.clone())).await?).await
        };
        let outcome = filled.await;
        if outcome.is_err() && session.catalog(&name.catalog)?.drop_if_empty(name).await.is_err() {
            let message = format!("The empty table {name} was made, and could not be dropped again.");
            session.observer.notice(Notice::new("UPKEEP_FAILED", message));
        }
        outcome
    }

    async fn register(&self, session: &Session, entry: &TableEntry, outline: &serde_json::Value) -> Result<()> {
        match self.name.as_ref().filter(|_| !self.is_taken && entry.committer.is_none()) {
            Some(name) if !session.catalog(&name.catalog)?.register_table(name, entry, outline).await? => {
                Err(name.taken_meanwhile())
            }
            _ => Ok(()),
        }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.name, &self.folder) {
            (Some(name), _) => name.fmt(f),
            (None, folder) => folder.iter().try_for_each(|folder| folder.fmt(f)),
        }
    }
}

pub(super) fn not_empty(folder: &Location) -> Error {
    Error::request(
        "DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION",
        format!("{folder} is not empty, so no new table can go there."),
    )
}

/// Deletes the folder of a managed table that never got its name. One that stays is only garbage.
async fn abandon(site: &Site, error: Error) -> Error {
    let _ = site.store.delete_folder(&site.folder).await;
    error
}
