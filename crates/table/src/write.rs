//! Writes a plan's rows as files, each partition of the plan on a task of its own.

mod constraints;
mod delegate;
mod encode;
mod file;
mod partitioned;
mod schema;
mod spill;
mod statistics;
mod text;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::ArrayRef;
use arrow::datatypes::{FieldRef, Schema};
use datafusion::common::ScalarValue;
use datafusion::common::runtime::JoinSet;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use futures::{StreamExt, TryStreamExt, stream};
use inlet_error::{Error, Result};
use inlet_files::BatchOrigin;
use inlet_storage::{Location, Store};

pub use self::constraints::WriteConstraints;
pub use self::delegate::{Delegate, WriteDefinition};
use self::file::FileWriter;
use self::partitioned::Writer;
pub use self::text::TextFormat;

/// How a table stores rows.
#[derive(Debug, Clone)]
pub struct Layout {
    /// The table's store.
    pub store: Store,
    /// The table's folder.
    pub folder: Location,
    /// What the paths of data files start with.
    pub prefix: String,
    /// Each of the table's columns as files have it, unless only its partition does.
    pub columns: Vec<Option<FieldRef>>,
    /// What tells a row's partition.
    pub partitions: Vec<PartitionField>,
    /// A file is closed once it is this large.
    pub target_file_size: usize,
    /// What the table's readers can be expected to decode.
    pub encodings: Encodings,
    /// The format of its files, if they are plain files that no table has.
    pub plain: Option<PlainFormat>,
}

/// The format of plain files. Only their folders say which partition they are in.
#[derive(Debug, Clone)]
pub enum PlainFormat {
    /// Parquet.
    Parquet,
    /// One of lines.
    Text(Box<TextFormat>),
}

/// The Parquet encodings that a table's files may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Encodings {
    /// Plain values and dictionaries. Iceberg's reader for Spark knew no others until 2026.
    Basic,
    /// The delta encodings too, which Spark has read since 3.3.
    All,
}

impl Layout {
    /// The size of a file where the table asks for none.
    pub const USUAL_FILE_SIZE: usize = 256 << 20;
}

impl Encodings {
    /// What a table's property `write.parquet.encodings` says, or else these.
    pub fn unless_set_in(self, properties: &BTreeMap<String, String>) -> Result<Self> {
        const KEY: &str = "write.parquet.encodings";
        match properties.get(KEY).map(|value| value.to_lowercase()).as_deref() {
            None => Ok(self),
            Some("basic") => Ok(Self::Basic),
            Some("all") => Ok(Self::All),
            Some(_) => Err(Error::request("DELTA_INVALID_PROPERTY", format!("'{KEY}' must be 'basic' or 'all'."))),
        }
    }
}

/// One of the values that tell a row's partition.
#[derive(Clone)]
pub struct PartitionField {
    /// Its name, in folders and metadata.
    pub name: String,
    /// The position of the column that it follows from.
    pub source: usize,
    /// Computes it, or refuses a value.
    pub derive: Derive,
    /// The same as data, for [another process](crate::TableFormat::derivation).
    pub rule: serde_json::Value,
}

/// A function from a column's values to partition values.
pub type Derive = Arc<dyn Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync>;

impl std::fmt::Debug for PartitionField {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

/// A finished file.
#[derive(Debug, Clone)]
pub struct DataFile {
    /// Its path below the table's folder.
    pub path: String,
    /// Its size in bytes.
    pub size: u64,
    /// How many rows it has.
    pub rows: u64,
    /// Its value for each partition column.
    pub partition_values: Vec<ScalarValue>,
    /// What is known of each column and struct field that is not itself nested, by its path of stored names.
    pub stats: Vec<(Vec<String>, ColumnStats)>,
}

/// What is known of one column in one file.
#[derive(Debug, Clone)]
pub struct ColumnStats {
    /// How many values are NULL.
    pub nulls: u64,
    /// A lower and an upper bound of the rest. Absent if there are none, or one is NaN.
    pub bounds: Option<(ScalarValue, ScalarValue)>,
}

/// Files that no commit names yet.
#[derive(Debug, Default)]
pub struct Written {
    /// The files.
    pub files: Vec<DataFile>,
    /// The last value given to each identity column, by name.
    pub last_identities: BTreeMap<String, i64>,
}

impl Written {
    /// Adds more files.
    pub fn extend(&mut self, more: Written) {
        self.files.extend(more.files);
        self.last_identities.extend(more.last_identities);
    }

