//! Names.

use std::fmt;

/// A name of one or more parts, as spelt.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Name(pub Vec<String>);

impl From<&str> for Name {
    /// A name of one part, even if that has dots.
    fn from(part: &str) -> Self {
        Self(vec![part.to_owned()])
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.0.iter().map(|part| format!("`{}`", part.replace('`', "``"))).collect();
        f.write_str(&parts.join("."))
    }
}
