//! `'onChange' = 'replace'`: removes the earlier rows of the files that are loaded again.

use std::collections::HashMap;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::functions_aggregate::count::count;
use datafusion::logical_expr::{LogicalPlanBuilder, lit};
use inlet_binder::BindExt;
use inlet_binder::assign::listed;
use inlet_error::{Error, Result, excerpt};
use inlet_files::{FileOutcome, ScanFindings};
use inlet_ingest::Load;
use inlet_session::Session;
use inlet_storage::Object;
use inlet_table::Definition;

use crate::{Located, Rewrite};

const UNIDENTIFIED: &str = "COPY_INTO_SOURCE_COLUMN_INVALID";

/// The position of the column that is to hold each row's `_metadata.file_path`.
pub fn source_column(definition: &Definition, name: &str) -> Result<usize> {
    match listed(&[name.to_owned()], definition)?[..] {
        [at] if definition.columns[at].data_type == DataType::Utf8 => Ok(at),
        _ => Err(Error::request(
            UNIDENTIFIED,
            format!("The `sourceColumn` `{name}` must be a STRING that holds _metadata.file_path."),
        )),
    }
}

/// Removes the earlier rows of the files that a load reads again.
pub struct Replacement<'a> {
    load: &'a Load,
    column: usize,
}

impl<'a> Replacement<'a> {
    /// None, unless the load has changed files and a `column` to find their rows by, which a table of this `definition`
    /// must have.
    pub fn new(load: &'a Load, definition: &Definition, column: Option<&str>) -> Result<Option<Self>> {
        let Some(name) = column.filter(|_| load.changed_files().next().is_some()) else { return Ok(None) };
        Ok(Some(Self { load, column: source_column(definition, name)? }))
    }

    /// Has `rewrite` delete them, now that the load has ended with these `findings`.
    pub async fn remove(&self, session: &Session, findings: &ScanFindings, rewrite: &Rewrite) -> Result<()> {
        // A file that was skipped keeps its earlier rows.
        let files: Vec<_> = self
            .load
            .changed_files()
            .filter(|file| matches!(findings.files.get(&file.location), Some(FileOutcome::Read { .. })))
            .collect();
        if files.is_empty() {
            return Ok(());
        }
        let mut binder = session.binder();
        let mut located = Located::new(&mut binder, rewrite.table.clone(), Vec::new())?;
        let source = located.rows.attributes[self.column].clone();
        let rows = located.rows.plan.clone();
        let matches =
            source.value.expr.clone().in_list(files.iter().flat_map(|file| spellings(file)).map(lit).collect(), false);
        self.check(session, &files, &located).await?;
        located.rows.plan = LogicalPlanBuilder::new(rows).filter(matches)?.build()?;
        rewrite.delete(session, located.deletion(&mut binder, Vec::new())?).await
    }

    /// The column finds all of a file's rows if it finds as many as were loaded, or if every row names a loaded file.
    async fn check(&self, session: &Session, files: &[&Object], located: &Located) -> Result<()> {
        let source = &located.rows.attributes[self.column];
        let mut counts = HashMap::new();
        for batch in session
            .frame(located.rows.plan.clone())?
            .aggregate(vec![source.value.expr.clone()], vec![count(lit(1))])?
            .collect()
            .await?
        {
            let values = batch.column(0).as_string::<i32>().iter().map(|value| value.map(str::to_owned));
            counts.extend(
                values
                    .zip(batch.column(1).as_primitive::<Int64Type>().values().iter().map(|rows| rows.cast_unsigned())),
            );
        }
        let ledger = self.load.ledger();
        let known: Vec<_> = files.iter().flat_map(|file| spellings(file)).collect();
        let stray = counts
            .keys()
            .find(|value| value.as_ref().is_none_or(|uri| ledger.entry(uri).is_none() && !known.contains(uri)));
        let Some(stray) = stray else { return Ok(()) };
        let loads = ledger.standing_loads();
        for file in files {
            let uri = file.identity().uri();
            let loaded: Option<u64> = loads.iter().filter(|entry| entry.uri == uri).map(|entry| entry.rows).sum();
            if loaded.is_none_or(|loaded| {
                spellings(file).into_iter().filter_map(|uri| counts.get(&Some(uri))).sum::<u64>() < loaded
            }) {
                let message = format!(
                    "`{}` cannot tell which rows came from {}: it does not account for all that were loaded, and some rows have {} in it, which is no loaded file's \
                     _metadata.file_path. Nothing was deleted. Set the column for those rows, or DELETE the file's rows and load it with 'onChange' = 'append'.",
                    source.name,
                    file.location,
                    stray.as_deref().map_or("NULL".to_owned(), |value| format!("'{}'", excerpt(value)))
                );
                return Err(Error::data(UNIDENTIFIED, message).with_file(file.location.to_string()));
            }
        }
        Ok(())
    }
}

/// The URIs by which a file's rows may name it.
fn spellings(file: &Object) -> Vec<String> {
    [&file.location].into_iter().chain(&file.link_target).map(|location| location.uri()).collect()
}
