//! From a path and options to a [`FileTable`].

mod listing;

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, Field, FieldRef};
use futures::TryStreamExt;
use inlet_error::{Condition, Error, Result};
use inlet_storage::{Found, Location, Object, Selection, Store};
use inlet_values::{canonical, same_name};

use self::listing::{LazyListing, detect_format, list};
use crate::infer::{self, Hint};
use crate::input::Input;
use crate::options::Mode;
use crate::plan::Binding;
use crate::table::{Origin, TableColumn};
use crate::{EntryPoint, Environment, FileFormat, FileIndex, FileTable, ReadOptions, partitions};

/// What to read.
pub struct ReadRequest<'a> {
    /// The store that holds the files.
    pub store: Store,
    /// Which files.
    pub selection: Selection,
    /// Their format, or nothing to go by their extensions.
    pub format: Option<FileFormat>,
    /// Whose defaults apply.
    pub entry: EntryPoint,
    /// The reader options.
    pub options: &'a [(String, String)],
    /// The session's time zone.
    pub zone: Option<Tz>,
    /// The session's observer and sizes.
    pub environment: Environment,
    /// The declared schema's column names. If they cover the `k=v` folders, listing can wait for a query's filters.
    pub declared: Vec<String>,
}

/// Where a table's columns come from.
#[derive(Debug, Clone)]
pub enum Columns {
    /// The files, with these corrections.
    Inferred(Vec<Hint>),
    /// The user.
    Declared(Vec<Field>),
    /// The table being loaded, matched by name.
    Target(Vec<Field>),
    /// The table being loaded, matched by position.
    Position(Vec<Field>),
}

/// The files that a path means.
#[derive(Debug, Clone)]
pub struct FileSource {
    pub(crate) store: Store,
    pub(crate) selection: Selection,
    pub(crate) format: FileFormat,
    pub(crate) options: Arc<ReadOptions>,
    pub(crate) environment: Environment,
    files: Vec<Found>,
    /// False if `files` is only a sample, enough to name the `k=v` folders.
    is_complete: bool,
    exists: bool,
}

impl FileSource {
    /// Checks the options and lists the files.
    pub async fn open(request: ReadRequest<'_>) -> Result<Self> {
        let ReadRequest { store, selection, format, entry, options: pairs, zone, environment, declared } = request;
        let parse = |format| ReadOptions::new(format, entry, pairs, zone, environment.observer.as_ref());
        let mut options = parse(format)?;
        format.map(|format| format.0.check(&options)).transpose()?;
        let selection = selection.recursive(options.recursive).with_glob_limit(options.max_glob_alternatives());
        let (listing, is_complete) = list(&store, &selection, &options, &environment, &declared).await?;
        let format = match format {
            Some(format) => format,
            None => {
                let detected = detect_format(&store, &selection, &listing, &environment).await?;
                options = parse(Some(detected))?;
                detected.0.check(&options).map(|()| detected)?
            }
        };
        let exists = listing.exists && !(listing.files.is_empty() && selection.is_glob());
        Ok(Self {
            store,
            selection,
            format,
            options: Arc::new(options),
            environment,
            files: listing.files,
            is_complete,
            exists,
        })
    }

    /// The format.
    pub fn format(&self) -> FileFormat {
        self.format
    }

    /// The path up to any glob, spelt the same under every name of its bucket.
    pub fn base(&self) -> Location {
        self.store.identify(self.selection.base())
    }

    /// The options.
    pub fn options(&self) -> &ReadOptions {
        &self.options
    }

    /// Changes the options.
    pub fn map_options(&mut self, change: impl FnOnce(ReadOptions) -> ReadOptions) {
        self.options = Arc::new(change(self.options.as_ref().clone()));
    }

    /// The files, in order of their paths.
    pub fn objects(&self) -> impl ExactSizeIterator<Item = &Object> {
        self.files.iter().map(|file| &file.object)
    }

    /// Keeps only some of the files.
    pub fn retain(&mut self, mut keep: impl FnMut(&Object) -> bool) {
        self.files.retain(|file| keep(&file.object));
    }

    /// Deals the files out to so many parts.
    pub fn split(mut self, parts: usize, part_of: impl Fn(&Object) -> usize) -> Vec<Self> {
        let files = std::mem::take(&mut self.files);
        let mut parts = vec![self; parts];
        for file in files {
            if let Some(part) = parts.get_mut(part_of(&file.object)) {
                part.files.push(file);
            }
        }
        parts
    }

