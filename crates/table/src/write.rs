//! Writes a plan's rows as files, each partition of the plan on a task of its own.

mod codec;
mod constraints;
mod delegate;
mod encode;
mod file;
mod layout;
mod partitioned;
mod schema;
mod small_files;
mod spill;
mod statistics;
mod text;
mod upload;
mod written;

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use datafusion::common::runtime::JoinSet;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use inlet_error::{Error, Result};
use inlet_files::BatchOrigin;
use parking_lot::Mutex;

pub use self::codec::Codec;
pub use self::constraints::WriteConstraints;
pub use self::delegate::{Delegate, LayoutDefinition, RulesDefinition};
use self::file::FileWriter;
pub use self::layout::{Derive, Encodings, Layout, PartitionField, PlainFormat};
use self::partitioned::Writer;
pub use self::small_files::merge_files;
pub(crate) use self::statistics::of_file as statistics_of;
pub use self::text::TextFormat;
pub use self::written::{ColumnStats, DataFile, DeletionVector, Written};

/// The files that the writers have finished.
type Finished = Arc<Mutex<Vec<DataFile>>>;

/// What a write has stored so far. If it is dropped halfway, that is deleted.
struct Progress {
    layout: Arc<Layout>,
    files: Finished,
    change_files: Finished,
}

impl Progress {
    fn take(&self) -> Written {
        let take = |finished: &Finished| std::mem::take(&mut *finished.lock());
        Written { files: take(&self.files), change_files: take(&self.change_files), ..Written::default() }
    }

    /// Takes the files that other processes store.
    async fn add(&self, mut stored: BoxStream<'static, Result<Written>>) -> Result<()> {
        while let Some(written) = stored.try_next().await? {
            self.files.lock().extend(written.files);
            self.change_files.lock().extend(written.change_files);
        }
        Ok(())
    }

    /// Each process has written files of its own for each partition. It has the small ones merged.
    async fn merge_small_files(&self, delegate: &dyn Delegate, context: &Arc<TaskContext>) -> Result<()> {
        let groups = small_files::groups(&self.layout, &self.files.lock());
        if groups.is_empty() {
            return Ok(());
        }
        let merged: HashSet<_> = groups.iter().flatten().map(|file| file.path.clone()).collect();
        self.add(delegate.merge(&self.layout, groups, context)).await?;
        let files = self.files.lock().extract_if(.., |file| merged.contains(&file.path)).collect();
        Written { files, ..Written::default() }.discard(&self.layout).await;
        Ok(())
    }

    /// Stores all partitions of a plan.
    async fn store_all(
        &self,
        input: Arc<dyn ExecutionPlan>,
        rules: &Arc<WriteConstraints>,
        context: Arc<TaskContext>,
    ) -> Result<()> {
        let pool = inlet_files::pool_size(&context);
        let streams = execute_stream_partitioned(input, context)?;
        let memory = (pool / 2 / streams.len().max(1)).clamp(16 << 20, 128 << 20);
        let mut tasks = JoinSet::new();
        for batches in streams {
            tasks.spawn(self.store(batches, Arc::clone(rules), memory));
        }
        let mut outcome = Ok(());
        while let Some(done) = tasks.join_next().await {
            outcome = outcome.and(done.map_err(Error::internal).flatten());
            if outcome.is_err() {
                tasks.abort_all();
            }
        }
        outcome
    }

    /// Stores one partition of a plan, in about `memory` bytes.
    fn store(
        &self,
        mut batches: SendableRecordBatchStream,
        rules: Arc<WriteConstraints>,
        memory: usize,
    ) -> impl Future<Output = Result<()>> + use<> {
        let memory = if self.layout.change_feed.is_some() { memory / 2 } else { memory };
        let mut writer = Writer::new(&self.layout, &self.files, memory);
        let feed = self.layout.change_feed.as_ref();
        let mut feed = feed.map(|layout| (Writer::new(layout, &self.change_files, memory), layout.columns.len() - 1));
        async move {
            while let (Some(batch), origin) = writer.wait_for(BatchOrigin::watch(batches.next())).await? {
                let batch = batch?;
                let rows = rules.apply(&batch)?;
                // Without columns, the rows were only to be recorded.
                if rows.num_rows() == 0 || rows.num_columns() == 0 {
                    continue;
                }
                writer.write(&rows, origin).await?;
                if let Some((feed, width)) = &mut feed {
                    let names = (0..).map(|position: usize| position.to_string());
                    let columns = rows.columns()[..*width].iter().cloned().chain([rules.change_types(&batch)]);
                    feed.write(&RecordBatch::try_from_iter(names.zip(columns))?, None).await?;
                }
                // Encoding never waits, and the tasks that fetch the next bytes need their turn.
                tokio::task::yield_now().await;
            }
            if let Some((feed, _)) = feed {
                feed.finish().await?;
            }
            writer.finish().await
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.take().discard_later(&self.layout);
    }
}

/// Stores one file of an unpartitioned layout, from batches that have the very fields of its columns.
pub async fn write_file(layout: &Layout, batches: Vec<RecordBatch>) -> Result<DataFile> {
    let fields: Vec<_> = layout.columns.iter().flatten().cloned().collect();
    let mut file = FileWriter::new(layout, &[], Arc::new(Schema::new(fields)), upload::PART_SIZE)?;
    for batch in batches {
        file.write(&batch, None).await?;
    }
    file.finish().await
}

/// Runs `input`, whose columns are those that `rules` describe, and stores its rows. On failure no file is left.
pub async fn write_rows(
    layout: &Layout,
    rules: Arc<WriteConstraints>,
    input: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
) -> Result<Written> {
    let progress =
        Progress { layout: Arc::new(layout.clone()), files: Finished::default(), change_files: Finished::default() };
    let delegate = context.session_config().get_extension::<Arc<dyn Delegate>>();
    let delegated = delegate.and_then(|delegate| Some((delegate.write(layout, &rules, &input, &context)?, delegate)));
    let outcome = match delegated {
        Some((stored, delegate)) => {
            progress.add(stored).and_then(|()| progress.merge_small_files(&**delegate, &context)).await
        }
        None => progress.store_all(input, &rules, context).await,
    };
    if outcome.is_err() {
        inlet_storage::abandoned_uploads_aborted().await;
    }
    let written = Written { last_identities: rules.last_identities(), ..progress.take() };
    written.discard_unless(outcome, layout).await.map(|()| written)
}
