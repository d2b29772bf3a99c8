//! Declarative pipelines: SQL files declare datasets, and an update refreshes them in the order of their references.
//!
//! Each file is parsed in a scope of its own, which holds its `SET` and `USE`. A dataset's queries are unresolved plans,
//! so the names that they read give the graph before anything is bound. Temporary and private datasets are an overlay
//! on the catalogs that only the pipeline's own queries see. An update then runs the steps of each dataset's flows once
//! its inputs are fresh, several datasets at a time.

mod declare;
mod draw;
mod event;
mod graph;
mod init;
mod scope;
mod spec;
mod update;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::execution::context::SessionContext;
use inlet_error::{Error, Result};
use inlet_plan::{Name, ObjectKind, Pairs, Substitution};
use inlet_session::{OperationOptions, Session};
use inlet_storage::Location;

pub use self::declare::Library;
pub use self::event::{Event, State};
use self::graph::{Node, Work};
pub use self::init::init;
use self::scope::Scope;
use self::spec::{Spec, has_ending, unreadable};
pub use self::update::{Control, Refresh};

/// A spec and its files.
pub struct Project {
    /// All but what its programs declare.
    pub definition: Definition,
    /// The folder of the spec.
    pub root: PathBuf,
    /// Its Python files and notebooks.
    pub programs: Vec<PathBuf>,
}

impl Project {
    /// The parameter that holds its root.
    pub const ROOT: &str = "pipeline.root";

    /// That of a `spec`, or else of the one in the current folder or a parent.
    pub fn read(spec: Option<&Path>) -> Result<Self> {
        let spec = Spec::read(spec)?;
        let (scripts, programs): (Vec<_>, _) = spec.files()?.into_iter().partition(|file| has_ending(file, "sql"));
        let read = |file: &PathBuf| {
            let text = std::fs::read_to_string(file).map_err(|error| unreadable("PATH_NOT_FOUND", file, error))?;
            Ok(Library::Sql { file: file.display().to_string(), text })
        };
        let definition = Definition {
            libraries: scripts.iter().map(read).collect::<Result<_>>()?,
            storage: spec.storage()?,
            name: spec.name,
            catalog: spec.catalog,
            schema: spec.database.or(spec.schema),
            configuration: spec.configuration.into_iter().collect(),
        };
        Ok(Self { definition, root: spec.root, programs })
    }
}

/// All that a spec and its files say.
pub struct Definition {
    /// What marks the pipeline's tables as its own.
    pub name: String,
    /// The folder of its event log and private tables.
    pub storage: Location,
    /// The catalog of its short names, if not the session's.
    pub catalog: Option<String>,
    /// Their schema, likewise.
    pub schema: Option<String>,
    /// Its settings.
    pub configuration: Pairs,
    /// Its datasets and flows.
    pub libraries: Vec<Library>,
}

/// A pipeline whose graph is sound.
pub struct Pipeline {
    name: String,
    /// That of the spec.
    scope: Scope,
    /// Each comes after those that it reads.
    nodes: Vec<Node>,
}

impl Pipeline {
    /// Reads the `spec`, or else the one in the current folder or a parent, and its SQL files. It writes nothing, and
    /// fails for a cycle, a name that is declared twice or is another's table, and a read of what does not exist.
    pub async fn load(host: &SessionContext, spec: Option<&Path>, mut options: OperationOptions) -> Result<Self> {
        let Project { definition, root, programs } = Project::read(spec)?;
        if let Some(program) = programs.first() {
            return Err(Error::unsupported(format!("{}, but for `inlet pipeline`,", program.display())));
        }
        options.parameters.insert(Project::ROOT.to_owned(), root.display().to_string());
        Self::new(host, definition, options).await
    }

    /// Likewise, for one that a program has put together.
    pub async fn new(host: &SessionContext, definition: Definition, options: OperationOptions) -> Result<Self> {
        let Definition { name, storage, catalog, schema, configuration, libraries } = definition;
        let mut scope = Scope::new(Session::new(host, Arc::new(options))?, &name, storage);
        configuration.iter().try_for_each(|(key, value)| scope.set(key, Substitution::text(value)))?;
        for (kind, name) in [(ObjectKind::Catalog, catalog), (ObjectKind::Schema, schema)] {
            name.into_iter().try_for_each(|name| scope.enter(kind, &Name(vec![name])))?;
        }
        let nodes = graph::ordered(declare::nodes(&scope, libraries)?).await?;
        Ok(Self { name, scope, nodes })
    }

    /// The names of its tables, stored views and sinks, in an order in which they can be refreshed.
    pub fn datasets(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().filter(|node| !matches!(node.work, Work::Nothing)).map(|node| node.label.as_str())
    }

    /// Checks every query against the columns that it would find, and writes nothing. It gives the graph as text, or
    /// for [Mermaid](https://mermaid.js.org).
    pub async fn dry_run(mut self, as_mermaid: bool) -> Result<String> {
        for node in &mut self.nodes {
            if let Work::Table(target) = &mut node.work {
                node.scope.rehearse(target, &node.name).await.map_err(|error| node.place.locate(error))?;
            }
        }
        Ok(if as_mermaid { draw::mermaid(&self.nodes) } else { draw::text(&self.nodes) })
    }
}
