//! The small results that statements give.

use std::sync::Arc;

use crate::{Attribute, BoundRelation};
use arrow::array::RecordBatch;
use arrow::array::RecordBatchOptions;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::json::ReaderBuilder;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::ident;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use inlet_error::Result;
use inlet_functions::Typed;
use serde_json::Value;

/// A schema whose columns may all be NULL.
pub fn schema<'a>(columns: impl IntoIterator<Item = (&'a str, DataType)>) -> SchemaRef {
    Arc::new(Schema::new(
        columns.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect::<Vec<_>>(),
    ))
}

/// A schema whose columns are all of one type.
pub fn uniform(names: &[&str], data_type: &DataType) -> SchemaRef {
    schema(names.iter().map(|name| (*name, data_type.clone())))
}

/// Some rows. Each is an object, or an array of values in the schema's order.
pub fn batch(schema: &SchemaRef, rows: Vec<Value>) -> Result<RecordBatch> {
    let named = |row| match row {
        Value::Array(values) => schema.fields().iter().map(|field| field.name().clone()).zip(values).collect(),
        object => object,
    };
    let mut decoder = ReaderBuilder::new(Arc::clone(schema)).with_batch_size(rows.len().max(1)).build_decoder()?;
    decoder.serialize(&rows.into_iter().map(named).collect::<Vec<Value>>())?;
    Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(Arc::clone(schema))))
}

/// A table of these rows.
pub fn table(batch: RecordBatch) -> Result<Arc<MemTable>> {
    Ok(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))
}

/// The plan of these rows.
pub fn plan(batch: RecordBatch) -> Result<LogicalPlan> {
    Ok(LogicalPlanBuilder::scan("result", provider_as_source(table(batch)?), None)?.build()?)
}

/// The plan of some rows of strings.
pub fn strings(names: &[&str], rows: Vec<Value>) -> Result<LogicalPlan> {
    plan(batch(&uniform(names, &DataType::Utf8), rows)?)
}

/// Likewise for columns that may share a name.
pub fn plan_of_any_names(batch: &RecordBatch) -> Result<LogicalPlan> {
    let fields = batch.schema_ref().fields().iter().enumerate();
    let numbered: Vec<_> = fields.clone().map(|(at, field)| field.as_ref().clone().with_name(at.to_string())).collect();
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    let plan =
        plan(RecordBatch::try_new_with_options(Arc::new(Schema::new(numbered)), batch.columns().to_vec(), &options)?)?;
    let named = fields
        .map(|(at, field)| Attribute::new(field.name(), Typed::new(ident(at.to_string()), field.data_type().clone())));
    BoundRelation { plan, attributes: named.collect() }.into_plan()
}
