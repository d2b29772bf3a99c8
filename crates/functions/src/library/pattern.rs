//! `LIKE` and regular expressions.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Array, AsArray, ListBuilder, StringBuilder};
use arrow::datatypes::{DataType, Int32Type};
use datafusion::logical_expr::{Expr, Like, lit};
use inlet_error::{Error, Result};
use inlet_values::list_of;
use regex::{Captures, Regex};

use crate::call::Want::{Bool, Int, Text};
use crate::call::{Call, invalid_argument};
use crate::{Function, Typed};

pub(super) const HELPERS: &[Function] = &[Function::scalar("like_pattern", 2..=2, respell)];

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("like", 2..=3, |call| like(call, false)),
    Function::scalar("ilike", 2..=3, |call| like(call, true)),
    Function::scalar("rlike regexp regexp_like", 2..=2, |call| {
        let cache = Cache::checked(&call)?;
        let is_fallible = !call.args[1].is_constant();
        let matches = move |text: &str, pattern: &str| Ok(cache.get(pattern, text)?.is_match(text));
        match is_fallible {
            true => call.try_map(&[Text], Bool, move |row| matches(row.text(0), row.text(1)).map(Into::into)),
            false => call.map(&[Text], Bool, move |row| matches(row.text(0), row.text(1)).ok().into()),
        }
    }),
    Function::scalar("regexp_extract", 2..=3, |call| {
        let cache = Cache::checked(&call)?;
        call.or(2, 1).try_map(&[Text, Text, Int], Text, move |row| {
            let found = cache.get(row.text(1), row.text(0))?.captures(row.text(0));
            Ok(found.map(|found| group(&found, row.whole(2))).transpose()?.unwrap_or_default().into())
        })
    }),
    Function::scalar("regexp_substr", 2..=2, |call| {
        let cache = Cache::checked(&call)?;
        call.try_map(&[Text], Text, move |row| {
            Ok(cache
                .get(row.text(1), row.text(0))?
                .find(row.text(0))
                .map(|found| found.as_str())
                .filter(|found| !found.is_empty())
                .into())
        })
    }),
    Function::scalar("regexp_count", 2..=2, |call| {
        let cache = Cache::checked(&call)?;
        call.try_map(&[Text], Int, move |row| {
            Ok(all_matches(&*cache.get(row.text(1), row.text(0))?, row.text(0)).len().into())
        })
    }),
    Function::scalar("regexp_instr", 2..=2, |call| {
        let cache = Cache::checked(&call)?;
        call.try_map(&[Text], Int, move |row| {
            Ok(cache
                .get(row.text(1), row.text(0))?
                .find(row.text(0))
                .map_or(0, |found| row.text(0)[..found.start()].chars().count() + 1)
                .into())
        })
    }),
    Function::scalar("regexp_replace", 3..=3, |call| {
        let cache = Cache::checked(&call)?;
        call.try_map(&[Text], Text, move |row| {
            replace(&*cache.get(row.text(1), row.text(0))?, row.text(0), row.text(2)).map(Into::into)
        })
    }),
    Function::scalar("regexp_extract_all", 2..=3, |call| {
        strings(call.or(2, 1), |regex, text, index| {
            all_matches(regex, text).iter().map(|found| group(found, index.into())).collect()
        })
    }),
    Function::scalar("split", 2..=3, |call| {
        strings(call.or(2, -1), |regex, text, limit| Ok(split(regex, text, limit)))
    }),
];

fn like(mut call: Call<'_>, ignores_case: bool) -> Result<Typed> {
    let escape = if call.args.len() == 3 { call.take_text(2, "escape character")? } else { Some("\\".to_owned()) };
    let Some(escape) = escape.and_then(|escape| escape.parse::<char>().ok()) else {
        return Err(Error::request("INVALID_ESCAPE_CHAR", "ESCAPE needs exactly one character."));
    };
    let mut call = call.wanting(&[Text])?;
    let rules = call.rules;
    let pattern = call.args.remove(1);
    let pattern = match pattern.expr.as_literal().and_then(|literal| literal.try_as_str().flatten()) {
        Some(literal) => lit(with_backslashes(literal, escape)?),
        None => rules.call("like_pattern", vec![pattern, escape.to_string().as_str().into()])?.expr,
    };
    Ok(Typed::condition(Expr::Like(Like::new(
        false,
        Box::new(call.args.remove(0).expr),
        Box::new(pattern),
        None,
        ignores_case,
    ))))
}

fn respell(call: Call<'_>) -> Result<Typed> {
    call.try_map(&[Text], Text, |row| {
        with_backslashes(row.text(0), row.text(1).parse().unwrap_or('\\')).map(Into::into)
    })
}

