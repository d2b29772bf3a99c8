//! `CREATE TABLE` of plain files.

use datafusion::logical_expr::LogicalPlan;
use inlet_binder::assign::{check_unique, listed};
use inlet_binder::{BindExt, BoundRelation, Resolver, reader_options};
use inlet_catalog::{FilesEntry, TableEntry, TableName};
use inlet_error::{Error, Result};
use inlet_files::{EntryPoint, FileFormat};
use inlet_plan::{CreateTable, IfExists, SaveMode};
use inlet_session::{Files, Session};
use inlet_sql::quote_name;
use inlet_storage::{Access, Location, Selection};
use inlet_table::{Column, Definition};
use inlet_values::sql_type_name;

use super::writer_options;
use crate::create_table::{check_no_credential, check_properties, column};
use crate::export::{Exporting, RegisterFiles};
use crate::{CommandNode, NoOp};

pub(crate) async fn create(session: &Session, create: &CreateTable, format: &str) -> Result<LogicalPlan> {
    let unknown = |_| Error::unsupported(format!("A table USING {format}"));
    let format = FileFormat::named(format).map_err(unknown)?;
    let name = session.table_name(&create.name)?;
    check_clauses(create)?;
    match (session.relation(&name).await?, create.if_exists) {
        (None, _) => session.require(&name.namespace()).await?,
        (Some(_), IfExists::Keep) => {
            return CommandNode::plan(session, NoOp { reason: format!("{name} exists") }, None);
        }
        (Some(_), _) => {
            let message = format!("{name} already exists. Plain files replace no table: drop it first.");
            return Err(Error::request("TABLE_OR_VIEW_ALREADY_EXISTS", message));
        }
    }
    let entry = stage(session, &name, format, create.location.as_deref()).await?;
    let Some(query) = &create.query else {
        let files = over_folder(session, create, &entry, format).await?;
        return CommandNode::plan(
            session,
            RegisterFiles { name, entry: TableEntry { files: Some(files), ..entry } },
            None,
        );
    };
    let rows = session.bind(|binder| binder.relation(query)).await?;
    let files = files_entry(create, columns_of(&rows), Vec::new())?;
    let writer = writer_options(&name.to_string(), &files, &Vec::new())?;
    let mut export = Exporting::new(&entry.location, format.name(), SaveMode::ErrorIfExists, &writer, query);
    export.table = Some(RegisterFiles { name, entry: TableEntry { files: Some(files), ..entry.clone() } });
    export.plan(session, rows).await
}

/// Plain files keep no rule, and nothing would check the files that others put there.
fn check_clauses(create: &CreateTable) -> Result<()> {
    let clauses = [
        ("NOT NULL", create.columns.iter().any(|column| !column.nullable)),
        ("DEFAULT or GENERATED", create.columns.iter().any(|column| column.filling.is_some())),
        ("A constraint", !(create.checks.is_empty() && create.keys.is_empty())),
        ("Clustering or a schedule", !(create.clustered_by.is_empty() && create.remarks.is_empty())),
        ("A partition transform", create.partitioned_by.iter().any(|(_, transform)| transform.is_some())),
        ("A list of columns beside AS", create.query.is_some() && !create.columns.is_empty()),
    ];
    if let Some((clause, _)) = clauses.into_iter().find(|(_, is_given)| *is_given) {
        return Err(Error::unsupported(format!("{clause} in a table of plain files, rather than one USING DELTA,")));
    }
    check_properties(create.properties.iter().map(|(key, _)| key))?;
    check_no_credential(&[&create.properties[..], &create.options].concat())
}

async fn stage(session: &Session, name: &TableName, format: FileFormat, location: Option<&str>) -> Result<TableEntry> {
    let catalog = session.catalog(&name.catalog)?;
    if !catalog.keeps_plain_files() {
        let what = format!(
            "A table USING {} in the catalog {}, rather than a view over read_files,",
            format.name(),
            name.catalog
        );
        return Err(Error::unsupported(what));
    }
    let folder = location.map(Location::parse).transpose()?.map(|folder| folder.to_string());
    catalog.stage_table(name, format.name(), folder.as_deref(), &serde_json::Value::Null).await
}

fn columns_of(rows: &BoundRelation) -> Vec<Column> {
    rows.shown().map(|column| Column::new(&column.name, column.value.data_type.clone())).collect()
}

/// Columns that are not declared are inferred now, once. So are partition columns.
async fn over_folder(
    session: &Session,
    create: &CreateTable,
    entry: &TableEntry,
    format: FileFormat,
) -> Result<FilesEntry> {
    let options = reader_options(&create.options);
    let mut columns = create.columns.iter().map(column).collect::<Result<Vec<_>>>()?;
    if columns.is_empty() && entry.managed {
        return Err(Error::request(
            "UNABLE_TO_INFER_SCHEMA",
            "Declare the table's columns, or give it a LOCATION with files.",
        ));
    } else if columns.is_empty() {
        let source = Resolver(session).source_at(format.name(), &entry.location, &options, Vec::new()).await?;
        columns = columns_of(&session.binder().source(&source)?);
    }
    let files = Files {
        selection: Selection::parse(&entry.location)?,
        access: Access::default(),
        format: Some(format),
        entry: EntryPoint::Reader,
        options: &options,
        declared: columns.iter().map(|column| column.name.clone()).collect(),
    };
    let folder = Location::parse(&entry.location)?;
    let files = session.files(files).await?;
    let first = files.objects().next().and_then(|file| file.location.relative_to(&folder));
    let folders = first.and_then(|path| path.rsplit_once('/')).into_iter().flat_map(|(folders, _)| folders.split('/'));
    let is_column = |name: &&str| columns.iter().any(|column| inlet_values::same_name(&column.name, name));
    let found =
        folders.filter_map(|folder| Some(folder.split_once('=')?.0)).filter(is_column).map(str::to_owned).collect();
    files_entry(create, columns, found)
}

/// It is partitioned as the statement says, or else by the columns `found` in its folders' names.
fn files_entry(create: &CreateTable, columns: Vec<Column>, found: Vec<String>) -> Result<FilesEntry> {
    check_unique(columns.iter().map(|column| column.name.as_str()))?;
    let declared: Vec<_> = create.partitioned_by.iter().map(|(column, _)| column.clone()).collect();
    let definition = Definition { columns, ..Definition::default() };
    let partitions = listed(if declared.is_empty() { &found } else { &declared }, &definition)?;
    let columns = &definition.columns;
    let order = (0..columns.len()).filter(|at| !partitions.contains(at)).chain(partitions.iter().copied());
    let stored = |column: &Column| {
        let data_type = column.bounded_type.clone().unwrap_or_else(|| sql_type_name(&column.data_type, quote_name));
        (column.name.clone(), data_type, column.comment.clone())
    };
    Ok(FilesEntry {
        columns: order.map(|at| stored(&columns[at])).collect(),
        partitioned_by: partitions.iter().map(|at| columns[*at].name.clone()).collect(),
        options: create.options.clone(),
        comment: create.comment.clone(),
        properties: create.properties.iter().cloned().collect(),
    })
}
