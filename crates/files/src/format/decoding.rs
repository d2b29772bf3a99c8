//! What becomes of a library's arrays, at any depth, before they have Spark's types and values.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, RecordBatchOptions, StringArray, StructArray,
    UnionArray, new_empty_array,
};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, is_not_null, min, union_extract};
use arrow::datatypes::{DataType, Date32Type, Field, FieldRef, Fields, Int64Type, Schema, TimeUnit};
use inlet_error::{Error, Result};
use inlet_values::julian::{FIRST_GREGORIAN_DAY, FIRST_KNOWN_OFFSET, rebase_day, rebase_instant};

use crate::options::Rebase;

type Step = Arc<dyn Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync>;

/// It has the shape of the type that it is for.
#[derive(Clone)]
pub(super) enum Decoding {
    AsItIs,
    Whole(Step),
    /// One for each field of a struct, or for the elements of a list or the entries of a map.
    Within(Vec<Decoding>),
    /// One for each of a union's members.
    Union(Vec<Decoding>),
}

impl Decoding {
    pub fn whole(step: impl Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync + 'static) -> Self {
        Self::Whole(Arc::new(step))
    }

    /// That of a type whose [`children`] have these.
    pub fn of_parent(data_type: &DataType, children: Vec<Self>) -> Self {
        match data_type {
            DataType::Union(..) => Self::Union(children),
            _ if children.iter().all(|child| matches!(child, Self::AsItIs)) => Self::AsItIs,
            _ => Self::Within(children),
        }
    }

    /// The numbers are those of this type.
    pub fn relabelled(to: DataType) -> Self {
        Self::whole(move |array| Ok(cast(array, &to)?))
    }

    /// Sixteen bytes become their usual text.
    pub fn uuid() -> Self {
        Self::whole(|array| {
            let text = |bytes: &[u8]| uuid::Uuid::from_slice(bytes).ok().map(|uuid| uuid.to_string());
            Ok(Arc::new(array.as_fixed_size_binary().iter().map(|bytes| text(bytes?)).collect::<StringArray>()))
        })
    }

    /// For a date or an instant in the old calendar, written in `zone`.
    pub fn rebased(data_type: &DataType, rebase: Rebase, zone: Option<Tz>) -> Self {
        let checked = move |old: &ArrayRef, new: ArrayRef| match rebase == Rebase::Refuse
            && old.as_ref() != new.as_ref()
        {
            true => Err(Error::data(
                "FAILED_READ_FILE",
                "it has old dates in Spark 2's calendar. Set `datetimeRebaseMode` to 'LEGACY', which converts them as Spark does",
            )),
            false => Ok(new),
        };
        match data_type {
            _ if rebase == Rebase::Keep => Self::AsItIs,
            DataType::Date32 => Self::whole(move |old| checked(old, rebased_days(old)?)),
            DataType::Timestamp(unit @ (TimeUnit::Millisecond | TimeUnit::Microsecond), Some(_)) => {
                let micros_each = if *unit == TimeUnit::Millisecond { 1000 } else { 1 };
                Self::whole(move |old| checked(old, rebased_instants(old, micros_each, zone)?))
            }
            _ => Self::AsItIs,
        }
    }

    pub fn apply(&self, array: &ArrayRef) -> Result<ArrayRef> {
        match (self, array.data_type()) {
            (Self::AsItIs, _) => Ok(Arc::clone(array)),
            (Self::Whole(step), _) => step(array),
            (Self::Union(members), _) => without_union(array.as_union(), members),
            (Self::Within(inner), DataType::Struct(fields)) => {
                let (fields, columns) = decode_all(inner.iter(), fields, array.as_struct().columns())?;
                Ok(Arc::new(StructArray::try_new_with_length(fields, columns, array.nulls().cloned(), array.len())?))
            }
            (Self::Within(inner), DataType::List(item)) => {
                let (_, offsets, items, nulls) = array.as_list::<i32>().clone().into_parts();
                let items = inner[0].apply(&items)?;
                Ok(Arc::new(ListArray::try_new(retyped(item, &items), offsets, items, nulls)?))
            }
            (Self::Within(inner), _) => {
                let (field, offsets, entries, nulls, is_sorted) = array.as_map().clone().into_parts();
                let entries = inner[0].apply(&(Arc::new(entries) as _))?;
                let field = Arc::new(field.as_ref().clone().with_data_type(entries.data_type().clone()));
                Ok(Arc::new(MapArray::try_new(field, offsets, entries.as_struct().clone(), nulls, is_sorted)?))
            }
        }
    }
}

/// The fields that a type is made of.
pub(super) fn children(data_type: &DataType) -> Vec<FieldRef> {
    match data_type {
        DataType::Struct(fields) => fields.to_vec(),
        DataType::List(inner) | DataType::Map(inner, _) => vec![Arc::clone(inner)],
        DataType::Union(members, _) => members.iter().map(|(_, member)| Arc::clone(member)).collect(),
        _ => Vec::new(),
    }
}

