//! Turns statements into DataFusion plans.
//!
//! One binder decides what every name means, and builds the plan as it goes. Planning reads catalogs, listings and
//! logs, but changes nothing: whatever a statement does is an extension node at the root of its plan, and happens when
//! that is executed.

mod bind;
mod catalogs;
mod dataset;
mod effect;
pub mod flows;
mod information_schema;
mod lower;
mod open;
mod row_order;
mod rows;
mod run;
mod session;
mod settings;
mod statements;

pub use catalogs::Catalogs;
pub use dataset::{Dataset, SaveMode, SaveRequest, SaveTarget};
pub use effect::{EffectPlanner, WrappingPlanner};
pub use run::{Parameters, plan, run, set, start_with, table_names};
pub use session::Services;
pub use settings::session_zone;
