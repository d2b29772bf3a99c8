//! `INSERT`.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::logical_expr::LogicalPlan;
use inlet_binder::assign::{Assignment, Prepared, by_name, listed, widened};
use inlet_binder::{Attribute, BindExt, Binder, BoundRelation, Scope, rows};
use inlet_error::{Condition, Error, Result};
use inlet_functions::{CastMode, Typed};
use inlet_plan::{Expr, Matching, Relation};
use inlet_session::{NamedTable, Session};
use inlet_storage::Access;
use inlet_table::{Change, Column, Commit, Definition, Partitioning, WriteConstraints};
use inlet_values::{canonical, may_round, type_name};
use serde_json::json;

use crate::overwrite::Overwrite;
use crate::write_options::{RepeatedWrite, WriteOptions};
use crate::{Command, CommandNode, Execution, Input, OnConflict, TableWrite, reads_table};

/// `INSERT`, or a writer builder's write to a table that exists.
pub struct Insert {
    /// The table.
    pub target: NamedTable,
    /// Whether it replaces some or all of the table's rows.
    pub overwrites: bool,
    /// What the table has once the write is committed.
    definition: Definition,
    rules: Arc<WriteConstraints>,
    overwrite: Overwrite,
    options: WriteOptions,
    commit: Commit,
}

impl Command for Insert {
    fn details(&self) -> String {
        format!("target={}, mode={}", self.target, if self.overwrites { "overwrite" } else { "append" })
    }

    fn schema(&self) -> SchemaRef {
        result_schema()
    }

    fn execute<'f>(&'f self, session: &'f Session, input: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            let change = Change::write(&self.definition, self.overwrites);
            let mut write =
                TableWrite::begin(session, self.target.table.as_ref(), &change, self.commit.clone()).await?;
            write.store(&self.rules, input.ok_or_else(|| Error::internal("no rows to insert"))?).await?;
            let inserted = write.new_rows();
            let removed = self.overwrite.remove(session, &mut write).await;
            write.or_abort(removed).await?;
            write.commit(OnConflict::PassIfBlind).await?;
            self.options.acknowledge(session)?;
            rows::batch(&result_schema(), vec![json!([inserted, inserted])]).map(Some)
        })
    }
}

fn result_schema() -> SchemaRef {
    rows::uniform(&["num_affected_rows", "num_inserted_rows"], &DataType::Int64)
}

/// A write to a table that exists, before it is bound.
pub(crate) struct Insertion<'a> {
    pub target: NamedTable,
    pub overwrite: bool,
    /// SQL's assignment rounds a value to fit its column. A writer builder's does not.
    pub allows_rounding: bool,
    pub matching: &'a Matching,
    pub partition: &'a [(String, Option<Expr>)],
    pub options: WriteOptions,
    pub rows: &'a Relation,
}

pub(super) async fn plan(session: &Session, insert: &inlet_plan::Insert) -> Result<LogicalPlan> {
    let mut options = WriteOptions::new(session, &insert.options)?;
    if options.overwrites_schema {
        return Err(Error::unsupported("`overwriteSchema` in INSERT, rather than CREATE OR REPLACE TABLE,"));
    }
    options.replace_where = insert.replace_where.clone().or(options.replace_where);
    let target = session.target(&insert.table, Access::default()).await?;
    let overwrite = insert.overwrite || insert.replace_where.is_some();
    Insertion {
        target,
        overwrite,
        allows_rounding: true,
        matching: &insert.matching,
        partition: &insert.partition,
        options,
        rows: &insert.query,
    }
    .plan(session)
    .await
}

