//! Looks up what a query names: views, tables and files.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use inlet_catalog::{Relation, ViewEntry};
use inlet_error::{Error, Result};
use inlet_files::{Columns, EntryPoint, FileFormat, FileTable, Hint};
use inlet_functions::{data_type, declared_fields};
use inlet_sql::{Name, Pairs, parse_hints};
use inlet_storage::{Access, Location, Selection};

use crate::open::Files;
use crate::session::{Home, Session};
use crate::settings::TemporaryView;
use crate::statements::{detail, history};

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
    /// `DESCRIBE HISTORY` or `DESCRIBE DETAIL`.
    Description {
        table: Name,
        home: Home,
        is_history: bool,
    },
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

impl Session {
    pub(super) async fn look_up(&self, request: &Request) -> Result<Source> {
        match request {
            Request::Named { name, home, sees_temporary, options, as_of } => {
                self.named(name, home, *sees_temporary, options, *as_of).await
            }
            Request::ReadFiles { path, options } => self.read_files(path, options.clone()).await,
            Request::Description { table, home, is_history } => {
                let name = match self.table_path(table)? {
                    Some(_) => table.clone(),
                    None => home.table_name(table).map(|name| Name(vec![name.catalog, name.schema, name.table]))?,
                };
                let table = self.table(&name, Access::default()).await?;
                let rows = if *is_history { history(&table).await? } else { detail(&table).await? };
                Ok(Source::Other { table: crate::rows::table(rows)?, qualifier: Vec::new() })
            }
        }
    }

    /// A temporary view comes first, then the host's own tables, then the catalog's, and last a format and path.
    async fn named(
        &self,
        name: &Name,
        home: &Home,
        sees_temporary: bool,
        options: &Pairs,
        as_of: Option<AsOf>,
    ) -> Result<Source> {
        let plain = |source: Source| {
            if options.is_empty() && as_of.is_none() {
                Ok(source)
            } else {
                Err(Error::unsupported(format!("WITH or AS OF on {name}")))
            }
        };
        if let ([only], true) = (&name.0[..], sees_temporary)
            && let Some(view) = self.settings.views.get(&only.to_lowercase())
        {
            let qualifier = vec![only.to_lowercase()];
            return plain(match view {
                TemporaryView::Query(view) => Source::View { view: view.clone(), qualifier, is_temporary: true },
                TemporaryView::Files { format, path, options, columns } => {
                    self.source_at(format, path, options, columns.clone()).await?.qualified(qualifier)
                }
            });
        }
        if let Some(table) = self.host_table(name).await? {
            return plain(Source::Other { table, qualifier: name.0.clone() });
        }
        let full_name = home.table_name(name)?;
        let qualifier = vec![full_name.catalog.clone(), full_name.schema.clone(), full_name.table.clone()];
        let is_path = matches!(&name.0[..], [_, path] if path.contains(['/', '.']));
        match (if is_path { None } else { self.catalog().relation(&full_name).await? }, &name.0[..]) {
            (Some(Relation::View(view)), _) => plain(Source::View { view, qualifier, is_temporary: false }),
            (Some(Relation::Table(entry)), _) => {
                Ok(self.table_source(&entry.format, &entry.location, options, as_of).await?.qualified(qualifier))
            }
            (None, [format, path]) if self.table_format(format).is_some() => {
                self.table_source(format, path, options, as_of).await
            }
            (None, [format, path]) if is_path || FileFormat::named(format).is_ok() => match as_of {
                Some(_) => Err(Error::unsupported("AS OF on files")),
                None => self.source_at(format, path, options, Vec::new()).await,
            },
            (None, _) => Err(self.not_found(&full_name).await),
        }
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

    async fn table_source(&self, format: &str, path: &str, options: &Pairs, mut as_of: Option<AsOf>) -> Result<Source> {
        let (mut options, folder) = (options.clone(), Location::parse(path)?);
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
        let version = match as_of {
            None => None,
            Some(AsOf::Version(version)) => Some(version),
            Some(AsOf::Instant(micros)) => {
                let history = self.table_at(format, &folder, Access::default(), None).await?.history(0).await?;
                let refuse = |class, side: &str| {
                    Error::request(
                        class,
                        format!("That time is {side} commit of {folder} that is on record. Use VERSION AS OF."),
                    )
                };
                if history.first().is_some_and(|latest| latest.timestamp < micros) {
                    return Err(refuse("DELTA_TIMESTAMP_GREATER_THAN_COMMIT", "after the last"));
                }
                Some(
                    history
                        .iter()
                        .find(|entry| entry.timestamp <= micros)
                        .ok_or_else(|| refuse("DELTA_TIMESTAMP_EARLIER_THAN_COMMIT_RETENTION", "before the first"))?
                        .version,
                )
            }
        };
        let table = self.table_at(format, &folder, Access::default(), version).await?;
        Ok(Source::Files { table: Box::new(table.provider(self.environment())?), qualifier: Vec::new() })
    }

    /// The files or table at a path. `columns` is the declared schema, if any.
    pub async fn source_at(&self, format: &str, path: &str, options: &Pairs, columns: Vec<Field>) -> Result<Source> {
        match self.table_format(format) {
            Some(_) if !columns.is_empty() => Err(Error::unsupported("A declared schema for a table")),
            Some(_) => self.table_source(format, path, options, None).await,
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
        let columns =
            take_option(&mut options, "schema").map(|schema| declared_fields(&schema)).transpose()?.unwrap_or_default();
        let hints =
            take_option(&mut options, "schemaHints").map(|hints| parse_hints(&hints)).transpose()?.unwrap_or_default();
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
                selection: Selection::parse(path)?,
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
