//! Arrays.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, new_empty_array};
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use arrow::row::Rows;
use foldhash::HashSet;
use inlet_error::{Error, Result};
use inlet_values::{list_of, type_name};

use super::MANY;
use super::lists::{as_lists, element_type, gather, is_null, keys, pick, pooled, range};
use crate::call::Want::{Bool, Int, Long, Same, Text, Type};
use crate::call::{Call, invalid_argument};
use crate::coerce::{common_type, mismatch};
use crate::output::Output;
use crate::row::any_null;
use crate::{Function, Typed};

/// The longest array that a function may make of a few numbers.
pub(super) const MAX_ELEMENTS: i64 = 16 << 20;
/// Up to this many elements are compared one by one, which is quicker than making a hash table.
const FEW: usize = 8;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("array", 0..=MANY, array),
    Function::scalar("[]", 2..=2, |call| {
        element(call, "INVALID_ARRAY_INDEX", |index, length| Ok(usize::try_from(index).ok().filter(|at| *at < length)))
    }),
    Function::scalar("element_at try_element_at", 2..=2, |call| {
        element(call, "INVALID_ARRAY_INDEX_IN_ELEMENT_AT", position)
    }),
    Function::scalar("get", 2..=2, |call| {
        element(Call { name: "try_get", ..call }, "", |index, length| {
            Ok(usize::try_from(index).ok().filter(|at| *at < length))
        })
    }),
    Function::scalar("size cardinality array_size", 1..=1, |mut call| {
        if !matches!(call.type_of(0), DataType::Map(..)) {
            element_type(&mut call, 0)?;
        }
        call.arrays(DataType::Int32, false, |arguments, rows| {
            let lists = as_lists(&arguments[0]);
            Output::new(rows, lists.nulls().cloned()).values(&DataType::Int32, |row| range(&lists, row).len())
        })
    }),
    Function::scalar("array_contains", 2..=2, |call| {
        with_value(call)?.arrays(DataType::Boolean, false, |arguments, rows| {
            let pool = Pool::new(arguments)?;
            let contains = |row| {
                let elements = pool.elements(0, row)?;
                let wanted = pool.value(row)?;
                if elements.iter().any(|at| pool.same(*at, wanted)) {
                    Some(true)
                } else {
                    elements.iter().all(|at| !is_null(&pool.values, *at)).then_some(false)
                }
            };
            Ok(Arc::new((0..rows).map(contains).collect::<BooleanArray>()))
        })
    }),
    Function::scalar("array_position", 2..=2, |call| {
        with_value(call)?.arrays(DataType::Int64, false, |arguments, rows| {
            let pool = Pool::new(arguments)?;
            let find = |row| {
                Some(
                    pool.value(row)
                        .zip(pool.elements(0, row))
                        .map(|(wanted, elements)| elements.iter().position(|at| pool.same(*at, wanted)))?
                        .map_or(0, |at| at as i64 + 1),
                )
            };
            Ok(Arc::new((0..rows).map(find).collect::<Int64Array>()))
        })
    }),
    Function::scalar("arrays_overlap", 2..=2, |call| {
        of_one_type(call)?.arrays(DataType::Boolean, false, |arguments, rows| {
            let pool = Pool::new(arguments)?;
            let overlaps = |row| {
                let left = pool.elements(0, row)?;
                let right = pool.elements(1, row)?;
                let has_null = !left.is_empty()
                    && !right.is_empty()
                    && left.iter().chain(&right).any(|at| is_null(&pool.values, *at));
                if pool.among(left, &right, true).iter().any(|at| !is_null(&pool.values, *at)) {
                    Some(true)
                } else {
                    (!has_null).then_some(false)
                }
            };
            Ok(Arc::new((0..rows).map(overlaps).collect::<BooleanArray>()))
        })
    }),
    Function::scalar("array_remove", 2..=2, |call| {
        rearrange(with_value(call)?, |pool, row| Some(pool.among(pool.elements(0, row)?, &[pool.value(row)?], false)))
    }),
    Function::scalar("array_append", 2..=2, |call| {
        rearrange(with_value(call)?, |pool, row| Some([pool.elements(0, row)?, vec![pool.starts[1] + row]].concat()))
    }),
    Function::scalar("array_prepend", 2..=2, |call| {
        rearrange(with_value(call)?, |pool, row| Some([vec![pool.starts[1] + row], pool.elements(0, row)?].concat()))
    }),
    Function::scalar("array_distinct", 1..=1, |call| {
        rearrange(of_one_type(call)?, |pool, row| Some(pool.distinct(pool.elements(0, row)?)))
    }),
    Function::scalar("array_compact", 1..=1, |call| {
        rearrange(of_one_type(call)?, |pool, row| Some(pool.present(pool.elements(0, row)?)))
    }),
    Function::scalar("array_union", 2..=2, |call| {
        rearrange(of_one_type(call)?, |pool, row| {
            Some(pool.distinct([pool.elements(0, row)?, pool.elements(1, row)?].concat()))
        })
    }),
    Function::scalar("array_intersect", 2..=2, |call| {
        rearrange(of_one_type(call)?, |pool, row| {
            Some(pool.distinct(pool.among(pool.elements(0, row)?, &pool.elements(1, row)?, true)))
        })
    }),
    Function::scalar("array_except", 2..=2, |call| {
        rearrange(of_one_type(call)?, |pool, row| {
            Some(pool.distinct(pool.among(pool.elements(0, row)?, &pool.elements(1, row)?, false)))
        })
    }),
    Function::scalar("sort_array", 1..=2, |call| {
        let mut call = call.or(1, true).wanting(&[Same, Bool])?;
        let is_ascending = call.args.remove(1).constant("The order of `sort_array`")?;
        if is_ascending.is_null() {
            return Typed::null(call.type_of(0));
        }
        let rules = call.rules;
        let sorted = rearrange(of_one_type(call)?, |pool, row| Some(pool.sorted(pool.elements(0, row)?)))?;
        if is_ascending == true.into() { Ok(sorted) } else { rules.call("reverse", vec![sorted]) }
    }),
    Function::scalar("array_min", 1..=1, |call| extreme(call, <[usize]>::first)),
    Function::scalar("array_max", 1..=1, |call| extreme(call, <[usize]>::last)),
    Function::scalar("slice", 3..=3, slice),
    Function::scalar("flatten", 1..=1, flatten),
    Function::scalar("array_repeat", 2..=2, |call| {
        let result = list_of(call.type_of(0).clone());
        call.wanting(&[Same, Int])?.arrays(result, true, |arguments, rows| {
            gather(&arguments[0], rows, |row| {
                let times = arguments[1]
                    .is_valid(row)
                    .then(|| checked_length(arguments[1].as_primitive::<Int32Type>().value(row).into()))
                    .transpose()?;
                Ok(times.map(|times| std::iter::repeat_n(row, times)))
            })
        })
    }),
    Function::scalar("array_join", 2..=3, |call| {
        call.wanting(&[Type(list_of(DataType::Utf8)), Text])?.arrays(DataType::Utf8, false, |arguments, rows| {
            let lists = arguments[0].as_list::<i32>();
            let text = |argument: usize, row| Some(arguments.get(argument)?.as_string::<i32>().value(row));
            let strings = lists.values().as_string::<i32>();
            Output::new(rows, any_null(arguments, rows)).written(|row, out| {
                let part = |at| if strings.is_valid(at) { Some(strings.value(at)) } else { text(2, row) };
                super::string::join(range(lists, row).filter_map(part), text(1, row).unwrap_or_default(), out)
            })
        })
    }),
];

