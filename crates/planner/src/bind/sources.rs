//! Looks up what a query names: views, tables and files.

use std::sync::{Arc, PoisonError};

use arrow::datatypes::Field;
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use inlet_catalog::{Relation, ViewEntry};
use inlet_error::{Error, Result};
use inlet_files::{Columns, EntryPoint, FileFormat, FileTable, Hint};
use inlet_functions::{data_type, declared_fields};
use inlet_sql::{DESCRIBE_DETAIL, DESCRIBE_HISTORY, Name, Pairs, parse_hints};
use inlet_storage::{Access, Selection};
use inlet_table::Table;

use crate::flows::{Checkpoint, EVENTS_FOLDER, Mark};
use crate::information_schema;
use crate::open::{Files, Intent};
use crate::session::{Home, Session, StandIn};
use crate::settings::TemporaryView;
use crate::statements::{detail, history, load_history, streamed_files};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AsOf {
    Version(u64),
    /// In microseconds since 1970.
    Instant(i64),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Request {
    Named {
        name: Name,
        home: Home,
        sees_temporary: bool,
        options: Pairs,
        as_of: Option<AsOf>,
    },
    ReadFiles {
        path: String,
        options: Pairs,
    },
    Description {
        table: Name,
        home: Home,
        what: Description,
    },
    /// The path is that of a Delta table, a checkpoint or a pipeline's storage.
    DescriptionAt {
        path: String,
        what: Description,
    },
    /// Looking it up fails. A flow answers it with what is new.
    Stream(Stream),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Stream {
    Files { path: String, options: Pairs },
    Table { name: Name, home: Home, skips_changes: bool },
}

/// What a name stands for.
pub(crate) enum Resolved {
    /// A table, and the name that qualifies its columns.
    Table(Arc<dyn Table>, Vec<String>),
    /// Files, by their format and path.
    Path(String, String),
    Other(Source),
}

/// What a table function tells about a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Description {
    History,
    Detail,
    Loads,
    StreamedFiles,
    Events,
}

impl Description {
    pub fn of_function(name: &str) -> Option<Self> {
        Some(match name {
            DESCRIBE_HISTORY => Self::History,
            DESCRIBE_DETAIL => Self::Detail,
            "load_history" => Self::Loads,
            "cloud_files_state" => Self::StreamedFiles,
            "event_log" => Self::Events,
            _ => return None,
        })
    }
}

impl AsOf {
    pub async fn of(self, latest: &dyn Table) -> Result<Arc<dyn Table>> {
        let micros = match self {
            Self::Version(version) => return latest.at(Some(version)).await,
            Self::Instant(micros) => micros,
        };
        let timeline = latest.timeline().await?;
        let refuse = |class, side: &str| {
            Error::request(
                class,
                format!("That time is {side} commit of {} that is on record. Use VERSION AS OF.", latest.folder()),
            )
        };
        match timeline.iter().find(|(time, _)| *time <= micros) {
            _ if timeline.first().is_some_and(|(last, _)| *last < micros) => {
                Err(refuse("DELTA_TIMESTAMP_GREATER_THAN_COMMIT", "after the last"))
            }
            Some((_, version)) => latest.at(Some(*version)).await,
            None => Err(refuse("DELTA_TIMESTAMP_EARLIER_THAN_COMMIT_RETENTION", "before the first")),
        }
    }
}

#[derive(Clone)]
pub(crate) enum Source {
    /// It has hidden columns.
    Files {
        table: Box<FileTable>,
        qualifier: Vec<String>,
    },
    Other {
        table: Arc<dyn TableProvider>,
        qualifier: Vec<String>,
    },
    View {
        view: ViewEntry,
        qualifier: Vec<String>,
        is_temporary: bool,
    },
}

/// Removes an option, in any letter case.
pub(crate) fn take_option(options: &mut Pairs, name: &str) -> Option<String> {
    options.extract_if(.., |(key, _)| key.eq_ignore_ascii_case(name)).last().map(|(_, value)| value)
}

/// Removes the options `schema` and `schemaHints`.
pub(crate) fn declared_columns(options: &mut Pairs) -> Result<(Vec<Field>, Vec<Hint>)> {
    let columns =
        take_option(options, "schema").map(|schema| declared_fields(&schema)).transpose()?.unwrap_or_default();
    let hints = take_option(options, "schemaHints").map(|hints| parse_hints(&hints)).transpose()?.unwrap_or_default();
    if !hints.is_empty() && !columns.is_empty() {
        return Err(Error::request(
            "INVALID_OPTION_VALUE",
            "`schemaHints` corrects an inferred schema, so it cannot go with `schema`.",
        ));
    }
    let hints = hints
        .into_iter()
        .map(|(path, sql)| Ok(Hint { path: path.0, data_type: data_type(&sql)? }))
        .collect::<Result<_>>()?;
    Ok((columns, hints))
}

impl Session {
    pub(super) async fn look_up(&self, request: &Request) -> Result<Source> {
        match request {
            Request::Named { name, home, sees_temporary, options, as_of } => {
                self.named(name, home, *sees_temporary, options, *as_of).await
            }
            Request::ReadFiles { path, options } => self.read_files(path, options.clone()).await,
            Request::Description { table, home, what } => {
                let name = match self.table_path(table)? {
                    Some(_) => table.clone(),
                    None => {
                        self.table_name_in(home, table).map(|name| Name(vec![name.catalog, name.schema, name.table]))?
                    }
                };
                self.description(&name, *what, None).await
            }
            Request::DescriptionAt { path, what: Description::Events } => self.event_log(path).await,
            Request::DescriptionAt { path, what: what @ Description::StreamedFiles } => {
                let checkpoint = Checkpoint::read(self, path).await?;
                self.description(&Name(checkpoint.table), *what, Some(&checkpoint.id)).await
            }
            Request::DescriptionAt { path, what } => {
                self.description(&self.path_name(Some("delta"), path)?, *what, None).await
            }
            Request::Stream(_) => {
                Err(Error::request("STREAM_NOT_ALLOWED", "STREAM can be read only by a streaming table or a flow."))
            }
        }
    }

    async fn description(&self, name: &Name, what: Description, stream: Option<&str>) -> Result<Source> {
        let table = self.table(name).await?;
        let rows = match what {
            Description::History => history(&table).await?,
            Description::Detail => detail(&table).await?,
            Description::Loads => load_history(self, &table).await?,
            Description::StreamedFiles => streamed_files(self, &table, stream).await?,
            Description::Events => {
                let storage = Mark::of(table.table.definition()).and_then(|mark| mark.storage);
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
        home: &Home,
        sees_temporary: bool,
        options: &Pairs,
        as_of: Option<AsOf>,
    ) -> Result<Source> {
        match self.resolve(name, home, sees_temporary).await? {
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

    /// Whether anything that was looked up depends on the working directory.
    pub fn has_used_relative_path(&self) -> bool {
        let is_relative = |path: &str| !path.starts_with('/') && !path.contains(":/");
        let moves_to_relative =
            |(key, path): &(String, String)| key.to_lowercase().ends_with("movedestination") && is_relative(path);
        let sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        sources.iter().any(|(request, _)| match request {
            Request::ReadFiles { path, options } | Request::Stream(Stream::Files { path, options }) => {
                is_relative(path) || options.iter().any(moves_to_relative)
            }
            Request::Named { name, .. } | Request::Stream(Stream::Table { name, .. }) => {
                matches!(&name.0[..], [_, path] if path.contains(['/', '.']) && is_relative(path))
            }
            Request::Description { .. } | Request::DescriptionAt { .. } => false,
        })
    }

    /// A temporary view comes first, then the host's own tables, then the catalog's, and last a format and path.
    pub async fn resolve(&self, name: &Name, home: &Home, sees_temporary: bool) -> Result<Resolved> {
        let short =
            if let ([only], true) = (&name.0[..], sees_temporary) { vec![only.to_lowercase()] } else { Vec::new() };
        match short.first().and_then(|only| self.settings.views.get(only)) {
            Some(TemporaryView::Query(view)) => {
                return Ok(Resolved::Other(Source::View { view: view.clone(), qualifier: short, is_temporary: true }));
            }
            Some(TemporaryView::Files { format, path, options, columns }) => {
                return Ok(Resolved::Other(
                    self.source_at(format, path, options, columns.clone()).await?.qualified(short),
                ));
            }
            None => {}
        }
        let full_name = self.table_name_in(home, name)?;
        let qualifier: Vec<_> = full_name.parts().map(str::to_owned).into();
        let stand_in = self.stand_ins.as_ref().and_then(|stand_ins| {
            let stand_ins = stand_ins.lock().unwrap_or_else(PoisonError::into_inner);
            stand_ins.get(&short).or(stand_ins.get(&full_name.folded().parts().map(str::to_owned)[..])).cloned()
        });
        match stand_in {
            Some(StandIn::Source(source)) => return Ok(Resolved::Other(source)),
            Some(StandIn::Path(path)) => return Ok(Resolved::Table(self.table(&path).await?.table, qualifier)),
            None => {}
        }
        if let Some(table) = information_schema::find(self, &full_name.folded()).await? {
            return Ok(Resolved::Other(Source::Other { table, qualifier }));
        } else if let Some(table) = self.host_table(name).await? {
            return Ok(Resolved::Other(Source::Other { table, qualifier: name.0.clone() }));
        }
        let is_path = matches!(&name.0[..], [_, path] if path.contains(['/', '.']));
        Ok(match (if is_path { None } else { self.relation(&full_name).await? }, &name.0[..]) {
            (Some(Relation::View(view)), _) => {
                self.check_reads_own_server(&full_name, &view)?;
                Resolved::Other(Source::View { view, qualifier, is_temporary: false })
            }
            (Some(Relation::Table(entry)), _) => Resolved::Table(
                self.table_of(&full_name, entry, Access::default(), Intent::Read).await?.table,
                qualifier,
            ),
            (None, [format, path]) if self.table_format(format).is_some() => {
                Resolved::Table(self.table_at(format, path, Access::default(), Intent::Read).await?, Vec::new())
            }
            (None, [format, path]) if is_path || FileFormat::named(format).is_ok() => {
                Resolved::Path(format.clone(), path.clone())
            }
            (None, _) => return Err(self.not_found(&full_name).await),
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
            if let Ok(schema) = self.state.schema_for_ref(reference.clone())
                && let Some(table) = schema.table(reference.table()).await?
            {
                return Ok(Some(table));
            }
        }
        Ok(None)
    }

    async fn table_source(&self, latest: Arc<dyn Table>, options: &Pairs, mut as_of: Option<AsOf>) -> Result<Source> {
        let mut options = options.clone();
        if let Some(version) = take_option(&mut options, "versionAsOf") {
            as_of = Some(AsOf::Version(
                version
                    .parse()
                    .map_err(|_| Error::request("INVALID_OPTION_VALUE", "`versionAsOf` must be a version number."))?,
            ));
        }
        if let Some((key, _)) = options.first() {
            return Err(Error::unsupported(format!("The option `{key}` for reading a table")));
        }
        let table = if let Some(as_of) = as_of { as_of.of(latest.as_ref()).await? } else { latest };
        Ok(Source::Files { table: Box::new(table.provider(self.environment())?), qualifier: Vec::new() })
    }

    /// The files or table at a path. `columns` is the declared schema, if any.
    pub async fn source_at(&self, format: &str, path: &str, options: &Pairs, columns: Vec<Field>) -> Result<Source> {
        match self.table_format(format) {
            Some(_) if !columns.is_empty() => Err(Error::unsupported("A declared schema for a table")),
            Some(_) => {
                self.table_source(self.table_at(format, path, Access::default(), Intent::Read).await?, options, None)
                    .await
            }
            None => {
                self.file_source(
                    path,
                    Some(FileFormat::named(format)?),
                    EntryPoint::Reader,
                    options,
                    columns,
                    Vec::new(),
                )
                .await
            }
        }
    }

    async fn read_files(&self, path: &str, mut options: Pairs) -> Result<Source> {
        let format = take_option(&mut options, "format").map(|format| FileFormat::named(&format)).transpose()?;
        let (columns, hints) = declared_columns(&mut options)?;
        self.file_source(
            path,
            format,
            EntryPoint::ReadFiles { inferring: columns.is_empty() },
            &options,
            columns,
            hints,
        )
        .await
    }

    async fn file_source(
        &self,
        path: &str,
        format: Option<FileFormat>,
        entry: EntryPoint,
        options: &Pairs,
        columns: Vec<Field>,
        hints: Vec<Hint>,
    ) -> Result<Source> {
        let declared = columns.iter().map(|column| column.name().clone()).collect();
        let source = self
            .files(Files {
                selection: Selection::parse_from(&self.settings.folder, path)?,
                access: Access::default(),
                format,
                entry,
                options,
                declared,
            })
            .await?;
        let table = source
            .table(if columns.is_empty() { Columns::Inferred(hints) } else { Columns::Declared(columns) })
            .await?;
        Ok(Source::Files { table: Box::new(table), qualifier: Vec::new() })
    }
}

impl Source {
    fn qualified(mut self, name: Vec<String>) -> Self {
        let (Self::Files { qualifier, .. } | Self::Other { qualifier, .. } | Self::View { qualifier, .. }) = &mut self;
        *qualifier = name;
        self
    }
}
