//! `COPY INTO`.

mod columns;
mod replace;
mod validate;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::collect;
use inlet_error::{Error, Notice, Result, few};
use inlet_files::{Columns, EntryPoint, FileFormat, FileSource, ScanReport};
use inlet_ingest::{Chain, CopyOptions, Ledger, Load, LoadSummary};
use inlet_sql::{CopyInto, Matching};
use inlet_storage::{Access, Selection};
use inlet_table::{Change, Column, Written};
use serde_json::json;

use self::columns::{Bound, Copier};
use self::replace::Replacement;
use super::write::{self, reads_table};
use crate::effect::{Effect, Input};
use crate::open::Files;
use crate::rows;
use crate::session::Session;

const RESULT: [&str; 6] = [
    "num_affected_rows",
    "num_inserted_rows",
    "num_skipped_corrupt_files",
    "num_loaded_files",
    "num_already_loaded_files",
    "num_changed_files",
];

pub(super) async fn plan(session: &Session, copy: &CopyInto) -> Result<LogicalPlan> {
    let options = CopyOptions::new(&copy.copy_options)?;
    let target = session
        .target(&copy.table, Access::inline(&copy.table_access.credential, &copy.table_access.encryption)?)
        .await?;
    let table = Arc::clone(&target.table);
    let mut source = open_source(session, copy).await?;
    let mut commit = session.commit(table.as_ref(), "COPY INTO");
    commit.user_metadata = options.user_metadata.clone().or(commit.user_metadata);
    commit.parameters.extend([("source", source.base().uri()), ("fileFormat", source.format().to_string())]);
    let ledger = Ledger::open(table.as_ref(), Chain::copy()).await?;
    let narrowing = narrowing(copy, &source);
    let load = Load::plan(Arc::clone(&table), ledger, &mut source, narrowing, options.clone()).await?;

    let report = Arc::new(ScanReport::default());
    let description = format!("COPY INTO {target}: {} files", source.objects().len());
    let tolerates_corrupt_files = source.options().ignores_corrupt_files();
    if copy.validate.is_some() {
        source.map_options(|options| options.with_bad_records_store(None));
    }
    let source_column = options.source_column.as_deref();
    let copier = Copier {
        session,
        copy,
        definition: table.definition(),
        merges_schema: options.merge_schema,
        source_column,
        report: &report,
    };
    let (bound, no_columns) = match source.objects().len() {
        0 => (None, None),
        _ => match copier.bind(&source).await {
            Err(error) if error.class() == "UNABLE_TO_INFER_SCHEMA" && copy.validate.is_none() => (None, Some(error)),
            bound => (Some(bound?), None),
        },
    };
    let definition = bound.as_ref().map_or(table.definition(), |bound| &bound.definition);
    let replacement = source_column
        .filter(|_| load.changed_files().next().is_some())
        .map(|name| Replacement::new(session, table.as_ref(), &definition.columns, name))
        .transpose()?;
    let transaction = table
        .begin(&Change::Write {
            widen: definition.columns.iter().map(Column::field).collect(),
            removes: replacement.is_some(),
        })
        .await?;
    if let Some(validation) = copy.validate {
        return validate::plan(
            session,
            format!("VALIDATE {description}"),
            definition.clone(),
            bound,
            validation,
            report,
            tolerates_corrupt_files,
        );
    }
    commit.reads_table = bound.as_ref().map_or(Ok(false), |bound| reads_table(&bound.prepared.plan, table.as_ref()))?;
    let absent = bound.as_ref().and_then(absent_columns);
    let (mut plan, rules) = bound.map(|bound| (bound.prepared.plan, bound.prepared.rules)).unzip();
    if no_columns.is_some() {
        let files = source.table(Columns::Target(Vec::new())).await?.with_report(Arc::clone(&report));
        plan = Some(session.binder().scan(Arc::new(files), &[], 0)?.plan);
    }
    let session = session.clone();
    let schema = rows::uniform(&RESULT, &DataType::Int64);
    Effect::plan(description, Arc::clone(&schema), plan, async move |input| {
        let mut written = match (no_columns, input) {
            (Some(error), Some(input)) => expect_no_rows(input, error).await?,
            (_, input) => write::store(transaction.layout(), rules, input).await?,
        };
        let findings = report.take();
        if let Some(replacement) = replacement {
            let removed =
                replacement.remove(&session, &load, &findings, transaction.as_ref(), &mut written, &mut commit).await;
            written.discard_unless(removed, transaction.layout()).await?;
        }
        let mut summary = load.commit(transaction, written, findings, commit, session.observer.as_ref()).await?;
        summary.notices.extend(absent.filter(|_| summary.rows > 0));
        result(&session, &schema, summary)
    })
}

async fn open_source(session: &Session, copy: &CopyInto) -> Result<FileSource> {
    let format = FileFormat::named(&copy.format)
        .map_err(|error| Error::request("COPY_INTO_SOURCE_FILE_FORMAT_NOT_SUPPORTED", error.message()))?;
    let selection = match (Selection::parse(&copy.source)?, &copy.files, &copy.pattern) {
        (selection, Some(names), _) => selection.with_names(names.clone())?,
        (selection, _, Some(pattern)) => selection.with_pattern(pattern)?,
        (selection, None, None) => selection,
    };
    let access = Access::inline(&copy.source_access.credential, &copy.source_access.encryption)?;
    let source = session
        .files(Files {
            selection,
            access,
            format: Some(format),
            entry: EntryPoint::CopyInto,
            options: &copy.format_options,
            declared: Vec::new(),
        })
        .await?;
    if copy.matching != Matching::Name && (format.name() != "csv" || source.options().has_header()) {
        return Err(Error::request(
            "COPY_INTO_SYNTAX_ERROR",
            "BY POSITION and column lists are for CSV without a header. To pass over one, set `skipRows`.",
        ));
    }
    Ok(source)
}

/// What picks the files within their folder, if anything does.
fn narrowing(copy: &CopyInto, source: &FileSource) -> Option<String> {
    let is_glob = Selection::parse(&copy.source).is_ok_and(|selection| selection.is_glob());
    let picked = copy
        .files
        .as_ref()
        .map(|names| names.join("\n"))
        .or(copy.pattern.clone())
        .or(is_glob.then(|| copy.source.clone()));
    picked
        .or(copy.condition.as_ref().map(ToString::to_string))
        .or_else(|| source.options().filters_files().then(|| format!("{:?}", copy.format_options)))
}

fn absent_columns(bound: &Bound) -> Option<Notice> {
    let names = few(bound.absent.iter().map(|name| format!("`{name}`")));
    (!names.is_empty())
        .then(|| Notice::new("MISSING_COLUMNS", format!("The source has no {names}, which is NULL for its rows.")))
}

/// Reads files that show no columns. If they are empty or skipped as corrupt, that is no fault.
async fn expect_no_rows(input: Input, otherwise: Error) -> Result<Written> {
    if collect(input.plan, input.context).await?.iter().any(|batch| batch.num_rows() > 0) {
        Err(otherwise)
    } else {
        Ok(Written::default())
    }
}

fn result(session: &Session, schema: &SchemaRef, summary: LoadSummary) -> Result<Option<RecordBatch>> {
    let LoadSummary { rows, corrupt_files, loaded_files, already_loaded_files, changed_files, notices } = summary;
    notices.into_iter().for_each(|notice| session.observer.notice(notice));
    rows::batch(schema, vec![json!([rows, rows, corrupt_files, loaded_files, already_loaded_files, changed_files])])
        .map(Some)
}
