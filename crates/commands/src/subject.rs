//! What `DESCRIBE` and `SHOW` know of a table or view, whatever its kind.

mod sql;

use inlet_binder::BindExt;
use inlet_catalog::{Relation, Securable, TableEntry, TableName, ViewEntry, attribute};
use inlet_error::Result;
use inlet_plan::{Name, Pairs};
use inlet_session::{NamedTable, Session, TemporaryView, files_definition};
use inlet_table::{Column, Definition};
use inlet_values::type_name;

use crate::create_table::whole_definition;
use crate::informational::{remarks_of, title};

#[derive(Default)]
pub(crate) struct Subject {
    /// What a message calls it.
    pub label: String,
    /// Its name in a catalog.
    pub name: Option<TableName>,
    pub definition: Definition,
    /// Where a table's rows are.
    pub storage: Option<TableEntry>,
    /// The options of a table of plain files.
    pub options: Pairs,
    pub view: Option<ViewEntry>,
    pub owner: Option<String>,
}

/// A column's type as `DESCRIBE` spells it.
pub(crate) fn shown_type(column: &Column) -> String {
    column.bounded_type.clone().unwrap_or_else(|| type_name(&column.data_type))
}

impl Subject {
    pub async fn named(session: &Session, name: &Name) -> Result<Self> {
        let mut subject = match session.files_table(name).await? {
            Some((name, entry)) => Self::of_files(name, entry)?,
            // Whatever is not one of our tables may still be a view, files or a table of the host's.
            None => match session.table(name).await {
                Ok(table) => Self::of_table(table).await?,
                Err(_) => Self::of_view(session, name).await?,
            },
        };
        if let Some(name) = &subject.name {
            let mut attributes = session.catalog(&name.catalog)?.attributes(&Securable::Table(name.clone())).await?;
            subject.owner = attributes.remove(attribute::OWNER);
        }
        Ok(subject)
    }

    fn of_files(name: TableName, mut entry: TableEntry) -> Result<Self> {
        let files = entry.files.take().unwrap_or_default();
        let definition = files_definition(&files)?;
        Ok(Self {
            label: name.to_string(),
            name: Some(name),
            definition,
            storage: Some(entry),
            options: files.options,
            ..Self::default()
        })
    }

    async fn of_table(target: NamedTable) -> Result<Self> {
        let table = target.table.as_ref();
        let is_managed = target.entry.as_ref().is_some_and(|(_, entry)| entry.managed);
        Ok(Self {
            label: target.to_string(),
            definition: whole_definition(table).await?,
            storage: Some(TableEntry::new(table.format(), &table.folder().to_string(), is_managed)),
            name: target.entry.map(|(name, _)| name),
            ..Self::default()
        })
    }

    async fn of_view(session: &Session, name: &Name) -> Result<Self> {
        let rows = session.bind(|binder| binder.named(name)).await?;
        let mut subject = Self { label: name.to_string(), ..Self::default() };
        match session.settings.temporary_view(name) {
            Some(TemporaryView::Query(view)) => subject.view = Some(view.clone()),
            Some(_) => {}
            None => {
                let name = session.table_name(name)?;
                if let Ok(Some(Relation::View(view))) = session.relation(&name).await {
                    subject = Self { label: name.to_string(), name: Some(name), view: Some(view), ..subject };
                }
            }
        }
        let view = subject.view.clone().unwrap_or_default();
        for column in rows.shown() {
            let comment = view.column_comments.get(&column.name.to_lowercase()).cloned();
            subject
                .definition
                .columns
                .push(Column { comment, ..Column::new(&column.name, column.value.data_type.clone()) });
        }
        subject.definition.comment = view.comment;
        subject.definition.properties = view.properties;
        Ok(subject)
    }

    pub fn kind(&self) -> &'static str {
        match &self.storage {
            Some(entry) if entry.managed => "MANAGED",
            Some(_) => "EXTERNAL",
            None => "VIEW",
        }
    }

    /// Its properties, with any that look like secrets hidden.
    pub fn properties(&self) -> impl Iterator<Item = (&str, &str)> {
        self.definition.properties.iter().map(|(key, value)| (key.as_str(), inlet_secret::shown(key, value)))
    }

    /// What there is to say of it beside its columns, under the titles of `DESCRIBE EXTENDED`.
    pub fn facts(&self) -> Pairs {
        let name = self.name.as_ref();
        let storage = self.storage.as_ref();
        let bracketed = |pairs: Vec<String>| format!("[{}]", pairs.join(","));
        let options = self.options.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let facts = [
            ("Catalog", name.map(|name| name.catalog.clone())),
            ("Database", name.map(|name| name.schema.clone())),
            ("Table", name.map(|name| name.table.clone())),
            ("Owner", self.owner.clone()),
            ("Type", Some(self.kind().to_owned())),
            ("Comment", self.definition.comment.clone()),
            ("View Text", self.view.as_ref().map(|view| view.sql.clone())),
            ("Location", storage.map(|entry| entry.location.clone())),
            ("Provider", storage.map(|entry| entry.format.clone())),
            ("Storage Properties", (!self.options.is_empty()).then(|| bracketed(options))),
            (
                "Table Properties",
                Some(bracketed(self.properties().map(|(key, value)| format!("{key}={value}")).collect())),
            ),
        ];
        let remarks = remarks_of(&self.definition.properties).into_iter().map(|(remark, text)| (title(&remark), text));
        facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).chain(remarks).collect()
    }
}
