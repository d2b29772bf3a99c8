//! Replaces `${name}`, `{{name}}` and a widget's `$name` with their values, and raw strings with ordinary ones, before the text is tokenized.
//!
//! Spark pastes a value in wherever its name stands. Here it is escaped for the string or quoted name around it, so it
//! cannot end that. Outside quotes only a script's own `SET` may bring SQL.

use inlet_error::{Error, Result};
use inlet_plan::Substitution;

use crate::lexical::{Region, is_in_word, region};
use crate::tokens::escape;
use crate::{Bindings, quote_string};

/// The prefixes by which Spark and Hive name a setting.
const PREFIXES: [&str; 4] = ["hiveconf:", "hivevar:", "spark:", "sparkconf:"];

/// SQL with no references and no raw strings. From a quote or comment that is never closed, it stays as it is.
pub(crate) fn expand_sql(sql: &str, bindings: &dyn Bindings) -> Result<String> {
    let mut expanded = String::with_capacity(sql.len());
    let mut at = 0;
    while let Some((kind, mut length)) = region(sql, at) {
        let part = &sql[at..at + length];
        match kind {
            Region::Code if let Some((name, written)) = reference(&sql[at..], bindings) => {
                push_unquoted(&mut expanded, name, look_up(name, bindings)?)?;
                length = written;
            }
            Region::Code if let Some((name, written)) = in_double_braces(&sql[at..], bindings) => {
                push_parameter(&mut expanded, name, &sql[at + written..], bindings)?;
                length = written;
            }
            Region::Code | Region::Comment => expanded.push_str(part),
            Region::String => expanded.push_str(&replace(part, bindings, true, escape)?),
            Region::QuotedName => expanded.push_str(&replace(part, bindings, false, |name| name.replace('`', "``"))?),
            Region::RawString => {
                // The spaces keep it apart from a string beside it.
                let literal = quote_string(&expand_text(&part[2..length - 1], bindings)?);
                expanded.extend([" ", &literal, " "]);
            }
        }
        at += length;
    }
    Ok(expanded + &sql[at..])
}

/// Text that is not SQL, with each reference replaced.
pub(crate) fn expand_text(text: &str, bindings: &dyn Bindings) -> Result<String> {
    replace(text, bindings, false, str::to_owned)
}

/// What the value of a `SET` is as SQL, unless it could change how the text around it is read.
pub(crate) fn as_fragment(written: &str, bindings: &dyn Bindings) -> Option<String> {
    let mut at = 0;
    while at < written.len() {
        at += region(written, at)?.1;
    }
    let sql = expand_sql(written, bindings).ok()?;
    Some(if sql.contains("--") { sql + "\n" } else { sql })
}

/// The name in the `${name}` or `$name` that `text` starts with, and the length of all that.
fn reference<'a>(text: &'a str, bindings: &dyn Bindings) -> Option<(&'a str, usize)> {
    let rest = text.strip_prefix('$').filter(|_| bindings.substitutes())?;
    let Some(rest) = rest.strip_prefix('{') else {
        let name = rest.split(|c| !is_in_word(c)).next()?;
        return bindings.is_widget(name).then_some((name, name.len() + 1));
    };
    let end = rest.find(|c: char| c.is_whitespace() || "{}'\"`".contains(c))?;
    (end > 0 && rest[end..].starts_with('}')).then_some((&rest[..end], end + 3))
}

/// Likewise for `{{name}}`, the marker of Databricks' SQL editor.
fn in_double_braces<'a>(text: &'a str, bindings: &dyn Bindings) -> Option<(&'a str, usize)> {
    let rest = text.strip_prefix("{{").filter(|_| bindings.substitutes())?;
    let end = rest.find(|c: char| !(is_in_word(c) || c == ' ' || c == '.'))?;
    let name = rest[..end].trim();
    (!name.is_empty() && rest[end..].starts_with("}}")).then_some((name, end + 4))
}

fn parameter(name: &str, bindings: &dyn Bindings) -> Result<String> {
    let message = || {
        format!(
            "{{{{{name}}}}} has no value. Give it one as a parameter. Within a string, {{\\{{{name}}}}} is that text."
        )
    };
    bindings.parameter(name).ok_or_else(|| Error::request("UNBOUND_SQL_PARAMETER", message()))
}

