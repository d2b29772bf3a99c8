//! Where Databricks' own tools keep a workspace's address and credentials: the environment, and `.databrickscfg`.

use std::collections::HashMap;

use configparser::ini::Ini;
use inlet_error::{Error, Result};
use inlet_secret::Secret;

const KEYS: [&str; 9] = [
    "host",
    "auth_type",
    "token",
    "client_id",
    "client_secret",
    "azure_tenant_id",
    "azure_client_id",
    "azure_client_secret",
    "workspace_id",
];
/// The section that is no profile.
const SETTINGS: &str = "__settings__";
const DEFAULT: &str = "DEFAULT";

/// The environment, or a profile.
#[derive(Default)]
pub(crate) struct Profile {
    /// Absent for the environment.
    pub name: Option<String>,
    values: HashMap<&'static str, Secret>,
}

impl Profile {
    fn of(name: Option<&str>, get: impl Fn(&str) -> Option<String>) -> Self {
        let value = |key| Some((key, Secret::new(get(key).filter(|value| !value.is_empty())?)));
        Self { name: name.map(str::to_owned), values: KEYS.into_iter().filter_map(value).collect() }
    }

    pub fn secret(&self, key: &str) -> Option<Secret> {
        self.values.get(key).cloned()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(Secret::expose)
    }

    pub fn can_sign_in(&self) -> bool {
        ["auth_type", "token", "client_secret", "azure_client_secret"].iter().any(|key| self.values.contains_key(key))
    }
}

/// The places to look in, in order.
pub(crate) struct Profiles {
    /// Those that may give the workspace's address too.
    pub chosen: Vec<Profile>,
    /// Those that serve only for their own workspace.
    pub others: Vec<Profile>,
}

impl Profiles {
    /// Only the `named` profile, if one is. Otherwise the environment, the default profile, and then the rest.
    pub fn read(named: Option<&str>) -> Result<Self> {
        let file =
            variable("config_file").map(Into::into).or_else(|| Some(std::env::home_dir()?.join(".databrickscfg")));
        let mut ini = Ini::new_cs();
        ini.set_inline_comment_symbols(Some(&[]));
        // The parser's message could quote a secret, and a file that is not there has no profiles.
        let _ = file.map(|file| ini.load(file));
        let mut names = ini.sections();
        names.sort();
        let profile = |name: &str| Profile::of(Some(name), |key| ini.get(name, key));
        if let Some(name) = named.map(str::to_owned).or(variable("config_profile").filter(|name| !name.is_empty())) {
            return match names.contains(&name) {
                true => Ok(Self { chosen: vec![profile(&name)], others: Vec::new() }),
                false => Err(Error::request("INVALID_CONF_VALUE", format!(".databrickscfg has no profile `{name}`."))),
            };
        }
        let default = ini.get(SETTINGS, "default_profile").unwrap_or(DEFAULT.to_owned());
        let others = names.iter().map(|name| profile(name)).filter(|profile| profile.get("host").is_some());
        Ok(Self { chosen: vec![Profile::of(None, variable), profile(&default)], others: others.collect() })
    }
}

fn variable(key: &str) -> Option<String> {
    let name = key.strip_prefix("azure_").map_or(format!("DATABRICKS_{key}"), |rest| format!("ARM_{rest}"));
    // Those of Azure serve other tools too, so they count only beside a workspace.
    let applies = !key.starts_with("azure_") || std::env::var_os("DATABRICKS_HOST").is_some();
    std::env::var(name.to_uppercase()).ok().filter(|_| applies)
}
