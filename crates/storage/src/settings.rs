//! Hadoop's `fs.` settings. Each is honoured, known only to tune Hadoop's own client, or else refused by name.

use std::collections::BTreeMap;

use inlet_error::{Error, Result, suggestion};
use inlet_secret::Secret;
use serde::{Deserialize, Serialize};
use url::Url;

/// Those of the S3 clients of EMR and of older Hadoop, whose keys alone are honoured.
pub(crate) const OTHER_S3_PREFIXES: [&str; 2] = ["fs.s3.", "fs.s3n."];
const CLOUD_PREFIXES: [&str; 3] = ["fs.s3a.", "fs.azure.", "fs.gs."];
/// A setting with one of these between its dots changes how fast Hadoop works, or which of its classes does the work.
const TUNING_WORDS: &str = "attempts audit batch block blocksize buffer cache change channel checksum committer concurrent \
    connection createremotefilesystemduringinitialization directory downgrade executor experimental fadvise fast glob hns \
    http impl implicit input inputstream io list logging max metrics multiobjectdelete multipart output outputstream paging \
    performance prefetch probe project read readahead readaheadqueue reported retries retry \
    skipusergroupmetadataduringinitialization socket status threads timeout upload user vectored working write";
/// No setting that contains one of these is mere tuning.
const WEIGHTY_WORDS: &str =
    "acl auth credential cse encryption endpoint header key proxy requester role sas sign ssl.enabled storage.class";

/// What a setting of a session means to the stores.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SettingEffect {
    /// It is not about stores.
    Unrelated,
    /// It changes no row and no access here.
    None,
    /// It is honoured or refused when a store that it concerns is opened.
    OnOpening,
}

/// What a setting means to the stores. One that would move local paths elsewhere is refused.
pub fn setting_effect(key: &str, value: &str) -> Result<SettingEffect> {
    let Some(lower) = hadoop_key(key) else { return Ok(SettingEffect::Unrelated) };
    if ["fs.defaultfs", "fs.default.name"].contains(&lower.as_str()) && !value.starts_with("file:") {
        return Err(Error::unsupported(format!("The setting {key}, with any file system but the local one,")));
    }
    let names_bucket = |name: &str| ["bucket.", ".dfs.", ".blob."].iter().any(|scope| name.contains(scope));
    Ok(match CLOUD_PREFIXES.iter().find_map(|prefix| lower.strip_prefix(prefix)) {
        Some(name) if names_bucket(name) || !is_tuning(name) => SettingEffect::OnOpening,
        None if OTHER_S3_PREFIXES.iter().any(|prefix| lower.strip_prefix(prefix).is_some_and(is_weighty)) => {
            SettingEffect::OnOpening
        }
        _ => SettingEffect::None,
    })
}

/// The one spelling of a setting's key, if it is about file systems.
pub fn hadoop_key(key: &str) -> Option<String> {
    let key = key.to_ascii_lowercase();
    let key = key.strip_prefix("spark.hadoop.").unwrap_or(&key);
    match OTHER_S3_PREFIXES.iter().find_map(|prefix| key.strip_prefix(prefix)) {
        Some("awsaccesskeyid") => Some("fs.s3a.access.key".to_owned()),
        Some("awssecretaccesskey") => Some("fs.s3a.secret.key".to_owned()),
        _ if let Some(name) = key.strip_prefix("google.cloud.") => Some(format!("fs.gs.{name}")),
        _ => key.starts_with("fs.").then(|| key.to_owned()),
    }
}

fn is_tuning(name: &str) -> bool {
    name.split('.').any(|word| TUNING_WORDS.split_whitespace().any(|tuning| tuning == word)) && !is_weighty(name)
}

pub(crate) fn is_weighty(name: &str) -> bool {
    WEIGHTY_WORDS.split_whitespace().any(|weighty| name.contains(weighty))
}

/// The error for a setting that is not honoured.
pub(crate) fn refused(key: &str, suggestion: &str) -> Error {
    let message = format!(
        "The setting {key} is not supported, and may be meant to change where or how data is stored.{suggestion}"
    );
    Error::request("UNSUPPORTED_FEATURE", message)
}

