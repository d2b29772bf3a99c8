//! The few steps from which the plans about state are built.

use arrow::datatypes::DataType;
use datafusion::common::{Column, ScalarValue};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Projection, SortExpr, WindowFrame,
    WindowFunctionDefinition, ident, lit,
};
use inlet_binder::{BindExt, buffered, filtered};
use inlet_error::{Error, Result};
use inlet_files::FileTable;
use inlet_functions::{Aggregation, Typed, Window};
use inlet_session::{Session, Source};

/// Some values of each row of a plan, which are known by their positions.
#[derive(Clone)]
pub(crate) struct Rows<'a> {
    pub session: &'a Session,
    pub plan: LogicalPlan,
    pub values: Vec<Expr>,
}

impl<'a> Rows<'a> {
    /// All the columns of a plan.
    pub fn of(session: &'a Session, plan: LogicalPlan) -> Self {
        Self { session, values: plan.schema().columns().into_iter().map(Expr::Column).collect(), plan }
    }

    /// The ordinary columns of some files.
    pub fn of_files(session: &'a Session, table: FileTable) -> Result<Self> {
        let rows = session.binder().source(&Source::Files { table: Box::new(table), qualifier: Vec::new() })?;
        let values = rows.shown().map(|column| column.value.expr.clone()).collect();
        Self { session, plan: rows.plan, values }.computed()
    }

    /// Other values of the same rows.
    pub fn select(&self, values: impl IntoIterator<Item = Expr>) -> Self {
        Self { session: self.session, plan: self.plan.clone(), values: values.into_iter().collect() }
    }

    /// With these values after the others.
    pub fn and(mut self, values: impl IntoIterator<Item = Expr>) -> Self {
        self.values.extend(values);
        self
    }

    /// With only the first values.
    pub fn truncated(mut self, width: usize) -> Self {
        self.values.truncate(width);
        self
    }

    pub fn types(&self) -> Result<Vec<DataType>> {
        self.values.iter().map(|value| Ok(value.get_type(self.plan.schema())?)).collect()
    }

    /// Some values of its rows as keys, in which the two zeros are one.
    pub fn keys(&self, values: impl IntoIterator<Item = Expr>) -> Result<Vec<Expr>> {
        let keys = self.select(values);
        let key = |(value, data_type): (Expr, DataType)| match data_type.is_floating() {
            true => Ok(self.session.rules.key(Typed::new(value, data_type), "A key")?.expr),
            false => Ok(value),
        };
        let types = keys.types()?;
        keys.values.into_iter().zip(types).map(key).collect()
    }

    fn fresh_name(&self) -> String {
        format!("value#{}", self.session.new_attribute_id())
    }

    /// With a plan of just the values, each a column of a new name.
    pub fn computed(self) -> Result<Self> {
        let names: Vec<_> = self.values.iter().map(|_| Column::new_unqualified(self.fresh_name())).collect();
        Ok(Self::of(self.session, self.named(&names)?))
    }

    /// The plan of the values as these columns, by which it can take another plan's place.
    pub fn named(self, columns: &[Column]) -> Result<LogicalPlan> {
        let named = self.values.into_iter().zip(columns);
        let named = named.map(|(value, column)| value.unalias().alias_qualified(column.relation.clone(), &column.name));
        Ok(LogicalPlan::Projection(Projection::try_new(named.collect(), self.plan.into())?))
    }

    pub fn filter(self, condition: Expr) -> Result<Self> {
        Ok(Self { plan: filtered(self.plan, Some(Typed::condition(condition)))?, ..self })
    }

    pub fn union(self, other: Self) -> Result<Self> {
        let session = self.session;
        let plan = LogicalPlanBuilder::new(self.computed()?.plan).union(other.computed()?.plan)?;
        Ok(Self::of(session, plan.build()?))
    }

    /// A row for each group, of its keys and then the aggregates.
    pub fn aggregate(self, keys: &[Expr], calls: impl IntoIterator<Item = Expr>) -> Result<Self> {
        let keys = keys.iter().map(|key| key.clone().unalias().alias(self.fresh_name()));
        let columns = self.plan.schema().columns().into_iter().map(Expr::Column);
        let input = Projection::try_new(keys.clone().chain(columns).collect(), self.plan.clone().into())?;
        let keys = input.schema.columns().into_iter().take(keys.len()).map(Expr::Column).collect();
        let calls = calls.into_iter().map(|call| call.unalias().alias(self.fresh_name())).collect();
        let plan = Aggregate::try_new(LogicalPlan::Projection(input).into(), keys, calls)?;
        Ok(Self::of(self.session, LogicalPlan::Aggregate(plan)))
    }

    /// With one more value: a function of the rows up to this one, among those that have the same first `keys` values.
    /// They are in order of the value at a position, from the least on if `is_ascending`.
    pub fn running(
        self,
        function: WindowFunctionDefinition,
        arguments: &[usize],
        keys: usize,
        order: Option<(usize, bool)>,
    ) -> Result<Self> {
        let rows = self.computed()?;
        let order: Vec<SortExpr> =
            order.iter().map(|(at, is_ascending)| rows.values[*at].clone().sort(*is_ascending, true)).collect();
        let window = Window { partition: rows.values[..keys].to_vec(), order, frame: WindowFrame::new(Some(true)) };
        let arguments = arguments.iter().map(|at| rows.values[*at].clone()).collect();
        let call = Aggregation { window: Some(window), ..Aggregation::default() }.call(function, arguments);
        let name = rows.fresh_name();
        let plan = datafusion::logical_expr::Window::try_new(vec![call.alias(&name)], rows.plan.into())?;
        Ok(Self { plan: LogicalPlan::Window(plan), ..rows }.and([ident(name)]))
    }

    /// One of the rows that have the same first `keys` values: that with the greatest value at the position `by`, or any.
    pub fn one_of_each(self, keys: usize, by: Option<usize>) -> Result<Self> {
        let width = self.values.len();
        let numbered = self.running(row_number_udwf().into(), &[], keys, by.map(|at| (at, false)))?;
        let is_first = numbered.values[width].clone().eq(lit(1_u64));
        numbered.truncated(width).filter(is_first)
    }

    /// Computes them now, in memory or in a spill file, and says how many they are.
    pub async fn buffer(self) -> Result<(usize, Self)> {
        let session = self.session;
        let (count, plan) = buffered(session, self.computed()?.plan).await?;
        Ok((count, Self::of(session, plan).computed()?))
    }

    /// The values of aggregates over all the rows.
    pub async fn totals(&self, calls: Vec<Expr>) -> Result<Vec<ScalarValue>> {
        self.clone().aggregate(&[], calls)?.only_row().await
    }

    /// The values of a plan that has one row.
    pub async fn only_row(self) -> Result<Vec<ScalarValue>> {
        let batches = self.session.frame(self.computed()?.plan)?.collect().await?;
        let batch = batches.iter().find(|batch| batch.num_rows() > 0);
        let batch = batch.ok_or_else(|| Error::internal("an aggregate without a row"))?;
        batch.columns().iter().map(|column| Ok(ScalarValue::try_from_array(column, 0)?)).collect()
    }
}

/// The rows of some plans that have the same columns, if there are any plans.
pub(crate) fn union_of(session: &Session, plans: impl IntoIterator<Item = LogicalPlan>) -> Result<Option<LogicalPlan>> {
    let mut plans = plans.into_iter();
    let Some(first) = plans.next() else { return Ok(None) };
    let columns = first.schema().columns();
    let union = |all, next| Rows::of(session, all).union(Rows::of(session, next))?.named(&columns);
    plans.try_fold(first, union).map(Some)
}