    /// How many rows they hold.
    pub fn rows(&self) -> u64 {
        self.files.iter().map(|file| file.rows).sum()
    }

    /// Passes on the outcome of a step that comes before their commit, and deletes the files if it failed.
    pub async fn discard_unless<T>(&self, outcome: Result<T>, layout: &Layout) -> Result<T> {
        if outcome.is_err() {
            self.discard(layout).await;
        }
        outcome
    }

    /// Deletes the files. One that stays behind is only garbage, so failures are not reported.
    pub async fn discard(&self, layout: &Layout) {
        const AT_ONCE: usize = 16;
        let locations: Vec<_> = self.files.iter().filter_map(|file| layout.folder.join(&file.path).ok()).collect();
        stream::iter(locations)
            .for_each_concurrent(AT_ONCE, |file| async move { drop(layout.store.delete(&file).await) })
            .await;
    }
}

/// The files that the writers have finished.
type Finished = Arc<Mutex<Vec<DataFile>>>;

/// Deletes the finished files of a write that is dropped halfway.
struct Cancellation(Arc<Layout>, Finished);

impl Drop for Cancellation {
    fn drop(&mut self) {
        let files = std::mem::take(&mut *self.1.lock().unwrap_or_else(PoisonError::into_inner));
        if let (Ok(runtime), false) = (tokio::runtime::Handle::try_current(), files.is_empty()) {
            let layout = Arc::clone(&self.0);
            runtime.spawn(async move { Written { files, ..Written::default() }.discard(&layout).await });
        }
    }
}

/// Stores a file that has only the columns of an unpartitioned layout.
pub async fn write_no_rows(layout: &Layout) -> Result<DataFile> {
    let fields: Vec<_> = layout.columns.iter().flatten().cloned().collect();
    FileWriter::new(layout, &[], Arc::new(Schema::new(fields)), file::PART_SIZE)?.finish().await
}

/// Runs `input`, whose columns are those that `rules` describe, and stores its rows. On failure no file is left.
pub async fn write_rows(
    layout: &Layout,
    rules: Arc<WriteConstraints>,
    input: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
) -> Result<Written> {
    let shared = Arc::new(layout.clone());
    let finished = Finished::default();
    let _unless_taken = Cancellation(Arc::clone(&shared), Arc::clone(&finished));
    let mut tasks = JoinSet::new();
    let delegate = context.session_config().get_extension::<Arc<dyn Delegate>>();
    if let Some(mut stored) = delegate.and_then(|delegate| delegate.write(layout, &rules, &input, &context)) {
        let finished = Arc::clone(&finished);
        tasks.spawn(async move {
            while let Some(files) = stored.try_next().await? {
                finished.lock().unwrap_or_else(PoisonError::into_inner).extend(files);
            }
            Ok(())
        });
    } else {
        let pool = inlet_files::pool_size(&context);
        let streams = execute_stream_partitioned(input, context)?;
        let memory = (pool / 2 / streams.len().max(1)).clamp(16 << 20, 128 << 20);
        for mut batches in streams {
            let mut writer = Writer::new(&shared, &finished, memory);
            let rules = Arc::clone(&rules);
            tasks.spawn(async move {
                while let (Some(batch), origin) = BatchOrigin::watch(batches.next()).await {
                    writer.write(&rules.apply(&batch?)?, origin).await?;
                    // Encoding never waits, and the tasks that fetch the next bytes need their turn.
                    tokio::task::yield_now().await;
                }
                writer.finish().await
            });
        }
    }
    let mut outcome = Ok(());
    while let Some(done) = tasks.join_next().await {
        outcome = outcome.and(done.map_err(Error::internal).flatten());
        if outcome.is_err() {
            tasks.abort_all();
        }
    }
    if outcome.is_err() {
        inlet_storage::abandoned_uploads_aborted().await;
    }
    let files = std::mem::take(&mut *finished.lock().unwrap_or_else(PoisonError::into_inner));
    let written = Written { files, last_identities: rules.last_identities() };
    written.discard_unless(outcome, layout).await.map(|()| written)
}