/// The settings of one cloud that are honoured, by what follows `prefix` in their keys.
pub(crate) struct Vocabulary {
    pub prefix: &'static str,
    /// Those that say who the caller is.
    pub sign_in: &'static [&'static str],
    pub others: &'static [&'static str],
    /// Other spellings, each with the name that it stands for.
    pub aliases: &'static [(&'static str, &'static str)],
}

impl Vocabulary {
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.sign_in.iter().chain(self.others).copied().chain(self.aliases.iter().map(|(alias, _)| *alias))
    }

    /// Keeps the settings that are honoured, and refuses those that are not known to be harmless.
    pub fn admit<'a>(&self, given: impl IntoIterator<Item = (&'a str, &'a Secret)>) -> Result<BucketSettings> {
        let mut settings = BucketSettings::default();
        for (spelt, value) in given {
            let alias = self.aliases.iter().find(|(alias, _)| *alias == spelt);
            let name = alias.map_or(spelt, |(_, usual)| usual);
            let kept = match () {
                () if self.sign_in.contains(&name) => &mut settings.sign_in,
                () if self.others.contains(&name) => &mut settings.others,
                () if is_tuning(name) || value.expose().is_empty() => continue,
                () => return Err(refused(&format!("{}{name}", self.prefix), &suggestion(name, self.names()))),
            };
            if alias.is_none() || !kept.contains_key(name) {
                kept.insert(name.to_owned(), value.clone());
            }
        }
        Ok(settings)
    }

    pub fn invalid(&self, name: &str, wanted: &str) -> Error {
        Error::request("INVALID_CONF_VALUE", format!("The setting {}{name} must be {wanted}.", self.prefix))
    }

    pub fn flag(&self, settings: &BucketSettings, name: &str) -> Result<Option<bool>> {
        let read = |value: &str| value.to_ascii_lowercase().parse().map_err(|_| self.invalid(name, "true or false"));
        settings.get(name).map(read).transpose()
    }

    /// What a setting's value stands for among `choices`, in any letter case.
    pub fn choice<T: Copy>(&self, settings: &BucketSettings, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let read = |value: &str| {
            let chosen = choices.iter().find(|(spelling, _)| spelling.eq_ignore_ascii_case(value));
            let spellings = || choices.iter().map(|(spelling, _)| *spelling).collect::<Vec<_>>().join(", ");
            chosen.map(|(_, meaning)| *meaning).ok_or_else(|| self.invalid(name, &format!("one of {}", spellings())))
        };
        settings.get(name).map(read).transpose()
    }
}

/// The settings that bear on one bucket, and no others. This is all that a worker is told.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct BucketSettings {
    pub sign_in: BTreeMap<String, Secret>,
    pub others: BTreeMap<String, Secret>,
}

impl BucketSettings {
    /// An empty value takes back a wider setting's.
    pub fn secret(&self, name: &str) -> Option<&Secret> {
        self.sign_in.get(name).or_else(|| self.others.get(name)).filter(|value| !value.expose().is_empty())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.secret(name).map(Secret::expose)
    }

    pub fn overridden_by(mut self, nearer: Self) -> Self {
        self.sign_in.extend(nearer.sign_in);
        self.others.extend(nearer.others);
        self
    }

    pub fn without_sign_in(self) -> Self {
        Self { sign_in: BTreeMap::new(), ..self }
    }
}

/// Checks an endpoint, and gives it the `scheme` if it has none.
pub(crate) fn endpoint_url(text: &str, scheme: &str) -> Result<Url> {
    let text = text.trim();
    let url = Url::parse(&if text.contains("://") { text.to_owned() } else { format!("{scheme}://{text}") });
    let is_plain = |url: &Url| {
        ["http", "https"].contains(&url.scheme())
            && url.username().is_empty()
            && url.query().is_none()
            && url.fragment().is_none()
            && url.as_str().parse::<http::Uri>().is_ok()
    };
    // The text is not echoed, as it may hold a password.
    let invalid =
        || Error::request("INVALID_CONF_VALUE", "A store's endpoint must be an HTTP URL with no user or query.");
    url.ok().filter(is_plain).ok_or_else(invalid)
}
