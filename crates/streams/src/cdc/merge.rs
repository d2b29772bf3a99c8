//! The plan that sorts a step's changes together with the rows and marks of their keys, and stores what follows from them.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::datatypes::DataType;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, ident, lit};
use datafusion::physical_plan::streaming::PartitionStream;
use inlet_binder::{BindExt, Binder, BoundRelation, filtered};
use inlet_commands::{Located, Rewrite, TableWrite};
use inlet_error::{Error, Result};
use inlet_files::FileTable;
use inlet_functions::{CastMode, Typed};
use inlet_session::{Session, Source};
use inlet_table::Table;

use super::columns::Columns;
use super::marks::{Marks, query};
use super::timeline::{Extra, Kind, Timelines};
use super::{ARRIVAL, DELETE, GIVEN, SEQUENCE, TRUNCATE};
use crate::keys::KeySet;
use crate::rows::Rows;
use crate::state::Attachments;

pub(super) struct Merge<'a> {
    pub session: &'a Session,
    pub columns: &'a Arc<Columns>,
    /// Absent if all its rows go.
    pub table: Option<&'a dyn Table>,
    pub events: &'a Attachments,
    pub marks: &'a Marks<'a>,
}

/// Rows of one kind, with a value for each of the table's columns and then for each [`Extra`].
struct Entries {
    plan: LogicalPlan,
    values: Vec<Typed>,
}

/// The last truncation. All changes before it are void.
struct Truncation {
    sequence: ScalarValue,
    /// Its number among the step's changes, if it is one of them.
    arrival: Option<ScalarValue>,
}

