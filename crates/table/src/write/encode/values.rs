//! The values of a page that are not NULL, and their plain and delta encodings.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Decimal128Type};
use inlet_json::sixteen;
use parquet::basic::{Encoding, Type};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescPtr;

use inlet_files::bits;

pub(super) enum Values {
    /// Booleans and integers as themselves, and floats as their bits.
    Numbers(Type, ScalarBuffer<i64>),
    Strings(Strings),
}

pub(super) struct Strings {
    pub bytes: Buffer,
    starts: ScalarBuffer<i32>,
    ends: ScalarBuffer<i32>,
}

impl Values {
    /// Nothing, if values of this type are left to the `parquet` crate.
    pub fn of(array: &ArrayRef, leaf: &ColumnDescPtr) -> Option<Self> {
        fn native<T: ArrowNativeType>(array: &ArrayRef) -> ScalarBuffer<T> {
            let data = array.to_data();
            ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
        }
        fn widened<T: ArrowNativeType + Into<i64>>(array: &ArrayRef) -> ScalarBuffer<i64> {
            native::<T>(array).iter().map(|value| (*value).into()).collect::<Vec<_>>().into()
        }
        let numbers = match (array.data_type(), leaf.physical_type()) {
            (DataType::Utf8, _) => {
                let strings = array.as_string::<i32>();
                let rows = array.len();
                let offsets = |first| valid(strings.offsets().inner().slice(first, rows), array.nulls());
                let bytes = strings.values().clone();
                return Some(Self::Strings(Strings { bytes, starts: offsets(0), ends: offsets(1) }));
            }
            (DataType::Boolean, _) => array.as_boolean().values().iter().map(i64::from).collect::<Vec<_>>().into(),
            (DataType::Int8, _) => widened::<i8>(array),
            (DataType::Int16, _) => widened::<i16>(array),
            (DataType::Int32 | DataType::Date32 | DataType::Float32, _) => widened::<i32>(array),
            (DataType::Int64 | DataType::Timestamp(..) | DataType::Float64, _) => native(array),
            (DataType::Decimal128(..), Type::INT32 | Type::INT64) => {
                array.as_primitive::<Decimal128Type>().values().iter().map(|value| *value as i64).collect()
            }
            _ => return None,
        };
        Some(Self::Numbers(leaf.physical_type(), valid(numbers, array.nulls())))
    }

    /// The same, for a column whose earlier arrays had values.
    pub fn of_flat(array: &ArrayRef, leaf: &ColumnDescPtr) -> Result<Self> {
        Self::of(array, leaf).ok_or_else(|| ParquetError::General(format!("the type of {} changed", leaf.path())))
    }

