//! A key in a cloud may hold what a path cannot: control characters, and nothing between two slashes. In a path each
//! such byte is a mark and its two hexadecimal digits. Listings are escaped, and requests and what users see are
//! unescaped.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

/// Unicode keeps this character for a program's own use.
const MARK: char = '\u{FDD0}';
const MARK_IN_URL: &str = "%EF%B7%90";
/// The name of the folder between two slashes.
pub(crate) const NAMELESS: &str = "\u{FDD0}zz";
const NAMELESS_IN_URL: &str = "%EF%B7%90zz";

/// A key as a path. One with a part `.` or `..` has none, since a URL with it would lead to another key. Such names are
/// hidden in any case.
pub(crate) fn escaped(key: &str) -> Option<Cow<'_, str>> {
    let body = key.strip_suffix('/').unwrap_or(key);
    if body.split('/').any(|part| matches!(part, "." | "..")) {
        return None;
    } else if !body.contains(needs_escape) && !body.split('/').any(str::is_empty) {
        return Some(Cow::Borrowed(key));
    }
    let parts: Vec<_> = body.split('/').map(escaped_part).collect();
    Some(Cow::Owned(parts.join("/") + &key[body.len()..]))
}

fn needs_escape(character: char) -> bool {
    character.is_ascii_control() || character == MARK
}

fn escaped_part(part: &str) -> String {
    let spelling = |character: char| match needs_escape(character) {
        true => character.to_string().bytes().map(|byte| format!("{MARK}{byte:02X}")).collect(),
        false => character.to_string(),
    };
    if part.is_empty() { NAMELESS.to_owned() } else { part.chars().map(spelling).collect() }
}

/// The key that a path stands for.
pub(crate) fn unescaped(path: &str) -> Cow<'_, str> {
    if !path.contains(MARK) {
        return Cow::Borrowed(path);
    }
    let encoded = path.replace('%', "%25").replace(NAMELESS, "").replace(MARK, "%");
    Cow::Owned(percent_decode_str(&encoded).decode_utf8_lossy().into_owned())
}

/// The URL with the keys that its paths stand for, if that is another.
pub(crate) fn unescaped_url(url: &http::Uri) -> Option<String> {
    let is_escaped = url.path_and_query().is_some_and(|target| target.as_str().contains(MARK_IN_URL));
    is_escaped.then(|| url.to_string().replace(NAMELESS_IN_URL, "").replace(MARK_IN_URL, "%"))
}
