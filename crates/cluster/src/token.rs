//! The token that every call to a worker must show.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use http::HeaderValue;
use inlet_error::{Error, Kind, Result};

const SHORTEST_TOKEN: usize = 16;
const FILE_NAME: &str = "cluster-token";

pub(crate) fn token_header(token: &str) -> Result<HeaderValue> {
    let is_fit = token.len() >= SHORTEST_TOKEN && token.bytes().all(|byte| byte.is_ascii_graphic());
    let mut value = HeaderValue::from_str(&format!("Bearer {token}")).ok().filter(|_| is_fit).ok_or_else(|| {
        let message = format!("A cluster's token must be at least {SHORTEST_TOKEN} ASCII characters, with no spaces.");
        Error::request("INVALID_ARGUMENT", message)
    })?;
    value.set_sensitive(true);
    Ok(value)
}

/// The token that one user's workers and shells share on one machine. Whichever of them needs it first makes it.
pub(crate) fn own_token() -> Result<HeaderValue> {
    let failed = |cause: String| {
        let message = format!("Cannot keep a token for the workers: {cause}. Give one in INLET_CLUSTER_TOKEN.");
        Error::new(Kind::Environment, "WORKER_UNPROTECTED", message)
    };
    let folder = dirs::data_local_dir().ok_or_else(|| failed("there is no home folder".to_owned()))?.join("inlet");
    let token =
        read_or_make(&folder).map_err(|error| failed(format!("{}: {error}", folder.join(FILE_NAME).display())))?;
    token_header(token.trim())
}

fn read_or_make(folder: &Path) -> io::Result<String> {
    let path = folder.join(FILE_NAME);
    if !path.exists() {
        fs::create_dir_all(folder)?;
        // Only its owner can read a temporary file, and it gets its name only when it is whole.
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(new, "{}", uuid::Uuid::new_v4().simple())?;
        match new.persist_noclobber(&path) {
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => return Err(failure.error),
            _ => {}
        }
    }
    let file = File::open(&path)?;
    if file.metadata()?.mode() & 0o077 != 0 {
        return Err(io::Error::other("others have access to it, so delete it"));
    }
    io::read_to_string(file)
}
