//! `COPY INTO ... VALIDATE`: everything but the writing.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;
use inlet_error::{Error, Result};
use inlet_files::ScanReport;
use inlet_sql::Validate;
use inlet_table::{Column, Definition, RowRules};

use super::columns::Bound;
use crate::effect::{Effect, Input};
use crate::session::Session;

const PREVIEW_ROWS: usize = 50;

/// With `tolerates_corrupt_files`, a file that the load would skip is no failure.
pub(super) fn plan(
    session: &Session,
    description: String,
    definition: Definition,
    bound: Option<Bound>,
    extent: Validate,
    report: Arc<ScanReport>,
    tolerates_corrupt_files: bool,
) -> Result<LogicalPlan> {
    let (mut plan, rules) = bound.map(|bound| (bound.prepared.plan, bound.prepared.rules)).unzip();
    if let Validate::Rows(count) = extent {
        plan = plan.map(|plan| LogicalPlanBuilder::new(plan).limit(0, Some(count))?.build()).transpose()?;
    }
    let session = session.clone();
    let schema = Arc::new(Schema::new(definition.columns.iter().map(Column::field).collect::<Vec<_>>()));
    Effect::plan(description, Arc::clone(&schema), plan, async move |input| {
        let Some((rules, input)) = rules.zip(input) else { return Ok(None) };
        let mut failures = BTreeMap::new();
        let preview = check_rows(&rules, input, &schema, &mut failures).await?;
        let findings = report.take();
        failures.extend(
            findings
                .corrupt_files()
                .filter(|_| !tolerates_corrupt_files)
                .map(|error| (error.file().map(str::to_owned), error.clone())),
        );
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

/// The first rows. The first row of each file that breaks a constraint is added to `failures`.
async fn check_rows(
    rules: &RowRules,
    input: Input,
    schema: &SchemaRef,
    failures: &mut BTreeMap<Option<String>, Error>,
) -> Result<RecordBatch> {
    let mut batches = execute_stream(input.plan, input.context)?;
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
