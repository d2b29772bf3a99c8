//! Functions of regular expressions.

mod engine;
mod java;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field};
use inlet_error::Result;
use inlet_json::any_of;
use inlet_values::{append, list_of};

use self::java::Matcher;
use crate::call::Want::{Bool, Int, Text};
use crate::call::{Call, invalid_argument};
use crate::memo::Memo;
use crate::output::{Buffer, Utf8Bytes, offset};
use crate::row::{Argument, Row, any_null};
use crate::{Function, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("rlike regexp regexp_like", 2..=2, |call| {
        let mut matchers = matchers(&call)?;
        let can_fail = matchers.constant().is_none_or(|matcher| matcher.engine().can_fail());
        let mut matches = move |row: Row<'_>| matchers.get(row.text(1))?.is_match(row.text(0));
        match can_fail {
            true => call.try_map(&[Text], Bool, matches),
            false => call.map(&[Text], Bool, move |row| matches(row).ok()),
        }
    }),
    Function::scalar("regexp_extract", 2..=3, |call| {
        let mut matchers = matchers(&call)?;
        call.or(2, 1).try_text(&[Text, Text, Int], move |row, out| {
            out.extend(next_group(matchers.get(row.text(1))?, row, &mut 0)?);
            Ok(())
        })
    }),
    Function::scalar("regexp_substr", 2..=2, |call| {
        let mut matchers = matchers(&call)?;
        call.try_text(&[Text], move |row, out| {
            let found = matchers.get(row.text(1))?.next(row.text(0), &mut 0, false)?;
            Ok(found.filter(|found| !found.is_empty()).map(|found| out.push_str(&row.text(0)[found])))
        })
    }),
    Function::scalar("regexp_count", 2..=2, |call| {
        let mut matchers = matchers(&call)?;
        call.try_map(&[Text], Int, move |row| {
            let matcher = matchers.get(row.text(1))?;
            let mut from = 0;
            let mut matches = std::iter::from_fn(|| matcher.next(row.text(0), &mut from, false).transpose());
            matches.try_fold(0, |count, found| found.map(|_| count + 1))
        })
    }),
    Function::scalar("regexp_instr", 2..=3, |call| {
        let mut matchers = matchers(&call)?;
        // Spark takes a group's number, and gives the position of the whole match all the same.
        call.try_map(&[Text, Text, Int], Int, move |row| {
            let found = matchers.get(row.text(1))?.next(row.text(0), &mut 0, false)?;
            Ok(found.map_or(0, |found| row.text(0)[..found.start].chars().count() + 1))
        })
    }),
    Function::scalar("regexp_replace", 3..=4, |call| {
        let mut matchers = matchers(&call)?;
        call.or(3, 1).try_text(&[Text, Text, Text, Int], move |row, out| {
            let (kept, searched) = split_before(row.text(0), row.whole(3))?;
            out.push_str(kept);
            searched.map_or(Ok(()), |text| replace(matchers.get(row.text(1))?, text, row.text(2), out))
        })
    }),
    Function::scalar("regexp_extract_all", 2..=3, |call| {
        strings(call.or(2, 1), |matcher, row, parts| {
            let mut from = 0;
            while let Some(group) = next_group(matcher, row, &mut from)? {
                parts.push(group)?;
            }
            Ok(())
        })
    }),
    Function::scalar("split", 2..=3, split),
];

fn matchers(call: &Call<'_>) -> Result<Memo<Matcher>> {
    Memo::checked(&call.args[1], Matcher::new)
}

/// In the next match, the group whose number is the third argument.
fn next_group<'a>(matcher: &mut Matcher, row: Row<'a>, from: &mut usize) -> Result<Option<&'a str>> {
    let text = row.text(0);
    match (row.whole(2), matcher.margins) {
        (0, _) => Ok(matcher.next(text, from, false)?.map(|found| &text[found])),
        (1, Some([before, after])) => {
            Ok(matcher.next(text, from, false)?.and_then(|found| text.get(found.start + before..found.end - after)))
        }
        (index, _) => matcher.next(text, from, true)?.map(|_| matcher.group(text, index)).transpose(),
    }
}

/// The text before a position, and that from there on, if it is so long.
#[inline]
fn split_before(text: &str, position: i64) -> Result<(&str, Option<&str>)> {
    match position {
        ..1 => Err(invalid_argument("regexp_replace", "the position counts from 1")),
        1 => Ok(("", Some(text))),
        _ => {
            let start = text.char_indices().nth(position as usize - 1);
            Ok(start.map_or((text, None), |(start, _)| (&text[..start], Some(&text[start..]))))
        }
    }
}

fn replace(matcher: &mut Matcher, text: &str, replacement: &str, out: &mut String) -> Result<()> {
    let is_plain = !replacement.bytes().any(|byte| matches!(byte, b'$' | b'\\'));
    let mut from = 0;
    let mut copied = 0;
    while let Some(found) = matcher.next(text, &mut from, !is_plain)? {
        out.push_str(&text[copied..found.start]);
        copied = found.end;
        if is_plain { out.push_str(replacement) } else { expand(matcher, text, replacement, out)? }
    }
    out.push_str(&text[copied..]);
    Ok(())
}