/// The decodings of a file's columns.
pub(super) struct Decodings(pub Vec<Decoding>);

impl Decodings {
    /// What the file's `fields` become.
    pub fn fields(&self, fields: &Fields) -> Result<Fields> {
        let empty: Vec<_> = fields.iter().map(|field| new_empty_array(field.data_type())).collect();
        Ok(decode_all(self.0.iter(), fields, &empty)?.0)
    }

    /// Decodes a batch of the columns at these positions in the file.
    pub fn apply(&self, batch: &RecordBatch, columns: &[usize]) -> Result<RecordBatch> {
        let decodings = columns.iter().map(|at| &self.0[*at]);
        if decodings.clone().all(|decoding| matches!(decoding, Decoding::AsItIs)) {
            return Ok(batch.clone());
        }
        let (fields, arrays) = decode_all(decodings, batch.schema_ref().fields(), batch.columns())?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)?)
    }
}

fn decode_all<'a>(
    decodings: impl Iterator<Item = &'a Decoding>,
    fields: &Fields,
    arrays: &[ArrayRef],
) -> Result<(Fields, Vec<ArrayRef>)> {
    let decoded = decodings.zip(arrays).map(|(decoding, array)| decoding.apply(array)).collect::<Result<Vec<_>>>()?;
    Ok((fields.iter().zip(&decoded).map(|(field, array)| retyped(field, array)).collect(), decoded))
}

fn retyped(field: &Field, array: &ArrayRef) -> FieldRef {
    let is_nullable = field.is_nullable() || array.null_count() > 0;
    Arc::new(field.clone().with_data_type(array.data_type().clone()).with_nullable(is_nullable))
}

/// As in Spark, a union of one type, of INT and BIGINT, or of FLOAT and DOUBLE is the wider type. Any other is a struct
/// of `member0`, `member1` and so on, of which one is set.
fn without_union(union: &UnionArray, decodings: &[Decoding]) -> Result<ArrayRef> {
    use DataType::{Float32, Float64, Int32, Int64};
    let mut members = Vec::new();
    for ((id, field), decoding) in union.fields().iter().zip(decodings) {
        if *field.data_type() != DataType::Null {
            members.push(decoding.apply(&member(union, id)?)?);
        }
    }
    let merged = |wider: DataType| {
        let [first, second] = [&members[0], &members[1]].map(|member| cast(member, &wider));
        let first = first?;
        Ok(zip(&is_not_null(&first)?, &first, &second?)?)
    };
    match members.iter().map(|member| member.data_type()).collect::<Vec<_>>()[..] {
        [] => Ok(arrow::array::new_null_array(&DataType::Null, union.len())),
        [_] => Ok(Arc::clone(&members[0])),
        [Int32, Int64] | [Int64, Int32] => merged(Int64),
        [Float32, Float64] | [Float64, Float32] => merged(Float64),
        _ => {
            let field =
                |(at, member): (usize, &ArrayRef)| Field::new(format!("member{at}"), member.data_type().clone(), true);
            let fields = members.iter().enumerate().map(field).collect();
            Ok(Arc::new(StructArray::try_new(fields, members, union.logical_nulls())?))
        }
    }
}

/// One member's value in each row, or NULL. The library finds a member by its name, and two may share one.
fn member(union: &UnionArray, id: i8) -> Result<ArrayRef> {
    let (fields, ids, offsets, children) = union.clone().into_parts();
    let numbered = fields.iter().map(|(id, field)| (id, Arc::new(field.as_ref().clone().with_name(id.to_string()))));
    Ok(union_extract(&UnionArray::try_new(numbered.collect(), ids, offsets, children)?, &id.to_string())?)
}

fn too_old() -> Error {
    Error::data("FAILED_READ_FILE", "a date is too old to convert")
}

pub(super) fn rebased_days(days: &ArrayRef) -> Result<ArrayRef> {
    let numbers = days.as_primitive::<Date32Type>();
    if min(numbers).is_none_or(|earliest| earliest >= FIRST_GREGORIAN_DAY) {
        return Ok(Arc::clone(days));
    }
    Ok(Arc::new(numbers.try_unary::<_, Date32Type, _>(|day| rebase_day(day).ok_or_else(too_old))?))
}

fn rebased_instants(instants: &ArrayRef, micros_each: i64, zone: Option<Tz>) -> Result<ArrayRef> {
    let numbers = cast(instants, &DataType::Int64)?;
    let numbers = numbers.as_primitive::<Int64Type>();
    if min(numbers).is_none_or(|earliest| earliest >= FIRST_KNOWN_OFFSET / micros_each) {
        return Ok(Arc::clone(instants));
    }
    let rebased = |count: i64| Some(rebase_instant(count.checked_mul(micros_each)?, zone)? / micros_each);
    Ok(cast(&numbers.try_unary::<_, Int64Type, _>(|count| rebased(count).ok_or_else(too_old))?, instants.data_type())?)
}
