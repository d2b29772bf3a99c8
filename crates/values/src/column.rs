mod fields;

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float32Array, Float64Array, ListArray, MapArray,
    PrimitiveArray, StringArray, StructArray, TimestampMicrosecondArray, new_null_array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Date32Type, Field, Fields, Int8Type, Int16Type, Int32Type, Int64Type, TimeUnit};
use inlet_error::{Error, Result};
use inlet_json::{Lexer, Syntax};
use inlet_variant::{Encoded, VariantColumn, is_variant};

use crate::time::Moment;
use crate::types::map_parts;
use crate::{Misread, TextRules, number, type_name};

/// Builds an array of a Spark type from text. Unlike Arrow's builders it can take rows back, as a reader must when a
/// record turns out to be broken halfway.
pub struct Column {
    data_type: DataType,
    valid: Vec<bool>,
    values: Values,
    rounded: u64,
    refuses_codes: bool,
}

enum Values {
    Whole(Whole, Vec<i64>),
    Double(Vec<f64>),
    Float(Vec<f32>),
    Decimal(u8, i8, Vec<i128>),
    Bytes {
        ends: Vec<i32>,
        bytes: Vec<u8>,
    },
    Variant(Box<VariantColumn>),
    Struct(Fields, Vec<Column>),
    /// A list has one child, and a map two.
    Repeated {
        ends: Vec<i32>,
        children: Vec<Column>,
    },
    Void,
}

#[derive(Clone, Copy)]
enum Whole {
    Integer { max: i64 },
    Boolean,
    Date,
    Instant,
    WallTime,
}

/// The inside of a [`Column`]. After adding one value's parts to it, call [`Column::close_nested`].
pub enum Nested<'a> {
    /// A struct's fields, each of which needs exactly one value.
    Struct(&'a Fields, &'a mut [Column]),
    /// A list's elements.
    List(&'a mut Column),
    /// A map's keys and values.
    Map(&'a mut Column, &'a mut Column),
    /// The column is not nested.
    Leaf,
}

impl Column {
    /// An empty column with room for `rows` values.
    pub fn new(data_type: &DataType, rows: usize) -> Result<Self> {
        let unsupported = || Error::unsupported(format!("Reading text as {}", type_name(data_type)));
        let whole = |kind| Values::Whole(kind, Vec::with_capacity(rows));
        let ends = || {
            let mut ends = Vec::with_capacity(rows + 1);
            ends.push(0);
            ends
        };
        let child = |field: &Field| Self::new(field.data_type(), rows);
        let values = match data_type {
            DataType::Null => Values::Void,
            DataType::Boolean => whole(Whole::Boolean),
            DataType::Int8 => whole(Whole::Integer { max: i8::MAX.into() }),
            DataType::Int16 => whole(Whole::Integer { max: i16::MAX.into() }),
            DataType::Int32 => whole(Whole::Integer { max: i32::MAX.into() }),
            DataType::Int64 => whole(Whole::Integer { max: i64::MAX }),
            DataType::Date32 => whole(Whole::Date),
            DataType::Timestamp(TimeUnit::Microsecond, zone) => {
                whole(if zone.is_some() { Whole::Instant } else { Whole::WallTime })
            }
            DataType::Float32 => Values::Float(Vec::with_capacity(rows)),
            DataType::Float64 => Values::Double(Vec::with_capacity(rows)),
            DataType::Decimal128(precision, scale) => Values::Decimal(*precision, *scale, Vec::with_capacity(rows)),
            DataType::Utf8 | DataType::Binary => {
                Values::Bytes { ends: ends(), bytes: Vec::with_capacity(rows.min(256) * 64) }
            }
            variant if is_variant(variant) => Values::Variant(Box::default()),
            DataType::Struct(fields) => {
                Values::Struct(fields.clone(), fields.iter().map(|field| child(field)).collect::<Result<_>>()?)
            }
            DataType::List(item) => Values::Repeated { ends: ends(), children: vec![child(item)?] },
            DataType::Map(..) => {
                let (key, value) = map_parts(data_type).ok_or_else(unsupported)?;
                Values::Repeated { ends: ends(), children: vec![Self::new(key, rows)?, Self::new(value, rows)?] }
            }
            _ => return Err(unsupported()),
        };
        Ok(Self {
            data_type: data_type.clone(),
            valid: Vec::with_capacity(rows),
            values,
            rounded: 0,
            refuses_codes: false,
        })
    }

