//! Where each value of a document is.

use std::borrow::Cow;

use crate::{Dialect, Lexer, Syntax, Token};

/// A key or a value: where its text starts and ends, and how many entries it has, its own included.
pub type Entry = [u32; 3];

/// Is added to the count of a string that has escapes.
const ESCAPED: u32 = 1 << 31;
const NO_PARENT: u32 = u32::MAX;

/// Reads the next value, and appends its entries. Their positions count from where the lexer stood.
pub fn index(lexer: &mut Lexer<'_>, entries: &mut Vec<Entry>) -> Syntax<()> {
    let mut own = *lexer;
    let outcome = index_with(&mut own, entries);
    *lexer = own;
    outcome
}

#[inline(always)]
fn index_with(lexer: &mut Lexer<'_>, entries: &mut Vec<Entry>) -> Syntax<()> {
    let origin = lexer.at;
    let place = |lexer: &Lexer<'_>| (lexer.at - origin) as u32;
    let count_of = |text: Cow<'_, [u8]>| if matches!(text, Cow::Owned(_)) { ESCAPED + 1 } else { 1 };
    // Until it closes, an object or array has its closing bracket and its parent in place of its end and its count.
    let mut open = NO_PARENT;
    loop {
        lexer.peek();
        let start = place(lexer);
        let token = lexer.token()?;
        let mut is_first = matches!(token, Token::Object | Token::Array);
        let parent = if is_first { std::mem::replace(&mut open, entries.len() as u32) } else { open };
        entries.push(match token {
            Token::Object => [start, b'}'.into(), parent],
            Token::Array => [start, b']'.into(), parent],
            Token::String(text) => [start, place(lexer), count_of(text)],
            _ => [start, place(lexer), 1],
        });
        let closing = loop {
            let Some(&[start, closing, parent]) = entries.get(open as usize) else {
                return if lexer.at - origin < ESCAPED as usize { Ok(()) } else { Err("a value is past 2 GiB".into()) };
            };
            if lexer.has_more(std::mem::take(&mut is_first), closing as u8)? {
                break closing as u8;
            }
            entries[open as usize] = [start, place(lexer), entries.len() as u32 - open];
            open = parent;
        };
        if closing == b'}' {
            lexer.peek();
            let start = place(lexer);
            let count = count_of(lexer.name()?);
            entries.push([start, place(lexer), count]);
            lexer.colon()?;
        }
    }
}

/// Appends the entries of a text that must be one value. If it is not, it appends none.
pub fn index_document(text: &str, dialect: &Dialect, entries: &mut Vec<Entry>) -> Syntax<()> {
    let before = entries.len();
    let mut lexer = Lexer::new(text.as_bytes(), 0, dialect);
    index(&mut lexer, entries)
        .and_then(|()| lexer.peek().map_or(Ok(()), |_| Err(lexer.expected("the end"))))
        .inspect_err(|_| entries.truncate(before))
}

/// What a value is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "these are JSON's own words")]
pub enum NodeKind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

/// A value within a document.
#[derive(Debug, Clone, Copy)]
pub struct Node<'a> {
    document: &'a str,
    own: &'a Entry,
    inner: &'a [Entry],
}

impl<'a> Node<'a> {
    /// The value that these are the entries of. Nothing, if there are none.
    #[inline(always)]
    pub fn new(document: &'a str, entries: &'a [Entry]) -> Option<Self> {
        entries.split_first().map(|(own, inner)| Self { document, own, inner })
    }

    /// Its text, as the document has it.
    #[inline(always)]
    pub fn source(self) -> &'a str {
        self.document.get(self.own[0] as usize..self.own[1] as usize).unwrap_or_default()
    }

    /// What it is.
    #[inline(always)]
    pub fn kind(self) -> NodeKind {
        match self.document.as_bytes().get(self.own[0] as usize) {
            Some(b'{') => NodeKind::Object,
            Some(b'[') => NodeKind::Array,
            Some(b'"' | b'\'') => NodeKind::String,
            Some(b't' | b'f') => NodeKind::Boolean,
            Some(b'n') | None => NodeKind::Null,
            Some(_) => NodeKind::Number,
        }
    }

    /// Its elements, if it is an array.
    #[inline(always)]
    pub fn elements(self) -> Option<Elements<'a>> {
        (self.kind() == NodeKind::Array).then_some(Elements { document: self.document, rest: self.inner })
    }

    /// Its keys and values, if it is an object. They are in order, repeated keys included.
    #[inline(always)]
    pub fn members(self) -> Option<Members<'a>> {
        (self.kind() == NodeKind::Object).then_some(Members(Elements { document: self.document, rest: self.inner }))
    }

    /// A string without its quotes, or anything else as JSON.
    #[inline(always)]
    pub fn text(self) -> Cow<'a, str> {
        if matches!(self.kind(), NodeKind::Object | NodeKind::Array) { self.json() } else { self.scalar() }
    }

    #[inline(always)]
    fn scalar(self) -> Cow<'a, str> {
        let source = self.source();
        match self.kind() {
            NodeKind::String if self.own[2] & ESCAPED != 0 => unescaped(source).into(),
            NodeKind::String => source.get(1..source.len().saturating_sub(1)).unwrap_or_default().into(),
            _ => source.into(),
        }
    }

    /// Its text without blanks between tokens, and with every string in double quotes.
    pub fn json(self) -> Cow<'a, str> {
        let source = self.source();
        if !source.bytes().any(|byte| byte <= b' ' || byte == b'\'') {
            return source.into();
        }
        let mut json = String::with_capacity(source.len());
        let mut open = None;
        let mut chars = source.chars();
        while let Some(ch) = chars.next() {
            match (ch, open) {
                ('\\', Some(_)) if chars.as_str().starts_with('\'') => json.extend(chars.next()),
                ('\\', Some(_)) => json.extend([ch].into_iter().chain(chars.next())),
                ('"', Some('\'')) => json.push_str("\\\""),
                ('"' | '\'', _) if open.is_none_or(|quote| quote == ch) => {
                    open = open.xor(Some(ch));
                    json.push('"');
                }
                (_, None) if ch.is_ascii_whitespace() => {}
                _ => json.push(ch),
            }
        }
        json.into()
    }
}

/// The elements of an array.
#[derive(Debug, Clone)]
pub struct Elements<'a> {
    document: &'a str,
    rest: &'a [Entry],
}

impl<'a> Iterator for Elements<'a> {
    type Item = Node<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Node<'a>> {
        let count = self.rest.first()?[2] & !ESCAPED;
        Node::new(self.document, self.rest.split_off(..count as usize)?)
    }
}

/// The keys and values of an object.
#[derive(Debug, Clone)]
pub struct Members<'a>(Elements<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (Cow<'a, str>, Node<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?.scalar(), self.0.next()?))
    }
}

/// The string has been read once, so the widest dialect reads it alike.
#[cold]
fn unescaped(source: &str) -> String {
    let dialect = Dialect { control_characters: true, any_escape: true, half_surrogates: true, ..Dialect::default() };
    let bytes = Lexer::new(source.as_bytes(), 0, &dialect).name().unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}
