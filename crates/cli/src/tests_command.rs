//! `inlet test`.

use std::path::{Path, PathBuf};

use inlet::{Error, Result};

use crate::arguments::Arguments;
use crate::reporter::Reporter;

pub async fn run(arguments: &Arguments, paths: &[PathBuf], reporter: &Reporter) -> Result<()> {
    let mut files = Vec::new();
    for path in paths {
        let known = files.len();
        find(path, &mut files).map_err(|error| {
            Error::request(inlet::Condition::PathNotFound, format!("Cannot read {}: {error}.", path.display()))
        })?;
        if files.len() == known {
            return Err(Error::request(
                inlet::Condition::PathNotFound,
                format!("There is no .slt file in {}.", path.display()),
            ));
        }
    }
    let mut failed = 0;
    for file in &files {
        match inlet::testing::run_file(file, |inlet| arguments.configure(inlet), |session| arguments.prepare(session))
            .await
        {
            Ok(()) => reporter.line(&format!("ok   {}", file.display())),
            Err(error) => {
                failed += 1;
                reporter.line(&format!("FAIL {}\n{}\n", file.display(), error.message()));
            }
        }
    }
    if failed > 0 {
        return Err(Error::request("TEST_FAILED", format!("{failed} of {} test files failed.", files.len())));
    }
    reporter.line(&format!("{} passed", files.len()));
    Ok(())
}

/// The file itself, or the `.slt` files below a folder, in order.
fn find(path: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    if !path.metadata()?.is_dir() {
        files.push(path.to_owned());
        return Ok(());
    }
    let mut entries = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    entries.retain(|entry| {
        (entry.is_dir() && !entry.is_symlink()) || entry.extension().is_some_and(|extension| extension == "slt")
    });
    entries.sort();
    entries.iter().try_for_each(|entry| find(entry, files))
}