    /// Has its numbers, at any depth, refuse text such as `01234`. Inference would have made that a STRING.
    pub fn refuse_codes(&mut self) {
        self.refuses_codes = self.data_type.is_numeric();
        if let Values::Struct(_, children) | Values::Repeated { children, .. } = &mut self.values {
            children.iter_mut().for_each(Self::refuse_codes);
        }
    }

    /// The column's type.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// How many values it holds.
    #[inline]
    pub fn rows(&self) -> usize {
        self.valid.len()
    }

    /// Whether it is a STRING or BINARY column.
    #[inline]
    pub fn holds_bytes(&self) -> bool {
        matches!(self.values, Values::Bytes { .. })
    }

    /// Whether it is a VARIANT column.
    #[inline]
    pub fn holds_variants(&self) -> bool {
        matches!(self.values, Values::Variant(_))
    }

    /// How many values had more decimals than their type, and were rounded as Spark rounds them.
    pub fn rounded(&self) -> u64 {
        match &self.values {
            Values::Struct(_, children) | Values::Repeated { children, .. } => children.iter().map(Self::rounded).sum(),
            _ => self.rounded,
        }
    }

    /// Parses `text` and adds it. On failure nothing is added. Text for a STRING must be UTF-8.
    #[inline]
    pub fn push_text(&mut self, text: &[u8], rules: &TextRules) -> Result<(), Misread> {
        match &mut self.values {
            _ if self.refuses_codes && number::is_code(text) => return Err(Misread::Code),
            Values::Bytes { ends, bytes } => {
                ends.push(i32::try_from(bytes.len() + text.len()).map_err(|_| Misread::OutOfRange)?);
                bytes.extend_from_slice(text);
            }
            Values::Whole(kind, values) => values.push(match *kind {
                Whole::Integer { max } => Some(number::integer(text, rules)?)
                    .filter(|value| (-max - 1..=max).contains(value))
                    .ok_or(Misread::OutOfRange)?,
                Whole::Boolean => number::boolean(text)?.into(),
                Whole::Date => Moment::parse(text, rules.date_format.as_deref())?.date()?.into(),
                Whole::Instant => {
                    let moment = Moment::parse(text, rules.timestamp_format.as_deref())
                        .or_else(|misread| date_only(text, rules, misread))?;
                    self.rounded += u64::from(moment.has_nanos());
                    moment.instant_micros(rules.zone)?
                }
                Whole::WallTime => {
                    let format = rules.timestamp_ntz_format.as_deref().or(rules.timestamp_format.as_deref());
                    let moment = Moment::parse(text, format).or_else(|misread| date_only(text, rules, misread))?;
                    self.rounded += u64::from(moment.has_nanos());
                    moment.zone.is_none().then(|| moment.wall_micros()).ok_or(Misread::HasZone)?
                }
            }),
            Values::Double(values) => values.push(number::float::<f64>(text, rules)?),
            Values::Float(values) => values.push(number::float::<f32>(text, rules)? as f32),
            Values::Decimal(precision, scale, values) => {
                let (value, rounded) = number::decimal(text, *precision, *scale, rules)?;
                self.rounded += u64::from(rounded);
                values.push(value);
            }
            Values::Variant(values) => {
                let text = std::str::from_utf8(text).map_err(|_| Misread::Invalid)?;
                values.push(Some(Encoded::new(text.into())));
            }
            Values::Struct(..) | Values::Repeated { .. } | Values::Void => return Err(Misread::Invalid),
        }
        self.valid.push(true);
        Ok(())
    }

