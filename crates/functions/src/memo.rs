//! Compiles a pattern, a format or a name once rather than for each row.

use inlet_error::Result;

use crate::Typed;

const MOST_ENTRIES: usize = 64;

/// What some texts were compiled to. Each batch has its own copy, which starts with the constant if there is one.
#[derive(Clone)]
pub(crate) struct Memo<T> {
    compile: fn(&str) -> Result<T>,
    entries: Vec<(String, T)>,
}

impl<T> Memo<T> {
    /// A constant that cannot be compiled fails only once a row needs it.
    pub fn new(argument: Option<&Typed>, compile: fn(&str) -> Result<T>) -> Self {
        let empty = Self { compile, entries: Vec::new() };
        argument.and_then(|argument| Self::checked(argument, compile).ok()).unwrap_or(empty)
    }

    /// Fails at once for such a constant.
    pub fn checked(argument: &Typed, compile: fn(&str) -> Result<T>) -> Result<Self> {
        let mut memo = Self { compile, entries: Vec::new() };
        if argument.is_constant()
            && let Some(text) = argument.constant("A pattern")?.try_as_str().flatten()
        {
            memo.get(text)?;
        }
        Ok(memo)
    }

    /// What the constant was compiled to, before any row has been seen.
    pub fn constant(&self) -> Option<&T> {
        self.entries.first().map(|(_, compiled)| compiled)
    }

    #[inline]
    pub fn get(&mut self, text: &str) -> Result<&mut T> {
        let known = self.entries.iter().position(|(known, _)| known == text);
        let at = known.map_or_else(|| self.add(text), Ok)?;
        Ok(&mut self.entries[at].1)
    }

    #[cold]
    fn add(&mut self, text: &str) -> Result<usize> {
        self.entries.truncate(MOST_ENTRIES - 1);
        self.entries.push((text.to_owned(), (self.compile)(text)?));
        Ok(self.entries.len() - 1)
    }
}
