//! What `%fs` and `dbutils.fs` do to files.

/// One operation. Its paths are as in any other statement.
#[derive(Debug, Clone)]
pub enum FileOperation {
    /// Gives the start of a file, as text.
    Head {
        /// The file.
        path: String,
        /// How much of it.
        most_bytes: u64,
    },
    /// Writes a file.
    Put {
        /// The file.
        path: String,
        /// What it holds.
        text: String,
        /// Whether it may be there already.
        overwrites: bool,
    },
    /// Makes a folder, and those above it.
    MakeFolder(String),
    /// Deletes a file or folder.
    Remove {
        /// Which.
        path: String,
        /// Whether a folder goes with all that it holds.
        is_recursive: bool,
    },
    /// Copies or moves a file or folder.
    Copy {
        /// Which.
        source: String,
        /// Where to.
        destination: String,
        /// Whether it may be a folder.
        is_recursive: bool,
        /// Whether the source then goes.
        moves: bool,
    },
}