/// The pattern with the only escape character that Arrow knows.
fn with_backslashes(pattern: &str, escape: char) -> Result<String> {
    let mut respelt = String::new();
    let mut chars = pattern.chars();
    while let Some(ch) = chars.next() {
        match if ch == escape { (chars.next(), true) } else { (Some(ch), false) } {
            (Some(special @ ('%' | '_')), true) => respelt.extend(['\\', special]),
            (Some(ch), is_escaped) if ch == escape || !is_escaped => {
                respelt.extend((ch == '\\').then_some('\\').into_iter().chain([ch]))
            }
            _ => {
                return Err(Error::data(
                    "INVALID_FORMAT",
                    format!("In the pattern '{pattern}', {escape} may only come before %, _ or itself."),
                ));
            }
        }
    }
    Ok(respelt)
}

/// The last pattern that was compiled: as it stands, and as it must be for text that ends in a line break.
#[derive(Default)]
struct Cache(Mutex<Option<(String, [Arc<Regex>; 2])>>);

impl Cache {
    /// Fails at once if the pattern is a constant that cannot be used.
    fn checked(call: &Call<'_>) -> Result<Self> {
        let cache = Self::default();
        if call.args[1].is_constant()
            && let Some(pattern) = call.args[1].constant("A pattern")?.try_as_str().flatten()
        {
            cache.get(pattern, "")?;
        }
        Ok(cache)
    }

    fn get(&self, pattern: &str, text: &str) -> Result<Arc<Regex>> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (_, compiled) = match &mut *last {
            Some(entry) if entry.0 == pattern => entry,
            other => other.insert((pattern.to_owned(), [compile(pattern, "$")?, compile(pattern, "(?m:$)")?])),
        };
        // Java's `$` also matches before a line break that ends the text.
        Ok(Arc::clone(&compiled[usize::from(text.find('\n').is_some_and(|at| at + 1 == text.len()))]))
    }
}

/// Compiles a Java pattern, whose classes are ASCII only and whose dot stops at every kind of line break.
fn compile(pattern: &str, end: &str) -> Result<Arc<Regex>> {
    let mut rust = String::new();
    let mut chars = pattern.chars();
    let mut class_depth = 0;
    let dot_matches_all = pattern
        .split("(?")
        .skip(1)
        .any(|flags| flags.chars().take_while(char::is_ascii_lowercase).any(|flag| flag == 's'));
    while let Some(ch) = chars.next() {
        match ch {
            '\\' => match chars.next() {
                Some(class @ ('d' | 'w' | 's' | 'D' | 'W' | 'S')) => {
                    let name = [('d', "digit"), ('w', "word"), ('s', "space")]
                        .iter()
                        .find(|(letter, _)| class.eq_ignore_ascii_case(letter))
                        .map_or("", |(_, name)| name);
                    rust.push_str(&format!("[[:{}{name}:]]", if class.is_ascii_uppercase() { "^" } else { "" }));
                }
                Some('Q') => {
                    let (quoted, rest) = chars.as_str().split_once("\\E").unwrap_or((chars.as_str(), ""));
                    rust.push_str(&regex::escape(quoted));
                    chars = rest.chars();
                }
                Some(kind @ ('p' | 'P')) if let Some((name, rest)) = posix_class(chars.as_str()) => {
                    rust.push_str(&format!("[[:{}{name}:]]", if kind == 'P' { "^" } else { "" }));
                    chars = rest.chars();
                }
                Some(plain) if !plain.is_ascii_alphanumeric() => {
                    rust.push_str(&regex::escape(plain.encode_utf8(&mut [0; 4])))
                }
                other => rust.extend(['\\'].into_iter().chain(other)),
            },
            '.' if class_depth == 0 && !dot_matches_all => rust.push_str("[^\n\r\u{85}\u{2028}\u{2029}]"),
            '$' if class_depth == 0 => rust.push_str(end),
            '*' | '+' | '?' | '}'
                if class_depth == 0
                    && chars.as_str().starts_with('+')
                    && !rust.ends_with(|c: char| c.is_ascii_alphabetic() && ch == '}') =>
            {
                return Err(Error::unsupported(format!("The possessive quantifier in the pattern '{pattern}'")));
            }
            '~' => rust.push_str("\\~"),
            _ => {
                class_depth += i32::from(ch == '[') - i32::from(ch == ']' && class_depth > 0);
                rust.push(ch);
            }
        }
    }
    Regex::new(&rust).map(Arc::new).map_err(|error| {
        let cause = error.to_string();
        Error::request(
            "INVALID_PARAMETER_VALUE.PATTERN",
            format!(
                "Cannot use the pattern '{pattern}': {}.",
                cause.lines().last().unwrap_or_default().trim_start_matches("error: ")
            ),
        )
    })
}

