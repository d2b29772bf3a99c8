//! Typed arrays from variants and from JSON, and variants from typed arrays.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StringArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use chrono::{DateTime, NaiveDate};
use inlet_error::{Error, Result, excerpt};
use inlet_values::{Printer, TextRules, timestamp_ntz_type, timestamp_type, type_name};
use inlet_variant::parquet::{ObjectFieldBuilder, VariantBuilderExt, VariantDecimal16};
use inlet_variant::{Encoded, Variant, VariantColumn, Variants, is_variant};

use super::convert;
use crate::coerce::map_parts;
use crate::value::{Value, build, reader};

/// A value that carries its own structure.
pub(crate) trait Node: Sized + Clone {
    /// The class of the error for one that does not fit its type.
    const MISMATCH: &'static str;

    fn is_null(&self) -> bool;
    fn elements(&self) -> Option<Vec<Self>>;
    fn members(&self) -> Option<Vec<(String, Self)>>;
    fn encoded(&self) -> Option<Encoded>;
    fn json(&self, zone: Option<Tz>) -> String;
    /// Nothing, if it is not a value of that type.
    fn leaf(&self, to: &DataType, builder: &Builder) -> Option<Value<'static>>;
}

pub(crate) struct Builder {
    /// Fail on what does not fit, rather than make it NULL.
    pub is_strict: bool,
    pub zone: Option<Tz>,
    pub formats: TextRules,
}

impl Builder {
    pub fn variants(&self, nodes: Vec<Option<Variant<'_, '_>>>, to: &DataType) -> Result<ArrayRef> {
        self.build(nodes, to)
    }

    pub fn build<N: Node>(&self, nodes: Vec<Option<N>>, to: &DataType) -> Result<ArrayRef> {
        let nulls = |present: &mut dyn Iterator<Item = bool>| Some(present.collect::<NullBuffer>());
        Ok(match to {
            _ if is_variant(to) => {
                VariantColumn(nodes.iter().map(|node| node.as_ref()?.encoded()).collect()).finish()?
            }
            DataType::List(element) => {
                let lists = self.open(&nodes, to, N::elements)?;
                let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.as_ref().map_or(0, Vec::len)));
                let nulls = nulls(&mut lists.iter().map(Option::is_some));
                let values =
                    self.build(lists.into_iter().flatten().flatten().map(Some).collect(), element.data_type())?;
                Arc::new(ListArray::try_new(Arc::clone(element), offsets, values, nulls)?)
            }
            DataType::Map(entries, _) if let DataType::Struct(parts) = entries.data_type() => {
                let maps = self.open(&nodes, to, N::members)?;
                let offsets = OffsetBuffer::from_lengths(maps.iter().map(|map| map.as_ref().map_or(0, Vec::len)));
                let nulls = nulls(&mut maps.iter().map(Option::is_some));
                let (keys, values): (Vec<_>, Vec<_>) =
                    maps.into_iter().flatten().flatten().map(|(key, value)| (key, Some(value))).unzip();
                let pairs = StructArray::try_new(
                    parts.clone(),
                    vec![Arc::new(StringArray::from(keys)), self.build(values, parts[1].data_type())?],
                    None,
                )?;
                Arc::new(MapArray::try_new(Arc::clone(entries), offsets, pairs, nulls, false)?)
            }
            DataType::Struct(fields) => {
                let records = self.open(&nodes, to, N::members)?;
                let member = |record: &Option<Vec<(String, N)>>, name: &str| {
                    Some(record.as_ref()?.iter().rfind(|(key, _)| key == name)?.1.clone())
                };
                let children = fields.iter().map(|field| {
                    self.build(records.iter().map(|record| member(record, field.name())).collect(), field.data_type())
                });
                Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    children.collect::<Result<_>>()?,
                    nulls(&mut records.iter().map(Option::is_some)),
                    nodes.len(),
                )?)
            }
            _ => {
                let mut leaves = self.open(&nodes, to, |node| node.leaf(to, self))?;
                build(to, nodes.len(), &mut |row| Ok(leaves[row].take().unwrap_or(Value::Null)))?
            }
        })
    }

    fn open<N: Node, T>(
        &self,
        nodes: &[Option<N>],
        to: &DataType,
        open: impl Fn(&N) -> Option<T>,
    ) -> Result<Vec<Option<T>>> {
        let open = |node: &N| match open(node) {
            None if self.is_strict => Err(Error::data(
                N::MISMATCH,
                format!("The value {} is not a valid {}.", excerpt(&node.json(self.zone)), type_name(to)),
            )),
            opened => Ok(opened),
        };
        nodes.iter().map(|node| node.as_ref().filter(|node| !node.is_null()).map_or(Ok(None), open)).collect()
    }
}

