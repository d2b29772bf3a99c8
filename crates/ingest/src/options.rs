//! `COPY_OPTIONS`.

use inlet_error::{Error, Result, suggestion};

/// What to do with a loaded file that has since changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OnChange {
    /// Stop, and name it.
    #[default]
    Fail,
    /// Leave it.
    Skip,
    /// Load it again. Its earlier rows stay.
    Append,
    /// Load it again, in place of its earlier rows.
    Replace,
}

/// The options of a `COPY INTO`.
#[derive(Debug, Clone, Default)]
pub struct CopyOptions {
    /// Load every file, whatever the ledger says.
    pub force: bool,
    /// Record the files as loaded, without reading them.
    pub adopt: bool,
    /// Let the table gain columns.
    pub merge_schema: bool,
    /// What to do with changed files.
    pub on_change: OnChange,
    /// The column that holds each row's `_metadata.file_path`.
    pub source_column: Option<String>,
    /// The commit's mark.
    pub user_metadata: Option<String>,
}

impl CopyOptions {
    /// Reads keys and values, in any letter case.
    pub fn new(pairs: &[(String, String)]) -> Result<Self> {
        const NAMES: [&str; 6] = ["force", "adopt", "mergeSchema", "onChange", "sourceColumn", "userMetadata"];
        let mut options = Self::default();
        for (key, value) in pairs {
            let invalid = |wanted: &str| {
                Error::request("INVALID_OPTION_VALUE", format!("The copy option `{key}` must be {wanted}."))
            };
            let lower = value.trim().to_ascii_lowercase();
            let flag = || lower.parse::<bool>().map_err(|_| invalid("true or false"));
            match key.to_ascii_lowercase().as_str() {
                "force" => options.force = flag()?,
                "adopt" => options.adopt = flag()?,
                "mergeschema" => options.merge_schema = flag()?,
                "usermetadata" => options.user_metadata = Some(value.clone()),
                "sourcecolumn" => options.source_column = Some(value.clone()),
                "onchange" => {
                    options.on_change = match lower.as_str() {
                        "fail" => OnChange::Fail,
                        "skip" => OnChange::Skip,
                        "append" => OnChange::Append,
                        "replace" => OnChange::Replace,
                        _ => return Err(invalid("'fail', 'skip', 'append' or 'replace'")),
                    }
                }
                _ => {
                    let message = format!(
                        "There is no copy option `{key}`; reader options go in FORMAT_OPTIONS.{}",
                        suggestion(key, NAMES)
                    );
                    return Err(Error::request("UNKNOWN_OPTION", message));
                }
            }
        }
        if options.force && options.adopt {
            return Err(Error::request(
                "INVALID_OPTION_VALUE",
                "`force` loads files and `adopt` does not, so only one of them can be true.",
            ));
        }
        if (options.on_change == OnChange::Replace) != options.source_column.is_some()
            || options.source_column.is_some() && options.force
        {
            let message = "'onChange' = 'replace' and `sourceColumn`, which holds _metadata.file_path, go together, and not with `force`.";
            return Err(Error::request("INVALID_OPTION_VALUE", message));
        }
        Ok(options)
    }
}
