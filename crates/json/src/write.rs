//! Writes JSON.

use std::fmt::Write;

use crate::string_end;

/// Appends `text` as a JSON string.
#[inline(always)]
pub fn push_string(mut text: &str, out: &mut String) {
    out.push('"');
    loop {
        let (plain, rest) = text.split_at(string_end(text.as_bytes(), 0, b'"'));
        out.push_str(plain);
        let Some(special) = rest.bytes().next() else { break };
        push_escape(special, out);
        text = &rest[1..];
    }
    out.push('"');
}

#[cold]
fn push_escape(byte: u8, out: &mut String) {
    let letter = match byte {
        b'"' | b'\\' => char::from(byte),
        8 => 'b',
        12 => 'f',
        b'\n' => 'n',
        b'\r' => 'r',
        b'\t' => 't',
        _ => return write!(out, "\\u{byte:04x}").unwrap_or_default(),
    };
    out.extend(['\\', letter]);
}