/// Which of `length` items an index from 1 means. A negative one counts from the end.
pub(super) fn position(index: i64, length: usize) -> Result<Option<usize>> {
    match index {
        0 => Err(Error::data(
            "INVALID_INDEX_OF_ZERO",
            "The index 0 is not valid here: the first element is 1, and the last is -1.",
        )),
        _ => Ok(usize::try_from(if index < 0 { length as i64 + index } else { index - 1 })
            .ok()
            .filter(|at| *at < length)),
    }
}

pub(super) fn checked_length(length: i128) -> Result<usize> {
    match length > MAX_ELEMENTS.into() {
        true => Err(Error::data(
            "COLLECTION_SIZE_LIMIT_EXCEEDED",
            format!("An array would be past the limit of {MAX_ELEMENTS} elements."),
        )),
        false => Ok(length.max(0) as usize),
    }
}

pub(super) fn array(call: Call<'_>) -> Result<Typed> {
    let call = call.unified()?;
    let element = call.args.first().map_or(DataType::Null, |first| first.data_type.clone());
    call.arrays(list_of(element.clone()), false, move |arguments, rows| {
        let (values, starts) = if arguments.is_empty() {
            (new_empty_array(&element), Vec::new())
        } else {
            pooled(&arguments.iter().collect::<Vec<_>>())?
        };
        gather(&values, rows, |row| Ok(Some(starts.iter().map(move |start| start + row))))
    })
}

