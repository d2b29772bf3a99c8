//! `spark-pipeline.yml`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use inlet_error::{Error, Result, suggestion};
use inlet_storage::Location;
use serde::Deserialize;
use serde_json::Value;

const NAMES: [&str; 2] = ["spark-pipeline.yml", "spark-pipeline.yaml"];
const FIELDS: [&str; 7] = ["name", "storage", "libraries", "catalog", "database", "schema", "configuration"];

#[derive(Deserialize)]
pub(crate) struct Spec {
    pub name: String,
    storage: String,
    #[serde(default)]
    libraries: Vec<Library>,
    pub catalog: Option<String>,
    pub database: Option<String>,
    pub schema: Option<String>,
    #[serde(default)]
    pub configuration: BTreeMap<String, String>,
    /// Its folder.
    #[serde(skip)]
    pub root: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Library {
    glob: Glob,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Glob {
    include: String,
}

pub(crate) fn unreadable(class: &'static str, path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::request(class, format!("Cannot read {}: {cause}.", path.display())).with_file(path.display().to_string())
}

impl Spec {
    pub fn read(given: Option<&Path>) -> Result<Self> {
        let path = given.map_or_else(find, |given| Ok(given.to_owned()))?;
        let missing = |error| unreadable("PIPELINE_SPEC_FILE_NOT_FOUND", &path, error);
        let text = std::fs::read_to_string(&path).map_err(missing)?;
        let whole_path = path.canonicalize().map_err(missing)?;
        // The parser's full message quotes the file, which may hold secrets.
        let invalid = |error: &dyn std::fmt::Display| {
            unreadable("PIPELINE_SPEC_INVALID", &path, error.to_string().lines().next().unwrap_or_default())
        };
        let mut fields: BTreeMap<String, Value> = serde_saphyr::from_str(&text).map_err(|error| invalid(&error))?;
        fields.retain(|_, value| !value.is_null());
        if let Some(field) = fields.keys().find(|field| !FIELDS.contains(&field.as_str())) {
            return Err(Error::request(
                "PIPELINE_SPEC_UNEXPECTED_FIELD",
                format!("{} has the unknown field `{field}`.{}", path.display(), suggestion(field, FIELDS)),
            ));
        } else if let Some(field) = FIELDS[..2].iter().find(|field| !fields.contains_key(**field)) {
            return Err(Error::request(
                "PIPELINE_SPEC_MISSING_REQUIRED_FIELD",
                format!("{} needs the field `{field}`.", path.display()),
            ));
        } else if let Some((key, _)) = fields
            .get("configuration")
            .and_then(Value::as_object)
            .into_iter()
            .flatten()
            .find(|(_, value)| !value.is_string())
        {
            return Err(invalid(&format!("the value of `{key}` must be in quotes")));
        }
        let spec: Self = serde_json::from_value(fields.into_iter().collect()).map_err(|error| invalid(&error))?;
        Ok(Self { root: whole_path.parent().unwrap_or(&whole_path).to_owned(), ..spec })
    }

    /// A relative path starts at the spec.
    pub fn storage(&self) -> Result<Location> {
        if self.storage.contains(":/") || self.storage.starts_with('/') {
            Location::parse(&self.storage)
        } else {
            Location::local(&self.root.join(&self.storage))
        }
    }

    /// Its files, in order.
    pub fn files(&self) -> Result<BTreeSet<PathBuf>> {
        let mut files = BTreeSet::new();
        for Library { glob: Glob { include } } in &self.libraries {
            let (path, is_folder) =
                include.strip_suffix("/**").map_or((include.as_str(), false), |folder| (folder, true));
            if path.contains(['*', '?', '[', '{']) || self.root.join(path).is_dir() != is_folder {
                return Err(Error::request(
                    "PIPELINE_SPEC_INVALID_GLOB_PATTERN",
                    format!("`{include}` must be a file, or a folder followed by /**."),
                ));
            }
            collect(self.root.join(path), &mut files)?;
        }
        match files.iter().find(|file| !["sql", "py", "ipynb"].iter().any(|ending| has_ending(file, ending))) {
            Some(other) => Err(Error::request(
                "PIPELINE_UNSUPPORTED_DEFINITIONS_FILE_EXTENSION",
                format!("{} is no .sql, .py or .ipynb file, and only those can define datasets.", other.display()),
            )),
            None => Ok(files),
        }
    }
}

pub(crate) fn has_ending(file: &Path, ending: &str) -> bool {
    file.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending))
}

fn find() -> Result<PathBuf> {
    let start = std::env::current_dir().unwrap_or_default();
    for folder in start.ancestors() {
        match &NAMES.iter().map(|name| folder.join(name)).filter(|path| path.is_file()).collect::<Vec<_>>()[..] {
            [] => {}
            [only] => return Ok(only.clone()),
            _ => {
                return Err(Error::request(
                    "MULTIPLE_PIPELINE_SPEC_FILES_FOUND",
                    format!("{} has both {}. Remove one.", folder.display(), NAMES.join(" and ")),
                ));
            }
        }
    }
    Err(Error::request(
        "PIPELINE_SPEC_FILE_NOT_FOUND",
        format!(
            "There is no {} in this folder or above it. Give --spec, or make one with `inlet pipeline init`.",
            NAMES[0]
        ),
    ))
}

/// The file at `path`, or those below it that are not hidden.
fn collect(path: PathBuf, files: &mut BTreeSet<PathBuf>) -> Result<()> {
    if !path.is_dir() {
        files.insert(path);
        return Ok(());
    }
    let entries = path
        .read_dir()
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .map_err(|error| unreadable("PATH_NOT_FOUND", &path, error))?;
    entries
        .iter()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".") && entry.file_name() != "__pycache__")
        .try_for_each(|entry| collect(entry.path(), files))
}
