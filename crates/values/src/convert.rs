//! Converts arrays between types, at any depth, without silent loss.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StringArray, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options, is_null, nullif};
use arrow::datatypes::{DataType, Field, Fields, TimeUnit, TimestampMicrosecondType};
use inlet_error::{Error, Result, excerpt};
use inlet_variant::{from_stored, has_parts_of_variant, is_variant};

use crate::time::{instant_to_wall, wall_to_instant};
use crate::{Column, Printer, TextRules, canonical, same_name, timestamp_ntz_type, timestamp_type, type_name};

/// The field metadata key under which Parquet keeps a column's id.
pub const FIELD_ID: &str = "PARQUET:field_id";

/// The field metadata key for the names, with NUL between, that files without ids have for a column instead of its own.
pub const FORMER_NAMES: &str = "inlet.former_names";

/// How much a value may change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// Not at all.
    Exact,
    /// As in Spark's store assignment: a fraction may be rounded or cut, but nothing overflows.
    Assignment,
}

/// How the fields of two structs are paired.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FieldMatch {
    /// By name. A source field that the target lacks is an error.
    Name,
    /// By id where both have one, else by name. Source fields that the target lacks are left out.
    Projection,
    /// By position.
    Position,
}

/// A way to convert.
#[derive(Debug, Clone, Copy)]
pub struct Conversion<'a> {
    /// How much a value may change.
    pub fit: Fit,
    /// How struct fields are paired.
    pub fields: FieldMatch,
    /// How strings are parsed, and the zone of wall-clock times.
    pub rules: &'a TextRules,
}

/// The position of the field that stands for `wanted`: by id where both sides have ids, else by name in any letter
/// case.
pub fn find_field(fields: &Fields, wanted: &Field) -> Option<usize> {
    let id = |field: &Field| field.metadata().get(FIELD_ID).cloned();
    if id(wanted).is_some() && fields.iter().any(|field| id(field).is_some()) {
        return fields.iter().position(|field| id(field) == id(wanted));
    }
    let exact = fields.iter().position(|field| field.name() == wanted.name());
    let former = || wanted.metadata().get(FORMER_NAMES).into_iter().flat_map(|names| names.split('\0'));
    exact
        .or_else(|| fields.iter().position(|field| same_name(field.name(), wanted.name())))
        .filter(|_| former().next().is_none())
        .or_else(|| fields.iter().position(|field| former().any(|name| name == field.name())))
}

