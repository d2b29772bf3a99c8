//! What an overwrite may delete.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use arrow::datatypes::DataType;
use datafusion::logical_expr::LogicalPlan;
use inlet_binder::{Attribute, file_scans};
use inlet_error::{Error, Result, few};
use inlet_functions::CastMode;
use inlet_session::Session;
use inlet_storage::{Location, Store};
use inlet_values::same_name;
use percent_encoding::percent_decode_str;

/// The files of a folder that are to go.
pub(super) struct Overwrite<'a> {
    pub session: &'a Session,
    pub store: &'a Store,
    pub folder: &'a Location,
    pub replaced: &'a [Location],
}

fn refused(message: String) -> Error {
    Error::request("UNSUPPORTED_OVERWRITE.PATH", message)
}

/// The folders between `folder` and a file, as they are before a partition's value is escaped.
pub(super) fn folders_of(file: &Location, folder: &Location) -> Vec<String> {
    let parts = file.relative_to(folder).unwrap_or_default().rsplit('/').skip(1);
    parts.map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned()).collect()
}

impl Overwrite<'_> {
    /// Only Spark or we write `part-*` files, and a folder that is no partition holds another export.
    pub fn check_own_files(&self) -> Result<()> {
        let folder = self.folder;
        let is_own = |file: &&Location| {
            file.name().starts_with("part-") && folders_of(file, folder).iter().all(|name| name.contains('='))
        };
        let foreign: Vec<_> =
            self.replaced.iter().filter(|file| !is_own(file)).filter_map(|file| file.relative_to(folder)).collect();
        match foreign.is_empty() {
            true => Ok(()),
            false => Err(refused(format!(
                "Overwriting {folder} would delete files that no export to it wrote: {}. Remove them, or choose another folder.",
                few(foreign)
            ))),
        }
    }

    /// A write to a table may replace the files in that table's own folder.
    pub async fn check_no_table(&self, is_to_table: bool) -> Result<()> {
        if self.replaced.is_empty() {
            return Ok(());
        }
        let own = self.real(self.folder);
        let files: Vec<_> = self
            .replaced
            .iter()
            .filter_map(|file| file.relative_to(self.folder))
            .map(|path| Path::new(&own).join(path))
            .collect();
        for (table, folder) in self.session.plain_table_folders().await? {
            let folder = self.real(&folder);
            if !(is_to_table && folder == own) && files.iter().any(|file| file.starts_with(&folder)) {
                return Err(refused(format!(
                    "Overwriting {} would delete the rows of {table}. Write to that table by its name, or choose another folder.",
                    self.folder
                )));
            }
        }
        Ok(())
    }

    /// The spelling of a folder that is the same under every mount, link and name of its bucket.
    fn real(&self, folder: &Location) -> String {
        let on_disk =
            self.store.on_disk(folder).and_then(|folder| std::fs::canonicalize(format!("/{}", folder.real_key())).ok());
        on_disk.map_or_else(|| self.store.identify(folder).to_string(), |path| path.display().to_string())
    }

    pub async fn check_unread(&self, rows: &LogicalPlan) -> Result<()> {
        let replaced: HashSet<_> = self.replaced.iter().map(|file| self.store.identify(file)).collect();
        for (_, table) in file_scans(rows)?.into_iter().filter(|_| !replaced.is_empty()) {
            if table.files().await?.iter().any(|file| replaced.contains(file.object.identity())) {
                let folder = self.folder;
                return Err(refused(format!(
                    "The rows are read from {folder}, so they cannot overwrite it. Write them to another folder."
                )));
            }
        }
        Ok(())
    }
}

/// An overwrite of some partitions finds them by name. It would leave `month=01` beside a new `month=1`.
pub(super) fn check_spellings(
    session: &Session,
    folder: &Location,
    files: &[Location],
    columns: &[Attribute],
) -> Result<()> {
    let names: BTreeSet<_> = files.iter().flat_map(|file| folders_of(file, folder)).collect();
    for (key, text) in names.iter().filter_map(|name| name.split_once('=')) {
        let Some(column) = columns.iter().find(|column| same_name(&column.name, key)) else { continue };
        let value = session.rules.cast(text.into(), &column.value.data_type, CastMode::Try)?;
        let ours = session.rules.cast(value, &DataType::Utf8, CastMode::Explicit)?.constant("A partition's value")?;
        let ours = ours.try_as_str().flatten().unwrap_or(text);
        if column.name != key || ours != text {
            return Err(refused(format!(
                "{folder} has the partition {key}={text}, which this write would call {}={ours}. Rename it, or overwrite all.",
                column.name
            )));
        }
    }
    Ok(())
}