    /// Reads `count` strings in the plain encoding, if there are just so many.
    pub fn of_plain_strings(bytes: Vec<u8>, count: usize) -> Option<Self> {
        let mut starts = Vec::new();
        let mut ends = Vec::new();
        let mut end = 0;
        while let Some(length) = bytes.get(end..)?.first_chunk() {
            starts.push(i32::try_from(end + 4).ok()?);
            end += 4 + u32::from_le_bytes(*length) as usize;
            ends.push(i32::try_from(end).ok()?);
        }
        (ends.len() == count)
            .then(|| Self::Strings(Strings { bytes: bytes.into(), starts: starts.into(), ends: ends.into() }))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Numbers(_, numbers) => numbers.len(),
            Self::Strings(strings) => strings.starts.len(),
        }
    }

    /// The values at these positions.
    pub fn take(&self, positions: &[usize]) -> Self {
        fn pick<T: ArrowNativeType>(from: &[T], positions: &[usize]) -> ScalarBuffer<T> {
            positions.iter().map(|at| from[*at]).collect()
        }
        match self {
            Self::Numbers(kind, numbers) => Self::Numbers(*kind, pick(numbers, positions)),
            Self::Strings(Strings { bytes, starts, ends }) => Self::Strings(Strings {
                bytes: bytes.clone(),
                starts: pick(starts, positions),
                ends: pick(ends, positions),
            }),
        }
    }

    fn plain_length(&self) -> usize {
        match self {
            Self::Numbers(Type::BOOLEAN, _) => self.len().div_ceil(8),
            Self::Numbers(Type::INT32 | Type::FLOAT, _) => 4 * self.len(),
            Self::Numbers(..) => 8 * self.len(),
            Self::Strings(strings) => strings.spans().map(|(_, length)| 4 + length).sum(),
        }
    }

    pub fn plain(&self, out: &mut Vec<u8>) -> Encoding {
        out.reserve(self.plain_length() + 64);
        match self {
            Self::Numbers(Type::BOOLEAN, numbers) => bits::pack(numbers.iter().map(|bit| *bit as u64), 1, out),
            Self::Numbers(Type::INT32 | Type::FLOAT, numbers) => {
                out.extend(numbers.iter().flat_map(|number| (*number as i32).to_le_bytes()))
            }
            Self::Numbers(_, numbers) => out.extend(numbers.iter().flat_map(|number| number.to_le_bytes())),
            Self::Strings(strings) => {
                let bytes = strings.bytes.as_slice();
                for (start, length) in strings.spans() {
                    out.extend_from_slice(&(length as u32).to_le_bytes());
                    inlet_values::append(out, bytes, start, length);
                }
            }
        }
        Encoding::PLAIN
    }

    /// Whether [`Self::delta`] applies.
    pub fn has_deltas(&self) -> bool {
        matches!(self, Self::Numbers(Type::INT32 | Type::INT64, _) | Self::Strings(_))
    }

    /// Writes what sets each value apart from the one before.
    pub fn delta(&self, out: &mut Vec<u8>) -> Encoding {
        match self {
            Self::Numbers(kind, numbers) => {
                bits::deltas(numbers, *kind == Type::INT32, out);
                Encoding::DELTA_BINARY_PACKED
            }
            Self::Strings(strings) => {
                let bytes = strings.bytes.as_slice();
                let shared = &strings.shared();
                let rests: Vec<_> =
                    strings.spans().zip(shared).map(|((_, length), shared)| length as i64 - shared).collect();
                out.reserve(rests.iter().sum::<i64>() as usize + 2 * rests.len() + 64);
                bits::deltas(shared, true, out);
                bits::deltas(&rests, true, out);
                for ((start, length), shared) in strings.spans().zip(shared) {
                    inlet_values::append(out, bytes, start + *shared as usize, length - *shared as usize);
                }
                Encoding::DELTA_BYTE_ARRAY
            }
        }
    }
}

impl Strings {
    /// Where each starts among the bytes, and its length.
    #[inline]
    pub fn spans(&self) -> impl ExactSizeIterator<Item = (usize, usize)> + DoubleEndedIterator {
        self.starts
            .iter()
            .zip(self.ends.iter())
            .map(|(start, end)| (*start as u32 as usize, (end - start) as u32 as usize))
    }

    /// How many of its first bytes each has in common with the one before.
    fn shared(&self) -> Vec<i64> {
        let bytes = self.bytes.as_slice();
        let mut before = (0, 0);
        let shared = self.spans().map(|(start, length)| {
            let (earlier, earlier_length) = std::mem::replace(&mut before, (start, length));
            let most = length.min(earlier_length);
            let mut same = 0;
            loop {
                let differences = sixteen(bytes, earlier + same) ^ sixteen(bytes, start + same);
                same += differences.trailing_zeros() as usize / 8;
                if differences != 0 || same >= most {
                    return same.min(most) as i64;
                }
            }
        });
        shared.collect()
    }
}

fn valid<T: ArrowNativeType>(all: ScalarBuffer<T>, nulls: Option<&NullBuffer>) -> ScalarBuffer<T> {
    let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) else { return all };
    let all = &all[..];
    let mut kept = Vec::with_capacity(all.len() - nulls.null_count());
    kept.extend(nulls.valid_indices().map(|at| all[at]));
    kept.into()
}