/// A cell of `VALUES` goes straight to its column's type, so that its neighbours in other rows cannot change it.
fn cell_value(binder: &mut Binder<'_>, cell: &Expr, column: Option<&Column>) -> Result<Typed> {
    match column {
        Some(column) if cell.is_keyword("default") && (column.generated.is_some() || column.identity.is_some()) => {
            Err(Error::request(
                "UNSUPPORTED_FEATURE",
                format!(
                    "DEFAULT for the generated column `{}` is not supported. List the other columns instead.",
                    column.name
                ),
            ))
        }
        Some(column) if cell.is_keyword("default") => binder.default_of(column),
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
        if self.options.replace_where.is_some() && !self.overwrite {
            return Err(Error::request("INVALID_OPTION_VALUE", "`replaceWhere` applies only when overwriting."));
        }
        if self.options.is_repeat(self.target.table.as_ref()).await? {
            let repeat = RepeatedWrite { target: self.target, options: self.options, schema: result_schema() };
            return CommandNode::plan(session, repeat, None);
        }
        let (Prepared { plan, rules }, definition, overwrite) =
            session.bind(|binder| self.bind(binder, session)).await?;
        let commit = self.commit(session, &plan, &definition)?;
        let Self { target, overwrite: overwrites, options, .. } = self;
        CommandNode::plan(
            session,
            Insert { target, overwrites, definition, rules, overwrite, options, commit },
            Some(plan),
        )
    }

    fn commit(&self, session: &Session, rows: &LogicalPlan, definition: &Definition) -> Result<Commit> {
        let table = self.target.table.as_ref();
        let mut commit = self.options.commit(session, table.format(), "WRITE");
        commit.reads_table = reads_table(rows, table)? || self.overwrite;
        commit.parameters.extend([
            ("mode", if self.overwrite { "Overwrite" } else { "Append" }.to_owned()),
            ("partitionBy", json!(definition.partition_names()).to_string()),
        ]);
        commit.parameters.extend(self.options.replace_where.clone().map(|predicate| ("predicate", predicate)));
        Ok(commit)
    }

    fn bind(&self, binder: &mut Binder<'_>, session: &Session) -> Result<(Prepared, Definition, Overwrite)> {
        let relation = self.bind_rows(binder)?;
        let (mut definition, mut values) = self.matched(&relation, self.target.table.definition())?;
        if !self.allows_rounding {
            self.refuse_rounding(&definition, &values)?;
        }
        let fixed = self.static_partitions(binder, &definition)?;
        for (position, value) in &fixed {
            if values[*position].replace(value.clone()).is_some() {
                let message =
                    format!("`{}` is given both in PARTITION and by the query.", definition.columns[*position].name);
                return Err(Error::request("STATIC_PARTITION_COLUMN_IN_INSERT_COLUMN_LIST", message));
            }
        }
        let overwrite = self.replaced_rows(binder, session, &definition, &fixed)?;
        definition.checks.extend(self.options.replace_where.clone().map(|sql| ("of REPLACE WHERE".to_owned(), sql)));
        let mode = if *self.matching == Matching::Name { CastMode::StoreByName } else { CastMode::Store };
        let prepared = binder.prepare(Assignment::new(&definition, relation.plan, values, mode))?;
        Ok((prepared, definition, overwrite))
    }

    fn bind_rows(&self, binder: &mut Binder<'_>) -> Result<BoundRelation> {
        let (Relation::Values(rows), Matching::Position | Matching::List(_)) = (self.rows, self.matching) else {
            return binder.relation(self.rows);
        };
        let definition = self.target.table.definition();
        let positions = positions(definition, self.matching, self.partition)?;
        let column = |at: usize| positions.get(at).map(|position| &definition.columns[*position]);
        let rows = rows
            .iter()
            .map(|row| row.iter().enumerate().map(|(at, cell)| cell_value(binder, cell, column(at))).collect());
        let rows = rows.collect::<Result<_>>()?;
        binder.inline_table(rows)
    }

    fn refuse_rounding(&self, definition: &Definition, values: &[Option<Typed>]) -> Result<()> {
        let mut given =
            definition.columns.iter().zip(values).filter_map(|(column, value)| Some((column, value.as_ref()?)));
        let rounded = given.find(|(column, value)| may_round(&canonical(&value.data_type), &column.data_type));
        let Some((column, value)) = rounded else { return Ok(()) };
        let message = format!(
            "`{}` is {} in {}, which cannot hold every {} exactly. Cast it.",
            column.name,
            type_name(&column.data_type),
            self.target,
            type_name(&value.data_type)
        );
        Err(Error::request("DELTA_FAILED_TO_MERGE_FIELDS", message))
    }

    /// The position and value of each column that `PARTITION` fixes.
    fn static_partitions(&self, binder: &mut Binder<'_>, definition: &Definition) -> Result<Vec<(usize, Typed)>> {
        let is_partitioning =
            |at: &usize| definition.partitioned_by.contains(&Partitioning::by(&definition.columns[*at].name));
        let mut fixed = Vec::new();
        for (name, value) in self.partition {
            let Some(position) = definition.position(name).filter(is_partitioning) else {
                let message = format!("{} is not partitioned by `{name}`.", self.target);
                return Err(Error::request("NON_PARTITION_COLUMN", message));
            };
            let Some(value) = value else { continue };
            let value = binder.expr(value, Scope::default())?;
            let value = binder.stored_as(value, &definition.columns[position], CastMode::Store)?;
            fixed.push((position, Typed::from(value.constant("A partition's value")?)));
        }
        Ok(fixed)
    }

    fn replaced_rows(
        &self,
        binder: &mut Binder<'_>,
        session: &Session,
        definition: &Definition,
        fixed: &[(usize, Typed)],
    ) -> Result<Overwrite> {
        let table = self.target.table.as_ref();
        let is_dynamic = self.options.overwrites_dynamically && fixed.len() < definition.partitioned_by.len();
        match &self.options.replace_where {
            _ if !self.overwrite => Ok(Overwrite::Nothing),
            Some(sql) => Overwrite::matching(binder, session, table, definition, |binder, columns| {
                binder.stored_expr(sql, columns, "REPLACE WHERE")
            }),
            None if is_dynamic => Overwrite::partitions(binder, session, table, definition),
            None if fixed.is_empty() => Ok(Overwrite::Everything),
            None => Overwrite::matching(binder, session, table, definition, |binder, columns| {
                let equalities = fixed.iter().map(|(at, value)| {
                    Ok(binder.rules.call("<=>", vec![columns[*at].value.clone(), value.clone()])?.expr)
                });
                Ok(Typed::condition(inlet_functions::junction(equalities.collect::<Result<_>>()?, true, false)))
            }),
        }
    }

    /// The table's definition, widened if that is asked for, and the query's value for each of its columns.
    fn matched(&self, relation: &BoundRelation, original: &Definition) -> Result<(Definition, Vec<Option<Typed>>)> {
        if *self.matching == Matching::Name {
            let definition = if self.options.merges_schema {
                widened(original, relation.shown().map(Attribute::field))
            } else {
                original.clone()
            };
            let extra = |name: &str| {
                Error::request(
                    Condition::ExtraColumns,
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
