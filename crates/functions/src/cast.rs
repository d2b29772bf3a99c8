//! Casts: which are allowed when, and how arrays are converted.

mod column;
mod scalar;
pub(crate) mod text;
pub(crate) mod tree;

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StringArray, StructArray, new_null_array};
use arrow::datatypes::{DataType, Fields, TimeUnit};
use datafusion::logical_expr::cast;
use inlet_error::{Error, Result};
use inlet_values::{Conversion, FieldMatch, Fit, Printer, TextRules, canonical, find_field, timestamp_type, type_name};
use inlet_variant::{Path, Variants, is_variant};

pub(crate) use self::scalar::{Failure, convert, truncated};
use crate::coerce::{DAYS, DURATION, digits, is_moment, map_parts};
use crate::interval::is_interval;
use crate::kernel::Kernel;
use crate::output::Output;
use crate::{EvalContext, Recipe, Typed};

/// Why a value is being converted, which decides what is allowed and what a failure does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum CastMode {
    /// `CAST`.
    Explicit,
    /// `try_cast`: NULL for a value that does not convert.
    Try,
    /// An operator or function needs another type.
    Implicit,
    /// The value is being stored in a table. Struct fields pair up by position.
    Store,
    /// Likewise, but struct fields pair up by name, and those that the value lacks are NULL.
    StoreByName,
    /// Only Arrow's layout of the type changes.
    Layout,
}

impl EvalContext {
    /// Converts a value to a type, or refuses a pair of types that `mode` does not allow.
    pub fn cast(self, value: Typed, to: &DataType, mode: CastMode) -> Result<Typed> {
        let from = &value.data_type;
        let is_asked_for = matches!(mode, CastMode::Explicit | CastMode::Try);
        if from == to {
            return Ok(if is_asked_for { value.not_literal() } else { value });
        } else if *from == DataType::Null && value.expr.as_literal().is_some() {
            return Typed::null(to);
        } else if is_interval(from) && (*to == DataType::Utf8 || is_asked_for && digits(to).is_some()) {
            return self.cast_interval(value, to, mode);
        } else if let Some(moment) = self.named_moment(&value, to)? {
            return self.cast(moment, to, CastMode::Explicit);
        } else if mode != CastMode::Layout {
            check(from, to, mode)?;
        }
        // DataFusion can see through its own casts, which lets a filter reach the files' statistics.
        let is_wider =
            digits(from).zip(digits(to)).is_some_and(|(from, to)| from.1 <= to.1 && from.0 - from.1 <= to.0 - to.1);
        if (is_wider && (from.is_integer() || to.is_decimal())) || (from.is_integer() && *to == DataType::Float64) {
            return Ok(Typed::new(cast(value.expr, to.clone()), to.clone()));
        }
        let caster = Caster { mode, zone: self.zone };
        let target = to.clone();
        let zone = self.zone.map_or(String::new(), |zone| format!(", {zone}"));
        let name = format!("cast<{}, {}{zone}>", type_name(to), format!("{mode:?}").to_lowercase());
        let is_fallible =
            !matches!(mode, CastMode::Try | CastMode::Layout) && (*to != DataType::Utf8 || *from == DataType::Binary);
        let recipe = Recipe::of_cast(from, to, mode, self);
        let run = move |arguments: &[ArrayRef], _| caster.apply(&arguments[0], &target);
        Ok(Kernel::new(name, to.clone(), is_fallible, recipe, Arc::new(run)).over(vec![value]))
    }

    /// What a literal such as `'today'` or `'epoch'` stands for, where it becomes a date or timestamp.
    fn named_moment(self, value: &Typed, to: &DataType) -> Result<Option<Typed>> {
        let word = value.expr.as_literal().and_then(|literal| literal.try_as_str()?).filter(|_| is_moment(to));
        let from_today = |days: i32| self.call("date_add", vec![self.call("current_date", Vec::new())?, days.into()]);
        Ok(Some(match word.map(|word| word.trim().to_ascii_lowercase()).as_deref() {
            Some("epoch") if *to == timestamp_type() => self.call("timestamp_micros", vec![0_i64.into()])?,
            Some("epoch") => self.call("date_from_unix_date", vec![0.into()])?,
            Some("now") => self.call("now", Vec::new())?,
            Some("yesterday") => from_today(-1)?,
            Some("today") => from_today(0)?,
            Some("tomorrow") => from_today(1)?,
            _ => return Ok(None),
        }))
    }
}

