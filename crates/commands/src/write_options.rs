//! The options of `INSERT` and the writer builder.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use inlet_binder::rows;
use inlet_error::{Error, Notice, Result, suggestion};
use inlet_session::keys::{AUTO_MERGE, OVERWRITE_MODE, TXN_APP_ID, TXN_AUTO_RESET, TXN_VERSION};
use inlet_session::{NamedTable, Session};
use inlet_table::{Commit, Table};

use crate::{Command, Execution, Input};

/// The writer options, with the session's settings filled in.
#[derive(Debug, Clone, Default)]
pub(crate) struct WriteOptions {
    pub user_metadata: Option<String>,
    pub merges_schema: bool,
    pub overwrites_schema: bool,
    pub replace_where: Option<String>,
    pub overwrites_dynamically: bool,
    /// The application's id and version. A write whose version is not new does nothing.
    pub idempotence: Option<(String, i64)>,
}

impl WriteOptions {
    pub fn new(session: &Session, pairs: &[(String, String)]) -> Result<Self> {
        const NAMES: [&str; 7] = [
            "userMetadata",
            "mergeSchema",
            "overwriteSchema",
            "replaceWhere",
            "partitionOverwriteMode",
            "txnAppId",
            "txnVersion",
        ];
        if let Some((key, _)) = pairs.iter().find(|(key, _)| !NAMES.iter().any(|name| name.eq_ignore_ascii_case(key))) {
            return Err(Error::request(
                "UNKNOWN_OPTION",
                format!("There is no writer option `{key}`.{}", suggestion(key, NAMES)),
            ));
        }
        let given =
            |name: &str| pairs.iter().rfind(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str());
        let invalid = |message: String| Error::request("INVALID_OPTION_VALUE", message);
        let is_second = |name: &str, setting: &str, [first, second]: [&str; 2]| match given(name)
            .or(session.settings.get(setting))
        {
            Some(value) if value.eq_ignore_ascii_case(second) => Ok(true),
            Some(value) if !value.eq_ignore_ascii_case(first) => {
                Err(invalid(format!("The option `{name}` must be {first} or {second}.")))
            }
            _ => Ok(false),
        };
        let idempotence = match [("txnAppId", TXN_APP_ID), ("txnVersion", TXN_VERSION)]
            .map(|(name, setting)| given(name).or(session.settings.get(setting)))
        {
            [None, None] => None,
            [Some(app), _] if app.starts_with("inlet.") => {
                return Err(invalid("A `txnAppId` cannot start with `inlet.`.".to_owned()));
            }
            [Some(app), Some(version)] if let Ok(version) = version.parse() => Some((app.to_owned(), version)),
            _ => {
                return Err(invalid(
                    "`txnAppId` and a whole number as `txnVersion` must be given together.".to_owned(),
                ));
            }
        };
        Ok(Self {
            user_metadata: given("userMetadata").map(str::to_owned),
            merges_schema: is_second("mergeSchema", AUTO_MERGE, ["false", "true"])?,
            overwrites_schema: is_second("overwriteSchema", "", ["false", "true"])?,
            replace_where: given("replaceWhere").map(str::to_owned),
            overwrites_dynamically: is_second("partitionOverwriteMode", OVERWRITE_MODE, ["static", "dynamic"])?,
            idempotence,
        })
    }

    /// Whether the table already has this write.
    pub async fn is_repeat(&self, table: &dyn Table) -> Result<bool> {
        let Some((app, version)) = &self.idempotence else { return Ok(false) };
        Ok(table.pointer(app).await?.is_some_and(|committed| committed >= *version))
    }

    pub fn commit(&self, session: &Session, format: &str, operation: &'static str) -> Commit {
        let user_metadata = self.user_metadata.clone().or_else(|| session.settings.user_metadata(format));
        Commit { pointers: self.idempotence.clone().into_iter().collect(), ..Commit::new(operation, user_metadata) }
    }

    /// Once a write is in its table, the session's `txnVersion` may be used up.
    pub fn acknowledge(&self, session: &Session) -> Result<()> {
        if self.idempotence.is_none() || !session.settings.is(TXN_AUTO_RESET, "true") {
            return Ok(());
        }
        session.update(|settings| {
            settings.reset(Some(TXN_VERSION));
            Ok(())
        })
    }
}

/// A write that the table already has. Each of its counts is zero.
pub(crate) struct RepeatedWrite {
    pub target: NamedTable,
    pub options: WriteOptions,
    pub schema: SchemaRef,
}

impl Command for RepeatedWrite {
    fn details(&self) -> String {
        format!("target={}", self.target)
    }

    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn execute<'f>(&'f self, session: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            let message = "Nothing is written, as the table already has this `txnVersion` or a later one.";
            session.observer.notice(Notice::new("WRITE_ALREADY_COMMITTED", message));
            self.options.acknowledge(session)?;
            rows::batch(&self.schema, vec![vec![0; self.schema.fields().len()].into()]).map(Some)
        })
    }
}
