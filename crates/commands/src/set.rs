//! `SET`, `RESET` and `USE`.

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::config::{ConfigEntry, ConfigOptions};
use datafusion::logical_expr::LogicalPlan;
use inlet_binder::rows;
use inlet_catalog::Namespace;
use inlet_error::{Error, Result};
use inlet_plan::{Name, ObjectKind, Substitution};
use inlet_secret::{is_secret_key, shown};
use inlet_session::{Session, Settings};
use serde_json::{Value, json};

use crate::{Command, CommandNode, Execution, Input};

const COLUMNS: [&str; 2] = ["key", "value"];
const ENGINE_PREFIX: &str = "datafusion.";

fn row(key: &str, value: &str) -> Value {
    json!([key, shown(key, value)])
}

/// Does what `SET key = value` does.
pub fn set(session: &Session, key: &str, value: Substitution) -> Result<()> {
    if key.starts_with(ENGINE_PREFIX) {
        session.host.state_ref().write().config_mut().options_mut().set(key, &value.text)?;
    }
    session.update(|settings| {
        settings.set(key, value).map(|notice| notice.into_iter().for_each(|notice| session.observer.notice(notice)))
    })
}

pub(super) fn plan_set(session: &Session, key: &str, value: &Substitution) -> Result<LogicalPlan> {
    check_key(key)?;
    refuse_variable(session, key)?;
    CommandNode::plan(session, Set { key: key.to_owned(), value: value.clone() }, None)
}

struct Set {
    key: String,
    value: Substitution,
}

impl Command for Set {
    fn details(&self) -> String {
        self.key.clone()
    }

    fn schema(&self) -> SchemaRef {
        rows::uniform(&COLUMNS, &DataType::Utf8)
    }

    fn execute<'f>(&'f self, session: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            set(session, &self.key, self.value.clone())?;
            rows::batch(&self.schema(), vec![row(&self.key, &self.value.text)]).map(Some)
        })
    }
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

/// Without a key, it resets all.
struct Reset {
    key: Option<String>,
}

pub(super) fn reset(session: &Session, key: Option<String>) -> Result<LogicalPlan> {
    CommandNode::plan(session, Reset { key }, None)
}

impl Command for Reset {
    fn details(&self) -> String {
        self.key.clone().unwrap_or_else(|| "all".to_owned())
    }

    fn execute<'f>(&'f self, session: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            let mut after = Settings::clone(&session.settings);
            after.reset(self.key.as_deref());
            reset_engine(session, &after)?;
            session.update(|settings| {
                settings.reset(self.key.as_deref());
                Ok(None)
            })
        })
    }
}

/// Gives DataFusion's own options the values that they have in `after`.
fn reset_engine(session: &Session, after: &Settings) -> Result<()> {
    let changes = |entry: &ConfigEntry| session.settings.get(&entry.key) != after.get(&entry.key);
    for ConfigEntry { key, .. } in ConfigOptions::new().entries().into_iter().filter(changes) {
        let state = session.host.state_ref();
        let mut state = state.write();
        let options = state.config_mut().options_mut();
        match after.get(&key) {
            Some(starting) => options.set(&key, starting)?,
            None => datafusion::config::ConfigField::reset(options, &key)?,
        }
    }
    Ok(())
}

struct Use {
    namespace: Namespace,
}

pub(super) async fn plan_use(session: &Session, kind: ObjectKind, name: &Name) -> Result<LogicalPlan> {
    let namespace = session.namespace(kind, name)?;
    session.require(&namespace).await?;
    CommandNode::plan(session, Use { namespace }, None)
}

impl Command for Use {
    fn details(&self) -> String {
        self.namespace.to_string()
    }

    fn execute<'f>(&'f self, session: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            session.update(|settings| {
                settings.current = self.namespace.clone().into();
                Ok(None)
            })
        })
    }
}
