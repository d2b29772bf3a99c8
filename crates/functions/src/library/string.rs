//! Strings and bytes. Positions count characters, from 1.

use std::sync::Arc;

use arrow::array::{Array, AsArray, StringArray};
use arrow::datatypes::DataType;
use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, GeneralPurposeConfig, STANDARD};
use datafusion::functions::string;
use datafusion_spark::function::{string as spark, url};
use inlet_error::{Error, Result};
use inlet_values::list_of;

use super::MANY;
use crate::call::Want::{Bool, Bytes, Int, Long, Same, Text, Type};
use crate::call::{Call, invalid_argument};
use crate::value::{Row, Value};
use crate::{Function, Typed};

/// The longest string that a function may make of a short one.
const MAX_LENGTH: usize = 128 << 20;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("upper ucase", 1..=1, |call| call.map(&[Text], Text, |row| row.text(0).to_uppercase().into())),
    Function::scalar("lower lcase", 1..=1, |call| call.map(&[Text], Text, |row| row.text(0).to_lowercase().into())),
    Function::scalar("initcap", 1..=1, |call| {
        call.map(&[Text], Text, |row| {
            row.text(0).to_lowercase().split(' ').map(capitalized).collect::<Vec<_>>().join(" ").into()
        })
    }),
    Function::scalar("length len char_length character_length", 1..=1, |call| match call.type_of(0) {
        DataType::Binary => call.map(&[Bytes], Int, |row| row.bytes(0).len().into()),
        _ => call.map(&[Text], Int, |row| row.text(0).chars().count().into()),
    }),
    Function::scalar("octet_length", 1..=1, |call| {
        text_or_bytes(call)?.map(&[Same], Int, |row| row.bytes(0).len().into())
    }),
    Function::scalar("bit_length", 1..=1, |call| {
        text_or_bytes(call)?.map(&[Same], Int, |row| (row.bytes(0).len() * 8).into())
    }),
    Function::scalar("concat", 0..=MANY, concat),
    Function::scalar("concat_ws", 1..=MANY, concat_with_separator),
    Function::scalar("substring substr", 2..=3, |call| match call.type_of(0) {
        DataType::Binary => call.or(2, i32::MAX).map(&[Bytes, Int], Bytes, |row| {
            row.bytes(0)[span(row.bytes(0).len(), row.whole(1), row.whole(2))].to_vec().into()
        }),
        _ => call
            .or(2, i32::MAX)
            .map(&[Text, Int], Text, |row| substring(row.text(0), row.whole(1), row.whole(2)).into()),
    }),
    Function::scalar("left", 2..=2, |mut call| {
        call.args.insert(1, 1.into());
        call.rules.call("substring", call.args)
    }),
    Function::scalar("right", 2..=2, |call| {
        call.map(&[Text, Int], Text, |row| {
            if row.whole(1) <= 0 { "" } else { substring(row.text(0), -row.whole(1), i32::MAX.into()) }.into()
        })
    }),
    Function::scalar("btrim", 1..=2, |call| {
        call.or(1, " ").map(&[Text], Text, |row| row.text(0).trim_matches(|c| row.text(1).contains(c)).into())
    }),
    Function::scalar("trim", 1..=2, |call| {
        trim_set_last(call).map(&[Text], Text, |row| row.text(0).trim_matches(|c| row.text(1).contains(c)).into())
    }),
    Function::scalar("ltrim", 1..=2, |call| {
        trim_set_last(call).map(&[Text], Text, |row| row.text(0).trim_start_matches(|c| row.text(1).contains(c)).into())
    }),
    Function::scalar("rtrim", 1..=2, |call| {
        trim_set_last(call).map(&[Text], Text, |row| row.text(0).trim_end_matches(|c| row.text(1).contains(c)).into())
    }),
    Function::scalar("lpad", 2..=3, |call| {
        only_text(call)?
            .or(2, " ")
            .try_map(&[Text, Int, Text], Text, |row| pad(row).map(|(text, padding)| (padding + text).into()))
    }),
    Function::scalar("rpad", 2..=3, |call| {
        only_text(call)?
            .or(2, " ")
            .try_map(&[Text, Int, Text], Text, |row| pad(row).map(|(text, padding)| format!("{text}{padding}").into()))
    }),
    Function::scalar("repeat", 2..=2, |call| call.try_map(&[Text, Int], Text, |row| repeat(row.text(0), row.whole(1)))),
    Function::scalar("space", 1..=1, |call| call.try_map(&[Int], Text, |row| repeat(" ", row.whole(0)))),
    Function::scalar("replace", 2..=3, |call| {
        call.or(2, "").map(&[Text], Text, |row| {
            if row.text(1).is_empty() { row.value(0) } else { row.text(0).replace(row.text(1), row.text(2)).into() }
        })
    }),
    Function::scalar("translate", 3..=3, |call| {
        call.map(&[Text], Text, |row| {
            let translate = |c: char| {
                row.text(1).chars().position(|from| from == c).map_or(Some(c), |at| row.text(2).chars().nth(at))
            };
            row.text(0).chars().filter_map(translate).collect::<String>().into()
        })
    }),
    Function::scalar("overlay", 3..=4, |call| {
        only_text(call)?.or(3, -1).map(&[Text, Text, Int], Text, |row| {
            let replaced = if row.whole(3) >= 0 { row.whole(3) } else { row.text(1).chars().count() as i64 };
            [
                substring(row.text(0), 1, row.whole(2) - 1),
                row.text(1),
                substring(row.text(0), row.whole(2) + replaced, i32::MAX.into()),
            ]
            .concat()
            .into()
        })
    }),
    Function::scalar("reverse", 1..=1, |call| match call.type_of(0) {
        DataType::List(_) => super::array::reverse(call),
        _ => call.map(&[Text], Text, |row| row.text(0).chars().rev().collect::<String>().into()),
    }),
    Function::scalar("instr", 2..=2, |call| call.map(&[Text], Int, |row| locate(row.text(1), row.text(0), 1).into())),
    Function::scalar("locate position", 2..=3, |mut call| {
        // Spark finds nothing from a NULL position, rather than giving NULL.
        call = call.or(2, 1).wanting(&[Text, Text, Int])?;
        let start = call.args[2].clone();
        let rules = call.rules;
        let found = call.map(&[Same], Int, |row| locate(row.text(0), row.text(1), row.whole(2)).into())?;
        super::logic::case(vec![Typed::condition(start.expr.is_null()), 0.into(), found], rules)
    }),
    Function::scalar("contains", 2..=2, |call| call.map(&[Text], Bool, |row| row.text(0).contains(row.text(1)).into())),
    Function::scalar("startswith", 2..=2, |call| {
        call.map(&[Text], Bool, |row| row.text(0).starts_with(row.text(1)).into())
    }),
    Function::scalar("endswith", 2..=2, |call| {
        call.map(&[Text], Bool, |row| row.text(0).ends_with(row.text(1)).into())
    }),
    Function::scalar("split_part", 3..=3, |call| {
        call.try_map(&[Text, Text, Int], Text, |row| {
            let parts: Vec<_> =
                if row.text(1).is_empty() { vec![row.text(0)] } else { row.text(0).split(row.text(1)).collect() };
            Ok(super::array::position(row.whole(2), parts.len())?.map_or("", |at| parts[at]).into())
        })
    }),
    Function::scalar("substring_index", 3..=3, |call| {
        call.map(&[Text, Text, Int], Text, |row| {
            match (row.text(0), row.text(1), row.whole(2)) {
                (_, "", _) | (_, _, 0) => "",
                (text, mark, count @ 1..) => {
                    text.match_indices(mark).nth(count as usize - 1).map_or(text, |(at, _)| &text[..at])
                }
                (text, mark, count) => text
                    .rmatch_indices(mark)
                    .nth(count.unsigned_abs() as usize - 1)
                    .map_or(text, |(at, _)| &text[at + mark.len()..]),
            }
            .into()
        })
    }),
    Function::scalar("find_in_set", 2..=2, |call| {
        call.map(&[Text], Int, |row| {
            row.text(1).split(',').position(|item| item == row.text(0)).map_or(0, |at| at + 1).into()
        })
    }),
    Function::scalar("ascii", 1..=1, |call| {
        call.map(&[Text], Int, |row| row.text(0).chars().next().map_or(0, u32::from).into())
    }),
    Function::scalar("char chr", 1..=1, |call| {
        call.map(&[Long], Text, |row| {
            if row.whole(0) < 0 { String::new() } else { char::from(row.whole(0) as u8).to_string() }.into()
        })
    }),
    Function::scalar("levenshtein", 2..=2, |call| call.udf(&[Text], string::levenshtein())),
    Function::scalar("soundex", 1..=1, |call| call.udf(&[Text], spark::soundex())),
    Function::scalar("luhn_check", 1..=1, |call| call.udf(&[Text], spark::luhn_check())),
    Function::scalar("format_string printf", 1..=MANY, |call| call.udf(&[Text, Same], spark::format_string())),
    Function::scalar("url_encode", 1..=1, |call| call.udf(&[Text], url::url_encode())),
    Function::scalar("url_decode", 1..=1, |call| call.udf(&[Text], url::url_decode())),
    Function::scalar("parse_url", 2..=3, |call| call.udf(&[Text], url::parse_url())),
    Function::scalar("try_parse_url", 2..=3, |call| call.udf(&[Text], url::try_parse_url())),
    Function::scalar("uuid", 0..=0, |call| call.random(string::uuid())),
    Function::scalar("hex", 1..=1, |call| match call.type_of(0).is_numeric() {
        true => call.map(&[Long], Text, |row| format!("{:X}", row.whole(0)).into()),
        false => text_or_bytes(call)?
            .map(&[Same], Text, |row| row.bytes(0).iter().map(|byte| format!("{byte:02X}")).collect::<String>().into()),
    }),
    Function::scalar("unhex", 1..=1, |call| {
        call.map(&[Text], Bytes, |row| {
            let digits = row.text(0).chars().map(|digit| digit.to_digit(16)).collect::<Option<Vec<_>>>();
            digits
                .map(|digits| {
                    digits
                        .rchunks(2)
                        .rev()
                        .map(|pair| pair.iter().fold(0, |byte, digit| byte << 4 | *digit as u8))
                        .collect::<Vec<_>>()
                })
                .into()
        })
    }),
    Function::scalar("base64", 1..=1, |call| {
        call.map(&[Bytes], Text, |row| {
            row.bytes(0).chunks(57).map(|line| STANDARD.encode(line)).collect::<Vec<_>>().join("\r\n").into()
        })
    }),
    Function::scalar("unbase64", 1..=1, |call| {
        call.try_map(&[Text], Bytes, |row| {
            let config = GeneralPurposeConfig::new()
                .with_decode_padding_mode(base64::engine::DecodePaddingMode::Indifferent)
                .with_decode_allow_trailing_bits(true);
            let decoded = GeneralPurpose::new(&base64::alphabet::STANDARD, config)
                .decode(row.text(0).replace(char::is_whitespace, ""));
            decoded.map(Value::from).map_err(|error| invalid_argument("unbase64", error))
        })
    }),
    Function::scalar("encode", 2..=2, |call| in_utf8(call, DataType::Utf8, DataType::Binary)),
    Function::scalar("decode", 2..=2, |call| in_utf8(call, DataType::Binary, DataType::Utf8)),
];

