//! What happens to a dataset during an update, and how the event log words it.

use inlet_error::Error;
use inlet_streams::Outcome;
use serde_json::{Value, json};

/// Where a dataset stands.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum State {
    /// It is being refreshed.
    Running,
    /// It has been.
    Completed,
    /// Its inputs had nothing new.
    UpToDate,
    /// One that it reads failed, or the update was stopped first.
    Skipped,
    /// Its refresh failed. Batches that it committed before stay.
    Failed(Error),
}

/// A dataset's new state, or its counts after a batch.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Event {
    /// The dataset.
    pub dataset: String,
    /// Its state.
    pub state: State,
    /// What this update has done to it so far.
    pub outcome: Outcome,
}

impl std::fmt::Display for Event {
    /// All but the dataset's name.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.state {
            State::Running => write!(f, "running, {} rows", self.outcome.rows)?,
            State::Completed => write!(f, "completed, {} rows", self.outcome.rows)?,
            State::UpToDate => f.write_str("up to date")?,
            State::Skipped => f.write_str("skipped")?,
            State::Failed(error) => write!(f, "failed: {error}")?,
        }
        if let Some(refresh) = &self.outcome.view_refresh {
            write!(f, ", {refresh}")?;
        }
        if self.outcome.late_rows > 0 {
            write!(f, ", {} dropped as late", self.outcome.late_rows)?;
        }
        self.outcome
            .expectations
            .iter()
            .filter(|(.., failed)| *failed > 0)
            .try_for_each(|(name, _, failed)| write!(f, ", {failed} failed {name}"))
    }
}

impl Event {
    /// A row of `event_log`, but for its sequence.
    pub(crate) fn record(&self, pipeline: &str, update: &str) -> Value {
        let (status, level, error) = match &self.state {
            State::Running => ("RUNNING", "INFO", None),
            State::Completed | State::UpToDate => ("COMPLETED", "INFO", None),
            State::Skipped => ("SKIPPED", "WARN", None),
            State::Failed(error) => {
                ("FAILED", "ERROR", Some(json!({ "class": error.class(), "message": error.message() })))
            }
        };
        let expectation = |(name, passed, failed): &(String, u64, u64)| json!({ "name": name, "dataset": self.dataset, "passed_records": passed, "failed_records": failed });
        let quality = json!({ "dropped_records": self.outcome.dropped, "expectations": self.outcome.expectations.iter().map(expectation).collect::<Value>() });
        json!({
            "id": uuid::Uuid::new_v4().to_string(),
            "origin": { "pipeline_name": pipeline, "update_id": update, "flow_name": self.dataset },
            "timestamp": chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Micros, true),
            "message": format!("{}: {self}", self.dataset),
            "level": level,
            "maturity_level": "STABLE",
            "error": error,
            "details": json!({ "flow_progress": { "status": status, "metrics": { "num_output_rows": self.outcome.rows, "num_late_rows": self.outcome.late_rows }, "data_quality": quality } }).to_string(),
            "event_type": "flow_progress",
        })
    }
}