    /// Adds a count of seconds since 1970 to a TIMESTAMP column. A count of milliseconds is out of range.
    pub fn push_epoch_seconds(&mut self, text: &[u8]) -> Result<(), Misread> {
        const YEAR_5000: i128 = 95_617_584_000_000_000;
        let Values::Whole(Whole::Instant, values) = &mut self.values else { return Err(Misread::Invalid) };
        let (micros, rounded) = number::decimal(text, 38, 6, &TextRules::default())?;
        values.push((micros.abs() < YEAR_5000).then_some(micros as i64).ok_or(Misread::OutOfRange)?);
        self.rounded += u64::from(rounded);
        self.valid.push(true);
        Ok(())
    }

    /// Adds a text of JSON to a VARIANT column.
    pub fn push_variant(&mut self, json: &str) -> Result<(), Misread> {
        let Values::Variant(values) = &mut self.values else { return Err(Misread::Invalid) };
        values.push_json(json).map(|()| self.valid.push(true)).map_err(|_| Misread::Invalid)
    }

    /// Likewise for a lexer's next value. The outer error is for text that is not JSON at all.
    pub fn push_json_variant(&mut self, lexer: &mut Lexer<'_>) -> Syntax<Result<()>> {
        let Values::Variant(values) = &mut self.values else { return Ok(Err(Error::internal("not a VARIANT"))) };
        Ok(values.push_next(lexer)?.map(|()| self.valid.push(true)))
    }

    /// Adds a NULL.
    pub fn push_null(&mut self) {
        self.valid.push(false);
        match &mut self.values {
            Values::Whole(_, values) => values.push(0),
            Values::Double(values) => values.push(0.0),
            Values::Float(values) => values.push(0.0),
            Values::Decimal(_, _, values) => values.push(0),
            Values::Bytes { ends, .. } | Values::Repeated { ends, .. } => ends.push(ends.last().copied().unwrap_or(0)),
            Values::Variant(values) => values.push(None),
            Values::Struct(_, children) => children.iter_mut().for_each(Self::push_null),
            Values::Void => {}
        }
    }