impl<'a> Node for Variant<'a, 'a> {
    const MISMATCH: &'static str = "INVALID_VARIANT_CAST";

    fn is_null(&self) -> bool {
        matches!(self, Variant::Null)
    }

    fn elements(&self) -> Option<Vec<Self>> {
        let Variant::List(list) = self else { return None };
        (0..list.len()).map(|at| list.get(at)).collect()
    }

    fn members(&self) -> Option<Vec<(String, Self)>> {
        let Variant::Object(object) = self else { return None };
        Some(object.iter().map(|(key, value)| (key.to_owned(), value)).collect())
    }

    fn encoded(&self) -> Option<Encoded> {
        Encoded::new(self.clone()).ok()
    }

    fn json(&self, zone: Option<Tz>) -> String {
        let mut json = String::new();
        Printer { zone, omit_nulls: false }.variant_json(self, &mut json);
        json
    }

    fn leaf(&self, to: &DataType, builder: &Builder) -> Option<Value<'static>> {
        let decimal = |unscaled: i128, scale: u8| (Value::Decimal(unscaled), DataType::Decimal128(38, scale as i8));
        let is_text = *to == DataType::Utf8;
        let (value, from) = match self {
            _ if let Some(text) = self.as_string() => (text.to_owned().into(), DataType::Utf8),
            Variant::Binary(bytes) => (bytes.to_vec().into(), DataType::Binary),
            Variant::Date(date) => (date.to_epoch_days().into(), DataType::Date32),
            Variant::TimestampMicros(time) => (time.timestamp_micros().into(), timestamp_type()),
            Variant::TimestampNtzMicros(time) => (time.and_utc().timestamp_micros().into(), timestamp_ntz_type()),
            _ if is_text => return Some(self.json(builder.zone).trim_matches('"').to_owned().into()),
            Variant::BooleanTrue | Variant::BooleanFalse => {
                (matches!(self, Variant::BooleanTrue).into(), DataType::Boolean)
            }
            Variant::Int8(_) | Variant::Int16(_) | Variant::Int32(_) | Variant::Int64(_) => {
                (self.as_int64()?.into(), DataType::Int64)
            }
            Variant::Decimal4(value) => decimal(value.integer().into(), value.scale()),
            Variant::Decimal8(value) => decimal(value.integer().into(), value.scale()),
            Variant::Decimal16(value) => decimal(value.integer(), value.scale()),
            Variant::Float(value) => (f64::from(*value).into(), DataType::Float32),
            Variant::Double(value) => ((*value).into(), DataType::Float64),
            _ => return None,
        };
        if is_text && crate::coerce::is_moment(&from) {
            return Some(
                Printer { zone: builder.zone, omit_nulls: false }
                    .text(&build(&from, 1, &mut |_| Ok(value.clone())).ok()?, 0)
                    .ok()?
                    .into(),
            );
        }
        convert(value, &from, to, builder.zone).ok()
    }
}

/// Whether `CAST` makes a variant of this type. A struct or map needs `to_variant_object`, since it loses its order.
pub(super) fn is_plain(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(element) => is_plain(element.data_type()),
        other => is_variant(other) || !other.is_nested(),
    }
}

pub(crate) fn to_variants(array: &ArrayRef) -> Result<ArrayRef> {
    let encode = |row| array.is_valid(row).then(|| Encoded::build(|builder| append(array, row, builder))).transpose();
    VariantColumn((0..array.len()).map(encode).collect::<Result<_>>()?).finish()
}

fn append(array: &dyn Array, row: usize, builder: &mut impl VariantBuilderExt) -> Result<()> {
    let data_type = array.data_type();
    let unfit = || Error::data("INVALID_VARIANT_CAST", format!("A VARIANT cannot hold this {}.", type_name(data_type)));
    match data_type {
        _ if array.is_null(row) => builder.append_value(Variant::Null),
        _ if is_variant(data_type) => builder.append_value(Variants::new(array)?.get(row)?.unwrap_or(Variant::Null)),
        DataType::List(_) => {
            let items = array.as_list::<i32>().value(row);
            let mut list = builder.try_new_list()?;
            (0..items.len()).try_for_each(|item| append(&items, item, &mut list))?;
            list.finish();
        }
        DataType::Struct(fields) => {
            let mut object = builder.try_new_object()?;
            fields.iter().zip(array.as_struct().columns()).try_for_each(|(field, child)| {
                append(child, row, &mut ObjectFieldBuilder::new(field.name(), &mut object))
            })?;
            object.finish();
        }
        DataType::Map(..) if map_parts(data_type).is_some_and(|(key, _)| *key == DataType::Utf8) => {
            let pairs = array.as_map().value(row);
            let mut object = builder.try_new_object()?;
            let keys = pairs.column(0).as_string::<i32>();
            (0..pairs.len()).try_for_each(|at| {
                append(pairs.column(1), at, &mut ObjectFieldBuilder::new(keys.value(at), &mut object))
            })?;
            object.finish();
        }
        _ => builder.append_value(match (reader(array)?(row), data_type) {
            (Value::Null, _) => Variant::Null,
            (Value::Boolean(value), _) => value.into(),
            (Value::Text(Cow::Borrowed(text)), _) => text.into(),
            (Value::Bytes(Cow::Borrowed(bytes)), _) => bytes.into(),
            (Value::Real(value), DataType::Float32) => (value as f32).into(),
            (Value::Real(value), _) => value.into(),
            (Value::Decimal(value), DataType::Decimal128(_, scale)) => {
                VariantDecimal16::try_new(value, *scale as u8)?.into()
            }
            (Value::Whole(days), DataType::Date32) => NaiveDate::from_epoch_days(days as i32).ok_or_else(unfit)?.into(),
            (Value::Whole(micros), DataType::Timestamp(_, zone)) => {
                let time = DateTime::from_timestamp_micros(micros).ok_or_else(unfit)?;
                if zone.is_some() {
                    Variant::TimestampMicros(time)
                } else {
                    Variant::TimestampNtzMicros(time.naive_utc())
                }
            }
            (Value::Whole(value), _) if data_type.is_integer() => value.into(),
            _ => return Err(unfit()),
        }),
    }
    Ok(())
}
