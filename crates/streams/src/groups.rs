//! Keeps the groups of a `GROUP BY` up to date, for streams and for views.
//!
//! Its slot has a row for each group: the keys, the partials of the aggregates, the number of rows, and the version of
//! the table that wrote it. The row of the latest version counts, and one of no rows says that its group is gone.

mod partials;

use datafusion::common::{Column, ScalarValue};
use datafusion::functions_aggregate::count::count;
use datafusion::functions_aggregate::sum::sum;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use inlet_error::Result;
use inlet_functions::depends_on_row_order;
use inlet_session::Session;

use self::partials::{Formula, Kind, Partial};
use crate::keys::KeySet;
use crate::rows::Rows;
use crate::state::{Slot, State, is_storable};

/// What a `GROUP BY` or `DISTINCT` computes.
#[derive(Clone)]
pub(crate) struct Grouping {
    /// With an expiry, that is the first, and is not among the columns.
    pub keys: Vec<Expr>,
    has_expiry: bool,
    formulas: Vec<Formula>,
    /// The last counts the rows.
    partials: Vec<Partial>,
    /// Those of the step that it stands for.
    columns: Vec<Column>,
}

/// The groups that a step has touched, as rows of keys and partials.
pub(crate) struct Touched<'a> {
    pub before: Option<Rows<'a>>,
    pub after: Rows<'a>,
    pub count: usize,
}

impl Grouping {
    /// That of an aggregate or a `DISTINCT`, unless it has grouping sets or values that state cannot hold.
    pub fn of(session: &Session, step: &LogicalPlan) -> Result<Option<Self>> {
        let Some(input) = step.inputs().pop() else { return Ok(None) };
        let input = Rows::of(session, input.clone());
        let (keys, calls) = match step {
            LogicalPlan::Aggregate(step) => (step.group_expr.clone(), step.aggr_expr.clone()),
            _ => (input.values.clone(), Vec::new()),
        };
        if keys.iter().any(|key| matches!(key, Expr::GroupingSet(_))) {
            return Ok(None);
        }
        let mut formulas = Vec::new();
        let mut partials = Vec::new();
        for call in calls {
            let (formula, own) = Formula::of(call.unalias(), input.plan.schema())?;
            formulas.push(formula);
            partials.extend(own);
        }
        partials.push(Partial { call: count(lit(1)), kind: Kind::Count });
        let grouping =
            Self { keys: input.keys(keys)?, has_expiry: false, formulas, partials, columns: step.schema().columns() };
        Ok(grouping.summarize(input)?.types()?.iter().all(is_storable).then_some(grouping))
    }

    /// Has each group go once the watermark reaches a time, which its keys decide.
    pub fn expire_at(&mut self, expiry: Expr) {
        self.keys.insert(0, expiry);
        self.has_expiry = true;
    }

    /// The position of the expiry among the keys, if there is one.
    pub fn expiry(&self) -> Option<usize> {
        self.has_expiry.then_some(0)
    }

    /// Has `first`, `collect_list` and the like see the rows in order of a value.
    pub fn order_by(&mut self, value: &Expr) {
        for Partial { call, .. } in self.partials.iter_mut().filter(|partial| depends_on_row_order(&partial.call)) {
            if let Expr::AggregateFunction(function) = call
                && !function.params.distinct
            {
                function.params.order_by.push(value.clone().sort(true, true));
            }
        }
    }

    /// Whether rows can be added to a group without those that it had.
    pub fn can_gain_rows(&self) -> bool {
        self.partials.iter().all(Partial::can_gain_rows)
    }

    /// The aggregates that it computes from rows.
    pub fn calls(&self) -> impl Iterator<Item = Expr> {
        self.partials.iter().map(|partial| partial.call.clone())
    }

    /// The keys and partials of the groups of some rows.
    fn summarize<'a>(&self, input: Rows<'a>) -> Result<Rows<'a>> {
        input.aggregate(&self.keys, self.calls())
    }

    fn width(&self) -> usize {
        self.keys.len() + self.partials.len()
    }

    /// What the step gives for some groups, under its names.
    pub fn results(&self, groups: Rows<'_>) -> Result<LogicalPlan> {
        let (keys, partials) = groups.values.split_at(self.keys.len());
        let mut values = keys[usize::from(self.has_expiry)..].to_vec();
        let mut partials = partials.iter().cloned();
        for formula in &self.formulas {
            values.push(formula.value(&mut partials)?);
        }
        let has_rows = groups.values[self.width() - 1].clone().gt(lit(0_i64));
        // Without keys there is one group, even of no rows.
        let groups = if keys.is_empty() { groups.clone() } else { groups.clone().filter(has_rows)? };
        groups.select(values).named(&self.columns)
    }
}

/// The groups, as one step brings them up to date.
pub(crate) struct Groups<'a> {
    session: &'a Session,
    grouping: &'a Grouping,
    pub slot: Slot<'a>,
    /// That which the step makes.
    version: i64,
}

impl<'a> Groups<'a> {
    /// `input` has the columns that are grouped.
    pub fn open(
        state: &State,
        name: String,
        grouping: &'a Grouping,
        input: Rows<'a>,
        watermark: Option<i64>,
    ) -> Result<Self> {
        let session = input.session;
        let version = state.version();
        let like = grouping.summarize(input)?.and([lit(version)]);
        let slot = Slot::open(state, name, &like, grouping.keys.len(), grouping.expiry())?.with_watermark(watermark);
        Ok(Self { session, grouping, slot, version })
    }

