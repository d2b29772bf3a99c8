//! The columns with which a stream reads a batch of files.

use arrow::datatypes::Field;
use datafusion::catalog::TableProvider;
use inlet_binder::assign::widened;
use inlet_commands::holds_all_of;
use inlet_error::{Condition, Error, Notice, Result, few};
use inlet_files::{Columns, FileSource, FileTable, Observer};
use inlet_functions::declared_fields;
use inlet_sql::quote_name;
use inlet_storage::Object;
use inlet_table::{Column, Definition};
use inlet_values::{same_name, sql_type_name};

use crate::options::{Evolution, StreamOptions};

/// The columns that were last found in some files. A step may bind its flows more than once.
#[derive(Default)]
pub(super) struct Inference(Option<(Vec<Object>, Vec<Field>)>);

impl Inference {
    async fn of(&mut self, files: &FileSource, options: &StreamOptions) -> Result<Vec<Field>> {
        if let Some((_, fields)) = self.0.as_ref().filter(|(seen, _)| seen.iter().eq(files.objects())) {
            return Ok(fields.clone());
        }
        let found = files.table(Columns::Inferred(options.hints.clone())).await?.schema();
        let is_own =
            |field: &Field| files.options().rescued_column().is_none_or(|rescued| !same_name(rescued, field.name()));
        let fields: Vec<_> = found.fields().iter().map(|field| field.as_ref().clone()).filter(is_own).collect();
        Ok(self.0.insert((files.objects().cloned().collect(), fields)).1.clone())
    }
}

pub(super) struct Reading {
    pub table: FileTable,
    /// What the stream is to remember, as SQL.
    pub schema: Option<String>,
    /// Whether that is more than it remembered before.
    pub has_grown: bool,
}

/// `known` is what the stream remembers. With `is_frozen`, the table can take no more columns.
pub(super) async fn reading(
    files: &FileSource,
    options: &StreamOptions,
    known: Option<&str>,
    is_frozen: bool,
    inference: &mut Inference,
    observer: &dyn Observer,
) -> Result<Reading> {
    let infers = options.columns.is_empty();
    let remembered = known.filter(|_| infers).map(declared_fields).transpose()?;
    let known = if infers {
        remembered.clone().map(|fields| hinted(fields, files, options))
    } else {
        Some(options.columns.clone())
    };
    let evolution = options.evolution.filter(|evolution| *evolution != Evolution::Rescue && files.objects().len() > 0);
    let mut ignored = Vec::new();
    let mut has_grown = infers && known != remembered;
    let fields = match (known, evolution) {
        (None, _) => inference.of(files, options).await?,
        (Some(known), None) => known,
        (Some(known), Some(evolution)) => {
            let found = match inference.of(files, options).await {
                Err(error) if error.is(Condition::UnableToInferSchema) => Vec::new(),
                found => found?,
            };
            let grown = grown(&known, &found, evolution == Evolution::AddAndWiden);
            let new: Vec<_> = grown
                .iter()
                .filter(|field| {
                    !known.iter().any(|old| old.name() == field.name() && old.data_type() == field.data_type())
                })
                .map(|field| field.name().clone())
                .collect();
            let names = few(new.iter().map(|name| format!("`{name}`")));
            match evolution {
                _ if new.is_empty() => known,
                Evolution::Fail => {
                    let message = format!(
                        "New files in {} have new columns or fields in {names}. Add them by `schemaHints`, change `schemaEvolutionMode`, or remove the files.",
                        files.base()
                    );
                    if new.iter().all(|name| is_hinted(name, options)) {
                        grown
                    } else {
                        return Err(Error::data("UNKNOWN_FIELD_EXCEPTION.NEW_FIELDS_IN_FILE", message));
                    }
                }
                Evolution::Drop => {
                    observer.notice(Notice::new(
                        "COLUMNS_LEFT_OUT",
                        format!("What is new in {names} is left out, as `schemaEvolutionMode` is none."),
                    ));
                    ignored = new;
                    known
                }
                _ if is_frozen => {
                    observer.notice(Notice::new(
                        "COLUMNS_RESCUED",
                        format!(
                            "The table cannot be widened, so what is new in {names} goes to the rescued-data column."
                        ),
                    ));
                    known
                }
                _ => {
                    has_grown = true;
                    grown
                }
            }
        }
    };
    ignored.retain(|name| !fields.iter().any(|field| field.name() == name));
    let sql: Vec<_> = fields
        .iter()
        .map(|field| format!("{} {}", quote_name(field.name()), sql_type_name(field.data_type(), quote_name)))
        .collect();
    let table = files.table(if infers { Columns::Target(fields) } else { Columns::Declared(fields) }).await?;
    let table = table.with_inferred_types(|name| infers && !is_hinted(name, options));
    let table = if evolution == Some(Evolution::Drop) { table.ignoring_columns(ignored) } else { table };
    Ok(Reading { table, schema: infers.then(|| sql.join(", ")), has_grown })
}

fn is_hinted(column: &str, options: &StreamOptions) -> bool {
    options.hints.iter().any(|hint| hint.path.first().is_some_and(|first| same_name(first, column)))
}

/// Hints that were added since the stream began count too.
fn hinted(mut fields: Vec<Field>, files: &FileSource, options: &StreamOptions) -> Vec<Field> {
    options.hints.iter().for_each(|hint| hint.apply(&mut fields));
    fields.retain(|field| files.options().rescued_column().is_none_or(|rescued| !same_name(rescued, field.name())));
    fields
}

/// A known type changes only if it `widens`, and then only to one that holds all its values.
fn grown(known: &[Field], found: &[Field], widens: bool) -> Vec<Field> {
    let column = |field: &Field| Column::new(field.name(), field.data_type().clone());
    let mut columns = widened(
        &Definition { columns: known.iter().map(column).collect(), ..Definition::default() },
        found.iter().cloned(),
    )
    .columns;
    for own in columns.iter_mut().filter(|_| widens) {
        if let Some(wider) =
            found.iter().map(column).find(|found| same_name(&found.name, &own.name) && holds_all_of(found, own))
        {
            own.data_type = wider.data_type;
        }
    }
    columns.iter().map(Column::field).collect()
}
