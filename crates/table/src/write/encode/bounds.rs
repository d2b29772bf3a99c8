//! The least and the greatest value of a column chunk.

use parquet::basic::Type;
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescriptor;

use super::values::{Strings, Values, sixteen};

/// A longer bound is cut.
const MAX_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct Bounds {
    integers: Option<(i64, i64)>,
    /// NaN is left out, as Parquet asks.
    floats: Option<(f64, f64)>,
    strings: Option<(Vec<u8>, Vec<u8>)>,
}

impl Bounds {
    pub fn widen(&mut self, values: &Values) {
        match values {
            _ if values.len() == 0 => {}
            Values::Numbers(Type::FLOAT, bits) => self.widen_floats(bits, |bits| f32::from_bits(bits as u32).into()),
            Values::Numbers(Type::DOUBLE, bits) => self.widen_floats(bits, |bits| f64::from_bits(bits as u64)),
            Values::Numbers(_, numbers) => {
                let widen = |(low, high): (i64, i64), number: &i64| (low.min(*number), high.max(*number));
                self.integers = Some(numbers.iter().fold(self.integers.unwrap_or((i64::MAX, i64::MIN)), widen));
            }
            Values::Strings(strings) => self.widen_strings(strings),
        }
    }

    fn widen_floats(&mut self, bits: &[i64], float: impl Fn(i64) -> f64) {
        let widen = |(low, high): (f64, f64), value: f64| {
            (if value < low { value } else { low }, if value > high { value } else { high })
        };
        let known = self.floats.unwrap_or((f64::INFINITY, f64::NEG_INFINITY));
        self.floats = Some(bits.iter().map(|bits| float(*bits)).fold(known, widen)).filter(|(low, high)| low <= high);
    }

    /// Most values are ruled out by the eight bytes that follow what all have in common.
    fn widen_strings(&mut self, strings: &Strings) {
        let (bytes, common) = (strings.bytes.as_slice(), strings.shared()[1..].iter().min().map_or(0, |n| *n as usize));
        let keyed = strings.spans().map(|(start, length)| {
            let past_end = u64::MAX.checked_shr(8 * (length - common).min(8) as u32).unwrap_or(0);
            ((sixteen(bytes, start + common) as u64).swap_bytes() & !past_end, &bytes[start..start + length])
        });
        let widen =
            |(low, high), value| (if value < low { value } else { low }, if value > high { value } else { high });
        let Some(((_, low), (_, high))) =
            keyed.fold(None, |known, value| Some(widen(known.unwrap_or((value, value)), value)))
        else {
            return;
        };
        let (known_low, known_high) = self.strings.get_or_insert_with(|| (low.to_vec(), high.to_vec()));
        if low < known_low.as_slice() {
            *known_low = low.to_vec();
        }
        if high > known_high.as_slice() {
            *known_high = high.to_vec();
        }
    }

    pub fn statistics(&self, leaf: &ColumnDescriptor, nulls: u64) -> Statistics {
        fn of<S, T>(bounds: Option<(S, S)>, convert: impl Fn(S) -> T, nulls: u64) -> ValueStatistics<T> {
            let (low, high) = bounds.map(|(low, high)| (convert(low), convert(high))).unzip();
            ValueStatistics::new(low, high, None, Some(nulls), false).with_backwards_compatible_min_max(true)
        }
        // The two zeros are equal, so a bound must cover both.
        let floats =
            self.floats.map(|(low, high)| (if low == 0.0 { -0.0 } else { low }, if high == 0.0 { 0.0 } else { high }));
        match leaf.physical_type() {
            Type::BOOLEAN => of(self.integers, |bit| bit != 0, nulls).with_backwards_compatible_min_max(false).into(),
            Type::INT32 => of(self.integers, |number| number as i32, nulls).into(),
            Type::INT64 => of(self.integers, |number| number, nulls).into(),
            Type::FLOAT => of(floats, |number| number as f32, nulls).into(),
            Type::DOUBLE => of(floats, |number| number, nulls).into(),
            _ => {
                let texts = self
                    .strings
                    .as_ref()
                    .map(|(low, high)| (String::from_utf8_lossy(low), String::from_utf8_lossy(high)));
                let is_exact = |text: &str| text.len() <= MAX_BYTES;
                let cut = texts.as_ref().map(|(low, high)| (start(low).to_owned(), at_least(high)));
                of(cut, |text| ByteArray::from(text.into_bytes()), nulls)
                    .with_backwards_compatible_min_max(false)
                    .with_min_is_exact(texts.as_ref().is_some_and(|(low, _)| is_exact(low)))
                    .with_max_is_exact(texts.as_ref().is_some_and(|(_, high)| is_exact(high)))
                    .into()
            }
        }
    }
}

fn start(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_BYTES)]
}

/// A short string that does not sort before `text`, or failing that `text`.
fn at_least(text: &str) -> String {
    let raised = |(at, last): (usize, char)| Some(format!("{}{}", &text[..at], char::from_u32(u32::from(last) + 1)?));
    let shorter = (text.len() > MAX_BYTES).then(|| start(text).char_indices().rev().find_map(raised));
    shorter.flatten().unwrap_or_else(|| text.to_owned())
}