impl Conversion<'_> {
    /// Converts `array` to the type `to`. A pair of types that can never convert fails for an empty array too.
    pub fn apply(&self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        use DataType::*;
        let from = array.data_type();
        match (from, to) {
            _ if from == to && (!to.is_nested() || is_variant(to)) => Ok(Arc::clone(array)),
            (Null, _) => Ok(new_null_array(to, array.len())),
            _ if is_variant(to) && self.fit == Fit::Exact && has_parts_of_variant(from) && is_shredded(from) => {
                from_stored(array)
            }
            (Struct(_), Struct(fields)) if self.may_pair(from, to) => {
                Ok(Arc::new(self.record(array.as_struct(), fields, !is_variant(to))?))
            }
            (List(_), List(item)) => {
                let list = array.as_list::<i32>();
                let (offsets, used) = trimmed(list.offsets());
                let items = self.apply(&list.values().slice(used.start, used.len()), item.data_type())?;
                Ok(Arc::new(
                    ListArray::try_new(Arc::clone(item), offsets, items, list.nulls().cloned()).map_err(not_null)?,
                ))
            }
            (Map(..), Map(entries, sorted)) => {
                let Struct(parts) = entries.data_type() else { return Err(cannot(from, to)) };
                let map = array.as_map();
                let (offsets, used) = trimmed(map.offsets());
                let pairs = map.entries().slice(used.start, used.len());
                let converted =
                    pairs.columns().iter().zip(parts).map(|(part, field)| self.apply(part, field.data_type()));
                let pairs =
                    StructArray::try_new(parts.clone(), converted.collect::<Result<_>>()?, None).map_err(not_null)?;
                Ok(Arc::new(MapArray::try_new(Arc::clone(entries), offsets, pairs, map.nulls().cloned(), *sorted)?))
            }
            (LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _), _) => {
                self.apply(&cast(array, &List(Arc::clone(item)))?, to)
            }
            _ if from.is_nested() && !matches!(from, Dictionary(..)) => Err(cannot(from, to)),
            _ if canonical(from) != *from => self.apply(&cast(array, &canonical(from))?, to),
            _ => self.leaf(array, to),
        }
    }

    /// A VARIANT is stored as a plain struct, so the two pair up on the way to and from a file, and nowhere else.
    fn may_pair(&self, from: &DataType, to: &DataType) -> bool {
        let is_stored_variant = |data_type: &DataType| matches!(data_type, DataType::Struct(parts) if parts.len() == 2 && parts.find("metadata").is_some() && parts.find("value").is_some());
        !(is_variant(from) || is_variant(to))
            || (self.fit == Fit::Exact && is_stored_variant(from) && is_stored_variant(to))
    }

    fn record(&self, record: &StructArray, to: &Fields, mask_children: bool) -> Result<StructArray> {
        let by_position = self.fields == FieldMatch::Position && mask_children;
        let sources: Vec<_> =
            (0..to.len()).map(|at| if by_position { Some(at) } else { find_field(record.fields(), &to[at]) }).collect();
        let unused = (0..record.num_columns())
            .find(|at| !sources.contains(&Some(*at)))
            .filter(|_| self.fields != FieldMatch::Projection);
        if let Some(extra) = unused {
            let message = format!(
                "The struct field `{}` has no place in {}",
                record.fields()[extra].name(),
                type_name(&DataType::Struct(to.clone()))
            );
            return Err(Error::request("INCOMPATIBLE_DATA_FOR_TABLE.EXTRA_STRUCT_FIELDS", message));
        }
        // DataFusion reads a field without looking at its parent, so a NULL struct must have NULL fields.
        let parent_nulls = (mask_children && record.null_count() > 0).then(|| is_null(record)).transpose()?;
        let child = |(source, field): (Option<usize>, &Arc<Field>)| match source.map(|at| record.columns().get(at)) {
            None => Ok(new_null_array(field.data_type(), record.len())),
            Some(None) => Err(cannot(record.data_type(), &DataType::Struct(to.clone()))),
            Some(Some(child)) => match parent_nulls.as_ref().filter(|_| *child.data_type() != DataType::Null) {
                Some(mask) => self.apply(&nullif(child, mask)?, field.data_type()),
                None => self.apply(child, field.data_type()),
            },
        };
        let children = sources.into_iter().zip(to).map(child).collect::<Result<_>>()?;
        StructArray::try_new_with_length(to.clone(), children, record.nulls().cloned(), record.len()).map_err(not_null)
    }

    fn leaf(&self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        use DataType::*;
        let from = array.data_type();
        match (from, to) {
            (Utf8, Binary) | (Binary, Utf8) => cast(array, to),
            (Utf8, _) if !to.is_nested() || is_variant(to) => self.parse(array.as_string(), to),
            (_, Utf8) => {
                let printer = Printer { zone: self.rules.zone, omit_nulls: false };
                Ok(Arc::new((0..array.len()).map(|row| printer.text(array, row)).collect::<Result<StringArray>>()?))
            }
            (Timestamp(TimeUnit::Nanosecond, _), Int64) if self.fit == Fit::Exact => cast(array, to),
            (Timestamp(TimeUnit::Nanosecond, zone), _) if to.is_temporal() => {
                let advised = |error: Error| {
                    Error::data(error.class(), format!("{}. A CAST to TIMESTAMP cuts the nanoseconds", error.message()))
                };
                self.apply(&exact(array, &Timestamp(TimeUnit::Microsecond, zone.clone())).map_err(advised)?, to)
            }
            (Timestamp(_, _), Timestamp(TimeUnit::Nanosecond, zone)) => {
                cast(&self.apply(array, &Timestamp(TimeUnit::Microsecond, zone.clone()))?, to)
            }
            (Timestamp(_, None), Timestamp(_, Some(_))) => self.shift(array, to, wall_to_instant),
            (Timestamp(_, Some(_)), Timestamp(_, None)) => self.shift(array, to, instant_to_wall),
            (Timestamp(_, Some(_)), Date32) => self.apply(&self.apply(array, &timestamp_ntz_type())?, to),
            (Date32, Timestamp(..)) => self.apply(&cast(array, &timestamp_ntz_type())?, to),
            (Timestamp(_, Some(_)), Timestamp(_, Some(_))) if *from == timestamp_type() => cast(array, to),
            _ if (from.is_numeric() && to.is_numeric()) || matches!((from, to), (Timestamp(..), Date32)) => {
                match self.fit {
                    Fit::Exact => exact(array, to),
                    Fit::Assignment => self.assign_number(array, to),
                }
            }
            _ => Err(cannot(from, to)),
        }
    }

    /// Spark rounds a double by its shortest spelling, so 1.005 becomes 1.01; multiplying by 100 would give 1.00.
    fn assign_number(&self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        if !(array.data_type().is_floating() && matches!(to, DataType::Decimal128(..))) {
            return cast(array, to);
        }
        let text = cast(&cast(array, &DataType::Float64)?, &DataType::Utf8)?;
        let plain = Conversion { rules: &TextRules::default(), ..*self };
        plain.parse(text.as_string(), to).map_err(|error| Error::data("CAST_OVERFLOW", error.message()))
    }

    fn parse(&self, texts: &StringArray, to: &DataType) -> Result<ArrayRef> {
        let mut column = Column::new(to, texts.len())?;
        for text in texts {
            let Some(text) = text else {
                column.push_null();
                continue;
            };
            let parsed = column.push_text(text.as_bytes(), self.rules);
            parsed
                .and(if self.fit == Fit::Exact && column.rounded() > 0 {
                    Err(crate::Misread::TooPrecise)
                } else {
                    Ok(())
                })
                .map_err(|misread| {
                    Error::data(
                        "CAST_INVALID_INPUT",
                        format!("Cannot read `{}` as {}: it {misread}", excerpt(text), type_name(to)),
                    )
                })?;
        }
        column.finish()
    }

    fn shift(
        &self,
        array: &ArrayRef,
        to: &DataType,
        shift: fn(i64, arrow::array::timezone::Tz) -> Option<i64>,
    ) -> Result<ArrayRef> {
        let micros = array.as_primitive::<TimestampMicrosecondType>();
        let shifted = match self.rules.zone {
            Some(zone) => micros.try_unary(|value| {
                shift(value, zone).ok_or_else(|| Error::data("CAST_OVERFLOW", "A timestamp is out of range"))
            })?,
            None => micros.clone(),
        };
        Ok(Arc::new(shifted.with_data_type(to.clone())))
    }
}