fn text_or_bytes(call: Call<'_>) -> Result<Call<'_>> {
    if *call.type_of(0) == DataType::Binary { Ok(call) } else { call.wanting(&[Text]) }
}

fn only_text(call: Call<'_>) -> Result<Call<'_>> {
    if *call.type_of(0) == DataType::Binary {
        Err(Error::unsupported(format!("`{}` of BINARY", call.name)))
    } else {
        Ok(call)
    }
}

/// With two arguments, `trim` takes the characters first.
fn trim_set_last(mut call: Call<'_>) -> Call<'_> {
    call.args.reverse();
    call.or(1, " ")
}

fn capitalized(word: &str) -> String {
    let mut chars = word.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}

/// What `count` items from `start` cover of `length`. A negative start counts from the end.
fn span(length: usize, start: i64, count: i64) -> std::ops::Range<usize> {
    let first = if start < 0 { length as i64 + start } else { (start - 1).max(0) };
    let [first, end] = [first, first + count].map(|at| at.clamp(0, length as i64) as usize);
    first..end.max(first)
}

fn substring(text: &str, start: i64, count: i64) -> &str {
    if text.is_ascii() {
        return &text[span(text.len(), start, count)];
    }
    let range = span(text.chars().count(), start, count);
    let offset = |at| text.char_indices().nth(at).map_or(text.len(), |(offset, _)| offset);
    &text[offset(range.start)..offset(range.end)]
}

fn locate(needle: &str, text: &str, start: i64) -> usize {
    let rest = substring(text, start, i32::MAX.into());
    match start {
        ..1 => 0,
        _ if needle.is_empty() => 1,
        _ => rest.find(needle).map_or(0, |at| start as usize + rest[..at].chars().count()),
    }
}

fn check_length(bytes: usize) -> Result<()> {
    if bytes > MAX_LENGTH {
        Err(Error::data("EXCEED_LIMIT_LENGTH", format!("A string would be past the limit of {MAX_LENGTH} bytes.")))
    } else {
        Ok(())
    }
}

fn repeat<'a>(text: &str, times: i64) -> Result<Value<'a>> {
    check_length(text.len() * times.max(0) as usize).map(|()| text.repeat(times.max(0) as usize).into())
}

fn pad<'a>(row: &Row<'_, 'a>) -> Result<(&'a str, String)> {
    let text = substring(row.text(0), 1, row.whole(1));
    let missing = row.whole(1) - row.text(0).chars().count() as i64;
    check_length(missing.max(0) as usize)?;
    Ok((text, row.text(2).chars().cycle().take(missing.max(0) as usize).collect()))
}

fn in_utf8(mut call: Call<'_>, from: DataType, to: DataType) -> Result<Typed> {
    match call.take_text(1, "character set")? {
        Some(charset) if charset.eq_ignore_ascii_case("utf-8") => {
            call.rules.cast(call.wanting(&[Type(from)])?.args.remove(0), &to, crate::CastMode::Explicit)
        }
        _ => Err(Error::unsupported(format!("`{}` with a character set other than 'UTF-8'", call.name))),
    }
}

fn concat(call: Call<'_>) -> Result<Typed> {
    if call.args.iter().any(|argument| matches!(argument.data_type, DataType::List(_))) {
        super::array::concat(call)
    } else if !call.args.is_empty() && call.args.iter().all(|argument| argument.data_type == DataType::Binary) {
        call.map(&[Bytes], Bytes, |row| {
            (0..row.readers.len()).map(|at| row.bytes(at)).collect::<Vec<_>>().concat().into()
        })
    } else {
        call.map(&[Text], Text, |row| (0..row.readers.len()).map(|at| row.text(at)).collect::<String>().into())
    }
}

/// NULLs are left out, and arrays are spread.
fn concat_with_separator(call: Call<'_>) -> Result<Typed> {
    let want = |(position, argument): (usize, &Typed)| {
        if position > 0 && matches!(argument.data_type, DataType::List(_)) {
            Type(list_of(DataType::Utf8))
        } else {
            Text
        }
    };
    let wants: Vec<_> = call.args.iter().enumerate().map(want).collect();
    call.wanting(&wants)?.arrays(DataType::Utf8, false, |arguments, rows| {
        let join = |row: usize| {
            let strings = arguments[1..].iter().filter(|argument| argument.is_valid(row)).flat_map(|argument| {
                match argument.as_list_opt::<i32>() {
                    Some(lists) => super::lists::range(lists, row).map(|at| (lists.values(), at)).collect(),
                    None => vec![(argument, row)],
                }
            });
            let parts: Vec<_> = strings
                .filter(|(strings, at)| strings.is_valid(*at))
                .map(|(strings, at)| strings.as_string::<i32>().value(at))
                .collect();
            arguments[0].is_valid(row).then(|| parts.join(arguments[0].as_string::<i32>().value(row)))
        };
        Ok(Arc::new((0..rows).map(join).collect::<StringArray>()))
    })
}
