//! Commits that a catalog decides.

use inlet_catalog::Verdict;
use inlet_error::Result;
use inlet_rest::Backoff;
use inlet_storage::Location;

use crate::{conflict, outcome_unknown};

/// Who has the name or version that a request asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    /// It is free.
    Nobody,
    /// The request has taken effect.
    Us,
    /// Another writer has it.
    Another,
    /// The catalog no longer shows it. The table may have been renamed, with our commit in it.
    OutOfSight,
}

impl Holder {
    /// For a name or version that is taken.
    pub fn us_if(is_ours: bool) -> Self {
        if is_ours { Self::Us } else { Self::Another }
    }
}

/// Sends a request about the table in `folder` until its fate is known, and says whether it took effect.
///
/// `holder` says who got what it asks for. A conflict proves nothing: a proxy may have sent the request twice, and
/// servers differ on whether a repeat is one.
pub async fn ratify<S: Future<Output = Result<Verdict>>, H: Future<Output = Result<Holder>>>(
    folder: &Location,
    send: impl Fn() -> S,
    holder: impl Fn() -> H,
) -> Result<bool> {
    let mut backoff = Backoff::new(Backoff::USUAL_PATIENCE);
    let mut may_have_landed = false;
    loop {
        let verdict = send().await;
        let is_busy = matches!(verdict, Ok(Verdict::Busy(_)));
        let is_conflict = matches!(verdict, Ok(Verdict::Conflict));
        let failure = match verdict {
            Ok(Verdict::Accepted) => return Ok(true),
            Err(error) if !may_have_landed => return Err(error),
            Ok(Verdict::Unknown(error)) | Err(error) => {
                may_have_landed = true;
                error
            }
            Ok(Verdict::Busy(error)) => error,
            Ok(Verdict::Conflict) => conflict(folder, "changed"),
        };
        match holder().await {
            Ok(Holder::Us) => return Ok(true),
            Ok(Holder::Another) => return Ok(false),
            Ok(Holder::OutOfSight) if !may_have_landed => return Ok(false),
            Ok(Holder::Nobody) if backoff.pause(is_busy).await => {}
            Err(error) if is_conflict => return Err(outcome_unknown(folder, &error)),
            outcome if may_have_landed => {
                return Err(outcome_unknown(folder, &outcome.err().unwrap_or(failure)));
            }
            outcome => return Err(outcome.err().unwrap_or(failure)),
        }
    }
}
