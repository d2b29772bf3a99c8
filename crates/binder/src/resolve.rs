//! Looks up what a query names: views, tables and files.

mod describe;
mod files_table;
mod functions;
mod information_schema;
mod loads;
mod paths;
mod versions;

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use futures::future::BoxFuture;
use inlet_catalog::{Relation, TableName};
use inlet_error::{Error, Result};
use inlet_files::{Columns, EntryPoint, FileFormat, FileSource, Hint};
use inlet_functions::{data_type, declared_fields};
use inlet_plan::{Load, Name, Pairs};
use inlet_session::{
    AsOf, Checkpoint, CurrentSchema, DatasetInfo, Description, EVENTS_FOLDER, Files, Intent, OverlayEntry, Request,
    Session, Source, TemporaryView, temporary_name,
};
use inlet_sql::parse_hints;
use inlet_storage::{Access, Selection};
use inlet_table::Table;

use self::describe::{detail, history};
pub use self::files_table::reader_options;
pub use self::functions::no_such_function;
use self::loads::{load_history, streamed_files};
pub use self::versions::{TableOptions, table_as_of};

/// Opens what names and paths stand for. This is all the I/O that binding needs.
#[derive(Clone, Copy)]
pub struct Resolver<'a>(pub &'a Session);

/// What a name stands for.
pub enum Resolved {
    /// A table, and the name that qualifies its columns.
    Table(Arc<dyn Table>, Vec<String>),
    /// Files, by their format and path.
    Path(String, String),
    /// A view, or rows that are no table of ours.
    Other(Source),
}

/// Removes an option, in any letter case.
pub fn take_option(options: &mut Pairs, name: &str) -> Option<String> {
    options.extract_if(.., |(key, _)| key.eq_ignore_ascii_case(name)).last().map(|(_, value)| value)
}

/// Removes the options `schema` and `schemaHints`.
pub fn declared_columns(options: &mut Pairs) -> Result<(Vec<Field>, Vec<Hint>)> {
    let columns =
        take_option(options, "schema").map(|schema| declared_fields(&schema)).transpose()?.unwrap_or_default();
    let hints = take_option(options, "schemaHints").map(|hints| parse_hints(&hints)).transpose()?.unwrap_or_default();
    if !hints.is_empty() && !columns.is_empty() {
        return Err(Error::request(
            "INVALID_OPTION_VALUE",
            "`schemaHints` corrects an inferred schema, so it cannot go with `schema`.",
        ));
    }
    let hints =
        hints.into_iter().map(|(path, declared)| Hint { path: path.0, data_type: data_type(&declared) }).collect();
    Ok((columns, hints))
}