    /// Takes a path that leads nowhere for one whose files are yet to arrive.
    pub fn await_files(&mut self) {
        self.exists = true;
    }

    /// The store that holds the files.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The checksum that a scan would record for a file.
    pub async fn checksum(&self, object: &Object) -> Result<Option<u64>> {
        let input = Arc::new(Input::new(&self.store, object, &self.environment));
        input.blocks(true).try_for_each(|_| std::future::ready(Ok(()))).await?;
        Ok(input.checksum.get().copied())
    }

    /// Whether the path leads anywhere, if only to an empty folder.
    pub fn exists(&self) -> bool {
        self.exists
    }

    /// Whether every file has the same columns, which are known without reading any.
    pub fn has_fixed_columns(&self) -> bool {
        self.format.0.fixed_columns(&self.options).is_some()
    }

    /// The error for a path that leads to no file.
    pub fn not_found(&self) -> Error {
        listing::not_found(&self.selection)
    }

    /// The files as a table.
    pub async fn table(&self, columns: Columns) -> Result<FileTable> {
        if !self.exists {
            return Err(self.not_found());
        }
        let names = partitions::names(&self.files, &self.options)?;
        let files = partitions::assign(&self.files, &names, &self.options)?;
        let mut folders = partitions::infer(&files, &names)?;
        let is_folder = |field: &Field| names.iter().any(|name| same_name(name, field.name()));
        let (binding, mut fields) = match columns {
            Columns::Inferred(hints) => (Binding::Inferred, self.infer(&hints, &mut folders).await?),
            Columns::Declared(fields) => (Binding::Declared, fields),
            Columns::Target(fields) => (Binding::Target, fields),
            Columns::Position(fields) => (Binding::Position, fields),
        };
        let mut shadows = Vec::new();
        for folder in &mut folders {
            let known = fields.iter().find(|field| same_name(field.name(), folder.name()));
            if let Some(declared) = known.filter(|_| binding != Binding::Inferred) {
                *folder = declared.clone();
            }
            if binding != Binding::Position && (known.is_some() || binding != Binding::Inferred) {
                shadows.push(folder.name().clone());
            }
        }
        fields.retain(|field| !is_folder(field));

        let stored =
            fields.iter().map(|field| TableColumn { field: nullable(field), origin: self.origin(field, binding) });
        let partitions = folders
            .iter()
            .enumerate()
            .map(|(at, field)| TableColumn { field: nullable(field), origin: Origin::Partition(at) });
        let mut columns: Vec<_> = stored.chain(partitions).collect();
        if let Some(name) = &self.options.rescued_column
            && !columns.iter().any(|column| same_name(column.field.name(), name))
        {
            columns
                .push(TableColumn { field: Arc::new(Field::new(name, DataType::Utf8, true)), origin: Origin::Rescued });
        }
        let index: Arc<dyn FileIndex> = match self.is_complete {
            true => Arc::new(files),
            false => Arc::new(LazyListing { source: self.clone(), names }),
        };
        Ok(FileTable::of_source(self, binding, columns, shadows, index))
    }

    async fn infer(&self, hints: &[Hint], folders: &mut Vec<Field>) -> Result<Vec<Field>> {
        let mut fields = infer::columns(self).await?;
        for hint in hints {
            let is_folder =
                hint.path.first().is_some_and(|name| folders.iter().any(|folder| same_name(folder.name(), name)));
            infer::apply_hint(if is_folder { folders } else { &mut fields }, &hint.path, &hint.data_type);
        }
        if fields.is_empty() {
            let message = format!(
                "{} has no {} data to take columns from. Declare a schema.",
                self.selection.base(),
                self.format
            );
            return Err(Error::request(Condition::UnableToInferSchema, message));
        }
        Ok(fields)
    }

    /// A file's own column keeps its values, even if it has the name of one that collects what does not fit.
    fn origin(&self, field: &Field, binding: Binding) -> Origin {
        let is_named = |name: &str| same_name(name, field.name()) && *field.data_type() == DataType::Utf8;
        let is_inferred = binding == Binding::Inferred;
        if self.options.rescued_column.as_deref().is_some_and(is_named) && !is_inferred {
            Origin::Rescued
        } else if self.format.0.is_parsed()
            && is_named(self.options.corrupt_column())
            && (!is_inferred || self.options.mode == Some(Mode::Permissive))
        {
            Origin::Corrupt
        } else {
            Origin::Stored(nullable(field))
        }
    }
}

fn nullable(field: &Field) -> FieldRef {
    Arc::new(Field::new(field.name(), canonical(field.data_type()), true))
}
