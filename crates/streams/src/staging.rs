//! The table through which a stream hands its batches to a function.
//!
//! A step commits a batch to it like to any other. Its rows stay there until the function has returned, so after a failure
//! the function gets the same rows, under the same number.

use inlet_commands::{OnConflict, TableWrite};
use inlet_error::Result;
use inlet_plan::{Expr, Relation, TableRead, TimeTravel};
use inlet_table::{Change, Removal, Removes};

use crate::Target;

/// The pointer that says how many batches are done.
const BATCHES: &str = "inlet.batches";

/// A batch that a function is yet to finish.
pub struct StagedBatch {
    /// How many came before it, since its checkpoint was made.
    pub number: u64,
    /// Its rows. They can be read until it is [finished](Target::finish_batch).
    pub rows: Relation,
}

impl Target {
    /// The batch that its table holds, if that is a staging table and holds one.
    pub async fn staged_batch(&self) -> Result<Option<StagedBatch>> {
        let session = self.session.renewed();
        let (_, Some(table)) = self.open(&session).await? else { return Ok(None) };
        if table.provider(session.environment())?.files().await?.is_empty() {
            return Ok(None);
        }
        let as_of = Some(TimeTravel::Version(Expr::number(format!("{}L", table.version()))));
        let rows = Relation::Table(Box::new(TableRead { name: self.name.clone(), as_of, ..TableRead::default() }));
        Ok(Some(StagedBatch { number: table.pointer(BATCHES).await?.unwrap_or(0).cast_unsigned(), rows }))
    }

    /// Records that a batch is done, and deletes its rows. It does nothing if another run has done so.
    pub async fn finish_batch(&self, number: u64) -> Result<()> {
        let session = self.session.renewed();
        let (_, Some(table)) = self.open(&session).await? else { return Ok(()) };
        if table.pointer(BATCHES).await?.unwrap_or(0) != number.cast_signed() {
            return Ok(());
        }
        let files = table.provider(session.environment())?.files().await?;
        let mut commit = self.commit(&session, table.format(), "DELETE");
        commit.removal = Removal::Everything;
        commit.pointers.push((BATCHES.to_owned(), number.cast_signed() + 1));
        let change = Change::Write { widen: Vec::new(), removes: Removes::Everything };
        TableWrite::begin(&session, table.as_ref(), &change, commit).await?.commit(OnConflict::PassIfBlind).await?;
        for file in files {
            table.table_location().store.delete(&file.object.location).await?;
        }
        Ok(())
    }
}