impl Resolver<'_> {
    /// Boxed, since each crate that awaits a bare future compiles all of it again.
    #[inline(never)]
    pub(crate) fn look_up<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<Source>> {
        Box::pin(self.answer(request))
    }

    async fn answer(&self, request: &Request) -> Result<Source> {
        match request {
            Request::Named { name, current, sees_temporary, options, as_of } => {
                self.named(name, current, *sees_temporary, options, as_of.clone()).await
            }
            Request::Load(load) => self.load(load, self.0.lookups.get_earlier(request)).await,
            Request::ReadFiles { path, options } => self.read_files(path, options.clone()).await,
            Request::Description { table, current, what } => {
                let name = match self.0.table_path(table)? {
                    Some(_) => table.clone(),
                    None => Name(parts(&self.0.table_name_in(current, table)?)),
                };
                self.description(&name, *what, None).await
            }
            Request::DescriptionAt { path, what: Description::Events } => self.event_log(path).await,
            Request::DescriptionAt { path, what: what @ Description::StreamedFiles } => {
                let checkpoint = Checkpoint::read(self.0, path).await?;
                self.description(&Name(checkpoint.table), *what, Some(&checkpoint.id)).await
            }
            Request::DescriptionAt { path, what } => {
                self.description(&self.0.path_name(Some("delta"), path)?, *what, None).await
            }
            Request::Function(name) => functions::find(self.0, name).await,
            Request::Stream(_) => {
                Err(Error::request("STREAM_NOT_ALLOWED", "STREAM can be read only by a streaming table or a flow."))
            }
        }
    }

    async fn description(&self, name: &Name, what: Description, stream: Option<&str>) -> Result<Source> {
        let table = self.0.table(name).await?;
        let rows = match what {
            Description::History => history(&table).await?,
            Description::Detail => detail(&table).await?,
            Description::Loads => load_history(self.0, &table).await?,
            Description::StreamedFiles => streamed_files(self.0, &table, stream).await?,
            Description::Events => {
                let storage = DatasetInfo::of(table.table.definition()).and_then(|info| info.storage);
                let unowned = || {
                    Error::request(
                        "EVENT_LOG_UNAVAILABLE",
                        format!("{table} is not of a pipeline. See DESCRIBE HISTORY."),
                    )
                };
                return self.event_log(&storage.ok_or_else(unowned)?).await;
            }
        };
        Ok(Source::Other { table: crate::rows::table(rows)?, qualifier: Vec::new() })
    }

    async fn event_log(&self, storage: &str) -> Result<Source> {
        const COLUMNS: &str = "id STRING, sequence BIGINT, \
            origin STRUCT<pipeline_name: STRING, update_id: STRING, flow_name: STRING>, timestamp TIMESTAMP, message STRING, \
            level STRING, maturity_level STRING, error STRUCT<class: STRING, message: STRING>, details STRING, event_type STRING";
        self.source_at("json", &format!("{storage}/{EVENTS_FOLDER}"), &Vec::new(), declared_fields(COLUMNS)?).await
    }

    async fn named(
        &self,
        name: &Name,
        current: &CurrentSchema,
        sees_temporary: bool,
        options: &Pairs,
        as_of: Option<AsOf>,
    ) -> Result<Source> {
        match self.resolve(name, current, sees_temporary).await? {
            Resolved::Table(table, qualifier) => {
                Ok(self.table_source(table, options, as_of).await?.qualified(qualifier))
            }
            Resolved::Path(format, path) if as_of.is_none() => {
                self.source_at(&format, &path, options, Vec::new()).await
            }
            Resolved::Other(source) if options.is_empty() && as_of.is_none() => Ok(source),
            _ => Err(Error::unsupported(format!("WITH or AS OF on {name}"))),
        }
    }

    /// A temporary view comes first, then the host's own tables, then the catalog's, and last a format and path.
    pub async fn resolve(&self, name: &Name, current: &CurrentSchema, sees_temporary: bool) -> Result<Resolved> {
        if let Some(own) = temporary_name(name).filter(|_| sees_temporary || name.0.len() > 1)
            && let Some(resolved) = self.temporary(own).await?
        {
            return Ok(resolved);
        }
        let full_name = self.0.table_name_in(current, name)?;
        let qualifier = parts(&full_name);
        if let Some(resolved) = self.overlaid(&parts(&full_name.folded()), &qualifier).await? {
            return Ok(resolved);
        }
        if let Some(table) = information_schema::find(self.0, &full_name.folded()).await? {
            return Ok(Resolved::Other(Source::Other { table, qualifier }));
        } else if let Some(table) = self.host_table(name).await? {
            return Ok(Resolved::Other(Source::Other { table, qualifier: name.0.clone() }));
        }
        let is_path = matches!(&name.0[..], [_, path] if path.contains(['/', '.']));
        Ok(match (if is_path { None } else { self.0.relation(&full_name).await? }, &name.0[..]) {
            (Some(Relation::View(view)), _) => {
                self.0.check_reads_own_server(&full_name, &view)?;
                Resolved::Other(Source::View { view: Box::new(view), qualifier, is_temporary: false })
            }
            (Some(Relation::Table(entry)), _) if let Some(files) = entry.files.clone() => {
                Resolved::Other(self.files_table(&entry, &files).await?.qualified(qualifier))
            }
            (Some(Relation::Table(entry)), _) => Resolved::Table(
                self.0.table_of(&full_name, entry, Access::default(), Intent::Read).await?.table,
                qualifier,
            ),
            (None, [format, path]) if self.0.table_format(format).is_some() => {
                Resolved::Table(self.0.table_at(format, path, Access::default(), Intent::Read).await?, Vec::new())
            }
            (None, [format, path]) if is_path || FileFormat::named(format).is_ok() => {
                Resolved::Path(format.clone(), path.clone())
            }
            (None, _) => return Err(self.0.not_found(&full_name).await),
        })
    }

    async fn temporary(&self, name: String) -> Result<Option<Resolved>> {
        let view = self.0.settings.views.get(&name);
        let qualifier: Vec<_> = name.split('.').map(str::to_owned).collect();
        let source = match view {
            Some(TemporaryView::Query(view)) => {
                Source::View { view: Box::new(view.clone()), qualifier, is_temporary: true }
            }
            Some(TemporaryView::Frame(view)) => Source::Frame { view: view.clone(), qualifier },
            Some(TemporaryView::Files { format, path, options, columns }) => {
                self.source_at(format, path, options, columns.clone()).await?.qualified(qualifier)
            }
            None => return self.overlaid(&qualifier, &qualifier).await,
        };
        Ok(Some(Resolved::Other(source)))
    }

    async fn overlaid(&self, name: &[String], qualifier: &[String]) -> Result<Option<Resolved>> {
        Ok(match self.0.overlay.as_ref().and_then(|overlay| overlay.get(name)) {
            Some(OverlayEntry::Source(source)) => Some(Resolved::Other(source)),
            Some(OverlayEntry::Path(path)) => {
                Some(Resolved::Table(self.0.table(&path).await?.table, qualifier.to_vec()))
            }
            None => None,
        })
    }

    async fn host_table(&self, name: &Name) -> Result<Option<Arc<dyn TableProvider>>> {
        for parts in [name.0.clone(), name.0.iter().map(|part| part.to_lowercase()).collect()] {
            let reference = match &parts[..] {
                [table] => TableReference::bare(&**table),
                [schema, table] => TableReference::partial(&**schema, &**table),
                [catalog, schema, table] => TableReference::full(&**catalog, &**schema, &**table),
                _ => break,
            };
            if let Ok(schema) = self.0.state.schema_for_ref(reference.clone())
                && let Some(table) = schema.table(reference.table()).await?
            {
                return Ok(Some(table));
            }
        }
        Ok(None)
    }

    async fn table_source(&self, latest: Arc<dyn Table>, options: &Pairs, as_of: Option<AsOf>) -> Result<Source> {
        let mut options = TableOptions::new(self.0, options);
        let latest = self.0.lookups.pin(latest);
        let rows = if options.flag("readChangeFeed")? {
            if as_of.is_some() {
                return Err(Error::unsupported("AS OF for a change data feed, rather than `endingVersion`,"));
            }
            let (first, last) = options.range_of_changes(latest).await?;
            options.finish("reading a change data feed")?;
            last.change_feed(Some(first), self.0.environment()).await?
        } else {
            let as_of = options.as_of()?.or(as_of);
            options.finish("reading a table")?;
            let table = if let Some(as_of) = as_of { table_as_of(latest.as_ref(), as_of).await? } else { latest };
            table.provider(self.0.environment())?
        };
        Ok(Source::Files { table: Box::new(rows), qualifier: Vec::new() })
    }

    /// The files or table at a path. `columns` is the declared schema, if any.
    pub async fn source_at(&self, format: &str, path: &str, options: &Pairs, columns: Vec<Field>) -> Result<Source> {
        match self.0.table_format(format) {
            Some(_) if !columns.is_empty() => Err(Error::unsupported("A declared schema for a table")),
            Some(_) => {
                self.table_source(self.0.table_at(format, path, Access::default(), Intent::Read).await?, options, None)
                    .await
            }
            None => {
                let files =
                    self.list(path, Some(FileFormat::named(format)?), EntryPoint::Reader, options, &columns).await?;
                with_columns(&files, columns, Vec::new()).await
            }
        }
    }

    /// Files that are just as an earlier operation found them need not have their columns inferred again.
    async fn load(&self, load: &Load, earlier: Option<Source>) -> Result<Source> {
        let Load { format, paths, options, schema } = load;
        let path = &paths::as_one_glob(self.0, paths).await?;
        let columns = schema.as_deref().map(declared_fields).transpose()?.unwrap_or_default();
        let (Some(Source::Files { table, qualifier }), None) = (earlier, self.0.table_format(format)) else {
            return self.source_at(format, path, options, columns).await;
        };
        let files = self.list(path, Some(FileFormat::named(format)?), EntryPoint::Reader, options, &columns).await?;
        if table.files().await?.iter().map(|file| &file.object).eq(files.objects()) {
            return Ok(Source::Files { table, qualifier });
        }
        with_columns(&files, columns, Vec::new()).await
    }

    async fn read_files(&self, path: &str, mut options: Pairs) -> Result<Source> {
        let format = take_option(&mut options, "format").map(|format| FileFormat::named(&format)).transpose()?;
        let (columns, hints) = declared_columns(&mut options)?;
        let entry = EntryPoint::ReadFiles { inferring: columns.is_empty() };
        with_columns(&self.list(path, format, entry, &options, &columns).await?, columns, hints).await
    }

    async fn list(
        &self,
        path: &str,
        format: Option<FileFormat>,
        entry: EntryPoint,
        options: &Pairs,
        columns: &[Field],
    ) -> Result<FileSource> {
        let selection = Selection::parse_from(&self.0.settings.folder, path)?;
        let declared = columns.iter().map(|column| column.name().clone()).collect();
        self.0.files(Files { selection, access: Access::default(), format, entry, options, declared }).await
    }
}

/// With no `declared` columns, they are inferred.
async fn with_columns(files: &FileSource, declared: Vec<Field>, hints: Vec<Hint>) -> Result<Source> {
    let columns = if declared.is_empty() { Columns::Inferred(hints) } else { Columns::Declared(declared) };
    Ok(Source::Files { table: Box::new(files.table(columns).await?), qualifier: Vec::new() })
}

fn parts(name: &TableName) -> Vec<String> {
    name.parts().map(str::to_owned).into()
}