impl Merge<'_> {
    /// Gives the number of ties.
    pub async fn run(&self, write: &mut TableWrite<'_>) -> Result<u64> {
        let truncation = self.truncation().await?;
        let keys = self.changed_keys().await?;
        let sorted = self.sorted_entries(truncation.as_ref(), &keys)?;
        let timelines = Timelines::new(self.columns, self.session.frame(sorted)?.create_physical_plan().await?);
        let changes = StreamingTable::try_new(Arc::clone(timelines.schema()), vec![Arc::new(timelines.clone())])?;
        let changes =
            self.session.binder().source(&Source::Other { table: Arc::new(changes), qualifier: Vec::new() })?;
        let is_computed = |at: usize| {
            self.columns.definition.columns[at].generated.is_some()
                && !self.columns.keys.contains(&at)
                && !self.columns.values.contains(&at)
        };
        Rewrite::apply(self.session, write, self.table, &self.columns.definition, changes, is_computed).await?;
        Ok(timelines.ties.load(Ordering::Relaxed))
    }

    async fn truncation(&self) -> Result<Option<Truncation>> {
        let mut latest: Option<Truncation> = None;
        for (files, is_new) in [(&self.marks.stored, false), (self.events, true)] {
            let arrival =
                if is_new { format!(", max(struct({SEQUENCE}, {ARRIVAL})).`{ARRIVAL}`") } else { String::new() };
            let sql = format!("SELECT max({SEQUENCE}){arrival} FROM source WHERE {TRUNCATE}");
            let plan = query(self.session, &sql, files.rows(self.session)?).await?.into_plan()?;
            let mut found = Rows::of(self.session, plan).only_row().await?;
            let sequence = found.remove(0);
            if !sequence.is_null() && latest.as_ref().is_none_or(|earlier| earlier.sequence <= sequence) {
                latest = Some(Truncation { sequence, arrival: found.pop() });
            }
        }
        Ok(latest)
    }

    async fn changed_keys(&self) -> Result<KeySet> {
        let events = source(&mut self.session.binder(), self.events.rows(self.session)?)?;
        let keys = self.columns.keys.iter().map(|at| Ok(named(&events, self.columns.name(*at))?.expr));
        KeySet::of(Rows::of(self.session, events.plan.clone()).select(keys.collect::<Result<Vec<_>>>()?)).await
    }

    /// In order of key and sequence. Only new changes have an arrival, so they come after the rest.
    fn sorted_entries(&self, truncation: Option<&Truncation>, keys: &KeySet) -> Result<LogicalPlan> {
        let binder = &mut self.session.binder();
        let mut all = vec![self.new_entries(binder, truncation)?];
        let mut known = vec![self.mark_entries(binder)?];
        known.extend(self.table.map(|table| self.row_entries(binder, table)).transpose()?);
        match (truncation.filter(|truncation| truncation.arrival.is_some()), self.table) {
            (Some(truncation), Some(table)) => {
                all.extend(known.into_iter().chain([self.deletes_of_all(binder, table, truncation)?]))
            }
            _ => {
                for entries in known {
                    all.push(self.of_changed_keys(entries, keys)?);
                }
            }
        }
        let name = |at: usize| format!("entry {at}");
        let mut union: Option<LogicalPlanBuilder> = None;
        for Entries { plan, values } in all {
            let plan = LogicalPlanBuilder::new(plan)
                .project(values.into_iter().enumerate().map(|(at, value)| value.expr.alias(name(at))))?;
            union = Some(if let Some(earlier) = union { earlier.union(plan.build()?)? } else { plan });
        }
        let extras = [Extra::Sequence, Extra::Arrival, Extra::Kind].map(|extra| extra.position(self.columns));
        let order = self.columns.keys.iter().chain(&extras).map(|at| ident(name(*at)).sort(true, true));
        Ok(union.ok_or_else(|| Error::internal("no changes"))?.sort(order)?.build()?)
    }

    /// A column that no flow gives has its default, for a new row to take.
    fn new_entries(&self, binder: &mut Binder<'_>, truncation: Option<&Truncation>) -> Result<Entries> {
        let events = source(binder, self.events.rows(self.session)?)?;
        let mut entries = self.sequenced(&events, [Kind::Upsert, Kind::Delete])?;
        for (at, column) in self.columns.definition.columns.iter().enumerate() {
            entries.values[at] = named(&events, &column.name).or_else(|_| binder.default_of(column))?;
        }
        entries.values[Extra::Arrival.position(self.columns)] = named(&events, ARRIVAL)?;
        if let Some(truncation) = truncation {
            let compared = |operator| {
                binder.rules.call(operator, vec![named(&events, SEQUENCE)?, truncation.sequence.clone().into()])
            };
            let arrival = named(&events, ARRIVAL)?.expr;
            let arrives_later = truncation.arrival.clone().map_or(lit(true), |own| arrival.gt(lit(own)));
            let is_later = compared(">")?.expr.or(compared("=")?.expr.and(arrives_later));
            entries.plan = filtered(entries.plan, Some(Typed::condition(is_later)))?;
        }
        Ok(entries)
    }

    fn mark_entries(&self, binder: &mut Binder<'_>) -> Result<Entries> {
        let marks = source(binder, self.marks.stored.rows(self.session)?)?;
        let mut entries = self.sequenced(&marks, [Kind::Mark, Kind::Tombstone])?;
        entries.values[Extra::Given.position(self.columns)] = named(&marks, GIVEN)?;
        Ok(entries)
    }

    /// The keys and sequences of changes or marks, but for truncations. Deletes are of the second of the `kinds`.
    fn sequenced(&self, rows: &BoundRelation, kinds: [Kind; 2]) -> Result<Entries> {
        let mut values = self.nulls()?;
        for at in &self.columns.keys {
            values[*at] = named(rows, self.columns.name(*at))?;
        }
        let [upsert, delete] = kinds.map(|kind| lit(kind as i8));
        let kind = datafusion::logical_expr::when(named(rows, DELETE)?.expr, delete).otherwise(upsert)?;
        values[Extra::Kind.position(self.columns)] = Typed::new(kind, DataType::Int8);
        values[Extra::Sequence.position(self.columns)] = named(rows, SEQUENCE)?;
        Ok(Entries { plan: filtered(rows.plan.clone(), Some(Typed::condition(!named(rows, TRUNCATE)?.expr)))?, values })
    }

    fn row_entries(&self, binder: &mut Binder<'_>, table: &dyn Table) -> Result<Entries> {
        let located = Located::new(binder, table.provider(self.session.environment())?, Vec::new())?;
        let mut values = self.nulls()?;
        let own = located.columns_as(binder, &self.columns.definition.columns)?;
        values.splice(..own.len(), own.into_iter().map(|column| column.value));
        if let Some(history) = &self.columns.history {
            let start =
                binder.rules.cast(values[history.start].clone(), &self.columns.sequence_type, CastMode::Store)?;
            values[Extra::Sequence.position(self.columns)] = start;
        }
        values[Extra::Kind.position(self.columns)] = ScalarValue::Int8(Some(Kind::Row as i8)).into();
        values[Extra::File.position(self.columns)..]
            .iter_mut()
            .zip(located.identity())
            .for_each(|(value, own)| *value = own);
        Ok(Entries { plan: located.rows.plan, values })
    }

    /// A truncation deletes each key of the table.
    fn deletes_of_all(&self, binder: &mut Binder<'_>, table: &dyn Table, truncation: &Truncation) -> Result<Entries> {
        let mut entries = self.row_entries(binder, table)?;
        entries.values[Extra::Sequence.position(self.columns)] = truncation.sequence.clone().into();
        entries.values[Extra::Kind.position(self.columns)] = ScalarValue::Int8(Some(Kind::Delete as i8)).into();
        entries.values[Extra::Arrival.position(self.columns)] = ScalarValue::Int64(Some(0)).into();
        Ok(entries)
    }

    /// Some of other keys may stay. With no change among them, nothing follows from those.
    fn of_changed_keys(&self, entries: Entries, changed: &KeySet) -> Result<Entries> {
        let rows = Rows::of(self.session, entries.plan).select(entries.values.iter().map(|value| value.expr.clone()));
        let keys: Vec<_> = self.columns.keys.iter().map(|at| rows.values[*at].clone()).collect();
        let Rows { plan, values, .. } = changed.narrow(rows, &keys)?;
        let values = values.into_iter().zip(entries.values).map(|(value, own)| Typed::new(value, own.data_type));
        Ok(Entries { plan, values: values.collect() })
    }

    fn nulls(&self) -> Result<Vec<Typed>> {
        let own = self.columns.definition.columns.iter().map(|column| column.field().data_type().clone());
        own.chain(Extra::types(self.columns)).map(|data_type| Typed::null(&data_type)).collect()
    }
}

fn source(binder: &mut Binder<'_>, rows: FileTable) -> Result<BoundRelation> {
    binder.source(&Source::Files { table: Box::new(rows), qualifier: Vec::new() })
}

fn named(rows: &BoundRelation, name: &str) -> Result<Typed> {
    let found = rows.shown().find(|column| column.name == name);
    found.map(|column| column.value.clone()).ok_or_else(|| Error::internal(format!("no column {name}")))
}
