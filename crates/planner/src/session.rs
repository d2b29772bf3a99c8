//! What planning one statement can see.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use datafusion::dataframe::DataFrame;
use datafusion::execution::context::{SessionContext, SessionState};
use datafusion::logical_expr::LogicalPlan;
use inlet_catalog::{Namespace, TableName};
use inlet_error::{Error, Result};
use inlet_files::{Environment, Observer};
use inlet_functions::Rules;
use inlet_sql::{Name, ObjectKind};
use inlet_storage::{Mount, Stores};
use inlet_table::{Commit, Table, TableFormat};

use crate::Catalogs;

use crate::bind::{Request, Source};
use crate::settings::Settings;

/// What inlet brings to a session. It lives in the session's config.
pub struct Services {
    /// The catalogs.
    pub catalogs: Catalogs,
    /// The table formats.
    pub formats: Vec<Arc<dyn TableFormat>>,
    /// The open stores.
    pub stores: Stores,
    /// Local folders that stand in for other paths.
    pub mounts: Vec<Mount>,
    /// Who hears of notices and progress.
    pub observer: Arc<dyn Observer>,
}

/// The catalog and schema in which short names are looked up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Home {
    pub catalog: String,
    pub schema: String,
}

/// A session as it stood when a statement began.
#[derive(Clone)]
pub(crate) struct Session {
    pub context: SessionContext,
    pub state: Arc<SessionState>,
    pub services: Arc<Services>,
    pub settings: Arc<Settings>,
    pub rules: Rules,
    /// Where the statement starts in its script.
    pub origin: (u64, u64),
    /// What the statement has looked up, so that it sees one version of each table.
    pub sources: Arc<Mutex<Vec<Lookup>>>,
    pub observer: Arc<dyn Observer>,
    /// In a pipeline, what some names mean there: those of one part, and full ones.
    pub stand_ins: Option<Arc<Mutex<StandIns>>>,
}

type StandIns = HashMap<Vec<String>, StandIn>;

#[derive(Clone)]
pub(crate) enum StandIn {
    Source(Source),
    /// A table that is in no catalog.
    Path(Name),
}

type Lookup = (Request, Result<Source>);

impl Session {
    pub fn new(context: &SessionContext) -> Result<Self> {
        let state = context.state();
        let not_installed = || {
            Error::request(
                "INLET_NOT_INSTALLED",
                "inlet is not installed on this session. Call `with_inlet` on its SessionStateBuilder.",
            )
        };
        let services = state.config().get_extension::<Services>().ok_or_else(not_installed)?;
        let settings = state.config().get_extension::<Settings>().unwrap_or_default();
        let rules = Rules { zone: settings.zone(), now: chrono::Utc::now().timestamp_micros() };
        Ok(Self {
            context: context.clone(),
            state: Arc::new(state),
            observer: Arc::clone(&services.observer),
            stand_ins: None,
            services,
            settings,
            rules,
            origin: (1, 1),
            sources: Arc::default(),
        })
    }

    /// The same settings, for a statement that begins now.
    pub fn renewed(&self) -> Self {
        let rules = Rules { zone: self.settings.zone(), now: chrono::Utc::now().timestamp_micros() };
        Self { rules, sources: Arc::default(), ..self.clone() }
    }

    /// Changes the session's settings, for later statements.
    pub fn update(&self, change: impl FnOnce(&mut Settings) -> Result<()>) -> Result<()> {
        let state = self.context.state_ref();
        let mut state = state.write();
        let mut settings = state.config().get_extension::<Settings>().as_deref().cloned().unwrap_or_default();
        change(&mut settings)?;
        state.config_mut().set_extension(Arc::new(settings));
        Ok(())
    }

    /// A bound plan, ready to run.
    pub fn frame(&self, plan: LogicalPlan) -> Result<DataFrame> {
        Ok(DataFrame::new(self.state.as_ref().clone(), crate::lower::lower(plan, &self.state)?))
    }

    /// A commit that has the user's mark for the table's format.
    pub fn commit(&self, table: &dyn Table, operation: &'static str) -> Commit {
        Commit::new(operation, self.settings.user_metadata(table.format()))
    }

    pub fn environment(&self) -> Environment {
        self.settings.environment(Arc::clone(&self.observer))
    }

    pub fn table_name(&self, name: &Name) -> Result<TableName> {
        self.table_name_in(&self.settings.home, name)
    }

    /// The full name that a name means where short ones are looked up in `home`.
    pub fn table_name_in(&self, home: &Home, name: &Name) -> Result<TableName> {
        let (catalog, schema, table) = match &name.0[..] {
            [table] => (home.catalog.clone(), &home.schema, table),
            [schema, table] => (home.catalog.clone(), schema, table),
            [catalog, schema, table] => (catalog.to_lowercase(), schema, table),
            _ => return Err(too_many_parts(name)),
        };
        Ok(TableName { schema: self.spelling(&catalog, schema), table: self.spelling(&catalog, table), catalog })
    }

    pub fn namespace(&self, kind: ObjectKind, name: &Name) -> Result<Namespace> {
        let (catalog, schema) = match (kind, &name.0[..]) {
            (ObjectKind::Catalog, [catalog]) => return Ok(Namespace::Catalog(catalog.to_lowercase())),
            (ObjectKind::Schema, [schema]) => (self.settings.home.catalog.clone(), schema),
            (ObjectKind::Schema, [catalog, schema]) => (catalog.to_lowercase(), schema),
            _ => return Err(too_many_parts(name)),
        };
        let schema = self.spelling(&catalog, schema);
        Ok(Namespace::Schema(catalog, schema))
    }

    /// The name of a schema or table, in the letter case in which its catalog takes names.
    fn spelling(&self, catalog: &str, name: &str) -> String {
        let lower = name.to_lowercase();
        if lower != name && self.catalog(catalog).is_ok_and(|catalog| catalog.keeps_case()) {
            name.to_owned()
        } else {
            lower
        }
    }
}

impl Home {
    pub fn namespace(&self) -> Namespace {
        Namespace::Schema(self.catalog.clone(), self.schema.clone())
    }
}

fn too_many_parts(name: &Name) -> Error {
    Error::request("IDENTIFIER_TOO_MANY_NAME_PARTS", format!("The name {name} has too many parts."))
}
