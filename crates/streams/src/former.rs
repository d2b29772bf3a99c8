//! The flows that have fed a table, and are no longer declared. One may only have been renamed.

use inlet_error::{Error, Result};
use inlet_ingest::{Chain, Ledger};
use inlet_table::Table;

use crate::flow::{BoundFlow, Progress};
use crate::{RefreshMode, Target};

impl Target {
    /// Refuses a step that would double their rows, or lose some for good.
    pub(super) async fn check_former_flows(
        &self,
        table: &dyn Table,
        parts: &[BoundFlow],
        mode: RefreshMode,
    ) -> Result<()> {
        let is_new = |part: &&BoundFlow| {
            part.batch.progress.as_ref().is_some_and(|progress| progress.ledger().state().is_none())
        };
        if self.info.is_none() || !parts.iter().any(|part| is_new(&part)) {
            return Ok(());
        }
        for chain in Chain::all(table).await? {
            let Some(name) = chain.stream_name().filter(|_| self.flows.iter().all(|flow| flow.chain != chain)) else {
                continue;
            };
            let former = Ledger::open(table, chain.clone()).await?;
            let Some(state) = former.state() else { continue };
            if mode == RefreshMode::Full && state["cleans"] == true {
                let message = format!(
                    "A full refresh would lose the rows of the former flow `{name}`, whose files `cleanSource` removes. \
                     Declare that flow again, or drop the table."
                );
                return Err(Error::request("FULL_REFRESH_REFUSED", message));
            }
            for part in parts.iter().filter(is_new).filter(|_| mode != RefreshMode::Full) {
                let repeats = match &part.batch.progress {
                    Some(Progress::Files(_)) => {
                        let files = part.batch.table.files().await?;
                        let later = part.batch.rest.iter().flat_map(|rest| rest.objects());
                        let mut all = files.iter().map(|file| &file.object).chain(later);
                        all.any(|file| former.entry(&file.identity().uri()).is_some())
                    }
                    _ => state["table"].is_string() && state["table"] == part.batch.state["table"],
                };
                if repeats {
                    let message = format!(
                        "A new flow would read again what the former flow `{name}` has put in the table. Give it that name, \
                         or make a full refresh."
                    );
                    return Err(Error::request("FLOW_CHANGED", message));
                }
            }
        }
        Ok(())
    }
}
