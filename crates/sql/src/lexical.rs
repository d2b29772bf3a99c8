//! Where comments, strings and quoted names begin and end, for the steps that come before the tokenizer.

/// What a stretch of SQL text is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Region {
    /// One character outside any of the others.
    Code,
    Comment,
    String,
    /// `r'...'`, in which a backslash is no escape.
    RawString,
    QuotedName,
}

/// The region that starts at `at`, and its length. Nothing, if the text ends there or before the region is closed.
pub(crate) fn region(text: &str, at: usize) -> Option<(Region, usize)> {
    let rest = &text[at..];
    let continues_name = || text[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_');
    Some(match rest.as_bytes() {
        [b'-', b'-', ..] | [b'/', b'*', ..] => (Region::Comment, comment(rest)?),
        [b'\'' | b'"', ..] => (Region::String, quoted(rest)?),
        [b'`', ..] => (Region::QuotedName, quoted(rest)?),
        [b'r' | b'R', quote @ (b'\'' | b'"'), ..] if !continues_name() => {
            (Region::RawString, rest[2..].find(char::from(*quote))? + 3)
        }
        _ => (Region::Code, rest.chars().next()?.len_utf8()),
    })
}

/// The length of the comment that `text` starts with, if it is closed.
pub(crate) fn comment(text: &str) -> Option<usize> {
    if text.starts_with("--") {
        return Some(text.find('\n').unwrap_or(text.len()));
    }
    if !text.starts_with("/*") {
        return None;
    }
    let mut depth = 1;
    let mut at = 2;
    while depth > 0 {
        match text.as_bytes().get(at..at + 2)? {
            b"/*" => (depth, at) = (depth + 1, at + 2),
            b"*/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    Some(at)
}

/// The length of the quoted text that `text` starts with, if it is closed.
pub(crate) fn quoted(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let quote = *bytes.first()?;
    let mut at = 1;
    loop {
        match *bytes.get(at)? {
            b'\\' if quote != b'`' => at += 2,
            byte if byte == quote => return Some(at + 1),
            _ => at += 1,
        }
    }
}
