//! Installs inlet on a session.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use inlet_catalog::EmbeddedCatalog;
use inlet_error::Result;
use inlet_files::{LogObserver, Observer, PruneHiddenFields};
use inlet_functions::{GuardFallibleFilters, logical_rules, physical_rules};
use inlet_planner::{Catalogs, Services, WrappingPlanner};
use inlet_storage::{Location, Mount, Stores, TagSource};

/// What to install.
#[derive(Debug, Clone)]
pub struct Inlet {
    warehouse: PathBuf,
    observer: Arc<dyn Observer>,
    mounts: Vec<Mount>,
    tags: Option<Arc<dyn TagSource>>,
    #[cfg(feature = "cluster")]
    cluster: Option<inlet_cluster::Cluster>,
}

impl Inlet {
    /// With its catalog and managed tables in the folder `warehouse`, which the first write creates.
    pub fn new(warehouse: impl Into<PathBuf>) -> Self {
        Self {
            warehouse: warehouse.into(),
            observer: Arc::new(LogObserver),
            mounts: Vec::new(),
            tags: None,
            #[cfg(feature = "cluster")]
            cluster: None,
        }
    }

    /// Sends notices and progress to `observer`. Otherwise notices go to the `log` crate, as warnings.
    #[must_use]
    pub fn with_observer(self, observer: Arc<dyn Observer>) -> Self {
        Self { observer, ..self }
    }

    /// Serves the paths at and below `prefix`, such as `s3://landing` or `/Volumes/main`, from a local folder.
    pub fn with_mount(mut self, prefix: &str, folder: impl AsRef<Path>) -> Result<Self> {
        self.mounts.push(Mount { prefix: Location::parse(prefix)?, folder: Location::local(folder.as_ref())? });
        Ok(self)
    }

    /// Takes `_object_metadata.tags` from `source` for local files and for the stores that the host has registered.
    #[must_use]
    pub fn with_tag_source(self, source: Arc<dyn TagSource>) -> Self {
        Self { tags: Some(source), ..self }
    }

    /// Has these workers read and write the files.
    #[cfg(feature = "cluster")]
    #[must_use]
    pub fn with_cluster(self, cluster: inlet_cluster::Cluster) -> Self {
        Self { cluster: Some(cluster), ..self }
    }
}

/// The warehouse is `$INLET_WAREHOUSE`, or else `./inlet-warehouse`.
impl Default for Inlet {
    fn default() -> Self {
        Self::new(
            std::env::var_os("INLET_WAREHOUSE").filter(|folder| !folder.is_empty()).unwrap_or("inlet-warehouse".into()),
        )
    }
}

/// Adds [`Self::with_inlet`] to DataFusion's builder.
pub trait SessionStateBuilderExt {
    /// Installs inlet. It adds to the config, and wraps the query planner and some optimizer rules, so call it after
    /// setting those.
    #[must_use]
    fn with_inlet(self, inlet: Inlet) -> Self;
}

impl SessionStateBuilderExt for SessionStateBuilder {
    fn with_inlet(mut self, inlet: Inlet) -> Self {
        #[cfg(feature = "cluster")]
        if let Some(cluster) = inlet.cluster {
            self = cluster.install(self);
        }
        let Inlet { warehouse, observer, mounts, tags, .. } = inlet;
        let listener = Arc::clone(&observer);
        let services = Services {
            catalogs: Catalogs::new(
                Arc::new(EmbeddedCatalog::new(&warehouse, move |notice| listener.notice(notice))),
                vec![
                    #[cfg(feature = "iceberg")]
                    inlet_catalog::IcebergRestCatalog::connect,
                    #[cfg(feature = "unity")]
                    inlet_unity::connect,
                ],
            ),
            formats: formats(),
            stores: Stores::new(tags),
            mounts,
            observer,
        };
        let config = self.config().get_or_insert_default();
        config.set_extension(Arc::new(services));
        // The check fails a query wherever the logical plan knows that a value is never NULL and the physical one does
        // not.
        config.options_mut().execution.skip_physical_aggregate_schema_check = true;
        let logical = &mut self.optimizer().get_or_insert_default().rules;
        *logical = logical_rules(std::mem::take(logical));
        let physical = &mut self.physical_optimizers().get_or_insert_default().rules;
        *physical = physical_rules(std::mem::take(physical));
        let planner = WrappingPlanner(self.query_planner().take());
        self.with_query_planner(Arc::new(planner))
            .with_optimizer_rule(Arc::new(GuardFallibleFilters))
            .with_optimizer_rule(Arc::new(PruneHiddenFields))
    }
}

pub(crate) fn formats() -> Vec<Arc<dyn inlet_table::TableFormat>> {
    vec![
        #[cfg(feature = "delta")]
        Arc::new(inlet_delta::Delta),
        #[cfg(feature = "iceberg")]
        Arc::new(inlet_iceberg::Iceberg),
    ]
}
