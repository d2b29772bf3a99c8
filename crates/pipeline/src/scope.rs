//! What names mean at one place in a pipeline's files, and the definitions that are made there.

use std::sync::Arc;

use inlet_binder::{BindExt, Resolver, take_option};
use inlet_catalog::{Namespace, NamespaceEntry, Relation, TableName, ViewEntry};
use inlet_commands::over_query;
use inlet_error::{Condition, Error, Result};
use inlet_files::{FileTable, StoredColumn};
use inlet_plan::{CreateDataset, CreateView, Name, ObjectKind, Pairs, Statement, Substitution, ViewBody};
use inlet_session::{CurrentSchema, DatasetInfo, FrameView, Intent, OverlayEntry, Permission, Session, Source};
use inlet_sql::{Piece, parse_name};
use inlet_storage::{Access, Location, Store};
use inlet_streams::Target;

/// A pipeline's settings, catalog and schema. Its clones change apart, but all see its temporary and private datasets.
#[derive(Clone)]
pub(crate) struct Scope {
    pub session: Session,
    pipeline: String,
    storage: Location,
}

fn parts(name: &TableName) -> Vec<String> {
    name.parts().map(str::to_owned).into()
}

impl Scope {
    /// That of the session, for the pipeline of this name and storage.
    pub fn new(mut session: Session, pipeline: &str, storage: Location) -> Self {
        session.overlay = Some(Arc::default());
        Self { session, pipeline: pipeline.to_owned(), storage }
    }

    /// The pipeline's name.
    pub fn pipeline(&self) -> &str {
        &self.pipeline
    }

    /// Parses a statement. Settings are parameters too.
    pub fn parse(&self, piece: Piece<'_>) -> Result<Statement> {
        self.session.parse(piece)
    }

    /// Does what `SET` does.
    pub fn set(&mut self, key: &str, value: Substitution) -> Result<()> {
        self.session
            .settings_mut()
            .set(key, value)?
            .into_iter()
            .for_each(|notice| self.session.observer.notice(notice));
        Ok(())
    }

    /// Does what `USE` does, though the namespace need not exist yet.
    pub fn enter(&mut self, kind: ObjectKind, name: &Name) -> Result<()> {
        self.session.settings_mut().current = self.session.namespace(kind, name)?.into();
        Ok(())
    }

    /// The full name that a name means.
    pub fn table_name(&self, name: &Name) -> Result<TableName> {
        self.session.table_name(name)
    }

    /// Fails unless a name that is none of the pipeline's can be read.
    pub async fn check_readable(&self, name: &Name) -> Result<()> {
        Resolver(&self.session).resolve(name, &self.session.settings.current, true).await.map(drop)
    }

    fn overlay(&self, name: Vec<String>, entry: OverlayEntry) {
        self.session.overlay.iter().for_each(|overlay| overlay.insert(&name, entry.clone()));
    }

    /// A streaming table or materialized view. A private one is kept in the pipeline's storage.
    pub fn dataset(&self, create: &CreateDataset) -> Result<Target> {
        let info = DatasetInfo {
            pipeline: Some(self.pipeline.clone()),
            storage: Some(self.storage.to_string()),
            ..DatasetInfo::new(create)
        };
        let name = self.table_name(&create.table.name)?;
        inlet_commands::announce(&self.session, create.table.remarks.iter().map(|(remark, _)| remark));
        let mut target = Target::declare(&self.session, create, info)?;
        target.name = Name(parts(&name));
        if create.is_private {
            let escaped = |byte: u8| {
                if byte.is_ascii_alphanumeric() || b"._".contains(&byte) {
                    char::from(byte).to_string()
                } else {
                    format!("-{byte:02x}")
                }
            };
            let folder =
                self.storage.join(&format!("private/{}", name.to_string().bytes().map(escaped).collect::<String>()))?;
            target.name = self.session.path_name(
                create.table.format.as_deref(),
                create.table.location.as_ref().unwrap_or(&folder.to_string()),
            )?;
            self.overlay(parts(&name), OverlayEntry::Path(target.name.clone()));
        }
        Ok(target)
    }

    /// A table outside the pipeline, which its flows only append to.
    pub fn sink(&self, format: &str, mut options: Pairs) -> Result<Target> {
        let format = self.session.known_format(format)?.name();
        let name = match (take_option(&mut options, "tableName"), take_option(&mut options, "path"), options.is_empty())
        {
            (Some(name), None, true) => Name(parts(&self.table_name(&parse_name(&name)?)?)),
            (None, Some(path), true) => self.session.path_name(Some(format), &path)?,
            _ => return Err(Error::request("INVALID_OPTION_VALUE", "A sink takes one option: `tableName` or `path`.")),
        };
        Ok(Target::sink(&self.session, name, Some(format.to_owned())))
    }

