//! `INSERT`.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::LogicalPlan;
use inlet_error::{Error, Result};
use inlet_functions::{CastMode, Typed};
use inlet_sql::{Insert, Matching};
use inlet_storage::Access;
use inlet_table::{Change, Column, Definition, Partitioning};
use serde_json::json;
use sqlparser::ast::{Expr, Query, SetExpr};

use super::assign::{Assignment, by_name, listed, widened};
use super::overwrite::Overwrite;
use super::write::{self, Rows, WriteOptions, reads_table};
use crate::bind::{Attribute, Binder, Relation, Scope, is_word};
use crate::effect::Effect;
use crate::open::NamedTable;
use crate::rows;
use crate::session::Session;

/// A write to a table that exists.
pub(crate) struct Insertion<'a> {
    pub target: NamedTable,
    pub overwrite: bool,
    pub matching: &'a Matching,
    pub partition: &'a [(String, Option<Expr>)],
    pub options: WriteOptions,
    pub rows: Rows<'a>,
}

pub(super) async fn plan(session: &Session, insert: &Insert) -> Result<LogicalPlan> {
    let mut options = WriteOptions::new(session, &insert.options)?;
    if options.overwrites_schema {
        return Err(Error::unsupported("`overwriteSchema` in INSERT, rather than CREATE OR REPLACE TABLE,"));
    }
    options.replace_where = insert.replace_where.clone().or(options.replace_where);
    let target = session.target(&insert.table, Access::default()).await?;
    let overwrite = insert.overwrite || insert.replace_where.is_some();
    let table = Arc::clone(&target.table);
    let rows = |binder: &mut Binder<'_>| match &*insert.query {
        Query { with: None, order_by: None, limit_clause: None, body, .. }
            if let SetExpr::Values(values) = &**body
                && insert.matching != Matching::Name =>
        {
            let columns: Vec<_> = positions(table.definition(), &insert.matching, &insert.partition)?
                .into_iter()
                .map(|at| &table.definition().columns[at])
                .collect();
            let rows = values.rows.iter().map(|row| {
                row.iter().enumerate().map(|(at, cell)| cell_value(binder, cell, columns.get(at).copied())).collect()
            });
            let rows = rows.collect::<Result<_>>()?;
            binder.inline_table(rows)
        }
        query => binder.query(query),
    };
    Insertion { target, overwrite, matching: &insert.matching, partition: &insert.partition, options, rows: &rows }
        .plan(session)
        .await
}

/// A cell of `VALUES` goes straight to its column's type, so that its neighbours in other rows cannot change it.
fn cell_value(binder: &mut Binder<'_>, cell: &Expr, column: Option<&Column>) -> Result<Typed> {
    match column {
        Some(column) if is_word(cell, "default") && (column.generated.is_some() || column.identity.is_some()) => {
            Err(Error::request(
                "UNSUPPORTED_FEATURE",
                format!(
                    "DEFAULT for the generated column `{}` is not supported. List the other columns instead.",
                    column.name
                ),
            ))
        }
        Some(column) if is_word(cell, "default") => binder.default_of(column),
        Some(column) if !column.data_type.is_nested() => {
            binder.expr(cell, Scope::default()).and_then(|value| binder.stored_as(value, column, CastMode::Store))
        }
        _ => binder.expr(cell, Scope::default()),
    }
}

/// The columns that the query's values go to, in order.
fn positions(definition: &Definition, matching: &Matching, partition: &[(String, Option<Expr>)]) -> Result<Vec<usize>> {
    let fixed: Vec<_> = partition
        .iter()
        .filter(|(_, value)| value.is_some())
        .filter_map(|(name, _)| definition.position(name))
        .collect();
    match matching {
        Matching::List(names) => listed(names, definition),
        _ => Ok((0..definition.columns.len()).filter(|at| !fixed.contains(at)).collect()),
    }
}

