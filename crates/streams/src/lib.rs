//! Tables that flows keep fresh: streaming tables, materialized views and sinks.
//!
//! A flow is an unresolved query that reads one stream, and a [`Target`] is a table with the flows that feed it. Each
//! [step](Target::step) asks every flow's source for a micro-batch of what is new, binds the query to just that, and
//! makes one commit through the driver that statements use. The commit holds the rows and a pointer to each flow's
//! ledger, so progress is never ahead of the rows, or behind them. A step that loses a race is planned again.
//!
//! A materialized view is a target whose one flow reads no stream. It is computed whole whenever its inputs change.

mod builder;
mod cdc;
mod clean;
mod definition;
mod expectations;
mod files;
mod flow;
mod former;
mod incremental;
mod options;
mod outcome;
mod quiet;
mod refresh;
mod schema;
mod state;
mod step;
mod store;
mod tables;
mod target;

pub use builder::{bind_unstarted, stream_of_path, stream_of_table};
pub use outcome::Outcome;
pub use refresh::{plan_create, plan_refresh};
pub use target::{RefreshMode, Target};
