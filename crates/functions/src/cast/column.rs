//! Casts an array that is not nested.
//!
//! The usual values of the usual pairs of types have a loop of their own. Any other goes through [`convert`].

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use inlet_error::{Error, Result, excerpt};
use inlet_values::{Calendar, Printer, type_name, wall_to_instant};

use super::scalar::{moment, truncated};
use super::{CastMode, Caster, Failure, convert, text};
use crate::coerce::is_moment;
use crate::decimal::{Rounding, has_at_most, rescale, short_from_double, short_to_double};
use crate::numbers::{Number, each_pair};
use crate::output::{Answer, Native, Output, build};
use crate::row::{Argument, Row};
use crate::value::{Value, range_of};

struct ColumnCast<'a> {
    caster: Caster,
    array: &'a ArrayRef,
    arguments: [Argument<'a>; 1],
    to: &'a DataType,
}

impl Caster {
    pub(super) fn each(self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        use DataType::{Decimal128, Float32, Float64, Utf8};
        let cast = ColumnCast { caster: self, array, arguments: [Argument::new(array)?], to };
        let from = array.data_type();
        let range = range_of(to);
        let fitting = |whole: i64| range.contains(&whole).then_some(whole);
        let rescaled = |unscaled: i128, scale: i32| match *to {
            Decimal128(precision, to_scale) => rescale(unscaled, scale, precision, to_scale.into()),
            _ => None,
        };
        match (from, to) {
            (Utf8, _) if to.is_integer() => cast.quickly(|row| fitting(row.text(0).parse().ok()?)),
            (Utf8, Float64) => cast.quickly(|row| row.text(0).parse::<f64>().ok()),
            (Utf8, Decimal128(..)) => {
                cast.quickly(|row| text::short_decimal(row.text(0)).and_then(|(digits, scale)| rescaled(digits, scale)))
            }
            (Utf8, _) if is_moment(to) => cast.moments_of_text(),
            (&Decimal128(_, scale), Decimal128(..)) => cast.numbers(|value| rescaled(value, scale.into())),
            (&Decimal128(_, scale), Float64) => cast.numbers(|value| short_to_double(value, scale.into())),
            (Float64, &Decimal128(precision, scale)) => cast.numbers(|value| {
                short_from_double(value, scale.into(), Rounding::HalfUp).filter(|short| has_at_most(*short, precision))
            }),
            (Float32 | Float64, Float32 | Float64) => cast.numbers(|value: f64| Some(value)),
            (Float32 | Float64, _) if to.is_integer() => cast.numbers(|value| fitting(truncated(value)?)),
            (_, Float32) if from.is_integer() => cast.numbers(|value: i64| Some(f64::from(value as f32))),
            (_, Decimal128(..)) if from.is_integer() => cast.numbers(|value: i64| rescaled(value.into(), 0)),
            _ if from.is_integer() && to.is_integer() => cast.numbers(fitting),
            (DataType::Timestamp(..), DataType::Timestamp(..)) if self.zone.is_none() => cast.numbers(Some::<i64>),
            _ if is_moment(from) && is_moment(to) => cast.numbers(|count| moment(count, from, to, self.zone)),
            _ => build(to, array.len(), &mut |row| cast.value(row)),
        }
    }
}

impl<'a> ColumnCast<'a> {
    /// Where `quick` gives a value, it is the one that [`convert`] would give.
    #[inline]
    fn quickly<N: Native + Answer<Native = N>>(&self, mut quick: impl FnMut(Row<'_>) -> Option<N>) -> Result<ArrayRef> {
        Output::new(self.array.len(), self.array.nulls().cloned()).values(self.to, |at| {
            match quick(Row { arguments: &self.arguments, at }) {
                Some(value) => Ok(Some(value)),
                None => self.value(at).and_then(N::of),
            }
        })
    }

    /// Likewise for numbers.
    #[inline]
    fn numbers<I: Number, N: Native + Answer<Native = N>>(&self, quick: impl Fn(I) -> Option<N>) -> Result<ArrayRef> {
        let output = Output::new(self.array.len(), self.array.nulls().cloned());
        let values = I::all_of(&self.arguments[0]);
        each_pair(output, [values; 2], self.to, |value, _| quick(value), |row, _| self.value(row).and_then(N::of))
    }

    fn moments_of_text(&self) -> Result<ArrayRef> {
        let texts = self.array.as_string::<i32>();
        let mut calendar = Calendar::default();
        self.quickly(|Row { at, .. }| {
            let field = texts.offsets()[at] as usize..texts.offsets()[at + 1] as usize;
            let DataType::Timestamp(_, label) = self.to else { return calendar.date(texts.value_data(), field) };
            match (calendar.timestamp(texts.value_data(), field)?, self.caster.zone.filter(|_| label.is_some())) {
                ((instant, true), _) => label.as_ref().map(|_| instant),
                ((wall, false), zone) => zone.map_or(Some(wall), |zone| wall_to_instant(wall, zone)),
            }
        })
    }

    #[inline(never)]
    fn value(&self, row: usize) -> Result<Value<'a>> {
        let convert = || convert(self.arguments[0].value(row), self.array.data_type(), self.to, self.caster.zone);
        match self.array.is_valid(row).then(convert) {
            Some(Ok(value)) => Ok(value),
            Some(Err(failure)) if self.caster.mode != CastMode::Try => Err(self.error(row, failure)?),
            _ => Ok(Value::Null),
        }
    }

    fn error(&self, row: usize, failure: Failure) -> Result<Error> {
        let text = Printer { zone: self.caster.zone, omit_nulls: false }.text(self.array, row)?.unwrap_or_default();
        let (class, problem) = match failure {
            Failure::Malformed => ("CAST_INVALID_INPUT", "is not a valid"),
            Failure::Overflow if matches!(self.caster.mode, CastMode::Store | CastMode::StoreByName) => {
                ("CAST_OVERFLOW_IN_TABLE_INSERT", "does not fit")
            }
            Failure::Overflow if self.to.is_decimal() => ("NUMERIC_VALUE_OUT_OF_RANGE", "does not fit"),
            Failure::Overflow => ("CAST_OVERFLOW", "does not fit"),
        };
        let from = type_name(self.array.data_type());
        let to = type_name(self.to);
        Ok(Error::data(class, format!("The {from} '{}' {problem} {to}. try_cast gives NULL instead.", excerpt(&text))))
    }
}