fn element(mut call: Call<'_>, class: &'static str, locate: fn(i64, usize) -> Result<Option<usize>>) -> Result<Typed> {
    if matches!(call.type_of(0), DataType::Map(..)) {
        return super::map::lookup(call);
    }
    let element = element_type(&mut call, 0)?;
    let is_lenient = call.is_lenient();
    call.wanting(&[Same, Long])?.arrays(element, true, move |arguments, rows| {
        let lists = arguments[0].as_list::<i32>();
        let indexes = arguments[1].as_primitive::<Int64Type>();
        pick(lists.values(), rows, |row| {
            let elements = range(lists, row);
            let index = indexes.value(row);
            match (lists.is_valid(row) && indexes.is_valid(row)).then(|| locate(index, elements.len())).transpose()? {
                Some(None) if !is_lenient => Err(Error::data(
                    class,
                    format!(
                        "The index {index} is outside an array of {}. `get` and try_element_at give NULL instead.",
                        elements.len()
                    ),
                )),
                found => Ok(found.flatten().map(|at| elements.start + at)),
            }
        })
    })
}

/// The elements of some arrays of one type, and perhaps a column of single values, in one array.
struct Pool<'a> {
    arguments: &'a [ArrayRef],
    values: ArrayRef,
    starts: Vec<usize>,
    keys: std::cell::OnceCell<Option<Rows>>,
}

impl<'a> Pool<'a> {
    fn new(arguments: &'a [ArrayRef]) -> Result<Self> {
        let parts: Vec<_> = arguments
            .iter()
            .map(|argument| {
                if argument.data_type() == arguments[0].data_type() {
                    argument.as_list::<i32>().values()
                } else {
                    argument
                }
            })
            .collect();
        let (values, starts) = pooled(&parts)?;
        Ok(Self { arguments, values, starts, keys: std::cell::OnceCell::new() })
    }

    fn elements(&self, argument: usize, row: usize) -> Option<Vec<usize>> {
        let lists = self.arguments[argument].as_list::<i32>();
        lists.is_valid(row).then(|| range(lists, row).map(|at| self.starts[argument] + at).collect())
    }

    /// The single value of a row, unless it is NULL.
    fn value(&self, row: usize) -> Option<usize> {
        Some(self.starts[1] + row).filter(|at| !is_null(&self.values, *at))
    }

    fn key(&self, at: usize) -> Option<arrow::row::Row<'_>> {
        self.keys.get_or_init(|| keys(&self.values).ok()).as_ref().map(|keys| keys.row(at))
    }

    fn same(&self, a: usize, b: usize) -> bool {
        self.key(a) == self.key(b)
    }

    fn present(&self, elements: Vec<usize>) -> Vec<usize> {
        elements.into_iter().filter(|at| !is_null(&self.values, *at)).collect()
    }

    fn distinct(&self, elements: Vec<usize>) -> Vec<usize> {
        if elements.len() <= FEW {
            let is_first =
                |(count, at): &(usize, &usize)| !elements[..*count].iter().any(|other| self.same(**at, *other));
            return elements.iter().enumerate().filter(is_first).map(|(_, at)| *at).collect();
        }
        let mut seen = HashSet::default();
        elements.into_iter().filter(|at| seen.insert(self.key(*at))).collect()
    }

    /// Those that are among `others`, or those that are not.
    fn among(&self, elements: Vec<usize>, others: &[usize], are: bool) -> Vec<usize> {
        if others.len() <= FEW {
            return elements
                .into_iter()
                .filter(|at| others.iter().any(|other| self.same(*at, *other)) == are)
                .collect();
        }
        let others: HashSet<_> = others.iter().map(|at| self.key(*at)).collect();
        elements.into_iter().filter(|at| others.contains(&self.key(*at)) == are).collect()
    }

    fn sorted(&self, mut elements: Vec<usize>) -> Vec<usize> {
        elements.sort_by_key(|at| self.key(*at));
        elements
    }
}