/// In `replacement`, `$1` and `${name}` stand for groups, and a backslash quotes the next character.
fn expand(matcher: &Matcher, text: &str, replacement: &str, out: &mut String) -> Result<()> {
    let invalid =
        || invalid_argument("regexp_replace", format!("the replacement '{replacement}' has a stray $ or backslash"));
    let mut chars = replacement.chars();
    while let Some(ch) = chars.next() {
        match ch {
            '\\' => out.push(chars.next().ok_or_else(invalid)?),
            '$' if let Some((name, rest)) = chars.as_str().strip_prefix('{').and_then(|rest| rest.split_once('}')) => {
                let index = matcher.engine().group_named(name);
                out.push_str(matcher.group(text, index.ok_or_else(invalid)? as i64)?);
                chars = rest.chars();
            }
            '$' => {
                let mut index = chars.next().and_then(|digit| digit.to_digit(10)).ok_or_else(invalid)?;
                while let Some(digit) = chars.clone().next().and_then(|digit| digit.to_digit(10))
                    && ((index * 10 + digit) as usize) < matcher.engine().group_count()
                {
                    index = index * 10 + digit;
                    chars.next();
                }
                out.push_str(matcher.group(text, index.into())?);
            }
            _ => out.push(ch),
        }
    }
    Ok(())
}

fn split(mut call: Call<'_>) -> Result<Typed> {
    let pattern = call.args[1].expr.as_literal().and_then(|pattern| pattern.try_as_str().flatten());
    let mark = pattern.and_then(|pattern| Matcher::new(pattern).ok()?.literal?.byte());
    let Some(mark) = mark.filter(|_| call.args.len() == 2) else { return strings(call.or(2, -1), split_at_matches) };
    call.take_text(1, "pattern")?;
    let run = move |arguments: &[ArrayRef], _| split_at_byte(arguments[0].as_string(), mark);
    call.wanting(&[Text])?.arrays(list_of(DataType::Utf8), false, run)
}

/// One search goes through the text of all the rows.
fn split_at_byte(texts: &StringArray, mark: u8) -> Result<ArrayRef> {
    let bytes = texts.value_data();
    let bounds = texts.value_offsets();
    let mut kept = Vec::with_capacity((bounds[texts.len()] - bounds[0]) as usize + 64);
    let mut offsets = vec![0];
    let mut ends = vec![0];
    let mut next_mark = any_of(bytes, bounds[0] as usize, [mark]);
    for row in bounds.windows(2) {
        let mut start = row[0] as usize;
        let end = row[1] as usize;
        while next_mark < end {
            append(&mut kept, bytes, start, next_mark - start);
            offsets.push(kept.len() as i32);
            start = next_mark + 1;
            next_mark = any_of(bytes, start, [mark]);
        }
        append(&mut kept, bytes, start, end - start);
        offsets.push(kept.len() as i32);
        ends.push(offset(offsets.len() - 1)?);
    }
    lists_of(Utf8Bytes(kept).array(OffsetBuffer::new(offsets.into()), None)?, ends, texts.nulls().cloned())
}

fn lists_of(strings: ArrayRef, ends: Vec<i32>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let element = Arc::new(Field::new_list_field(DataType::Utf8, true));
    Ok(Arc::new(ListArray::try_new(element, OffsetBuffer::new(ends.into()), strings, nulls)?))
}

fn split_at_matches(matcher: &mut Matcher, row: Row<'_>, parts: &mut Parts) -> Result<()> {
    let text = row.text(0);
    let limit = row.whole(2);
    if let (Some(mark), ..=0) = (&matcher.literal, limit) {
        return mark.split(text).try_for_each(|part| parts.push(part));
    }
    let cuts_at_end = !row.text(1).is_empty();
    let mut from = 0;
    let mut start = 0;
    let mut cuts_left = if limit > 0 { limit - 1 } else { i64::MAX };
    while cuts_left > 0
        && let Some(cut) = matcher.next(text, &mut from, false)?
    {
        if cut.end > 0 && (cuts_at_end || cut.start < text.len()) {
            parts.push(&text[start..cut.start])?;
            start = cut.end;
            cuts_left -= 1;
        }
    }
    parts.push(&text[start..])
}

/// The strings of all the rows.
struct Parts {
    text: String,
    offsets: Vec<i32>,
}

impl Parts {
    #[inline]
    fn push(&mut self, part: &str) -> Result<()> {
        self.text.push_str(part);
        offset(self.text.len()).map(|end| self.offsets.push(end))
    }
}

/// A function of a text, a pattern and a number that gives an array of strings.
fn strings(call: Call<'_>, find: fn(&mut Matcher, Row<'_>, &mut Parts) -> Result<()>) -> Result<Typed> {
    let matchers = matchers(&call)?;
    call.wanting(&[Text, Text, Int])?.arrays_and_constants(list_of(DataType::Utf8), true, move |arrays, rows| {
        let mut matchers = matchers.clone();
        let arguments = &Argument::all(arrays)?;
        let nulls = any_null(arrays, rows);
        let mut parts = Parts { text: String::new(), offsets: vec![0] };
        let mut ends = vec![0];
        for row in (0..rows).map(|at| Row { arguments, at }) {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row.at)) {
                find(matchers.get(row.text(1))?, row, &mut parts)?;
            }
            ends.push(offset(parts.offsets.len() - 1)?);
        }
        lists_of(parts.text.array(OffsetBuffer::new(parts.offsets.into()), None)?, ends, nulls)
    })
}