fn posix_class(text: &str) -> Option<(String, &str)> {
    const NAMES: [&str; 13] = [
        "ASCII", "Alnum", "Alpha", "Blank", "Cntrl", "Digit", "Graph", "Lower", "Print", "Punct", "Space", "Upper",
        "XDigit",
    ];
    let (name, rest) = text.strip_prefix('{')?.split_once('}')?;
    NAMES.contains(&name).then(|| (name.to_ascii_lowercase(), rest))
}

/// As Java finds them: an empty match may directly follow another match.
fn all_matches<'a>(regex: &Regex, text: &'a str) -> Vec<Captures<'a>> {
    let mut matches = Vec::new();
    let mut from = 0;
    while let Some(found) = (from <= text.len()).then(|| regex.captures_at(text, from)).flatten() {
        let whole = found.get_match();
        from = whole.end()
            + if whole.is_empty() { text[whole.end()..].chars().next().map_or(1, char::len_utf8) } else { 0 };
        matches.push(found);
    }
    matches
}

fn group<'a>(found: &Captures<'a>, index: i64) -> Result<&'a str> {
    let index = usize::try_from(index).ok().filter(|index| *index < found.len());
    let index = index.ok_or_else(|| {
        Error::data(
            "INVALID_PARAMETER_VALUE.REGEX_GROUP_INDEX",
            format!("The pattern has {} groups, so that index is out of range.", found.len() - 1),
        )
    })?;
    Ok(found.get(index).map_or("", |group| group.as_str()))
}

/// In `replacement`, `$1` and `${name}` stand for groups, and a backslash quotes the next character.
fn replace(regex: &Regex, text: &str, replacement: &str) -> Result<String> {
    let invalid =
        || invalid_argument("regexp_replace", format!("the replacement '{replacement}' has a stray $ or backslash"));
    let mut replaced = String::new();
    let mut copied = 0;
    for found in all_matches(regex, text) {
        replaced.push_str(&text[std::mem::replace(&mut copied, found.get_match().end())..found.get_match().start()]);
        let mut chars = replacement.chars();
        while let Some(ch) = chars.next() {
            match ch {
                '\\' => replaced.push(chars.next().ok_or_else(invalid)?),
                '$' if let Some((name, rest)) =
                    chars.as_str().strip_prefix('{').and_then(|rest| rest.split_once('}')) =>
                {
                    regex.capture_names().flatten().find(|known| *known == name).ok_or_else(invalid)?;
                    replaced.push_str(found.name(name).map_or("", |group| group.as_str()));
                    chars = rest.chars();
                }
                '$' => {
                    let mut index = chars.next().and_then(|digit| digit.to_digit(10)).ok_or_else(invalid)?;
                    while let Some(longer) = chars
                        .clone()
                        .next()
                        .and_then(|digit| Some(index * 10 + digit.to_digit(10)?))
                        .filter(|longer| (*longer as usize) < found.len())
                    {
                        index = longer;
                        chars.next();
                    }
                    replaced.push_str(group(&found, index.into())?);
                }
                _ => replaced.push(ch),
            }
        }
    }
    Ok(replaced + &text[copied..])
}

fn split<'a>(regex: &Regex, text: &'a str, limit: i32) -> Vec<&'a str> {
    let mut parts = Vec::new();
    let mut start = 0;
    let is_cut =
        |found: &regex::Match<'_>| found.end() > 0 && !(regex.as_str().is_empty() && found.start() == text.len());
    for found in all_matches(regex, text).iter().map(Captures::get_match).filter(is_cut).take(if limit > 0 {
        limit as usize - 1
    } else {
        usize::MAX
    }) {
        parts.push(&text[std::mem::replace(&mut start, found.end())..found.start()]);
    }
    parts.push(&text[start..]);
    parts
}

/// A function of a text, a pattern and a number that gives an array of strings.
fn strings(call: Call<'_>, find: for<'a> fn(&Regex, &'a str, i32) -> Result<Vec<&'a str>>) -> Result<Typed> {
    let cache = Cache::checked(&call)?;
    call.wanting(&[Text, Text, Int])?.arrays(list_of(DataType::Utf8), true, move |arguments, rows| {
        let mut lists = ListBuilder::new(StringBuilder::new());
        for row in 0..rows {
            let [text, pattern] = [0, 1].map(|at| arguments[at].as_string::<i32>().value(row));
            let found = arguments
                .iter()
                .all(|argument| argument.is_valid(row))
                .then(|| find(&*cache.get(pattern, text)?, text, arguments[2].as_primitive::<Int32Type>().value(row)));
            lists.append_option(found.transpose()?.map(|found| found.into_iter().map(Some)));
        }
        Ok(Arc::new(lists.finish()))
    })
}
