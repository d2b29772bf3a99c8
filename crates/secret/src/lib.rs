//! Keeps secrets out of what is printed and stored.
//!
//! Whatever is known to be a credential is held as a [`Secret`], which cannot be formatted. Text that only may hold one
//! (a setting, a path, a statement) is judged by the functions here and nowhere else, so that `SET`, errors, the
//! catalog and the shell's history agree.

mod recognise;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::recognise::{has_credential, is_credential_property, is_secret_key, may_hold_secret, shown};

/// What is printed in a secret's place.
pub const REDACTED: &str = "*********(redacted)";

/// A credential. It has no `Display`, and its `Debug` hides it. It is serialised only to be sent to a worker.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Secret(String);

impl Secret {
    /// White space around it is dropped, since one that was read from a file ends in a line break.
    pub fn new(text: impl AsRef<str>) -> Self {
        Self(text.as_ref().trim().to_owned())
    }

    /// The text, for the request that needs it.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// `text` without this secret, which a server may have echoed.
    pub fn removed_from(&self, text: &str) -> String {
        if self.0.is_empty() { text.to_owned() } else { text.replace(&self.0, REDACTED) }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(REDACTED)
    }
}
