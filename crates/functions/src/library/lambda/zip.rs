//! Lambdas over two arrays or two maps.

use std::sync::Arc;

use arrow::array::{Array, AsArray, ListArray};
use foldhash::HashMap;
use inlet_error::{Error, Result};
use inlet_values::{list_of, map_of};

use super::{Body, owners};
use crate::call::Call;
use crate::coerce::{common_type, map_parts, mismatch};
use crate::library::lists::{as_lists, element_type, gather, keys, pick, pooled, range, to_maps};
use crate::{CastMode, Typed};

/// The shorter array is padded with NULLs.
pub(super) fn zip_with(mut call: Call<'_>) -> Result<Typed> {
    if call.args.len() < 2 {
        return Err(Error::request("WRONG_NUM_ARGS", "`zip_with` takes two arrays and a lambda."));
    }
    let elements = [element_type(&mut call, 0)?, element_type(&mut call, 1)?];
    let body = Body::bind(&mut call, 0, &elements, None)?;
    call.arrays(list_of(body.result.clone()), true, move |arguments, rows| {
        let sides = [0, 1].map(|side| arguments[side].as_list::<i32>());
        let length = |row| {
            sides
                .iter()
                .all(|side| side.is_valid(row))
                .then(|| range(sides[0], row).len().max(range(sides[1], row).len()))
        };
        let places: Vec<_> =
            (0..rows).flat_map(|row| (0..length(row).unwrap_or(0)).map(move |index| (row, index))).collect();
        let padded =
            |side: &ListArray| pick(side.values(), places.len(), |at| Ok(range(side, places[at].0).nth(places[at].1)));
        let values = body.evaluate(
            &[padded(sides[0])?, padded(sides[1])?],
            arguments,
            &places.iter().map(|(row, _)| *row as u32).collect(),
        )?;
        let mut next = 0;
        gather(&values, rows, |row| {
            Ok(length(row).map(|length| {
                next += length;
                next - length..next
            }))
        })
    })
}

/// The lambda is given each key of either map, and its value or NULL in each.
pub(super) fn map_zip_with(mut call: Call<'_>) -> Result<Typed> {
    let side = |at: usize| call.args.get(at).and_then(|map| map_parts(&map.data_type));
    let parts = side(0).zip(side(1)).and_then(|((left_key, left), (right_key, right))| {
        Some([common_type(left_key, right_key)?, left.clone(), right.clone()])
    });
    let parts = parts.ok_or_else(|| mismatch("`map_zip_with` needs two maps with keys of one type."))?;
    for at in 0..2 {
        let map = map_of(parts[0].clone(), parts[at + 1].clone());
        call.args[at] = call.rules.cast(call.args[at].clone(), &map, CastMode::Implicit)?;
    }
    let body = Body::bind(&mut call, 0, &parts, None)?;
    call.arrays(map_of(parts[0].clone(), body.result.clone()), true, move |arguments, rows| {
        let maps = [0, 1].map(|side| arguments[side].as_map());
        let sides = [0, 1].map(|side| as_lists(&arguments[side]));
        let (all_keys, starts) = pooled(&maps.map(|map| map.keys()))?;
        let encoded = keys(&all_keys)?;
        let mut pairs: Vec<[Option<usize>; 2]> = Vec::new();
        let mut in_right = HashMap::default();
        let union = gather(&all_keys, rows, |row| {
            if maps.iter().any(|map| map.is_null(row)) {
                return Ok(None);
            }
            let first = pairs.len();
            let right_key = |at: usize| encoded.row(starts[1] + at);
            in_right.clear();
            in_right.extend(range(&sides[1], row).map(|at| (right_key(at), at)));
            pairs.extend(range(&sides[0], row).map(|at| [Some(at), in_right.remove(&encoded.row(at))]));
            pairs.extend(
                range(&sides[1], row).filter(|at| in_right.contains_key(&right_key(*at))).map(|at| [None, Some(at)]),
            );
            Ok(Some(
                pairs[first..]
                    .iter()
                    .filter_map(|[left, right]| left.or(right.map(|at| starts[1] + at)))
                    .collect::<Vec<_>>(),
            ))
        })?;
        let union = union.as_list::<i32>();
        let values = |side: usize| pick(maps[side].values(), pairs.len(), |at| Ok(pairs[at][side]));
        let merged = body.evaluate(&[Arc::clone(union.values()), values(0)?, values(1)?], arguments, &owners(union))?;
        to_maps(union, Arc::clone(union.values()), merged)
    })
}