/// Outside quotes `{{name}}` is a number or a string, unless it is joined to a name or follows a word that needs one.
fn push_parameter(expanded: &mut String, name: &str, rest: &str, bindings: &dyn Bindings) -> Result<()> {
    let value = parameter(name, bindings)?;
    let continues_name = |c: char| is_in_word(c) || c == '.';
    let previous = expanded.split_whitespace().next_back().unwrap_or_default();
    let needs_name = ["FROM", "JOIN", "INTO", "TABLE", "UPDATE"].iter().any(|word| previous.eq_ignore_ascii_case(word));
    let digits = value.trim_start_matches('-');
    let has_leading_zero = matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..]);
    if value.contains(',') && opens_in_list(expanded) && rest.trim_start().starts_with(')') {
        let message = format!(
            "{{{{{name}}}}} has a comma, so it could be one value or several. Use `= :{name}`, or array_contains(split(:{name}, ','), ...)."
        );
        return Err(Error::request("INVALID_PARAMETER_VALUE", message));
    } else if needs_name
        || expanded.ends_with(continues_name)
        || rest.starts_with(continues_name)
        || is_number(digits) && !has_leading_zero
    {
        return push_unquoted(expanded, name, Substitution::text(value));
    }
    expanded.push_str(&quote_string(&value));
    Ok(())
}

fn look_up(name: &str, bindings: &dyn Bindings) -> Result<Substitution> {
    let unprefixed = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix));
    let prefixed = PREFIXES.iter().map(|prefix| format!("{prefix}{name}"));
    for candidate in [name].into_iter().chain(unprefixed).map(str::to_owned).chain(prefixed) {
        if let Some(value) = bindings.substitution(&candidate)? {
            return Ok(value);
        }
    }
    let message = format!(
        "${{{name}}} has no value. Give it one with SET or as a parameter. Within a string, \\${{{name}}} is that text."
    );
    Err(Error::request("UNBOUND_SQL_PARAMETER", message))
}

fn opens_in_list(sql: &str) -> bool {
    let before = sql.trim_end().strip_suffix('(').and_then(|before| before.split_whitespace().next_back());
    before.is_some_and(|word| word.eq_ignore_ascii_case("IN"))
}

/// The value and the length of the reference that some quoted text starts with, if it does.
fn value_at(text: &str, bindings: &dyn Bindings) -> Result<Option<(String, usize)>> {
    Ok(match (reference(text, bindings), in_double_braces(text, bindings)) {
        (Some((name, length)), _) => Some((look_up(name, bindings)?.text, length)),
        (_, Some((name, length))) if bindings.has_parameters() => Some((parameter(name, bindings)?, length)),
        _ => None,
    })
}

/// With `has_escapes`, a backslash hides the character after it.
fn replace(text: &str, bindings: &dyn Bindings, has_escapes: bool, encode: fn(&str) -> String) -> Result<String> {
    let mut replaced = String::with_capacity(text.len());
    let mut rest = text.chars();
    loop {
        if let Some((value, written)) = value_at(rest.as_str(), bindings)? {
            replaced.push_str(&encode(&value));
            rest = rest.as_str()[written..].chars();
            continue;
        }
        match rest.next() {
            Some('\\') if has_escapes => replaced.extend(['\\'].into_iter().chain(rest.next())),
            Some(other) => replaced.push(other),
            None => return Ok(replaced),
        }
    }
}

fn push_unquoted(expanded: &mut String, name: &str, value: Substitution) -> Result<()> {
    let continues_word = expanded.ends_with(is_in_word);
    let is_negative_number = value.text.strip_prefix('-').is_some_and(is_number) && !continues_word;
    let sql = match value.sql {
        Some(sql) => sql,
        None if is_name(&value.text) || is_number(&value.text) || is_negative_number => value.text,
        None => {
            let message = format!(
                "Outside quotes, the value of ${{{name}}} must be a name or a number. For a string, write '${{{name}}}'."
            );
            return Err(Error::request("INVALID_SQL_ARG", message));
        }
    };
    // Two signs would start a comment.
    if expanded.ends_with('-') && sql.starts_with('-') {
        expanded.push(' ');
    }
    expanded.push_str(&sql);
    Ok(())
}

fn is_name(text: &str) -> bool {
    text.split('.').all(|part| !part.is_empty() && part.chars().all(is_in_word))
}

fn is_number(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_ok()
}
