//! `COPY INTO ... VALIDATE`: everything but the writing.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use futures::TryStreamExt;
use inlet_error::{Error, Result};
use inlet_files::{FileSource, ScanReport};
use inlet_plan::Validate;
use inlet_session::{NamedTable, Session};
use inlet_table::{Change, Column, Removes, WriteConstraints};

use super::columns::Copier;
use crate::{Command, CommandNode, Execution, Input};

const PREVIEW_ROWS: usize = 50;

struct ValidateCopy {
    target: NamedTable,
    file_count: usize,
    /// That of the table, were the load committed.
    schema: SchemaRef,
    /// Absent if there are no files.
    rules: Option<Arc<WriteConstraints>>,
    report: Arc<ScanReport>,
    /// Whether a file that the load would skip is no failure.
    tolerates_corrupt_files: bool,
}

pub(super) async fn plan(
    target: &NamedTable,
    copier: &Copier<'_>,
    mut source: FileSource,
    extent: Validate,
) -> Result<LogicalPlan> {
    source.map_options(|options| options.with_bad_records_store(None));
    let file_count = source.objects().len();
    let bound = if file_count > 0 { Some(copier.bind(&source).await?) } else { None };
    let definition = bound.as_ref().map_or(copier.definition, |bound| &bound.definition);
    let schema = Arc::new(Schema::new(definition.columns.iter().map(Column::field).collect::<Vec<_>>()));
    // Beginning writes nothing, and refuses what the table forbids.
    target.table.begin(&Change::write(definition, Removes::Nothing)).await?;
    let (mut rows, rules) = bound.map(|bound| (bound.prepared.plan, bound.prepared.rules)).unzip();
    if let Validate::Rows(count) = extent {
        rows = rows.map(|rows| LogicalPlanBuilder::new(rows).limit(0, Some(count))?.build()).transpose()?;
    }
    let command = ValidateCopy {
        target: target.clone(),
        file_count,
        schema,
        rules,
        report: Arc::clone(&copier.report),
        tolerates_corrupt_files: source.options().ignores_corrupt_files(),
    };
    CommandNode::plan(copier.session, command, rows)
}

impl Command for ValidateCopy {
    fn details(&self) -> String {
        format!("target={}, files={}", self.target, self.file_count)
    }

    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn execute<'f>(&'f self, session: &'f Session, input: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            let Some((rules, input)) = self.rules.as_ref().zip(input) else { return Ok(None) };
            let mut failures = BTreeMap::new();
            let preview = check_rows(rules, input, &self.schema, &mut failures).await?;
            let findings = self.report.take();
            let corrupt = findings.corrupt_files().filter(|_| !self.tolerates_corrupt_files);
            failures.extend(corrupt.map(|error| (error.file().map(str::to_owned), error.clone())));
            match failures.into_values().collect::<Vec<_>>().as_slice() {
                [] => findings.notices().into_iter().for_each(|notice| session.observer.notice(notice)),
                [only] => return Err(only.clone()),
                all @ [first, ..] => {
                    let lines: String = all.iter().map(|error| format!("\n  {}", error.message())).collect();
                    return Err(Error::data(first.class(), format!("{} files would fail:{lines}", all.len())));
                }
            }
            Ok(Some(preview))
        })
    }
}

/// The first rows. The first row of each file that breaks a constraint is added to `failures`.
async fn check_rows(
    rules: &WriteConstraints,
    input: Input,
    schema: &SchemaRef,
    failures: &mut BTreeMap<Option<String>, Error>,
) -> Result<RecordBatch> {
    let mut batches = input.stream()?;
    let mut preview = Vec::new();
    let mut wanted = PREVIEW_ROWS;
    while let Some(batch) = batches.try_next().await? {
        match rules.apply(&batch) {
            Ok(rows) if wanted > 0 => {
                preview.push(rows.slice(0, rows.num_rows().min(wanted)));
                wanted -= rows.num_rows().min(wanted);
            }
            Ok(_) => {}
            Err(error) => drop(failures.entry(error.file().map(str::to_owned)).or_insert(error)),
        }
    }
    Ok(concat_batches(schema, &preview)?)
}