    /// Has the pipeline's queries read a view from its text, and gives that text.
    pub fn declare_view<'a>(&self, create: &'a CreateView) -> Result<&'a str> {
        let ViewBody::Query { columns, sql } = &create.body else {
            return Err(Error::unsupported("A view USING a format, rather than over read_files, in a pipeline"));
        };
        if !columns.is_empty() {
            return Err(Error::unsupported("A list of a view's columns in a pipeline"));
        }
        let name = self.table_name(&create.name)?;
        let CurrentSchema { catalog, schema } = self.session.settings.current.clone();
        let view = ViewEntry { sql: sql.clone(), catalog, schema, ..ViewEntry::default() };
        let qualifier = if create.temporary { vec![name.table] } else { parts(&name) };
        self.overlay(
            qualifier.clone(),
            OverlayEntry::Source(Source::View { view: Box::new(view), qualifier, is_temporary: create.temporary }),
        );
        Ok(sql)
    }

    /// Has the pipeline's queries read a DataFrame by a name.
    pub fn declare_frame(&self, name: &Name, rows: &Arc<inlet_plan::Relation>) -> Result<()> {
        let view =
            FrameView { rows: Arc::clone(rows), current: self.session.settings.current.clone(), sees_temporary: true };
        let qualifier = vec![self.table_name(name)?.table];
        self.overlay(qualifier.clone(), OverlayEntry::Source(Source::Frame { view, qualifier }));
        Ok(())
    }

    /// Fails if the pipeline may not store this view, and else gives the one that it stored before.
    pub async fn check_view(&self, create: &CreateView) -> Result<Option<ViewEntry>> {
        let name = self.table_name(&create.name)?;
        self.session.require(&Namespace::Catalog(name.catalog.clone())).await?;
        match self.session.relation(&name).await? {
            Some(Relation::View(view)) if view.pipeline.as_ref() == Some(&self.pipeline) => Ok(Some(view)),
            Some(_) => Err(Error::request(
                "TABLE_OR_VIEW_ALREADY_EXISTS",
                format!("{name} is not a view of this pipeline, and is left as it is."),
            )),
            None => Ok(None),
        }
    }

    /// Stores a view in its catalog, and says whether that changed anything.
    pub async fn publish_view(&self, create: &CreateView, sql: &str) -> Result<bool> {
        let name = self.table_name(&create.name)?;
        let earlier = self.check_view(create).await?;
        // It is read from outside, where the pipeline's own names mean nothing.
        let mut outside = self.session.renewed();
        outside.overlay = None;
        let view = ViewEntry {
            pipeline: Some(self.pipeline.clone()),
            ..over_query(&outside, create, &[], sql, &name.to_string()).await?
        };
        if earlier.as_ref() == Some(&view) {
            return Ok(false);
        }
        self.session.require_permission(Permission::Ddl)?;
        self.create_schema(&Name(parts(&name))).await?;
        self.session.catalog(&name.catalog)?.register_view(&name, view, earlier.is_some()).await
    }

    async fn create_schema(&self, table: &Name) -> Result<()> {
        if self.session.table_path(table)?.is_none() && self.session.require_permission(Permission::Ddl).is_ok() {
            let name = self.table_name(table)?;
            self.session.catalog(&name.catalog)?.create_namespace(&name.namespace(), NamespaceEntry::default()).await?;
        }
        Ok(())
    }

    /// Fails if a target's catalog is missing, or its name is taken by a table that the pipeline did not make.
    pub async fn check_target(&self, target: &Target) -> Result<()> {
        match target.check_name().await {
            Err(error) if error.is(Condition::SchemaNotFound) => Ok(()),
            checked => checked,
        }
    }

    /// Creates a target's schema, unless there is one.
    pub async fn prepare(&self, target: &Target) -> Result<()> {
        self.session.require_permission(Permission::Dml)?;
        self.create_schema(&target.name).await
    }

    /// Binds a target's flows without writing, and has later queries find an empty table of its columns under `name`.
    pub async fn rehearse(&self, target: &mut Target, name: &TableName) -> Result<()> {
        let definition = target.rehearse().await?;
        let columns = definition
            .columns
            .iter()
            .map(|column| (Arc::new(column.field()), StoredColumn::InFiles(Arc::new(column.field()))));
        let table =
            FileTable::of_parquet(Store::local(), columns.collect(), Arc::new(Vec::new()), self.session.environment());
        self.overlay(
            self::parts(name),
            OverlayEntry::Source(Source::Files { table: Box::new(table), qualifier: self::parts(name) }),
        );
        Ok(())
    }

    /// Writes a new file in the pipeline's storage.
    pub async fn store(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        let store = self.session.store(&self.storage, Access::default(), Intent::Write).await?;
        store.create(&self.storage.join(path)?, bytes.into()).await.map(drop)
    }
}