fn is_shredded(stored: &DataType) -> bool {
    matches!(stored, DataType::Struct(parts) if parts.find("typed_value").is_some())
}

/// Offsets that start at zero, and the part of the values that they cover. A slice's other values must not be judged.
fn trimmed(offsets: &arrow::buffer::OffsetBuffer<i32>) -> (arrow::buffer::OffsetBuffer<i32>, std::ops::Range<usize>) {
    let first = offsets[0];
    let last = offsets[offsets.len() - 1];
    let rebased =
        if first == 0 { offsets.clone() } else { arrow::buffer::OffsetBuffer::from_lengths(offsets.lengths()) };
    (rebased, first as usize..last as usize)
}

fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let strict =
        |array: &dyn Array| cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() });
    strict(array).map_err(|_| {
        let class = if to.is_string() { "CAST_INVALID_INPUT" } else { "CAST_OVERFLOW" };
        unfit(class, array, (0..array.len()).find(|row| strict(&array.slice(*row, 1)).is_err()), to)
    })
}

/// Casts, and checks that casting back gives the same values.
fn exact(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let converted = cast(array, to)?;
    let back = cast(&converted, array.data_type())?;
    if back.as_ref() == array.as_ref() {
        return Ok(converted);
    }
    // Bitwise, -0.0 and the various NaNs differ from what comes back, though no value is lost.
    let text = |array: &ArrayRef, row| {
        Printer::default().text(array, row).ok().flatten().map(|text| text.replace("-0.0", "0.0"))
    };
    match (0..array.len()).find(|row| {
        array.slice(*row, 1).as_ref() != back.slice(*row, 1).as_ref() && text(array, *row) != text(&back, *row)
    }) {
        None => Ok(converted),
        changed => Err(unfit("CAST_LOSES_PRECISION", array, changed, to)),
    }
}

fn unfit(class: &'static str, array: &ArrayRef, row: Option<usize>, to: &DataType) -> Error {
    let value = row.and_then(|row| Printer::default().text(array, row).ok().flatten()).unwrap_or_default();
    Error::data(
        class,
        format!("The {} `{}` does not fit {}", type_name(array.data_type()), excerpt(&value), type_name(to)),
    )
}

fn cannot(from: &DataType, to: &DataType) -> Error {
    Error::request(
        "INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_SAFELY_CAST",
        format!("A {} cannot become a {}", type_name(from), type_name(to)),
    )
}

fn not_null(error: arrow::error::ArrowError) -> Error {
    Error::data("NOT_NULL_CONSTRAINT_VIOLATION", format!("A nested value is NULL where none may be ({error})"))
}
