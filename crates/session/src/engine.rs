//! The DataFusion state that inlet's own plans run in.

use std::sync::Arc;

use datafusion::config::ExecutionOptions;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use inlet_files::Observer;
use inlet_functions::{GuardFallibleFilters, logical_rules, physical_rules};
use inlet_operators::{DistinctSemiJoinKeys, ReplaceOperators};

const GIB: usize = 1 << 30;

/// Marks the config of such a state.
struct OperationObserver(Arc<dyn Observer>);

/// The host's state, with guards around the optimizer rules that could change a result.
pub(crate) fn guarded_state(mut host: SessionState, observer: Arc<dyn Observer>) -> SessionState {
    let mut logical = logical_rules(host.optimizers().to_vec());
    let mut physical = physical_rules(host.physical_optimizers().to_vec());
    // A host that has turned DataFusion's optional rules off gets none of ours either.
    if physical.iter().any(|rule| rule.name() == "join_selection") {
        logical.push(Arc::new(DistinctSemiJoinKeys));
        physical.push(Arc::new(ReplaceOperators));
    }
    let session_id = host.session_id().to_owned();
    let has_much_memory = !matches!(host.runtime_env().memory_pool.memory_limit(), MemoryLimit::Finite(..GIB));
    let config = host.config_mut();
    if has_much_memory {
        prefer_join_arrays(&mut config.options_mut().execution);
    }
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

/// A join on whole numbers looks its keys up in an array, rather than a hash table, even if they are far apart.
fn prefer_join_arrays(options: &mut ExecutionOptions) {
    let usual = ExecutionOptions::default();
    if options.perfect_hash_join_small_build_threshold == usual.perfect_hash_join_small_build_threshold
        && options.perfect_hash_join_min_key_density == usual.perfect_hash_join_min_key_density
    {
        options.perfect_hash_join_small_build_threshold = 1 << 20;
        options.perfect_hash_join_min_key_density = 0.02;
    }
}

/// The observer of the operation that a config belongs to. A host's own config has none.
pub fn observer_of(config: &SessionConfig) -> Option<Arc<dyn Observer>> {
    config.get_extension::<OperationObserver>().map(|observer| Arc::clone(&observer.0))
}