/// Brings arrays to one type.
fn of_one_type(mut call: Call<'_>) -> Result<Call<'_>> {
    (0..call.args.len()).try_for_each(|argument| element_type(&mut call, argument).map(drop))?;
    if !matches!(call.name, "concat" | "reverse" | "array_compact") {
        call.rules.comparable(call.args[0].clone(), &format!("`{}`", call.name))?;
    }
    call.unified()
}

/// Brings an array's elements and a value to one type.
pub(super) fn with_value(mut call: Call<'_>) -> Result<Call<'_>> {
    let element = element_type(&mut call, 0)?;
    let is_text = |data_type: &DataType| *data_type == DataType::Utf8;
    let common = common_type(&element, call.type_of(1))
        .filter(|common| is_text(common) || !(is_text(&element) || is_text(call.type_of(1))));
    let common = common.ok_or_else(|| {
        mismatch(format!(
            "`{}` cannot pair an array of {} with a {}.",
            call.name,
            type_name(&element),
            type_name(call.type_of(1))
        ))
    })?;
    if !call.name.ends_with("pend") {
        call.rules.comparable(Typed::null(&common)?, &format!("`{}`", call.name))?;
    }
    call.wanting(&[Type(list_of(common.clone())), Type(common)])
}

fn rearrange(call: Call<'_>, choose: fn(&Pool<'_>, usize) -> Option<Vec<usize>>) -> Result<Typed> {
    let result = call.type_of(0).clone();
    call.arrays(result, false, move |arguments, rows| {
        let pool = Pool::new(arguments)?;
        gather(&pool.values, rows, |row| Ok(choose(&pool, row)))
    })
}

pub(super) fn concat(call: Call<'_>) -> Result<Typed> {
    rearrange(of_one_type(call)?, |pool, row| {
        Some(
            (0..pool.arguments.len())
                .map(|argument| pool.elements(argument, row))
                .collect::<Option<Vec<_>>>()?
                .concat(),
        )
    })
}

/// `array_sort` without a comparator. NULLs come last.
pub(super) fn sort(call: Call<'_>) -> Result<Typed> {
    rearrange(of_one_type(call)?, |pool, row| {
        let mut sorted = pool.sorted(pool.elements(0, row)?);
        sorted.sort_by_key(|at| is_null(&pool.values, *at));
        Some(sorted)
    })
}

pub(super) fn reverse(call: Call<'_>) -> Result<Typed> {
    rearrange(of_one_type(call)?, |pool, row| Some(pool.elements(0, row)?.into_iter().rev().collect()))
}

fn extreme(mut call: Call<'_>, end: fn(&[usize]) -> Option<&usize>) -> Result<Typed> {
    let element = element_type(&mut call, 0)?;
    of_one_type(call)?.arrays(element, false, move |arguments, rows| {
        let pool = Pool::new(arguments)?;
        pick(&pool.values, rows, |row| {
            Ok(pool.elements(0, row).and_then(|elements| end(&pool.sorted(pool.present(elements))).copied()))
        })
    })
}

fn slice(mut call: Call<'_>) -> Result<Typed> {
    let result = list_of(element_type(&mut call, 0)?);
    call.wanting(&[Same, Int])?.arrays(result, true, |arguments, rows| {
        let lists = arguments[0].as_list::<i32>();
        gather(lists.values(), rows, |row| {
            match [1, 2].map(|at| arguments[at].as_primitive::<Int32Type>().value(row)) {
                _ if arguments.iter().any(|argument| argument.is_null(row)) => Ok(None),
                [0, _] | [_, ..0] => {
                    Err(invalid_argument("slice", "the start counts from 1 or -1, and the length cannot be negative"))
                }
                [start, length] => {
                    let first = position(start.into(), range(lists, row).len())?.unwrap_or(usize::MAX);
                    Ok(Some(range(lists, row).skip(first).take(length as usize)))
                }
            }
        })
    })
}

fn flatten(mut call: Call<'_>) -> Result<Typed> {
    let inner @ DataType::List(_) = element_type(&mut call, 0)? else {
        return Err(mismatch("`flatten` needs an array of arrays."));
    };
    call.arrays(inner, false, |arguments, rows| {
        let outer = arguments[0].as_list::<i32>();
        let inner = outer.values().as_list::<i32>();
        gather(inner.values(), rows, |row| {
            Ok((outer.is_valid(row) && range(outer, row).all(|at| inner.is_valid(at)))
                .then(|| range(outer, row).flat_map(|at| range(inner, at))))
        })
    })
}
