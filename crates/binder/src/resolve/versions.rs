//! Which versions of a table a reader asks for.

use std::sync::Arc;

use inlet_error::{Error, Result};
use inlet_plan::{Expr, Pairs, TimeTravel};
use inlet_session::{AsOf, Session};
use inlet_table::Table;

use super::take_option;
use crate::BindExt;

/// An earlier state of a table.
pub async fn table_as_of(latest: &dyn Table, as_of: AsOf) -> Result<Arc<dyn Table>> {
    let micros = match as_of {
        AsOf::Version(version) => return latest.at(Some(version)).await,
        AsOf::Reference(name) => return latest.at_reference(&name).await,
        AsOf::Instant(micros) => micros,
    };
    let timeline = latest.timeline().await?;
    match timeline.iter().find(|(time, _)| *time <= micros) {
        _ if timeline.first().is_some_and(|(last, _)| *last < micros) => Err(too_late(latest)),
        Some((_, version)) => latest.at(Some(*version)).await,
        None => Err(too_early(latest)),
    }
}

fn too_late(table: &dyn Table) -> Error {
    let message =
        format!("That time is after the last commit of {} that is on record. Give a version.", table.folder());
    Error::request("DELTA_TIMESTAMP_GREATER_THAN_COMMIT", message)
}

fn too_early(table: &dyn Table) -> Error {
    let message =
        format!("That time is before the first commit of {} that is on record. Give a version.", table.folder());
    Error::request("DELTA_TIMESTAMP_EARLIER_THAN_COMMIT_RETENTION", message)
}

/// The options for reading a table that are yet to be taken.
pub struct TableOptions<'a> {
    session: &'a Session,
    options: Pairs,
}

impl<'a> TableOptions<'a> {
    /// All that a reader has.
    pub fn new(session: &'a Session, options: &Pairs) -> Self {
        Self { session, options: options.clone() }
    }

    /// One that is false unless it is given.
    pub fn flag(&mut self, name: &str) -> Result<bool> {
        let Some(text) = take_option(&mut self.options, name) else { return Ok(false) };
        text.to_lowercase().parse().map_err(|_| invalid(format!("`{name}` must be true or false.")))
    }

    /// The version that `startingVersion` or `startingTimestamp` stands for. `latest` is the one that is yet to come.
    pub async fn first_version(&mut self, table: &dyn Table) -> Result<Option<u64>> {
        let is_latest = |(key, value): &mut (String, String)| {
            key.eq_ignore_ascii_case("startingVersion") && value.eq_ignore_ascii_case("latest")
        };
        if self.options.extract_if(.., is_latest).count() > 0 {
            return Ok(Some(table.version() + 1));
        }
        let micros = match self.state("startingVersion", "startingTimestamp")? {
            Some(AsOf::Instant(micros)) => micros,
            Some(AsOf::Version(version)) => return Ok(Some(version)),
            Some(AsOf::Reference(_)) => return Err(invalid("`startingVersion` must be a version number.".to_owned())),
            None => return Ok(None),
        };
        let history = table.history(0).await?;
        let since = history.iter().take_while(|entry| entry.timestamp >= micros).count();
        match history[..since].last() {
            Some(first) if since == history.len() && first.version > 0 && first.timestamp > micros => {
                Err(too_early(table))
            }
            Some(first) => Ok(Some(first.version)),
            None => Err(too_late(table)),
        }
    }

    /// Refuses any that is left. `purpose` is such as "reading a table".
    pub fn finish(self, purpose: &str) -> Result<()> {
        self.options
            .first()
            .map_or(Ok(()), |(key, _)| Err(Error::unsupported(format!("The option `{key}` for {purpose}"))))
    }

    /// The state that Delta's options for time travel, or Iceberg's, stand for.
    pub(super) fn as_of(&mut self) -> Result<Option<AsOf>> {
        let mut states = Vec::from_iter(self.state("versionAsOf", "timestampAsOf")?);
        states.extend(self.version("snapshot-id")?);
        states.extend(
            ["tag", "branch"].into_iter().filter_map(|name| take_option(&mut self.options, name)).map(AsOf::Reference),
        );
        if states.len() > 1 {
            return Err(invalid("Only one option may say which version to read.".to_owned()));
        }
        Ok(states.pop())
    }

    /// The first version of a change feed, and the table at its last. That is the latest, if it ends later.
    pub(super) async fn range_of_changes(&mut self, latest: Arc<dyn Table>) -> Result<(u64, Arc<dyn Table>)> {
        let first = self.first_version(latest.as_ref()).await?.ok_or_else(|| {
            Error::request(
                "DELTA_NO_START_FOR_CDC_READ",
                "A change data feed needs `startingVersion` or `startingTimestamp`.",
            )
        })?;
        let has_ended = |as_of: &AsOf, last_commit: Option<i64>| match as_of {
            AsOf::Version(version) => *version < latest.version(),
            AsOf::Instant(micros) => Some(*micros) < last_commit,
            AsOf::Reference(_) => true,
        };
        let last_commit = latest.history(latest.version()).await?.first().map(|entry| entry.timestamp);
        let last = match self.state("endingVersion", "endingTimestamp")?.filter(|as_of| has_ended(as_of, last_commit)) {
            Some(as_of) => table_as_of(latest.as_ref(), as_of).await?,
            None => Arc::clone(&latest),
        };
        if first > last.version() {
            let class = if first > latest.version() {
                "DELTA_CDC_START_VERSION_AFTER_LATEST"
            } else {
                "DELTA_INVALID_CDC_RANGE"
            };
            let message =
                format!("The changes cannot start at version {first}, as they end at version {}.", last.version());
            return Err(Error::request(class, message));
        }
        Ok((first, last))
    }

    /// What one of two options says.
    fn state(&mut self, version: &str, timestamp: &str) -> Result<Option<AsOf>> {
        match (self.version(version)?, take_option(&mut self.options, timestamp)) {
            (Some(_), Some(_)) => Err(invalid(format!("`{version}` and `{timestamp}` cannot go together."))),
            (None, Some(time)) => self.session.binder().as_of(&TimeTravel::Timestamp(Expr::string(time))).map(Some),
            (version, None) => Ok(version),
        }
    }

    fn version(&mut self, name: &str) -> Result<Option<AsOf>> {
        let as_of = |text: String| self.session.binder().as_of(&TimeTravel::Version(Expr::string(text)));
        take_option(&mut self.options, name).map(as_of).transpose()
    }
}

fn invalid(message: String) -> Error {
    Error::request("INVALID_OPTION_VALUE", message)
}
