//! Rows that are in memory: those that a client sends, and those that are kept for it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use arrow::ipc::reader::StreamReader;
use bytes::{Buf, Bytes};
use datafusion::dataframe::DataFrame;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::logical_expr::LogicalPlanBuilder;
use futures::TryStreamExt;
use inlet_error::Result;
use inlet_functions::declared_fields;
use inlet_plan::{Relation, Step};
use inlet_values::{canonical, list_of, map_of, map_parts};
use inlet_variant::variant_type;

use super::sources::as_sql;
use super::types::parse_json;
use crate::proto::{invalid_plan, required};
use crate::results::{batches, conformed};
use crate::session::{Context, KeptRows};

/// What a client has sent: Arrow streams, and perhaps the schema as Spark has it.
pub(super) fn decode(streams: Vec<Bytes>, declared: Option<&str>) -> Result<Relation> {
    let mut sent = None;
    let mut all = Vec::new();
    for stream in streams {
        let reader = StreamReader::try_new(stream.reader(), None)?;
        sent = Some(reader.schema());
        all.extend(reader.collect::<Result<Vec<_>, _>>()?);
    }
    let declared = declared.filter(|declared| !declared.is_empty());
    // Arrow's types can say more than a schema in SQL, which has no intervals.
    let mut fields = match sent {
        Some(sent) => sent
            .fields()
            .iter()
            .map(|field| field.as_ref().clone().with_data_type(own_type(field.data_type())))
            .collect(),
        None => declared_fields(&as_sql(required(declared, "rows or a schema")?)?)?,
    };
    if let Some(json) = declared.filter(|declared| declared.starts_with('{')) {
        name_as_declared(&mut fields, json)?;
    }
    in_memory(&fields, &all)
}

fn name_as_declared(fields: &mut [Field], json: &str) -> Result<()> {
    let json = parse_json(json)?;
    let declared = json["fields"].as_array().filter(|declared| declared.len() == fields.len());
    for (field, declared) in
        fields.iter_mut().zip(declared.ok_or_else(|| invalid_plan("has rows that do not fit their schema"))?)
    {
        let name = declared["name"].as_str().unwrap_or_default();
        *field = Field::new(name, field.data_type().clone(), declared["nullable"] != false);
    }
    Ok(())
}

/// The layout in which we have a type that a client has sent.
fn own_type(sent: &DataType) -> DataType {
    match sent {
        DataType::Struct(fields) if fields.iter().any(|field| field.metadata().contains_key("variant")) => {
            variant_type()
        }
        DataType::Struct(fields) => DataType::Struct(
            fields.iter().map(|field| Field::new(field.name(), own_type(field.data_type()), true)).collect(),
        ),
        DataType::List(element) | DataType::LargeList(element) => list_of(own_type(element.data_type())),
        map if let Some((key, value)) = map_parts(map) => map_of(own_type(key), own_type(value)),
        DataType::Duration(_) => DataType::Duration(TimeUnit::Microsecond),
        DataType::Timestamp(_, zone) => canonical(&DataType::Timestamp(TimeUnit::Microsecond, zone.clone())),
        other => canonical(other),
    }
}

/// Some batches, whose columns become these fields. Two may have one name.
fn in_memory(fields: &[Field], batches: &[RecordBatch]) -> Result<Relation> {
    let numbered = fields
        .iter()
        .enumerate()
        .map(|(at, field)| Field::new(at.to_string(), field.data_type().clone(), field.is_nullable()));
    let schema = Schema::new(numbered.collect::<Vec<_>>());
    let batches = batches.iter().map(|batch| conformed(batch, schema.clone())).collect::<Result<_>>()?;
    let table = provider_as_source(Arc::new(MemTable::try_new(Arc::new(schema), vec![batches])?));
    let plan = LogicalPlanBuilder::scan("local", table, None)?.build()?;
    Ok(Relation::Extension(Arc::new(plan))
        .then(Step::RenameAll(fields.iter().map(|field| field.name().clone()).collect())))
}

pub(crate) fn no_rows(schema: &Schema) -> Result<Relation> {
    in_memory(&schema.fields().iter().map(|field| field.as_ref().clone()).collect::<Vec<_>>(), &[])
}

/// Computes some rows. They count against the memory limit for as long as they are kept.
pub(crate) async fn kept_in_memory(context: &Context, rows: DataFrame) -> Result<KeptRows> {
    let memory = MemoryConsumer::new("a cached DataFrame").register(&context.engine.runtime().memory_pool);
    let fields: Vec<_> = rows.schema().fields().iter().map(|field| field.as_ref().clone()).collect();
    let mut batches = batches(rows).await?;
    let mut all = Vec::new();
    while let Some(batch) = batches.try_next().await? {
        memory.try_grow(crate::results::size_of_rows(&batch)?)?;
        all.push(batch);
    }
    Ok(KeptRows { rows: in_memory(&fields, &all)?, _memory: Some(Arc::new(memory)) })
}
