//! `SET`, `RESET` and `USE`.

use arrow::datatypes::DataType;
use datafusion::config::{ConfigEntry, ConfigOptions};
use datafusion::logical_expr::LogicalPlan;
use inlet_catalog::{DEFAULT_SCHEMA, Namespace};
use inlet_error::{Error, Result};
use inlet_secret::{is_secret_key, shown};
use inlet_sql::{Name, ObjectKind, Substitution};
use serde_json::{Value, json};

use crate::effect::Effect;
use crate::rows;
use crate::session::{Home, Session};
use crate::settings::Settings;

const COLUMNS: [&str; 2] = ["key", "value"];
const ENGINE_PREFIX: &str = "datafusion.";

fn row(key: &str, value: &str) -> Value {
    json!([key, shown(key, value)])
}

pub(crate) fn set(session: &Session, key: &str, value: Substitution) -> Result<()> {
    if key.starts_with(ENGINE_PREFIX) {
        session.context.state_ref().write().config_mut().options_mut().set(key, &value.text)?;
    }
    session.update(|settings| {
        settings.set(key, value).map(|notice| notice.into_iter().for_each(|notice| session.observer.notice(notice)))
    })
}

pub(super) fn plan_set(session: &Session, key: &str, value: &Substitution) -> Result<LogicalPlan> {
    check_key(key)?;
    refuse_variable(session, key)?;
    let session = session.clone();
    let key = key.to_owned();
    let value = value.clone();
    let schema = rows::uniform(&COLUMNS, &DataType::Utf8);
    Effect::plan(format!("SET {key}"), schema.clone(), None, async move |_| {
        let shown = row(&key, &value.text);
        set(&session, &key, value)?;
        rows::batch(&schema, vec![shown]).map(Some)
    })
}

/// What follows a space is likely a value without its `=`, and may be a secret, so the message does not repeat it.
fn check_key(key: &str) -> Result<()> {
    if key.split_whitespace().count() > 1 && is_secret_key(key) {
        return Err(Error::request("INVALID_SET_SYNTAX", "Write SET key = value. A key has no spaces."));
    }
    Ok(())
}

/// A setting of a variable's name would leave the variable as it was.
fn refuse_variable(session: &Session, key: &str) -> Result<()> {
    let lower = key.to_lowercase().replace('`', "");
    let name = ["system.session.", "session."].iter().find_map(|prefix| lower.strip_prefix(prefix)).unwrap_or(&lower);
    if !session.settings.variables.contains_key(name) {
        return Ok(());
    }
    Err(Error::request(
        "UNSUPPORTED_FEATURE.SET_VARIABLE_USING_SET",
        format!("`{name}` is a variable, and SET changes only settings. Write SET VAR {name} = ..."),
    ))
}

pub(super) fn show(session: &Session, key: Option<&str>) -> Result<LogicalPlan> {
    let Some(key) = key else {
        return rows::strings(&COLUMNS, session.settings.entries().map(|(key, value)| row(key, value)).collect());
    };
    check_key(key)?;
    let of_engine = session
        .state
        .config_options()
        .entries()
        .into_iter()
        .find(|entry| entry.key == key)
        .and_then(|entry| entry.value);
    rows::strings(
        &COLUMNS,
        vec![
            of_engine
                .as_deref()
                .or(session.settings.get_or_default(key))
                .map_or(json!([key, "<undefined>"]), |value| row(key, value)),
        ],
    )
}

pub(super) fn reset(session: &Session, key: Option<String>) -> Result<LogicalPlan> {
    let session = session.clone();
    Effect::command("RESET".to_owned(), async move {
        let mut after = Settings::clone(&session.settings);
        after.reset(key.as_deref());
        let changes = |entry: &ConfigEntry| session.settings.get(&entry.key) != after.get(&entry.key);
        for ConfigEntry { key, .. } in ConfigOptions::new().entries().into_iter().filter(changes) {
            let state = session.context.state_ref();
            let mut state = state.write();
            let options = state.config_mut().options_mut();
            match after.get(&key) {
                Some(starting) => options.set(&key, starting)?,
                None => datafusion::config::ConfigField::reset(options, &key)?,
            }
        }
        session.update(|settings| {
            settings.reset(key.as_deref());
            Ok(())
        })
    })
}

pub(super) async fn use_catalog(session: &Session, name: &Name) -> Result<LogicalPlan> {
    enter(session, session.namespace(ObjectKind::Catalog, name)?).await
}

pub(super) async fn use_schema(session: &Session, name: &Name) -> Result<LogicalPlan> {
    enter(session, session.namespace(ObjectKind::Schema, name)?).await
}

async fn enter(session: &Session, namespace: Namespace) -> Result<LogicalPlan> {
    session.require(&namespace).await?;
    let session = session.clone();
    let description = format!("USE {namespace}");
    let home = match namespace {
        Namespace::Catalog(catalog) => Home { catalog, schema: DEFAULT_SCHEMA.to_owned() },
        Namespace::Schema(catalog, schema) => Home { catalog, schema },
    };
    Effect::command(description, async move {
        session.update(|settings| {
            settings.home = home;
            Ok(())
        })
    })
}
