//! The DataFusion state that inlet's own plans run in.

use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use inlet_files::Observer;
use inlet_functions::{GuardFallibleFilters, logical_rules, physical_rules};

/// Marks the config of such a state.
struct OperationObserver(Arc<dyn Observer>);

/// The host's state, with guards around the optimizer rules that could change a result.
pub(crate) fn guarded_state(mut host: SessionState, observer: Arc<dyn Observer>) -> SessionState {
    let logical = logical_rules(host.optimizers().to_vec());
    let physical = physical_rules(host.physical_optimizers().to_vec());
    let session_id = host.session_id().to_owned();
    let config = host.config_mut();
    config.set_extension(Arc::new(OperationObserver(observer)));
    // The check fails a query wherever the logical plan knows that a value is never NULL and the physical one does not.
    config.options_mut().execution.skip_physical_aggregate_schema_check = true;
    SessionStateBuilder::new_from_existing(host)
        .with_session_id(session_id)
        .with_optimizer_rules(logical)
        .with_optimizer_rule(Arc::new(GuardFallibleFilters))
        .with_physical_optimizer_rules(physical)
        .build()
}

/// The observer of the operation that a config belongs to. A host's own config has none.
pub fn observer_of(config: &SessionConfig) -> Option<Arc<dyn Observer>> {
    config.get_extension::<OperationObserver>().map(|observer| Arc::clone(&observer.0))
}
