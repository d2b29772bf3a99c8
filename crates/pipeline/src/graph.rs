//! A pipeline's datasets, and which reads which.

use std::fmt;
use std::time::Instant;

use inlet_catalog::TableName;
use inlet_error::{Error, Result};
use inlet_plan::{CreateView, Name};
use inlet_streams::Target;

use crate::scope::Scope;

/// Where a statement starts.
#[derive(Clone)]
pub(crate) struct SourceLine {
    pub file: String,
    pub line: u64,
}

impl SourceLine {
    /// Names the file and line in an error, which may know a nearer line.
    pub fn locate(&self, error: Error) -> Error {
        let place = Self { line: error.place().map_or(self.line, |(line, _)| line), file: self.file.clone() };
        Error::new(error.kind(), error.class(), format!("{place}: {}", error.message()))
            .with_file(error.file().unwrap_or(&self.file))
    }
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.file, self.line)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    StreamingTable,
    MaterializedView,
    View,
    TemporaryView,
    Sink,
}

impl Kind {
    pub fn is_in_catalog(self) -> bool {
        !matches!(self, Self::TemporaryView | Self::Sink)
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::StreamingTable => "streaming table",
            Self::MaterializedView => "materialized view",
            Self::View => "view",
            Self::TemporaryView => "temporary view",
            Self::Sink => "sink",
        }
    }
}

/// What an update does for a dataset.
pub(crate) enum Work {
    Table(Box<Target>),
    /// It stores the view of this SQL.
    View(Box<CreateView>, String),
    Nothing,
}

/// A name that a query reads, and where.
pub(crate) struct Read {
    pub name: Name,
    pub scope: Scope,
    pub place: SourceLine,
}

pub(crate) struct Node {
    pub name: TableName,
    /// Its full name, or its only part if it is in no catalog.
    pub label: String,
    pub kind: Kind,
    pub scope: Scope,
    pub place: SourceLine,
    pub reads: Vec<Read>,
    /// The labels of the datasets among those.
    pub inputs: Vec<String>,
    pub work: Work,
    /// When its last refresh failed, and why, if it did.
    pub failure: Option<(Instant, Error)>,
}

/// The dataset that a name means in a scope. One that is in no catalog hides one that is.
pub(crate) fn position(nodes: &[Node], name: &Name, scope: &Scope) -> Option<usize> {
    let full_name = scope.table_name(name).ok()?.folded();
    let short =
        nodes.iter().position(|node| !node.kind.is_in_catalog() && name.0.len() == 1 && node.label == full_name.table);
    short.or_else(|| nodes.iter().position(|node| node.kind.is_in_catalog() && node.name.folded() == full_name))
}

/// Checks what the datasets read and write, and puts each after its inputs.
pub(crate) async fn ordered(mut nodes: Vec<Node>) -> Result<Vec<Node>> {
    for at in 0..nodes.len() {
        let node = &nodes[at];
        let mut inputs = Vec::new();
        for Read { name, scope, place } in &node.reads {
            match position(&nodes, name, scope).map(|input| &nodes[input]).filter(|input| input.kind != Kind::Sink) {
                Some(input) if inputs.contains(&input.label) => {}
                Some(input) => inputs.push(input.label.clone()),
                None => scope.check_readable(name).await.map_err(|error| place.locate(error))?,
            }
        }
        match &node.work {
            Work::Table(target) => node.scope.check_target(target).await,
            Work::View(create, _) => node.scope.check_view(create).await.map(drop),
            Work::Nothing => Ok(()),
        }
        .map_err(|error| node.place.locate(error))?;
        nodes[at].inputs = inputs;
    }
    let mut done: Vec<Node> = Vec::new();
    while !nodes.is_empty() {
        let ready = nodes
            .iter()
            .position(|node| node.inputs.iter().all(|input| done.iter().any(|earlier| earlier.label == *input)));
        done.push(nodes.remove(ready.ok_or_else(|| cycle(&nodes))?));
    }
    Ok(done)
}

/// Each of the `waiting` reads another of them.
fn cycle(waiting: &[Node]) -> Error {
    let mut path = vec![&waiting[0]];
    while let Some(next) = waiting.iter().find(|node| path[path.len() - 1].inputs.contains(&node.label)) {
        if let Some(start) = path.iter().position(|node| node.label == next.label) {
            path.drain(..start);
            break;
        }
        path.push(next);
    }
    let steps: Vec<_> = path.iter().map(|node| format!("{} ({})", node.label, node.place)).collect();
    let message = format!(
        "These datasets read each other in a cycle: {}, which reads {}.",
        steps.join(", which reads "),
        path[0].label
    );
    Error::request("PIPELINE_GRAPH_CYCLE", message).with_file(&path[0].place.file)
}
