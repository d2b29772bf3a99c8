//! Settings as text: a properties file, or `--conf`. No error quotes the text, which may be a secret.

use std::collections::BTreeMap;

use inlet::{Error, Result};

/// The keys and values of a file in Java's form. A line may also be a member of a JSON object, which is how Databricks
/// prints settings.
pub fn read(text: &str) -> Result<Vec<(String, String)>> {
    let mut settings = Vec::new();
    let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    while let Some((line, number)) = lines.next() {
        if ["", "{", "}"].contains(&line) || line.starts_with(['#', '!']) {
            continue;
        }
        let mut whole = line.to_owned();
        while let Some(start) = whole.strip_suffix('\\') {
            whole = [start, lines.next().map_or("", |(next, _)| next)].concat();
        }
        let invalid = || {
            let message =
                format!("Line {number} of the properties file is not `key value`, `key=value` or \"key\": \"value\".");
            Error::request("INVALID_ARGUMENT", message)
        };
        settings.push(setting(&whole).filter(|(key, _)| is_key(key)).ok_or_else(invalid)?);
    }
    Ok(settings)
}

fn setting(line: &str) -> Option<(String, String)> {
    if line.starts_with('"') {
        let object = format!("{{{}}}", line.trim_end_matches(','));
        return serde_json::from_str::<BTreeMap<_, _>>(&object).ok()?.pop_first();
    }
    let (key, rest) =
        line.split_at(line.find(|character: char| "=:".contains(character) || character.is_whitespace())?);
    let rest = rest.trim_start();
    Some((key.to_owned(), rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start().to_owned()))
}

/// The key and value of one `--conf`.
pub fn conf(text: &str) -> Result<(&str, &str)> {
    let pair = text.split_once('=').filter(|(key, _)| is_key(key));
    pair.ok_or_else(|| Error::request("INVALID_ARGUMENT", "--conf needs a key without spaces, then = and a value."))
}

/// What is no key is likely part of a value, or a flag that was pasted in.
fn is_key(key: &str) -> bool {
    !key.is_empty()
        && !key.starts_with('-')
        && !key.contains(|character: char| character.is_whitespace() || character == '+')
}