    /// The groups among some rows of its slot.
    pub fn latest(&self, stored: Rows<'a>) -> Result<Rows<'a>> {
        let width = self.grouping.width();
        let keys = self.grouping.keys.len();
        Ok(if self.slot.is_one_file() { stored } else { stored.one_of_each(keys, Some(width))? }.truncated(width))
    }

    /// What the step gives for all the groups.
    pub fn results(&self) -> Result<LogicalPlan> {
        self.grouping.results(self.latest(self.slot.rows()?)?)
    }

    /// Takes in rows that were `added` and `removed`. Where a group cannot follow from those, it is computed from
    /// what `all_rows` gives: at least those of the groups that have some keys.
    pub async fn update(
        &mut self,
        added: Option<LogicalPlan>,
        removed: Option<LogicalPlan>,
        all_rows: impl FnOnce(&KeySet) -> Result<LogicalPlan>,
    ) -> Result<Option<Touched<'a>>> {
        let is_first = self.slot.is_empty() && removed.is_none();
        let Some(changes) = self.changes(added, removed.clone())? else { return Ok(None) };
        let (count, changes) = changes.buffer().await?;
        let summaries = changes.clone().truncated(self.grouping.width());
        if count == 0 {
            return Ok(None);
        } else if is_first {
            self.store(summaries.clone().and([lit(self.version)])).await?;
            return Ok(Some(Touched { before: None, after: summaries, count }));
        }
        let loses_rows = removed.is_some() && self.loses_rows(&changes).await?;
        let follows = |partial: &Partial| if loses_rows { partial.can_lose_rows() } else { partial.can_gain_rows() };
        let keys = KeySet::of(changes.truncated(self.grouping.keys.len())).await?;
        let (_, before) = self.latest(keys.narrow_leading(self.slot.rows()?)?)?.buffer().await?;
        let is_combined = self.grouping.partials.iter().all(follows);
        let after = match is_combined {
            true => self.combine(before.clone().union(summaries)?)?,
            false => self.grouping.summarize(Rows::of(self.session, all_rows(&keys)?))?,
        };
        let (count, after) = after.buffer().await?;
        let stored = after.clone().and([lit(self.version)]);
        let may_miss_groups = loses_rows && !is_combined && !self.grouping.keys.is_empty();
        self.store(if may_miss_groups { self.with_tombstones(stored, &before)? } else { stored }).await?;
        Ok(Some(Touched { before: Some(before), after, count }))
    }

    /// The keys and partials that the changes add, and then how many rows they take away.
    fn changes(&self, added: Option<LogicalPlan>, removed: Option<LogicalPlan>) -> Result<Option<Rows<'a>>> {
        let summarize = |plan| self.grouping.summarize(Rows::of(self.session, plan));
        let gains = added.map(summarize).transpose()?.map(|gains| gains.and([lit(0_i64)]));
        let Some(mut losses) = removed.map(summarize).transpose()? else { return Ok(gains) };
        let rows = losses.values[self.grouping.width() - 1].clone();
        let values = losses.values[self.grouping.keys.len()..].iter_mut().zip(&self.grouping.partials);
        for (value, _) in values.filter(|(_, partial)| partial.can_lose_rows()) {
            *value = -value.clone();
        }
        let losses = losses.and([rows]);
        gains.map_or(Ok(losses.clone()), |gains| gains.union(losses)).map(Some)
    }

    async fn loses_rows(&self, changes: &Rows<'_>) -> Result<bool> {
        let lost = changes.totals(vec![sum(changes.values[self.grouping.width()].clone())]).await?;
        Ok(matches!(lost[..], [ScalarValue::Int64(Some(1..))]))
    }

    /// One row for each group, from several.
    fn combine(&self, rows: Rows<'a>) -> Result<Rows<'a>> {
        let Grouping { keys, partials, .. } = self.grouping;
        let values = rows.values.clone();
        let (keys, values) = values.split_at(keys.len());
        let calls = partials.iter().zip(values).map(|(partial, value)| partial.combine(value.clone()));
        let mut groups = rows.aggregate(keys, calls)?;
        for (value, partial) in groups.values[keys.len()..].iter_mut().zip(partials) {
            *value = partial.combined(value.clone());
        }
        Ok(groups)
    }

    /// With a row for each group that was there `before`, and is missing.
    fn with_tombstones(&self, stored: Rows<'a>, before: &Rows<'a>) -> Result<Rows<'a>> {
        let keys = self.grouping.keys.len();
        let width = self.grouping.width();
        let types = before.types()?;
        let nulls = types[keys..width - 1].iter().map(|data_type| Ok(lit(ScalarValue::try_from(data_type)?)));
        let gone = before.clone().truncated(keys).and(nulls.collect::<Result<Vec<_>>>()?);
        stored.union(gone.and([lit(0_i64), lit(self.version)]))?.one_of_each(keys, Some(width - 1))
    }

    async fn store(&mut self, groups: Rows<'a>) -> Result<()> {
        let keys = self.grouping.keys.len();
        let width = self.grouping.width();
        self.slot.add(groups, |merged| merged.one_of_each(keys, Some(width))).await
    }
}
