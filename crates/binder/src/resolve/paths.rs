//! A load of several paths.

use futures::{StreamExt, TryStreamExt, stream};
use inlet_error::{Condition, Error, Result};
use inlet_session::{Intent, Session};
use inlet_storage::{Access, Selection};

const CHECKS_AT_ONCE: usize = 32;

/// A glob of all the paths, so that their columns are inferred together. Each must exist.
pub(super) async fn as_one_glob(session: &Session, paths: &[String]) -> Result<String> {
    let first = match paths {
        [] => return Err(Error::request("INVALID_OPTION_VALUE", "Reading needs a path.")),
        [only] => return Ok(only.clone()),
        [first, ..] => first,
    };
    let ends = first.match_indices('/').map(|(slash, _)| slash + 1);
    let folders = [0].into_iter().chain(ends).map(|end| &first[..end]);
    let is_shared = |folder: &&str| paths.iter().all(|path| path.starts_with(folder) && path != folder);
    let folder = folders.take_while(is_shared).take_while(|folder| !folder.contains('{')).last().unwrap_or_default();
    let rests: Vec<_> = paths.iter().map(|path| &path[folder.len()..]).collect();
    let leaves_folder =
        |rest: &&str| rest.starts_with('/') || rest.contains(":/") || rest.split('/').any(|part| part == "..");
    if folder.ends_with("//") || rests.iter().any(leaves_folder) {
        return Err(Error::unsupported("A load of several paths that do not start with the same folder or bucket"));
    }
    let checks: Vec<_> = paths.iter().map(|path| check_exists(session, path)).collect();
    stream::iter(checks).buffer_unordered(CHECKS_AT_ONCE).boxed().try_collect::<()>().await?;
    let escaped =
        rests.iter().map(|rest| if rest.contains('{') { (*rest).to_owned() } else { rest.replace(',', r"\,") });
    Ok(format!("{folder}{{{}}}", escaped.collect::<Vec<_>>().join(",")))
}

async fn check_exists(session: &Session, path: &str) -> Result<()> {
    let selection = Selection::parse_from(&session.settings.folder, path)?;
    let store = session.store(selection.base(), Access::default(), Intent::Read).await?;
    if selection.list_where(&store, |_| true).await?.exists {
        return Ok(());
    }
    Err(Error::request(Condition::PathNotFound, format!("There is nothing at {path}.")))
}