fn check(from: &DataType, to: &DataType, mode: CastMode) -> Result<()> {
    use DataType::{Binary, Boolean, List, Map, Null, Struct, Timestamp, Utf8};
    let is_asked_for = matches!(mode, CastMode::Explicit | CastMode::Try);
    let is_instant = |data_type: &DataType| matches!(data_type, Timestamp(_, Some(_)));
    let is_allowed = match (from, to) {
        _ if from == to => true,
        (Null, _) => true,
        _ if is_variant(from) => is_asked_for && map_parts(to).is_none_or(|(key, _)| *key == Utf8),
        _ if is_variant(to) => is_asked_for && tree::is_plain(from),
        (List(from), List(to)) => return check(from.data_type(), to.data_type(), mode),
        (Map(..), Map(..)) if let Some((from, to)) = map_parts(from).zip(map_parts(to)) => {
            return check(from.0, to.0, mode).and(check(from.1, to.1, mode));
        }
        (Struct(from), Struct(to)) if mode == CastMode::StoreByName => {
            return from.iter().try_for_each(|field| match find_field(to, field) {
                Some(at) => check(field.data_type(), to[at].data_type(), mode),
                None => Err(Error::request(
                    "INCOMPATIBLE_DATA_FOR_TABLE.EXTRA_STRUCT_FIELDS",
                    format!("The table's struct has no field `{}`.", field.name()),
                )),
            });
        }
        (Struct(from), Struct(to)) if from.len() == to.len() => {
            return from.iter().zip(to).try_for_each(|(from, to)| check(from.data_type(), to.data_type(), mode));
        }
        // Spark prints an interval by the units that it was written in, which its type here does not keep.
        (_, Utf8) => !is_interval(from) && (is_asked_for || !from.is_nested()),
        (Utf8, _) => to.is_numeric() || is_moment(to) || matches!(to, Boolean | Binary),
        _ if (from.is_numeric() && to.is_numeric())
            || (is_moment(from) && is_moment(to))
            || (*from == DAYS && *to == DURATION) =>
        {
            true
        }
        _ if from.is_numeric() => is_asked_for && (*to == Boolean || is_instant(to)),
        _ => is_asked_for && to.is_numeric() && (*from == Boolean || is_instant(from)),
    };
    let from = type_name(from);
    let to = type_name(to);
    match mode {
        _ if is_allowed => Ok(()),
        CastMode::Store | CastMode::StoreByName => Err(Error::request(
            "INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_SAFELY_CAST",
            format!("A {from} cannot be stored as {to}."),
        )),
        CastMode::Implicit => Err(Error::request(
            "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
            format!("A {to} is needed here, not a {from}."),
        )),
        _ => Err(Error::request(
            "DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION",
            format!("A {from} cannot be cast to {to}."),
        )),
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Caster {
    pub mode: CastMode,
    pub zone: Option<Tz>,
}

impl Caster {
    pub fn apply(self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let from = array.data_type();
        let rules = TextRules { zone: self.zone, ..TextRules::default() };
        let exactly = Conversion { fit: Fit::Exact, fields: FieldMatch::Position, rules: &rules };
        match (from, to) {
            _ if from == to => Ok(Arc::clone(array)),
            (DataType::Null, _) => Ok(new_null_array(to, array.len())),
            _ if self.mode == CastMode::Layout && to.is_nested() => exactly.apply(array, to),
            _ if self.mode == CastMode::Layout => Ok(arrow::compute::cast(array, to)?),
            _ if is_variant(from) => {
                let variants = Variants::new(array)?;
                tree::Builder { is_strict: self.mode != CastMode::Try, zone: self.zone, formats: rules }.variants(
                    &variants,
                    array.len(),
                    &Path(Vec::new()),
                    to,
                )
            }
            _ if is_variant(to) => tree::to_variants(array),
            (DataType::Utf8, DataType::Binary) => Ok(arrow::compute::cast(array, to)?),
            (DataType::Binary, DataType::Utf8) => match StringArray::try_from_binary(array.as_binary().clone()) {
                Ok(text) => Ok(Arc::new(text)),
                Err(_) => self.each(array, to),
            },
            (_, DataType::Utf8) => {
                let printer = Printer { zone: self.zone, omit_nulls: false }.column(array.as_ref());
                let output = Output::new(array.len(), array.logical_nulls()).expecting(12 * array.len());
                output.written(|row, out| printer.push_text(row, out))
            }
            // Digits below the microsecond go only when a cast asks for that.
            (DataType::Timestamp(TimeUnit::Nanosecond, zone), _) => {
                let micros = DataType::Timestamp(TimeUnit::Microsecond, zone.clone());
                let is_asked_for = matches!(self.mode, CastMode::Explicit | CastMode::Try);
                self.apply(
                    &if is_asked_for {
                        arrow::compute::cast(array, &micros)?
                    } else {
                        exactly.apply(array, &micros)?
                    },
                    to,
                )
            }
            (DataType::List(_), DataType::List(element)) => {
                let lists = compacted(array)?;
                let (_, offsets, values, nulls) = lists.as_list::<i32>().clone().into_parts();
                Ok(Arc::new(ListArray::try_new(
                    Arc::clone(element),
                    offsets,
                    self.apply(&values, element.data_type())?,
                    nulls,
                )?))
            }
            (DataType::Map(..), DataType::Map(entries, _)) if let DataType::Struct(parts) = entries.data_type() => {
                let maps = compacted(array)?;
                let (_, offsets, pairs, nulls, _) = maps.as_map().clone().into_parts();
                let key_caster =
                    Self { mode: if self.mode == CastMode::Try { CastMode::Explicit } else { self.mode }, ..self };
                let columns = vec![
                    key_caster.apply(pairs.column(0), parts[0].data_type())?,
                    self.apply(pairs.column(1), parts[1].data_type())?,
                ];
                Ok(Arc::new(MapArray::try_new(
                    Arc::clone(entries),
                    offsets,
                    StructArray::try_new(parts.clone(), columns, None)?,
                    nulls,
                    false,
                )?))
            }
            (DataType::Struct(_), DataType::Struct(fields)) => self.record(array.as_struct(), fields),
            _ if canonical(from) != *from => self.apply(&arrow::compute::cast(array, &canonical(from))?, to),
            _ => self.each(array, to),
        }
    }

    fn record(self, record: &StructArray, to: &Fields) -> Result<ArrayRef> {
        let child =
            |(position, field): (usize, &Arc<arrow::datatypes::Field>)| match if self.mode == CastMode::StoreByName {
                find_field(record.fields(), field)
            } else {
                Some(position)
            } {
                Some(at) => self.apply(record.column(at), field.data_type()),
                None => Ok(new_null_array(field.data_type(), record.len())),
            };
        let children = to.iter().enumerate().map(child).collect::<Result<_>>()?;
        Ok(Arc::new(StructArray::try_new_with_length(to.clone(), children, record.nulls().cloned(), record.len())?))
    }
}

/// A list or map array without the values that lie outside its rows, as they must not be judged.
pub(crate) fn compacted(array: &ArrayRef) -> Result<ArrayRef> {
    let is_compact = |lists: &ListArray| {
        let offsets = lists.offsets();
        let is_empty_or_valid = |row: usize| lists.is_valid(row) || offsets[row] == offsets[row + 1];
        let uses_all = offsets[0] == 0 && offsets[lists.len()] as usize == lists.values().len();
        uses_all && (lists.null_count() == 0 || (0..lists.len()).all(is_empty_or_valid))
    };
    if array.as_list_opt().is_some_and(is_compact) {
        return Ok(Arc::clone(array));
    }
    let rows: arrow::array::UInt32Array =
        (0..array.len()).map(|row| array.is_valid(row).then_some(row as u32)).collect();
    Ok(arrow::compute::take(array, &rows, None)?)
}
