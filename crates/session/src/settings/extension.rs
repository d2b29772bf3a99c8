//! Keeps the settings in DataFusion's `ConfigOptions`, where a host can read and set those that start with `inlet.`.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use datafusion::config::{ConfigEntry, ConfigExtension, ConfigOptions, ExtensionOptions};
use inlet_plan::Substitution;

use super::{KNOWN, Settings};

const PREFIX: &str = "inlet.";

/// DataFusion copies its options for each plan, so the settings are shared until they change.
#[derive(Clone)]
struct SettingsExtension(Arc<Settings>);

impl Settings {
    /// Those of a session.
    pub fn of(options: &ConfigOptions) -> Arc<Self> {
        options.extensions.get::<SettingsExtension>().map(|extension| Arc::clone(&extension.0)).unwrap_or_default()
    }

    /// Makes these a session's.
    pub fn store_in(self, options: &mut ConfigOptions) {
        options.extensions.insert(SettingsExtension(Arc::new(self)));
    }
}

impl ConfigExtension for SettingsExtension {
    const PREFIX: &'static str = "inlet";
}

impl ExtensionOptions for SettingsExtension {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, value: &str) -> datafusion::common::Result<()> {
        Arc::make_mut(&mut self.0).set(&format!("{PREFIX}{key}"), Substitution::text(value))?;
        Ok(())
    }

    /// The other settings may hold secrets.
    fn entries(&self) -> Vec<ConfigEntry> {
        let entry = |key: &str| ConfigEntry {
            key: key.to_owned(),
            value: self.0.get_or_default(key).map(str::to_owned),
            description: "A limit of inlet's.",
        };
        KNOWN.iter().map(|(key, ..)| *key).filter(|key| key.starts_with(PREFIX)).map(entry).collect()
    }
}

impl fmt::Debug for SettingsExtension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Settings")
    }
}
