//! `CREATE STREAMING TABLE`, `CREATE MATERIALIZED VIEW` and `REFRESH`, outside a pipeline.

use datafusion::logical_expr::LogicalPlan;
use inlet_commands::{Command, CommandNode, Destination, Execution, Input, NoOp, announce, keys_of, remarks_of};
use inlet_error::{Error, Notice, Result};
use inlet_plan::{CreateDataset, IfExists, Name, Statement};
use inlet_session::keys::TIME_ZONE;
use inlet_session::{CurrentSchema, DatasetInfo, Session};
use inlet_sql::parse_statement;

use crate::{RefreshMode, Target};

/// Plans `CREATE STREAMING TABLE` or `CREATE MATERIALIZED VIEW`.
pub async fn plan_create(session: &Session, create: &CreateDataset) -> Result<LogicalPlan> {
    if create.is_private || create.flow.is_none() {
        return Err(Error::unsupported("A private table, or a streaming table without a query, outside a pipeline"));
    }
    let destination = Destination::find(session, &create.table.name, None, None).await?;
    match create.table.if_exists {
        IfExists::Keep if destination.is_taken() => {
            CommandNode::plan(session, NoOp { reason: format!("{destination} exists") }, None)
        }
        IfExists::Fail if destination.is_taken() => Err(Error::request(
            "TABLE_OR_VIEW_ALREADY_EXISTS",
            format!("The table {destination} already exists. CREATE OR REFRESH updates it."),
        )),
        _ => {
            announce(session, create.table.remarks.iter().map(|(remark, _)| remark));
            refresh(in_stored_zone(session, &destination, create).await?, create.clone(), RefreshMode::Batch)
        }
    }
}

/// A statement that is run again keeps its time zone, unless the session has set one.
async fn in_stored_zone(session: &Session, destination: &Destination, create: &CreateDataset) -> Result<Session> {
    let mut session = session.clone();
    if destination.is_taken()
        && session.settings.get(TIME_ZONE).is_none()
        && let Some(table) = destination.existing(&session).await?
        && let Some(DatasetInfo { statement: Some((sql, ..)), time_zone: Some(zone), .. }) =
            DatasetInfo::of(table.definition())
        && sql == create.sql
    {
        session.settings_mut().set_zone(&zone)?;
    }
    Ok(session)
}

/// Plans `REFRESH`.
pub async fn plan_refresh(session: &Session, name: &Name, is_full: bool) -> Result<LogicalPlan> {
    if !is_full && (session.settings.temporary_view(name).is_some() || session.files_table(name).await?.is_some()) {
        return CommandNode::plan(session, NoOp { reason: format!("each query lists the files of {name} anew") }, None);
    }
    let target = session.table(name).await?;
    let mut session = session.clone();
    let sql = match DatasetInfo::of(target.table.definition()) {
        Some(DatasetInfo { statement: Some((sql, catalog, schema)), time_zone, folder, .. }) => {
            let settings = session.settings_mut();
            settings.current = CurrentSchema { catalog, schema };
            settings.folder = folder.unwrap_or_default();
            time_zone.iter().try_for_each(|zone| settings.set_zone(zone))?;
            sql
        }
        Some(DatasetInfo { pipeline, .. }) => {
            return Err(Error::request(
                "TABLE_OWNED_BY_PIPELINE",
                format!("{target} belongs to the pipeline {}. Run that.", pipeline.unwrap_or_default()),
            ));
        }
        None if is_full => {
            return Err(Error::request(
                "WRONG_COMMAND_FOR_OBJECT_TYPE",
                format!("{target} is neither a streaming table nor a materialized view."),
            ));
        }
        // In Spark this forgets what is cached of a table, and here nothing is.
        None => return CommandNode::plan(&session, NoOp { reason: format!("nothing is cached of {target}") }, None),
    };
    let Statement::CreateDataset(mut create) = parse_statement(&sql)? else {
        return Err(Error::data(
            "DELTA_INVALID_PROPERTY",
            format!("The definition that {target} keeps is damaged. CREATE OR REFRESH it."),
        ));
    };
    // It may have been altered or renamed.
    create.table.keys = keys_of(target.table.definition())?;
    create.table.remarks = remarks_of(&target.table.definition().properties);
    create.table.name = target.entry.map_or(name.clone(), |(name, _)| Name(name.parts().map(str::to_owned).into()));
    create.table.location = None;
    refresh(session, *create, if is_full { RefreshMode::Full } else { RefreshMode::Batch })
}

fn refresh(mut session: Session, create: CreateDataset, mode: RefreshMode) -> Result<LogicalPlan> {
    // It must mean the same in a later session.
    session.settings_mut().views.clear();
    session.settings_mut().functions.clear();
    session.settings_mut().external_functions.clear();
    session.settings_mut().variables.clear();
    std::sync::Arc::make_mut(&mut session.options).scopes.clear();
    let command = Refresh { create, mode };
    command.target(&session)?;
    CommandNode::plan(&session, command, None)
}

/// Its query is bound for each batch, so the node has no input.
struct Refresh {
    create: CreateDataset,
    mode: RefreshMode,
}

impl Refresh {
    fn target(&self, session: &Session) -> Result<Target> {
        let CurrentSchema { catalog, schema } = session.settings.current.clone();
        let info = DatasetInfo {
            statement: Some((self.create.sql.clone(), catalog, schema)),
            time_zone: Some(session.settings.zone_name().to_owned()),
            ..DatasetInfo::new(&self.create)
        };
        Target::declare(session, &self.create, info)
    }
}

impl Command for Refresh {
    fn details(&self) -> String {
        format!("target={}, full={}", self.create.table.name, self.mode == RefreshMode::Full)
    }

    fn execute<'f>(&'f self, session: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            let mut target = self.target(session)?;
            let mut total = target.step(self.mode).await?;
            while total.has_more {
                total.add(target.step(self.mode).await?);
            }
            for (name, _, failed) in total.expectations.iter().filter(|(.., failed)| *failed > 0) {
                let message = format!("Rows that failed the expectation {name}: {failed}.");
                session.observer.notice(Notice::new("EXPECTATION_FAILED", message));
            }
            if total.late_rows > 0 {
                let message = format!("Rows that were dropped as later than the watermark: {}.", total.late_rows);
                session.observer.notice(Notice::new("LATE_ROWS_DROPPED", message));
            }
            if let Some(refresh) = total.view_refresh {
                session.observer.notice(Notice::new("VIEW_REFRESHED", format!("{} was {refresh}.", target.name)));
            }
            Ok(None)
        })
    }
}
