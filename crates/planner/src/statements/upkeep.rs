//! `TRUNCATE`, `RESTORE`, `OPTIMIZE` and `VACUUM`.

mod optimize;
mod restore;
mod vacuum;

use datafusion::logical_expr::LogicalPlan;
use inlet_error::Result;
use inlet_files::SourceFile;
use inlet_sql::{Name, Upkeep};
use inlet_storage::Access;
use inlet_table::{Change, Commit, Removal, Table, Written};

use super::write;
use crate::effect::Effect;
use crate::open::Intent;
use crate::session::Session;

pub(super) async fn plan(session: &Session, name: &Name, upkeep: &Upkeep) -> Result<LogicalPlan> {
    let writable = || session.open_table(name, Access::default(), Intent::Write);
    match upkeep {
        Upkeep::Truncate => {
            let target = session.target(name, Access::default()).await?;
            let session = session.clone();
            let transaction = target.table.begin(&Change::Write { widen: Vec::new(), removes: true }).await?;
            let commit = Commit { removal: Removal::Everything, ..session.commit(target.table.as_ref(), "TRUNCATE") };
            Effect::command(format!("TRUNCATE {target}"), async move {
                write::commit(&session, transaction, &Written::default(), &commit).await
            })
        }
        Upkeep::Restore(version) => {
            restore::plan(session, session.target(name, Access::default()).await?, version).await
        }
        Upkeep::Optimize { is_full, condition, z_order } => {
            optimize::plan(session, writable().await?, *is_full, condition.as_deref(), z_order).await
        }
        Upkeep::Vacuum { hours, is_dry_run } => vacuum::plan(session, writable().await?, *hours, *is_dry_run).await,
    }
}

async fn data_files(session: &Session, table: &dyn Table) -> Result<Vec<SourceFile>> {
    if table.definition().columns.is_empty() {
        Ok(Vec::new())
    } else {
        table.provider(session.environment())?.files().await
    }
}
