//! Files as a DataFusion table, with the hidden columns `_metadata` and `_object_metadata`.
//!
//! A [`FileSource`] lists the files that a path means and settles their columns. The result is a [`FileTable`]. In
//! its scan, one task for each file fetches it and cuts it into pieces, and every partition
//! decodes whichever piece is next. Table formats read their Parquet files through the same scan.

mod format;
mod hidden;
mod infer;
mod input;
mod malformed;
mod memory;
mod observer;
mod options;
mod partitions;
mod plan;
mod row_filter;
mod scan;
mod source;
mod table;
mod tally;

pub use format::{AvroReader, BatchOrigin, FileFormat, RecordReader, SourceChunk, bits};
pub use hidden::{PruneHiddenFields, is_hidden_name};
pub use infer::Hint;
pub use memory::pool_size;
pub use observer::{Environment, LogObserver, Observer};
pub use options::{EntryPoint, ReadOptions, option_names, option_table};
pub use scan::{
    FileOutcome, FileScanExec, Gathering, Portion, ScanDefinition, ScanFindings, ScanReport, ShareOutcome, Stripe,
};
pub use source::{Columns, FileSource, ReadRequest};
pub use table::{
    DeletedRows, FileFilters, FileIndex, FileTable, RowLineage, SourceFile, StoredColumn, TableIdentity, TableVersion,
};