impl Insertion<'_> {
    pub async fn plan(self, session: &Session) -> Result<LogicalPlan> {
        let table = &self.target.table;
        let schema = rows::uniform(&["num_affected_rows", "num_inserted_rows"], &DataType::Int64);
        let description = format!("INSERT {} {}", if self.overwrite { "OVERWRITE" } else { "INTO" }, self.target);
        if self.options.replace_where.is_some() && !self.overwrite {
            return Err(Error::request("INVALID_OPTION_VALUE", "`replaceWhere` applies only when overwriting."));
        }
        let session = session.clone();
        if self.options.is_repeat(table.as_ref()).await? {
            return write::repeated(&session, description, schema);
        }
        let (prepared, definition, overwrite) = session.bind(|binder| self.bind(binder, &session)).await?;
        let fields: Vec<_> = definition.columns.iter().map(Column::field).collect();
        let transaction = table.begin(&Change::Write { widen: fields, removes: self.overwrite }).await?;
        let mut commit = self.options.commit(&session, table.format(), "WRITE");
        commit.reads_table = reads_table(&prepared.plan, table.as_ref())? || self.overwrite;
        commit.parameters.extend([
            ("mode", if self.overwrite { "Overwrite" } else { "Append" }.to_owned()),
            ("partitionBy", json!(definition.partition_names()).to_string()),
        ]);
        commit.parameters.extend(self.options.replace_where.clone().map(|predicate| ("predicate", predicate)));
        Effect::plan(description, Arc::clone(&schema), Some(prepared.plan), async move |input| {
            let mut written = write::store(transaction.layout(), Some(prepared.rules), input).await?;
            let inserted = written.rows();
            let removed = overwrite.remove(&session, transaction.as_ref(), &mut written, &mut commit).await;
            written.discard_unless(removed, transaction.layout()).await?;
            write::commit(&session, transaction, &written, &commit).await?;
            rows::batch(&schema, vec![json!([inserted, inserted])]).map(Some)
        })
    }

    fn bind(
        &self,
        binder: &mut Binder<'_>,
        session: &Session,
    ) -> Result<(super::assign::Prepared, Definition, Overwrite)> {
        let relation = (self.rows)(binder)?;
        let original = self.target.table.definition();
        let (mut definition, mut values) = self.matched(&relation, original)?;
        let mut fixed = Vec::new();
        for (name, value) in self.partition {
            let position = definition
                .position(name)
                .filter(|at| definition.partitioned_by.contains(&Partitioning::by(&definition.columns[*at].name)));
            let position = position.ok_or_else(|| {
                Error::request("NON_PARTITION_COLUMN", format!("{} is not partitioned by `{name}`.", self.target))
            })?;
            let Some(value) = value else { continue };
            let value = binder
                .expr(value, Scope::default())
                .and_then(|value| binder.stored_as(value, &definition.columns[position], CastMode::Store))?;
            let value = Typed::from(value.constant("A partition's value")?);
            if values[position].replace(value.clone()).is_some() {
                return Err(Error::request(
                    "STATIC_PARTITION_COLUMN_IN_INSERT_COLUMN_LIST",
                    format!("`{name}` is given both in PARTITION and by the query."),
                ));
            }
            fixed.push((position, value));
        }
        let is_dynamic = self.options.overwrites_dynamically
            && !definition.partitioned_by.is_empty()
            && fixed.len() < definition.partitioned_by.len();
        let table = self.target.table.as_ref();
        let overwrite = match (self.overwrite, &self.options.replace_where) {
            (false, _) => Overwrite::Nothing,
            (true, Some(sql)) => Overwrite::matching(binder, session, table, &definition, |binder, columns| {
                binder.stored_expr(sql, columns, "REPLACE WHERE")
            })?,
            (true, None) if is_dynamic => Overwrite::partitions(binder, session, table, &definition)?,
            (true, None) if fixed.is_empty() => Overwrite::Everything,
            (true, None) => Overwrite::matching(binder, session, table, &definition, |binder, columns| {
                let equalities = fixed.iter().map(|(at, value)| {
                    Ok(binder.rules.call("<=>", vec![columns[*at].value.clone(), value.clone()])?.expr)
                });
                Ok(Typed::condition(inlet_functions::junction(equalities.collect::<Result<_>>()?, true, false)))
            })?,
        };
        definition.checks.extend(self.options.replace_where.clone().map(|sql| ("of REPLACE WHERE".to_owned(), sql)));
        let mode = if *self.matching == Matching::Name { CastMode::StoreByName } else { CastMode::Store };
        let prepared = binder.prepare(Assignment::new(&definition, relation.plan, values, mode))?;
        Ok((prepared, definition, overwrite))
    }

    /// The table's definition, widened if that is asked for, and the query's value for each of its columns.
    fn matched(&self, relation: &Relation, original: &Definition) -> Result<(Definition, Vec<Option<Typed>>)> {
        if *self.matching == Matching::Name {
            let definition = if self.options.merges_schema {
                widened(original, relation.shown().map(Attribute::field))
            } else {
                original.clone()
            };
            let extra = |name: &str| {
                Error::request(
                    "INCOMPATIBLE_DATA_FOR_TABLE.EXTRA_COLUMNS",
                    format!("{} has no column `{name}`. The option `mergeSchema` adds it.", self.target),
                )
            };
            return by_name(relation, &definition, extra).map(|values| (definition, values));
        }
        let mut positions = positions(original, self.matching, self.partition)?;
        let given = relation.shown().count();
        let mut definition = original.clone();
        if self.options.merges_schema && *self.matching == Matching::Position {
            definition = widened(original, relation.shown().skip(positions.len()).map(Attribute::field));
            positions.extend(original.columns.len()..definition.columns.len());
        }
        if given != positions.len() {
            let class = if given > positions.len() {
                "INSERT_COLUMN_ARITY_MISMATCH.TOO_MANY_DATA_COLUMNS"
            } else {
                "INSERT_COLUMN_ARITY_MISMATCH.NOT_ENOUGH_DATA_COLUMNS"
            };
            let names = inlet_error::few(positions.iter().map(|at| format!("`{}`", definition.columns[*at].name)));
            return Err(Error::request(
                class,
                format!(
                    "The query gives {given} columns, but {} takes {} here: {names}.",
                    self.target,
                    positions.len()
                ),
            ));
        }
        let mut values = vec![None; definition.columns.len()];
        positions.into_iter().zip(relation.shown()).for_each(|(at, column)| values[at] = Some(column.value.clone()));
        Ok((definition, values))
    }
}
