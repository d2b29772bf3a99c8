//! A dataset as a table, which binds it whenever it is scanned.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::{self, TableProvider};
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableProviderFilterPushDown, TableType, ident};
use datafusion::physical_plan::ExecutionPlan;
use inlet_binder::BindExt;
use inlet_error::{Error, Result};

use super::Dataset;

const NAME: &str = "dataset";

/// Its columns are named by their positions, since a dataset may have two of one name.
struct DatasetTable {
    dataset: Dataset,
    schema: SchemaRef,
}

/// A plan with the dataset's columns.
pub(super) fn scan(dataset: &Dataset) -> Result<LogicalPlan> {
    let columns = dataset.checked.schema();
    let fields = columns
        .fields()
        .iter()
        .enumerate()
        .map(|(at, field)| Field::new(at.to_string(), field.data_type().clone(), true));
    let table = DatasetTable { dataset: dataset.clone(), schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())) };
    let named = columns.columns().into_iter().enumerate();
    let named = named.map(|(at, column)| ident(at.to_string()).alias_qualified(column.relation, column.name));
    Ok(LogicalPlanBuilder::scan(NAME, provider_as_source(Arc::new(table)), None)?.project(named)?.build()?)
}

/// The same plan with its datasets bound in place, so that a write can see which tables it reads.
pub(super) async fn inlined(plan: LogicalPlan) -> Result<LogicalPlan> {
    let table_of = |step: &LogicalPlan| match step {
        LogicalPlan::TableScan(scan)
            if scan.projection.is_none() && scan.filters.is_empty() && scan.fetch.is_none() =>
        {
            source_as_provider(&scan.source).ok().filter(|table| table.is::<DatasetTable>())
        }
        _ => None,
    };
    let mut tables = Vec::new();
    plan.apply_with_subqueries(|step| {
        tables.extend(table_of(step));
        Ok(TreeNodeRecursion::Continue)
    })?;
    let mut bound = Vec::new();
    for table in &tables {
        if let Some(dataset) = table.downcast_ref::<DatasetTable>() {
            bound.push((table, dataset.bind().await?.into_unoptimized_plan()));
        }
    }
    let inline = |step: LogicalPlan| match table_of(&step)
        .and_then(|own| bound.iter().find(|(table, _)| Arc::ptr_eq(table, &own)))
    {
        Some((_, rows)) => Ok(Transformed::yes(LogicalPlanBuilder::new(rows.clone()).alias(NAME)?.build()?)),
        None => Ok(Transformed::no(step)),
    };
    Ok(plan.transform_up_with_subqueries(inline)?.data)
}

impl DatasetTable {
    async fn bind(&self) -> Result<datafusion::dataframe::DataFrame> {
        let operation = self.dataset.begin()?;
        let plan = operation.bind(|binder| binder.relation(&self.dataset.rows)?.into_plan()).await?;
        let now = plan.schema();
        let mut columns = Vec::new();
        for (at, (qualifier, field)) in self.dataset.checked.schema().iter().enumerate() {
            match now.field_with_name(qualifier, field.name()) {
                Ok(found) if found.data_type() == field.data_type() => {
                    columns.push(Expr::from((qualifier, field)).alias(at.to_string()));
                }
                _ => {
                    let message = format!(
                        "`{}` has gone or changed its type since the rows were loaded. Load them again.",
                        field.name()
                    );
                    return Err(Error::request("DELTA_SCHEMA_CHANGE_SINCE_ANALYSIS", message));
                }
            }
        }
        Ok(operation.frame(plan)?.select(columns)?)
    }
}

#[async_trait]
impl TableProvider for DatasetTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::common::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Exact; filters.len()])
    }

    async fn scan(
        &self,
        _: &dyn catalog::Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let mut rows = self.bind().await?;
        for filter in filters {
            rows = rows.filter(filter.clone())?;
        }
        if let Some(positions) = projection {
            rows = rows.select(positions.iter().map(|at| ident(at.to_string())))?;
        }
        rows.limit(0, limit)?.create_physical_plan().await
    }
}

impl fmt::Debug for DatasetTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAME)
    }
}
