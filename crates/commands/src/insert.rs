//! `INSERT`.

mod new_rows;
mod replace;

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::logical_expr::LogicalPlan;
use inlet_binder::assign::{Assignment, Prepared};
use inlet_binder::{BindExt, Binder, rows};
use inlet_error::{Error, Result};
use inlet_functions::Typed;
use inlet_plan::ReplaceMatched;
use inlet_session::{NamedTable, Session};
use inlet_storage::Access;
use inlet_table::{Change, Commit, Definition, WriteConstraints};
use inlet_values::{canonical, may_round, type_name};
use serde_json::json;

pub(crate) use self::new_rows::{Matched, NewRows};
use crate::overwrite::Overwrite;
use crate::write_options::{RepeatedWrite, WriteOptions};
use crate::{Command, CommandNode, Execution, Input, OnConflict, TableWrite, files_table, reads_table};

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
            let change = Change::write(&self.definition, self.overwrite.removes());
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
    pub replace_matched: Option<&'a ReplaceMatched>,
    pub options: WriteOptions,
    pub rows: NewRows<'a>,
}

pub(super) async fn plan(session: &Session, insert: &inlet_plan::Insert) -> Result<LogicalPlan> {
    if let Some((name, entry)) = session.files_table(&insert.table).await? {
        return files_table::insert(session, &name, &entry, insert).await;
    }
    let mut options = WriteOptions::new(session, &insert.options)?;
    if options.overwrites_schema {
        return Err(Error::unsupported("`overwriteSchema` in INSERT, rather than CREATE OR REPLACE TABLE,"));
    }
    options.replace_where = insert.replace_where.clone().or(options.replace_where);
    let target = session.target(&insert.table, Access::default()).await?;
    let replace_matched = insert.replace_matched.as_ref();
    let overwrite = insert.overwrite || insert.replace_where.is_some() || replace_matched.is_some();
    let rows = NewRows { merges_schema: options.merges_schema, ..NewRows::of(insert, target.to_string()) };
    Insertion { target, overwrite, allows_rounding: true, replace_matched, options, rows }.plan(session).await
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
        let Matched { relation, mut definition, values, fixed } =
            self.rows.bind(binder, self.target.table.definition())?;
        if !self.allows_rounding {
            self.refuse_rounding(&definition, &values)?;
        }
        let overwrite = self.replaced_rows(binder, session, &definition, &fixed)?;
        definition.checks.extend(self.options.replace_where.clone().map(|sql| ("of REPLACE WHERE".to_owned(), sql)));

        let prepared = binder.prepare(Assignment::new(&definition, relation.plan, values, self.rows.cast_mode()))?;
        Ok((prepared, definition, overwrite))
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
            _ if let Some(how) = self.replace_matched => {
                let source = self.rows.bind(binder, table.definition())?;
                replace::matched_rows(binder, session, &self.target, how, source)
            }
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
}
