//! Opens the stores, tables and files that a statement names.

use std::sync::Arc;

use datafusion::execution::object_store::ObjectStoreUrl;
use inlet_catalog::{Relation, TableEntry, TableName};
use inlet_error::{Error, Result, suggestion};
use inlet_files::{EntryPoint, FileFormat, FileSource, ReadRequest};
use inlet_sql::Name;
use inlet_storage::{Access, Location, Mount, Selection, Store};
use inlet_table::{Table, TableFormat};

use crate::session::Session;

/// A table, and how the statement named it.
#[derive(Clone)]
pub(crate) struct NamedTable {
    pub table: Arc<dyn Table>,
    /// Absent for a table given by path.
    pub entry: Option<(TableName, TableEntry)>,
}

impl std::fmt::Display for NamedTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.entry {
            Some((name, _)) => name.fmt(f),
            None => write!(f, "{}.`{}`", self.table.format(), self.table.folder()),
        }
    }
}

/// Which files to list, and how to read them.
pub(crate) struct Files<'a> {
    pub selection: Selection,
    pub access: Access,
    pub format: Option<FileFormat>,
    pub entry: EntryPoint,
    pub options: &'a [(String, String)],
    pub declared: Vec<String>,
}

impl Session {
    /// A mount comes first, then a volume, then the host's own store, then the cloud.
    pub async fn store(&self, location: &Location, access: Access) -> Result<Store> {
        if let Some(mount) = self.mount_of(location) {
            return Ok(Store::mounted(mount.clone()));
        } else if let Some(parts) = location.volume() {
            let name = self.table_name(&Name(parts.map(str::to_owned).into()))?;
            let missing = || {
                Error::request(
                    "VOLUME_NOT_FOUND",
                    format!("There is no volume {name}. CREATE VOLUME makes one, and a mount can stand in for it."),
                )
            };
            let folder = self.local_folder(&self.catalog().volume(&name).await?.ok_or_else(missing)?.location)?;
            return Ok(Store::mounted(Mount {
                prefix: Location::parse(&format!("dbfs:/Volumes/{}", parts.join("/")))?,
                folder,
            }));
        }
        let registered =
            ObjectStoreUrl::parse(location.root()).and_then(|url| self.state.runtime_env().object_store(url)).ok();
        self.services.stores.open(location, &access.with_settings(self.settings.entries()), registered).await
    }

    fn mount_of(&self, location: &Location) -> Option<&Mount> {
        self.services
            .mounts
            .iter()
            .filter(|mount| mount.resolve(location).is_some())
            .max_by_key(|mount| mount.prefix.key().as_ref().len())
    }

    /// The local folder that a volume's location is, or is mounted at.
    pub fn local_folder(&self, location: &str) -> Result<Location> {
        let location = Location::parse(location)?;
        let folder = self.mount_of(&location).and_then(|mount| mount.resolve(&location)).unwrap_or(location);
        if folder.is_local() {
            Ok(folder)
        } else {
            Err(Error::unsupported(format!("A volume at {folder}, which is neither local nor mounted,")))
        }
    }

    pub fn table_format(&self, name: &str) -> Option<&Arc<dyn TableFormat>> {
        self.services.formats.iter().find(|format| format.name().eq_ignore_ascii_case(name))
    }

    /// The format and folder in a name such as ``delta.`/data/orders` ``.
    pub fn table_path(&self, name: &Name) -> Result<Option<(&Arc<dyn TableFormat>, Location)>> {
        match &name.0[..] {
            [format, path] if path.contains('/') => {
                self.table_format(format).map(|format| Ok((format, Location::parse(path)?))).transpose()
            }
            _ => Ok(None),
        }
    }

    pub async fn table_at(
        &self,
        format: &str,
        folder: &Location,
        access: Access,
        version: Option<u64>,
    ) -> Result<Arc<dyn Table>> {
        let format =
            self.table_format(format).ok_or_else(|| Error::unsupported(format!("The table format {format}")))?;
        let table = format.open(&self.store(folder, access).await?, folder, version).await?;
        table.ok_or_else(|| {
            Error::request("DELTA_TABLE_NOT_FOUND", format!("There is no {} table at {folder}.", format.name()))
        })
    }

    /// The table that a statement writes to or asks about.
    pub async fn table(&self, name: &Name, access: Access) -> Result<NamedTable> {
        if let Some((format, folder)) = self.table_path(name)? {
            return Ok(NamedTable { table: self.table_at(format.name(), &folder, access, None).await?, entry: None });
        }
        let full_name = self.table_name(name)?;
        let is_view = Error::request("EXPECT_TABLE_NOT_VIEW", format!("{name} is a view, and this needs a table."));
        match self.catalog().relation(&full_name).await? {
            _ if name.0.len() == 1 && self.settings.views.contains_key(&full_name.table) => Err(is_view),
            Some(Relation::View(_)) => Err(is_view),
            Some(Relation::Table(entry)) => Ok(NamedTable {
                table: self.table_at(&entry.format, &Location::parse(&entry.location)?, access, None).await?,
                entry: Some((full_name, entry)),
            }),
            None if let [format, path] = &name.0[..]
                && self.table_format(format).is_some() =>
            {
                Ok(NamedTable {
                    table: self.table_at(format, &Location::parse(path)?, access, None).await?,
                    entry: None,
                })
            }
            None => Err(self.not_found(&full_name).await),
        }
    }

    pub async fn not_found(&self, name: &TableName) -> Error {
        let known = self.catalog().list(Some(&name.namespace())).await.unwrap_or_default();
        let nearest = suggestion(&name.table, known.iter().chain(self.settings.views.keys()));
        Error::request("TABLE_OR_VIEW_NOT_FOUND", format!("There is no table or view {name}.{nearest}"))
    }

    pub async fn files(&self, files: Files<'_>) -> Result<FileSource> {
        let Files { selection, access, format, entry, options, declared } = files;
        let (base, options) = (selection.base().clone(), &self.settings.with_reader_defaults(options));
        let store = self.store(&base, access.clone()).await?;
        let request = ReadRequest {
            store: store.clone(),
            selection,
            format,
            entry,
            options,
            zone: self.rules.zone,
            environment: self.environment(),
            declared,
        };
        let mut source = FileSource::open(request).await?;
        // Such a folder also holds the files that the table has removed.
        if source.format() == FileFormat::parquet()
            && source.objects().all(|file| file.location != base)
            && !store.is_empty(&base.join("_delta_log")?).await.unwrap_or(true)
        {
            let class = if entry == EntryPoint::CopyInto {
                "COPY_INTO_SOURCE_FILE_FORMAT_NOT_SUPPORTED"
            } else {
                "DELTA_INVALID_FORMAT"
            };
            return Err(Error::request(
                class,
                format!("{base} is a Delta table, so its files are not its rows. Read it as delta.`{base}`."),
            ));
        }
        if let Some(folder) = source.options().bad_records_path().cloned() {
            if folder.relative_to(&base).is_some_and(|within| !within.starts_with(['_', '.'])) {
                return Err(Error::request(
                    "INVALID_OPTION_VALUE",
                    "`badRecordsPath` is within the source, where its files would be read as data.",
                ));
            }
            let store = if folder.root() == base.root() && self.mount_of(&base).is_none() && base.volume().is_none() {
                store
            } else {
                self.store(&folder, Access::default()).await?
            };
            source.map_options(|options| options.with_bad_records_store(Some(store)));
        }
        Ok(source)
    }
}
