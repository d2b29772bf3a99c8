//! Spark's functions and expression rules.
//!
//! An expression is built from the leaves up, as a [`Typed`]. Every operator and function is an entry in one registry,
//! which coerces its arguments by Spark's ANSI rules and returns a DataFusion expression with Spark's meaning. So
//! DataFusion's own coercion finds nothing to do, and none of its functions is reachable under a name that means
//! something else in Spark.

mod call;
mod cast;
mod coerce;
mod decimal;
mod guard;
mod inspect;
mod interval;
mod kernel;
mod library;
mod literal;
mod memo;
mod numbers;
mod optimizer;
mod output;
mod recipe;
mod row;
mod typed;
mod types;
mod value;

pub use call::{Aggregation, Function, FunctionKind, Lambdas, Window, depends_on_row_order, is_random_draw};
pub use cast::CastMode;
pub use guard::{GuardFallibleFilters, can_fail_for_a_row, depends_only_on_row, implied_by, junction, lazy_case};
pub use inspect::inspect;
pub use library::{WindowAggregate, function, function_names, own_aggregates, takes_every_row};
pub use literal::{interval_literal, number_literal};
pub use optimizer::{Hidden, OpaqueExec, key_operator, logical_rules, physical_rules};
pub use recipe::Recipe;
pub use typed::{EvalContext, Typed, has_more_nodes, timestamp_literals};
pub use types::{bounded_type, data_type, declared_fields};
