//! The types that Parquet's schema and Spark's notes give columns, where the library's are not those.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, IntervalMonthDayNanoArray};
use arrow::datatypes::{DataType, Field, IntervalMonthDayNano};
use inlet_error::Result;
use inlet_values::find_field;
use inlet_variant::{from_stored, has_parts_of_variant};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::schema::types::SchemaDescriptor;
use serde_json::Value;

use super::footer::Footer;
use crate::ReadOptions;
use crate::format::decoding::{Decoding, Decodings, children};
use crate::format::spark::{self, Calendar};
use crate::plan::{Binding, ReadPlan};

/// Walks the file's columns and its leaves together.
struct Walk<'a> {
    schema: &'a SchemaDescriptor,
    next_leaf: usize,
    calendar: Calendar,
}

/// There is no `plan` yet when the columns are being inferred.
pub(super) fn decodings(footer: &Footer, options: &ReadOptions, plan: Option<&ReadPlan>) -> Decodings {
    let noted =
        footer.note("org.apache.spark.sql.parquet.row.metadata").and_then(|json| serde_json::from_str(json).ok());
    let spark_schema: Value = noted.unwrap_or_default();
    let calendar = Calendar::of(|key| footer.note(key), options);
    let mut walk = Walk { schema: &footer.declared, next_leaf: 0, calendar };
    let fields = footer.metadata.schema().fields();
    let of_column = |(at, field): (usize, &Arc<Field>)| {
        let wants_bytes = |plan: &ReadPlan| {
            let mut sources = plan.columns.iter().map(|column| &column.source);
            sources.any(|source| holds_binary(source.data_type()) && find_field(fields, source) == Some(at))
        };
        // A table's format says what its UUIDs are.
        let has_uuids = plan.is_none_or(|plan| {
            plan.binding == Binding::Inferred || !holds_uuid(field.data_type()) || !wants_bytes(plan)
        });
        walk.decoding(field.data_type(), &spark_schema["fields"][at]["type"], has_uuids)
    };
    Decodings(fields.iter().enumerate().map(of_column).collect())
}

fn holds_binary(data_type: &DataType) -> bool {
    data_type.is_binary() || children(data_type).iter().any(|child| holds_binary(child.data_type()))
}

fn holds_uuid(data_type: &DataType) -> bool {
    *data_type == DataType::FixedSizeBinary(16) || children(data_type).iter().any(|child| holds_uuid(child.data_type()))
}

impl Walk<'_> {
    fn decoding(&mut self, data_type: &DataType, spark_type: &Value, has_uuids: bool) -> Decoding {
        if !data_type.is_nested() {
            return self.of_leaf(data_type, spark_type, has_uuids);
        }
        let entry = || serde_json::json!({ "fields": [{ "type": spark_type["keyType"] }, { "type": spark_type["valueType"] }] });
        let mut is_variant = *spark_type == "variant";
        let mut inner = Vec::new();
        for (at, child) in children(data_type).iter().enumerate() {
            is_variant |= child.name() == "metadata" && self.next_is_in_variant();
            inner.push(match data_type {
                DataType::List(_) => self.decoding(child.data_type(), &spark_type["elementType"], has_uuids),
                DataType::Map(..) => self.decoding(child.data_type(), &entry(), has_uuids),
                _ => self.decoding(child.data_type(), &spark_type["fields"][at]["type"], has_uuids),
            });
        }
        match is_variant && has_parts_of_variant(data_type) {
            true => Decoding::whole(from_stored),
            false => Decoding::of_parent(data_type, inner),
        }
    }

    fn of_leaf(&mut self, data_type: &DataType, spark_type: &Value, has_uuids: bool) -> Decoding {
        let Some(leaf) = self.schema.columns().get(self.next_leaf) else { return Decoding::AsItIs };
        self.next_leaf += 1;
        match data_type {
            DataType::FixedSizeBinary(16) if has_uuids && leaf.logical_type_ref() == Some(&LogicalType::Uuid) => {
                Decoding::uuid()
            }
            DataType::FixedSizeBinary(12) if leaf.converted_type() == ConvertedType::INTERVAL => {
                Decoding::whole(intervals)
            }
            _ => spark::decoding_of(spark_type.as_str().unwrap_or_default(), data_type)
                .unwrap_or_else(|| self.calendar.decoding(data_type, leaf.physical_type() == Physical::INT96)),
        }
    }

    fn next_is_in_variant(&self) -> bool {
        let parent = || {
            let (_, path) = self.schema.columns().get(self.next_leaf)?.path().parts().split_last()?;
            path.iter().try_fold(self.schema.root_schema(), |group, name| {
                group.get_fields().iter().find(|field| field.name() == name).map(AsRef::as_ref)
            })
        };
        matches!(parent().and_then(|parent| parent.get_basic_info().logical_type_ref()), Some(LogicalType::Variant(_)))
    }
}

/// Each has three numbers of four bytes: its months, days and milliseconds.
fn intervals(stored: &ArrayRef) -> Result<ArrayRef> {
    let interval = |bytes: Option<&[u8]>| {
        let ([months, days, milliseconds], _) = bytes?.as_chunks() else { return None };
        let nanoseconds = i64::from(u32::from_le_bytes(*milliseconds)) * 1_000_000;
        Some(IntervalMonthDayNano::new(i32::from_le_bytes(*months), i32::from_le_bytes(*days), nanoseconds))
    };
    Ok(Arc::new(stored.as_fixed_size_binary().iter().map(interval).collect::<IntervalMonthDayNanoArray>()))
}
