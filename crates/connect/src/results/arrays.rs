//! Arrow's layouts. Clients know only the plainest of each type, and some misread the others in silence.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, RecordBatchOptions, StructArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, DurationMicrosecondType, Field, IntervalDayTimeType, IntervalUnit, Schema, TimeUnit};
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use inlet_error::{Error, Result};
use inlet_values::{canonical, list_of, map_of, map_parts};
use inlet_variant::is_variant;

/// The layout in which clients read a type.
pub(super) fn client_type(data_type: &DataType) -> DataType {
    match canonical(data_type) {
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Microsecond, zone),
        DataType::Interval(IntervalUnit::DayTime) | DataType::Duration(_) => DataType::Duration(TimeUnit::Microsecond),
        DataType::List(element) => list_of(client_type(element.data_type())),
        DataType::Struct(fields) if is_variant(data_type) => DataType::Struct(fields.iter().rev().cloned().collect()),
        DataType::Struct(fields) => DataType::Struct(
            fields.iter().map(|field| Field::new(field.name(), client_type(field.data_type()), true)).collect(),
        ),
        ref map if let Some((key, value)) = map_parts(map) => map_of(client_type(key), client_type(value)),
        other => other,
    }
}

/// A whole Arrow stream of one batch.
pub(crate) fn encode(rows: &RecordBatch) -> Result<Bytes> {
    let field = |field: &Arc<Field>| Field::new(field.name(), client_type(field.data_type()), true);
    let rows = conformed(rows, Schema::new(rows.schema().fields().iter().map(field).collect::<Vec<_>>()))?;
    let mut writer =
        StreamWriter::try_new(Vec::with_capacity(super::size_of_rows(&rows)? / 8 * 9 + 1024), &rows.schema())?;
    writer.write(&rows)?;
    Ok(writer.into_inner()?.into())
}

/// The same rows, with the names and layouts of a schema.
pub(crate) fn conformed(rows: &RecordBatch, schema: Schema) -> Result<RecordBatch> {
    let columns = rows.columns().iter().zip(schema.fields()).map(|(column, field)| conform(column, field.data_type()));
    let columns = columns.collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::new(schema), columns, &options)?)
}

fn conform(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(match (array.data_type(), to) {
        (from, _) if from == to => Arc::clone(array),
        (DataType::Struct(_), DataType::Struct(_)) => Arc::new(conform_struct(array.as_struct(), to)?),
        (DataType::List(_), DataType::List(element)) => {
            let lists = array.as_list::<i32>();
            let values = conform(lists.values(), element.data_type())?;
            Arc::new(ListArray::try_new(Arc::clone(element), lists.offsets().clone(), values, lists.nulls().cloned())?)
        }
        (DataType::Map(..), DataType::Map(entry, _)) => {
            let maps = array.as_map();
            let entries = conform_struct(maps.entries(), entry.data_type())?;
            Arc::new(MapArray::try_new(
                Arc::clone(entry),
                maps.offsets().clone(),
                entries,
                maps.nulls().cloned(),
                false,
            )?)
        }
        (DataType::Interval(IntervalUnit::DayTime), DataType::Duration(_)) => {
            let micros =
                |days: i32, millis: i32| (i64::from(days) * 86_400_000 + i64::from(millis)).saturating_mul(1000);
            let intervals = array.as_primitive::<IntervalDayTimeType>();
            Arc::new(
                intervals.unary::<_, DurationMicrosecondType>(|interval| micros(interval.days, interval.milliseconds)),
            )
        }
        _ => cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?,
    })
}

/// Fields pair up by position, but for the two of a VARIANT, which clients have in the other order.
fn conform_struct(structs: &StructArray, to: &DataType) -> Result<StructArray> {
    let mismatch = || Error::request("INVALID_PLAN_INPUT", "A struct does not have the fields of its type.");
    let DataType::Struct(fields) = to else { return Err(mismatch()) };
    let is_by_name = is_variant(to) || is_variant(structs.data_type());
    let child = |(position, field): (usize, &Arc<Field>)| {
        let child = if is_by_name { structs.column_by_name(field.name()) } else { structs.columns().get(position) };
        conform(child.ok_or_else(mismatch)?, field.data_type())
    };
    let children = fields.iter().enumerate().map(child).collect::<Result<_>>()?;
    Ok(StructArray::try_new_with_length(fields.clone(), children, structs.nulls().cloned(), structs.len())?)
}
