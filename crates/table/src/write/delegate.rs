//! A write that other processes do.

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use futures::stream::BoxStream;
use inlet_error::{Error, Result};
use inlet_storage::{Location, Store};
use serde::{Deserialize, Serialize};

use super::{Codec, DataFile, Encodings, Layout, PartitionField, WriteConstraints};
use crate::{Column, TableFormat};

/// Takes writes off this process. [`super::write_rows`] looks for an `Arc<dyn Delegate>` in the session's config.
pub trait Delegate: Send + Sync {
    /// The files that hold the rows of `input`, as they are finished. Nothing, if it cannot do this write.
    fn write(
        &self,
        layout: &Layout,
        rules: &WriteConstraints,
        input: &Arc<dyn ExecutionPlan>,
        context: &Arc<TaskContext>,
    ) -> Option<BoxStream<'static, Result<Vec<DataFile>>>>;
}

/// A layout without its store, and the rules for its rows.
#[derive(Clone, Serialize, Deserialize)]
pub struct WriteDefinition {
    folder: Location,
    prefix: String,
    stored: Vec<Option<FieldRef>>,
    partitions: Vec<(String, usize, serde_json::Value)>,
    target_file_size: usize,
    encodings: Encodings,
    codec: Option<Codec>,
    columns: Vec<Column>,
    checks: Vec<(String, String, Vec<usize>)>,
}

impl WriteDefinition {
    /// Nothing, if the rules count or record rows, which one process must do for all of them, or if there is more to
    /// write than a table's data files.
    pub fn new(layout: &Layout, rules: &WriteConstraints) -> Option<Self> {
        let layout = layout.clone();
        (!rules.has_state() && layout.plain.is_none() && layout.change_feed.is_none()).then(|| Self {
            folder: layout.folder,
            prefix: layout.prefix,
            stored: layout.columns,
            partitions: layout.partitions.into_iter().map(|field| (field.name, field.source, field.rule)).collect(),
            target_file_size: layout.target_file_size,
            encodings: layout.encodings,
            codec: layout.codec,
            columns: rules.columns.clone(),
            checks: rules.checks.clone(),
        })
    }

    /// The layout and rules again.
    pub fn restore(self, store: Store, formats: &[Arc<dyn TableFormat>]) -> Result<(Layout, WriteConstraints)> {
        let Self { folder, prefix, stored, partitions, target_file_size, encodings, codec, columns, checks } = self;
        let field = |(name, source, rule)| {
            let derive = formats.iter().find_map(|format| format.derivation(&rule));
            let derive = derive.ok_or_else(|| Error::unsupported("This table's format, in the worker's build,"))?;
            Ok(PartitionField { name, source, derive, rule })
        };
        let partitions = partitions.into_iter().map(field).collect::<Result<_>>()?;
        let layout =
            Layout { prefix, partitions, target_file_size, encodings, codec, ..Layout::new(store, folder, stored) };
        Ok((layout, WriteConstraints::new(columns, checks, &[], None)))
    }
}
