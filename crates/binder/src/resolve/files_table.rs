//! Reads a table of plain files.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use inlet_catalog::{FilesEntry, TableEntry};
use inlet_error::{Notice, Result};
use inlet_files::{EntryPoint, FileFormat};
use inlet_plan::Pairs;
use inlet_session::{Source, files_definition};
use inlet_table::Column;

use super::{Resolver, with_columns};

/// A table's options, less those that only writing has a use for.
pub fn reader_options(options: &Pairs) -> Pairs {
    const FOR_WRITING: [&str; 4] = ["compression", "quoteAll", "ignoreNullFields", "partitionOverwriteMode"];
    let is_for_reading = |(key, _): &&(String, String)| !FOR_WRITING.iter().any(|name| name.eq_ignore_ascii_case(key));
    options.iter().filter(is_for_reading).cloned().collect()
}

impl Resolver<'_> {
    /// Its folder is made by its first write, so without one it has no rows.
    pub(super) async fn files_table(&self, entry: &TableEntry, files: &FilesEntry) -> Result<Source> {
        let columns: Vec<_> = files_definition(files)?.columns.iter().map(Column::field).collect();
        let format = Some(FileFormat::named(&entry.format)?);
        let options = reader_options(&files.options);
        let source = self.list(&entry.location, format, EntryPoint::Reader, &options, &columns).await?;
        if source.objects().len() > 0 {
            return with_columns(&source, columns, Vec::new()).await;
        } else if !entry.managed {
            self.0.observer.notice(Notice::new("PATH_NOT_FOUND", format!("There are no files at {}.", entry.location)));
        }
        let table = crate::rows::table(RecordBatch::new_empty(Arc::new(Schema::new(columns))))?;
        Ok(Source::Other { table, qualifier: Vec::new() })
    }
}
