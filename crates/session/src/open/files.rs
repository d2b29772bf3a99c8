//! Lists the files that a statement reads.

use inlet_error::{Error, Result};
use inlet_files::{EntryPoint, FileFormat, FileSource, ReadRequest};
use inlet_storage::{Access, Selection};

use crate::{Intent, Session};

/// Which files to list, and how to read them.
pub struct Files<'a> {
    /// The folder, glob or names.
    pub selection: Selection,
    /// Any credentials that the statement brings.
    pub access: Access,
    /// The files' format, unless their names are to tell it.
    pub format: Option<FileFormat>,
    /// Whose defaults the options have.
    pub entry: EntryPoint,
    /// The reader options.
    pub options: &'a [(String, String)],
    /// The names of any declared columns.
    pub declared: Vec<String>,
}

impl Session {
    /// Checks the options, and lists the files.
    pub async fn files(&self, files: Files<'_>) -> Result<FileSource> {
        let Files { selection, access, format, entry, options, declared } = files;
        let base = selection.base().clone();
        let options = &self.settings.with_reader_defaults(options);
        let store = self.store(&base, access.clone(), Intent::Read).await?;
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
            let access = if folder.root() == base.root() { access } else { Access::default() };
            let store = self.store(&folder, access, Intent::Write).await?;
            source.map_options(|options| options.with_bad_records_store(Some(store)));
        }
        Ok(source)
    }
}
