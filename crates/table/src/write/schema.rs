//! The Parquet schema of the files that we write.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use inlet_variant::is_variant;
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::LogicalType;
use parquet::errors::Result;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

/// Arrow's conversion, with each VARIANT marked as one.
pub(super) fn parquet_schema(schema: &Schema) -> Result<SchemaDescriptor> {
    let plain = ArrowSchemaConverter::new().with_coerce_types(true).convert(schema)?;
    Ok(SchemaDescriptor::new(marked(&plain.root_schema_ptr(), &DataType::Struct(schema.fields().clone()))?))
}

fn marked(node: &TypePtr, data_type: &DataType) -> Result<TypePtr> {
    let inner: Vec<_> = match data_type {
        DataType::Struct(fields) => fields.iter().map(|field| field.data_type().clone()).collect(),
        // A list's items are within a repeated group, as a map's entries are.
        DataType::List(item) => vec![DataType::Struct([Arc::clone(item)].into())],
        DataType::Map(entries, _) => vec![entries.data_type().clone()],
        _ => return Ok(Arc::clone(node)),
    };
    let about = node.get_basic_info();
    let fields = node.get_fields().iter().zip(&inner);
    let logical = is_variant(data_type).then(|| LogicalType::variant(Some(1))).or(about.logical_type_ref().cloned());
    let group = Type::group_type_builder(about.name())
        .with_logical_type(logical)
        .with_id(about.has_id().then(|| about.id()))
        .with_fields(fields.map(|(field, data_type)| marked(field, data_type)).collect::<Result<_>>()?);
    Ok(Arc::new(if about.has_repetition() { group.with_repetition(about.repetition()) } else { group }.build()?))
}