    /// The columns inside this one.
    #[inline]
    pub fn nested(&mut self) -> Nested<'_> {
        match &mut self.values {
            Values::Struct(fields, children) => Nested::Struct(fields, children),
            Values::Repeated { children, .. } => match children.as_mut_slice() {
                [elements] => Nested::List(elements),
                [keys, values] => Nested::Map(keys, values),
                _ => Nested::Leaf,
            },
            _ => Nested::Leaf,
        }
    }

    /// Ends the struct, list or map whose parts were just added.
    pub fn close_nested(&mut self) {
        if let Values::Repeated { ends, children } = &mut self.values {
            ends.push(children.first().map_or(0, |child| child.rows() as i32));
        }
        self.valid.push(true);
    }

    /// Keeps only the first `rows` values, and drops the parts of any that was not closed.
    pub fn truncate(&mut self, rows: usize) {
        self.valid.truncate(rows);
        let last_end = |ends: &mut Vec<i32>| {
            ends.truncate(rows + 1);
            ends.last().map_or(0, |end| *end as usize)
        };
        match &mut self.values {
            Values::Whole(_, values) => values.truncate(rows),
            Values::Double(values) => values.truncate(rows),
            Values::Float(values) => values.truncate(rows),
            Values::Decimal(_, _, values) => values.truncate(rows),
            Values::Bytes { ends, bytes } => bytes.truncate(last_end(ends)),
            Values::Variant(values) => values.truncate(rows),
            Values::Struct(_, children) => children.iter_mut().for_each(|child| child.truncate(rows)),
            Values::Repeated { ends, children } => {
                let kept = last_end(ends);
                children.iter_mut().for_each(|child| child.truncate(kept));
            }
            Values::Void => {}
        }
    }

    /// Takes a column that is not nested back to when it had `rows` values, of which `rounded` were rounded.
    pub fn rewind(&mut self, rows: usize, rounded: u64) {
        self.truncate(rows);
        self.rounded = rounded;
    }

    /// The finished array.
    pub fn finish(self) -> Result<ArrayRef> {
        let rows = self.valid.len();
        let all_valid = self.valid.iter().fold(true, |all, valid| all & valid);
        let nulls = (!all_valid).then(|| NullBuffer::new(BooleanBuffer::collect_bool(rows, |row| self.valid[row])));
        let finish_all = |children: Vec<Column>| children.into_iter().map(Self::finish).collect::<Result<Vec<_>>>();
        macro_rules! narrowed {
            ($values:ident, $arrow:ty, $native:ty) => {
                Arc::new(PrimitiveArray::<$arrow>::try_new(
                    $values.iter().map(|value| *value as $native).collect::<Vec<_>>().into(),
                    nulls,
                )?)
            };
        }
        Ok(match (self.values, &self.data_type) {
            (Values::Whole(_, values), DataType::Boolean) => {
                Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(rows, |row| values[row] != 0), nulls))
            }
            (Values::Whole(_, values), DataType::Int8) => narrowed!(values, Int8Type, i8),
            (Values::Whole(_, values), DataType::Int16) => narrowed!(values, Int16Type, i16),
            (Values::Whole(_, values), DataType::Int32) => narrowed!(values, Int32Type, i32),
            (Values::Whole(_, values), DataType::Date32) => narrowed!(values, Date32Type, i32),
            (Values::Whole(_, values), DataType::Timestamp(_, zone)) => {
                Arc::new(TimestampMicrosecondArray::try_new(values.into(), nulls)?.with_timezone_opt(zone.clone()))
            }
            (Values::Whole(_, values), _) => Arc::new(PrimitiveArray::<Int64Type>::try_new(values.into(), nulls)?),
            (Values::Double(values), _) => Arc::new(Float64Array::try_new(values.into(), nulls)?),
            (Values::Float(values), _) => Arc::new(Float32Array::try_new(values.into(), nulls)?),
            (Values::Decimal(precision, scale, values), _) => {
                Arc::new(Decimal128Array::try_new(values.into(), nulls)?.with_precision_and_scale(precision, scale)?)
            }
            (Values::Bytes { ends, bytes }, DataType::Utf8) => {
                Arc::new(StringArray::try_new(OffsetBuffer::new(ends.into()), bytes.into(), nulls)?)
            }
            (Values::Bytes { ends, bytes }, _) => {
                Arc::new(BinaryArray::try_new(OffsetBuffer::new(ends.into()), bytes.into(), nulls)?)
            }
            (Values::Variant(values), _) => values.finish()?,
            (Values::Struct(fields, children), _) => {
                Arc::new(StructArray::try_new_with_length(fields, finish_all(children)?, nulls, rows)?)
            }
            (Values::Repeated { ends, children }, DataType::List(item)) => Arc::new(ListArray::try_new(
                Arc::clone(item),
                OffsetBuffer::new(ends.into()),
                finish_all(children)?.remove(0),
                nulls,
            )?),
            (Values::Repeated { ends, children }, DataType::Map(entries, sorted)) => {
                let DataType::Struct(parts) = entries.data_type() else {
                    return Err(Error::internal("a map without entries"));
                };
                let pairs = StructArray::try_new(parts.clone(), finish_all(children)?, None)?;
                Arc::new(MapArray::try_new(Arc::clone(entries), OffsetBuffer::new(ends.into()), pairs, nulls, *sorted)?)
            }
            (Values::Repeated { .. } | Values::Void, data_type) => new_null_array(data_type, rows),
        })
    }
}

/// A date in the given `dateFormat` is also a timestamp: its midnight.
#[cold]
fn date_only(text: &[u8], rules: &TextRules, misread: Misread) -> Result<Moment, Misread> {
    rules.date_format.as_ref().and_then(|format| Moment::parse(text, Some(format)).ok()).ok_or(misread)
}
