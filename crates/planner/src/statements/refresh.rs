//! `CREATE STREAMING TABLE`, `CREATE MATERIALIZED VIEW` and `REFRESH`, outside a pipeline.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use inlet_error::{Error, Notice, Result};
use inlet_sql::{CreateDataset, IfExists, Name, Statement, parse_statement};

use super::Place;
use crate::effect::Effect;
use crate::flows::{Mark, Mode, Outcome, Target};
use crate::session::{Home, Session};
use crate::settings::{Settings, TIME_ZONE};

pub(super) async fn create(session: &Session, create: &CreateDataset) -> Result<LogicalPlan> {
    if create.is_private || create.flow.is_none() {
        return Err(Error::unsupported("A private table, or a streaming table without a query, outside a pipeline"));
    }
    let place = Place::find(session, &create.table.name, None, None).await?;
    match create.table.if_exists {
        IfExists::Keep if place.is_taken() => Effect::command(format!("CREATE {place}"), async { Ok(()) }),
        IfExists::Fail if place.is_taken() => Err(Error::request(
            "TABLE_OR_VIEW_ALREADY_EXISTS",
            format!("The table {place} already exists. CREATE OR REFRESH updates it."),
        )),
        _ => refresh(&in_stored_zone(session, &place, create).await?, create, false),
    }
}

/// A statement that is run again keeps its time zone, unless the session has set one.
async fn in_stored_zone(session: &Session, place: &Place, create: &CreateDataset) -> Result<Session> {
    let mut settings = Settings::clone(&session.settings);
    if place.is_taken()
        && settings.get(TIME_ZONE).is_none()
        && let Some(table) = place.existing(session).await?
        && let Some(Mark { statement: Some((sql, ..)), time_zone: Some(zone), .. }) = Mark::of(table.definition())
        && sql == create.sql
    {
        settings.set_zone(&zone)?;
    }
    Ok(Session { settings: Arc::new(settings), ..session.clone() })
}

pub(super) async fn again(session: &Session, name: &Name, is_full: bool) -> Result<LogicalPlan> {
    let target = session.table(name).await?;
    let mut settings = Settings::clone(&session.settings);
    let sql = match Mark::of(target.table.definition()) {
        Some(Mark { statement: Some((sql, catalog, schema)), time_zone, folder, .. }) => {
            settings.home = Home { catalog, schema };
            settings.folder = folder.unwrap_or_default();
            time_zone.iter().try_for_each(|zone| settings.set_zone(zone))?;
            sql
        }
        Some(Mark { pipeline, .. }) => {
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
        None => return Effect::command(format!("REFRESH {target}"), async { Ok(()) }),
    };
    let session = Session { settings: Arc::new(settings), ..session.clone() };
    let Statement::CreateDataset(mut create) = parse_statement(&sql)? else {
        return Err(Error::data(
            "DELTA_INVALID_PROPERTY",
            format!("The definition that {target} keeps is damaged. CREATE OR REFRESH it."),
        ));
    };
    // It may have been renamed.
    create.table.name = target.entry.map_or(name.clone(), |(name, _)| Name(name.parts().map(str::to_owned).into()));
    create.table.location = None;
    refresh(&session, &create, is_full)
}

fn refresh(session: &Session, create: &CreateDataset, is_full: bool) -> Result<LogicalPlan> {
    // It must mean the same in a later session.
    let mut settings = Settings::clone(&session.settings);
    (settings.views, settings.variables) = Default::default();
    let session = Session { settings: Arc::new(settings), ..session.clone() };
    let mut target = Target::of_statement(&session, create)?;
    Effect::command(format!("REFRESH {}", create.table.name), async move {
        let mut total = Outcome::default();
        while {
            total.add(target.step(if is_full { Mode::Full } else { Mode::Batch }).await?);
            total.has_more
        } {}
        for (name, _, failed) in total.expectations.iter().filter(|(.., failed)| *failed > 0) {
            session.observer.notice(Notice::new(
                "EXPECTATION_FAILED",
                format!("Rows that failed the expectation {name}: {failed}."),
            ));
        }
        Ok(())
    })
}
