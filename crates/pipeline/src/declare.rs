//! Reads a pipeline's definitions.

use inlet_error::{Error, Result};
use inlet_plan::{Flow, Name, ObjectKind, Relation, Statement, Step, ViewBody};
use inlet_sql::{parse_query, split};

use crate::graph::{Kind, Node, Read, SourceLine, Work};
use crate::scope::Scope;

/// A flow that is declared apart from its target, which may come later.
struct LooseFlow {
    name: String,
    target: Name,
    flow: Flow,
    scope: Scope,
    place: SourceLine,
}

#[derive(Default)]
struct Declarations {
    nodes: Vec<Node>,
    flows: Vec<LooseFlow>,
}

/// A part of a pipeline. Each starts with the pipeline's settings, and what it changes holds for the rest of that part.
pub enum Library {
    /// A script.
    Sql {
        /// What errors call it.
        file: String,
        /// Its statements.
        text: String,
    },
    /// What a program has declared in one place.
    Statements {
        /// The program's file.
        file: String,
        /// The line there.
        line: u64,
        /// The statements.
        statements: Vec<Statement>,
    },
}

pub(crate) fn nodes(scope: &Scope, libraries: Vec<Library>) -> Result<Vec<Node>> {
    let mut all = Declarations::default();
    for library in libraries {
        let mut scope = scope.clone();
        let mut add = |parse: &dyn Fn(&Scope) -> Result<Statement>, place: SourceLine| {
            parse(&scope)
                .and_then(|statement| all.add(statement, &mut scope, &place))
                .map_err(|error| place.locate(error))
        };
        match library {
            Library::Sql { file, text } => split(&text).into_iter().try_for_each(|piece| {
                add(&|scope| scope.parse(piece), SourceLine { file: file.clone(), line: piece.origin.0 })
            })?,
            Library::Statements { file, line, statements } => statements
                .iter()
                .try_for_each(|statement| add(&|_| Ok(statement.clone()), SourceLine { file: file.clone(), line }))?,
        }
    }
    for flow in &all.flows {
        attach(flow, &mut all.nodes).map_err(|error| flow.place.locate(error))?;
    }
    match all.nodes.iter().find(|node| matches!(&node.work, Work::Table(target) if !target.has_flows())) {
        Some(node) => Err(node
            .place
            .locate(Error::request("PIPELINE_DATASET_WITHOUT_FLOW", format!("No flow feeds {}.", node.label)))),
        None if all.nodes.is_empty() => {
            Err(Error::request("RUN_EMPTY_PIPELINE", "The pipeline's `libraries` declare no dataset."))
        }
        None => Ok(all.nodes),
    }
}

fn reads(query: &Relation, scope: &Scope, place: &SourceLine) -> Vec<Read> {
    query.tables_read().into_iter().map(|name| Read { name, scope: scope.clone(), place: place.clone() }).collect()
}

impl Declarations {
    fn add(&mut self, statement: Statement, scope: &mut Scope, place: &SourceLine) -> Result<()> {
        let (name, kind, reads, work) = match statement {
            Statement::Set { key, value } => return scope.set(&key, value),
            Statement::UseCatalog(name) => return scope.enter(ObjectKind::Catalog, &name),
            Statement::UseSchema(name) => return scope.enter(ObjectKind::Schema, &name),
            Statement::CreateFlow { name, target, flow } => {
                self.flows.push(LooseFlow { name, target, flow: *flow, scope: scope.clone(), place: place.clone() });
                return Ok(());
            }
            Statement::CreateDataset(create) => {
                let kind = if create.is_streaming { Kind::StreamingTable } else { Kind::MaterializedView };
                let reads = create.flow.as_ref().map(|flow| reads(&flow.query, scope, place));
                (
                    create.table.name.clone(),
                    kind,
                    reads.unwrap_or_default(),
                    Work::Table(Box::new(scope.dataset(&create)?)),
                )
            }
            Statement::CreateSink { name, format, options } => {
                (Name(vec![name]), Kind::Sink, Vec::new(), Work::Table(Box::new(scope.sink(&format, options)?)))
            }
            Statement::CreateView(ref create)
                if let (ViewBody::Frame(rows), true) = (&create.body, create.temporary) =>
            {
                scope.declare_frame(&create.name, rows)?;
                (create.name.clone(), Kind::TemporaryView, reads(rows, scope, place), Work::Nothing)
            }
            Statement::CreateView(create) => {
                let sql = scope.declare_view(&create)?.to_owned();
                let name = create.name.clone();
                let query = parse_query(&sql)?;
                let reads = reads(&query, scope, place);
                if !create.expectations.is_empty() {
                    scope.declare_frame(&name, &query.then(Step::Expect(create.expectations.clone())).into())?;
                }
                if create.temporary {
                    (name, Kind::TemporaryView, reads, Work::Nothing)
                } else {
                    (name, Kind::View, reads, Work::View(create, sql))
                }
            }
            _ => {
                return Err(Error::unsupported(
                    "In a pipeline, a statement that is neither SET, USE nor the CREATE of a streaming table, materialized view, view, flow or sink",
                ));
            }
        };
        let name = scope.table_name(&name)?;
        let label = if kind.is_in_catalog() { name.folded().to_string() } else { name.folded().table };
        if let Some(earlier) = self.nodes.iter().find(|node| node.label == label || node.name.folded() == name.folded())
        {
            return Err(Error::request(
                "PIPELINE_DUPLICATE_IDENTIFIERS",
                format!("{label} is already declared in {}.", earlier.place),
            ));
        }
        self.nodes.push(Node {
            name,
            label,
            kind,
            scope: scope.clone(),
            place: place.clone(),
            reads,
            inputs: Vec::new(),
            work,
            failure: None,
        });
        Ok(())
    }
}

fn attach(loose: &LooseFlow, nodes: &mut [Node]) -> Result<()> {
    let LooseFlow { name, target, flow, scope, place } = loose;
    let node = crate::graph::position(nodes, target, scope).map(|at| &mut nodes[at]);
    let Some(Node { work: Work::Table(fed), reads: known, name: own, kind, .. }) = node else {
        return Err(Error::request(
            "INVALID_FLOW_TARGET",
            format!("The pipeline declares no streaming table or sink {target}."),
        ));
    };
    // A sink's table may have flows of other pipelines.
    let name = if *kind == Kind::Sink {
        Some(format!("{}.{name}", scope.pipeline()))
    } else {
        Some(name.to_lowercase()).filter(|name| *name != own.table)
    };
    fed.add_flow(&scope.session, name.as_deref(), flow)?;
    known.extend(reads(&flow.query, scope, place));
    Ok(())
}
